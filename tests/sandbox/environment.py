"""A user with a rig and a worktree, and helpers that run programs there in a sandbox."""

import os
import shutil
import subprocess

import pytest

from allbeads.protocols.sandboxes import Launch, Walls

TOKEN = "planted-" + "0f3c9a71"


def write_file(path, text="", executable=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755 if executable else 0o644)
    return path


def write_script(path, body):
    return write_file(path, f"#!/bin/sh\n{body}\n", executable=True)


def create_symlink(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


class SandboxEnvironment:
    def __init__(self, user, sandbox="bubblewrap"):
        if sandbox == "bubblewrap" and not shutil.which("bwrap"):
            pytest.skip("Bubblewrap is not installed")
        self.user, self.host = user, user.host()
        (entry,) = (
            candidate for candidate in self.host.plugins.list_entries("allbeads.sandboxes") if candidate.name == sandbox
        )
        (self.sandbox,) = self.host.plugins.call_entry("ab_sandboxes", entry, host=self.host)
        state = user.home / ".local/state/allbeads"
        self.repository, self.worktree_path, self.sandbox_home = user.home / "api", state / "tree", state / "home"
        self.worktree = str(self.worktree_path)
        self.sandbox_home.mkdir(parents=True)
        write_file(self.repository / ".beads/issues.jsonl", "{}\n")
        write_file(self.repository / "main.py")
        self.git("init", "-q")
        self.git("add", ".")
        self.git("-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "-qm", "First")
        self.git("worktree", "add", "-q", self.worktree_path)
        self.path = [os.path.dirname(shutil.which("git")), "/usr/bin", "/bin"]
        self.env = {}
        readable = [str(root / name) for root in (self.repository, self.worktree_path) for name in (".git", ".beads")]
        self.walls = Walls(
            str(self.sandbox_home), [self.worktree], readable, ["git"], [str(self.repository), str(state)]
        )

    def git(self, *arguments):
        subprocess.run(["git", *arguments], cwd=self.repository, env=self.user.env, check=True)

    def prepend_to_path(self, *directories):
        self.path[:0] = map(str, directories)

    def launch(self, argv, cwd="."):
        argv = [str(argument) for argument in argv]
        env = {"PATH": os.pathsep.join(self.path), **self.env}
        walls = self.walls._replace(programs=[*self.walls.programs, argv[0]])
        return self.sandbox.wrap(Launch(argv, env, os.path.join(self.worktree, cwd)), walls)

    def start(self, *argv):
        launch, pipe = self.launch(argv), subprocess.PIPE
        return subprocess.Popen(
            launch.argv, env=launch.env, cwd=launch.cwd, stdin=pipe, stdout=pipe, text=True, start_new_session=True
        )

    def run(self, *argv):
        """Return the output of `argv` in the sandbox, or None if it failed."""
        with self.start(*argv) as child:
            output, _ = child.communicate(timeout=30)
        return None if child.returncode else output.strip()

    def run_shell(self, text):
        return self.run("sh", "-c", text)

    def is_token_readable(self):
        return bool(self.run_shell(f"grep -rsl {TOKEN} {self.user.home.parent}/; true"))
