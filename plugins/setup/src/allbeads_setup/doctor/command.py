"""The `ab doctor` command."""

from allbeads.errors import ExitCode
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen
lazy from allbeads_setup.doctor.runner import DoctorReport, run_checks

_STYLES = frozendict(ok="green", warning="yellow", error="bold red")
_INDENT = " " * 9


def _run_command(host: Host, _: object) -> DoctorReport:
    return run_checks(host)


def _render_report(screen: Screen, report: DoctorReport) -> None:
    for finding in report["findings"]:
        status = finding["status"].ljust(len(_INDENT)), _STYLES[finding["status"]]
        screen.line(status, (f"{finding['check']}: ", "bold"), finding["message"])
        if finding["fix"]:
            screen.line(_INDENT, ("fix: ", "cyan"), finding["fix"])
    if report["skipped"]:
        screen.line(("skipped".ljust(len(_INDENT)), "dim"), "Until the config is right: ", ", ".join(report["skipped"]))
    counts = [
        f"{count} {noun}" if count == 1 else f"{count} {noun}s"
        for noun, count in (("error", report["errors"]), ("warning", report["warnings"]))
        if count
    ]
    screen.line()
    screen.line((f"{' and '.join(counts) or 'No problems'}.", "bold"))


def _get_exit_code(report: DoctorReport) -> int:
    return ExitCode.FAILED if report["errors"] else ExitCode.DONE


@hookimpl
def ab_commands() -> list[Command]:
    """Return the `doctor` command."""
    summary = "Check the config, stores, programs and tokens"
    return [Command("doctor", Group.SET_UP, summary, _run_command, _render_report, exit_code=_get_exit_code)]
