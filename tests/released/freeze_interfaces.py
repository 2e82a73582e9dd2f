"""Records the interfaces of a release. Only this module may import a release's internals: no test imports it."""

import re
from importlib.metadata import entry_points
from pathlib import Path

import allbeads
from allbeads.config.validation import settings_model
from tests.released.interfaces import MCP_COMMANDS, describe_mcp_tools, list_flags
from tests.released.python_api import describe_protocols

RELEASE_TREE = Path(allbeads.__file__).parents[3]


def list_config_keys(schema, definitions, prefix=()):
    """Yield each dotted key of a JSON schema. A table with user-chosen names gets the name `example`."""
    options = [
        definitions.get(option.get("$ref", "").rpartition("/")[2], option) for option in schema.get("anyOf", [schema])
    ]
    children = {}
    for option in options:
        children |= option.get("properties", {})
        for value_schema in (option.get("additionalProperties"), *option.get("patternProperties", {}).values()):
            if isinstance(value_schema, dict):
                children["example"] = value_schema
    if not children:
        yield ".".join(prefix)
    for name, child in children.items():
        yield from list_config_keys(child, definitions, (*prefix, name))


def describe_hooks():
    reference = (RELEASE_TREE / "docs" / "hooks.md").read_text()
    return {
        name: {"group": group, "arguments": re.findall(r"(\w+):", parameters)}
        for name, parameters, group in re.findall(r"(?s)`(ab_\w+)\((.*?)\).*?Group `(.*?)`", reference)
    }


def record_interfaces(user):
    """Return the snapshots by name."""
    user.add_rig("api")
    commands = sorted(name.replace(".", " ") for name in entry_points(group="allbeads.commands").names)
    schema = settings_model(user.host()).model_json_schema()
    return {
        "protocols": describe_protocols(),
        "commands": {command: list_flags(user, command) for command in commands},
        "mcp_tools": {
            f"{command}: {name}": tool
            for command in MCP_COMMANDS
            for name, tool in describe_mcp_tools(user, command).items()
        },
        "hooks": describe_hooks(),
        "config_keys": sorted(list_config_keys(schema, schema["$defs"])),
    }
