"""A `MailStore` on Redis, with optimistic transactions.

A transaction's callback runs in this process on a consistent snapshot. store.lua commits its changes only if no other
transaction has committed since; otherwise the callback runs again, after queueing for an exclusive turn.
"""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha1
from itertools import chain
from typing import Any

from allbeads.files import read_text
from allbeads.protocols.mail import Changes, Entries, MailUnavailableError
from allbeads.state import DamagedStateError, check_format_version
from allbeads_postmaster.api import REVISION_KEY, SEAL_KEY
from allbeads_redis.connection import CommandArgument, RedisClient, ServerReplyError

FORMAT_VERSION = 1
_SCRIPT = read_text(os.path.join(os.path.dirname(__file__), "store.lua"))
_SCRIPT_DIGEST = sha1(_SCRIPT.encode(), usedforsecurity=False).hexdigest()
_MIN_TURN_SECONDS = 2
_MAX_TURN_SECONDS = 60
_BUSY_TIMEOUT = 60
"""Shorter than the timeout of an agent CLI's hook, after which the CLI would allow the edit."""
_QUEUE_POLL_SECONDS = 0.25
_INITIAL_PAGE_SIZE = 64
_MAX_PAGE_SIZE = 2048
_MAX_PREFETCHED_KEYS = 12
_CHANGES_PER_SECOND = 10_000
"""A conservative rate, by which the timeout of a large commit is extended."""


class _TransactionConflict(BaseException):
    """Another transaction has committed. This is not an `Exception`, so that callbacks do not catch it."""


class _Snapshot:
    """The `Entries` of one attempt at a transaction, created from the script's reply to "begin"."""

    def __init__(self, store: RedisStore, ticket: str, reply: list[Any]) -> None:
        self._store = store
        self.ticket = ticket
        self._version, now, has_turn, *prefetched = reply
        self.now = float(now)
        self.has_turn = bool(has_turn)
        self.requested_keys: dict[str, None] = {}
        """An ordered set."""
        self._cache: dict[str, str | None] = dict(_iter_pairs(prefetched))
        self._miss_counts: Counter[str] = Counter()

    def get(self, key: str) -> str | None:
        self.requested_keys[key] = None
        if key not in self._cache:
            # Repeated misses under one prefix, as for an inbox's messages, also fetch the neighbouring keys.
            prefix = key[: key.rfind("/") + 1]
            self._miss_counts[prefix] += 1
            neighbour_count = _INITIAL_PAGE_SIZE if prefix and self._miss_counts[prefix] > 2 else 0
            self._cache.update(_iter_pairs(self._run_step("get", key, prefix, neighbour_count)))
        return self._cache[key]

    def scan(
        self, after: str, before: str, *, backwards: bool = False, containing: Sequence[str] = ()
    ) -> Iterator[tuple[str, str]]:
        command, start, end = ("ZREVRANGEBYLEX", before, after) if backwards else ("ZRANGEBYLEX", after, before)
        page_size = _INITIAL_PAGE_SIZE
        while start is not None:
            start, *page = self._run_step("scan", command, start, end, page_size, *containing)
            self._cache.update(_iter_pairs(page))
            yield from _iter_pairs(page)
            page_size = min(page_size * 4, _MAX_PAGE_SIZE)

    def commit(self, changes: Changes) -> None:
        deleted_keys = [key for key, value in changes.items() if value is None]
        updates = chain.from_iterable((key, value) for key, value in changes.items() if value is not None)
        self._run_step("commit", repr(self.now), len(deleted_keys), *deleted_keys, *updates)

    def _run_step(self, step: str, *arguments: CommandArgument) -> list[Any]:
        return self._store.run_step(step, self.ticket, self._version, arguments)


