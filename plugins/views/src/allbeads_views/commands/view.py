"""`ab view`: serve the browser viewer."""

from argparse import ArgumentParser, Namespace
from functools import partial

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen
from allbeads_postmaster.api import parse_port, run_in_foreground
lazy from allbeads_views.viewer.server import ViewerAddress, serve_viewer


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("ref", nargs="?", metavar="REF", help="start with the graph of this bead")
    parser.add_argument("--context", metavar="NAME", help="only this context")
    parser.add_argument("--port", type=parse_port, default=0, metavar="N", help="default: a free one")
    parser.add_argument("--no-open", action="store_true", help="print the address, and open no browser")


def _run_viewer(host: Host, arguments: Namespace) -> None:
    if arguments.context:
        host = host.for_context(arguments.context)
    serve = partial(serve_viewer, host, arguments.ref, arguments.port, not arguments.no_open)
    run_in_foreground(host.screen, serve, _render_address, as_json=arguments.json)


def _render_address(screen: Screen, address: ViewerAddress) -> None:
    screen.line("The viewer is at this address, which is also its password. Ctrl-C ends it.")
    screen.out.write(address["url"] + "\n")  # `screen.line` would wrap it, which breaks copying


@hookimpl
def ab_commands() -> list[Command]:
    """Register `ab view` and `ab relay view`."""
    summary = "Edit the graph and the board in a browser"
    command = Command("view", Group.EXPLAIN, summary, _run_viewer, _render_address, _add_arguments)
    return [command, command._replace(name="relay view", group=Group.SUPERVISE, summary="The same as `ab view`")]
