"""The leases that assign each bead to one machine of a shared context.

Every function runs inside one transaction, and `name` is the bead as `RIG/ID`. A finished lease moves to another key
prefix, so that listing the open ones stays cheap.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple, TypedDict

from allbeads.errors import HeldError, NotFoundError
from allbeads.model import Record
from allbeads.protocols.mail import Timestamp
from allbeads.state import check_format_version
from allbeads_postmaster.leases import LeaseTable
lazy from allbeads_postmaster.storage.transactions import KeyValueTransaction

FORMAT_VERSION = 1
LEASE_FREE = "free"
LEASE_STARTING = "starting"
LEASE_RUNNING = "running"
LEASE_LANDED = "landed"
LEASE_CLOSED = "closed"
ACTIVE_LEASE_STATES = (LEASE_STARTING, LEASE_RUNNING)
FINISHED_LEASE_STATES = (LEASE_LANDED, LEASE_CLOSED)
RESUME_ORDER = "resume"
"""Any other order is the state in which the worker must halt."""

OPEN_PREFIX = "leases/open/"
FINISHED_PREFIX = "leases/finished/"
_PAUSED_KEY = "leases/paused"
_MAX_TITLE_LENGTH = 200


class StoredLease(TypedDict):
    """A bead's lease as it is stored."""

    version: int
    name: str
    title: str
    machine: str
    token: int
    """Increases with each acquisition, so that an earlier holder cannot act for a later one."""
    first_token: int
    """The token with which `machine` took the bead over from another machine, or 0."""
    actors: list[str]
    state: str
    since: Timestamp
    """When `machine` or `state` last changed."""
    until: Timestamp
    lasting: bool
    """Whether it is still held after `until`."""
    delivered: bool
    landed: str | None
    """The commit with which the bead landed."""
    order: str | None
    details: Record
    """The holder's own progress report."""


class Lease(StoredLease):
    """A bead's lease, with its status at the time of the transaction."""

    is_held: bool
    is_at_work: bool


class LeaseLostError(HeldError):
    """Another machine holds the bead, or the bead is finished."""


class LeaseHolder(NamedTuple):
    """A machine that acquires leases."""

    machine: str
    actor: str
    """The assignee of the beads that it claims."""
    ttl_seconds: float


def find_lease(transaction: KeyValueTransaction, name: str) -> Lease | None:
    """Return the bead's lease, open or finished."""
    stored = _get_table(transaction).get(name) or _get_table(transaction, finished=True).get(name)
    return _add_status(transaction, stored) if stored else None


def list_leases(transaction: KeyValueTransaction, *, finished_too: bool = False) -> list[Lease]:
    """Return the open leases, followed by the finished ones if `finished_too` is set."""
    leases = _get_table(transaction).list_all()
    if finished_too:
        leases += _get_table(transaction, finished=True).list_all()
    return [_add_status(transaction, lease) for lease in leases]


def find_lease_conflict(lease: Lease | None, machine: str, landings: Collection[str] = ()) -> str:
    """Return why `machine` may not acquire the lease, or "" if it may.

    `landings` are the landing commits that the caller's clone has. If it has the commit and the bead is open, the bead
    was reopened.
    """
    if lease is None:
        return ""
    if lease["state"] == LEASE_LANDED:
        return "" if lease["landed"] in landings else "It has landed, and this clone does not know yet."
    if lease["is_held"] and lease["machine"] != machine:
        return f"The machine {lease['machine']} holds its lease."
    return ""


def acquire_lease(
    transaction: KeyValueTransaction, name: str, holder: LeaseHolder, title: str, landings: Collection[str], state: str
) -> Lease:
    """Acquire the lease under a new token. `LEASE_STARTING` only reserves the bead for a worker that will acquire it.

    Raises:
        LeaseLostError: `find_lease_conflict` reports a conflict.
    """
    existing = find_lease(transaction, name)
    if conflict := find_lease_conflict(existing, holder.machine, landings):
        hint = f"If that is wrong, run `ab swarm release bead://{name}`."
        raise LeaseLostError(f"{name} can't be worked on here. {conflict}", hint)
    if existing and state == LEASE_STARTING and existing["is_at_work"]:
        return existing
    previous: StoredLease = existing or _create_lease(name)
    token = previous["token"] + 1
    is_same_machine = previous["machine"] == holder.machine
    is_continuation = is_same_machine and previous["state"] not in FINISHED_LEASE_STATES
    order = previous["order"] if is_continuation and previous["order"] != RESUME_ORDER else None
    delivered = is_continuation and previous["delivered"]
    updated: StoredLease = {
        **previous,
        "machine": holder.machine,
        "token": token,
        "first_token": token if not is_same_machine and token > 1 else previous["first_token"],
        "actors": sorted({*previous["actors"], holder.actor}),
        "title": title[:_MAX_TITLE_LENGTH],
        "state": state,
        "until": _get_table(transaction).compute_expiry(holder.ttl_seconds),
        "lasting": bool(delivered or order),
        "delivered": delivered,
        "order": order,
        "details": {},
    }
    return _save_lease(transaction, previous, updated)


