"""The commands, flags, settings, files and headings that the documentation refers to exist."""

import os
import re
import tomllib
from urllib.parse import unquote, urlsplit

import pytest

from allbeads.cli.arguments import CommandParser
from allbeads.config.validation import validate_config
from tests.docs.pages import (
    PAGES,
    ROOT,
    find_anchors,
    find_fenced_blocks,
    find_inline_code,
    find_links,
    load_commands,
    resolve_command,
)

FLAGS = {name: set(CommandParser(command).flags) for name, command in load_commands().items()}
EXTERNAL_FLAGS = {
    "--trust",
    "--dangerously-bypass-hook-trust",
    "--no-cache-dir",
    "--cov",
    "--constraints",
    "--overrides",
}
EXAMPLE_PLUGIN_COMMANDS = {"ab dep audit"}


def find_code_references(page):
    """Return inline code, code quoted in shell comments, and shell lines that have optional arguments."""
    lines = [line for block in find_fenced_blocks(page, "", "sh", "console") for line in block.content.splitlines()]
    quoted = [code for line in lines for code in re.findall("`([^`]+)`", line.partition(" # ")[2])]
    return [*find_inline_code(page), *quoted, *(line.partition(" # ")[0] for line in lines if " [-" in line)]


def extract_flags(code):
    return re.findall(r"(?<![^\s\[|])--?[a-z][\w-]*", re.sub(r"\"[^\"]*\"|'[^']*'| -- .*", "", code))


def find_invalid_references(code):
    argv = code.split()
    if argv[0] != "ask":
        argv = argv[1:]
    if len(argv) > 1 and "|" in argv[1] and argv[1].islower():
        return [
            error
            for subcommand in argv[1].split("|")
            for error in find_invalid_references(" ".join(["ab", argv[0], subcommand, *argv[2:]]))
        ]
    command, remaining = resolve_command(argv)
    if command is None:
        command_prefix = " ".join(argument for argument in argv[:2] if re.fullmatch("[a-z][a-z-]*", argument))
        return [] if any(f"{name} ".startswith(f"{command_prefix} ".lstrip()) for name in FLAGS) else [code]
    has_positionals = any(not action.option_strings for action in CommandParser(command).actions)
    if remaining and re.fullmatch("[a-z]+", remaining[0]) and not has_positionals:
        return [code]
    return [f"{code}: {flag}" for flag in extract_flags(code) if flag not in FLAGS[command.name]]


def test_invalid_command_subcommand_or_flag_is_detected():
    assert all(
        map(find_invalid_references, ["ab raedy", "ab mail post", "ab sheriff go", "ab list --nope", "ab rig add|drop"])
    )


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_flags_in_inline_code_exist(page):
    calls = [
        code
        for code in find_code_references(page)
        if re.match("(ab|allbeads|ask) ", code) and code not in EXAMPLE_PLUGIN_COMMANDS
    ]
    assert [error for code in calls for error in find_invalid_references(code)] == []
    standalone_flags = {
        flag for code in find_code_references(page) if code.startswith("--") for flag in extract_flags(code)
    }
    assert standalone_flags - EXTERNAL_FLAGS - {"--version"}.union(*FLAGS.values()) == set()


@pytest.mark.parametrize("page", [page for page in PAGES if find_fenced_blocks(page, "toml")])
def test_toml_blocks_are_valid_configs(page, user):
    for block in find_fenced_blocks(page, "toml"):
        if {"project", "build-system", "tool", "mcp_servers"}.isdisjoint(tomllib.loads(block.content)):
            _, unknown_keys = validate_config(user.host(), block.content)
            assert unknown_keys == [], block.content


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_and_anchors_resolve(page):
    for link in map(urlsplit, find_links(page)):
        if not link.scheme:
            target = os.path.normpath(os.path.join(os.path.dirname(page), unquote(link.path))) if link.path else page
            assert (ROOT / target).exists(), link.geturl()
            assert not link.fragment or link.fragment in find_anchors(target), link.geturl()
