"""Subcommands of `ab`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any, NamedTuple

lazy from allbeads.errors import AbError
lazy from allbeads.host import Host
lazy from allbeads.screen import Screen


class Group:
    """The headings of `ab --help`, in order. A command may use any other heading, which is listed after these."""

    FIND = "Find work"
    EXPLAIN = "Follow dependencies"
    CHANGE = "Change beads"
    COORDINATE = "Coordinate agents"
    SUPERVISE = "Supervise agents"
    SYNC = "Keep repositories in step"
    BRIEF = "Brief an agent"
    REGISTER = "Repositories and identities"
    SET_UP = "Set up"


class Command(NamedTuple):
    """A subcommand: its arguments, the use case that it calls, and the rendering of the result."""

    name: str
    """The arguments after `ab`, such as "dep tree". The entry point has the same name with dots: `dep.tree`."""
    group: str
    """The heading in `ab --help`, usually an attribute of `Group`."""
    summary: str
    """One line of help, without a final period."""
    run: Callable[[Host, Namespace], Any]
    """Returns the value that `--json` prints, or None if the command writes to stdout itself."""
    render: Callable[[Screen, Any], None]
    """Prints the result of `run` when `--json` is not given."""
    arguments: Callable[[ArgumentParser], object] = lambda parser: None
    """Adds the command's arguments to its parser."""
    exit_code: Callable[[Any], int] = lambda result: 0
    """Maps the result of `run` to the exit code."""
    failure_code: Callable[[AbError], int] = lambda error: error.exit_code
    """Maps an error to the exit code, for a command that does not use `ExitCode`."""
