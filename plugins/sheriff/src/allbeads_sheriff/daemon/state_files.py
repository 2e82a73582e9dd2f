"""The log, and the outcome of each context's last cycle. Both the daemon and `ab sheriff once` write them."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import BinaryIO, TypedDict, cast

from allbeads.cycle import CycleProblem, CycleResult, state_file
from allbeads.files import file_lock
from allbeads.host import Host
from allbeads.logs import create_file_logger, get_backup_path
from allbeads.state import Document, JsonFormat
from allbeads_postmaster.api import format_timestamp

MAX_LOG_BYTES = 1 << 20
"""The size at which the log is rotated. One backup is kept."""

_FORMAT = JsonFormat(1)
_CYCLES_FILE = "cycles.json"
_LOG_FILE = "log.jsonl"
_LOG_LOCK = "log.lock"
_MAX_TEXT_LENGTH = 2000
_LOCK_TIMEOUT = 10
_FOLLOW_INTERVAL = 0.2


class LogEntry(TypedDict):
    """One line of the log. `context` and `rig` are empty if the event concerns the daemon itself."""

    at: str
    context: str
    rig: str
    event: str
    text: str


class CycleSummary(TypedDict):
    """When a cycle ended, its duration, and its problems in one context."""

    at: str
    seconds: float
    problems: list[CycleProblem]


def read_state(host: Host, name: str) -> Mapping[str, object]:
    """Return the contents of a state file. A missing or damaged one is empty, since it is soon rewritten."""
    return _FORMAT.read(state_file(host, name), lambda document: dict(document["record"]), ignore_damage=True) or {}


def write_state(host: Host, name: str, contents: Mapping[str, object]) -> None:
    """Replace a state file."""
    _FORMAT.write(state_file(host, name), {"record": contents}, durable=False)


def read_last_cycles(host: Host) -> dict[str, CycleSummary]:
    """Return the last cycle of each context that `host` can see.

    The key "" holds the last cycle that covered all contexts, with the problems that belong to none.
    """
    cycles = _read_all_cycles(host)
    context = _get_confined_context(host)
    if context is None:
        return cycles
    if context in cycles:
        return {context: cycles[context]}
    return {context: {**cycles[""], "problems": []}} if "" in cycles else {}


def record_cycle(host: Host, result: CycleResult) -> list[LogEntry]:
    """Store a cycle's outcome, log its changes and the problems that appeared or cleared, and return those entries."""
    confined_context = _get_confined_context(host)
    problems: list[CycleProblem] = [
        {**problem, "context": confined_context or problem["context"]} for problem in result["problems"]
    ]
    finished_at = format_timestamp(time.time())
    with file_lock(state_file(host, "cycles.lock"), _LOCK_TIMEOUT):
        old_problems = _index_problems(
            problem for cycle in read_last_cycles(host).values() for problem in cycle["problems"]
        )
        cycles = _read_all_cycles(host) if confined_context else {}
        for context in {confined_context or "", *(problem["context"] for problem in problems)}:
            context_problems = [problem for problem in problems if problem["context"] == context]
            cycles[context] = {"at": finished_at, "seconds": result["seconds"], "problems": context_problems}
        write_state(host, _CYCLES_FILE, cycles)

    entries = [
        build_log_entry(change["action"], change["detail"], confined_context or change["context"], change["rig"])
        for change in result["changes"]
    ]
    new_problems = _index_problems(problems)
    for key, problem in new_problems.items():
        if key not in old_problems:
            text = f"{problem['message']} {problem['hint']}".strip()
            entries.append(build_log_entry("problem", text, problem["context"], problem["rig"]))
    for key, problem in old_problems.items():
        if key not in new_problems:
            entries.append(build_log_entry("cleared", problem["message"], problem["context"], problem["rig"]))
    append_log(host, entries)
    return entries


def build_log_entry(event: str, text: str, context: str = "", rig_name: str = "") -> LogEntry:
    """Return an entry with the current time, truncating `text`."""
    text = str(text)[:_MAX_TEXT_LENGTH]  # a community phase may report any type
    return {"at": format_timestamp(time.time()), "context": context, "rig": rig_name, "event": event, "text": text}


def append_log(host: Host, entries: Iterable[LogEntry]) -> None:
    """Append `entries` to the log."""
    logger = create_file_logger(
        state_file(host, _LOG_FILE), _FORMAT, max_bytes=MAX_LOG_BYTES, lock_path=state_file(host, _LOG_LOCK)
    )
    for entry in entries:
        logger.info(entry)


def read_log(host: Host, limit: int = 0, *, follow: bool = False) -> Iterator[LogEntry]:
    """Yield the last `limit` visible entries (all for 0), oldest first. With `follow`, then yield new ones forever."""
    context = _get_confined_context(host)
    path = state_file(host, _LOG_FILE)
    with _lock_log(host), _open_log(get_backup_path(path)) as backup:
        file = _open_log(path)
        lines = [*backup, *file]
    try:
        yield from _parse_log_lines(path, lines, context)[-limit:]
        while follow:
            time.sleep(_FOLLOW_INTERVAL)
            with _lock_log(host):
                lines = file.readlines()
                was_rotated = os.path.exists(path) and not os.path.samestat(os.stat(path), os.fstat(file.fileno()))
                if was_rotated:
                    file.close()
                    file = _open_log(path)
                    lines += file.readlines()
            yield from _parse_log_lines(path, lines, context)
    finally:
        file.close()


def _get_confined_context(host: Host) -> str | None:
    return host.context(host.confined_to).name if host.confined_to else None


def _read_all_cycles(host: Host) -> dict[str, CycleSummary]:
    return cast("dict[str, CycleSummary]", read_state(host, _CYCLES_FILE))


def _index_problems(problems: Iterable[CycleProblem]) -> dict[tuple[str, str, str], CycleProblem]:
    return {(problem["context"], problem["rig"], problem["message"]): problem for problem in problems}


def _lock_log(host: Host) -> AbstractContextManager[None]:
    """Return the writers' lock. While it is held, no line is partly written and no rotation is in progress."""
    return file_lock(state_file(host, _LOG_LOCK), _LOCK_TIMEOUT)


def _open_log(path: str) -> BinaryIO:
    """Open a log for reading. It is created if missing, so that it can be followed before its first entry."""
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_CREAT, 0o600), "rb")


def _parse_log_lines(path: str, lines: list[bytes], context: str | None) -> list[LogEntry]:
    entries = (_FORMAT.decode_or_none(path, line, _parse_log_entry) for line in lines)
    return [entry for entry in entries if entry and context in (None, entry["context"])]


def _parse_log_entry(document: Document) -> LogEntry:
    return LogEntry(
        at=document["at"],
        context=document["context"],
        rig=document["rig"],
        event=document["event"],
        text=document["text"],
    )
