"""Computes the changes that merge one store's entries into another's. Nothing here accesses a store."""

from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any, Self

from allbeads.errors import HeldError
from allbeads.protocols.mail import MailCarrier
from allbeads_postmaster.bead_leases import FINISHED_PREFIX, OPEN_PREFIX, StoredLease
from allbeads_postmaster.locks.table import LOCKS_PREFIX, create_empty_table, locks_conflict
from allbeads_postmaster.mail.delivery import MESSAGE_PREFIX, REQUEST_PREFIX, build_thread_prefix
from allbeads_postmaster.migration.timestamps import shift_timestamps
from allbeads_postmaster.records import (
    StoredAgent,
    StoredLock,
    StoredLockTable,
    StoredMessage,
    StoredProject,
    StoredReceipt,
)
from allbeads_postmaster.storage.transactions import EVENTS_PREFIX, REVISION_KEY, build_sequence_key

type DecodedEntries = dict[str, Any]
"""A store's JSON values by key. A value's type depends on the prefix of its key."""

_ENTRY_TYPES: Mapping[str, object] = frozendict(
    {
        MESSAGE_PREFIX: StoredMessage,
        "inbox/": StoredReceipt,
        "agent/": StoredAgent,
        "project/": StoredProject,
        LOCKS_PREFIX: StoredLockTable,
        OPEN_PREFIX: StoredLease,
        FINISHED_PREFIX: StoredLease,
    }
)


def get_message_origin(message: StoredMessage) -> str:
    """Return the identifier that a message keeps across moves, although its id and timestamp change."""
    if origin := message.get("origin"):
        return origin
    identity = ascii([message["id"], message["from"], message["sent"], message["subject"]])
    return sha256(identity.encode()).hexdigest()[:32]


def index_messages_by_origin(entries: DecodedEntries) -> dict[str, StoredMessage]:
    """Return the messages among `entries`, by `get_message_origin`."""
    return {get_message_origin(value): value for key, value in entries.items() if key.startswith(MESSAGE_PREFIX)}


