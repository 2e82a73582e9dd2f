"""The database through which workers, patrols and commands share the state of worker processes.

It stores no run state. For a worker whose process has exited normally, the relay's `RunRepository` decides whether
it is `waiting` or `delivered`, and why.
"""

import json
import time
from collections.abc import Collection, Sequence
from typing import TypedDict, Unpack

from allbeads.database import SqliteFormat
from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_swarm.database import SwarmDatabase
from allbeads_swarm.workers.model import (
    AWAITING_HUMAN_STATES,
    FINISHED_STATES,
    STATE_DELIVERED,
    STATE_WAITING,
    BeadKey,
    PatrolRecord,
    Worker,
)
lazy from allbeads_federation.api import Fleet
lazy from allbeads_relay.api import RunRepository, describe_run

_RETENTION_SECONDS = 30 * 86400
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS workers (
        context TEXT, rig TEXT, id TEXT, title TEXT, epic TEXT, owned TEXT, state TEXT, since REAL, started REAL,
        reason TEXT, hint TEXT, launch INTEGER, pid INTEGER, until REAL, deaths INTEGER, seconds REAL,
        terms TEXT, PRIMARY KEY (context, rig, id));
    CREATE TABLE IF NOT EXISTS pauses (context TEXT PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS patrols (scope TEXT PRIMARY KEY, record TEXT)"""
# A worker opens this file before each turn and may outlive an upgrade, so a new version fails the running workers.
_FORMAT = SqliteFormat(
    1,
    _SCHEMA,
    damage_hint="If it is damaged, delete it: the runs are kept on their beads, and `ab swarm spawn` resumes each.",
    durable=False,
    initialize_unversioned=True,
    busy_timeout=30,
)
_KEY_CONDITION = "(context, rig, id) = (?, ?, ?)"
_UNCHANGED_CONDITION = f"{_KEY_CONDITION} AND launch = ? AND state IN (?, ?)"


class WorkerChanges(TypedDict, total=False):
    """The fields of `Worker` that a transition may also set."""

    launch: int
    pid: int
    until: float
    deaths: int
    terms: str


class WorkerRegistry(SwarmDatabase):
    """A connection to `roster.sqlite`. Each update is a compare-and-swap on the worker's state and launch count."""

    def __init__(self, host: Host) -> None:
        super().__init__(host, "roster.sqlite", _FORMAT)
        self.host = host
        """Used to read runs. A long-lived caller replaces it to follow the config."""

    @property
    def data_version(self) -> int:
        """A number that changes when another connection writes."""
        return int(self.query_value("PRAGMA data_version"))

    def list_workers(self, rigs: Collection[Rig], *, include_finished: bool = False) -> list[Worker]:
        """Return the workers of `rigs`, oldest first."""
        rigs_by_name = {rig.full_name: rig for rig in rigs}
        sql = f"SELECT * FROM workers WHERE ? OR state NOT IN {FINISHED_STATES} ORDER BY started"
        workers = map(Worker._make, self.execute_sql(sql, [include_finished]))
        return [
            self._apply_run_state(worker, rigs_by_name[worker.rig_full_name])
            for worker in workers
            if worker.rig_full_name in rigs_by_name
        ]

    def get_worker(self, key: BeadKey) -> Worker | None:
        """Return a bead's worker, even a finished one."""
        rows = self.execute_sql(f"SELECT * FROM workers WHERE {_KEY_CONDITION}", key)
        return self._apply_run_state(Worker._make(rows[0])) if rows else None

    def add_worker(self, worker: Worker) -> Worker | None:
        """Insert a worker, and delete expired ones. Return None if its bead already has an unfinished worker."""
        now = time.time()
        worker = worker._replace(since=now, started=now)
        self.execute_sql(
            f"DELETE FROM workers WHERE state IN {FINISHED_STATES} AND ({_KEY_CONDITION} OR since < ?)",
            [*worker.key, now - _RETENTION_SECONDS],
        )
        sql = f"INSERT OR IGNORE INTO workers VALUES ({', '.join('?' * len(worker))}) RETURNING 1"
        return worker if self.execute_sql(sql, worker) else None

    def transition_worker(
        self, worker: Worker, state: str, reason: str = "", hint: str = "", **changes: Unpack[WorkerChanges]
    ) -> Worker | None:
        """Store a new state. Return the updated worker, or None if another process has changed it since it was read."""
        updated = worker._replace(
            state=state, reason=reason, hint=hint, since=time.time(), seconds=worker.runtime, **changes
        )
        columns = ("state", "reason", "hint", "since", "seconds", *changes)
        values = updated._asdict()
        assignments = ", ".join(f"{column} = ?" for column in columns)
        rows = self.execute_sql(
            f"UPDATE workers SET {assignments} WHERE {_UNCHANGED_CONDITION} RETURNING 1",
            [*(values[column] for column in columns), *_get_unchanged_parameters(worker)],
        )
        return updated if rows else None

    def remove_worker(self, worker: Worker) -> None:
        """Delete a worker, unless another process has changed it since it was read."""
        self.execute_sql(f"DELETE FROM workers WHERE {_UNCHANGED_CONDITION}", _get_unchanged_parameters(worker))

    def get_paused_contexts(self) -> set[str]:
        """Return the contexts that are paused on this machine."""
        return {context for (context,) in self.execute_sql("SELECT context FROM pauses")}

    def set_context_paused(self, context: str, is_paused: bool) -> None:
        """Pause or unpause a context on this machine."""
        sql = "INSERT OR IGNORE INTO pauses VALUES (?)" if is_paused else "DELETE FROM pauses WHERE context = ?"
        self.execute_sql(sql, [context])

    def get_patrol_records(self) -> dict[str, PatrolRecord]:
        """Return the record of each scope's latest patrol, which may have ended."""
        return {scope: json.loads(record) for scope, record in self.execute_sql("SELECT * FROM patrols")}

    def save_patrol_record(self, scope: str, record: PatrolRecord) -> None:
        """Replace the record of `scope`."""
        self.execute_sql("INSERT OR REPLACE INTO patrols VALUES (?, ?)", [scope, json.dumps(record)])

    def _apply_run_state(self, worker: Worker, rig: Rig | None = None) -> Worker:
        """Derive the state, reason and hint of an exited worker from its run. Return any other worker unchanged."""
        if worker.state not in AWAITING_HUMAN_STATES:
            return worker
        try:
            runs = RunRepository(self.host, rig or Fleet(self.host).resolve_rig(worker.rig, worker.context))
            run = runs.find_run(worker.id) or runs.read_bead_run(worker.id)  # After a clean-up, only the bead has it.
        except AbError as error:  # One unreadable run must not prevent the user from listing or stopping workers.
            return worker._replace(reason=error.message, hint=error.hint)
        if run is None:
            return worker
        description = describe_run(run)
        # A change that a manual command is revising or merging still counts against the limit on pending reviews.
        is_being_updated = run.state.has_unlanded_commit and not run.state.awaits_user
        is_delivered = run.state.awaits_merge or run.state.landed_commit or is_being_updated
        state = STATE_DELIVERED if is_delivered else STATE_WAITING
        return worker._replace(state=state, reason=description["reason"], hint=description["hint"])


def _get_unchanged_parameters(worker: Worker) -> Sequence[object]:
    # An exited worker may be stored in one of two states and read in the other.
    stored_states = AWAITING_HUMAN_STATES if worker.state in AWAITING_HUMAN_STATES else (worker.state, worker.state)
    return [*worker.key, worker.launch, *stored_states]
