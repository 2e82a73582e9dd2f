"""The locks of one rig and the queue for them, with the rules of who may hold what."""

from collections.abc import Iterable, Sequence

from allbeads.errors import AbError
from allbeads_postmaster.limits import MAX_LOCKS_PER_RIG
from allbeads_postmaster.locks.patterns import patterns_overlap
from allbeads_postmaster.storage.transactions import KeyValueTransaction
lazy from allbeads_postmaster.records import LockRequest, QueuedLockRequest, QueueTicket, StoredLock, StoredLockTable

LOCKS_PREFIX = "locks/"


def locks_conflict(first: LockRequest, second: LockRequest) -> bool:
    """Return whether two locks, granted or requested, cannot both be held."""
    return (
        first["holder"] != second["holder"]
        and (first["exclusive"] or second["exclusive"])
        and patterns_overlap(first["pattern"], second["pattern"])
    )


def group_by_holder(locks: Iterable[StoredLock]) -> dict[str, list[StoredLock]]:
    """Return the locks of each holder, in their original order."""
    groups: dict[str, list[StoredLock]] = {}
    for lock in locks:
        groups.setdefault(lock["holder"], []).append(lock)
    return groups


def create_empty_table() -> StoredLockTable:
    """Return the value of a rig that has never had a lock."""
    return {"locks": [], "queue": [], "fence": 0}


