"""The commands `ab dep add` and `ab dep remove`."""

from argparse import ArgumentParser, Namespace

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen
from allbeads_federation.commands.field_flags import get_caller
from allbeads_federation.commands.flags import add_actor_argument, add_ref_argument
from allbeads_federation.edits.edges import add_edge, remove_edge
lazy from allbeads_federation.records import EdgeChange

_RELATION_PHRASES = frozendict({"blocks": "waits for", "parent-child": "is a child of"})


def _add_endpoint_arguments(parser: ArgumentParser) -> None:
    add_ref_argument(parser)
    parser.add_argument("target", metavar="TARGET", help="the REF that it depends on, or external:RIG:CAPABILITY")
    add_actor_argument(parser)


def _add_creation_arguments(parser: ArgumentParser) -> None:
    _add_endpoint_arguments(parser)
    parser.add_argument("-t", "--type", default="blocks", help="blocks (default), parent-child, related, …")


def _run_add(host: Host, arguments: Namespace) -> EdgeChange:
    return add_edge(host, arguments.ref, arguments.target, arguments.type, get_caller(arguments))


def _run_remove(host: Host, arguments: Namespace) -> EdgeChange:
    return remove_edge(host, arguments.ref, arguments.target, get_caller(arguments))


def _render_edge(screen: Screen, edge: EdgeChange) -> None:
    relation = _RELATION_PHRASES.get(edge["type"], f"is `{edge['type']}` to")
    screen.line(f"{edge['status'].capitalize()}: ", (edge["from"], "cyan"), f" {relation} ", (edge["to"], "cyan"))
    if edge["private"] and edge["status"] != "removed":
        screen.line("It joins two contexts, so it is stored on this machine and in neither repository.")


@hookimpl
def ab_commands() -> list[Command]:
    """Return the commands that change edges."""
    return [
        Command(
            "dep add",
            Group.CHANGE,
            "Make a bead wait for another, in any rig",
            _run_add,
            _render_edge,
            _add_creation_arguments,
        ),
        Command("dep remove", Group.CHANGE, "Remove an edge", _run_remove, _render_edge, _add_endpoint_arguments),
    ]
