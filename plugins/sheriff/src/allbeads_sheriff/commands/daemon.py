"""`ab sheriff --foreground`, and the commands that control and inspect the daemon."""

import json
import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from datetime import datetime
from functools import partial

from allbeads.cli.arguments import parse_count
from allbeads.errors import UsageError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Column, Screen
from allbeads_sheriff.commands.sync import format_rig_tag, render_problems, render_side_branch
lazy from allbeads_sheriff.daemon.control import DaemonInfo, StartResult, StopResult, start_daemon, stop_daemon
lazy from allbeads_sheriff.daemon.loop import run_daemon
lazy from allbeads_sheriff.daemon.service import ServiceResult, install_service, remove_service
lazy from allbeads_sheriff.daemon.state_files import LogEntry, read_log
lazy from allbeads_sheriff.daemon.status import SheriffStatus, get_status, list_problems

_SERVICE_MESSAGES = frozendict(
    written="Wrote {}. To run the Sheriff now and from every login:",
    removed="Removed {}. To stop the running service:",
    absent="There is no {}.",
)


def _format_local_time(timestamp: str | None) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M:%S}" if timestamp else ""


def _add_foreground_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--foreground", action="store_true", help="run here until Ctrl-C, and print the log")


def _run_foreground(host: Host, arguments: Namespace) -> None:
    if not arguments.foreground:
        raise UsageError(
            "`ab sheriff` needs --foreground, or a subcommand.",
            "The subcommands are start, stop, status, logs, install and once.",
        )

    def print_daemon_info(info: DaemonInfo) -> None:
        print(json.dumps(info), file=host.screen.out, flush=True)

    with redirect_stdout(sys.stderr):  # in case a phase calls `print`
        if arguments.json:
            run_daemon(host, on_start=print_daemon_info)
        else:
            run_daemon(host, on_log_entry=partial(_render_log_entry, host.screen))


def _run_start(host: Host, _: Namespace) -> StartResult:
    return start_daemon(host)


def _render_start(screen: Screen, result: StartResult) -> None:
    screen.line(f"The Sheriff {'was already' if result['was_running'] else 'is'} running, as process {result['pid']}.")
    if result["postmaster"]:
        screen.line(f"The Postmaster is at {result['postmaster']['url']}.")
    elif result["postmaster_problem"]:
        screen.line(("There is no Postmaster. ", "red"), result["postmaster_problem"])


def _run_stop(host: Host, _: Namespace) -> StopResult:
    return stop_daemon(host)


def _render_stop(screen: Screen, result: StopResult) -> None:
    screen.line("The Sheriff has stopped." if result["stopped"] else "No Sheriff was running.")


def _run_status(host: Host, _: Namespace) -> SheriffStatus:
    return get_status(host)


def _render_status(screen: Screen, status: SheriffStatus) -> None:
    if status["running"]:
        screen.line(f"The Sheriff has run since {_format_local_time(status['started'])}, as process {status['pid']}.")
    else:
        screen.line("No Sheriff is running. `ab sheriff start` starts one.")
    if cycle := status["last_cycle"]:
        screen.line(f"The last cycle ended at {_format_local_time(cycle['at'])} and took {cycle['seconds']:.2f} s.")
    if status["postmaster"]:
        screen.line(f"The Postmaster is at {status['postmaster']['url']}.")
    rows = [
        [
            format_rig_tag(rig["context"], rig["rig"]),
            _format_local_time(rig["last_contact"]) or "never",
            _format_local_time(rig["next_retry"]),
        ]
        for rig in status["rigs"]
    ]
    if rows:
        screen.table([Column("Rig"), Column("Last contact"), Column("Next retry")], rows, always_headed=True)
    for rig in status["rigs"]:
        for side_branch in rig["side_branches"]:
            render_side_branch(screen, rig["context"], rig["rig"], side_branch)
    render_problems(screen, list_problems(status))


def _add_logs_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-f", "--follow", action="store_true", help="print new entries until Ctrl-C")
    parser.add_argument(
        "-n", "--limit", type=parse_count, default=50, metavar="N", help="the last N; default 50, 0 for all"
    )


def _run_logs(host: Host, arguments: Namespace) -> list[LogEntry] | None:
    if not arguments.follow:
        return list(read_log(host, arguments.limit))
    if arguments.json:
        raise UsageError("--json prints one value, but --follow never ends.", "Use the Postmaster's event stream.")
    for entry in read_log(host, arguments.limit, follow=True):
        _render_log_entry(host.screen, entry)
    return None


def _render_log_entry(screen: Screen, entry: LogEntry) -> None:
    timestamp = (_format_local_time(entry["at"]), "dim")
    event = (entry["event"], "red" if entry["event"] == "problem" else "bold")
    rig_tag = format_rig_tag(entry["context"], entry["rig"])
    screen.line(timestamp, " ", rig_tag, " ", event, f" {entry['text']}".rstrip())
    screen.out.flush()


def _render_logs(screen: Screen, entries: list[LogEntry]) -> None:
    for entry in entries:
        _render_log_entry(screen, entry)
    if not entries:
        screen.line("The log is empty.")


def _add_install_arguments(parser: ArgumentParser) -> None:
    default = "launchd" if sys.platform == "darwin" else "systemd"
    parser.add_argument("--manager", choices=["systemd", "launchd"], default=default, help=f"default: {default}")
    parser.add_argument("--remove", action="store_true", help="delete the file instead")


def _run_install(host: Host, arguments: Namespace) -> ServiceResult:
    return remove_service(host, arguments.manager) if arguments.remove else install_service(host, arguments.manager)


def _render_install(screen: Screen, result: ServiceResult) -> None:
    screen.line(_SERVICE_MESSAGES[result["action"]].format(result["file"]))
    if result["next"]:
        screen.line("  ", (result["next"], "cyan"))
    if names := ", ".join(result["missing_variables"]):
        screen.warn(f"A service has no shell, so it will lack {names}. Name each token with `token_command` instead.")


@hookimpl
def ab_commands() -> list[Command]:
    """Return the commands for the daemon."""
    return [
        Command(
            "sheriff",
            Group.SYNC,
            "Run the Sheriff in the foreground",
            _run_foreground,
            _render_start,
            _add_foreground_arguments,
        ),
        Command("sheriff start", Group.SYNC, "Start the Sheriff in the background", _run_start, _render_start),
        Command("sheriff stop", Group.SYNC, "Stop the Sheriff", _run_stop, _render_stop),
        Command("sheriff status", Group.SYNC, "Show the last cycle and each rig's remote", _run_status, _render_status),
        Command("sheriff logs", Group.SYNC, "Show what the Sheriff did", _run_logs, _render_logs, _add_logs_arguments),
        Command(
            "sheriff install",
            Group.SYNC,
            "Write a systemd or launchd service",
            _run_install,
            _render_install,
            _add_install_arguments,
        ),
    ]
