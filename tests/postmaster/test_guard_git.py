"""The pre-commit guard, with real git."""

import os
import subprocess

import pytest

from tests.agents.repositories import commit_all, run_git, snapshot_checkout, start_repository

SPECIAL_NAMES = ["a b.txt", "new\nline.txt", "é.txt", 'q"uote.txt', "-dash.txt", "[id].tsx", "st*r?.txt", "{a,b}.txt"]


@pytest.fixture
def api(user, rigs):
    user.cwd = start_repository(user, "api", "src/a.py", "b.py")
    return user.cwd


def acquire_lock(user, *args, holder="ann@api"):
    return user.json("lock", "acquire", *args, "--as", holder, "--reason", "New tokens")[0]


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def test_commit_allowed_only_for_holder(user, api):
    user.json("guard", "install", "git")
    held_lock = acquire_lock(user, "src")
    (api / "src/a.py").write_text("changed")
    for env in ({}, {"AB_AGENT": "bo@api"}, {"CODEX_SESSION_ID": "1"}):
        result = commit_all(user, api, **env)
        assert result.returncode
        assert f"src/a.py is locked by ann@api until {held_lock['expires_at']}: 'New tokens'" in result.stderr
    assert run_git(user, api, "commit", "-m", "x", "--", "src/a.py", check=False).returncode
    assert commit_all(user, api, AB_AGENT="Ann@api").returncode == 0
    (api / "src/a.py").write_text("again")
    assert commit_all(user, api, AGENT_NAME="Ann").returncode == 0
    (api / "b.py").write_text("free")
    assert commit_all(user, api).returncode == 0


@pytest.mark.parametrize("change", [("mv", "src/a.py", "c.py"), ("mv", "b.py", "src/b.py"), ("rm", "-r", "src")])
def test_renames_and_deletions_checked(user, api, change):
    acquire_lock(user, "src")
    run_git(user, api, *change)
    assert user.run("guard", "check").code == 3


def test_special_file_names_are_literal(user, api):
    acquire_lock(user, "stars.txt", "a.txt", "**/*.md", "src")
    for name in [*SPECIAL_NAMES, "Makefile", os.fsdecode(b"\xff.txt")]:
        (api / name).write_text("x")
    (api / "link.txt").symlink_to("/")
    run_git(user, api, "add", "-A")
    assert user.run("guard", "check").code == 0
    acquire_lock(user, "*")
    conflicts = user.run("guard", "check", "--json").json["error"]["conflicts"]
    assert {conflict["path"] for conflict in conflicts} == {*SPECIAL_NAMES, "Makefile", "link.txt", "\ufffd.txt"}


def test_worktree_guarded_except_merged_files(user, api):
    user.json("guard", "install", "git")
    run_git(user, api, "worktree", "add", "../side")
    worktree = user.home / "side"
    (api / "src/a.py").write_text("from main")
    assert commit_all(user, api).returncode == 0
    acquire_lock(user, "src/a.py")
    run_git(user, worktree, "merge", "--no-ff", "--no-commit", "main")
    assert commit_all(user, worktree).returncode == 0
    (worktree / "src/a.py").write_text("mine")
    assert "ann@api" in commit_all(user, worktree).stderr


def test_other_context_holder_not_disclosed(user, api):
    acquire_lock(user, "b.py")
    run_git(user, api, "rm", "b.py")
    user.env["AB_AGENT"] = "ann@blog"
    result = user.run("guard", "check", "--json")
    assert result.code == 3
    assert "ann" not in result.out + result.err
    assert "tokens" not in result.out + result.err


def add_shell_hook(user, api):
    write_script(api / ".git/hooks/helper.sh", 'basename "$0" >> ~/ran; [ ! -e ~/veto ]\n')
    write_script(api / ".git/hooks/pre-commit", '#!/bin/sh\n. "$(dirname "$0")/helper.sh"\nexit\n')


