"""Detects an agent that is blocked on an interactive prompt."""

import re

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.agents import Nudger, Observation
from allbeads.records import AgentEvent
from allbeads_nudgers.progress import has_made_progress

_IDLE_TIMEOUT_FRACTION = 0.5
_MAX_PROMPT_LENGTH = 300
_PROMPT = re.compile(
    r"(\?|^>+|[\[(]y(es)?/no?[^\s\])]*[\])]\W*|\b(password|passphrase|username)\b.*:|press (enter|return|any key).*)$",
    re.IGNORECASE,
)
_QUESTION_TOOLS = ("AskUserQuestion", "request_user_input")


class InputPromptNudger:
    """Nudges when the agent is idle and its last output is a question."""

    name = "waiting-for-input"
    trouble = "it waits for input"

    def advise(self, seen: Observation) -> str | None:
        """Return advice if a prompt has been unanswered for half of the idle timeout."""
        is_idle = seen.idle_seconds >= _IDLE_TIMEOUT_FRACTION * seen.idle_timeout
        if not (is_idle and seen.events and _is_prompt(seen.events[-1])):
            return None
        return (
            "You seem to wait for input, but this session is not interactive. Give commands the flags that skip their "
            "prompts. If only the user can decide, put the question in your report."
        )

    def has_recovered(self, seen: Observation) -> bool:
        """Return whether the agent has produced new work."""
        return has_made_progress(seen)


def _is_prompt(event: AgentEvent) -> bool:
    if event.get("tool") in _QUESTION_TOOLS:
        return True
    last_line = event["text"].strip().rpartition("\n")[2][-_MAX_PROMPT_LENGTH:]
    return event["event"] not in ("tool", "result") and bool(_PROMPT.search(last_line))


@hookimpl
def ab_nudgers(host: Host) -> list[Nudger]:
    """Register the `waiting-for-input` nudger."""
    return [InputPromptNudger()]
