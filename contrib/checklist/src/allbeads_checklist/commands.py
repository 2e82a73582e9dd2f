"""`ab checklist status|pull|push|sync`. The mirror implements them; `push` and `sync` also write each task's id."""

from argparse import Namespace
from functools import partial

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command
lazy from allbeads_checklist.source import ChecklistSource
lazy from allbeads_mirror.api import SyncResult, commands_for, status


def _run_and_write_ids(command: Command, host: Host, arguments: Namespace) -> SyncResult:
    result: SyncResult = command.run(host, arguments)
    if not (arguments.dry_run or result["problems"]):
        for source_status in status(host, "checklist", arguments.context, arguments.rig):
            ChecklistSource(host, host.context(source_status["context"])).read_document().save()
    return result


@hookimpl
def ab_commands() -> list[Command]:
    """Register the mirror's commands for the kind `checklist`."""
    commands = []
    for command in commands_for("checklist", "the checklist"):
        if command.name.endswith(("push", "sync")):
            commands.append(command._replace(run=partial(_run_and_write_ids, command)))
        else:
            commands.append(command)
    return commands
