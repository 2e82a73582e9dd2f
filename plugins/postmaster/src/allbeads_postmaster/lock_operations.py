"""The operations on locks. Only breaking or stealing a lock sends mail.

In each operation, relative `paths` start at the directory `folder`, by default the rig's root. `rig` selects the rig
when the caller is the user.
"""

import os
import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from allbeads.errors import HeldError, NotFoundError, UsageError
from allbeads.globs import GLOBSTAR
from allbeads.model import Rig
from allbeads_postmaster.caller_session import HUMAN_ADDRESS, CallerSession, ForbiddenError
from allbeads_postmaster.limits import MAX_TTL_SECONDS, MAX_WAIT_SECONDS, validate_duration, validate_text
from allbeads_postmaster.locks.paths import LockPath, normalize_lock_paths
from allbeads_postmaster.locks.patterns import patterns_overlap
from allbeads_postmaster.locks.table import LockTable
from allbeads_postmaster.mail.delivery import record_agent_activity
from allbeads_postmaster.storage.steps import (
    CancellationStep,
    OperationSteps,
    WaitStep,
    read_contexts,
    write_transaction,
)
from allbeads_postmaster.storage.transactions import KeyValueTransaction, format_timestamp
lazy from allbeads_postmaster.mail.preemption import revoke_locks, send_steal_request
lazy from allbeads_postmaster.records import Lock, LockConflict, LockRequest, QueuedLockRequest, StoredLock

DEFAULT_TTL = 3600
_TICKET_TTL = 6
"""A waiter renews its ticket three times in this period. A dead waiter blocks the queue for no longer."""
_MAX_REPORTED_CONFLICTS = 100
_CONFLICT_HINT = (
    "WAIT in the queue (--wait SECONDS), ask the user to let you STEAL it (--steal), or ABORT and do other work."
)

type _Conflicts = Sequence[tuple[LockRequest, StoredLock | QueuedLockRequest]]


class LockedError(HeldError):
    """A requested path is locked. `details` has `conflicts`, `options`, and after a steal the `request`'s id."""


class DeadlockError(LockedError):
    """The holder of a requested path is waiting for the requester."""

    code = "deadlock"


class _Queued(NamedTuple):
    """The outcome of an attempt that must be repeated after `revision`, or after `seconds_to_expiry`."""

    revision: int
    seconds_to_expiry: float


