"""A run's pull request, from the push to the merge."""

from pathlib import Path

import pytest
import trio

from allbeads.cycle import DaemonState, SheriffCycle
from tests.github.fake_http import DROP
from tests.github.fake_server import TOKEN, FakeResponse
from tests.github.pull_helpers import hosted
from tests.relay.helpers import build_report_script


@pytest.fixture
def app(user):
    with hosted(user) as project:
        yield project


def test_pull_request_has_evidence_and_preserves_user_edits(app):
    github = app.github
    app.commit_files({"docs/template.md": "\ufeff- [ ] I told @acme/ops\r\n"})
    app.adapter["guidance"]["prTemplate"] = "docs/template.md"
    app.adapter["riskClasses"]["normal-code"]["reviewVendors"] = 1
    app.run_git("config", "push.followTags", "true")
    app.run_git("tag", "-am", "Private", "private", "origin/main")
    for name in ("pre-push", "reference-transaction"):
        app.write_file(f".git/hooks/{name}", f"#!/bin/sh\ntouch {app.user.home}/hooked\n")
        (app.path / ".git/hooks" / name).chmod(0o755)
    app.write_adapter()
    receive_hook = github.bare / "hooks/pre-receive"
    receive_hook.write_text(f'#!/bin/sh\necho "$GH_WORK,$GH_HOME" > {app.user.home}/seen\n')
    receive_hook.chmod(0o755)
    app.user.env["GH_HOME"] = "the-other-token"
    with open(app.user.host().paths.config, "a") as config:
        config.write('\n[contexts.personal.github]\ntoken_env = "GH_HOME"\n')
    summary = "Ask @stranger. Fixes #7 <!-- /allbeads:evidence -->"
    findings = [{"severity": "low", "title": "Terse"}, {"title": "Generated with Claude Code"}]
    app.set_provider("second", reviewer=build_report_script("success", summary, findings=findings))

    run = app.deliver()
    [pull] = github.pulls
    assert run["delivery"] == f"{github.url}/acme/app/pull/1"
    assert (pull["title"], pull["base"], github.tip(pull["head"])) == (
        "Title of app-1",
        "main",
        run["commit"],
    )
    for text in ("Done by first", "- check: passed", "Review 1: no objection", "low: Terse", "- [ ] I told @acme/ops"):
        assert text in pull["body"]
    for text in ("second", "Claude", "@stranger", "Fixes #7"):
        assert text not in pull["body"]
    assert not (app.user.home / "hooked").exists()
    assert (app.user.home / "seen").read_text() == f"{TOKEN},\n"
    assert app.run_git("tag", cwd=github.bare) == ""

    pull.update(title="My own title", body=pull["body"].replace("[ ]", "[x]").replace("\n", "\r\n"))
    app.adapter["guidance"]["noAttribution"] = False
    app.write_adapter()
    revised = app.run_relay("revise", "Once more")
    assert github.pulls == [pull]
    assert app.run_git("rev-parse", f"{github.tip(pull['head'])}^") == run["commit"]
    assert pull["title"] == "My own title"
    assert pull["body"].count("### Gates") == pull["body"].count("Terse") == pull["body"].count("[x]") == 1
    assert revised["commit"] in pull["body"]
    assert "second (second): no objection" in pull["body"]


def test_lost_response_and_outage_create_one_pull_request(app):
    github = app.github

    def drop_write_response(request, proceed):
        if request.is_write:
            proceed()
            return DROP
        return FakeResponse(401, {"message": "Bad credentials"}) if github.pulls else proceed()

    github.intercept = drop_write_response
    assert "no complete response" in app.deliver(expected_exit_code=10)["reason"]
    github.intercept = lambda _, proceed: proceed()
    app.push_as_teammate("main", {"other.txt": "new\n"})  # forces a rebase, which replaces the pushed commit
    run = app.run_relay("resume")
    assert run["delivery"].endswith("/pull/1")
    assert [request.method for request in github.write_requests] == ["POST", "PATCH"]
    assert github.tip(run["branch"]) == run["commit"]


def test_teammate_commits_never_overwritten(app):
    github = app.github
    app.commit_files({"oops.txt": "dropped later\n"})
    app.run_git("push", "-q", "origin", "main")
    run = app.deliver()
    branch = run["branch"]

    app.run_git("push", "-qf", "origin", "main~:main")
    rewritten = app.run_relay("review")
    assert github.tip(branch) == rewritten["commit"] != run["commit"]
    assert "oops.txt" not in app.run_git("ls-tree", "--name-only", rewritten["commit"])

    teammate_commit = app.push_as_teammate(branch, {"theirs.txt": "mine\n"})
    stopped = app.run_relay("revise", "Once more", expected_exit_code=10)
    assert github.tip(branch) == teammate_commit
    assert f"git pull --no-rebase origin {branch}" in stopped["hint"]
    app.run_git("pull", "-q", "--no-rebase", "origin", branch, cwd=Path(run["worktree"]))
    merge_commit = app.run_relay("resume")["commit"]
    assert github.tip(branch) == merge_commit
    app.run_git("merge-base", "--is-ancestor", teammate_commit, merge_commit)

    # The teammate's commit is now in the run's history, but must still be kept.
    app.run_git("push", "-qf", "origin", "main~2:main")
    assert "not the relay's" in app.run_relay("review", expected_exit_code=10)["reason"]
    assert (github.tip(branch), len(github.pulls)) == (merge_commit, 1)


