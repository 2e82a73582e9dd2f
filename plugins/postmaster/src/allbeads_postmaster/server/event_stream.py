"""The event log as a stream of server-sent events."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from operator import attrgetter

import msgspec

from allbeads.errors import UsageError
from allbeads_postmaster.caller_session import CallerSession
from allbeads_postmaster.events import list_events
from allbeads_postmaster.storage.batching import AsyncOperationRunner
from allbeads_postmaster.storage.steps import OperationSteps, read_transaction
from allbeads_postmaster.storage.transactions import RETAINED_REVISIONS

_KEEP_ALIVE_SECONDS = 15
_POSITION_PATTERN = re.compile(r"([\w.-]+):(\d{1,15})\+(\d{1,9})", re.ASCII)


class EventStream:
    """One client's position in the event logs, starting from its `Last-Event-ID`.

    An event id has a `CONTEXT:REVISION+COUNT` for each context: COUNT events after that revision have been sent.
    """

    def __init__(self, last_event_id: str) -> None:
        self._revisions: dict[str, int] = {}
        self._sent_counts: Counter[str] = Counter()
        for position in last_event_id.split(",") if last_event_id else ():
            if not (match := _POSITION_PATTERN.fullmatch(position)):
                raise UsageError("Last-Event-ID is not the id of an event.", "Leave it out to start from now.")
            context, revision, count = match.groups()
            self._revisions[context] = int(revision)
            self._sent_counts[context] = int(count)

    async def stream_events(
        self,
        runner: AsyncOperationRunner,
        authenticate: Callable[[], CallerSession],
        send: Callable[[bytes], Awaitable[None]],
    ) -> None:
        """Send events until cancelled. `authenticate` runs around each wait, so revoking a token ends its streams."""
        timeout = 0
        while True:
            frames = await runner.run(self._read_frames(authenticate(), timeout))
            authenticate()
            await send(frames)
            timeout = _KEEP_ALIVE_SECONDS

    def _read_frames(self, session: CallerSession, timeout: float) -> OperationSteps[bytes]:
        frames = []
        for context in self._revisions.keys() & session.contexts:
            latest = yield from read_transaction(context, attrgetter("revision"))
            if not latest - RETAINED_REVISIONS <= self._revisions[context] <= latest:
                self._revisions[context] = latest
                self._sent_counts[context] = 0
                frames.append(self._encode_frame({"event": "gap", "context": context}))
        for context in session.contexts:
            if context not in self._revisions:
                self._revisions[context] = yield from read_transaction(context, attrgetter("revision"))
        page = yield from list_events(session, after=self._revisions, wait=0 if frames else timeout)
        page_counts: Counter[str] = Counter()
        for event in page["events"]:
            context = event["context"]
            page_counts[context] += 1
            if page_counts[context] > self._sent_counts[context]:
                self._sent_counts[context] += 1
                frames.append(self._encode_frame(event))
        self._revisions = page["after"]
        self._sent_counts.clear()
        return b"".join([*frames, b"id: %s\n\n" % self._encode_position()])

    def _encode_frame(self, event: Mapping[str, object]) -> bytes:
        return b"id: %s\ndata: %s\n\n" % (self._encode_position(), msgspec.json.encode(event))

    def _encode_position(self) -> bytes:
        positions = (f"{name}:{revision}+{self._sent_counts[name]}" for name, revision in self._revisions.items())
        return ",".join(positions).encode()
