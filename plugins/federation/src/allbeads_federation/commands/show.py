"""The command `ab show`."""

from argparse import Namespace

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen, Span
from allbeads_federation.commands.flags import add_refs_argument, get_scope
from allbeads_federation.queries.detail import get_bead
lazy from allbeads_federation.commands.styles import (
    METADATA_FIELD_LABELS,
    TEXT_FIELD_LABELS,
    format_context_tag,
    format_priority_tag,
    format_relative_ref,
    format_state_tag,
    group_edges_by_heading,
    render_comments,
)
lazy from allbeads_federation.records import BeadDetail


def _run_show(host: Host, arguments: Namespace) -> BeadDetail | list[BeadDetail]:
    beads = [get_bead(host, ref, **get_scope(arguments)) for ref in arguments.refs]
    return beads if len(beads) > 1 else beads[0]


def _render_beads(screen: Screen, result: BeadDetail | list[BeadDetail]) -> None:
    beads = result if isinstance(result, list) else [result]
    for index, bead in enumerate(beads):
        if index:
            screen.line()
        _render_header(screen, bead)
        _render_body(screen, bead)


def _render_header(screen: Screen, bead: BeadDetail) -> None:
    screen.line((bead["id"], "bold cyan"), "  ", (bead["title"], "bold"))
    state_spans: list[Span] = [format_state_tag(bead["state"])]
    if bead["state"] != bead["status"]:
        state_spans += [" (", format_state_tag(bead["status"]), ")"]
    rig_tag = format_context_tag(bead["context"], bead["rig"])
    screen.line(rig_tag, "  ", format_priority_tag(bead), f"  {bead['issue_type']}  ", *state_spans)
    screen.line()
    for field, label in METADATA_FIELD_LABELS.items():
        if value := bead.get(field):
            screen.line((f"{label:10}", "dim"), ", ".join(bead["labels"]) if field == "labels" else str(value))


def _render_body(screen: Screen, bead: BeadDetail) -> None:
    for field, heading in TEXT_FIELD_LABELS.items():
        if text := bead.get(field):
            _render_heading(screen, heading)
            screen.text(str(text), indent=2)
    for heading, related_beads in group_edges_by_heading(bead).items():
        _render_heading(screen, heading)
        for related in related_beads:
            ref_span = (format_relative_ref(bead, related), "cyan")
            screen.line("  ", ref_span, "  ", format_state_tag(related["state"]), "  ", related["title"], cut=True)
    if bead.get("comments"):
        _render_heading(screen, "Comments")
        render_comments(screen, bead["comments"], indent=2)


def _render_heading(screen: Screen, text: str) -> None:
    screen.line()
    screen.line((text, "bold"))


@hookimpl
def ab_commands() -> list[Command]:
    """Return the command `show`."""
    summary = "Show beads, with their edges and comments"
    return [Command("show", Group.FIND, summary, _run_show, _render_beads, add_refs_argument)]
