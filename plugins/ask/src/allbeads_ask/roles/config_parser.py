"""Parsers for AGENT.md and paths.yaml."""

import os
import re
from typing import NamedTuple

from yaml import Node

from allbeads.errors import ConfigError
from allbeads.files import read_text
from allbeads.model import NAME_PATTERN
from allbeads.paths import is_within
from allbeads_ask.roles.project import AskProject
from allbeads_ask.roles.role import DEFAULT_LOAD, HUMAN, REPOSITORY_RESOURCES, RESOURCES, Access
from allbeads_ask.roles.yaml_reader import YamlReader

_AGENT_KEYS = ("name", "description", "persona", "load", "permissions", "watches", "escalates_to", "providers")
_ACCESS_BY_SPELLING: frozendict[str, Access] = frozendict(
    {
        **dict.fromkeys(("rw", "readwrite", "readandwrite", "w", "write"), "write"),
        **dict.fromkeys(("r", "ro", "read", "readonly"), "read"),
        **dict.fromkeys(("", "none", "no", "na"), "none"),
    }
)
_FRONT_MATTER_DELIMITER = re.compile(r"(?m)^[ \t]*-{3,}[ \t]*$")
_PERMISSIONS_BLOCK = re.compile(
    r"(?im)^[ \t]*permissions[ \t]*:\s*+(?:#.*+\s*+)*+\{?\s*+(?:" + "|".join(RESOURCES) + r")[ \t]*:"
)


class AgentFile(NamedTuple):
    """The contents of an AGENT.md. `Role` describes the fields."""

    text: str
    description: str
    persona: str
    load: tuple[str, ...]
    permissions: dict[str, Access]
    watches: tuple[str, ...]
    escalates_to: str
    providers: tuple[str, ...]


def read_agent_file(project: AskProject, path: str) -> AgentFile:
    """Parse the AGENT.md at `path`, or raise a `ConfigError` that names the invalid line."""
    reader, text = _split_front_matter(path, _read_config_text(path))
    settings = reader.read_settings(_AGENT_KEYS)
    escalates_to = _parse_name(reader, settings.get("escalates_to")).lower()
    return AgentFile(
        text=text.strip(),
        description=reader.read_scalar(settings["description"]) if "description" in settings else "",
        persona=_parse_name(reader, settings.get("persona")),
        load=_parse_paths(project, reader, settings["load"]) if "load" in settings else _get_default_load(project),
        permissions=_parse_permissions(reader, settings.get("permissions")),
        watches=_parse_watches(reader, settings["watches"]) if "watches" in settings else (),
        escalates_to=HUMAN if escalates_to in ("", "person", "user", "me") else escalates_to,
        providers=tuple(reader.read_list(settings.get("providers"))),
    )


def read_path_config(project: AskProject) -> dict[str, tuple[str, ...]]:
    """Parse paths.yaml, and return the absolute paths of each of `REPOSITORY_RESOURCES`."""
    config_path = os.path.join(project.agents_directory, "paths.yaml")
    if not os.path.exists(config_path):
        raise ConfigError(f"{config_path} is missing.", "Run `ask init`, which writes it and overwrites nothing.")
    reader = YamlReader(config_path, _read_config_text(config_path))
    # In this file, `shared` means the repository's directory of that name, even if ASK_SHARED_DIR is set.
    repository = project.with_root(project.rig.path)
    paths: dict[str, tuple[str, ...]] = dict.fromkeys(REPOSITORY_RESOURCES, ())
    resource_by_path: dict[str, str] = {}
    for resource, node in reader.read_settings(REPOSITORY_RESOURCES).items():
        paths[resource] = _parse_paths(repository, reader, node)
        for path in paths[resource]:
            first_resource = resource_by_path.setdefault(os.path.realpath(path), resource)
            if first_resource != resource:
                problem = f"`{project.get_portable_path(path)}` is also listed for {first_resource}"
                raise reader.build_error(node, problem, "List it once.")
    return paths


def _read_config_text(path: str) -> str:
    text = read_text(path)
    if not text.strip():
        raise ConfigError(f"{path} is empty.", "Restore it, or remove it and run `ask init`.")
    return re.sub("\r\n?", "\n", text)


