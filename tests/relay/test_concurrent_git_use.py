"""The user keeps working with git while a run is in progress."""

from pathlib import Path

from allbeads.testing import bead
from tests.relay.helpers import FIX_SCRIPT, SUCCESS_SCRIPT, RelayHarness


def list_changed_paths(app, run):
    return app.run_git("diff", "--name-only", f"main...{run['branch']}").split()


def test_stashed_checkpoints_restored(app):
    first = app.run_relay("run")
    app.run_git("stash", "-q")
    app.commit_files({"mine.txt": "Mine\n"})
    run = app.run_relay("review", expected_exit_code=10)
    assert (run["branch"], list_changed_paths(app, run), app.bead["status"]) == (
        first["branch"],
        ["app.txt"],
        "in_progress",
    )
    app.run_git("stash", "-q")
    app.delete_checkpoint_logs()
    assert "earlier run's worktree" in app.run_relay("run", expected_exit_code=10)["reason"]


def test_filtered_file_not_committed_unfiltered(app):
    app.run_git("config", "filter.crypt.clean", "tr a-z n-za-m")
    app.commit_files({".gitattributes": "*.private filter=crypt\n"})
    app.set_provider("first", f"echo plain > b.private; {FIX_SCRIPT}")
    run = app.run_relay("run", expected_exit_code=10)
    assert (list_changed_paths(app, run), "b.private" in run["reason"]) == ([], True)


def test_ignored_file_cannot_satisfy_gate(app):
    app.commit_files({".gitignore": ".agents/\n.resources/\nlib/\n"})
    app.set_gates(tests=[{"name": "check", "command": ["cat", "src/lib/code.txt"]}])
    app.set_provider("first", f"mkdir -p src/lib; echo 1 > src/lib/code.txt; {FIX_SCRIPT}")
    app.run_relay("run", expected_exit_code=10)
    assert "removed_as_git_would_not_commit_them" in app.read_prompt("coder", "first")
    assert any(app.run_directory.glob("set-aside/*/src/lib/code.txt"))


def test_commit_dropped_from_base_not_restored(app):
    app.commit_files({"oops.txt": "A secret\n"})
    app.run_relay("run")
    app.run_relay("review", expected_exit_code=10)
    app.run_git("reset", "-q", "--keep", "HEAD~1")
    run = app.run_relay("review", expected_exit_code=10)
    assert app.run_git("log", "--format=", "--name-only", f"main..{run['branch']}") == "app.txt"


def test_cleanup_preserves_commit_on_detached_head(app):
    run = app.run_relay("run")
    app.run_git("merge", "-q", run["branch"])
    app.run_git("switch", "-q", "--detach", cwd=run["worktree"])
    app.run_git("commit", "-qm", "Mine", "--allow-empty", cwd=run["worktree"])
    assert "not on the run's branch" in app.run_relay("cleanup", expected_exit_code=10)["reason"]


def test_foreign_worktree_preserved(app):
    app.write_file(".agents/agent-relay/config.json", '{"worktreeRoot": "../trees"}')
    app.run_git("worktree", "add", "-q", "--detach", "../trees/app-1")
    app.write_file("../trees/app-1/mine.txt", "Mine")
    app.run_relay("run", expected_exit_code=13)
    assert (app.user.home / "trees/app-1/mine.txt").exists()


def test_conflicting_delivery_returns_to_coder(app):
    app.run_relay("run")
    app.run_relay("review", expected_exit_code=10)
    app.commit_files({"app.txt": "theirs\n"})
    app.run_git("merge", "-q", "--ff-only", app.run_relay("review", expected_exit_code=10)["branch"])
    assert (app.path / "app.txt").read_text() == "fixed\n"


def test_manual_merge_of_base_accepted(app):
    run = app.run_relay("run")
    app.run_git("commit", "-qam", "The store")
    app.run_git("merge", "-q", "--no-edit", "main", cwd=run["worktree"])
    app.set_provider("first", f"echo 1 > more.txt; {SUCCESS_SCRIPT}")
    assert list_changed_paths(app, app.run_relay("revise", "More")) == ["app.txt", "more.txt"]


def test_risk_label_case_insensitive(user):
    app = RelayHarness(user, bead("app-1", labels=["Risk: Money-Path"]))
    assert app.run_relay("run", expected_exit_code=10)["phase"] == "awaiting-plan-approval"


def test_worktree_kept_when_root_changes(app):
    first = app.run_relay("run")
    app.write_file(".agents/agent-relay/config.json", '{"worktreeRoot": "../trees"}')
    assert Path(app.run_relay("review", expected_exit_code=10)["worktree"]) == Path(first["worktree"])