def renew_lease(
    transaction: KeyValueTransaction, name: str, token: int, ttl_seconds: float, details: Mapping[str, object]
) -> Lease:
    """Extend the lease and replace its details. Raises `LeaseLostError` unless `token` owns it."""
    lease = _require_owned(transaction, name, _get_table(transaction).renew(name, token, ttl_seconds))
    return _save_lease(transaction, lease, {**lease, "details": dict(details)})


def mark_lease_delivered(transaction: KeyValueTransaction, name: str, token: int) -> Lease:
    """Record that the change may have been published. Only the user can then give the bead to another machine."""
    lease = _require_owned(transaction, name, _get_table(transaction).get_owned(name, token))
    return _save_lease(transaction, lease, {**lease, "delivered": True, "lasting": True})


def suspend_lease(
    transaction: KeyValueTransaction, name: str, token: int, state: str, details: Mapping[str, object]
) -> Lease:
    """Keep the lease in `state` without renewals, or release it if `state` is `LEASE_FREE`."""
    lease = _require_owned(transaction, name, _get_table(transaction).get_owned(name, token))
    if state == LEASE_FREE:
        return _save_lease(transaction, lease, _copy_as_free(lease))
    order = _get_pending_order(lease, state)
    updated: StoredLease = {**lease, "state": state, "lasting": True, "details": dict(details), "order": order}
    return _save_lease(transaction, lease, updated)


def report_lease_state(
    transaction: KeyValueTransaction,
    name: str,
    holder: LeaseHolder,
    title: str,
    state: str,
    lasting: bool,
    details: Mapping[str, object],
) -> Lease:
    """Record the state of a run that no process is driving. Another machine's lease is returned unchanged."""
    lease = find_lease(transaction, name) or acquire_lease(transaction, name, holder, title, (), state)
    if lease["machine"] != holder.machine or lease["state"] in (LEASE_FREE, *FINISHED_LEASE_STATES):
        return lease
    previous: StoredLease = lease
    order = _get_pending_order(previous, state)
    delivered = previous["delivered"] or state == "delivered"
    updated: StoredLease = {
        **previous,
        "state": state,
        "lasting": bool(lasting or delivered or order),
        "delivered": delivered,
        "until": _get_table(transaction).compute_expiry(holder.ttl_seconds),
        "order": order,
        "details": {**previous["details"], **details},
    }
    return _save_lease(transaction, previous, updated)


def mark_lease_landed(transaction: KeyValueTransaction, name: str, machine: str, commit: str) -> None:
    """Record that the bead landed. Any machine may do so; repeating a commit after a reopening changes nothing."""
    lease: StoredLease = find_lease(transaction, name) or _create_lease(name, machine, token=1)
    if lease["landed"] != commit and lease["state"] != LEASE_LANDED:
        updated: StoredLease = {**lease, "state": LEASE_LANDED, "landed": commit, "lasting": True}
        _save_lease(transaction, lease, {**updated, "order": None, "details": {}})


def release_lease(transaction: KeyValueTransaction, name: str, machine: str) -> None:
    """Release the lease if `machine` holds it and the bead is not finished."""
    lease = find_lease(transaction, name)
    if lease and lease["machine"] == machine and lease["state"] not in FINISHED_LEASE_STATES:
        suspend_lease(transaction, name, lease["token"], LEASE_FREE, {})


def force_release_lease(transaction: KeyValueTransaction, name: str) -> Lease:
    """Release the lease of a machine that the user has declared gone, and return the lease as it was."""
    lease = find_lease(transaction, name)
    if lease is None or lease["state"] == LEASE_FREE:
        raise NotFoundError(f"No machine has {name}.", "`ab swarm list` shows which machine has each bead.")
    if lease["is_at_work"]:
        hint = f"End it with `ab swarm kill bead://{name}`, or wait until its lease has expired."
        raise HeldError(f"The machine {lease['machine']} is at work on {name}.", hint)
    _save_lease(transaction, lease, {**_copy_as_free(lease), "machine": ""})
    return lease


