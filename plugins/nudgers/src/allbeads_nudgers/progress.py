"""Measures of progress that the detectors share."""

import re

from allbeads.protocols.agents import Observation
from allbeads.records import AgentEvent

_MIN_NEW_LINES = 3
_VOLATILE_TEXT = re.compile(r"\x1b\[[\d;]*m|\b0x[\da-f]+|\d\d:\d\d:\d\d[.,\d]*|\b\d+(?:\.\d+)? ?(?:ms|s|sec|seconds)\b")


def normalize_output(text: str) -> str:
    """Remove color codes, memory addresses, timestamps and durations, so that repeated output compares equal.

    Other numbers are kept, because 5 failures after 6 is progress.
    """
    return " ".join(_VOLATILE_TEXT.sub("", text).split())


def list_tool_results(observation: Observation) -> list[AgentEvent]:
    """Return the observation's `result` events, oldest first."""
    return [event for event in observation.events if event["event"] == "result"]


def has_made_progress(observation: Observation) -> bool:
    """Return whether a tool call has succeeded with a new result.

    For a provider that reports no tool results, several new lines count instead. One line is not enough, because it
    may be only a reply such as "still working".
    """
    if results := list_tool_results(observation):
        return any(result["is_new"] and not result["failed"] for result in results)
    new_line_count = sum(
        event["event"] in ("text", "tool") and not event.get("call") and event["is_new"] for event in observation.events
    )
    return new_line_count >= _MIN_NEW_LINES