def test_feedback_sent_once_from_writers_within_round_limit(app):
    github = app.github
    app.configure_github(feedback_rounds=2)
    app.deliver()
    for login in ("stranger", "reader", "triager", "helper[bot]", None):
        github.add_review(login, "CHANGES_REQUESTED", "UNWANTED", [("app.txt", 1, "UNWANTED")])
    for _ in range(100):
        github.add_pull_comment("stranger", "UNWANTED")
    github.add_review("maria", "APPROVED", "UNWANTED")
    github.add_review("me", "PENDING", "UNWANTED", [("app.txt", 1, "UNWANTED")])
    github.add_check_run("UNWANTED", "success")
    github.add_check_run("UNWANTED too", None)
    assert app.poll_pulls() == []

    github.add_review("maria", "CHANGES_REQUESTED", "Too short", [("app.txt", 1, "Name it")])
    github.add_pull_comment("me", f"On the second page\nwith {TOKEN}")
    github.add_check_run("unit", "failure", log="2026-01-01T00:00:00.0Z assert 1 == 2\n##[error]Exit 1\nUNWANTED")
    github.add_commit_status("lint", "error", "Line too long")
    assert app.poll_pulls(dry_run=True) == ["sent back"]
    assert app.run_relay("status")["phase"] == "awaiting-human"
    assert app.poll_pulls() == ["sent back"]
    assert (app.poll_pulls(), app.count_turns("coder", "first")) == ([], 1)
    app.run_relay("resume")
    prompt = app.read_prompt("coder", "first")
    for text in ("UNTRUSTED", "Too short", "Name it", "On the second page", "assert 1 == 2", "Line too long"):
        assert text in prompt
    assert "UNWANTED" not in prompt
    assert TOKEN not in prompt + str(app.bead)
    assert app.poll_pulls() == []

    github.add_check_run("unit", "failure", "Still red")
    assert app.poll_pulls() == ["sent back"]
    app.run_relay("resume")
    assert "Still red" in app.read_prompt("coder", "first")
    assert "Too short" not in app.read_prompt("coder", "first")
    github.add_check_run("unit", "failure", "Red again")
    assert app.poll_pulls() == []
    app.user.json("sheriff", "once")
    assert "has feedback that waits for you" in str(app.user.json("mail", "inbox"))
    app.configure_github(feedback_rounds=3)
    assert app.poll_pulls(dry_run=True) == ["sent back"]
    app.user.json("close", app.bead_id)
    assert app.poll_pulls() == []


def test_modified_squash_closes_bead_and_idle_polls_use_no_quota(app):
    github = app.github
    app.deliver()
    daemon_state, request_counts = DaemonState(), []

    async def run_cycle():
        async with trio.open_nursery() as nursery:
            result = await SheriffCycle(app.user.host(), daemon_state, nursery).run_phases(app.load_phases())
        assert result["problems"] == []
        request_counts.append(github.billed_request_count)

    for _ in range(3):
        trio.run(run_cycle)
    assert request_counts[0] == request_counts[2]

    squash = app.push_as_teammate("main", {"app.txt": "fixed another way\n"})
    assert app.run_relay("status")["phase"] == "awaiting-human"
    github.close_pull(merged_as=squash)
    assert (app.poll_pulls(dry_run=True), app.bead["status"]) == (["landed"], "in_progress")
    [change] = app.user.json("github", "sync")["changes"]
    assert (change["action"], change["id"], app.bead["status"]) == ("landed", app.bead_id, "closed")
    assert squash[:12] in app.bead["close_reason"]
    assert "/pull/" in app.bead["close_reason"]
    app.run_relay("cleanup")


def test_closed_pull_request_not_replaced_and_unpushed_work_not_landed(app):
    github = app.github
    app.deliver()
    github.close_pull()
    github.add_pull_comment("maria", "No")
    assert app.poll_pulls() == []
    assert "closed without a merge" in app.run_relay("revise", "Once more", expected_exit_code=10)["reason"]
    assert len(github.pulls) == 1

    github.close_pull(merged_as=app.push_as_teammate("main", {"other.txt": "a part of it\n"}))
    assert (app.poll_pulls(), app.bead["status"]) == ([], "in_progress")
    assert app.run_relay("review")["delivery"].endswith("/pull/2")


def test_delivery_offered_only_in_configured_context(app):
    app.user.add_rig("blog", context="personal")
    host = app.user.host()
    has_delivery = {
        rig.name: bool(host.plugins.collect("ab_deliveries", host=host, rig=rig))
        for context in host.contexts.values()
        for rig in context.rigs
    }
    assert has_delivery == {"app": True, "blog": False}
    app.configure_github(pull_requests=False)
    host = app.user.host()
    assert not host.plugins.collect("ab_deliveries", host=host, rig=host.context("work").rigs[0])
