"""The commands `ab ready`, `list`, `blocked`, `children` and `search`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen
from allbeads_federation.commands.flags import add_filter_arguments, add_ref_argument, get_filter, get_scope
from allbeads_federation.graph import NO_RIGS_MESSAGE
from allbeads_federation.queries.filters import SORT_ORDERS, Filter
from allbeads_federation.queries.lists import list_beads, list_blocked_beads, ready
from allbeads_federation.registry.fleet import Fleet
lazy from allbeads.records import FederatedBeadRecord
lazy from allbeads_federation.commands.styles import render_bead_table
lazy from allbeads_federation.edits.beads import claim_next_bead
lazy from allbeads_federation.queries.detail import get_bead
lazy from allbeads_federation.queries.search import search_beads


def _fetch_page(
    host: Host, arguments: Namespace, fetch: Callable[[Filter], list[FederatedBeadRecord]]
) -> list[FederatedBeadRecord]:
    """Return the beads that the filter flags select, and print a footnote if the list is truncated or misleading."""
    bead_filter = get_filter(arguments)
    limit = bead_filter.limit
    beads = fetch(bead_filter._replace(limit=limit + 1 if limit else 0))  # the extra bead reveals truncation
    if 0 < limit < len(beads):
        host.screen.footnote(f"Showing the first {limit}. Use --limit 0 for all.")
    if not beads and not Fleet(host).visible_rigs:
        if any(context.settings.get("boss") for context in host.contexts.values()):
            host.screen.footnote("No rig is here yet. `ab sheriff once` fetches your Boss's.")
        else:
            host.screen.footnote(NO_RIGS_MESSAGE)
    elif not arguments.json and (directory := Fleet(host).unregistered_repository):
        host.screen.footnote(f"{directory} has beads, but is not a rig here. `ab rig add . --context NAME` adds it.")
    return beads[: limit or None]


def _render_beads(
    screen: Screen,
    beads: list[FederatedBeadRecord],
    *,
    empty_message: str = "No beads match.",
    show_status: bool = True,
) -> None:
    if beads:
        render_bead_table(screen, beads, show_status=show_status)
    else:
        screen.note(empty_message)


def _add_ready_arguments(parser: ArgumentParser) -> None:
    add_filter_arguments(parser, include_status=False)
    parser.add_argument("--claimable", action="store_true", help="only unassigned beads that have no children")
    parser.add_argument("--claim", action="store_true", help="take the best claimable bead, and list only that")
    parser.add_argument("--actor", metavar="NAME", help="who claims; default BEADS_ACTOR, else the git author")
    parser.add_argument(
        "-s",
        "--sort",
        choices=[*SORT_ORDERS, "impact"],
        default="priority",
        help="`impact` puts first what unblocks the most",
    )


def _run_ready(host: Host, arguments: Namespace) -> list[FederatedBeadRecord]:
    if arguments.claim:
        bead = claim_next_bead(host, get_filter(arguments), sort=arguments.sort, actor=arguments.actor)
        return [bead] if bead else []
    return _fetch_page(host, arguments, partial(ready, host, claimable=arguments.claimable, sort=arguments.sort))


def _add_list_arguments(parser: ArgumentParser) -> None:
    add_filter_arguments(parser)
    parser.add_argument("--all", action="store_true", help="closed and pinned beads too")
    parser.add_argument("--sort", choices=list(SORT_ORDERS), default="priority", help="the order (default priority)")


def _run_list(host: Host, arguments: Namespace) -> list[FederatedBeadRecord]:
    include_closed = arguments.all or "all" in (arguments.status or ())
    return _fetch_page(host, arguments, partial(list_beads, host, closed_too=include_closed, sort=arguments.sort))


def _run_blocked(host: Host, arguments: Namespace) -> list[FederatedBeadRecord]:
    return _fetch_page(host, arguments, partial(list_blocked_beads, host))


def _run_children(host: Host, arguments: Namespace) -> list[FederatedBeadRecord]:
    parent_uri = get_bead(host, arguments.ref, **get_scope(arguments))["uri"]
    return list_beads(host, Filter(parent=parent_uri, limit=0), closed_too=True)


def _add_search_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", nargs="+", help="words that must all occur, in any letter case")
    add_filter_arguments(parser)


def _run_search(host: Host, arguments: Namespace) -> list[FederatedBeadRecord]:
    return _fetch_page(host, arguments, partial(search_beads, host, " ".join(arguments.text)))


@hookimpl
def ab_commands() -> list[Command]:
    """Return the commands that list beads."""
    nothing_ready = "Nothing is ready. `ab blocked` shows what is waiting."
    return [
        Command(
            "ready",
            Group.FIND,
            "List the beads that can start now, in every rig",
            _run_ready,
            partial(_render_beads, empty_message=nothing_ready, show_status=False),
            _add_ready_arguments,
        ),
        Command(
            "list",
            Group.FIND,
            "List beads by status, priority, label and more",
            _run_list,
            _render_beads,
            _add_list_arguments,
        ),
        Command(
            "blocked",
            Group.FIND,
            "List the beads that wait for others",
            _run_blocked,
            partial(_render_beads, empty_message="Nothing is blocked.", show_status=False),
            add_filter_arguments,
        ),
        Command(
            "children",
            Group.FIND,
            "List a bead's children, in every rig",
            _run_children,
            _render_beads,
            add_ref_argument,
        ),
        Command(
            "search", Group.FIND, "Find beads by the words in them", _run_search, _render_beads, _add_search_arguments
        ),
    ]
