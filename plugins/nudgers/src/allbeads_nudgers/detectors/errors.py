"""Detects an agent that repeatedly gets the same error."""

import re
from collections import Counter
from itertools import takewhile

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.agents import Nudger, Observation
from allbeads.records import AgentEvent
from allbeads_nudgers.progress import has_made_progress, list_tool_results, normalize_output

_MIN_REPEATS = 3
_RECOVERY_CALL_COUNT = 10
"""This many consecutive calls without the error end a series of repeats."""
_ERROR_TEXT = re.compile(r"error|exception|fatal|failed|panic|denied|refused|not found", re.IGNORECASE)
_EMPTY_RESULT_TEXT = re.compile(r"Exit code \d+|\(no output\)")


class RepeatedErrorsNudger:
    """Nudges when tool calls keep failing with one error, or the agent prints only repeated errors."""

    name = "repeated-errors"
    trouble = "it meets the same error again and again"

    def advise(self, seen: Observation) -> str | None:
        """Return advice if the latest error is a repeat."""
        if not (_is_failure_repeated(list_tool_results(seen)) or _is_printing_only_errors(seen)):
            return None
        return (
            f"You have got the same error {_MIN_REPEATS} times or more. Read it again, find its cause, and try a "
            "different approach. If you cannot resolve it, say so in your report."
        )

    def has_recovered(self, seen: Observation) -> bool:
        """Return whether a call that failed now succeeds, or many consecutive calls have succeeded."""
        results = list_tool_results(seen)
        if not results:
            non_error_events = [event for event in seen.events if not _ERROR_TEXT.search(event["text"])]
            return has_made_progress(seen._replace(events=non_error_events))
        # One success is not enough: reading a file between two attempts is part of the loop.
        recent_results = results[-_RECOVERY_CALL_COUNT:]
        if len(recent_results) == _RECOVERY_CALL_COUNT and not any(result["failed"] for result in recent_results):
            return True
        return any(result["failed_before"] and not result["failed"] for result in results)


def _is_failure_repeated(results: list[AgentEvent]) -> bool:
    """Count the repeats of the latest error that are close together and follow the call's last success."""
    if not results or not results[-1]["failed"]:
        return False
    latest = results[-1]
    repeat_count = 0
    gap_length = 0
    for result in reversed(results):
        if gap_length >= _RECOVERY_CALL_COUNT or (not result["failed"] and result["given"] == latest["given"]):
            break
        if result["failed"] and _get_error_signature(result) == _get_error_signature(latest):
            repeat_count += 1
            gap_length = 0
        else:
            gap_length += 1
    return repeat_count >= _MIN_REPEATS


def _get_error_signature(result: AgentEvent) -> str:
    """Return the error message, or the call if there is none: all searches without a match fail identically."""
    return normalize_output(_EMPTY_RESULT_TEXT.sub("", result["text"])) or result["given"]


def _is_printing_only_errors(observation: Observation) -> bool:
    """Check a provider that reports only lines of output.

    A test run may print one error many times, so the repetition must last for a whole idle timeout.
    """
    repeated_lines = list(
        takewhile(lambda event: event["event"] in ("text", "error") and not event["is_new"], observation.events[::-1])
    )
    if not repeated_lines:
        return False
    if repeated_lines[0]["at"] - repeated_lines[-1]["repeating_since"] < observation.idle_timeout:
        return False
    errors = Counter(normalize_output(line["text"]) for line in repeated_lines if _ERROR_TEXT.search(line["text"]))
    return max(errors.values(), default=0) >= _MIN_REPEATS


@hookimpl
def ab_nudgers(host: Host) -> list[Nudger]:
    """Register the `repeated-errors` nudger."""
    return [RepeatedErrorsNudger()]
