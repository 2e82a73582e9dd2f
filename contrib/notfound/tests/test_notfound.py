"""The nudger `not-found`."""

import pytest

from allbeads.protocols.agents import Observation
from allbeads.testing import provided
from allbeads.testing.conformance.agents import NudgerConformance, event

NOT_FOUND_RESULT = ('bash {"command": "pnpm test"}', "bash: line 1: pnpm: command not found", True)


@pytest.fixture
def nudger(host):
    return provided(host, "ab_nudgers", "not-found")


def build_observation(*results):
    events = [event("result", text, given=tool_input, failed=failed) for tool_input, text, failed in results]
    return Observation(events, 0, 600)


@pytest.mark.parametrize(
    "error_message", [NOT_FOUND_RESULT[1], "sh: 1: pnpm: not found", "zsh:1: command not found: pnpm"]
)
def test_third_failure_triggers_advice(nudger, error_message):
    result = (NOT_FOUND_RESULT[0], error_message, True)
    assert nudger.advise(build_observation(result, result)) is None
    assert "`pnpm` is not on the PATH" in nudger.advise(build_observation(result, result, result))


def test_different_missing_programs_do_not_trigger_advice(nudger):
    assert (
        nudger.advise(build_observation(*(("", f"sh: 1: {name}: not found", True) for name in ("pnpm", "yarn", "bun"))))
        is None
    )


def test_successful_call_resets_count(nudger):
    assert (
        nudger.advise(
            build_observation(
                NOT_FOUND_RESULT, NOT_FOUND_RESULT, NOT_FOUND_RESULT, (NOT_FOUND_RESULT[0], "12 passed", False)
            )
        )
        is None
    )


def test_recovery_requires_successful_command(nudger):
    assert not nudger.has_recovered(
        build_observation(NOT_FOUND_RESULT, ("pnpm test | tail", NOT_FOUND_RESULT[1], False))
    )
    assert nudger.has_recovered(build_observation(("npm test", "12 passed", False)))


class TestConformance(NudgerConformance):
    @pytest.fixture
    def stuck(self):
        return build_observation(NOT_FOUND_RESULT, NOT_FOUND_RESULT, NOT_FOUND_RESULT)
