"""The `ab janitor` command."""

from argparse import ArgumentParser, Namespace

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Column, Screen
lazy from allbeads_janitor.reconciliation.topics import format_finding
lazy from allbeads_janitor.runner import JanitorResult, TopicResult, run_janitor, summarize_changes
lazy from allbeads_janitor.scan.analyzer import Finding


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", nargs="?", default=".", help="the repository; default: this one")
    parser.add_argument("--dry-run", action="store_true", help="show what would be filed, and write nothing")
    parser.add_argument("-v", "--verbose", action="store_true", help="list the findings of each bead")
    parser.add_argument("--context", metavar="NAME", help="register the repository in this context if it is not a rig")


def _run_command(host: Host, arguments: Namespace) -> JanitorResult:
    return run_janitor(
        host, arguments.path, context=arguments.context, dry_run=arguments.dry_run, verbose=arguments.verbose
    )


def _render_findings(screen: Screen, bead: TopicResult) -> None:
    if not (findings := bead.get("findings")):
        return
    screen.line((bead["title"], "bold"))
    for finding in findings:
        screen.line("  ", format_finding(Finding(**finding)))
    if bead["count"] > len(findings):
        screen.line(f"  and {bead['count'] - len(findings):,} more")
    screen.line()


def _render_result(screen: Screen, result: JanitorResult) -> None:
    beads = result["beads"]
    for bead in beads:
        _render_findings(screen, bead)
    screen.table(
        [Column("Bead"), Column("P"), Column("Title", "wrap"), Column("Found", is_number=True), Column("Change")],
        [
            [(bead["id"] or "-", "cyan"), f"P{bead['priority']}", bead["title"], str(bead["count"]), bead["action"]]
            for bead in beads
        ],
    )
    skipped = ", ".join(f"{count:,} {reason}" for reason, count in sorted(result["files"]["skipped"].items()))
    screen.line(
        f"Read {result['files']['read']:,} file(s) in {result['path']}", skipped and f"; skipped {skipped}", "."
    )
    if not (changes := summarize_changes(beads)):
        screen.line("Nothing has changed." if beads else "There is nothing to file.")
    elif result["dry_run"]:
        screen.line(f"Beads that would change: {changes}. Nothing was written.")
    else:
        screen.line(f"Beads under {result['analysis']}: {changes}. Nothing was committed.")


@hookimpl
def ab_commands() -> list[Command]:
    """Return the `janitor` command."""
    summary = "Find work in a repository and file it as beads"
    return [Command("janitor", Group.CHANGE, summary, _run_command, _render_result, _add_arguments)]
