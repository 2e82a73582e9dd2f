"""Runs all checks, and reports an exception in a check as a finding."""

import sys
from contextlib import redirect_stdout
from functools import partial
from typing import NoReturn, TypedDict

from allbeads.errors import AbError, PluginError, convert_os_error
from allbeads.hooks import Hooks
from allbeads.host import Host
from allbeads.protocols.setup import Check, Finding
from allbeads.screen import CapturingScreen
from allbeads_setup.doctor.checks import find_config_error

_STATUSES = ("ok", "warning", "error")


class CheckFinding(TypedDict):
    """A `Finding`, with the name of the check that reported it."""

    check: str
    status: str
    message: str
    fix: str


class DoctorReport(TypedDict):
    """All findings, with the number of errors and warnings among them."""

    errors: int
    warnings: int
    findings: list[CheckFinding]
    skipped: list[str]
    """The checks that could not run because the config is invalid."""


def run_checks(host: Host) -> DoctorReport:
    """Run the checks of every enabled plugin, and return their distinct findings."""
    host = host.derive(screen=CapturingScreen(host.screen))
    config_error = find_config_error(host)
    findings: dict[tuple[str, str], CheckFinding] = {}
    skipped = []

    def add_finding(check: Check, finding: Finding) -> None:
        # Several checks can report the same problem.
        record = CheckFinding(check=str(check.name), status=finding.status, message=finding.message, fix=finding.fix)
        findings.setdefault((finding.status, finding.message), record)

    for check in _collect_checks(host):
        try:
            with redirect_stdout(sys.stderr):  # A print() in a check must not corrupt the JSON output.
                for finding in check.run():
                    add_finding(check, _validate_finding(finding))
        except (Exception, SystemExit) as error:
            cause = error.__cause__ if isinstance(error, PluginError) else error
            if config_error and isinstance(cause, AbError) and cause.message == config_error.message:
                skipped.append(str(check.name))
            else:
                add_finding(check, _convert_exception(check, error))
    statuses = [finding["status"] for finding in findings.values()]
    return {
        "errors": statuses.count("error"),
        "warnings": statuses.count("warning"),
        "findings": list(findings.values()),
        "skipped": skipped,
    }


def _collect_checks(host: Host) -> list[Check]:
    """Return all checks. A plugin whose hook fails is represented by a check that raises its error."""
    checks, failures = host.plugins.call_all(Hooks.ab_doctor_checks, host=host)
    return [*checks, *(Check(entry.name, partial(_raise_error, error)) for entry, error in failures.items())]


def _raise_error(error: PluginError) -> NoReturn:
    raise error


def _validate_finding(finding: Finding) -> Finding:
    if not isinstance(finding, Finding) or finding.status not in _STATUSES:
        raise TypeError(f"{finding!r:.60} is not a Finding whose status is one of {', '.join(_STATUSES)}")
    return Finding(finding.status, str(finding.message), str(finding.fix))


def _convert_exception(check: Check, error: BaseException) -> Finding:
    if isinstance(error, OSError):
        error = convert_os_error(error)
    if isinstance(error, AbError):
        return Finding("error", error.message, error.hint)
    message = f"The check `{check.name}` failed: {type(error).__name__}: {error}"
    return Finding(
        "error", message, "Report this to the maintainers of its plugin. `ab plugins list` shows the plugins."
    )
