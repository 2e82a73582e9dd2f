"""`ab swarm spawn`, `answer`, `pause`, `resume`, `stop`, `kill` and `release`."""

from argparse import ArgumentParser, Namespace

from allbeads.errors import UsageError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen
from allbeads_federation.api import add_ref_argument
from allbeads_swarm.commands.worker_status import add_selector_arguments, get_selector, render_workers
from allbeads_swarm.records import ControlResult
from allbeads_swarm.workers.model import STATE_KILLED, STATE_PAUSED, STATE_STOPPED
lazy from allbeads_swarm.operations.control import (
    answer_worker,
    halt_selected_workers,
    release_remote_bead,
    resume_selected_workers,
    spawn_worker,
)


def _add_answer_arguments(parser: ArgumentParser) -> None:
    add_ref_argument(parser)
    parser.add_argument("text", metavar="TEXT", help="the answer, or what should change")


def _add_bulk_arguments(parser: ArgumentParser) -> None:
    add_selector_arguments(parser)
    parser.add_argument("--all", action="store_true", help="every worker")


def _run_spawn(host: Host, arguments: Namespace) -> ControlResult:
    return spawn_worker(host, get_selector(arguments))


def _run_answer(host: Host, arguments: Namespace) -> ControlResult:
    return answer_worker(host, get_selector(arguments), arguments.text)


def _run_pause(host: Host, arguments: Namespace) -> ControlResult:
    return halt_selected_workers(host, get_selector(arguments), STATE_PAUSED)


def _run_resume(host: Host, arguments: Namespace) -> ControlResult:
    return resume_selected_workers(host, get_selector(arguments))


def _run_stop(host: Host, arguments: Namespace) -> ControlResult:
    return halt_selected_workers(host, get_selector(arguments), STATE_STOPPED)


def _run_kill(host: Host, arguments: Namespace) -> ControlResult:
    selector = get_selector(arguments)
    if not (any(selector) or arguments.all):
        raise UsageError("Say which workers to kill.", "Give a REF, `--rig`, `--context` or `--all`.")
    return halt_selected_workers(host, selector, STATE_KILLED)


def _run_release(host: Host, arguments: Namespace) -> ControlResult:
    return release_remote_bead(host, get_selector(arguments))


def _render_result(screen: Screen, result: ControlResult) -> None:
    if result["workers"]:
        render_workers(screen, result["workers"])
    elif not result["notes"]:
        screen.line("No worker was changed.")
    for note in result["notes"]:
        screen.line(note)


@hookimpl
def ab_commands() -> list[Command]:
    """Register the commands."""
    definitions = [
        ("swarm spawn", "Start a worker for one bead", _run_spawn, add_ref_argument),
        ("swarm answer", "Answer a worker, or ask it for changes", _run_answer, _add_answer_arguments),
        ("swarm pause", "Halt workers, and start none until `resume`", _run_pause, _add_bulk_arguments),
        ("swarm resume", "Resume halted workers", _run_resume, _add_bulk_arguments),
        ("swarm stop", "End the patrol and its workers, keeping their work", _run_stop, _add_bulk_arguments),
        ("swarm kill", "End workers at once, keeping their work", _run_kill, _add_bulk_arguments),
        ("swarm release", "Free a bead from a machine that is gone", _run_release, add_ref_argument),
    ]
    return [
        Command(name, Group.SUPERVISE, summary, handler, _render_result, add_arguments)
        for name, summary, handler, add_arguments in definitions
    ]
