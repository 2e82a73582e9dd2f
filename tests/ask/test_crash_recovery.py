"""Cleanup after a turn whose server was killed, in the real sandbox."""

import os
import signal
from pathlib import Path

import pytest

from allbeads.files import is_file_locked
from allbeads_ask.responder.crash_recovery import recover_killed_turns
from tests.ask import queue_helpers
from tests.ask.helpers import build_answer_script, needs_sandbox
from tests.ask.turn_helpers import run_turn
from tests.helpers import wait_until

harness = queue_helpers.harness
pytestmark = needs_sandbox
WRITE_SETTINGS_SCRIPT = "mkdir src/.claude; echo role > src/.claude/settings.json"


def start_blocked_turn(harness, script):
    """Have the engineer run `script`, wait for a later heartbeat, and return a function that kills its server."""
    harness.set_provider("first", f"{script}; touch src/done; sleep 600")
    pid = harness.user.json("ask", "up", "engineer")["pid"]
    harness.user.json("ask", "engineer", "Why?", "--async", "--retries", 0)
    wait_until((done := harness.path / "src/done").exists)
    [journal] = list_journals(harness)
    wait_until(lambda: journal.stat().st_mtime_ns > done.stat().st_ctime_ns)
    harness.set_provider("first", build_answer_script("yes"))

    def kill_server():
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not is_file_locked(str(journal)))

    return kill_server


def list_journals(harness):
    return list(Path(harness.project.rig_state_directory).glob("turns/*.json"))


def read_crash_reports(harness):
    return "\n".join(
        message["body"] for message in harness.user.json("mail", "inbox") if "was killed" in message["subject"]
    )


@pytest.mark.parametrize("arguments", [["product", "Why?"], ["vote", "Go?", "--roles", "product"], ["down", "--all"]])
def test_next_process_quarantines_and_reports(harness, user, arguments):
    (harness.path / "src/AGENTS.md").symlink_to("../AGENTS.md")
    kill_server = start_blocked_turn(harness, f"{WRITE_SETTINGS_SCRIPT}; rm src/AGENTS.md; echo 4 > src/app.py")
    kill_server()
    user.json("ask", *arguments)
    assert not (harness.path / "src/.claude").exists()
    assert harness.read_file("src/AGENTS.md") == "Be kind.\n"
    assert harness.read_file("src/app.py") == "4\n"
    assert list_journals(harness) == []
    [quarantined] = user.home.rglob("refused/*/src/.claude")
    assert (quarantined / "settings.json").read_text() == "role\n"
    assert str(quarantined.relative_to(user.home)) in read_crash_reports(harness)


def test_running_server_recovers_only_dead_turns(harness, user):
    user.json("ask", "up", "product")
    kill_server = start_blocked_turn(harness, WRITE_SETTINGS_SCRIPT)
    recover_killed_turns(harness.project)
    assert (harness.path / "src/.claude").exists()
    kill_server()
    wait_until(lambda: not (harness.path / "src/.claude").exists())


def test_recovery_preserves_user_changes(harness, user):
    for name in ("src/GEMINI.md", "old/CLAUDE.md"):
        harness.write_file(name, "mine")
    (harness.path / "tests/AGENTS.md").symlink_to("../AGENTS.md")
    kill_server = start_blocked_turn(harness, f"{WRITE_SETTINGS_SCRIPT}; echo role > src/run.sh")
    kill_server()
    for name in ("src/.claude/settings.json", "src/CLAUDE.md", "src/GEMINI.md"):
        harness.write_file(name, "mine")
    (harness.path / "old").rename(harness.path / "src/old")
    (harness.path / "tests/AGENTS.md").unlink()
    user.json("ask", "down", "engineer")
    user_files = ("src/.claude/settings.json", "src/CLAUDE.md", "src/GEMINI.md", "src/old/CLAUDE.md")
    assert {harness.read_file(name) for name in user_files} == {"mine"}
    assert not any(os.path.lexists(harness.path / name) for name in ("tests/AGENTS.md", "src/run.sh"))
    assert "Check src/.claude." in read_crash_reports(harness)


def test_journal_removed_after_turn_and_damage_only_warns(harness, user):
    assert (run_turn(harness, "engineer").answer, list_journals(harness)) == ("yes", [])
    harness.write_file(damaged := Path(harness.project.rig_state_directory, "turns/a.json"), "{")
    result = user.run("ask", "down", "--all")
    assert (result.code, str(damaged) in result.err) == (0, True)
