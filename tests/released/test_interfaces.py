"""The released commands, flags, MCP tools, hooks and config keys still exist. Additions are allowed."""

import pytest

from tests.released.interfaces import MCP_COMMANDS, describe_mcp_tools, install_plugin, list_flags, load_snapshot

HOOK_TEMPLATE = """
from allbeads.hooks import hookimpl
from allbeads.protocols.commands import Command, Group

@hookimpl
def {name}({arguments}):
    return {result}
"""


def test_commands_keep_flags(user):
    missing = {
        command: set(flags) - set(list_flags(user, command)) for command, flags in load_snapshot("commands").items()
    }
    assert {command: flags for command, flags in missing.items() if flags} == {}


@pytest.mark.parametrize("command", MCP_COMMANDS)
def test_mcp_tools_keep_parameters(user, command):
    user.add_rig("api")
    actual = describe_mcp_tools(user, command)
    prefix = f"{command}: "
    expected = {
        key.removeprefix(prefix): tool for key, tool in load_snapshot("mcp_tools").items() if key.startswith(prefix)
    }
    assert expected
    assert expected.keys() <= actual.keys()
    for name, tool in expected.items():
        assert set(actual[name]["required"]) <= set(tool["required"]), name
        for parameter, types in tool["parameters"].items():
            assert set(types) <= set(actual[name]["parameters"].get(parameter, [])), f"{name}({parameter})"


def test_hooks_keep_groups_and_arguments(user, tmp_path):
    """A plugin for each hook loads from the released group and takes every released argument."""
    results = {"ab_open_store": "None", "ab_commands": "[Command('example', Group.FIND, 'Summary', print, print)]"}
    expected = {}
    for name, hook in load_snapshot("hooks").items():
        plugin_name = "example" if name == "ab_commands" else name.replace("_", "")
        source = HOOK_TEMPLATE.format(name=name, arguments=", ".join(hook["arguments"]), result=results.get(name, "[]"))
        install_plugin(tmp_path / "site", plugin_name, source, [hook["group"]])
        expected[plugin_name] = ([name], None)
    user.env["PYTHONPATH"] = str(tmp_path / "site")
    actual = {row["name"]: (row["hooks"], row["error"]) for row in user.spawn("plugins", "list", "--json").json}
    assert {name: actual.get(name) for name in expected} == expected


def test_config_keys_are_known(user):
    user.write_config("[contexts.example]\n")

    def is_known(key):
        return user.run("config", "get", key, "--json").code != 2

    assert not is_known("contexts.example.mail.unknown_key")
    assert [key for key in load_snapshot("config_keys") if not is_known(key)] == []