class StoreMerge:
    """The `Joining` that carriers receive. Where no rule combines two entries with one key, the target's is kept.

    `now` is the target's time, and `clock_offset` is the target's clock minus the source's.
    """

    def __init__(
        self, source_entries: DecodedEntries, target_entries: DecodedEntries, now: float, clock_offset: float
    ) -> None:
        self.there = target_entries
        self.changes: DecodedEntries = {}
        self.message_ids: dict[int, int] = {}
        self.conflicting_keys: list[str] = []
        self._now = now
        self._clock_offset = clock_offset
        # An origin depends on the timestamp, so it is recorded before timestamps are shifted.
        self._pending: DecodedEntries = {
            key: {**value, "origin": get_message_origin(value)} if key.startswith(MESSAGE_PREFIX) else value
            for key, value in source_entries.items()
        }

    def take(self, prefix: str) -> Iterator[tuple[str, Any]]:
        """Remove and yield the source's remaining entries under `prefix`."""
        for key in [key for key in self._pending if key.startswith(prefix)]:
            yield key, self._pending.pop(key)

    def offer(self, key: str, value: object) -> None:
        """Add an entry unless the target has that key. A different value there is reported as a conflict."""
        if key not in self.there:
            self.changes[key] = value
        elif self.there[key] != value:
            self.conflicting_keys.append(key)

    def next_number(self, counter: str) -> int:
        """Increment the target's counter and return it. The source's counter is dropped."""
        key = f"counter/{counter}"
        self._pending.pop(key, None)
        number: int = (self.changes.get(key) or self.there.get(key) or 0) + 1
        self.changes[key] = number
        return number

    def merge_entries(self, carriers: Sequence[MailCarrier]) -> Self:
        """Fill `changes` from all source entries.

        Raises:
            HeldError: The two stores hold conflicting locks.
        """
        if self._clock_offset:
            entry_types = [*_ENTRY_TYPES.items()]
            for carrier in carriers:
                entry_types += carrier.entry_types.items()
            self._pending = shift_timestamps(self._pending, entry_types, self._clock_offset)
        fence_offsets = self._merge_locks()
        self._merge_messages(fence_offsets)
        self._merge_message_references()
        self._merge_agents()
        self._merge_leases()
        for carrier in carriers:
            carrier.carry(self)
        self._merge_counters()
        for key, value in self.take(""):
            self.offer(key, value)
        return self

    def _merge_locks(self) -> dict[str, int]:
        """Return the offset added to each table's fences, which keeps them unique and increasing."""
        fence_offsets = {}
        source_tables: dict[str, StoredLockTable] = dict(self.take(LOCKS_PREFIX))
        for key, source in source_tables.items():
            target: StoredLockTable = self.there.get(key) or create_empty_table()
            offset = fence_offsets[key] = target["fence"]
            locks = [lock for lock in target["locks"] if lock["expires"] > self._now]
            for lock in source["locks"]:
                if lock["expires"] > self._now:
                    _require_no_conflict(lock, locks)
                    if not any(_are_duplicates(lock, other) for other in locks):
                        locks.append({**lock, "id": lock["id"] + offset})
            tickets = {ticket["id"]: ticket for ticket in target["queue"] + source["queue"]}
            self.changes[key] = {"locks": locks, "queue": list(tickets.values()), "fence": offset + source["fence"]}
        return fence_offsets

    def _merge_messages(self, fence_offsets: dict[str, int]) -> None:
        existing = index_messages_by_origin(self.there)
        new_messages: list[StoredMessage] = []
        for _, message in self.take(MESSAGE_PREFIX):
            if duplicate := existing.get(message["origin"]):
                self.message_ids[message["id"]] = duplicate["id"]
            else:
                self.message_ids[message["id"]] = self.next_number("messages")
                new_messages.append(message)
        thread_names = {str(old_id): str(new_id) for old_id, new_id in self.message_ids.items()}
        list(self.take("thread/"))  # discard the index, which is rebuilt below
        for original in new_messages:
            message_id = self.message_ids[original["id"]]
            thread = thread_names.get(original["thread"], original["thread"])
            moved: StoredMessage = {**original, "id": message_id, "thread": thread, "arrived": self._now}
            if reply_to := original.get("reply_to"):
                moved["reply_to"] = self.message_ids.get(reply_to)
            if steal := original.get("steal"):
                offset = fence_offsets.get(LOCKS_PREFIX + steal["rig"].lower(), 0)
                moved["steal"] = {**steal, "locks": [lock_id + offset for lock_id in steal["locks"]]}
            self.changes[build_sequence_key(MESSAGE_PREFIX, message_id)] = moved
            self.changes[build_sequence_key(build_thread_prefix(thread), message_id)] = message_id

    def _merge_message_references(self) -> None:
        """Renumber the receipts, indexes and idempotency keys."""
        for key, receipt in self.take("inbox/"):
            new_key, message_id = self._renumber_key(key)
            self.offer(new_key, {**receipt, "id": message_id})
        for prefix in ("unread/", "unacknowledged/", REQUEST_PREFIX):
            for key, _ in self.take(prefix):
                new_key, message_id = self._renumber_key(key)
                # A message that the target already had keeps its state there.
                if build_sequence_key(MESSAGE_PREFIX, message_id) in self.changes:
                    self.offer(new_key, message_id)
        for key, sent in self.take("once/"):
            self.offer(key, {**sent, "id": self.message_ids[sent["id"]]})
        for key, message_id in self.take("told/"):
            self.offer(key, self.message_ids.get(message_id, message_id))

    def _renumber_key(self, key: str) -> tuple[str, int]:
        """Return the new key and the new id for a key that ends in a message's id."""
        prefix, _, digits = key.rpartition("/")
        message_id = self.message_ids[int(digits)]
        return build_sequence_key(f"{prefix}/", message_id), message_id

    def _merge_agents(self) -> None:
        for key, agent in sorted(self.take("agent/"), key=lambda entry: entry[1]["id"]):
            if key in self.there:
                continue
            moved: StoredAgent = agent | {"id": self.next_number("agents")}
            last_id, repeated_at = moved.get("told") or (0, 0)
            if last_id and self.message_ids.get(last_id) != last_id:
                # The target's own mail has lower ids, and the agent has not been notified of it.
                moved["told"] = (0, repeated_at)
            self.changes[key] = moved

    def _merge_leases(self) -> None:
        """A bead has one lease, either open or finished."""
        for prefix, other_prefix in ((OPEN_PREFIX, FINISHED_PREFIX), (FINISHED_PREFIX, OPEN_PREFIX)):
            for key, lease in self.take(prefix):
                if other_prefix + lease["name"] in self.there:
                    self.conflicting_keys.append(key)
                else:
                    self.offer(key, lease)

    def _merge_counters(self) -> None:
        """Events refer to one store's ids, so two event logs are never mixed."""
        events = dict(self.take(EVENTS_PREFIX))
        if REVISION_KEY not in self.there:
            self.changes.update(events)
        for key, count in self.take("counter/"):
            self.changes[key] = max(count, self.there.get(key, 0))
            if key == REVISION_KEY:
                self.changes[key] += 1  # wakes the waiters


def _require_no_conflict(lock: StoredLock, target_locks: list[StoredLock]) -> None:
    for other in target_locks:
        if locks_conflict(lock, other):
            raise HeldError(
                f"{lock['holder']} holds {lock['path']} here, and {other['holder']} holds {other['path']} there.",
                "Release one of the two, then move again.",
            )


def _are_duplicates(first: StoredLock, second: StoredLock) -> bool:
    return (
        first["holder"] == second["holder"]
        and first["pattern"] == second["pattern"]
        and first["exclusive"] == second["exclusive"]
    )
