"""The locations of a rig's roles and shared files."""

import os
import re
from typing import NamedTuple

from allbeads.errors import AbError, NotFoundError, UsageError, suggest_spelling
from allbeads.files import compute_short_hash
from allbeads.host import Host
from allbeads.model import NAME_PATTERN, Rig
from allbeads.paths import is_within
from allbeads.repository import find_enclosing_checkout
from allbeads_federation.api import Fleet

LOCATION_VARIABLES = ("ASK_AGENTS_DIR", "ASK_SHARED_DIR", "ASK_BRANCH")
DEFAULT_LOCATION_ENV = frozendict.fromkeys(LOCATION_VARIABLES, "")
"""Overrides that select the default directories, since an empty variable counts as unset."""


class AskProject(NamedTuple):
    """A rig with one copy of `agents/` and `shared/`: its own, a snapshot or a branch. All paths are absolute."""

    host: Host
    rig: Rig
    agents_directory: str
    shared_directory: str
    snapshots_directory: str
    branch: str = ""
    """The name of the snapshot branch, or "" for the main line. A branch's roles change nothing outside it."""

    @classmethod
    def from_rig(cls, host: Host, rig: Rig) -> AskProject:
        """Return the project that `LOCATION_VARIABLES` select. Relative paths are resolved from the rig's root."""
        agents = host.paths.expand(host.env.get("ASK_AGENTS_DIR") or "agents", rig.path)
        shared = host.paths.expand(host.env.get("ASK_SHARED_DIR") or "shared", rig.path)
        project = cls(host, rig, agents, shared, os.path.join(os.path.dirname(agents), ".snapshots"))
        branch = host.env.get("ASK_BRANCH")
        if not branch:
            return project
        branch_names = project.list_branch_names()
        if branch not in branch_names:
            hint = suggest_spelling(branch, branch_names) or "`ask snapshot list` shows the branches."
            raise NotFoundError(f"ASK_BRANCH is `{branch}`, but {rig.name} has no such branch.", hint)
        return project.with_branch(branch)

    @classmethod
    def find_project(cls, host: Host, rig: str | None = None, context: str | None = None) -> AskProject:
        """Return the project of the named rig, else of the current directory's rig, else of the only rig."""
        fleet = Fleet(host)
        rigs = fleet.select_rigs(context, rig)
        if rig is None and fleet.current_rig in rigs:
            return cls.from_rig(host, fleet.current_rig)
        if len(rigs) == 1 and (rig or not find_enclosing_checkout(host.cwd)):
            return cls.from_rig(host, rigs[0])
        raise UsageError("This directory is in no rig.", "Name a rig, or register this one with `ab rig add .`.")

    def with_root(self, directory: str) -> AskProject:
        """Return a copy whose `agents/` and `shared/` are in `directory`."""
        return self._replace(
            agents_directory=os.path.join(directory, "agents"), shared_directory=os.path.join(directory, "shared")
        )

    def with_branch(self, name: str) -> AskProject:
        """Return the project of the branch `name`, which need not exist."""
        directory = os.path.join(self.branches_directory, validate_name(name, "branch"))
        return self.with_root(directory)._replace(branch=name)

    def without_branch(self) -> AskProject:
        """Return the project of the main line."""
        return AskProject.from_rig(self.host.derive(env={"ASK_BRANCH": ""}), self.rig)

    def list_branch_names(self) -> list[str]:
        """Return the names of the snapshot branches, sorted."""
        return list_subdirectories(self.branches_directory)

    @property
    def branches_directory(self) -> str:
        """The parent directory of all branches."""
        return os.path.join(self.snapshots_directory, ".branches")

    @property
    def branch_key(self) -> str:
        """A hash that separates this copy's mail and processes from those of others, or "" for the rig's `agents/`."""
        if self.agents_directory == os.path.join(self.rig.path, "agents"):
            return ""
        return compute_short_hash(self.agents_directory)[:8]

    @property
    def location_env(self) -> dict[str, str]:
        """The environment variables with which another process finds the same directories."""
        env = {name: self.host.env[name] for name in LOCATION_VARIABLES if self.host.env.get(name)}
        if self.branch:
            env["ASK_BRANCH"] = self.branch
        return env

    @property
    def artifacts_directory(self) -> str:
        """The directory of the documents that all roles share."""
        return os.path.join(self.shared_directory, "artifacts")

    @property
    def decisions_directory(self) -> str:
        """The directory with one Markdown page for each decision."""
        return os.path.join(self.shared_directory, "decisions")

    @property
    def messages_directory(self) -> str:
        """The directory of the event log."""
        return os.path.join(self.shared_directory, "messages")

    @property
    def event_log_path(self) -> str:
        """The path of the event log."""
        return os.path.join(self.messages_directory, "events.jsonl")

    @property
    def state_directory(self) -> str:
        """The directory for this copy's local state. It is outside the repository, and may not exist yet."""
        return os.path.join(self.rig_state_directory, self.branch_key or "main")

    @property
    def rig_state_directory(self) -> str:
        """The directory for local state that all copies share, or that must outlive a branch."""
        return os.path.join(self.host.paths.state, "ask", self.rig.context, self.rig.name)

    def get_portable_path(self, path: str) -> str:
        """Return the name of a file in logs and answers, which is the same on every machine and branch."""
        roots = (("agents", self.agents_directory), ("shared", self.shared_directory), ("", self.rig.path))
        for prefix, directory in roots:
            if is_within(path, directory):
                return os.path.normpath(os.path.join(prefix, os.path.relpath(path, directory)))
        return os.path.basename(path)

    def resolve_portable_path(self, portable_path: str) -> str:
        """Return the absolute path for a result of `get_portable_path`."""
        prefix, _, relative_path = portable_path.partition("/")
        directory = {"agents": self.agents_directory, "shared": self.shared_directory}.get(prefix)
        if directory is None:
            return os.path.normpath(os.path.join(self.rig.path, portable_path))
        return os.path.normpath(os.path.join(directory, relative_path))

    def reject_symlinks(self, path: str) -> None:
        """Raise `AbError` if a write to `path`, which is in `agents/` or `shared/`, would follow a symlink.

        A repository or a role could plant one to redirect the writes of AllBeads itself. Only the two directories
        themselves may be symlinks, and only to a target in the rig.
        """
        roots = (self.agents_directory, self.shared_directory)
        root = max((directory for directory in roots if is_within(path, directory)), key=len)
        real_root = os.path.realpath(root)
        real_rig = os.path.realpath(self.rig.path)
        leaves_rig = not is_within(real_root, real_rig) or is_within(real_root, os.path.join(real_rig, ".git"))
        if is_within(root, self.rig.path) and leaves_rig:
            raise AbError(f"{root} leads out of the project through a link.", "Replace the link with a directory.")
        if os.path.realpath(path) != os.path.normpath(os.path.join(real_root, os.path.relpath(path, root))):
            raise AbError(
                f"{path} is a link, or is in a linked directory.", "Replace the link with a regular file or directory."
            )


def list_subdirectories(directory: str) -> list[str]:
    """Return the sorted names of the subdirectories that are not hidden. A missing `directory` has none."""
    if not os.path.isdir(directory):
        return []
    return sorted(entry.name for entry in os.scandir(directory) if entry.is_dir() and not entry.name.startswith("."))


def validate_name(name: str, kind: str) -> str:
    """Return `name`, or raise `UsageError` if it is not a valid name for a `kind`, such as "role"."""
    if not re.fullmatch(NAME_PATTERN, name):
        raise UsageError(
            f"`{name}` is not a valid {kind} name.", "Use up to 100 letters, digits, dots, dashes or underscores."
        )
    return name
