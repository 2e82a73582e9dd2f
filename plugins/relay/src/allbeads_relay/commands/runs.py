"""The commands that start, advance and inspect runs."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from functools import partial

from allbeads.cli.arguments import parse_count
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Column, Screen
from allbeads_agents.api import STATUS_SUCCESS
from allbeads_federation.api import add_ref_argument, add_scope_arguments, get_scope
from allbeads_relay.commands.flags import add_adapter_arguments, get_adapter_selection, get_exit_code
lazy from allbeads.concurrency import run_trio
lazy from allbeads_federation.api import format_context_tag
lazy from allbeads_relay import operations
lazy from allbeads_relay.operations import RunRequest
lazy from allbeads_relay.run_evidence import style_status
lazy from allbeads_relay.runs.results import RunEvent, RunList, RunResult
lazy from allbeads_relay.status import get_run_log, get_run_status, list_runs

type _Operation = Callable[[Host, RunRequest, Namespace], Awaitable[RunResult]]

_MAX_EVIDENCE_LINES = 15


@hookimpl
def ab_commands() -> list[Command]:
    """Register the commands. The lambdas defer the import of `operations` until one of them runs."""
    return [
        _build_command(
            "plan",
            "Claim a bead, and have an agent plan it",
            lambda host, request, _: operations.advance_run(host, request, "plan"),
        ),
        _build_command(
            "run",
            "Have an agent do a bead, until its gates pass",
            lambda host, request, _: operations.advance_run(host, request, "run"),
        ),
        _build_command(
            "review",
            "Have other vendors review it, then hand it over",
            lambda host, request, _: operations.advance_run(host, request, "review"),
        ),
        _build_command(
            "resume",
            "Continue a run that stopped",
            lambda host, request, _: operations.resume_run(host, request),
        ),
        _build_command(
            "revise",
            "Send a run back with your feedback",
            lambda host, request, arguments: operations.revise_run(host, request, arguments.feedback),
            _add_revise_arguments,
        ),
        _build_command(
            "approve",
            "Approve a plan, or a gate that needs a person",
            lambda host, request, _: operations.approve_run(host, request),
        ),
        _build_command(
            "merge",
            "Merge a reviewed change, and close its bead",
            lambda host, request, arguments: operations.merge_run(host, request, arguments.commit),
            _add_merge_arguments,
        ),
        _build_command(
            "gates",
            "Run the gates on a run's worktree",
            lambda host, request, arguments: operations.run_gates(host, request, arguments.name),
            _add_gates_arguments,
        ),
        _build_command(
            "cleanup",
            "Remove a landed run's worktree and branch",
            lambda host, request, _: operations.clean_up_run(host, request),
        ),
        Command(
            "relay status",
            Group.SUPERVISE,
            "Show runs, and close what has landed",
            _run_status,
            _render_status,
            _add_status_arguments,
        ),
        Command(
            "relay logs", Group.SUPERVISE, "Show what a run's agents did", _run_logs, _render_logs, _add_logs_arguments
        ),
    ]


def render_run_event(screen: Screen, event: RunEvent) -> None:
    """Print an event of a run's log, unless it has no text."""
    if not event.get("text"):
        return
    timestamp = time.strftime("%H:%M:%S", time.localtime(event["at"]))
    first_line, *other_lines = str(event["text"]).splitlines() or [""]
    source = " ".join(filter(None, [event.get("id"), event.get("provider", "relay")]))
    screen.line((f"{timestamp} ", "dim"), (f"{source} ", "cyan"), (f"{event['event']} ", "dim"), first_line)
    screen.text("\n".join(other_lines), indent=9)


def _add_run_arguments(parser: ArgumentParser) -> None:
    add_ref_argument(parser)
    add_adapter_arguments(parser)


def _add_revise_arguments(parser: ArgumentParser) -> None:
    _add_run_arguments(parser)
    parser.add_argument("feedback", metavar="TEXT", help="what should change, or the answer to its question")


