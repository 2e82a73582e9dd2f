"""`ProjectScan`: gives the detectors a project's files, and collects their results."""

import os
import re
import shlex
import tomllib
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from allbeads.errors import AbError
from allbeads.files import read_text
from allbeads_agents.api import is_inside
from allbeads_relay.project.adapter import GateEntry

type GateGroup = Literal["tests", "checks", "solidity"]
type Table = Mapping[str, object]
"""A JSON object or TOML table from one of the project's files."""

VENDORED_DIRECTORIES = frozenset(
    {"node_modules", "vendor", "third_party", "venv", "site-packages", "testdata", "fixtures", "__fixtures__"}
)
_SAMPLE_DIRECTORIES = frozenset({"test", "tests", "example", "examples", "template", "templates", "docs"})


class InstallStep(NamedTuple):
    """A command that a new worktree needs."""

    directory: str
    argv: list[str]


class ProjectScan:
    """The files under `root`, apart from vendored ones. Every `directory` argument is relative to `root`."""

    def __init__(self, root: str, paths: Sequence[str], env: Mapping[str, str]) -> None:
        self.root = root
        self.env = env
        self.paths = {path for path in paths if VENDORED_DIRECTORIES.isdisjoint(path.split("/")[:-1])}
        self.toolchains: list[str] = []
        self.gates: dict[GateGroup, list[GateEntry]] = {}
        self.install_steps: list[InstallStep] = []
        self.notes: list[str] = []

    def has_file(self, directory: str, name: str) -> bool:
        """Return whether the file is listed, exists, and is not a symlink that leaves the project."""
        path = join_path(directory, name)
        return path in self.paths and is_inside(self.root, path) and os.path.isfile(os.path.join(self.root, path))

    def find_directories(self, *names: str, include_nested: bool = False, include_samples: bool = False) -> list[str]:
        """Return the directories that contain a file with one of `names`.

        Args:
            include_nested: Also those inside another such directory.
            include_samples: Also those among tests, examples, templates and docs.
        """
        directories = set()
        for path in self.paths:
            directory, name = os.path.split(path)
            if name not in names or not self.has_file(directory, name):
                continue
            if include_samples or _SAMPLE_DIRECTORIES.isdisjoint(directory.split("/")):
                directories.add(directory or ".")
        return sorted(path for path in directories if include_nested or directories.isdisjoint(_list_parents(path)))

    def list_files(self, directory: str) -> list[str]:
        """Return the paths of the files under `directory`, relative to it."""
        prefix = "" if directory == "." else f"{directory}/"
        return sorted(path.removeprefix(prefix) for path in self.paths if path.startswith(prefix))

    def read_text(self, directory: str, name: str) -> str:
        """Return a file's text, or "" if it is missing. An unreadable file also gives a note."""
        try:
            return read_text(os.path.join(self.root, directory, name)) if self.has_file(directory, name) else ""
        except (AbError, OSError) as error:
            self.notes.append(f"Skipped {join_path(directory, name)}: {error}")
            return ""

    def read_table(self, directory: str, name: str, parse: Callable[[str], object] = tomllib.loads) -> Table:
        """Return a file's top-level table, or an empty one. A syntax error also gives a note."""
        text = self.read_text(directory, name)
        try:
            return get_table(parse(text)) if text else {}
        except (ValueError, RecursionError) as error:
            self.notes.append(f"Skipped {join_path(directory, name)}: {error}.")
            return {}

    def add_gate(self, group: GateGroup, name: str, directory: str, *command: str) -> None:
        """Add a gate that runs `command` in `directory`, under a unique name that is based on `name`."""
        name = re.sub(r"[^\w.]+", "-", name if directory == "." else f"{directory}-{name}")
        existing_names = {gate.name for gates in self.gates.values() for gate in gates}
        while name in existing_names:
            name += "-2"
        self.gates.setdefault(group, []).append(GateEntry(name=name, command=list(command), cwd=directory))

    def add_install_step(self, directory: str, *command: str) -> None:
        """Add a command that a new worktree needs."""
        self.install_steps.append(InstallStep(directory, list(command)))

    def build_install_command(self) -> list[str]:
        """Return one command that runs all the install steps, or [] if there are none."""
        if not self.install_steps:
            return []
        if [step.directory for step in self.install_steps] == ["."]:
            return self.install_steps[0].argv
        commands = [
            shlex.join(argv) if directory == "." else f"(cd {shlex.quote(f'./{directory}')} && {shlex.join(argv)})"
            for directory, argv in self.install_steps
        ]
        return ["sh", "-c", " && ".join(commands)]


def join_path(directory: str, name: str) -> str:
    """Join and normalize a relative path."""
    return os.path.normpath(os.path.join(directory, name))


def get_table(value: object, *keys: str) -> Table:
    """Return the table that is nested in `value` under `keys`, or an empty one if anything else is there."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _list_parents(directory: str) -> list[str]:
    if directory == ".":
        return []
    segments = directory.split("/")
    return ["/".join(segments[:length]) or "." for length in range(len(segments))]
