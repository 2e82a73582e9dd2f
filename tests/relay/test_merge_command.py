"""`ab relay merge` merges only the reviewed commit, and never damages a checkout."""

from allbeads.testing import bead
from tests.github.pull_helpers import hosted
from tests.relay.helpers import SUCCESS_SCRIPT
from tests.swarm.harness import SwarmHarness


def assert_merge_rejected(app, commit):
    before = app.snapshot_checkout(), app.run_git("status", "--porcelain", "--", ".", ":!.beads")
    reason = app.run_relay("merge", "--commit", commit, expected_exit_code=10)["reason"]
    assert (app.snapshot_checkout(), app.run_git("status", "--porcelain", "--", ".", ":!.beads")) == before
    assert not (app.path / ".git/MERGE_HEAD").exists()
    return reason


def create_delivered_run(user):
    app = SwarmHarness(user).create_project(
        bead("app-1"), coder=f"echo fixed > app.txt; echo new > new.txt; {SUCCESS_SCRIPT}"
    )
    app.run_relay("run")
    return app, app.run_relay("review", expected_exit_code=10)


def test_local_merge_preserves_uncommitted_work(user):
    app, run = create_delivered_run(user)
    commit = run["commit"]
    app.run_git("config", "merge.autoStash", "true")
    assert "The reviewed commit" in assert_merge_rejected(app, "0" * 12)
    app.write_file("app.txt", "mine\n")
    assert "app.txt" in assert_merge_rejected(app, commit)
    app.commit_files({"app.txt": "mine\n"})
    assert "conflicts with `main` in app.txt" in assert_merge_rejected(app, commit)
    app.commit_files({"app.txt": "broken\n", ".gitignore": ".agents/\n.resources/\nnew.txt\n"})
    app.write_file("new.txt", "ignored, but mine\n")
    assert "new.txt" in assert_merge_rejected(app, commit)
    (app.path / "new.txt").unlink()
    app.run_git("commit", "--allow-empty", "-m", "Unreviewed", cwd=run["worktree"])
    assert "has moved since its review" in assert_merge_rejected(app, commit)
    app.run_git("reset", commit, cwd=run["worktree"])
    user.env["AB_CONTEXT"] = "work"
    assert user.run("--json", "relay", "merge", app.bead_id, "--commit", commit).json["error"]["code"] == "forbidden"
    del user.env["AB_CONTEXT"]
    app.write_file("AGENTS.md", "Staged.\n")
    app.run_git("add", "AGENTS.md")
    app.run_relay("merge", "--commit", commit[:7].upper())
    assert (app.run_git("rev-parse", "main^2"), app.bead["status"]) == (commit, "closed")
    assert (app.run_git("diff", "--cached", "--name-only"), app.run_git("stash", "list")) == ("AGENTS.md", "")
    assert (app.path / "app.txt").read_text() == "fixed\n"


def test_push_excludes_unpushed_user_commits(user):
    app, run = create_delivered_run(user)
    app.run_git("clone", "-q", "--bare", ".", bare := user.home / "app.git")
    app.run_git("remote", "add", "origin", bare)
    app.commit_files({"secret.txt": "Not yet\n"})
    before = app.snapshot_checkout()
    assert "was left as it is" in app.run_relay("merge", "--commit", run["commit"])["notes"][0]
    assert (app.run_git("rev-parse", "main", cwd=bare), app.snapshot_checkout()) == (run["commit"], before)


def test_pull_request_merged_only_at_reviewed_commit(user):
    with hosted(user) as app:
        run, github = app.deliver(), app.github
        app.push_as_teammate(run["branch"], {"more.txt": "Unreviewed\n"})
        assert "other commits" in assert_merge_rejected(app, run["commit"])
        app.run_git("update-ref", f"refs/heads/{run['branch']}", run["commit"], cwd=github.bare)
        github.methods = []
        assert "not mergeable" in assert_merge_rejected(app, run["commit"])
        github.methods = ["merge"]
        assert app.run_relay("merge", "--commit", run["commit"])["landed"] == github.tip("main")
        assert app.run_git("rev-parse", "main^2", cwd=github.bare) == run["commit"]
