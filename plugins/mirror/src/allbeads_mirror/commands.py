"""The commands `ab KIND status|pull|push|sync`, which each tracker's plugin registers."""

from argparse import ArgumentParser, Namespace
from functools import partial

from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Column, Screen
lazy from allbeads_mirror.engine.session import SyncOptions
lazy from allbeads_mirror.operations import status, sync_sources
lazy from allbeads_mirror.results import SourceStatus, SyncResult

_MAX_ROWS = 50


def commands_for(kind: str, title: str) -> list[Command]:
    """Return the four commands for the sources of `kind`. `title` names the tracker in their help."""
    summary = f"Show what is linked to {title}, and the pending changes"
    commands = [
        Command(f"{kind} status", Group.SYNC, summary, partial(_run_status, kind), _render_status, _add_filters)
    ]
    summaries = {
        "pull": f"Import the changes made in {title}",
        "push": f"Send local changes to {title}",
        "sync": f"Sync beads and {title} in both directions",
    }
    for verb, summary in summaries.items():
        run = partial(_run_sync, kind, verb)
        commands.append(
            Command(f"{kind} {verb}", Group.SYNC, summary, run, _render_sync, _add_sync_flags, _get_exit_code)
        )
    return commands


def _add_filters(parser: ArgumentParser) -> None:
    parser.add_argument("--context", metavar="NAME", help="only this context")
    parser.add_argument("--rig", metavar="NAME", help="only this rig")


def _add_sync_flags(parser: ArgumentParser) -> None:
    _add_filters(parser)
    parser.add_argument("--dry-run", action="store_true", help="list the writes without making them")
    parser.add_argument("--full", action="store_true", help="read every item, not only the changed ones")


def _run_status(kind: str, host: Host, arguments: Namespace) -> list[SourceStatus]:
    return status(host, kind, arguments.context, arguments.rig)


def _run_sync(kind: str, verb: str, host: Host, arguments: Namespace) -> SyncResult:
    options = SyncOptions(pull=verb != "push", push=verb != "pull", dry_run=arguments.dry_run, full=arguments.full)
    return sync_sources(host, kind, options, arguments.context, arguments.rig)


def _render_status(screen: Screen, sources: list[SourceStatus]) -> None:
    for source in sources:
        last_read = f"last read {source['synced_at']}" if source["synced_at"] else "never read"
        summary = f" {source['source']}: {source['linked']} linked, {last_read}"
        screen.line((f"{source['context']}/{source['rig']}", "bold"), summary)
        for write in source["waiting"][:_MAX_ROWS]:
            screen.line(f"  waiting: {write['id']} {write['action']} {write['detail']}")
        if len(source["waiting"]) > _MAX_ROWS:
            screen.line(f"  and {len(source['waiting']) - _MAX_ROWS} more are waiting")
        for conflict in source["conflicts"]:
            screen.line(("  conflict: ", "yellow"), f"{conflict['id']} {conflict['hint']}")
        for problem in source["problems"]:
            screen.line(("  problem: ", "red"), f"{problem['message']} {problem['hint']}")


def _render_sync(screen: Screen, result: SyncResult) -> None:
    changes = result["changes"]
    rows = [
        [f"{change['context']}/{change['rig']}", change["action"], change["id"], change["detail"]]
        for change in (changes if result["dry_run"] else changes[:_MAX_ROWS])
    ]
    heading = "Would be" if result["dry_run"] else "Change"
    screen.table([Column("Rig"), Column(heading), Column("Bead"), Column("What", "cut")], rows)
    if len(rows) < len(changes):
        screen.line(f"And {len(changes) - len(rows)} more changes; --json lists them all.")
    for problem in result["problems"]:
        screen.line(f"{problem['context']}/{problem['rig']} ", (problem["message"], "red"), f" {problem['hint']}")
    if not (changes or result["problems"]):
        screen.line("Nothing to change.")


def _get_exit_code(result: SyncResult) -> int:
    return 1 if result["problems"] else 0
