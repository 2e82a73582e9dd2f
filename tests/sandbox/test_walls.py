"""File system, process and account isolation under Bubblewrap."""

import os
import socket

import pytest

from allbeads.errors import AbError
from allbeads_sandbox.bubblewrap import Bubblewrap
from tests.sandbox.environment import TOKEN, SandboxEnvironment, create_symlink, write_file, write_script


@pytest.fixture
def environment(user):
    return SandboxEnvironment(user)


def test_only_worktree_and_sandbox_home_writable(environment):
    environment.sandbox.check()
    assert environment.run_shell("echo a > new && echo b > ~/note && echo c > /tmp/scratch && echo done") == "done"
    assert (environment.worktree_path / "new").read_text() + (environment.sandbox_home / "note").read_text() == "a\nb\n"
    rig = environment.repository
    for path in [
        ".git",
        ".beads/issues.jsonl",
        "../out",
        "/out",
        "/etc/out",
        environment.user.home / "out",
        rig / "main.py",
    ]:
        assert environment.run_shell(f"echo x >> {path}") is None, path
    for path in [".beads/issues.jsonl", ".git/config", ".git/HEAD", ".git/refs/heads/x", ".git/new"]:
        assert environment.run_shell(f"echo x >> {rig / path}") is None, path
    assert environment.run_shell("mv .git moved || rm .git || mv .beads moved") is None


def test_store_and_history_readable_in_secret_rig(environment):
    assert (
        environment.run_shell(f"cat {environment.repository}/.beads/issues.jsonl; git log --format=%s") == "{}\nFirst"
    )
    assert environment.run_shell("echo 1 > main.py; git status --short") == "M main.py"
    assert environment.run_shell(f"ls -A {environment.repository}").split() == [".beads", ".git"]


def test_other_home_entries_not_listed(environment):
    home = environment.user.home
    for name in (".ssh/id", "other-rig/code", ".local/state/allbeads/logins/personal", "api/.env"):
        write_file(home / name, TOKEN)
    environment.walls = environment.walls._replace(secret=[*environment.walls.secret, str(home / "other-rig")])
    assert not environment.is_token_readable()
    assert environment.run_shell(f"ls -A {home}").split() == [".local", "api"]
    write_file(environment.worktree_path / "seen", TOKEN)
    assert environment.is_token_readable()


def test_secret_inside_readable_directory_hidden(environment):
    hidden = [
        write_file(environment.repository / ".beads/.env", TOKEN),
        write_file(environment.repository / ".beads/keys/a", TOKEN).parent,
    ]
    environment.walls = environment.walls._replace(secret=[*environment.walls.secret, *map(str, hidden)])
    assert not environment.is_token_readable()


def test_git_credentials_hidden_after_config_rewrite(environment):
    environment.git("remote", "add", "origin", f"https://me:{TOKEN}@example.com/api.git")
    environment.git("config", "extensions.worktreeConfig", "true")
    environment.git("-C", environment.worktree_path, "config", "--worktree", "http.extraHeader", TOKEN)
    for name in ("modules/lib/config", "logs/HEAD", "hooks/pre-push", "FETCH_HEAD"):
        write_file(environment.repository / ".git" / name, TOKEN)
    with environment.start(
        "sh", "-c", f"echo up; read go; grep -rl {TOKEN} {environment.repository}; git log --format=%s"
    ) as child:
        assert child.stdout.readline() == "up\n"
        environment.git("config", "user.name", "Changed")
        assert child.communicate("\n")[0] == "First\n"
    assert not environment.is_token_readable()


def test_secrets_passed_in_environment_not_argv(environment):
    environment.env = {"API_KEY": TOKEN}
    assert TOKEN not in " ".join(environment.launch(["env"]).argv)
    assert environment.run_shell("echo $API_KEY") == TOKEN


def test_network_shared_and_processes_isolated(environment):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(10)
        environment.run("bash", "-c", f"echo hello > /dev/tcp/127.0.0.1/{server.getsockname()[1]}")
        with server.accept()[0] as connection:
            assert connection.recv(10) == b"hello\n"
    assert environment.run_shell(f"kill -0 {os.getpid()}") is None


def test_account_is_unprivileged_with_sandbox_home(environment):
    assert environment.run_shell("id -u") != "0"
    assert environment.run_shell('getent passwd "$(id -u)" | cut -d: -f6') == str(environment.sandbox_home)
    assert environment.run_shell("test -r /etc/shadow && test -s /etc/shadow") is None


def test_reviewer_worktree_is_read_only(environment):
    environment.walls = environment.walls._replace(
        writable=[], readable=[environment.worktree, *environment.walls.readable]
    )
    assert environment.run_shell("cat main.py && git log --format=%s") == "First"
    assert environment.run_shell("touch new") is None


def test_symlinked_home_keeps_paths(user, tmp_path):
    user.home = create_symlink(tmp_path / "by link", user.home)
    user.env["HOME"] = str(user.home)
    environment = SandboxEnvironment(user)
    assert environment.run_shell("touch new ~/new && git status --short") == "?? new"


@pytest.mark.parametrize("may_write", [True, False])
def test_agent_created_files_expose_nothing_on_next_launch(environment, may_write):
    private = write_script(environment.user.home / "private/bin/tool", f"# {TOKEN}")
    write_file(environment.user.home / "private/objects/a", TOKEN)
    create_symlink(environment.worktree_path / ".venv/bin/python", private)
    write_file(environment.worktree_path / ".venv/pyvenv.cfg", f"home = {private.parent}")
    environment.prepend_to_path(
        environment.worktree_path / ".venv/bin", create_symlink(environment.worktree_path / "bin", private.parent)
    )
    programs = [
        create_symlink(environment.worktree_path / "run", private),
        write_file(environment.worktree_path / "setup", f"#!{private}\n", executable=True),
    ]
    for name in ("HEAD", "config", "refs"):
        write_file(environment.worktree_path / ".beads" / name)
    write_file(
        environment.worktree_path / ".beads/objects/info/alternates", str(environment.user.home / "private/objects")
    )
    create_symlink(environment.worktree_path / ".beads/info", private.parent)
    environment.walls = environment.walls._replace(programs=[*map(str, programs), "python"])
    if not may_write:
        environment.walls = environment.walls._replace(
            writable=[], readable=[environment.worktree, *environment.walls.readable]
        )
    assert not environment.is_token_readable()
    environment.walls = environment.walls._replace(
        readable=[*environment.walls.readable, str(environment.worktree_path / "bin")]
    )
    with pytest.raises(AbError, match="is a link"):
        environment.launch(["true"])


def test_check_reports_why_bubblewrap_is_unusable(user):
    user.env["PATH"] = str(user.home / "bin")
    with pytest.raises(AbError, match="not installed"):
        Bubblewrap(user.host()).check()
    write_script(user.home / "bin/bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    with pytest.raises(AbError, match="uid map"):
        Bubblewrap(user.host()).check()
