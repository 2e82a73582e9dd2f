"""The append-only event log, `shared/messages/events.jsonl`, with one JSON object on each line."""

import json
import os
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Literal, TypedDict, cast

from allbeads.files import file_lock
from allbeads.state import Document, JsonFormat
from allbeads_ask.roles.project import AskProject

_FORMAT = JsonFormat(1)
_LOCK_TIMEOUT = 30

type EventType = Literal["question", "answer", "escalation", "failure", "artifact", "decision", "vote", "snapshot"]
type BallotStatus = Literal["voted", "abstained", "spoiled", "failed"]


class Ballot(TypedDict):
    """One role's vote."""

    role: str
    id: str
    """The id of the question that asked for the vote."""
    status: BallotStatus
    option: str | None
    rationale: str


_OptionalSender = TypedDict("_OptionalSender", {"from": str}, total=False)


class Event(_OptionalSender, total=False):
    """An entry of the event log. Which keys it has depends on `type`. Paths are portable paths."""

    # Every event. `append_events` sets these.
    version: int
    event: str
    """The id of the event itself."""
    timestamp: str
    type: EventType

    # Several types
    id: str
    """The id of the question, decision or vote."""
    to: str
    by: str
    status: str
    reason: str
    rationale: str
    question: str
    decision: str
    """The text in a `decision` event, and the decision's id in an `answer` event."""
    sources: list[str]
    """The ids of the questions and votes that led to a decision or vote."""
    path: str
    hash: str | None
    """The hash of the file at `path`, or None if it was deleted."""

    # question
    body: str
    parent: str | None
    """The id of the question that the asker was answering."""
    vote: str

    # answer
    answer: str
    refs: list[str]
    actions: list[str]
    followup: str | None
    provider: str | None
    given: dict[str, str]
    """The hash of each input file. An escalation has this key too."""
    changed: dict[str, str | None]
    """The hash of each file that the role wrote, or None if it deleted the file."""

    # artifact
    previous: str | None
    resource: str
    watchers: list[str]

    # vote
    options: list[str]
    tally: dict[str, int]
    winner: str | None
    ballots: list[Ballot]
    arbitration: Ballot | None

    # snapshot
    action: str
    name: str
    backup: str | None


def get_timestamp() -> str:
    """Return the current UTC time in RFC 3339 format, with milliseconds."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def get_date() -> str:
    """Return the current UTC date as YYYY-MM-DD."""
    return datetime.now(UTC).date().isoformat()


def append_event(project: AskProject, event_type: EventType, fields: Event) -> Event:
    """Append one event, sync it to disk, and return it."""
    return append_events(project, event_type, [fields])[0]


def append_events(project: AskProject, event_type: EventType, batch: Iterable[Event]) -> list[Event]:
    """Append an event for each item of `batch` in one write, and return the events."""
    events: list[Event] = []
    for fields in batch:
        header = Event(version=_FORMAT.version, event=os.urandom(8).hex(), timestamp=get_timestamp(), type=event_type)
        events.append(header | fields | header)  # the header's keys come first, and its values take precedence
    if events:
        project.reject_symlinks(project.event_log_path)
        append_lines(project.event_log_path, "".join(_FORMAT.encode(event) + "\n" for event in events).encode())
    return events


def append_lines(path: str, data: bytes) -> None:
    """Append complete lines to a log, and sync it. A last line that a crash truncated is kept and terminated."""
    directory = os.path.dirname(path)
    os.makedirs(directory, exist_ok=True)
    with file_lock(directory, timeout=_LOCK_TIMEOUT), open(path, "a+b", opener=_open_without_symlink) as log:
        size = log.tell()
        if size and os.pread(log.fileno(), 1, size - 1) != b"\n":
            data = b"\n" + data
        log.write(data)
        log.flush()
        os.fsync(log.fileno())


def read_events(project: AskProject, *event_types: EventType) -> Iterator[Event]:
    """Yield the events of `event_types`, or all events, oldest first. Invalid lines are skipped.

    Raises:
        NewerFormatError: A later release wrote one of the events.
    """
    path = project.event_log_path
    if not os.path.isfile(path):
        return
    quoted_types = [json.dumps(event_type) for event_type in event_types]
    with open(path, encoding="utf-8-sig", errors="replace") as log:
        for line_number, line in enumerate(log, 1):
            if quoted_types and not any(quoted in line for quoted in quoted_types):
                continue  # much cheaper than parsing the line
            event = parse_event(f"{path}, line {line_number}", line)
            if event and (not event_types or event["type"] in event_types):
                yield event


def parse_event(source: str, line: str | bytes) -> Event | None:
    """Return the event on `line`, or None if the line is not a valid event. `source` names it in errors."""
    return _FORMAT.decode_or_none(source, line, _convert_document)


def _convert_document(document: Document) -> Event | None:
    return cast("Event", document) if "type" in document else None


def _open_without_symlink(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o666)
