"""The installed overseer and nudgers, with a scripted stream of events and a mock clock."""

import json
import math
from types import SimpleNamespace

import pytest
import trio
from trio.testing import MockClock

from allbeads.errors import AbError
from allbeads.protocols.agents import Assignment, Outcome, Usage

DONE = Outcome({"status": "success", "summary": "", "answer": "Look at line 4"})


def build_call(command, output="", failed=False, tool="Bash"):
    given = f"{tool} {json.dumps({'command': command})}"
    result = {"event": "result", "text": output, "call": command, "given": given, "failed": failed}
    return [{"event": "tool", "text": given, "tool": tool, "call": command}, result, 1]


def build_edit(number):
    return build_call(f"change {number}", "Saved", tool="Edit")


class ScriptedTurn:
    """Runs a script, whose steps are events to emit and seconds to sleep."""

    def __init__(self, user):
        self.user, self.events = user, []

    async def write_hint(self, emit):
        emit({"event": "conversation", "text": "the-hint"})
        return DONE

    def run_script(self, *script):
        async def run_work(assignment, emit, nudges):
            if assignment.role == "ask":
                return await self.write_hint(emit)
            for step in script:
                if isinstance(step, dict):
                    emit(step)
                else:
                    await trio.sleep(step)
            return DONE

        def record_event(event):
            self.events.append(event | {"at": trio.current_time()})

        host = self.user.host()
        [overseer] = [overseer for overseer in host.plugins.collect("ab_overseers", host=host) if overseer.order == 50]
        workplace = SimpleNamespace(aside=lambda _: None, rig=SimpleNamespace(full_name="work/app"))
        assignment = Assignment(workplace, "coder", "app-1", "Do it.", 1800, agent="relay-app-1@work/app")
        self.outcome = trio.run(overseer.wrap(None, run_work), assignment, record_event, None, clock=MockClock(0, 0))
        return [(event["step"], event["cause"]) for event in self.events if event["event"] == "nudge"]


@pytest.fixture
def turn(user):
    user.add_rig("app")
    return ScriptedTurn(user)


def flatten_scripts(parts):
    return [step for part in parts for step in part]


def test_default_escalation_fits_in_one_turn(turn):
    turn.run_script(
        {"event": "conversation", "text": "own"}, {"event": "usage", "text": "", "input_tokens": 7}, math.inf
    )
    assert [event["at"] for event in turn.events if event["event"] == "nudge"] == [600, 900, 1200, 1500]
    assert (turn.outcome.failure, turn.outcome.conversation, turn.outcome.usage) == ("timeout", "own", Usage(7))
    assert "the-hint" not in str(turn.events)


def test_repeated_error_detected_despite_edits(turn):
    attempts = flatten_scripts(
        build_call("./go", f"KeyError at 0x{n}f, after {n}.5s", failed=True) + build_edit(n) for n in range(6)
    )
    success = build_call("./go", "Fine")
    assert [step for step, _ in turn.run_script(*attempts, *success)] == ["reminder", "hint", "recovered"]


@pytest.mark.parametrize(
    ("command", "output", "failed"),
    [("cargo build", "error[E030{}]: no", True), ("cd web && npm test | tail", "test_{} broke\n2 failed", False)],
)
def test_failing_builds_detected(turn, command, output, failed):
    script = flatten_scripts(build_call(command, output.format(n), failed) + build_edit(n) for n in range(6))
    assert turn.run_script(*script) == [("reminder", "failing-builds")]


BUSY = [25, {"event": "alive", "text": "", "in_tool": True}]


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(
            flatten_scripts(build_call("pytest", f"{n} failed", True) for n in range(20, 0, -1)), id="fewer failures"
        ),
        pytest.param(
            flatten_scripts(build_call(f"grep {n} .", "Exit code 1", True) for n in range(9)), id="empty searches"
        ),
        pytest.param(
            flatten_scripts(build_call(f"grep -r make log{n}", "error: x") for n in range(9)), id="reading errors"
        ),
        pytest.param((build_call("make", "no", True) + build_call("make", "yes")) * 9, id="red and green"),
        pytest.param([build_call("pytest")[0], *BUSY * 60], id="a long run"),
        pytest.param(
            [build_call("pytest")[0], *build_call("x", "no", True) * 3, *BUSY * 9], id="errors beside a long run"
        ),
        pytest.param([{"event": "error", "text": "AssertionError"}, 1] * 50, id="a burst of one error"),
        pytest.param([{"event": "text", "text": "Why is that?"}, *BUSY * 60], id="a question to itself"),
    ],
)
def test_healthy_work_not_nudged(turn, script):
    assert turn.run_script(*script) == []
    assert turn.outcome == DONE
    assert "alive" not in [event["event"] for event in turn.events]


def test_status_reply_is_not_progress(turn):
    assert [step for step, _ in turn.run_script(610, {"event": "text", "text": "Still on it."}, 400)] == [
        "reminder",
        "hint",
    ]


def test_recovery_during_hint_prevents_interruption(turn):
    async def write_slow_hint(_):
        await trio.sleep(100)
        return DONE

    turn.write_hint = write_slow_hint
    turn.run_script(950, *build_edit(1), 100)
    assert "not interrupted" in turn.events[-1]["text"]


def test_budget_error_in_hint_ends_turn(turn):
    async def reject_hint(_):
        raise AbError("Over budget.")

    turn.write_hint = reject_hint
    with pytest.raises(AbError, match="Over budget"):
        turn.run_script(1800)


def test_disabled_nudger_ignored(turn):
    turn.user.json("config", "set", "nudgers.off", '["Silence"]')
    assert turn.run_script(1800) == []