def add_python_hook(user, api, path=".git/hooks/pre-commit"):
    lines = ["#!/usr/bin/env python", "import os, sys", "os.chdir(os.environ['HOME'])"]
    lines += ["print(os.path.basename(sys.argv[0]), file=open('ran', 'a'))", "sys.exit(os.path.exists('veto'))"]
    write_script(api / path, "\n".join(lines))


def add_linked_hook(user, api):
    add_python_hook(user, api, "scripts/check")
    (api / ".git/hooks/pre-commit").symlink_to("../../scripts/check")


def add_tracked_hooks(user, api):
    add_python_hook(user, api, ".husky/pre-commit")
    run_git(user, api, "config", "core.hooksPath", ".husky")


def add_global_hooks(user, api):
    add_python_hook(user, user.home, "my hooks/pre-commit")
    run_git(user, api, "config", "--global", "core.hooksPath", "~/my hooks")


@pytest.mark.parametrize(
    "add_hooks", [add_shell_hook, add_python_hook, add_linked_hook, add_tracked_hooks, add_global_hooks]
)
def test_existing_hooks_preserved_and_restored(user, api, add_hooks):
    add_hooks(user, api)
    run_git(user, api, "add", "-A")
    run_git(user, api, "commit", "--no-verify", "--allow-empty", "-m", "hooks")
    before = snapshot_checkout(api)
    assert user.json("guard", "install", "git") == user.json("guard", "install", "git")
    assert run_git(user, api, "status", "--porcelain").stdout == ""

    assert commit_all(user, api).returncode == 0
    assert (user.home / "ran").read_text() == "pre-commit\n"
    (user.home / "veto").touch()
    assert commit_all(user, api).returncode
    acquire_lock(user, "b.py")
    (api / "b.py").write_text("changed")
    assert "ann@api" in commit_all(user, api).stderr

    run_git(user, api, "reset", "--hard")
    for _ in range(2):
        assert not user.json("guard", "remove", "git")[0]["installed"]
    assert snapshot_checkout(api) == before


def test_guard_survives_hooks_path_reset(user, api):
    add_tracked_hooks(user, api)
    user.json("guard", "install", "git")
    write_script(api / ".husky/_/commit-msg", '#!/bin/sh\ncat "$1" > ~/message\n')
    run_git(user, api, "config", "core.hooksPath", ".husky/_")
    assert commit_all(user, api).returncode == 0
    assert (user.home / "message").read_text() == "A change\n"
    assert user.json("guard", "status", "git")[0]["installed"]


def test_removal_keeps_appended_lines(user, api):
    add_shell_hook(user, api)
    [guard] = user.json("guard", "install", "git")
    with open(guard["hook"], "a") as file:
        file.write("echo added >> ~/ran\n")
    assert not user.json("guard", "remove", "git")[0]["installed"]
    assert commit_all(user, api).returncode == 0
    assert (user.home / "ran").read_text() == "pre-commit\nadded\n"


def test_broken_config_and_unknown_rig_reported(user, api):
    user.json("guard", "install", "git")
    (api / "b.py").write_text("changed")
    config = user.write_config("[contexts")
    assert str(config) in commit_all(user, api).stderr
    user.write_config('[contexts.work.rigs]\nweb.path = "~/web"\n')
    result = commit_all(user, api)
    assert result.returncode == 0
    assert "no lock was checked" in result.stderr


def test_missing_executable_rejects_commit(user, api):
    hook = user.json("guard", "install", "git")[0]["hook"]
    subprocess.run(["sed", "-i.old", "s|/allbeads guard|/gone guard|", hook], check=True)
    assert commit_all(user, api).returncode
    status = user.run("guard", "status", "git")
    assert (status.code, "which is gone" in status.out) == (1, True)
    assert user.json("guard", "install", "git")[0]["problem"] is None


def test_install_argument_errors(user, rigs):
    assert "--rig" in user.run("guard", "install").err
    assert "Did you mean `claude`" in user.run("guard", "install", "cluade", "--rig", "api").err
    assert "needs a git repository" in user.run("guard", "install", "git", "--rig", "api").err
