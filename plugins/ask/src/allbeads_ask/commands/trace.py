"""The command `ask trace`."""

from argparse import ArgumentParser, Namespace
from collections import defaultdict

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command
from allbeads.screen import Screen, Span
from allbeads_ask.commands.common import build_command, find_scoped_project
from allbeads_ask.history.provenance import ArtifactNode, EventNode, Trace, build_trace
from allbeads_ask.questions import summarize_text
from allbeads_federation.api import add_scope_arguments

_MAX_DISPLAY_DEPTH = 12


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "target", metavar="ID", nargs="?", help="a decision, vote, question or file; default: the latest"
    )
    add_scope_arguments(parser)


def _run_trace(host: Host, arguments: Namespace) -> Trace:
    return build_trace(find_scoped_project(host, arguments), arguments.target)


def _format_node(node: EventNode | ArtifactNode) -> list[Span]:
    if node["type"] == "artifact":
        note = "" if node["is_current"] else " (changed since)"
        return [node["path"], (f" @{node['hash']}", "dim"), (note, "yellow")]
    result = summarize_text(node["result"] or "no answer")
    return [(node["id"], "bold"), f"  {summarize_text(node['question'])}  {node['by']}: ", (result, "green")]


def _render_trace(screen: Screen, trace: Trace) -> None:
    """Print the graph as an indented tree, expanding each node's causes only once."""
    nodes = {node["id"]: node for node in trace["nodes"]}
    cause_ids = defaultdict(list)
    for edge in trace["edges"]:
        cause_ids[edge["to"]].append(edge["from"])
    expanded_ids = set()
    stack = [(trace["id"], 0)]
    while stack:
        node_id, depth = stack.pop()
        note = ""
        if cause_ids[node_id] and node_id in expanded_ids:
            note = " (see above)"
        elif cause_ids[node_id] and depth == _MAX_DISPLAY_DEPTH:
            note = " (--json has the rest)"
        else:
            expanded_ids.add(node_id)
            stack += [(cause_id, depth + 1) for cause_id in reversed(cause_ids[node_id])]
        screen.line("  " * depth, *_format_node(nodes[node_id]), (note, "dim"))


@hookimpl
def ab_commands() -> list[Command]:
    """Provide `ask trace`."""
    summary = "Show what led to a decision or an answer"
    return [build_command("ask trace", summary, _run_trace, _render_trace, _add_arguments)]
