"""A nudger that counts the shell's "command not found" errors in an agent's tool results."""

import re
from collections import Counter

from allbeads.hooks import hookimpl
from allbeads.protocols.agents import Nudger, Observation

_ATTEMPT_THRESHOLD = 3
# The first alternative is zsh's message, and the second that of bash and dash.
# Only a plain program name is matched, because it is inserted into a prompt.
_NOT_FOUND_PATTERN = re.compile(
    r"command not found: ([\w.+-]{1,60})\s*$|: ([\w.+-]{1,60}): (?:command )?not found\s*$", re.MULTILINE
)


class NotFoundNudger:
    """Advises an agent that has repeatedly failed to find the same program."""

    name = "not-found"
    trouble = "it keeps calling a program that is not installed"

    def advise(self, seen: Observation) -> str | None:
        """Return advice about the most often missing program, once it reaches the threshold."""
        attempt_counts: Counter[str] = Counter()
        for event in seen.events:
            if event["event"] != "result":
                continue
            missing_programs = _find_missing_programs(event["text"])
            if not event["failed"]:
                # A successful call that names a program shows that the program has been installed since.
                for word in set(event["given"].replace('"', " ").split()) - missing_programs:
                    attempt_counts.pop(word, None)
            attempt_counts.update(missing_programs)
        for program, attempt_count in attempt_counts.most_common(1):
            if attempt_count >= _ATTEMPT_THRESHOLD:
                return (
                    f"`{program}` is not on the PATH: {attempt_count} attempts have failed. Check how the project runs"
                    " it. If the task cannot be done without it, report human-action-required and name the program."
                )
        return None

    def has_recovered(self, seen: Observation) -> bool:
        """Return whether a new tool call has succeeded without such an error."""
        results = (event for event in seen.events if event["event"] == "result")
        return any(
            result["is_new"] and not result["failed"] and not _find_missing_programs(result["text"])
            for result in results
        )


def _find_missing_programs(output: str) -> set[str]:
    return {zsh_name or bash_name for zsh_name, bash_name in _NOT_FOUND_PATTERN.findall(output)}


@hookimpl
def ab_nudgers() -> list[Nudger]:
    """Register the nudger `not-found`."""
    return [NotFoundNudger()]