def acquire_locks(
    session: CallerSession,
    *,
    agent: str | None = None,
    paths: Sequence[str],
    ttl: float = DEFAULT_TTL,
    exclusive: bool = True,
    reason: str = "",
    wait: float = 0,
    steal: bool = False,
    folder: str | None = None,
    rig: str | None = None,
) -> OperationSteps[list[Lock]]:
    """Lock all the paths or none, queueing for up to `wait` seconds. With `steal`, a conflict is sent to the user.

    Raises:
        LockedError: A path is held, or is promised to an earlier waiter.
    """
    holder, target_rig = _authorize_holder(session, agent, rig)
    validate_duration("TTL", ttl, MAX_TTL_SECONDS)
    deadline = time.monotonic() + validate_duration("wait", wait, MAX_WAIT_SECONDS, allow_zero=True)
    validate_text("reason", reason)
    lock_paths = normalize_lock_paths(target_rig, paths, folder)
    _reject_nested_rig_paths(session, target_rig, lock_paths)
    requests: list[LockRequest] = [
        {"path": path, "pattern": pattern, "holder": holder, "exclusive": exclusive, "reason": reason}
        for path, pattern in lock_paths
    ]
    ticket_id = os.urandom(8).hex() if wait else None

    def leave_queue(table: LockTable) -> None:
        if table.dequeue_ticket(ticket_id):
            table.save_change("left-queue", holder, requests)

    # The error is returned, because raising it would roll back leaving the queue and the steal request.
    def try_acquire(transaction: KeyValueTransaction, timeout: float) -> list[Lock] | _Queued | LockedError:
        if holder != HUMAN_ADDRESS:
            record_agent_activity(transaction, holder)
        table = LockTable(transaction, target_rig.name)
        held_conflicts = table.find_held_conflicts(requests)
        conflicts: _Conflicts = held_conflicts or table.find_queued_conflicts(requests, ticket_id)
        if not conflicts:
            table.dequeue_ticket(ticket_id)
            granted = table.grant_requests(requests, ttl)
            table.save_change("locked", holder, granted)
            return [_build_lock_view(lock, target_rig) for lock in granted]
        is_deadlock = timeout > 0 and holder in table.find_awaited_holders(requests)
        if ticket_id and timeout > 0 and not is_deadlock:
            table.enqueue_ticket(ticket_id, requests, min(timeout + 1, _TICKET_TTL))
            table.save()
            first_expiry = min(blocker["expires"] for _, blocker in conflicts)
            return _Queued(transaction.revision, first_expiry - transaction.now)
        leave_queue(table)
        error = _build_conflict_error(conflicts, is_deadlock)
        if steal and held_conflicts and holder != HUMAN_ADDRESS:
            request_id = error.details["request"] = send_steal_request(transaction, table, requests, ttl)
            error.hint = f"The user was asked (message {request_id}). The answer comes to your inbox."
        return error

    context = target_rig.context
    if ticket_id:
        yield CancellationStep(context, lambda transaction: leave_queue(LockTable(transaction, target_rig.name)))
    while True:
        timeout = deadline - time.monotonic()
        outcome = yield from write_transaction(context, partial(try_acquire, timeout=timeout))
        if isinstance(outcome, LockedError):
            raise outcome
        if not isinstance(outcome, _Queued):
            return outcome
        yield WaitStep({context: outcome.revision}, min(timeout, outcome.seconds_to_expiry + 0.001, _TICKET_TTL / 3))


def release_locks(
    session: CallerSession,
    *,
    agent: str | None = None,
    paths: Sequence[str] = (),
    ids: Sequence[int] = (),
    folder: str | None = None,
    rig: str | None = None,
) -> OperationSteps[list[Lock]]:
    """Release the caller's locks that have `ids`, or are at or below `paths`. With neither, release all of them."""
    holder, target_rig = _authorize_holder(session, agent, rig)
    selected_paths = {lock_path.path for lock_path in _normalize_optional_paths(target_rig, paths, folder)}
    prefixes = tuple("" if path == "." else f"{path}/" for path in selected_paths)

    def remove_locks(transaction: KeyValueTransaction) -> list[Lock]:
        table = LockTable(transaction, target_rig.name)
        nested_paths = {lock["path"] for lock in table.locks if lock["path"].startswith(prefixes)}
        locks = _select_holder_locks(table, holder, selected_paths | nested_paths, ids)
        if locks:
            table.remove_locks(locks)
            table.save_change("unlocked", holder, locks)
        return [_build_lock_view(lock, target_rig) for lock in locks]

    return (yield from write_transaction(target_rig.context, remove_locks))


