"""Loads a role from its AGENT.md, the project's paths.yaml and the Boss's personas."""

import os

from allbeads.errors import AbError, ConfigError, suggest_spelling
from allbeads_ask.roles.project import AskProject
from allbeads_ask.roles.role import REPOSITORY_RESOURCES, Role, find_role_directory, list_agent_files
lazy from allbeads_ask.roles.config_parser import read_agent_file, read_path_config
lazy from allbeads_boss.api import PERSONAS_DIRECTORY, read_persona, resolve_boss_rig


def load_role(project: AskProject, name: str) -> Role:
    """Load the role `name`.

    Raises:
        UnknownRoleError: The project has no such role.
        ConfigError: AGENT.md or paths.yaml is invalid.
        AbError: The rig is not trusted.
    """
    directory = find_role_directory(project, name)
    if project.rig.trust == "untrusted":
        raise AbError(
            f"{project.rig.name} is not trusted, so its roles can't be used.",
            f"Review its agents/ directory, then run `ab rig trust {project.rig.name}`.",
        )
    path = list_agent_files(directory)[0]
    config = read_agent_file(project, path)
    permissions = dict(config.permissions)
    if project.branch:
        for resource in REPOSITORY_RESOURCES:
            if permissions[resource] == "write":
                permissions[resource] = "read"
    text = config.text
    if config.persona:
        text = f"{_load_persona(project, config.persona, path)}\n\n{text}".strip()
    return Role(
        name=name.lower(),
        directory=directory,
        text=text,
        load=config.load,
        permissions=permissions,
        paths=read_path_config(project) | {"artifacts": (project.artifacts_directory,)},
        watches=config.watches,
        escalates_to=config.escalates_to,
        providers=config.providers,
        description=config.description,
    )


def list_personas(project: AskProject) -> dict[str, str]:
    """Return the names of the Boss's personas, keyed by their lower-case form."""
    boss_directory = _find_boss_directory(project)
    if boss_directory is None:
        return {}
    directory = os.path.join(boss_directory, PERSONAS_DIRECTORY)
    if not os.path.isdir(directory):
        return {}
    names = sorted(name.removesuffix(".md") for name in os.listdir(directory) if name.endswith(".md"))
    return {name.lower(): name for name in names}


def _load_persona(project: AskProject, name: str, agent_file_path: str) -> str:
    personas = list_personas(project)
    boss_directory = _find_boss_directory(project)
    if boss_directory and name.lower() in personas:
        text = read_persona(boss_directory, personas[name.lower()])
        if text is not None:
            return text.strip()
    raise ConfigError(
        f"{agent_file_path} names the persona `{name}`, which no Boss of `{project.rig.context}` has.",
        suggest_spelling(name, personas) or f"Add agents/personas/{name}.md to the Boss, or remove the `persona` line.",
    )


def _find_boss_directory(project: AskProject) -> str | None:
    context = project.host.contexts.get(project.rig.context)
    if context is None or not context.settings["boss"]:
        return None
    return resolve_boss_rig(project.host, context).rig.path
