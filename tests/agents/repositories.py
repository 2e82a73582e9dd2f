"""Real git repositories for agents to work in."""

import os
import subprocess


def run_git(user, directory, *arguments, check=True, **env):
    """Run git with the environment of `user` and the variables in `env`."""
    return subprocess.run(
        ["git", *arguments], cwd=directory, env=user.env | env, check=check, capture_output=True, errors="replace"
    )


def start_repository(user, name, *files):
    """Create the repository `~/NAME` with `files` in its first commit, and return its path."""
    directory = user.home / name
    for file in files:
        (directory / file).parent.mkdir(parents=True, exist_ok=True)
        (directory / file).write_text(f"{file}\n")
    (user.home / ".gitconfig").write_text("[user]\nname = Tester\nemail = tester@example.com\n")
    run_git(user, directory, "init", "-b", "main")
    commit_all(user, directory).check_returncode()
    return directory


def commit_all(user, directory, **env):
    """Stage and commit everything. Return the result, which is not checked."""
    run_git(user, directory, "add", "-A")
    return run_git(user, directory, "commit", "--allow-empty", "-m", "A change", check=False, **env)


def snapshot_checkout(directory):
    """Return the state of every path in a checkout, including git's config and hooks but not its history."""

    def is_included(parts):
        return parts[0] != ".git" or any(name in "/".join(parts[1:2]) for name in ("config", "hooks", "info"))

    def read_state(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.is_dir() or (path.read_bytes(), path.stat().st_mode)

    return {path: read_state(path) for path in directory.rglob("*") if is_included(path.relative_to(directory).parts)}
