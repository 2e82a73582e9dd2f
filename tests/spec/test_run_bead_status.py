"""A run respects its bead's status on other branches, and its commit message closes no issue."""

import pytest

from allbeads_relay.git.changes import replace_closing_keywords
from tests.relay.helpers import RelayHarness, build_report_script
from tests.swarm.harness import SwarmHarness, build_epic, build_task


def get_patrol_plan(user):
    """Return the ids that a patrol would start, and the reason for each bead that it holds."""
    result = user.json("swarm", "patrol", "--dry-run")
    return {entry["id"] for entry in result["would_start"]}, {entry["id"]: entry["reason"] for entry in result["held"]}


@pytest.fixture
def app(user):
    return SwarmHarness(user).create_project(
        build_epic(), build_task("app-1"), build_task("app-2"), build_task("app-3")
    )


def test_bead_closed_or_deleted_on_base_branch_not_started(app, user):
    app.run_git("branch", "old")
    user.json("close", "app-1")
    user.json("delete", "app-2", "--force")
    app.run_git("commit", "-qam", "Done")
    assert get_patrol_plan(user)[0] == {"app-3"}
    app.run_git("checkout", "-q", "old")
    user.json("label", "add", "app-1", "edited-later")
    starting, held = get_patrol_plan(user)
    assert (starting, "closed on `main`" in held["app-1"], "deleted" in held["app-2"]) == ({"app-3"}, True, True)
    assert "closed on `main`" in app.run_relay("run", expected_exit_code=10)["reason"]
    assert app.bead["status"] == "open"


def test_remote_close_and_later_reopen_respected(app, user):
    app.run_git("init", "-q", "--bare", user.home / "remote.git")
    app.run_git("remote", "add", "origin", user.home / "remote.git")
    user.json("close", "app-1")
    app.run_git("commit", "-qam", "Done")
    app.run_git("push", "-q", "origin", "main")
    app.run_git("reset", "-q", "--hard", "HEAD~")
    assert "closed on `origin/main`" in get_patrol_plan(user)[1]["app-1"]
    app.run_git("merge", "-q", "origin/main")
    user.json("reopen", "app-1")
    assert "app-1" in get_patrol_plan(user)[0]


def test_commit_closes_no_issue_and_closed_bead_awaits_no_merge(user):
    app = RelayHarness(user)
    app.set_provider("first", "echo fixed > app.txt\n" + build_report_script("success", "Mended it. Fixes #12"))
    app.run_relay("run")
    run = app.run_relay("review", expected_exit_code=10)
    assert "Mended it. Refs #12" in app.run_git("log", "-1", "--format=%B", run["branch"])
    assert run["waiting_for"] == "merge"
    user.json("close", app.bead_id)
    for run in (app.run_relay("status"), *user.json("relay", "status")["runs"]):
        assert (run.get("run_status", run["status"]), run["waiting_for"], "is closed" in run["reason"]) == (
            "success",
            None,
            True,
        )
    assert user.json("brief")["decisions"] == []
    user.json("reopen", app.bead_id)
    assert app.run_relay("status")["waiting_for"] == "merge"


@pytest.mark.parametrize(
    "issue", ["#1", "acme/api#22", "GH-3", "issue #4", "https://example.com/acme/api/issues/5", "`#6`"]
)
def test_closing_keywords_replaced(issue):
    for keyword in ("Fix", "FIXES:", "Fixed", "Closes", "Closing", "Resolved", "Implements"):
        expected = f"Refs: {issue}" if keyword.endswith(":") else f"Refs {issue}"
        assert replace_closing_keywords(f"{keyword} {issue}") == expected


def test_non_closing_text_unchanged():
    text = "Fix the prefix #1, close the file and fix https://example.com/docs; see #2"
    assert replace_closing_keywords(text) == text
