import os
import subprocess

import pytest

from allbeads.errors import ConfigError, TimedOutError
from allbeads.git import Git, GitError


@pytest.fixture
def repository(user):
    """A repository with one commit, and a runner that leaves its config in force."""
    path = user.home / "repository"
    path.mkdir()
    git = Git(str(path), user.env, hardened=False)
    git.run_checked("init", "-q", "-b", "main")
    git.run_checked("config", "user.name", "Tester")
    git.run_checked("config", "user.email", "tester@example.com")
    (path / "a.txt").write_text("one\n")
    git.run_checked("add", "a.txt")
    git.run_checked("commit", "-qm", "First")
    return git


def write_file(git, name, text, mode=0o644):
    path = os.path.join(git.cwd, name)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w") as file:
        file.write(text)
    os.chmod(path, mode)
    return path


@pytest.mark.parametrize("hardened", [True, False])
@pytest.mark.parametrize("trigger", ["hook", "fsmonitor", "filter", "filter name with equals sign"])
def test_repository_programs_run_only_when_not_hardened(user, repository, trigger, hardened):
    marker = user.home / "executed"
    name = ".git/hooks/pre-commit" if trigger == "hook" else ".git/program"
    program = write_file(repository, name, f"#!/bin/sh\ntouch {marker}\ncat\n", 0o755)
    if trigger == "fsmonitor":
        repository.run_checked("config", "core.fsmonitor", program)
    elif trigger != "hook":
        driver = "plain" if trigger == "filter" else "a=b"
        repository.run_checked("config", f"filter.{driver}.clean", program)
        repository.run_checked("config", f"filter.{driver}.required", "true")
        write_file(repository, ".gitattributes", f"a.txt filter={driver}\n")
    write_file(repository, "a.txt", "two\n")

    git = Git(repository.cwd, user.env) if hardened else repository
    git.run_checked("commit", "-qam", "Second")

    assert git.get_output("cat-file", "blob", "HEAD:a.txt") == "two"
    assert marker.exists() is not hardened


def test_merge_driver_is_replaced_by_a_text_merge(user, repository):
    repository.run_checked("config", "merge.custom.driver", f"touch {user.home}/executed")
    write_file(repository, ".git/info/attributes", "* merge=custom\n")
    for branch in ("left", "right"):
        repository.run_checked("checkout", "-qb", branch, "main")
        write_file(repository, "a.txt", f"{branch}\n")
        repository.run_checked("commit", "-qam", branch)
    assert Git(repository.cwd, user.env).run("merge-tree", "--write-tree", "left", "right").code == 1
    assert not (user.home / "executed").exists()
    Git(repository.cwd, user.env, allow_drivers=True).run_checked("merge-tree", "--write-tree", "left", "right")
    assert (user.home / "executed").exists()


def test_lfs_filter_stays_enabled(user, repository):
    repository.run_checked("config", "filter.lfs.clean", "git-lfs clean -- %f")
    repository.run_checked("config", "filter.my.crypt.smudge", "decrypt")
    assert Git(repository.cwd, user.env).disabled_filters == {"my.crypt"}
    assert repository.disabled_filters == set()


def test_config_overrides(user, repository):
    repository.run_checked("config", "core.hooksPath", "custom-hooks")
    assert repository.get_output("rev-parse", "--git-path", "hooks") == "custom-hooks"

    def get_gc_threshold(**options):
        return Git(repository.cwd, user.env, **options).run("config", "gc.auto").text

    assert get_gc_threshold() == "0"
    assert get_gc_threshold(allow_maintenance=True) == ""
    assert get_gc_threshold(config={"gc.auto": "7"}) == "7"


def test_relative_path_entries_are_ignored(user, repository):
    write_file(repository, "git", "#!/bin/sh\necho impostor\n", 0o755)
    git = Git(repository.cwd, user.env | {"PATH": f".:{user.env['PATH']}"})
    assert git.get_output("--version").startswith("git version")


def test_pathspecs_are_literal_by_default(user, repository):
    env = user.env | {"GIT_GLOB_PATHSPECS": "1"}
    write_file(repository, ".gitignore", "*.log\n")
    git = Git(repository.cwd, env)
    assert git.get_output("ls-files", "*.txt") == ""
    assert git.get_output("check-ignore", "--no-index", "--stdin", stdin=b"x.log\n") == "x.log"
    assert Git(repository.cwd, env, allow_pathspec_magic=True).get_output("ls-files", "*.txt") == "a.txt"


def test_remote_helpers_are_refused_by_default(user, repository):
    helper = write_file(repository, "bin/git-remote-custom", f"#!/bin/sh\ntouch {user.home}/executed\n", 0o755)
    env = user.env | {"PATH": f"{os.path.dirname(helper)}:{user.env['PATH']}"}
    with pytest.raises(GitError, match="transport 'custom' not allowed"):
        Git(repository.cwd, env).run_checked("ls-remote", "custom::address")
    Git(repository.cwd, env, allow_remote_helpers=True).run("ls-remote", "custom::address")
    assert (user.home / "executed").exists()


def test_credentials_are_resolved_only_for_network_commands(user, repository):
    user.write_config(
        '[contexts.work.auth]\nstrategy = "personal_access_token"\nhost = "git.example.com"\ntoken_env = "WORK_TOKEN"\n'
    )
    git = Git.for_context(user.host(), "work", repository.cwd)
    assert git.resolve_commit("main")
    with pytest.raises(ConfigError, match="WORK_TOKEN"):
        git.run("-c", "remote.origin.mirror=false", "ls-remote", ".")

    user.env["WORK_TOKEN"] = "token-0123456789"
    git = Git.for_context(user.host(), "work", repository.cwd)
    assert "Authorization" not in git.get_output("config", "--list")
    assert "Authorization" in git.get_output("config", "--list", network=True)


def test_failure_raises_git_error(user, repository):
    git = Git(repository.cwd, user.env, error_hint="Fetch it.")
    with pytest.raises(GitError, match="git cat-file failed: fatal: Not a valid object name missing") as raised:
        git.get_output("-c", "a.b=c", "cat-file", "-t", "missing")
    assert (raised.value.code, raised.value.hint) == ("failed", "Fetch it.")


def test_timeout_lets_git_remove_its_lock_file(user, repository):
    write_file(repository, "a.txt", "two\n")
    write_file(repository, ".git/hooks/pre-commit", f"#!/bin/sh\ntouch {user.home}/started\nsleep 60\n", 0o755)

    def wait_for_hook():
        subprocess.run(["sh", "-c", "until [ -e started ]; do sleep 0.01; done"], cwd=user.home, check=True, timeout=30)

    with pytest.raises(TimedOutError):
        repository.run("commit", "-qam", "Second", timeout=0.5, checkpoint=wait_for_hook)
    assert (user.home / "started").exists()
    assert not os.path.exists(os.path.join(repository.cwd, ".git/index.lock"))


def test_revision_queries(user, repository):
    git = Git(repository.cwd, user.env)
    git.run_checked("commit", "-q", "--allow-empty", "-m", "Second")
    assert git.resolve_commit("main") == git.get_output("rev-parse", "HEAD")
    assert git.resolve_commit("missing") is None
    assert git.is_ancestor("HEAD~", "HEAD")
    assert not git.is_ancestor("HEAD", "HEAD~")
    assert git.has_author_identity()
    git.run_checked("config", "--remove-section", "user")
    assert not git.has_author_identity()
