"""`ab plugins list`, `show`, `enable`, `disable` and `waive`."""

from argparse import ArgumentParser, Namespace
from contextlib import suppress
from itertools import groupby

from allbeads.errors import AbError
from allbeads.hooks import hookimpl
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Column, Screen
lazy from allbeads.host import Host
lazy from allbeads.plugins.activation import (
    ActivationResult,
    WaiverResult,
    disable_plugins,
    enable_plugins,
    waive_missing_guards,
)
lazy from allbeads.plugins.guards import record_guards
lazy from allbeads.plugins.inventory import PluginDetails, PluginSummary, list_plugins, show_plugin

_NAME_HELP = "a name from `ab plugins list`"


def _run_list(host: Host, _: Namespace) -> list[PluginSummary]:
    with suppress(AbError):  # listed as the kernel's error
        record_guards(host)
    return list_plugins(host)


def _run_show(host: Host, arguments: Namespace) -> PluginDetails:
    with suppress(AbError):  # listed as the kernel's error
        record_guards(host)
    return show_plugin(host, arguments.name)


def _render_list(screen: Screen, plugins: list[PluginSummary]) -> None:
    screen.table(
        [Column("Plugin"), Column("Distribution"), Column("Version"), Column("Hooks", overflow="wrap")],
        [[plugin["name"], plugin["distribution"], plugin["version"], _format_hooks(plugin)] for plugin in plugins],
    )
    _render_components(screen, plugins)
    for plugin in plugins:
        _render_errors(screen, plugin)


def _format_hooks(plugin: PluginSummary) -> str:
    if not plugin["installed"]:
        return "(missing)"
    return " ".join(plugin["hooks"]) if plugin["enabled"] else "(disabled)"


def _render_components(screen: Screen, plugins: list[PluginSummary]) -> None:
    rows = [
        [f"{kind}:{component['name']}", plugin["name"], "enabled" if component["enabled"] else "disabled"]
        for plugin in plugins
        for kind, components in (("provider", plugin["providers"]), ("phase", plugin["phases"]))
        for component in components
    ]
    if rows:
        screen.line()
        screen.table([Column("Provider or phase"), Column("Plugin"), Column("State")], sorted(rows))


def _render_errors(screen: Screen, plugin: PluginSummary) -> None:
    for message in (plugin["error"] or "").splitlines():
        screen.line((message, "red"))
    if plugin["hint"]:
        screen.line(plugin["hint"])


def _render_details(screen: Screen, plugin: PluginDetails) -> None:
    state = "enabled" if plugin["enabled"] else "disabled"
    api = " and ".join(plugin["api"])
    screen.line((plugin["name"], "bold"), f"  {plugin['distribution']} {plugin['version']}, for API {api}, {state}")
    if plugin["summary"]:
        screen.line(plugin["summary"])
    if plugin["needed_by"]:
        screen.line(f"Needed by {', '.join(plugin['needed_by'])}.")
    by_hook = groupby(plugin["provides"], lambda entry_point: entry_point["hook"])
    rows = [[hook, " ".join(entry_point["name"] for entry_point in entry_points)] for hook, entry_points in by_hook]
    screen.table([Column("Hook"), Column("Entry points", overflow="wrap")], rows)
    _render_components(screen, [plugin])
    _render_errors(screen, plugin)


def _render_activation(screen: Screen, results: list[ActivationResult]) -> None:
    for result in results:
        waived = f" Waived: {', '.join(result['waived'])}." if result["waived"] else ""
        screen.line(f"{result['name']} is {'enabled' if result['enabled'] else 'disabled'}.", (waived, "yellow"))


def _render_waivers(screen: Screen, results: list[WaiverResult]) -> None:
    for result in results:
        screen.line((f"Runs continue without {', '.join(result['waived'])} of {result['name']}.", "yellow"))


def _add_names(parser: ArgumentParser) -> None:
    parser.add_argument("names", metavar="NAME", nargs="+", help=_NAME_HELP)


def _add_disable_arguments(parser: ArgumentParser) -> None:
    _add_names(parser)
    parser.add_argument("--waive-guards", action="store_true", help="let agents work without its gates and overseers")


@hookimpl
def ab_commands() -> list[Command]:
    """Return the `ab plugins` commands."""
    return [
        Command(
            "plugins list",
            Group.SET_UP,
            "Show the installed plugins, their hooks and any errors",
            _run_list,
            _render_list,
        ),
        Command(
            "plugins show",
            Group.SET_UP,
            "Show what one plugin adds, and what needs it",
            _run_show,
            _render_details,
            lambda parser: parser.add_argument("name", metavar="NAME", help=_NAME_HELP),
        ),
        Command(
            "plugins enable",
            Group.SET_UP,
            "Enable a disabled plugin, provider or phase",
            lambda host, arguments: enable_plugins(host, arguments.names),
            _render_activation,
            _add_names,
        ),
        Command(
            "plugins disable",
            Group.SET_UP,
            "Disable a plugin, provider or phase; keep its settings",
            lambda host, arguments: disable_plugins(host, arguments.names, waive_guards=arguments.waive_guards),
            _render_activation,
            _add_disable_arguments,
        ),
        Command(
            "plugins waive",
            Group.SET_UP,
            "Allow runs without a plugin's missing gate or overseer",
            lambda host, arguments: waive_missing_guards(host, arguments.names),
            _render_waivers,
            _add_names,
        ),
    ]
