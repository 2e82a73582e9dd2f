"""The command list of `ab --help`, and the errors for unknown commands."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import TypedDict

from allbeads.errors import AbError, PluginError, UsageError, suggest_spelling
from allbeads.hooks import GROUPS
from allbeads.host import Host
from allbeads.plugins.entries import EXTRAS_GROUP, Entry
from allbeads.protocols.commands import Group
from allbeads.screen import Screen

_BROKEN_GROUP = "Failed to load (see `ab plugins list`)"
_DISABLED_GROUP = "Disabled"
_MISSING_GROUP = "Not installed"


class CommandSummary(TypedDict):
    """One line of `ab --help`."""

    name: str
    group: str
    summary: str


def list_commands(host: Host, first_word: str = "") -> list[CommandSummary]:
    """Return the commands that start with `first_word`, or all if it is empty, sorted by group and name."""
    descriptions: dict[str, tuple[str, str]] = {}
    for entry in host.plugins.list_entries(GROUPS["ab_commands"]):
        if first_word in ("", entry.name.partition(".")[0]):
            try:
                command = host.plugins.load_command(entry)
                descriptions[command.name] = command.group, command.summary
            except PluginError:
                descriptions[_get_command_name(entry)] = _BROKEN_GROUP, entry.distribution
    for entry in host.plugins.list_disabled_entries(GROUPS["ab_commands"]):
        if first_word in ("", entry.name.partition(".")[0]):
            enable_command = f"ab plugins enable {host.plugins.switches.find_cause(entry)}"
            descriptions.setdefault(_get_command_name(entry), (_DISABLED_GROUP, enable_command))
    if not first_word:
        for entry in host.plugins.list_entries(EXTRAS_GROUP):
            descriptions.setdefault(_get_command_name(entry), (_MISSING_GROUP, _format_install_command(entry.target)))

    standard_groups = [heading for name, heading in vars(Group).items() if name.isupper()]
    unavailable_groups = [_DISABLED_GROUP, _MISSING_GROUP, _BROKEN_GROUP]
    custom_groups = sorted({group for group, _ in descriptions.values()} - {*standard_groups, *unavailable_groups})
    order = [*standard_groups, *custom_groups, *unavailable_groups]
    commands = [CommandSummary(name=name, group=group, summary=text) for name, (group, text) in descriptions.items()]
    return sorted(commands, key=lambda command: (order.index(command["group"]), command["name"].split()))


def render_overview(screen: Screen, commands: list[CommandSummary]) -> None:
    """Print the result of `list_commands` under its group headings."""
    screen.line(("Usage: ", "bold"), "ab COMMAND [--json] [--help]")
    width = max(len(command["name"]) for command in commands) + 2
    for group, members in groupby(commands, lambda command: command["group"]):
        screen.line()
        screen.line((group, "bold"))
        for command in members:
            screen.line("  ", (command["name"].ljust(width), "cyan"), command["summary"])


def format_subcommands(host: Host, entry_name: str) -> str:
    """Return the help section that lists the subcommands of a command such as `ab config`, or "" if it has none."""
    lines = []
    for name, entry in _find_subcommands(host, entry_name).items():
        with suppress(PluginError):
            lines.append(f"  {name:<12}{host.plugins.load_command(entry).summary}\n")
    return "".join(["\nverbs, each with its own --help:\n", *lines]) if lines else ""


def suggest_subcommand(host: Host, entry_name: str, args: Sequence[str]) -> str:
    """Return a spelling hint if the command's first positional argument resembles a subcommand, or else ""."""
    parent = entry_name.split(".")
    if len(args) <= len(parent):
        return ""
    suggestion = suggest_spelling(args[len(parent)], _find_subcommands(host, entry_name))
    return suggestion.replace("`", f"`{' '.join(parent)} ", 1)


def build_unknown_command_error(host: Host, args: Sequence[str]) -> AbError:
    """Return an error that names the missing extra or the most similar command."""
    names = [_get_command_name(entry) for entry in host.plugins.list_entries(GROUPS["ab_commands"])]
    first_words = {name.partition(" ")[0] for name in names}
    requested = " ".join(args[:2] if args[0] in first_words else args[:1])
    for entry in host.plugins.list_entries(EXTRAS_GROUP):
        if f"{_get_command_name(entry)} ".startswith(f"{requested} "):
            return build_missing_extra_error(requested, entry.target)
    hint = suggest_spelling(requested, [*names, *first_words - {args[0]}]) or "`ab --help` lists the commands."
    return UsageError(f"There is no command `{requested}`.", hint)


def build_missing_extra_error(command: str, extra: str) -> PluginError:
    """Return the error for a `command` that requires `allbeads[extra]`."""
    message = f"`ab {command}` is part of allbeads[{extra}], which is not installed."
    return PluginError(message, f"In your clone of AllBeads, run: {_format_install_command(extra)}")


def _get_command_name(entry: Entry) -> str:
    return entry.name.replace(".", " ")


def _find_subcommands(host: Host, entry_name: str) -> dict[str, Entry]:
    entries = host.plugins.list_entries(GROUPS["ab_commands"])
    return {entry.name.rpartition(".")[2]: entry for entry in entries if entry.name.rpartition(".")[0] == entry_name}


def _format_install_command(extra: str) -> str:
    return f'pip install ".[{extra}]"'
