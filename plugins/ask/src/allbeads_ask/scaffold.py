"""Creates the missing files of a project's `agents/` and `shared/`."""

import os
from collections.abc import Sequence
from typing import TypedDict

from allbeads.errors import UsageError
from allbeads.files import replace_file
from allbeads.hooks import GROUPS
from allbeads_ask.history.change_detection import detect_changes
from allbeads_ask.roles import templates
from allbeads_ask.roles.loader import list_personas
from allbeads_ask.roles.path_detection import detect_paths
from allbeads_ask.roles.project import AskProject, validate_name
from allbeads_ask.roles.role import HUMAN, find_role_directory, list_roles

_RESERVED_NAMES = (HUMAN, "person", "user", "me", "all", "help", "personas")


class InitResult(TypedDict):
    """The result of `ask init`."""

    rig: str
    agents: str
    shared: str
    roles: list[str]
    created: list[str]
    """The portable paths of the new files."""


def initialize_project(project: AskProject, names: Sequence[str] = (), *, all_personas: bool = False) -> InitResult:
    """Create the roles `names`, and with `all_personas` one for each Boss persona. No file is overwritten.

    If that selects no role, create the standard roles, and the missing files of the existing ones.
    """
    personas = list_personas(project) if names or all_personas else {}
    requested = [*names, *personas] if all_personas else names
    role_names = [_validate_role_name(project, name) for name in requested]
    existing_roles = list_roles(project)
    if not existing_roles and not os.path.exists(project.event_log_path):
        _warn_about_unrelated_files(project)

    files = _build_common_files(project)
    directories = [project.artifacts_directory, project.decisions_directory]
    for name in role_names or dict.fromkeys([*templates.STANDARD_ROLES, *existing_roles]):
        if name in existing_roles:
            directory = find_role_directory(project, name)
        else:
            directory = os.path.join(project.agents_directory, name)
        directories += [os.path.join(directory, "inbox"), os.path.join(directory, "outbox")]
        files[os.path.join(directory, "memory.md")] = ""
        files[os.path.join(directory, "memory.log.md")] = ""
        files[os.path.join(directory, "run.sh")] = templates.RUN_SCRIPT.format(name=name)
        if name not in existing_roles:
            files[os.path.join(directory, "AGENT.md")] = templates.render_agent_file(name, personas.get(name, ""))

    for directory in (*directories, *map(os.path.dirname, files)):
        project.reject_symlinks(directory)
        os.makedirs(directory, exist_ok=True)
    missing_paths = [path for path in files if not os.path.lexists(path)]
    for path in missing_paths:
        replace_file(path, files[path].encode(), mode=0o777 if path.endswith(".sh") else 0o666, durable=False)
    detect_changes(project)  # records the baseline for later scans
    return {
        "rig": project.rig.name,
        "agents": project.agents_directory,
        "shared": project.shared_directory,
        "roles": list_roles(project),
        "created": sorted(map(project.get_portable_path, missing_paths)),
    }


def _warn_about_unrelated_files(project: AskProject) -> None:
    for directory in (project.agents_directory, project.shared_directory):
        if os.path.isdir(directory) and os.listdir(directory):
            project.host.screen.warn(
                f"{directory} already holds other files, which stay as they are. "
                "Set ASK_AGENTS_DIR and ASK_SHARED_DIR to use other directories."
            )


def _build_common_files(project: AskProject) -> dict[str, str]:
    agents = project.agents_directory
    files = {
        os.path.join(agents, ".gitignore"): templates.GITIGNORE,
        os.path.join(agents, ".gitattributes"): templates.GITATTRIBUTES.format(pattern="memory.log.md"),
        os.path.join(project.messages_directory, ".gitattributes"): templates.GITATTRIBUTES.format(pattern="*.jsonl"),
        project.event_log_path: "",
    }
    path_config = os.path.join(agents, "paths.yaml")
    if not os.path.lexists(path_config):
        files[path_config] = templates.render_path_config(detect_paths(project))
    return files


def _validate_role_name(project: AskProject, name: str) -> str:
    role_name = validate_name(name, "role").lower()
    commands = project.host.plugins.list_entries(GROUPS["ab_commands"])
    subcommands = {command.name.split(".")[1] for command in commands if command.name.startswith("ask.")}
    if role_name in subcommands or role_name in _RESERVED_NAMES:
        raise UsageError(f"`{name}` is reserved by `ask`, so it can't name a role.", "Choose another name.")
    return role_name