class RedisStore:
    """A thread-safe store for one context."""

    def __init__(self, client: RedisClient, context: str) -> None:
        self._client = client
        prefix = f"allbeads:{{{context.lower()}}}:"  # a context's name cannot contain a brace
        self._queue_key = f"{prefix}queue"
        self._keys = [*(prefix + name for name in ("state", "values", "order", "commits")), self._queue_key]
        self._prefetch_keys = {kind: [SEAL_KEY, REVISION_KEY] for kind in ("read", "write")}
        """The first keys that the last transaction of each kind read. The next one's "begin" fetches them."""

    def read[Result](self, work: Callable[[Entries], Result]) -> Result:
        """Run `work` on a snapshot, again if another transaction commits while it reads."""
        return self._run_transaction("read", lambda entries: (work(entries), {}))

    def write[Result](self, work: Callable[[Entries], tuple[Result, Changes]]) -> Result:
        """Run `work` and commit its changes, retrying after a conflict."""
        return self._run_transaction("write", work)

    def close(self) -> None:
        """Close the connections."""
        self._client.close()

    def run_step(
        self, step: str, ticket: str, version: str = "", arguments: Sequence[CommandArgument] = ()
    ) -> list[Any]:
        """Run one step of store.lua, and return its reply without the status. That is empty if the ticket must wait."""

        def build_script_arguments(step_name: str) -> tuple[CommandArgument, ...]:
            return (len(self._keys), *self._keys, step_name, FORMAT_VERSION, ticket, version, *arguments)

        def call_script(*invocation: str) -> Any:
            return self._client.execute_command(
                *invocation,
                *build_script_arguments(step),
                extra_timeout=len(arguments) // 2 // _CHANGES_PER_SECOND,
                recovery_command=("EVAL", _SCRIPT, *build_script_arguments("recommit")) if step == "commit" else None,
            )

        try:
            status, *reply = call_script("EVALSHA", _SCRIPT_DIGEST)
        except ServerReplyError as error:
            if error.details["reply"] != "NOSCRIPT":
                raise
            status, *reply = call_script("EVAL", _SCRIPT)
        if status == "conflict":
            raise _TransactionConflict
        if status == "format":
            self._reject_format(reply[0])
        return list(reply)

    def _reject_format(self, version: str) -> None:
        source = f"The mail on {self._client.address.url}"
        if version.isdecimal():
            check_format_version(source, int(version), FORMAT_VERSION)
        raise DamagedStateError(
            f"{source} has the invalid format version {version[:20]!r}.", "Restore it from a backup."
        )

    def _run_transaction[Result](self, kind: str, work: Callable[[Entries], tuple[Result, Changes]]) -> Result:
        deadline = time.monotonic() + _BUSY_TIMEOUT
        mode = kind
        turn_seconds = _MIN_TURN_SECONDS
        while True:
            ticket = f"{turn_seconds}-{os.urandom(12).hex()}"
            snapshot = self._begin_transaction(mode, ticket, self._prefetch_keys[kind], deadline)
            cpu_start = time.thread_time()
            must_end_turn = snapshot.has_turn
            try:
                result, changes = work(snapshot)
                self._prefetch_keys[kind] = list(snapshot.requested_keys)[:_MAX_PREFETCHED_KEYS]
                if changes:
                    must_end_turn = False  # a commit ends it, whatever its outcome
                    snapshot.commit(changes)
                return result
            except _TransactionConflict:
                mode = "queue"
                if snapshot.has_turn:  # the turn was too short
                    turn_seconds *= 2
                estimated_seconds = round(4 * (time.thread_time() - cpu_start))
                turn_seconds = min(max(turn_seconds, estimated_seconds), _MAX_TURN_SECONDS)
            except MailUnavailableError:
                must_end_turn = False
                raise
            finally:
                if must_end_turn:
                    with suppress(MailUnavailableError):  # the turn then expires
                        self.run_step("leave", ticket)

    def _begin_transaction(self, mode: str, ticket: str, prefetch_keys: list[str], deadline: float) -> _Snapshot:
        while time.monotonic() < deadline:
            if reply := self.run_step("begin", ticket, "", [mode, *prefetch_keys]):
                return _Snapshot(self, ticket, reply)
            wake_key = f"{self._queue_key}:{ticket}"
            self._client.execute_command("BLPOP", wake_key, _QUEUE_POLL_SECONDS, extra_timeout=_QUEUE_POLL_SECONDS)
        message = f"The mail on {self._client.address.url} stayed busy for {_BUSY_TIMEOUT} s."
        raise MailUnavailableError(message, "Try again.")


def _iter_pairs(items: list[Any]) -> Iterator[tuple[str, Any]]:
    """Pair up a flat list of alternating keys and values."""
    return zip(items[::2], items[1::2], strict=True)