def renew_locks(
    session: CallerSession,
    *,
    agent: str | None = None,
    paths: Sequence[str] = (),
    ids: Sequence[int] = (),
    ttl: float = DEFAULT_TTL,
    extend: bool = False,
    folder: str | None = None,
    rig: str | None = None,
) -> OperationSteps[list[Lock]]:
    """Make locks expire `ttl` seconds from now, or with `extend` that long after their current expiry.

    Raises:
        HeldError: The caller does not hold a named lock, for example because it has expired.
    """
    holder, target_rig = _authorize_holder(session, agent, rig)
    validate_duration("TTL", ttl, MAX_TTL_SECONDS)
    selected_paths = {lock_path.path for lock_path in _normalize_optional_paths(target_rig, paths, folder)}

    def update_expiries(transaction: KeyValueTransaction) -> list[Lock]:
        table = LockTable(transaction, target_rig.name)
        locks = _select_holder_locks(table, holder, selected_paths, ids)
        missing = sorted(selected_paths - {lock["path"] for lock in locks})
        missing += map(str, sorted(set(ids) - {lock["id"] for lock in locks}))
        if missing:
            raise HeldError(f"{holder} does not hold {', '.join(missing)}.", "Acquire it again before you go on.")
        renewed: list[StoredLock] = []
        for lock in locks:
            start = lock["expires"] if extend else transaction.now
            renewed.append({**lock, "expires": min(start + ttl, transaction.now + MAX_TTL_SECONDS)})
        table.replace_locks(renewed)
        table.save_change("renewed", holder, renewed)
        return [
            {**_build_lock_view(new_lock, target_rig), "previous_expires_at": format_timestamp(old_lock["expires"])}
            for old_lock, new_lock in zip(locks, renewed, strict=True)
        ]

    return (yield from write_transaction(target_rig.context, update_expiries))


def list_locks(
    session: CallerSession,
    *,
    context: str | None = None,
    rig: str | None = None,
    paths: Sequence[str] = (),
    folder: str | None = None,
) -> OperationSteps[list[Lock]]:
    """Return the held locks with their waiters, or only those that cover any of `paths`. Writes nothing."""
    if paths:
        rigs = [_resolve_rig(session, rig, context)]
        patterns = [lock_path.pattern for lock_path in normalize_lock_paths(rigs[0], paths, folder)]
    else:
        rigs = list(session.fleet.select_rigs(context, rig))
        patterns = [GLOBSTAR]

    def read_locks(context_name: str, transaction: KeyValueTransaction) -> list[Lock]:
        views: list[Lock] = []
        for selected_rig in rigs:
            if selected_rig.context == context_name:
                table = LockTable(transaction, selected_rig.name)
                for lock in sorted(table.locks, key=lambda lock: lock["id"]):
                    if _overlaps_any(lock, patterns):
                        views.append({**_build_lock_view(lock, selected_rig), "waiting": table.list_waiters(lock)})
        return views

    return (yield from read_contexts((selected_rig.context for selected_rig in rigs), read_locks))


def break_locks(
    session: CallerSession,
    *,
    paths: Sequence[str] = (),
    ids: Sequence[int] = (),
    holder: str | None = None,
    reason: str = "",
    folder: str | None = None,
    rig: str | None = None,
) -> OperationSteps[list[Lock]]:
    """Revoke the locks that cover `paths` or have `ids`, and notify their holders. Only the user may call this.

    `holder` restricts the selection. On its own it selects all of that holder's locks.
    """
    session.require_human("break a lock")
    if not (paths or ids or holder):
        raise UsageError("Say which locks to break.", "Name their paths, their ids or their holder.")
    principal = session.resolve_address(holder) if holder else None
    target_rig = principal.rig if principal and principal.rig else _resolve_rig(session, rig)
    patterns = [lock_path.pattern for lock_path in _normalize_optional_paths(target_rig, paths, folder)]
    validate_text("reason", reason)

    def is_selected(lock: StoredLock) -> bool:
        if principal and lock["holder"] != principal.address:
            return False
        return not (paths or ids) or lock["id"] in ids or _overlaps_any(lock, patterns)

    def revoke_selected(transaction: KeyValueTransaction) -> list[Lock]:
        table = LockTable(transaction, target_rig.name)
        locks = [lock for lock in table.locks if is_selected(lock)]
        if not locks:
            raise NotFoundError(f"No such lock is held in {target_rig.name}.", "`ab lock list` shows the locks.")
        revoke_locks(transaction, table, locks, f"The user broke the lock. {reason}")
        return [_build_lock_view(lock, target_rig) for lock in locks]

    return (yield from write_transaction(target_rig.context, revoke_selected))


