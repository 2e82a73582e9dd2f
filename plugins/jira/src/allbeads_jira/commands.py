"""`ab jira status`, `pull`, `push` and `sync`."""

from allbeads.hooks import hookimpl
from allbeads.protocols.commands import Command
from allbeads_mirror.api import commands_for


@hookimpl
def ab_commands() -> list[Command]:
    """Return the mirror's commands for JIRA."""
    return commands_for("jira", "JIRA")
