"""The `Role` type, and the lookup of roles by name."""

import os
from collections.abc import Mapping
from typing import Literal, NamedTuple

from allbeads.errors import NotFoundError, suggest_spelling
from allbeads_ask.roles.project import AskProject, list_subdirectories

type Access = Literal["none", "read", "write"]

REPOSITORY_RESOURCES = ("bdd", "contracts", "code", "tests")
RESOURCES = (*REPOSITORY_RESOURCES, "artifacts")
DEFAULT_LOAD = ("README.md", "AGENTS.md", "CLAUDE.md")
HUMAN = "human"
"""The name that stands for the user wherever a role's name is expected."""


class UnknownRoleError(NotFoundError):
    """The project has no role with the requested name."""


class Role(NamedTuple):
    """A role's instructions, inputs and permissions."""

    name: str
    directory: str
    text: str
    """The text of its Boss persona, followed by the instructions in AGENT.md."""
    load: tuple[str, ...]
    """The absolute paths to include in the prompt, in order. Some may not exist."""
    permissions: Mapping[str, Access]
    """The access to each of `RESOURCES`. On a branch, nothing in the repository is writable."""
    paths: Mapping[str, tuple[str, ...]]
    """The absolute paths of each of `RESOURCES`, which may not exist yet. Of nested paths, the deeper one applies."""
    watches: tuple[str, ...]
    """A subset of `RESOURCES` and "decisions"."""
    escalates_to: str
    """A role's name, or `HUMAN`."""
    providers: tuple[str, ...]
    """Provider names in order of preference. If it is empty, the context's providers apply."""
    description: str = ""

    @property
    def memory_path(self) -> str:
        """The file with the role's current notes."""
        return os.path.join(self.directory, "memory.md")

    @property
    def memory_log_path(self) -> str:
        """The append-only log of the role's answers."""
        return os.path.join(self.directory, "memory.log.md")

    def get_access(self, resource: str, *, may_write: bool) -> Access:
        """Return the access to `resource`, reduced to read-only unless the turn `may_write`."""
        access = self.permissions[resource]
        return "read" if access == "write" and not may_write else access


def list_roles(project: AskProject) -> list[str]:
    """Return the roles' names in lower case. No AGENT.md is parsed, so an invalid one does not hide the others."""
    return [
        name.lower()
        for name in list_subdirectories(project.agents_directory)
        if list_agent_files(os.path.join(project.agents_directory, name))
    ]


def find_role_directory(project: AskProject, name: str) -> str:
    """Return the directory of the role `name`, ignoring case, or raise `UnknownRoleError`."""
    for directory_name in list_subdirectories(project.agents_directory):
        directory = os.path.join(project.agents_directory, directory_name)
        if directory_name.lower() == name.lower() and list_agent_files(directory):
            return directory
    role_names = list_roles(project)
    if not role_names:
        raise UnknownRoleError(f"{project.rig.name} has no roles yet.", "Run `ask init` there.")
    hint = suggest_spelling(name, role_names) or f"Its roles are {', '.join(role_names)}. `ask init NAME` adds one."
    raise UnknownRoleError(f"{project.rig.name} has no role `{name}`.", hint)


def list_agent_files(directory: str) -> list[str]:
    """Return the sorted paths in `directory` that are named AGENT.md, ignoring case."""
    return sorted(os.path.join(directory, name) for name in os.listdir(directory) if name.lower() == "agent.md")
