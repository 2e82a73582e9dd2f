"""The `ab plugins new` command."""

from argparse import ArgumentParser, Namespace

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen
from allbeads_setup.scaffold.kinds import PLUGIN_KINDS
lazy from allbeads_setup.scaffold.generator import GeneratedPlugin, generate_plugin


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="such as no-fixme; the package is allbeads-NAME")
    kinds = f"one of {', '.join(PLUGIN_KINDS)} (default: command)"
    parser.add_argument(
        "--kind", metavar="KIND", type=str.lower, choices=[*PLUGIN_KINDS], default="command", help=kinds
    )
    parser.add_argument("--dir", metavar="DIR", help="a new or empty directory (default: allbeads-NAME)")


def _run_new(host: Host, arguments: Namespace) -> GeneratedPlugin:
    return generate_plugin(host, arguments.name, arguments.kind, arguments.dir)


def _render_new(screen: Screen, plugin: GeneratedPlugin) -> None:
    screen.line("Made ", (plugin["path"], "bold"), f". {PLUGIN_KINDS[plugin['kind']].description}.")
    screen.line("Install it and run its tests:")
    for step in plugin["next"]:
        screen.line("  ", (step, "cyan"))


@hookimpl
def ab_commands() -> list[Command]:
    """Return the `plugins new` command."""
    return [
        Command(
            "plugins new",
            Group.SET_UP,
            "Start a plugin, with an example and its tests",
            _run_new,
            _render_new,
            _add_arguments,
        )
    ]
