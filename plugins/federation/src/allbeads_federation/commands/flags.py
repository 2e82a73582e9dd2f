"""The arguments that several commands share. Their names follow bd's."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from allbeads.cli.arguments import CommaListAction, parse_count
from allbeads.errors import UsageError
lazy from allbeads_federation.queries.filters import DEFAULT_LIMIT, Filter
lazy from allbeads_federation.records import RigScope


def add_scope_arguments(parser: ArgumentParser) -> None:
    """Add `--context` and `--rig`."""
    parser.add_argument("--context", metavar="NAME", help="only this context")
    parser.add_argument("--rig", metavar="NAME", help="only this rig")


def add_ref_argument(parser: ArgumentParser) -> None:
    """Add one positional REF, and the scope flags."""
    parser.add_argument("ref", metavar="REF", help="an id, or bead://RIG/ID")
    add_scope_arguments(parser)


def add_refs_argument(parser: ArgumentParser) -> None:
    """Add one or more positional REFs, and the scope flags."""
    parser.add_argument("refs", metavar="REF", nargs="+", help="an id, or bead://RIG/ID")
    add_scope_arguments(parser)


def add_actor_argument(parser: ArgumentParser) -> None:
    """Add `--actor`."""
    parser.add_argument("--actor", metavar="NAME", help="who is acting; default BEADS_ACTOR, else the git author")


def get_scope(arguments: Namespace) -> RigScope:
    """Return the values of `--context` and `--rig`, as keyword arguments for a query."""
    return {"context": arguments.context, "rig": arguments.rig}


def parse_priority(text: str) -> int:
    """Parse "0" to "4", or "P0" to "P4"."""
    digit = text.strip().lower().removeprefix("p")
    if digit not in ("0", "1", "2", "3", "4"):
        raise ArgumentTypeError(f"`{text}` is not a priority; use 0 (highest) to 4, or P0 to P4")
    return int(digit)


def add_filter_arguments(parser: ArgumentParser, *, include_status: bool = True) -> None:
    """Add the flags that `get_filter` reads."""
    add_scope_arguments(parser)
    if include_status:
        parser.add_argument("-s", "--status", action=CommaListAction, help="any of these statuses")
    parser.add_argument("-p", "--priority", action=CommaListAction, metavar="0-4", help="any of these priorities")
    parser.add_argument("-t", "--type", action=CommaListAction, help="any of these types")
    parser.add_argument("-l", "--label", action=CommaListAction, help="all of these labels")
    parser.add_argument("--label-any", action=CommaListAction, metavar="LABEL", help="any of these labels")
    parser.add_argument("-a", "--assignee", metavar="NAME", help="assigned to this user or agent")
    parser.add_argument(
        "-u",
        "--unassigned",
        "--no-assignee",
        dest="assignee",
        action="store_const",
        const="",
        help="assigned to nobody",
    )
    parser.add_argument("--parent", metavar="REF", help="children of this bead")
    parser.add_argument(
        "-n", "--limit", type=parse_count, default=DEFAULT_LIMIT, metavar="N", help="at most N (default 50, 0 for all)"
    )


def get_filter(arguments: Namespace) -> Filter:
    """Build a filter from the flags of `add_filter_arguments`."""
    try:
        priorities = [parse_priority(text) for text in arguments.priority or ()]
    except ArgumentTypeError as error:
        raise UsageError(f"Argument -p/--priority: {error}.") from None
    return Filter(
        context=arguments.context,
        rig=arguments.rig,
        statuses=[status for status in getattr(arguments, "status", None) or () if status != "all"],
        priorities=priorities,
        types=arguments.type or (),
        labels=arguments.label or (),
        any_labels=arguments.label_any or (),
        assignee=arguments.assignee,
        parent=arguments.parent,
        limit=arguments.limit,
    )
