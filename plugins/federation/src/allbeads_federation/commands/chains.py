"""The commands `ab why`, `ab dep tree` and `ab dep cycles`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from functools import partial

from allbeads.cli.arguments import parse_count
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.model import PARENT_CHILD
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen
from allbeads_federation.commands.flags import add_ref_argument, add_scope_arguments, get_scope
from allbeads_federation.queries.chains import find_cycles, get_dependency_tree, trace_blockers
lazy from allbeads_federation.commands.styles import format_priority_tag, format_tree_lines
lazy from allbeads_federation.records import BeadSummary, BlockerTrace, TreeNode

_MAX_LINES = 500
_MAX_EXPLANATIONS = 10
_LEAF_EXPLANATIONS = frozendict(
    unresolved="{uri} was not found in this context: it is deleted or unreadable, or its rig is not here.",
    private="It waits for a bead in another context.",
    in_progress="{uri} is in progress.",
    deferred="{uri} is deferred.",
    blocked="{uri} has the status `blocked`, with no edge to say why.",
)


def _render_tree(screen: Screen, nodes: Sequence[TreeNode], parent_label: str) -> None:
    for spans in format_tree_lines(nodes[:_MAX_LINES], parent_label):
        screen.line(*spans, cut=True)
    if len(nodes) > _MAX_LINES:
        screen.line((f"… and {len(nodes) - _MAX_LINES} more, which --json lists.", "dim"))


def _run_why(host: Host, arguments: Namespace) -> BlockerTrace:
    return trace_blockers(host, arguments.ref, **get_scope(arguments))


def _render_why(screen: Screen, trace: BlockerTrace) -> None:
    chain = trace["chain"]
    _render_tree(screen, [trace, *chain], "parent")
    screen.line()
    if not chain:
        screen.line(_explain_unblocked_bead(trace))
        return
    if trace["can_start"]:
        screen.line(("Can start now", "bold"))
        for bead in trace["can_start"][:_MAX_LINES]:
            screen.line("  ", format_priority_tag(bead), "  ", (bead["uri"], "cyan"), "  ", bead["title"], cut=True)
    else:
        screen.line(("Nothing in this chain can start now.", "bold"))
    inner_uris = {node["from"] for node in chain}
    leaves = [node for node in chain if node["state"] in _LEAF_EXPLANATIONS and node["uri"] not in inner_uris]
    explanations = dict.fromkeys(_LEAF_EXPLANATIONS[node["state"]].format(uri=node["uri"]) for node in leaves)
    for explanation in list(explanations)[:_MAX_EXPLANATIONS]:
        screen.line(explanation)
    if any(node.get("cycle") for node in chain):
        screen.line("The chain has a cycle, which only removing an edge can break.")


def _explain_unblocked_bead(bead: BeadSummary) -> str:
    if bead["state"] == "ready":
        return "It can start now."
    if bead["state"] == "open":
        causes = f"it is pinned, ephemeral, for another rig, or of a type that is not work (`{bead['issue_type']}`)"
        return f"No bead blocks it. It is never ready: {causes}."
    return f"No bead blocks it. It is {bead['state'].replace('_', ' ')}."


def _add_tree_arguments(parser: ArgumentParser) -> None:
    add_ref_argument(parser)
    parser.add_argument("--direction", choices=["down", "up"], default="down", help="`up` shows what depends on it")
    parser.add_argument(
        "-d", "--max-depth", type=parse_count, default=50, metavar="N", help="default 50, 0 for no limit"
    )


def _run_tree(host: Host, arguments: Namespace) -> list[TreeNode]:
    return get_dependency_tree(
        host, arguments.ref, direction=arguments.direction, max_depth=arguments.max_depth, **get_scope(arguments)
    )


def _add_cycles_arguments(parser: ArgumentParser) -> None:
    add_scope_arguments(parser)
    parser.add_argument("--all", action="store_true", help="cycles through closed beads too")


def _run_cycles(host: Host, arguments: Namespace) -> list[list[BeadSummary]]:
    return find_cycles(host, include_closed=arguments.all, **get_scope(arguments))


def _render_cycles(screen: Screen, cycles: list[list[BeadSummary]]) -> None:
    if not cycles:
        screen.note("There are no cycles.")
    for cycle in cycles:
        screen.line((f"A cycle of {len(cycle)}, each waiting for the next:", "bold"))
        for bead in cycle[:_MAX_LINES]:
            screen.line("  ", (bead["uri"], "cyan"), "  ", bead["title"], cut=True)
        ellipsis = "… " if len(cycle) > _MAX_LINES else ""
        screen.line(f"  {ellipsis}back to {cycle[0]['uri']}")


@hookimpl
def ab_commands() -> list[Command]:
    """Return the commands that follow edges."""
    return [
        Command(
            "why",
            Group.EXPLAIN,
            "Trace a bead's blockers down to the beads that can start",
            _run_why,
            _render_why,
            add_ref_argument,
        ),
        Command(
            "dep tree",
            Group.EXPLAIN,
            "Draw what a bead depends on, or what depends on it",
            _run_tree,
            partial(_render_tree, parent_label=PARENT_CHILD),
            _add_tree_arguments,
        ),
        Command(
            "dep cycles",
            Group.EXPLAIN,
            "Find beads that wait for each other",
            _run_cycles,
            _render_cycles,
            _add_cycles_arguments,
        ),
    ]
