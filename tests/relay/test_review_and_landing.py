"""Review, delivery, landing and clean-up."""

import shutil
from pathlib import Path

import pytest

from allbeads.hooks import Hooks
from allbeads.plugins.manager import Plugins
from allbeads.protocols.gates import Delivery
from allbeads.testing import bead
from tests.helpers import get_ready_ids
from tests.relay.helpers import FIX_SCRIPT, SUCCESS_SCRIPT, RelayHarness, build_failure_script, build_report_script


def test_review_by_two_vendors_then_awaits_merge(app):
    app.run_relay("run")
    run = app.run_relay("review", expected_exit_code=10)
    assert (run["status"], run["waiting_for"]) == ("human-action-required", "merge")
    assert run["branch"] in run["reason"]
    assert {review["vendor"] for review in run["reviews"]} == {"first", "second"}
    assert "+fixed" in app.read_prompt("reviewer", "second")
    assert app.bead["status"] == "in_progress"


@pytest.mark.parametrize("second", [{"vendor": "first"}, {"reviewer": build_failure_script("quota")}])
def test_single_vendor_fails_quorum(app, second):
    app.set_provider("second", **second)
    app.run_relay("run")
    assert app.run_relay("review", expected_exit_code=11)["phase"] == "reviewing"


@pytest.mark.parametrize("status", ["needs-fix", "success"])
def test_findings_return_to_coder_and_trigger_new_review(app, status):
    objection_script = build_report_script(status, findings=[{"severity": "High", "title": "No test"}])
    app.set_provider("first", f"grep -q 'No test' ~/prompt && echo 1 > test.txt; {FIX_SCRIPT}")
    app.set_provider("second", reviewer=f"if [ -f test.txt ]; then {SUCCESS_SCRIPT}; else {objection_script} fi")
    app.run_relay("run")
    run = app.run_relay("review", expected_exit_code=10)
    assert run["waiting_for"] == "merge"
    assert (app.count_turns("reviewer", "first"), app.count_turns("reviewer", "second")) == (2, 2)


@pytest.mark.parametrize(("file", "reviews", "is_tested"), [("Guide.MD", 1, False), ("requirements.txt", 2, True)])
def test_documentation_label_does_not_cover_code(user, file, reviews, is_tested):
    app = RelayHarness(user, bead("app-1", labels=["risk:documentation"]))
    app.commit_files({"app.txt": "fixed\n"})
    app.adapter["riskClasses"]["documentation"] = {"reviewVendors": 1}
    app.set_gates({"implementationByRisk": {"documentation": []}, "deliveryByRisk": {"documentation": []}})
    app.set_provider("first", f"echo 1 > {file}; {SUCCESS_SCRIPT}")
    app.run_relay("run")
    run = app.run_relay("review", expected_exit_code=10)
    assert (run["waiting_for"], len(run["reviews"])) == ("merge", reviews)
    assert ("check" in [gate["name"] for gate in run["gates"]]) == is_tested
    Path(run["worktree"], "app.txt").write_text("broken\n")
    assert "check" in app.run_relay("gates", expected_exit_code=10)["reason"]


def test_landed_bead_stays_open_for_new_child(app):
    app.run_relay("run")
    child = app.user.json("create", "Also this", "--parent", "app-1")["id"]
    run = app.run_relay("merge", "--commit", app.run_relay("review", expected_exit_code=10)["commit"])
    assert (run["phase"], child in run["notes"][-1], app.bead["status"]) == ("complete", True, "open")
    app.run_relay("cleanup")
    assert child in app.run_relay("run", expected_exit_code=10)["hint"]
    app.bead_id = child
    app.set_provider("first", f"echo 1 > more.txt; {SUCCESS_SCRIPT}")
    app.run_relay("run")
    app.run_relay("merge", "--commit", app.run_relay("review", expected_exit_code=10)["commit"])
    assert app.user.json("show", "app-1")["close_reason"].startswith(f"Landed in main as {run['landed'][:12]}")


def test_checkpoints_survive_reset_but_not_repository_removal(app):
    app.run_relay("run")
    app.run_git("commit", "-qam", "The store", "--no-verify")
    app.run_relay("review", expected_exit_code=10)
    app.run_git("reset", "-q", "--hard")
    app.run_git("clean", "-qxdf")
    app.write_adapter()
    assert app.run_relay("gates")["waiting_for"] == "merge"
    for name in (".git", ".agents"):
        shutil.rmtree(app.path / name)
    assert app.user.json("relay", "status")["runs"] == []


def test_run_listed_after_git_clean_until_cleanup(app):
    app.run_relay("run")
    branch = app.run_relay("review", expected_exit_code=10)["branch"]
    shutil.rmtree(app.path / ".agents/agent-relay/state")
    assert [decision["kind"] for decision in app.user.json("brief")["decisions"]] == ["merge"]
    app.run_git("merge", "-q", branch)
    app.run_git("clean", "-qxdf")
    app.user.json("sheriff", "once")
    assert app.bead["status"] == "closed"
    app.write_adapter()
    app.run_relay("cleanup")
    assert app.user.json("relay", "status")["runs"] == []


