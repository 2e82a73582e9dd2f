"""`ab swarm list`, `logs` and `attach`."""

import time
from argparse import ArgumentParser, Namespace

from allbeads.cli.arguments import parse_count
from allbeads.errors import NotFoundError, UsageError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Column, Screen, Span
from allbeads_federation.api import add_scope_arguments, format_context_tag, get_scope
from allbeads_swarm.costs.totals import format_cost
from allbeads_swarm.operations.status import (
    WorkerEvent,
    WorkerSelector,
    find_local_workers,
    list_workers,
    read_worker_events,
)
from allbeads_swarm.records import WorkerStatus
from allbeads_swarm.workers.model import STATE_RUNNING
lazy from allbeads_relay.api import render_run_event
lazy from allbeads_swarm.processes import tmux

_STATE_STYLES = frozendict(
    running="green",
    starting="green",
    delivered="blue",
    landed="dim",
    closed="dim",
    failed="red",
    dead="red",
    killed="red",
)


def add_selector_arguments(parser: ArgumentParser) -> None:
    """Add an optional REF, `--context` and `--rig`."""
    parser.add_argument("ref", metavar="REF", nargs="?", help="one worker's bead")
    add_scope_arguments(parser)


def get_selector(arguments: Namespace) -> WorkerSelector:
    """Return the selector that REF, `--context` and `--rig` describe."""
    return WorkerSelector(arguments.ref, arguments.context, arguments.rig)


def get_state_style(state: str) -> str:
    """Return the color in which a worker state is shown."""
    return _STATE_STYLES.get(state, "yellow")


def render_workers(screen: Screen, workers: list[WorkerStatus]) -> None:
    """Print a table of workers. It has a Machine column only if a context is shared."""
    if not workers:
        screen.note("There are no workers. `ab swarm patrol --dry-run` says what could start.")
    show_machine = any(worker["machine"] for worker in workers)
    columns = [Column("Id"), Column("Rig", "cut"), Column("State")]
    if show_machine:
        columns.append(Column("Machine", "cut"))
    columns += [Column("Time"), Column("Cost"), Column("Now", "cut")]
    screen.table(columns, [_build_row(worker, show_machine=show_machine) for worker in workers])


def _build_row(worker: WorkerStatus, *, show_machine: bool) -> list[Span]:
    row: list[Span] = [
        (worker["id"], "cyan"),
        format_context_tag(worker["context"], worker["rig"]),
        (worker["state"], get_state_style(worker["state"])),
    ]
    if show_machine:
        row.append(worker["machine"] or "")
    minutes, seconds = divmod(worker["seconds"], 60)
    activity = worker["doing"] or worker["reason"] or worker["title"]
    if worker["until"]:
        activity = time.strftime("Until %a %H:%M. ", time.localtime(worker["until"])) + activity
    return [*row, f"{minutes}m {seconds:02}s", format_cost(worker["cost"]), activity]


def _add_list_arguments(parser: ArgumentParser) -> None:
    add_scope_arguments(parser)
    parser.add_argument("--all", action="store_true", help="also those that landed or were closed")


def _run_list(host: Host, arguments: Namespace) -> list[WorkerStatus]:
    return list_workers(host, **get_scope(arguments), include_finished=arguments.all)


def _add_logs_arguments(parser: ArgumentParser) -> None:
    add_selector_arguments(parser)
    parser.add_argument(
        "-n", "--limit", type=parse_count, default=100, metavar="N", help="the last N events; 0 for all"
    )


def _run_logs(host: Host, arguments: Namespace) -> list[WorkerEvent]:
    return read_worker_events(host, get_selector(arguments), arguments.limit)


def _render_logs(screen: Screen, events: list[WorkerEvent]) -> None:
    if not events:
        screen.note("No worker has done anything yet.")
    for event in events:
        render_run_event(screen, event)


def _run_attach(host: Host, arguments: Namespace) -> None:
    workers = [worker for worker in find_local_workers(host, get_selector(arguments)) if worker.state == STATE_RUNNING]
    if not workers or not tmux.is_enabled(host):
        raise NotFoundError("No such worker is running in tmux.", "`ab swarm logs` shows what workers did.")
    if not host.screen.can_prompt:
        raise UsageError("Attaching needs a terminal.", "Use `ab swarm logs`.")
    worker = workers[0]
    if not tmux.attach_window(host, worker):
        raise NotFoundError(f"{worker.id} has no window any more.", f"See `ab swarm logs {worker.id}`.")


@hookimpl
def ab_commands() -> list[Command]:
    """Register the commands."""
    group = Group.SUPERVISE
    return [
        Command("swarm list", group, "Show the workers", _run_list, render_workers, _add_list_arguments),
        Command("swarm logs", group, "Show what workers did", _run_logs, _render_logs, _add_logs_arguments),
        Command("swarm attach", group, "Watch a worker in tmux", _run_attach, lambda *_: None, add_selector_arguments),
    ]
