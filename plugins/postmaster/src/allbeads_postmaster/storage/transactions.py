"""A transaction over a backend's entries, with JSON values, buffered changes and events."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from heapq import merge
from operator import itemgetter
from typing import Any

from allbeads.protocols.mail import Changes, Entries

RETAINED_REVISIONS = 10_000
EVENTS_PREFIX = "events/"
REVISION_KEY = "counter/events"
HEALTH_KEY = "health"
"""Written only to test that the store accepts writes."""
MAX_KEY = "\U0010ffff"
encode_value = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def build_sequence_key(prefix: str, number: int) -> str:
    """Return a key that sorts by `number` among the keys with the same prefix."""
    return f"{prefix}{number:015d}"


def format_timestamp(timestamp: float) -> str:
    """Return an RFC 3339 time in UTC, with milliseconds."""
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(timestamp)) + f".{int(timestamp % 1 * 1000):03d}Z"


class KeyValueTransaction:
    """One transaction, which a batch of operations may share.

    Decoded values are cached, so never mutate one: put a copy. Derive stored times from `now`, and declare them as
    `Timestamp` in the `entry_types` of a `MailCarrier`, so that `ab mail move` converts them.
    """

    def __init__(self, entries: Entries) -> None:
        self.now = entries.now
        self._entries = entries
        self._cache: dict[str, object] = {}
        self._changes: dict[str, object] = {}
        self._events: list[dict[str, object]] = []

    @property
    def revision(self) -> int:
        """The number of committed transactions that emitted an event."""
        revision: int = self.get(REVISION_KEY) or 0
        return revision

    def get(self, key: str) -> Any:
        """Return the decoded value, or None."""
        if key in self._changes:
            return self._changes[key]
        if key not in self._cache:
            text = self._entries.get(key)
            self._cache[key] = None if text is None else json.loads(text)
        return self._cache[key]

    def put(self, key: str, value: object) -> None:
        """Set a value, or delete it if `value` is None."""
        self._changes[key] = value

    def scan(
        self, prefix: str, *, after: int | None = None, backwards: bool = False, containing: Sequence[str] = ()
    ) -> Iterator[Any]:
        """Iterate over the values under `prefix` in key order, including this transaction's changes.

        `after` skips the sequence keys up to that number. `containing` is a hint, as in `Entries.scan`.
        """
        start = prefix if after is None else build_sequence_key(prefix, after)
        end = prefix + MAX_KEY
        changed = {key: value for key, value in self._changes.items() if start < key < end}
        rows = self._entries.scan(start, end, backwards=backwards, containing=containing)
        stored = ((key, json.loads(text)) for key, text in rows if key not in changed)
        merged = merge(stored, sorted(changed.items(), reverse=backwards), key=itemgetter(0), reverse=backwards)
        return (value for _, value in merged if value is not None)

    def next_number(self, counter: str) -> int:
        """Increment the named counter, and return its new value."""
        number: int = (self.get(f"counter/{counter}") or 0) + 1
        self.put(f"counter/{counter}", number)
        return number

    def emit_event(self, event: str, **details: object) -> None:
        """Publish an event on commit. Only an event wakes waiters, so emit one for any change that they await."""
        self._events.append({"event": event, **details})

    def run_atomically[Result](self, callback: Callable[[KeyValueTransaction], Result]) -> Result:
        """Run one operation of a batch. If it raises, discard its changes and events."""
        saved_changes, event_count = self._changes.copy(), len(self._events)
        try:
            return callback(self)
        except BaseException:
            self._changes = saved_changes
            del self._events[event_count:]
            raise

    def collect_changes(self) -> Changes:
        """Append the events to the log, and return the encoded changes to commit."""
        if self._events:
            revision = self.next_number("events")
            commit = {"revision": revision, "at": format_timestamp(self.now), "events": self._events}
            self.put(build_sequence_key(EVENTS_PREFIX, revision), commit)
            self.put(build_sequence_key(EVENTS_PREFIX, revision - RETAINED_REVISIONS), None)
        return {key: None if value is None else encode_value(value) for key, value in self._changes.items()}
