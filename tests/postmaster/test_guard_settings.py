"""Installing the edit guards into the settings of Claude Code and Codex."""

import json
import subprocess

import pytest

from tests.agents.repositories import commit_all, run_git, snapshot_checkout, start_repository

SETTINGS_FILES = {"claude": ".claude/settings.local.json", "codex": ".codex/hooks.json"}
USER_HOOK_GROUP = {"hooks": [{"type": "command", "command": "make é"}]}
SETTINGS_TEXT = json.dumps(
    {"model": "x", "hooks": {"Stop": [USER_HOOK_GROUP], "Notification": []}}, indent="\t", ensure_ascii=False
)

pytestmark = pytest.mark.parametrize("cli", SETTINGS_FILES)


@pytest.fixture
def settings(user, rigs, cli):
    user.cwd = start_repository(user, "api", "a.py")
    return user.cwd / SETTINGS_FILES[cli]


def write_file(path, data):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)


@pytest.mark.parametrize("text", [None, SETTINGS_TEXT, "\ufeff" + SETTINGS_TEXT.replace("\n", "\r\n"), "\n", ""])
def test_install_idempotent_and_removal_restores_bytes(user, cli, settings, text):
    if text is not None:
        write_file(settings, text.encode())
    before = snapshot_checkout(user.cwd)
    assert user.json("guard", "install", cli)[0]["hook"] == str(settings)
    after_install = snapshot_checkout(user.cwd)
    user.json("guard", "install", cli.upper())
    assert snapshot_checkout(user.cwd) == after_install
    assert run_git(user, user.cwd, "status", "--porcelain").stdout == ""
    assert (USER_HOOK_GROUP in json.loads(settings.read_text())["hooks"]["Stop"]) == ("model" in (text or ""))
    assert not user.json("guard", "remove", cli)[0]["installed"]
    assert snapshot_checkout(user.cwd) == before


def test_removal_keeps_later_changes_excluded(user, cli, settings):
    user.json("guard", "install", cli)
    document = json.loads(settings.read_text())
    document["hooks"]["Stop"].append(USER_HOOK_GROUP)
    settings.write_text(json.dumps(document))
    user.json("guard", "remove", cli)
    assert json.loads(settings.read_text()) == {"hooks": {"Stop": [USER_HOOK_GROUP]}}
    assert run_git(user, user.cwd, "status", "--porcelain").stdout == ""


@pytest.mark.parametrize("data", [b'{"hooks": {},}', b"[]", b'{"hooks": {"Stop": {}}}', SETTINGS_TEXT.encode("utf-16")])
def test_invalid_file_reported_and_unchanged(user, cli, settings, data):
    write_file(settings, data)
    before = snapshot_checkout(user.cwd)
    result = user.run("guard", "install", cli)
    assert (result.code, str(settings) in result.err) == (1, True)
    assert snapshot_checkout(user.cwd) == before


def test_tracked_file_never_written(user, cli, settings):
    write_file(settings, SETTINGS_TEXT.encode())
    commit_all(user, user.cwd)
    before = snapshot_checkout(user.cwd)
    assert user.json("guard", "install", cli)[0]["hook"].startswith(f"{user.home}/.{cli}/")
    assert snapshot_checkout(user.cwd) == before
    assert not user.json("guard", "status", cli, "--rig", "web")[0]["installed"]
    user.json("guard", "remove", cli)
    assert not (user.home / f".{cli}").exists()


def test_missing_executable_denies_only_edits(user, cli, settings):
    user.json("guard", "install", cli)
    settings.write_text(settings.read_text().replace("/allbeads guard", "/gone guard"))
    codes = {
        (event, "Write" in group.get("matcher", "")): subprocess.call(group["hooks"][0]["command"], shell=True)
        for event, groups in json.loads(settings.read_text())["hooks"].items()
        for group in groups
    }
    assert codes.pop(("PreToolUse", True)) == 2
    assert set(codes.values()) == {1}
    assert "which is gone" in user.run("guard", "status", cli).out


def test_status_reports_disabled_hooks(user, cli, settings):
    assert ("/hooks." in user.run("guard", "install", cli).out.partition("\n")[2]) == (cli == "codex")
    run_git(user, user.cwd, "worktree", "add", "../side")
    write_file(user.cwd / ".claude/settings.json", b'{"disableAllHooks": true}')
    status = user.run("guard", "status", cli)
    assert status.code == 1
    assert {"claude": "disableAllHooks", "codex": "side, which has no .codex"}[cli] in status.out