def set_lease_order(transaction: KeyValueTransaction, lease: StoredLease, order: str) -> Lease:
    """Leave an order for the lease's machine. While an order to halt is pending, no other machine takes the bead."""
    if order == RESUME_ORDER and lease["state"] in ACTIVE_LEASE_STATES:  # this only cancels a pending halt
        return _save_lease(transaction, lease, {**lease, "order": None, "lasting": lease["delivered"]})
    lasting = lease["lasting"] or order != RESUME_ORDER
    return _save_lease(transaction, lease, {**lease, "order": order, "lasting": lasting})


def acknowledge_lease_order(transaction: KeyValueTransaction, name: str, order: str) -> None:
    """Clear `order`, unless another has replaced it."""
    lease: StoredLease | None = find_lease(transaction, name)
    if lease and lease["order"] == order:
        _save_lease(transaction, lease, {**lease, "order": None})


def is_swarm_paused(transaction: KeyValueTransaction) -> bool:
    """Return whether the swarm is paused on all machines of the context."""
    return bool(transaction.get(_PAUSED_KEY))


def set_swarm_paused(transaction: KeyValueTransaction, paused: bool) -> None:
    """Pause or resume the swarm on all machines of the context."""
    transaction.put(_PAUSED_KEY, paused or None)
    transaction.emit_event("swarm", paused=paused)


def _get_table(transaction: KeyValueTransaction, *, finished: bool = False) -> LeaseTable[StoredLease]:
    return LeaseTable(transaction, FINISHED_PREFIX if finished else OPEN_PREFIX)


def _create_lease(name: str, machine: str = "", token: int = 0) -> StoredLease:
    return {
        "machine": machine,
        "token": token,
        "first_token": 0,
        "actors": [],
        "state": LEASE_FREE,
        "until": 0,
        "lasting": False,
        "delivered": False,
        "landed": None,
        "order": None,
        "title": "",
        "since": 0,
        "details": {},
        "name": name,
        "version": FORMAT_VERSION,
    }


def _copy_as_free(lease: StoredLease) -> StoredLease:
    return {**lease, "state": LEASE_FREE, "until": 0, "lasting": False, "delivered": False, "order": None}


def _get_pending_order(lease: StoredLease, state: str) -> str | None:
    """Return the order unless `state` fulfils it. A run that waits for the user has nothing left to halt."""
    order = lease["order"]
    is_fulfilled = order == state or (order != RESUME_ORDER and state in ("waiting", "delivered"))
    return None if is_fulfilled else order


def _require_owned(transaction: KeyValueTransaction, name: str, lease: StoredLease | None) -> StoredLease:
    """Return `lease`, the result of a look-up by token, unless it is None or has been released."""
    if lease is None or lease["state"] == LEASE_FREE:
        raise LeaseLostError(f"This machine has lost its lease on {name}.", "Its work is kept. See `ab swarm list`.")
    return _add_status(transaction, lease)


def _add_status(transaction: KeyValueTransaction, lease: StoredLease) -> Lease:
    check_format_version(f"The lease on {lease['name']}", lease["version"], FORMAT_VERSION)
    is_unexpired = not _get_table(transaction).is_expired(lease)
    return {
        **lease,
        "is_held": lease["lasting"] or is_unexpired,
        "is_at_work": lease["state"] in ACTIVE_LEASE_STATES and is_unexpired,
    }


def _save_lease(transaction: KeyValueTransaction, previous: StoredLease, updated: StoredLease) -> Lease:
    """Store `updated` in place of `previous`, and emit an event if a watcher would see a difference."""
    lease = updated.copy()
    for derived_key in ("is_held", "is_at_work"):
        lease.pop(derived_key, None)  # type: ignore[misc]  # present if `updated` was copied from a `Lease`
    is_same_machine = lease["machine"] == previous["machine"]
    if is_same_machine and "seconds" in previous["details"]:  # the run time of the machine's earlier processes
        lease["details"] = {"seconds": previous["details"]["seconds"], **lease["details"]}
    has_transitioned = not is_same_machine or lease["state"] != previous["state"]
    if has_transitioned:
        lease["since"] = transaction.now
    if has_transitioned or lease["order"] != previous["order"] or lease["details"] != previous["details"]:
        transaction.emit_event("lease", bead=lease["name"], machine=lease["machine"], state=lease["state"])
    is_finished = lease["state"] in FINISHED_LEASE_STATES
    _get_table(transaction, finished=is_finished).put(lease["name"], lease)
    if is_finished != (previous["state"] in FINISHED_LEASE_STATES):
        _get_table(transaction, finished=not is_finished).delete(lease["name"])
    return _add_status(transaction, lease)
