"""The identity of a Claude Code or Codex session, and the locks that its edits acquire."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from allbeads.files import compute_short_hash
from allbeads.model import Rig
from allbeads_postmaster.guards.files import FileConflict, build_conflict, find_blocking_lock, match_locks
from allbeads_postmaster.locks.paths import LockPath
from allbeads_postmaster.locks.table import LockTable, group_by_holder
from allbeads_postmaster.mail.delivery import record_agent_activity
from allbeads_postmaster.storage.transactions import KeyValueTransaction
lazy from allbeads_postmaster.records import LockRequest, StoredLock

EDIT_TTL = 600
_EDIT_REASON = "Editing it in this turn"
"""Stored in a lock, and compared by `_is_edit_lock`."""
_SESSION_VARIABLES = frozendict(claude="CLAUDE_CODE_SESSION_ID", codex="CODEX_SESSION_ID")


class AgentSession(NamedTuple):
    """A session of an agent CLI. A subagent has its parent's address until it claims one of its own."""

    cli: str
    id: str
    subagent: str = ""

    @property
    def default_name(self) -> str:
        """The agent name of a session that has claimed none."""
        return f"{self.cli}-{compute_short_hash(self.id)[:8]}"

    @property
    def key(self) -> str:
        """The key of the session's claimed addresses."""
        return f"session/{self.cli}/{compute_short_hash(self.id)}"

    def load_addresses(self, transaction: KeyValueTransaction) -> dict[str, str]:
        """Return the addresses that the session and its subagents have claimed, by `SUBAGENT@RIG`."""
        return transaction.get(self.key) or {}

    def has_claimed_address(self, transaction: KeyValueTransaction, rig: Rig) -> bool:
        """Return whether this agent itself, as opposed to its parent, has claimed an address in `rig`."""
        return f"{self.subagent}@{rig.name}" in self.load_addresses(transaction)

    def resolve_address(self, transaction: KeyValueTransaction, rig: Rig, home_rig: Rig) -> str:
        """Return the address that the session uses in `rig`, given that it started in `home_rig`."""
        addresses = self.load_addresses(transaction)
        for rig_name in (rig.name, home_rig.name):
            if address := addresses.get(f"{self.subagent}@{rig_name}") or addresses.get(f"@{rig_name}"):
                return address
        return f"{self.default_name}@{home_rig.name}"


class EditConflictError(Exception):
    """An edit touches locked files. Raising it rolls back the locks on the edit's other files."""

    def __init__(self, conflicts: list[FileConflict]) -> None:
        self.conflicts = conflicts


def list_shell_sessions(env: Mapping[str, str]) -> list[AgentSession]:
    """Return the sessions whose shell tool started the process with this environment."""
    return [AgentSession(cli, env[variable]) for cli, variable in _SESSION_VARIABLES.items() if env.get(variable)]


def acquire_edit_locks(
    transaction: KeyValueTransaction, session: AgentSession, holder: str, rig: Rig, files: Sequence[LockPath]
) -> None:
    """Acquire or renew the locks for an edit. A lock that the agent requested explicitly is left unchanged.

    Raises:
        EditConflictError: Another agent holds a file, or is queued for it.
    """
    record_agent_activity(transaction, holder)
    table = LockTable(transaction, rig.name)
    conflicts = []
    requests = []
    for file, locks in match_locks(table, files):
        request: LockRequest = {
            "path": file.path,
            "pattern": file.pattern,
            "holder": holder,
            "exclusive": True,
            "reason": _EDIT_REASON,
        }
        if blocker := find_blocking_lock(locks, [holder]):
            conflicts.append(build_conflict(file, blocker))
        elif not locks and (queued_conflicts := table.find_queued_conflicts([request], None)):
            _, queued_request = queued_conflicts[0]
            conflicts.append(build_conflict(file, {**queued_request, "reason": "Next in the queue for it"}))
        elif all(map(_is_edit_lock, locks)):
            requests.append(request)
    if conflicts:
        raise EditConflictError(conflicts)
    if granted := table.grant_requests(requests, EDIT_TTL):
        for lock in granted:
            lock["edit"] = {"session": session.key, "subagent": session.subagent, "expires": lock["expires"]}
        table.save_change("locked", holder, granted)


def release_edit_locks(
    transaction: KeyValueTransaction,
    session: AgentSession,
    rig: Rig,
    predicate: Callable[[StoredLock], bool] = lambda lock: True,
) -> None:
    """Release the locks that the session's edits acquired and that satisfy `predicate`."""
    table = LockTable(transaction, rig.name)
    locks = [
        lock
        for lock in table.locks
        if _is_edit_lock(lock) and lock["edit"]["session"] == session.key and predicate(lock)
    ]
    table.remove_locks(locks)
    for holder, holder_locks in group_by_holder(locks).items():
        table.save_change("unlocked", holder, holder_locks)


def claim_address(
    transaction: KeyValueTransaction, session: AgentSession, rig: Rig, home_rig: Rig, address: str
) -> None:
    """Make `address` the session's in `rig`, and transfer or release its earlier locks, which would block it."""
    old_address = session.resolve_address(transaction, rig, home_rig)
    transaction.put(session.key, session.load_addresses(transaction) | {f"{session.subagent}@{rig.name}": address})
    if old_address == address:
        return

    def is_under_old_address(lock: StoredLock) -> bool:
        return lock["holder"] == old_address and session.subagent in ("", lock["edit"]["subagent"])

    if session.subagent or not old_address.startswith(f"{session.default_name}@"):
        release_edit_locks(transaction, session, rig, is_under_old_address)
        return
    table = LockTable(transaction, rig.name)
    moved: list[StoredLock] = [{**lock, "holder": address} for lock in table.locks if lock["holder"] == old_address]
    if moved:
        table.replace_locks(moved)
        table.save_change("locked", address, moved)


def _is_edit_lock(lock: StoredLock) -> bool:
    """An edit lock that the agent has since requested or renewed explicitly is the agent's to release."""
    return "edit" in lock and lock["edit"]["expires"] == lock["expires"] and lock["reason"] == _EDIT_REASON
