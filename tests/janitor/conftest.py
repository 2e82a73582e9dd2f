"""Fixtures for repositories that the Janitor scans."""

import subprocess

import pytest


class Repository:
    def __init__(self, user, name):
        self.user = user
        self.path = user.home / name
        self.store = self.path / ".beads" / "issues.jsonl"
        self.path.mkdir(exist_ok=True)
        self.run_git("init", "-q")

    def run_git(self, *args):
        argv = ["git", "-c", "user.name=Ann", "-c", "user.email=ann@example.com", *map(str, args)]
        return subprocess.run(argv, cwd=self.path, env=self.user.env, check=True, capture_output=True, text=True).stdout

    def write_file(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(text.encode() if isinstance(text, str) else text)

    def run_janitor(self, *flags):
        """Run `ab janitor`, and return its beads by topic."""
        return {bead["topic"]: bead for bead in self.user.json("janitor", self.path, *flags)["beads"]}

    def list_findings(self, kind):
        beads = self.run_janitor("--dry-run", "--verbose").values()
        return [finding for bead in beads for finding in bead["findings"] if finding["kind"] == kind]


@pytest.fixture
def legacy(user):
    """A repository with no store, in no context."""
    return Repository(user, "legacy")


@pytest.fixture
def rig(user, legacy):
    for name in ("README.md", "LICENSE", "CONTRIBUTING.md", "SECURITY.md", ".gitignore"):
        legacy.write_file(name, "\n")
    user.json("rig", "add", legacy.path, "--context", "work", "--init")
    return legacy