class LockTable:
    """A rig's unexpired locks and tickets. Changes take effect when they are saved.

    The table is one value in the store, so that every decision is based on all of it.
    """

    def __init__(self, transaction: KeyValueTransaction, rig: str) -> None:
        self.rig = rig
        self._transaction = transaction
        self._key = LOCKS_PREFIX + rig.lower()
        stored: StoredLockTable = transaction.get(self._key) or create_empty_table()
        now = transaction.now
        self.locks = [lock for lock in stored["locks"] if lock["expires"] > now]
        self.queue = [ticket for ticket in stored["queue"] if ticket["expires"] > now]
        self._fence = stored["fence"]

    def save(self) -> None:
        """Write the table without an event, which wakes no waiter."""
        self._transaction.put(self._key, {"locks": self.locks, "queue": self.queue, "fence": self._fence})

    def save_change(self, event: str, holder: str, locks: Sequence[LockRequest]) -> None:
        """Write the table, and emit `event` for the paths of `locks`."""
        self.save()
        self._transaction.emit_event(event, rig=self.rig, holder=holder, paths=[lock["path"] for lock in locks])

    def find_held_conflicts(self, requests: Sequence[LockRequest]) -> list[tuple[LockRequest, StoredLock]]:
        """Return each pair of a request and a held lock that conflict."""
        return [(request, lock) for lock in self.locks for request in requests if locks_conflict(request, lock)]

    def find_blocking_locks(self, requests: Sequence[LockRequest]) -> list[StoredLock]:
        """Return the held locks that conflict with any of the requests."""
        return [lock for lock in self.locks if any(locks_conflict(request, lock) for request in requests)]

    def find_queued_conflicts(
        self, requests: Sequence[LockRequest], ticket_id: str | None
    ) -> list[tuple[LockRequest, QueuedLockRequest]]:
        """Return each pair of a request and a conflicting one that was queued before `ticket_id`.

        A ticket that itself waits for the requester has no precedence, since that would be a deadlock.
        """
        conflicts: list[tuple[LockRequest, QueuedLockRequest]] = []
        holder = requests[0]["holder"]
        may_block_queue = bool(self.queue) and any(lock["holder"] == holder for lock in self.locks)
        for ticket in self.queue:
            if ticket["id"] == ticket_id:
                break
            queued = ticket["wishes"]
            pairs = [(request, other) for request in requests for other in queued if locks_conflict(request, other)]
            if pairs and not (may_block_queue and holder in self.find_awaited_holders(queued)):
                conflicts += [(request, {**other, "expires": ticket["expires"]}) for request, other in pairs]
        return conflicts

    def find_awaited_holders(self, requests: Sequence[LockRequest]) -> set[str]:
        """Return the holders that must release before `requests` can be granted, following the wait-for graph."""
        awaited: set[str] = set()
        visited_ticket_ids: set[str] = set()
        pending = [requests]
        while pending:
            current = pending.pop()
            holders = {lock["holder"] for lock in self.find_blocking_locks(current)}
            awaited |= holders
            position = next((index for index, ticket in enumerate(self.queue) if ticket["wishes"] is current), 0)
            for index, ticket in enumerate(self.queue):
                if ticket["id"] in visited_ticket_ids:
                    continue
                has_precedence = index < position and _ticket_conflicts(ticket, current)
                if has_precedence or _get_ticket_holder(ticket) in holders:
                    visited_ticket_ids.add(ticket["id"])
                    pending.append(ticket["wishes"])
        return awaited

    def list_waiters(self, lock: StoredLock) -> list[str]:
        """Return the addresses that are queued for something that `lock` blocks."""
        return [_get_ticket_holder(ticket) for ticket in self.queue if _ticket_conflicts(ticket, [lock])]

    def grant_requests(self, requests: Iterable[LockRequest], ttl: float) -> list[StoredLock]:
        """Add the locks, without checking for conflicts.

        Requesting a lock that one already holds keeps its fence, and never shortens or weakens it. An upgrade from
        shared to exclusive gets a new fence.
        """
        now = self._transaction.now
        granted = []
        for request in requests:
            existing = self._find_same_lock(request)
            if existing:
                self.locks.remove(existing)
            lock: StoredLock
            if existing and (existing["exclusive"] or not request["exclusive"]):
                reason = request["reason"] or existing["reason"]
                lock = {**existing, "reason": reason, "expires": max(existing["expires"], now + ttl)}
            else:
                self._fence += 1
                lock = {
                    "path": request["path"],
                    "pattern": request["pattern"],
                    "holder": request["holder"],
                    "exclusive": request["exclusive"],
                    "reason": request["reason"],
                    "id": self._fence,
                    "since": now,
                    "expires": now + ttl,
                }
            self.locks.append(lock)
            granted.append(lock)
        if len(self.locks) > MAX_LOCKS_PER_RIG:
            message = f"{self.rig} would have over {MAX_LOCKS_PER_RIG:,} locks."
            raise AbError(message, "Lock directories instead of files.")
        return granted

    def remove_locks(self, locks: Sequence[StoredLock]) -> None:
        """Remove the locks that have the ids of `locks`."""
        removed_ids = {lock["id"] for lock in locks}
        self.locks = [lock for lock in self.locks if lock["id"] not in removed_ids]

    def replace_locks(self, locks: Sequence[StoredLock]) -> None:
        """Replace the locks that have the ids of `locks`."""
        self.remove_locks(locks)
        self.locks += locks

    def enqueue_ticket(self, ticket_id: str, requests: Sequence[LockRequest], ttl: float) -> None:
        """Append a ticket to the queue, or renew it in its position."""
        ticket: QueueTicket = {"id": ticket_id, "wishes": list(requests), "expires": self._transaction.now + ttl}
        for index, queued in enumerate(self.queue):
            if queued["id"] == ticket_id:
                self.queue[index] = ticket
                return
        self.queue.append(ticket)

    def dequeue_ticket(self, ticket_id: str | None) -> bool:
        """Remove a ticket, and return whether it was queued."""
        previous_length = len(self.queue)
        self.queue = [ticket for ticket in self.queue if ticket["id"] != ticket_id]
        return len(self.queue) < previous_length

    def _find_same_lock(self, request: LockRequest) -> StoredLock | None:
        for lock in self.locks:
            if lock["pattern"] == request["pattern"] and lock["holder"] == request["holder"]:
                return lock
        return None


def _get_ticket_holder(ticket: QueueTicket) -> str:
    return ticket["wishes"][0]["holder"]


def _ticket_conflicts(ticket: QueueTicket, locks: Sequence[LockRequest]) -> bool:
    return any(locks_conflict(lock, request) for lock in locks for request in ticket["wishes"])
