"""The commands `ab rig add`, `list` and `remove`."""

from argparse import ArgumentParser, Namespace

from allbeads.errors import UsageError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Column, Screen, Span
from allbeads_federation.commands.flags import add_scope_arguments, get_scope
from allbeads_federation.graph import NO_RIGS_MESSAGE, format_age
from allbeads_federation.queries.overview import list_rigs, serialize_rig
lazy from allbeads_federation.commands.styles import format_context_tag
lazy from allbeads_federation.edits.initialization import initialize_rig
lazy from allbeads_federation.records import RigRecord, RigStatus
lazy from allbeads_federation.registry.registration import add_rig, remove_rig


def _add_registration_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a repository with a Beads store")
    parser.add_argument("--context", metavar="NAME", help="the identity it belongs to; created if it is new")
    parser.add_argument("--name", help="default: the name of its remote, else of its directory")
    parser.add_argument("--init", action="store_true", help="start a store in it if it has none")
    parser.add_argument("--prefix", help="with --init, what its ids start with; default: the rig's name")


def _run_add(host: Host, arguments: Namespace) -> RigStatus:
    if arguments.init:
        rig = initialize_rig(host, arguments.path, arguments.context, arguments.name, arguments.prefix)
    elif arguments.prefix:
        raise UsageError("--prefix is for a new store.", "Add --init, or leave it out.")
    else:
        rig = add_rig(host, arguments.path, arguments.context, arguments.name)
    return list_rigs(host, rig=rig.full_name)[0]


def _render_added(screen: Screen, rig: RigStatus) -> None:
    screen.line(format_context_tag(rig["context"], rig["name"]), f" is {rig['path']}, with {rig['beads']} beads.")


def add_rig_name_arguments(parser: ArgumentParser) -> None:
    """Add a positional rig name, and `--context`."""
    parser.add_argument("name", metavar="NAME", help="the rig, as NAME or CONTEXT/NAME")
    parser.add_argument("--context", metavar="NAME", help="the rig's context")


def _run_remove(host: Host, arguments: Namespace) -> RigRecord:
    return serialize_rig(remove_rig(host, arguments.name, arguments.context))


def _render_removed(screen: Screen, rig: RigRecord) -> None:
    rig_tag = format_context_tag(rig["context"], rig["name"])
    screen.line("Unregistered ", rig_tag, f". Nothing in {rig['path']} was changed.")


def _run_list(host: Host, arguments: Namespace) -> list[RigStatus]:
    return list_rigs(host, **get_scope(arguments))


def _format_rig_state(rig: RigStatus) -> Span:
    if rig["error"]:
        return "unreadable", "red"
    if rig["stale"]:
        return f"stale {format_age(rig['stale']['age_seconds'])}", "yellow"
    if rig["trust"] == "untrusted":
        return "untrusted", "yellow"
    return "ok", "green"


def _format_rig_row(rig: RigStatus) -> list[Span]:
    rig_tag = format_context_tag(rig["context"], rig["name"])
    return [rig_tag, str(rig["beads"]), rig["layout"] or "", _format_rig_state(rig), rig["path"]]


def _render_list(screen: Screen, rigs: list[RigStatus]) -> None:
    if not rigs:
        screen.note(NO_RIGS_MESSAGE)
    columns = [
        Column("Rig"),
        Column("Beads", is_number=True),
        Column("Store", "drop"),
        Column("State"),
        Column("Path", "wrap"),
    ]
    screen.table(columns, [_format_rig_row(rig) for rig in rigs])


@hookimpl
def ab_commands() -> list[Command]:
    """Return the commands that manage rigs."""
    return [
        Command(
            "rig add", Group.REGISTER, "Register a repository", _run_add, _render_added, _add_registration_arguments
        ),
        Command(
            "rig list",
            Group.REGISTER,
            "List the repositories and the state of their stores",
            _run_list,
            _render_list,
            add_scope_arguments,
        ),
        Command(
            "rig remove",
            Group.REGISTER,
            "Unregister a repository; its files stay",
            _run_remove,
            _render_removed,
            add_rig_name_arguments,
        ),
    ]