def _split_front_matter(path: str, text: str) -> tuple[YamlReader, str]:
    """Return the front matter and the body. Permissions in the body are an error, since they would have no effect."""
    opening = _FRONT_MATTER_DELIMITER.search(text)
    if opening is None or text[: opening.start()].strip():
        if permissions := _PERMISSIONS_BLOCK.search(text):
            line_number = text.count("\n", 0, permissions.start()) + 1
            raise ConfigError(
                f"{path}, line {line_number}: these settings are outside the front matter.",
                "Put them at the very top of the file, between two `---` lines.",
            )
        return YamlReader(path, ""), text
    line_number = text.count("\n", 0, opening.start()) + 1
    closing = _FRONT_MATTER_DELIMITER.search(text, opening.end())
    if closing is None:
        raise ConfigError(
            f"{path}, line {line_number}: the front matter never ends.", "Add a `---` line after the settings."
        )
    return YamlReader(path, text[opening.end() : closing.start()], line_number), text[closing.end() :]


def _parse_permissions(reader: YamlReader, node: Node | None) -> dict[str, Access]:
    nodes = reader.read_mapping(node, (*RESOURCES, "memory"))
    memory_node = nodes.pop("memory", None)
    if memory_node and reader.read_scalar(memory_node).lower() != "own":
        problem = "a role can access only its own memory"
        raise reader.build_error(memory_node, problem, "Write `own`, or remove the line.")
    return {resource: _parse_access(reader, nodes[resource]) if resource in nodes else "none" for resource in RESOURCES}


def _parse_access(reader: YamlReader, node: Node) -> Access:
    value = reader.read_scalar(node)
    access = _ACCESS_BY_SPELLING.get(re.sub("[-\u2013\u2014\u2212 /+&,_]", "", value.lower()))
    if access is None:
        raise reader.build_error(node, f"`{value}` is not a permission", "Write `R`, `R/W` or `none`.")
    return access


def _parse_watches(reader: YamlReader, node: Node) -> tuple[str, ...]:
    return tuple(reader.validate_choice(node, value, (*RESOURCES, "decisions")) for value in reader.read_list(node))


def _parse_name(reader: YamlReader, node: Node | None) -> str:
    names = reader.read_list(node)
    if node is None or not names:
        return ""
    if len(names) > 1 or not re.fullmatch(NAME_PATTERN, names[0]):
        raise reader.build_error(node, "one name is expected", "Give a single name, with no spaces.")
    return names[0]


def _parse_paths(project: AskProject, reader: YamlReader, node: Node) -> tuple[str, ...]:
    paths = []
    for value in reader.read_list(node):
        if re.search("[\0-\x1f\x85\u2028\u2029]", value):
            problem = "between double quotes, a backslash starts an escape"
            raise reader.build_error(node, problem, "Write the path with /.")
        if re.search("[*?]", value):
            raise reader.build_error(node, f"`{value}` is a pattern", "Name a file or a directory.")
        path = project.resolve_portable_path(os.path.normpath(value.replace("\\", "/")))
        if os.path.isabs(value) or re.match(r"~|[A-Za-z]:[\\/]", value) or not _is_in_project(project, path):
            hint = "Give a path relative to the repository root."
            raise reader.build_error(node, f"`{value}` is outside the repository", hint)
        paths.append(path)
    return tuple(dict.fromkeys(paths))


def _get_default_load(project: AskProject) -> tuple[str, ...]:
    return tuple(path for path in map(project.resolve_portable_path, DEFAULT_LOAD) if _is_in_project(project, path))


def _is_in_project(project: AskProject, path: str) -> bool:
    """Test the real path. `.git` counts as outside, because it can hold tokens and its hooks run unconfined."""
    real_path = os.path.realpath(path)
    if is_within(real_path, os.path.realpath(os.path.join(project.rig.path, ".git"))):
        return False
    roots = (project.rig.path, project.agents_directory, project.shared_directory)
    return is_within(real_path, *map(os.path.realpath, roots))