def _authorize_holder(session: CallerSession, agent: str | None, rig_name: str | None) -> tuple[str, Rig]:
    """Return the caller's address, and the rig whose files it locks."""
    principal = session.authorize_principal(agent)
    if principal.rig and rig_name and principal.rig not in session.fleet.find_rigs_by_name(rig_name):
        message = f"{principal.address} locks files in its own rig only."
        raise ForbiddenError(message, f"Act as {principal.name}@{rig_name}.")
    return principal.address, principal.rig or _resolve_rig(session, rig_name)


def _resolve_rig(session: CallerSession, name: str | None, context: str | None = None) -> Rig:
    """Return the named rig, else the bound agent's, else that of the current directory."""
    if name:
        return session.fleet.resolve_rig(name, context)
    rig = session.bound_agent.rig if session.bound_agent else session.fleet.current_rig
    if rig is None:
        raise UsageError("The current directory is in no rig.", "Name one with --rig, or say who you are: NAME@RIG.")
    return rig


def _reject_nested_rig_paths(session: CallerSession, rig: Rig, lock_paths: Sequence[LockPath]) -> None:
    for prefix, nested_rig_name in session.list_nested_rigs(rig):
        for path, _ in lock_paths:
            if f"{path}/".startswith(prefix):
                message = f"`{path}` belongs to another rig, inside {rig.name}."
                raise UsageError(message, f"Lock it in {nested_rig_name}.")


def _normalize_optional_paths(rig: Rig, paths: Sequence[str], base_directory: str | None) -> list[LockPath]:
    return normalize_lock_paths(rig, paths, base_directory) if paths else []


def _overlaps_any(lock: StoredLock, patterns: Sequence[str]) -> bool:
    return any(patterns_overlap(pattern, lock["pattern"]) for pattern in patterns)


def _select_holder_locks(table: LockTable, holder: str, paths: set[str], ids: Sequence[int]) -> list[StoredLock]:
    locks = [lock for lock in table.locks if lock["holder"] == holder]
    if paths or ids:
        return [lock for lock in locks if lock["path"] in paths or lock["id"] in ids]
    return locks


def _build_lock_view(lock: StoredLock, rig: Rig) -> Lock:
    return {
        "id": lock["id"],
        "fence": lock["id"],
        "path": lock["path"],
        "holder": lock["holder"],
        "exclusive": lock["exclusive"],
        "reason": lock["reason"],
        "acquired_at": format_timestamp(lock["since"]),
        "expires_at": format_timestamp(lock["expires"]),
        "rig": rig.name,
        "context": rig.context,
    }


def _build_conflict_error(conflicts: _Conflicts, is_deadlock: bool) -> LockedError:
    reported: list[LockConflict] = [
        {
            "path": request["path"],
            "holder": blocker["holder"],
            "held_path": blocker["path"],
            "reason": blocker["reason"],
            "exclusive": blocker["exclusive"],
            "expires_at": format_timestamp(blocker["expires"]),
            "queued": "id" not in blocker,
        }
        for request, blocker in conflicts[:_MAX_REPORTED_CONFLICTS]
    ]
    message = _describe_conflict(reported[0])
    if len(conflicts) > 1:
        message += f" There are {len(conflicts) - 1} more conflicts."
    if is_deadlock:
        message += " Waiting would be a deadlock, as that holder waits for you."
        hint = "Release your own locks first, then ask for all the paths at once."
        return DeadlockError(message, hint, conflicts=reported, options=["STEAL", "ABORT"])
    return LockedError(message, _CONFLICT_HINT, conflicts=reported, options=["WAIT", "STEAL", "ABORT"])


def _describe_conflict(conflict: LockConflict) -> str:
    holder = conflict["holder"]
    if conflict["held_path"] != conflict["path"]:
        holder += f" (as {conflict['held_path']})"
    if conflict["queued"]:
        text = f"{conflict['path']} is promised to {holder}, who is ahead in the queue"
    else:
        text = f"{conflict['path']} is locked by {holder} until {conflict['expires_at']}"
    return f"{text}: {conflict['reason']}." if conflict["reason"] else f"{text}."
