"""A context's durable sync state: cursors, links with their baselines, and the outbox.

Each row holds one struct as JSON. `field(name=...)` gives the stored key where it differs from the attribute.
"""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property

import msgspec
from msgspec import Struct, field

from allbeads.database import SqliteFormat, transaction
from allbeads.files import private_folder
from allbeads.host import Host
from allbeads.state import DamagedStateError
from allbeads_mirror.results import SyncProblem

_SCHEMA = """
    CREATE TABLE IF NOT EXISTS sources (name TEXT PRIMARY KEY, record BLOB);
    CREATE TABLE IF NOT EXISTS links (rig TEXT, bead TEXT, record BLOB, PRIMARY KEY (rig, bead))"""
_DAMAGE_HINT = "Check the free disk space. If the file is damaged, move it away: the next sync finds the links again."
_FORMAT = SqliteFormat(1, _SCHEMA, damage_hint=_DAMAGE_HINT, initialize_unversioned=True)

# The rig's name and the bead's id.
type BeadKey = tuple[str, str]
# The dependency's type and its target, as the bead stores it.
type Edge = tuple[str, str]


class Baseline(Struct, omit_defaults=True):
    """One side of a link, as it was when the two sides were last in sync."""

    fingerprints: dict[str, str] = field(default_factory=dict, name="values")
    labels: set[str] = field(default_factory=set)
    edges: set[Edge] = field(default_factory=set)


class OutboxEntry(Struct):
    """A write to the tracker. It is saved before the request is sent, and removed once the outcome is known."""

    is_creation: bool
    started_at: float = field(name="since")
    fingerprints: dict[str, tuple[str, str]] = field(name="values")
    """The exact and the loose fingerprint of each field that was sent."""


class Link(Struct, omit_defaults=True):
    """The association between a bead and a tracker item."""

    rig: str
    bead_id: str = field(name="bead")
    source: str
    site: str
    item_id: str = field(default="", name="item")
    """Empty until the item has been read."""
    ref: str = ""
    former_ref: str = ""
    """The ref from before a move, which the bead may still have."""
    created_at: str = ""
    """The item's creation time, which a transfer preserves."""
    local: Baseline = field(default_factory=Baseline, name="ours")
    remote: Baseline = field(default_factory=Baseline, name="theirs")
    outbox: OutboxEntry | None = None
    diverged_fields: set[str] = field(default_factory=set, name="differs")
    """The fields whose two values differed when there was no baseline to decide between them."""
    superseded: dict[str, list[str]] = field(default_factory=dict)
    """For each field, the fingerprints of the bead's latest values that edits in the tracker replaced."""
    synced_keys: set[str] = field(default_factory=set, name="carried")
    """The keys of the comments and attachments that have been copied in either direction."""
    comment_count: int = 0
    """The number of the bead's comments when none was left to send."""
    bead_updated_at: float = field(default=0, name="bead_time")
    written_at: float = 0
    """The time of the last write to the item."""
    needs_fetch: bool = field(default=False, name="is_due")
    """Whether the next pull must fetch the item even if the tracker does not list it as changed."""
    error: str = field(default="", name="trouble")
    """Why the item cannot be synced, phrased to follow its ref."""

    @property
    def key(self) -> BeadKey:
        """The key of this link in `SyncState.links`."""
        return self.rig, self.bead_id


class SourceProgress(Struct):
    """The outcome of a source's previous syncs."""

    cursor: str | None = None
    scanned_at: float = 0
    """The time of the last full scan."""
    synced_at: float = 0
    has_user_synced: bool = field(default=False, name="is_asked")
    problems: list[SyncProblem] = field(default_factory=list)


class SyncState:
    """The open state database. Callers modify its structs in place and then save them."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        rows = connection.execute("SELECT * FROM sources")
        self._progress = {name: msgspec.json.decode(record, type=SourceProgress) for name, record in rows}

    @cached_property
    def _stored_links(self) -> dict[BeadKey, bytes]:
        return {(rig, bead_id): record for rig, bead_id, record in self._connection.execute("SELECT * FROM links")}

    @cached_property
    def links(self) -> dict[BeadKey, Link]:
        """All links of the context."""
        return {key: msgspec.json.decode(record, type=Link) for key, record in self._stored_links.items()}

    def get_progress(self, source_name: str) -> SourceProgress:
        """Return the progress of a source, which is empty before its first sync."""
        return self._progress.setdefault(source_name, SourceProgress())

    def save_progress(self, source_name: str) -> None:
        """Write the progress of a source."""
        record = _encode_struct(self.get_progress(source_name))
        with transaction(self._connection):
            self._connection.execute("REPLACE INTO sources VALUES (?, ?)", (source_name, record))

    def save_links(self, links: Iterable[Link]) -> None:
        """Write those of `links` that have changed, in one transaction."""
        records = {link.key: _encode_struct(link) for link in links}
        changed = {key: record for key, record in records.items() if record != self._stored_links.get(key)}
        if changed:
            rows = [(*key, record) for key, record in changed.items()]
            with transaction(self._connection):
                self._connection.executemany("REPLACE INTO links VALUES (?, ?, ?)", rows)
            self._stored_links.update(changed)

    def delete_link(self, link: Link) -> None:
        """Remove `link` from `links` and from the database."""
        self.links.pop(link.key, None)
        self._stored_links.pop(link.key, None)
        with transaction(self._connection):
            self._connection.execute("DELETE FROM links WHERE rig = ? AND bead = ?", link.key)


def ensure_state_directory(host: Host, context: str) -> str:
    """Return the mirror's state directory for `context`, creating it if necessary."""
    return private_folder(os.path.join(host.paths.state, "mirror", context))


@contextmanager
def open_state(host: Host, context: str, *, in_memory: bool = False) -> Iterator[SyncState]:
    """Open the state of `context`. With `in_memory`, open a copy whose changes are discarded."""
    path = os.path.join(ensure_state_directory(host, context), "state.db")
    try:
        with _FORMAT.translate_errors(path), closing(_FORMAT.connect(path)) as connection:
            if in_memory:
                with closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:
                    connection.backup(copy)
                    yield SyncState(copy)
            else:
                yield SyncState(connection)
    except msgspec.DecodeError as error:
        raise DamagedStateError(f"{path} can't be used: {error}.", _DAMAGE_HINT) from None


def _encode_struct(struct: Struct) -> bytes:
    return msgspec.json.encode(struct, order="deterministic")
