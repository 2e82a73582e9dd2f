"""Replicates charges between machines through a log in the shared store.

Each machine keeps a copy of all charges, so limits and sums use the same queries everywhere. A charge is listed in the
`unsent` table until the server has it. A charge replaces its earlier version, so sending and receiving are
idempotent. Other machines' charges have negative ids.
"""

import hashlib
import os
from collections.abc import Iterable
from itertools import islice
from typing import TypedDict, cast

from allbeads.errors import TimedOutError
from allbeads.files import compute_short_hash, file_lock
from allbeads.host import Host
from allbeads.protocols.mail import Timestamp
from allbeads.state import check_format_version
from allbeads_postmaster.api import KeyValueTransaction, build_sequence_key, is_context_shared
from allbeads_relay.api import SharedStoreClient, SharedStoreUnavailableError
from allbeads_swarm.costs.database import CostDatabase, TokenCounts
from allbeads_swarm.database import ensure_swarm_directory

LOG_PREFIX = "spend/log/"
LOG_COUNTER = "spend"

_FORMAT_VERSION = 1
_LOG_ID_KEY = "spend/name"
_REPLICATED_COLUMNS = ("at", "rig", "bead", "run", "epic", "provider", "model", *TokenCounts._fields, "usd")
_BATCH_SIZE = 500
_LOCK_TIMEOUT = 10
_ENQUEUE_TRIGGER_BODY = """WHEN new.id > 0 AND new.context IN (SELECT context FROM shared)
    BEGIN INSERT INTO unsent (context, charge) VALUES (new.context, new.id); END"""
_SCHEMA_STATEMENTS = (
    "CREATE TABLE shared (context TEXT PRIMARY KEY, origin TEXT, log TEXT, seen INTEGER)",
    "CREATE TABLE unsent (number INTEGER PRIMARY KEY AUTOINCREMENT, context TEXT, charge INTEGER)",
    f"CREATE TRIGGER charged AFTER INSERT ON charges {_ENQUEUE_TRIGGER_BODY}",
    f"CREATE TRIGGER corrected AFTER UPDATE ON charges {_ENQUEUE_TRIGGER_BODY}",
    # SQLite assigns max(id) + 1, so this row keeps local ids positive. No filter selects it.
    "INSERT INTO charges (id, usd) VALUES (0, 0)",
)


type _ChargeRow = tuple[
    int, Timestamp, str, str, str, str, str, str | None, int | None, int | None, int | None, int | None, float | None
]
"""A charge's id at its origin, followed by the replicated columns."""


class ChargeLogEntry(TypedDict):
    """One batch of charges in the shared log."""

    version: int
    number: int
    origin: str
    """The random id of the sending machine's cost database."""
    charges: list[_ChargeRow]


def sync_context_charges(host: Host, contexts: Iterable[str]) -> None:
    """Synchronize the charges of those `contexts` that are shared, with a warning for each unavailable server."""
    for context in contexts:
        if is_context_shared(host, context):
            try:
                with SharedStoreClient(host, context) as client:
                    sync_charges(host, client)
            except SharedStoreUnavailableError as error:
                host.screen.warn(f"Other machines' latest spending in {context} is left out. {error.message}")


def sync_charges(host: Host, client: SharedStoreClient) -> None:
    """Send this machine's new charges and receive the others'.

    A lock serializes local processes, so that an older version of a charge cannot be sent after a newer one.
    """
    lock_path = os.path.join(ensure_swarm_directory(host), f"exchange-{compute_short_hash(client.context)}")
    try:
        with file_lock(lock_path, _LOCK_TIMEOUT), CostDatabase(host) as database:
            origin, last_number = _load_log_cursor(database, client)
            _send_charges(database, client, origin)
            _receive_charges(database, client, origin, last_number)
    except TimedOutError:
        raise SharedStoreUnavailableError("Another process has been waiting for the server.", "Try again.") from None


def _load_log_cursor(database: CostDatabase, client: SharedStoreClient) -> tuple[str, int]:
    """Return this machine's origin id and the number of the last entry that it received.

    If the log is new to this machine, for example on a replaced server, all local charges are queued for sending.
    """
    context = client.context
    new_id = os.urandom(8).hex()
    log_id = client.run_read_transaction(lambda transaction: transaction.get(_LOG_ID_KEY))
    log_id = log_id or client.run_write_transaction(_ensure_log_id, new_id)
    with database.begin_transaction():
        if not database.query_value("SELECT 1 FROM sqlite_master WHERE name = 'shared'"):
            for statement in _SCHEMA_STATEMENTS:
                database.execute_sql(statement)
        rows = database.execute_sql("SELECT origin, log, seen FROM shared WHERE context = ?", [context])
        origin, saved_log_id, last_number = rows[0] if rows else (new_id, None, 0)
        if saved_log_id == log_id:
            return origin, last_number
        database.execute_sql("REPLACE INTO shared VALUES (?, ?, ?, 0)", [context, origin, log_id])
        database.execute_sql(
            "INSERT INTO unsent (context, charge) SELECT context, id FROM charges WHERE context = ? AND id > 0",
            [context],
        )
        return origin, 0


def _ensure_log_id(transaction: KeyValueTransaction, new_id: str) -> str:
    log_id = transaction.get(_LOG_ID_KEY) or new_id
    transaction.put(_LOG_ID_KEY, log_id)
    return log_id


def _send_charges(database: CostDatabase, client: SharedStoreClient, origin: str) -> None:
    sql = f"""SELECT number, id, {", ".join(_REPLICATED_COLUMNS)} FROM unsent JOIN charges ON id = charge
              WHERE unsent.context = ? ORDER BY number LIMIT {_BATCH_SIZE}"""
    while rows := database.execute_sql(sql, [client.context]):
        charges_by_id = {row[1]: row[1:] for row in rows}
        client.run_write_transaction(_append_entry, origin, list(charges_by_id.values()))
        database.execute_sql("DELETE FROM unsent WHERE context = ? AND number <= ?", [client.context, rows[-1][0]])


def _append_entry(transaction: KeyValueTransaction, origin: str, charges: list[_ChargeRow]) -> None:
    number = transaction.next_number(LOG_COUNTER)
    entry = ChargeLogEntry(version=_FORMAT_VERSION, number=number, origin=origin, charges=charges)
    transaction.put(build_sequence_key(LOG_PREFIX, number), entry)


def _receive_charges(database: CostDatabase, client: SharedStoreClient, origin: str, last_number: int) -> None:
    while entries := client.run_read_transaction(_read_entries, last_number):
        with database.begin_transaction():
            for entry in entries:
                check_format_version(f"The charge log of {client.context}", entry["version"], _FORMAT_VERSION)
                if entry["origin"] != origin:
                    _save_remote_charges(database, client.context, entry)
            last_number = entries[-1]["number"]
            database.execute_sql("UPDATE shared SET seen = ? WHERE context = ?", [last_number, client.context])


def _read_entries(transaction: KeyValueTransaction, last_number: int) -> list[ChargeLogEntry]:
    return cast("list[ChargeLogEntry]", list(islice(transaction.scan(LOG_PREFIX, after=last_number), _BATCH_SIZE)))


def _save_remote_charges(database: CostDatabase, context: str, entry: ChargeLogEntry) -> None:
    for remote_id, *values in entry["charges"]:
        digest = hashlib.sha256(f"{entry['origin']}/{remote_id}".encode()).hexdigest()
        columns = dict(zip(_REPLICATED_COLUMNS, values, strict=True))
        database.save_charge({"id": -1 - int(digest[:15], 16), "context": context, "allowance": "", **columns})
