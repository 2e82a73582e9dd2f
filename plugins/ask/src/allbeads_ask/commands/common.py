"""The exit codes, arguments and output helpers that the `ask` commands share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from enum import IntEnum

from allbeads.errors import AbError, NotFoundError
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen
from allbeads_ask.questions import UnavailableError
from allbeads_ask.roles.project import AskProject
from allbeads_federation.api import get_scope


class ExitCode(IntEnum):
    """The exit codes of `ask`. In other `ab` commands, 2 is a usage error and 3 means that a lock is held."""

    OK = 0
    NOT_ANSWERED = 1
    UNAVAILABLE = 2
    TIMED_OUT = 3
    ERROR = 4


def build_command[Result](
    name: str,
    summary: str,
    run: Callable[[Host, Namespace], Result | None],
    render: Callable[[Screen, Result], None],
    add_arguments: Callable[[ArgumentParser], object],
    get_exit_code: Callable[[Result], int] = lambda result: ExitCode.OK,
) -> Command:
    """Return a command that reports errors with the exit codes of `ask`."""
    return Command(name, Group.COORDINATE, summary, run, render, add_arguments, get_exit_code, _get_error_exit_code)


def find_scoped_project(host: Host, arguments: Namespace) -> AskProject:
    """Return the project that `--rig` and `--context` select."""
    return AskProject.find_project(host, **get_scope(arguments))


def print_field(screen: Screen, label: str, text: str) -> None:
    """Print `LABEL: text`. Continuation lines are indented, so that the text cannot forge another field."""
    first_line, *other_lines = text.splitlines() or [""]
    screen.line((f"{label}:", "bold"), f" {first_line}" if first_line else "")
    screen.text("\n".join(other_lines), indent=2)


def _get_error_exit_code(error: AbError) -> int:
    return ExitCode.UNAVAILABLE if isinstance(error, (NotFoundError, UnavailableError)) else ExitCode.ERROR