def _add_merge_arguments(parser: ArgumentParser) -> None:
    _add_run_arguments(parser)
    parser.add_argument("--commit", required=True, metavar="ID", help="the commit that you reviewed")


def _add_gates_arguments(parser: ArgumentParser) -> None:
    _add_run_arguments(parser)
    parser.add_argument("name", metavar="GATE", nargs="?", help="one gate or group, or `full`")


def _add_status_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("ref", metavar="REF", nargs="?", help="default: every run")
    add_scope_arguments(parser)


def _add_logs_arguments(parser: ArgumentParser) -> None:
    add_ref_argument(parser)
    parser.add_argument(
        "-n", "--limit", type=parse_count, default=200, metavar="N", help="the last N events; 0 for all"
    )


def _build_command(
    name: str, summary: str, operation: _Operation, add_arguments: Callable[[ArgumentParser], None] = _add_run_arguments
) -> Command:
    run = partial(_run_operation, operation)
    return Command(f"relay {name}", Group.SUPERVISE, summary, run, _render_run, add_arguments, get_exit_code)


def _run_operation(operation: _Operation, host: Host, arguments: Namespace) -> RunResult:
    request = RunRequest(arguments.ref, **get_scope(arguments), adapter_selection=get_adapter_selection(arguments))
    return run_trio(partial(operation, host, request, arguments))


def _run_status(host: Host, arguments: Namespace) -> RunResult | RunList:
    if arguments.ref is None:
        return list_runs(host, **get_scope(arguments))
    result = get_run_status(host, arguments.ref, **get_scope(arguments))
    result["run_status"] = result["status"]
    result["status"] = STATUS_SUCCESS  # the query succeeded, whatever the run waits for
    return result


def _run_logs(host: Host, arguments: Namespace) -> list[RunEvent]:
    return get_run_log(host, arguments.ref, limit=arguments.limit, **get_scope(arguments))


def _render_status(screen: Screen, result: RunResult | RunList) -> None:
    if "runs" in result:
        _render_run_table(screen, result["runs"])
    else:
        _render_run(screen, result)


def _render_run(screen: Screen, result: RunResult) -> None:
    phase = (result["phase"] or "not started", "green" if result["status"] == STATUS_SUCCESS else "yellow")
    screen.line((result["uri"], "bold cyan"), "  ", phase, "  ", result["title"], cut=True)
    for field in ("branch", "worktree", "provider", "delivery"):
        if value := result[field]:
            screen.line((f"{field.capitalize():10}", "dim"), value)
    for gate in result["gates"]:
        suffix = " (also on the base branch)" if gate.get("fails_on_base") else ""
        screen.line(("Gate      ", "dim"), f"{gate['name']}: ", style_status(gate["status"]), suffix)
        if gate["status"] != "passed":
            screen.text("\n".join(gate.get("evidence", "").splitlines()[-_MAX_EVIDENCE_LINES:]), indent=12)
    for review in result["reviews"]:
        status = style_status(review["status"])
        screen.line(("Review    ", "dim"), f"{review['provider']}: ", status, f"  {review['summary']}", cut=True)
    if text := result["summary"] or result["plan"]:
        screen.line()
        screen.text(text, indent=2)
    screen.line()
    for line in (*result.get("notes", ()), result["reason"], result["hint"]):
        screen.text(line)


def _render_run_table(screen: Screen, runs: list[RunResult]) -> None:
    if not runs:
        screen.note("There are no runs. Start one with `ab relay run REF`.")
    screen.table(
        [Column("Id"), Column("Rig", "cut"), Column("Phase"), Column("Now"), Column("Title", "cut")],
        [
            [
                (run["id"], "cyan"),
                format_context_tag(run["context"], run["rig"]),
                run["phase"] or "",
                ("running", "green") if run["running"] else (run["waiting_for"] or "", "yellow"),
                run["title"],
            ]
            for run in runs
        ],
    )


def _render_logs(screen: Screen, events: list[RunEvent]) -> None:
    for event in events:
        render_run_event(screen, event)
