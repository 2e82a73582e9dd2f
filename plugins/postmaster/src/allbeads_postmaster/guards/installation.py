"""What the installers of all guards share."""

import os
import shlex
from typing import TypedDict

from allbeads.host import Host
lazy from allbeads.git import Git
lazy from allbeads.process import get_allbeads_command


class GuardStatus(TypedDict):
    """The state of one guard in one rig."""

    guard: str
    rig: str
    installed: bool
    hook: str
    """The file that contains it, or would."""
    problem: str | None
    note: str


def create_git(host: Host, directory: str) -> Git:
    """Return a runner without credentials. It is not hardened, since that would override `core.hooksPath`."""
    hint = f"This guard needs a git repository that you can write to. Check {directory}."
    return Git.for_context(host, "", directory, hardened=False, error_hint=hint)


def resolve_git_path(git: Git, *rev_parse_args: str) -> str:
    """Return the path that `git rev-parse` prints, as a real path."""
    return os.path.realpath(os.path.join(git.cwd, git.get_output("rev-parse", *rev_parse_args)))


def format_allbeads_command() -> str:
    """Return the shell command that runs this installation of AllBeads."""
    return shlex.join(get_allbeads_command())


def find_command_problem(command: str) -> str | None:
    """Return why an installed shell command cannot run, or None."""
    executable = shlex.split(command)[0]
    return None if os.access(executable, os.X_OK) else f"It calls {executable}, which is gone. Install it again."
