"""Ignored and secret files appear in no event, notification or prompt."""

import pytest

from allbeads.git import Git
from allbeads.testing import bead
from allbeads_ask.history.change_detection import detect_changes
from allbeads_ask.snapshots import store
from tests.ask.helpers import AskHarness, build_answer_script, needs_sandbox


@pytest.fixture
def harness(user):
    harness = AskHarness(user)
    harness.set_role_settings("architect", watches="[contracts, artifacts]")
    detect_changes(harness.project)
    return harness


def detect_changed_paths(harness):
    return [change["path"] for change in detect_changes(harness.project)]


@needs_sandbox
def test_ignored_file_absent_from_log_mail_and_prompt(harness, user):
    harness.write_file(".gitignore", "local.md\n")
    for name in ("contracts/local.md", "shared/artifacts/local.md", "contracts/open.md"):
        harness.write_file(name, "pin=1234\n")
    leaked, notified = build_answer_script("leaked"), build_answer_script("heard")
    harness.set_provider("first", f"case $PROMPT in *local.md*) {leaked};; *open.md\\ was*) {notified};; esac")
    assert user.json("ask", "architect", "Any news?")["answer"] == "heard"
    mail = user.run("--json", "mail", "inbox", "--as", "engineer@app").out
    for text in (harness.read_file("shared/messages/events.jsonl"), mail):
        assert "open.md" in text and "local.md" not in text


@needs_sandbox
@pytest.mark.parametrize("rule", ["local.md", "/shared/artifacts/"])
def test_answer_event_omits_private_files(harness, user, rule):
    harness.write_file(".gitignore", f"/AGENTS.md\n/contracts/local.md\n{rule}\n")
    harness.write_file("shared/artifacts/local.md", "pin=1234\n")
    harness.set_provider(
        "first",
        f"touch contracts/local.md contracts/.env contracts/open.md; {build_answer_script('ok', refs=['AGENTS.md'])}",
    )
    user.json("ask", "architect", "Write them.")
    [answer] = harness.read_events("answer")
    assert (harness.path / "contracts/local.md").exists() and [*answer["changed"]] == ["contracts/open.md"]
    assert "README.md" in answer["given"] and "AGENTS.md" not in answer["given"]
    assert "local.md" not in harness.read_file("shared/messages/events.jsonl")


@pytest.mark.parametrize("rules", [".gitignore", "contracts/.gitignore", ".git/info/exclude", "../.config/git/ignore"])
def test_newly_ignored_file_not_reported(harness, user, rules):
    user.env["XDG_CONFIG_HOME"] = str(user.home / ".config")
    for name in ("gone.md", "kept.md"):
        harness.write_file(f"contracts/{name}", "One.\n")
    harness.run_git("add", "contracts/kept.md")
    detect_changed_paths(harness)
    harness.write_file(rules, "\ufeff*.md\r\n")
    for name in ("sync.md", "kept.md"):
        harness.write_file(f"contracts/{name}", "pin=1234\n")
    (harness.path / "contracts/gone.md").unlink()
    assert detect_changed_paths(harness) == ["contracts/kept.md"]


def test_nested_checkouts_and_rigs_apply_their_own_rules(harness, user):
    harness.write_file(".gitignore", "closed/\n")
    for name in ("inner", "closed"):
        harness.run_git("init", "-q", f"contracts/{name}")
        harness.write_file(f"contracts/{name}/.gitignore", "local.md\n")
    harness.write_file("contracts/broken/.git", "gitdir: nowhere\n")
    user.write_store("app/contracts/diary", bead("diary-1"))
    harness.run_git("init", "-q", "contracts/diary")
    user.json("rig", "add", harness.path / "contracts/diary", "--context", "home")
    for name in ("inner/local.md", "inner/open.md", "closed/open.md", "broken/open.md", "diary/open.md"):
        harness.write_file(f"contracts/{name}", "x\n")
    assert detect_changed_paths(harness) == ["contracts/inner/open.md"]


@pytest.mark.parametrize("branch", ["", "other"])
@pytest.mark.parametrize(
    ("rule", "expected_names"), [("/shared/artifacts/b.md", "a"), ("shared/", "ab"), ("*.jsonl\nb.md", "a")]
)
def test_branch_artifacts_follow_main_ignore_rules(harness, user, branch, rule, expected_names):
    harness.write_file(".gitignore", rule)
    store.create_branch(harness.project, "other")
    user.env["ASK_BRANCH"] = branch
    detect_changed_paths(harness)
    for name in "ab":
        harness.write_file(f"{harness.project.artifacts_directory}/{name}.md", "x\n")
    assert detect_changed_paths(harness) == [f"shared/artifacts/{name}.md" for name in expected_names]


def test_git_not_run_until_ignore_rules_change(harness, monkeypatch):
    harness.write_file(".gitignore", "*.log\n")
    harness.write_file("contracts/dev.log", "")
    assert detect_changed_paths(harness) == []
    with monkeypatch.context() as patch:
        patch.setattr(Git, "run", lambda _, *argv, **options: pytest.fail(f"git ran with {argv}"))
        for text in ("one", "three"):
            harness.write_file("contracts/dev.log", text)
            assert detect_changed_paths(harness) == []
    harness.write_file(".gitignore", "")
    assert detect_changed_paths(harness) == ["contracts/dev.log"]
