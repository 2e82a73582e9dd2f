"""The `command` provider, and through it the limits that every provider shares."""

import json
import time

import psutil
import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from allbeads.errors import AbError
from allbeads_providers.running.reports import parse_agent_report
from allbeads_providers.running.transcript import MAX_EVENTS
from tests.agents.clis import DUMMY_KEY
from tests.providers.harness import SUCCESS_REPORT, SUCCESS_REPORT_JSON

PRINT_SUCCESS_REPORT = f"echo '{SUCCESS_REPORT_JSON}'"


def test_command_receives_prompt_variables_and_only_its_token(harness):
    report = json.dumps(SUCCESS_REPORT | {"usage": {"input_tokens": 7, "output_tokens": "many", "usd": 0.5}})
    script = f"cat > prompt; env > env; echo > $AB_LOGIN_DIR/kept || exit; echo $AB_TOKEN; echo '{report}'"
    harness.add_script(script, {"token_command": ["sh", "-c", "echo $WORK_KEY"]})
    prompt = "é $(x)\n" * 100_000
    outcome = harness.run_turn(prompt=prompt, role="planner", mcp=["serve", "a b"])
    assert (outcome.report["summary"], outcome.usage) == ("Did it.", (7, None, 0.5))
    assert (harness.worktree / "prompt").read_text() == prompt
    env = (harness.worktree / "env").read_text()
    expected_variables = {"AB_ROLE=planner", "AB_BEAD=app-1", 'AB_MCP=["serve", "a b"]', f"AB_TOKEN={DUMMY_KEY}"}
    assert expected_variables <= set(env.split("\n"))
    assert "WORK_KEY" not in env
    assert harness.get_event_texts("text")[0] == "[secret]"


@pytest.mark.parametrize(
    ("script", "failure"),
    [
        ("true", "no-report"),
        ("echo quota exceeded, authentication failed", "no-report"),
        (f"{PRINT_SUCCESS_REPORT}; echo more", "no-report"),
        ("""echo '{"status": "success"'""", "bad-report"),
        ("""echo '{"status": "success"}'""", "bad-report"),
        ("""echo '{"status": "great", "summary": ""}'""", "bad-report"),
        ("""echo '{"status": "provider-failure", "summary": "quota"}'""", "bad-report"),
        ("""echo '{"status": "provider-failure", "reason": "network"}'; exit 1""", "network"),
        (f"{PRINT_SUCCESS_REPORT}; exit 3", "crash"),
        ("kill -9 $$", "crash"),
        ("yes", "endless-output"),
        ("cat /dev/zero >&2", "endless-output"),
        (f"printf '\\357\\273\\277%s\\r\\n\\r\\n' '{SUCCESS_REPORT_JSON}'; echo late >&2", None),
        (f"printf '\\377\\n%s' '{SUCCESS_REPORT_JSON}'", None),
        (f"sleep 600 & {PRINT_SUCCESS_REPORT}", None),
    ],
)
def test_failure_classified_from_output_and_exit_code(harness, script, failure):
    harness.add_script(script)
    outcome = harness.run_turn()
    assert (outcome.failure, outcome.report) == (failure, None if failure else SUCCESS_REPORT)
    assert len(harness.events) <= MAX_EVENTS + 1


def test_answer_accepted_as_report(harness):
    harness.add_script("""echo '{"answer": "No.", "refs": []}'""")
    assert harness.run_turn(role="ask").report == {"status": "success", "summary": "No.", "answer": "No.", "refs": []}


def test_idle_timeout_and_turn_timeout(harness):
    harness.add_script("sleep 600", idle_timeout=0.2)
    assert harness.run_turn()[1:3] == ("timeout", "The agent printed nothing for 0.2 s.")
    harness.add_script("while echo busy; do sleep 0.05; done", idle_timeout=1)
    assert harness.run_turn(timeout=1.5)[1:3] == ("timeout", "The agent did not finish within 1.5 s.")


def test_failing_token_command_is_auth_failure(harness):
    harness.add_script(PRINT_SUCCESS_REPORT, {"token_command": ["sh", "-c", "exit 1"]})
    assert harness.run_turn().failure == "auth"


def test_mount_overlapping_worktree_rejected(harness):
    harness.add_script(PRINT_SUCCESS_REPORT, read_only_mounts=["~/app"])
    with pytest.raises(AbError, match="overlaps"):
        harness.run_turn()


@pytest.mark.parametrize("sandbox", ["bubblewrap", "none"])
def test_cancellation_terminates_all_descendants(harness, sandbox):
    harness.sandbox = sandbox
    harness.add_script("sleep 600 & setsid sh -c 'sleep 600 & echo > up; wait' & wait")
    existing_processes = set(psutil.Process().children(recursive=True))

    async def start_and_cancel_turn():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(harness.run_turn_async)
            await harness.wait_for_file("up")
            nursery.cancel_scope.cancel()
            return set(psutil.Process().children(recursive=True)) - existing_processes

    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    started_processes = trio.run(start_and_cancel_turn)
    assert len(started_processes) >= 4
    deadline = time.monotonic() + 5
    while any(map(is_alive, started_processes)):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_terminated_agent_receives_sigterm_first(harness):
    harness.sandbox = "none"
    script = "trap 'echo > terminated; exit' TERM; echo > stuck; sleep 600 & wait"
    harness.add_script(f"if [ -e stuck ]; then {PRINT_SUCCESS_REPORT}; else {script}; fi")
    assert harness.run_turn(harness.nudge_after("stuck", "Continue.")).report == SUCCESS_REPORT
    assert (harness.worktree / "terminated").exists()


def test_nudge_restarts_command_with_prompt(harness):
    harness.add_script(f"cat > prompt; if [ -e stuck ]; then {PRINT_SUCCESS_REPORT}; else echo > stuck; sleep 600; fi")
    assert harness.run_turn(harness.nudge_after("stuck", "Wake up.")).report == SUCCESS_REPORT
    assert (harness.worktree / "prompt").read_text() == "Do the task.\n\nWake up."


@given(prose=st.text(), summary=st.text(), indent=st.sampled_from([None, 0, 2]), fence=st.booleans())
def test_report_parsed_after_any_prose(prose, summary, indent, fence):
    report = {"status": "needs-fix", "summary": summary, "findings": [{"title": prose}] * 3}
    text = json.dumps(report, indent=indent, ensure_ascii=False)
    if fence:
        text = f"```json\n{text}\n```"
    assert parse_agent_report(f"{prose}\n{SUCCESS_REPORT_JSON}\n{text}", "reviewer").report == report


@given(st.text('{}[]":,\n `status1'))
def test_any_text_yields_report_or_failure(text):
    outcome = parse_agent_report(text, "coder")
    assert (outcome.report is None) == (outcome.failure is not None)
