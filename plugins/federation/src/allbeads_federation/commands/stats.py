"""The command `ab stats`."""

from argparse import Namespace

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Column, Screen, Span
from allbeads_federation.commands.flags import add_scope_arguments, get_scope
from allbeads_federation.graph import NO_RIGS_MESSAGE
from allbeads_federation.queries.overview import get_bead_statistics
lazy from allbeads_federation.commands.styles import format_context_tag
lazy from allbeads_federation.records import BeadCounts, BeadStatistics

_COLUMN_HEADINGS = frozendict(
    ready_issues="Ready",
    in_progress_issues="Started",
    blocked_issues="Blocked",
    open_issues="Open",
    closed_issues="Closed",
    total_issues="Total",
)


def _run_stats(host: Host, arguments: Namespace) -> BeadStatistics:
    return get_bead_statistics(host, **get_scope(arguments))


def _format_counts(counts: BeadCounts, style: str = "") -> list[Span]:
    return [(str(counts.get(key)), style) for key in _COLUMN_HEADINGS]


def _render_statistics(screen: Screen, statistics: BeadStatistics) -> None:
    if not statistics["rigs"]:
        screen.note(NO_RIGS_MESSAGE)
        return
    columns = [Column("Rig", "cut"), *(Column(heading, is_number=True) for heading in _COLUMN_HEADINGS.values())]
    rows = [[format_context_tag(rig["context"], rig["rig"]), *_format_counts(rig)] for rig in statistics["rigs"]]
    rows.append([("all", "bold"), *_format_counts(statistics["summary"], "bold")])
    screen.table(columns, rows, always_headed=True)


@hookimpl
def ab_commands() -> list[Command]:
    """Return the command `stats`."""
    summary = "Count the beads of each rig"
    return [Command("stats", Group.FIND, summary, _run_stats, _render_statistics, add_scope_arguments)]
