"""Detects builds or tests that fail repeatedly without improving."""

import re

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.agents import Nudger, Observation
from allbeads.records import AgentEvent
from allbeads_nudgers.progress import list_tool_results

_MAX_CONSECUTIVE_FAILURES = 6
_SHELL_CALL = re.compile(r"(bash|command_execution) ", re.IGNORECASE)
_BUILD_COMMAND = re.compile(
    r"""(?:["'/]|[;&|] |\\n|-m |\b(?:run|exec|npx|time|timeout \w+) )"""  # the start of a command
    r"(?:make|ninja|cmake|ctest|gcc|clang|tsc|jest|vitest|pytest|unittest|tox|mypy|mvn|gradlew?|bazel|rspec|xcodebuild"
    r"|(?:cargo|go|dotnet|swift|mix|npm|pnpm|yarn|bun) (?:run )?(?:build|test|check|compile))(?![\w./-])"
)
# The exit code is not enough: `make | tail` exits with 0 even if make fails.
_FAILURE_OUTPUT = re.compile(
    r"\b[1-9]\d* (?:failed|failing)\b|^FAIL(?:ED)?\b|BUILD FAIL"
    r"|\berror(?:\[E\d+\]| TS\d+)?:|\*\*\* .*Error \d|npm ERR!",
    re.MULTILINE,
)
_FAILURE_COUNT = re.compile(r"\b(\d{1,6}) (?:failed|failing|(?:previous )?errors?)\b")


class FailingBuildsNudger:
    """Nudges after several consecutive failed builds, unless the number of failures is falling."""

    name = "failing-builds"
    trouble = "its builds or tests keep failing"

    def advise(self, seen: Observation) -> str | None:
        """Return advice if all recent builds failed without improving."""
        builds = _list_builds(seen)[-_MAX_CONSECUTIVE_FAILURES:]
        if len(builds) < _MAX_CONSECUTIVE_FAILURES or _shows_progress(builds):
            return None
        return (
            f"The build or the tests have failed {_MAX_CONSECUTIVE_FAILURES} times in a row without improving. Start "
            "from the first error, and make the smallest change that fixes it. Do not weaken a test to make it pass."
        )

    def has_recovered(self, seen: Observation) -> bool:
        """Return whether a build has passed, or has reported fewer failures."""
        return _shows_progress(_list_builds(seen))


def _list_builds(observation: Observation) -> list[AgentEvent]:
    return [
        result
        for result in list_tool_results(observation)
        if _SHELL_CALL.match(result["given"]) and _BUILD_COMMAND.search(result["given"])
    ]


def _shows_progress(builds: list[AgentEvent]) -> bool:
    if any(not build["failed"] and not _FAILURE_OUTPUT.search(build["text"]) for build in builds):
        return True
    failure_counts = [int(matches[-1]) for build in builds if (matches := _FAILURE_COUNT.findall(build["text"]))]
    return bool(failure_counts) and failure_counts[-1] < failure_counts[0]


@hookimpl
def ab_nudgers(host: Host) -> list[Nudger]:
    """Register the `failing-builds` nudger."""
    return [FailingBuildsNudger()]
