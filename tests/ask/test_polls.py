"""Votes and replays, through real providers in the real sandbox."""

import os
import subprocess

import pytest

from allbeads_ask.snapshots import store
from tests.ask.helpers import AskHarness, build_answer_script, build_failure_script, needs_sandbox
from tests.helpers import wait_until

pytestmark = needs_sandbox


@pytest.fixture
def harness(user):
    return AskHarness(user)


def set_vote_scripts(harness, tie_script="exit 1", **scripts):
    cases = "".join(f'"You are the {role} role"*) {script}\n;; ' for role, script in scripts.items())
    harness.set_provider("first", f'case $PROMPT in *"break the tie"*) {tie_script}\n;; {cases} esac')


def run_vote(user, *arguments, expect=0):
    result = user.run("--json", "ask", "vote", "Which store?", "-o", "SQLite", "-o", "Redis", *arguments)
    assert result.code == expect, result
    return result.json


def test_winner_recorded_as_traceable_decision(harness, user):
    set_vote_scripts(
        harness,
        product=build_answer_script("Not my field", cannot_answer=True, escalate_to="human"),
        architect=build_answer_script("**redis**.", rationale="It is shared.", decision="Redis, I say"),
        englead="echo x > src/app.py; " + build_answer_script("SQLite"),
        engineer=build_answer_script("Redis"),
    )
    result = run_vote(user)
    assert (result["winner"], result["tally"]) == ("Redis", {"SQLite": 1, "Redis": 2})
    assert [ballot["status"] for ballot in result["ballots"]] == ["voted", "voted", "voted", "abstained"]
    [page] = (harness.path / "shared/decisions").iterdir()
    assert "- architect: Redis. It is shared." in page.read_text()
    traced = [node["id"].partition("@")[0] for node in user.json("ask", "trace", result["decision"]["id"])["nodes"]]
    assert {result["id"], "README.md", *(ballot["id"] for ballot in result["ballots"])} <= {*traced}
    assert harness.read_file("src/app.py") == "RETRIES = 3\n"
    assert user.json("ask", "snapshot", "list") == user.json("mail", "requests") == []


def test_voters_isolated_and_arbiter_sees_ballots(harness, user):
    fail_if_ballot_visible = f"if grep -rqs 'MARK[0-9]' {harness.path}; then exit 1; fi; "
    tie_script = f"case $PROMPT in *MARK1*MARK2*) {build_answer_script('Redis')}\n;; esac"
    set_vote_scripts(
        harness,
        tie_script,
        product=fail_if_ballot_visible + build_answer_script("SQLite", rationale="MARK1"),
        engineer=fail_if_ballot_visible + build_answer_script("Redis", rationale="MARK2"),
    )
    result = run_vote(user, "--roles", "Product,engineer,product")
    assert (result["winner"], result["arbitration"]["role"], len(result["ballots"])) == ("Redis", "architect", 2)


@pytest.mark.parametrize(
    ("first", "second", "code"),
    [
        (build_answer_script("Redis"), build_failure_script("quota"), 2),
        (build_answer_script("Redis"), build_answer_script("SQLite, unless it is slow"), 1),
        (build_answer_script("abstain"), build_answer_script("Abstain."), 1),
    ],
    ids=["outage", "spoiled", "abstained"],
)
def test_no_decision_without_certain_winner(harness, user, first, second, code):
    set_vote_scripts(harness, product=first, engineer=second)
    assert run_vote(user, "--roles", "product,engineer", expect=code)["winner"] is None
    assert harness.read_events("decision") == []


def test_invalid_vote_asks_no_role(harness, user):
    for arguments, code in [
        (["-o", "redis"], 4),
        (["-o", "abstain"], 4),
        (["--roles", "x"], 2),
        (["--arbiter", "x"], 2),
    ]:
        run_vote(user, *arguments, expect=code)
    user.json("rig", "add", user.write_store("diary").parents[1], "--context", "personal")
    user.env["AB_CONTEXT"] = "personal"
    run_vote(user, "--rig", "app", expect=2)
    del user.env["AB_CONTEXT"]
    assert harness.read_events() == []


def test_branch_and_replay_do_not_change_main(harness, user):
    def read_main_files():
        paths = [
            path for directory in ("agents", "shared", "contracts") for path in (harness.path / directory).rglob("*")
        ]
        return {path: path.read_bytes() for path in paths if path.is_file()}

    strict = f"echo no > contracts/sync.md; echo x > {harness.path}/shared/artifacts/x; {build_answer_script('No')}"
    harness.set_provider("first", f"case $PROMPT in *Strict*) {strict}\n;; *) {build_answer_script('Yes')}\n;; esac")
    assert user.json("ask", "architect", "May we retry?")["answer"] == "Yes"
    user.json("ask", "snapshot", "save", "one")
    user.json("ask", "snapshot", "branch", "trial", "--from", "one")
    before = read_main_files()
    harness.write_file(".snapshots/.branches/trial/shared/artifacts/rules.md", "Strict\n")

    [same] = user.json("ask", "snapshot", "replay", "one")["questions"]
    [other] = user.json("ask", "snapshot", "replay", "one", "--on", "trial")["questions"]
    assert (same["result"], other["result"], other["then"], other["now"]) == ("same", "different", "Yes", "No")
    assert "shared/artifacts/rules.md" in other["changed_inputs"]
    user.env["ASK_BRANCH"] = "trial"
    assert user.json("ask", "architect", "And now?")["answer"] == "No"
    assert "And now?" in harness.read_file(".snapshots/.branches/trial/agents/architect/memory.log.md")
    assert read_main_files() == before
    harness.set_provider("first", build_failure_script("quota"))
    assert user.run("ask", "snapshot", "replay", "one", "--dry-run").code == 0
    assert user.run("ask", "snapshot", "replay", "one").code == 1


def test_temporary_branches_locked_while_used_and_removed_after_kill(harness, user):
    project = harness.project
    store.create_branch(project, "aside-mine")
    set_vote_scripts(harness, product="sleep 600", architect=build_answer_script("Redis"))
    argv, env = ["ask", "vote", "Go?", "--roles", "product"], user.env | {"ASK_BRANCH": "aside-mine"}
    with subprocess.Popen(argv, env=env, cwd=harness.path) as process:
        try:
            [temporary_branch] = wait_until(lambda: {*project.list_branch_names()} - {"aside-mine"})
            wait_until(lambda: os.path.exists(project.with_branch(temporary_branch).state_directory))
            run_vote(user, "--roles", "architect")
            for name in (temporary_branch, "aside-mine"):
                assert "is using" in user.run("ask", "snapshot", "delete", name).err
        finally:
            process.kill()
    harness.write_file(".snapshots/.branches/.0123abcd.tmp/agents/paths.yaml", "")
    run_vote(user, "--roles", "architect")
    assert os.listdir(project.branches_directory) == ["aside-mine"]
    assert not os.path.exists(project.with_branch(temporary_branch).state_directory)
