"""`ab swarm patrol`."""

import re
import signal
import threading
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import ExitStack, suppress
from functools import partial

from allbeads.cli.arguments import parse_count, parse_duration
from allbeads.errors import UsageError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Column, Screen, Span
from allbeads_federation.api import add_scope_arguments
from allbeads_swarm.commands.time_arguments import parse_future_time
lazy from allbeads_swarm.patrol.loop import run_patrol
lazy from allbeads_swarm.patrol.options import PatrolOptions
lazy from allbeads_swarm.patrol.reporter import PatrolEvent
lazy from allbeads_swarm.patrol.rounds import simulate_patrol
lazy from allbeads_swarm.records import DryRunResult, PatrolResult

_MAX_WORKERS = 500
_MAX_LISTED_HELD = 30
_MAX_EVENT_LENGTH = 300


def parse_dollars(text: str) -> float:
    """Parse an amount such as "25" or "$7.50"."""
    if not re.fullmatch(r"\$?\d{1,7}(\.\d+)?", text.strip()):
        raise ArgumentTypeError(f"`{text}` is not an amount such as 25 or 7.50")
    return float(text.strip().lstrip("$"))


def _parse_worker_count(text: str) -> int:
    count = parse_count(text)
    if not 1 <= count <= _MAX_WORKERS:
        raise ArgumentTypeError(f"`{text}` is not from 1 to {_MAX_WORKERS}")
    return count


def _parse_interval(text: str) -> float:
    seconds = parse_duration(text)
    if not 0.1 <= seconds <= 86400:
        raise ArgumentTypeError(f"`{text}` is not from 0.1s to 24h")
    return seconds


def _add_arguments(parser: ArgumentParser) -> None:
    add_scope_arguments(parser)
    parser.add_argument("--workspace", metavar="PATH", help="only the rigs at or below this directory")
    parser.add_argument("--max-workers", type=_parse_worker_count, metavar="N", help="at most N at once (default 3)")
    parser.add_argument(
        "--max-awaiting-review",
        type=_parse_worker_count,
        metavar="N",
        help="at most N changes for you to review (default 10)",
    )
    parser.add_argument("--budget", type=parse_dollars, metavar="USD", help="what this patrol may spend")
    parser.add_argument("--max-runs", type=parse_count, metavar="N", help="how many runs of unknown cost it may make")
    parser.add_argument(
        "--until", type=parse_future_time, metavar="TIME", help="start nothing after 07:30, 7am or 8h from now"
    )
    parser.add_argument("--until-idle", action="store_true", help="end when nothing runs and nothing can start")
    parser.add_argument(
        "--poll-interval", type=_parse_interval, default=30, metavar="TIME", help="time between fetches (default 30s)"
    )
    parser.add_argument(
        "--idle-timeout", type=_parse_interval, metavar="TIME", help="silence before a nudge (default 10m)"
    )
    parser.add_argument("--dry-run", action="store_true", help="show what would start, and why the rest would not")


def _run_command(host: Host, arguments: Namespace) -> PatrolResult | DryRunResult:
    options = PatrolOptions(
        contexts=(host.context(arguments.context).name,) if arguments.context else (),
        rig=arguments.rig,
        workspace=arguments.workspace and host.paths.expand(arguments.workspace, host.cwd),
        max_workers=arguments.max_workers,
        max_awaiting_review=arguments.max_awaiting_review,
        poll_interval=arguments.poll_interval,
        idle_timeout=arguments.idle_timeout,
        until=arguments.until,
        until_idle=arguments.until_idle,
        budget=arguments.budget,
        max_runs=arguments.max_runs,
    )
    if options.budget == 0:
        raise UsageError("With a budget of 0, no worker can start.", "Raise `--budget`, or use `--dry-run` without it.")
    if arguments.dry_run:
        return simulate_patrol(host, options)
    stop_event = threading.Event()
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for signal_number in (signal.SIGTERM, signal.SIGINT):
                previous_handler = signal.signal(signal_number, lambda *_: stop_event.set())
                stack.callback(signal.signal, signal_number, previous_handler)
        return run_patrol(host, options, partial(_print_event, host.screen), stop_event)


def _print_event(screen: Screen, event: PatrolEvent) -> None:
    fields = (time.strftime("%H:%M:%S"), event.rig, event.id, f"{event.event}:", event.text[:_MAX_EVENT_LENGTH])
    with suppress(OSError):  # The terminal has been closed.
        screen.note(" ".join(field for field in fields if field))


def _render_result(screen: Screen, result: PatrolResult | DryRunResult) -> None:
    if "ended" in result:
        _render_summary(screen, result)
    else:
        _render_dry_run(screen, result)


def _render_summary(screen: Screen, result: PatrolResult) -> None:
    worker_counts = ", ".join(f"{count} {state}" for state, count in result["workers"].items()) or "none"
    screen.line(f"The patrol has ended ({result['ended']}). Workers: {worker_counts}.")
    screen.line("`ab brief` says what needs you." if result["workers"] else "`--dry-run` says why nothing starts.")


def _render_dry_run(screen: Screen, result: DryRunResult) -> None:
    rows: list[list[Span]] = [
        [(bead["id"], "cyan"), bead["rig"], ("would start", "green"), bead["title"]] for bead in result["would_start"]
    ]
    for bead in result["held"][:_MAX_LISTED_HELD]:
        rows.append([(bead["id"], "cyan"), bead["rig"], ("held", "yellow"), bead["reason"]])
    screen.table([Column("Id"), Column("Rig", "cut"), Column("Now"), Column("What or why", "wrap")], rows)
    if len(result["held"]) > _MAX_LISTED_HELD:
        screen.footnote(f"{len(result['held']) - _MAX_LISTED_HELD} more are held; `--json` lists them.")
    if result["ready_outside_them"] or not result["epics_in_progress"]:
        screen.footnote(
            f"{result['ready_outside_them']} ready bead(s) are under no epic that is in progress. "
            "Start an epic with `ab update EPIC -s in_progress`, or one bead with `ab swarm spawn REF`."
        )


@hookimpl
def ab_commands() -> list[Command]:
    """Register the command."""
    summary = "Keep agents at work on epics in progress"
    return [Command("swarm patrol", Group.SUPERVISE, summary, _run_command, _render_result, _add_arguments)]
