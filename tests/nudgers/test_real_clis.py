"""The tool events that the real agent CLIs report."""

import pytest

from tests.agents.model import Say, ScriptedModel
from tests.providers.harness import SUCCESS_REPORT_JSON, ProviderHarness


@pytest.mark.parametrize("name", ["claude", "codex", "opencode"])
def test_busy_tool_reports_activity_and_sleeping_tool_does_not(user, name):
    harness = ProviderHarness(user)
    with ScriptedModel() as model:
        cli = harness.add_cli(name, model)
        positions = []

        def record_position(_):
            positions.append(len(harness.events))

        spin = "bash -c 'while ((SECONDS < 2)); do :; done'; echo No good; exit 3"
        model.steps += [
            cli.build_shell_call(spin),
            record_position,
            cli.build_shell_call("sleep 2"),
            record_position,
            Say(SUCCESS_REPORT_JSON),
        ]
        assert harness.run_turn(idle_timeout=2).failure is None
    first, second = [event for event in harness.events if event["event"] == "result"]
    assert (first["failed"], "No good" in first["text"], "SECONDS" in first["given"]) == (True, True, True)
    assert not second["failed"]
    spinning, sleeping = (
        sum(bool(event.get("in_tool")) for event in part)
        for part in (harness.events[: positions[0]], harness.events[positions[0] : positions[1]])
    )
    assert spinning >= 3
    assert sleeping <= 2  # its shell's start