def test_reviewer_cannot_modify_worktree(app):
    app.set_provider("second", reviewer=f"echo sly >> app.txt; {SUCCESS_SCRIPT}")
    app.run_relay("run")
    assert Path(app.run_relay("review", expected_exit_code=10)["worktree"], "app.txt").read_text() == "fixed\n"


def merge_branch(app, branch, method):
    if method == "merge":
        app.run_git("merge", "-q", "--no-ff", branch, "-m", "Merged")
    elif method == "rebase":
        app.run_git("cherry-pick", branch)
    else:
        app.run_git("merge", "-q", "--squash", branch)
        app.run_git("commit", "-qm", "In other words")


@pytest.mark.parametrize("method", ["merge", "squash", "rebase"])
def test_merge_closes_bead_and_unblocks_other_rig(app, method):
    app.user.add_rig("web", bead("web-1"))
    app.user.json("dep", "add", "web-1", "app-1")
    app.run_relay("run")
    branch = app.run_relay("review", expected_exit_code=10)["branch"]
    app.commit_files({"other.txt": "Meanwhile\n"})
    assert app.run_relay("status")["phase"] == "awaiting-human"
    app.run_relay("cleanup", expected_exit_code=10)
    merge_branch(app, branch, method)
    app.commit_files({"app.txt": "Changed again\n"})
    assert get_ready_ids(app.user) == set()
    run = app.run_relay("status")
    assert (run["phase"], app.bead["status"], get_ready_ids(app.user)) == ("complete", "closed", {"web-1"})
    app.run_relay("cleanup")
    assert not Path(run["worktree"]).exists()
    assert app.run_git("branch", "--list", "relay/*") == ""


def test_sheriff_closes_bead_after_merge_is_pushed(app):
    app.run_git("init", "-q", "--bare", app.user.home / "origin.git")
    app.run_git("remote", "add", "origin", app.user.home / "origin.git")
    app.run_git("push", "-q", "origin", "main")
    app.run_relay("run")
    merge_branch(app, app.run_relay("review", expected_exit_code=10)["branch"], "squash")
    app.user.json("sheriff", "once")
    assert app.bead["status"] == "in_progress"
    app.run_git("push", "-q", app.user.home / "origin.git", "main")
    app.user.json("sheriff", "once")
    assert app.bead["status"] == "closed"


def test_cleanup_preserves_uncommitted_work_after_merge(app):
    run = app.run_relay("run")
    merge_branch(app, run["branch"], "merge")
    Path(run["worktree"], "notes.txt").write_text("Mine")
    assert "uncommitted" in app.run_relay("cleanup", expected_exit_code=10)["reason"]
    assert Path(run["worktree"], "notes.txt").exists()


def test_change_rebased_when_base_moves(app):
    app.run_relay("run")
    app.commit_files({"other.txt": "Meanwhile\n"})
    run = app.run_relay("review", expected_exit_code=10)
    assert app.run_git("rev-parse", f"{run['branch']}^") == app.run_git("rev-parse", "main")
    assert "Meanwhile" not in app.read_prompt("reviewer", "second")
    assert app.count_turns("coder", "first") == 1


def test_base_conflict_returns_to_coder(app):
    app.set_provider("first", f"[ $TURN = 2 ] || echo fixed > app.txt; {SUCCESS_SCRIPT}")
    app.run_relay("run")
    app.commit_files({"app.txt": "theirs\n"})
    run = app.run_relay("review", expected_exit_code=10)
    assert "Conflict markers remain" in app.read_prompt("coder", "first")
    assert (run["waiting_for"], app.run_git("show", f"{run['branch']}:app.txt")) == ("merge", "fixed")


def test_manual_worktree_edit_reruns_gates(app):
    Path(app.run_relay("run")["worktree"], "app.txt").write_text("spoilt\n")
    app.run_relay("review", expected_exit_code=10)
    assert app.count_turns("coder", "first") == 2


def test_revision_committed_on_top_of_delivery(app):
    app.run_relay("run")
    first = app.run_relay("review", expected_exit_code=10)
    app.set_provider("first", f"echo 1 > more.txt; {SUCCESS_SCRIPT}")
    second = app.run_relay("revise", "Add more", expected_exit_code=10)
    assert app.run_git("rev-parse", f"{second['commit']}^") == first["commit"]
    assert (second["waiting_for"], app.count_turns("reviewer", "second")) == ("merge", 2)


def test_delivery_plugin_receives_reviewed_commit(app, monkeypatch):
    async def deliver(handoff):
        return f"https://forge.example/{handoff.commit}"

    collect = Plugins.collect

    def collect_with_delivery(plugins, hook, **arguments):
        return [Delivery("forge", deliver)] if hook is Hooks.ab_deliveries else collect(plugins, hook, **arguments)

    monkeypatch.setattr(Plugins, "collect", collect_with_delivery)
    app.run_relay("run")
    run = app.run_relay("review")
    assert run["delivery"] == f"https://forge.example/{run['commit']}"
