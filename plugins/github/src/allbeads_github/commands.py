"""`ab github status|pull|push|sync`. `pull` and `sync` also poll pull requests, for users who run no Sheriff."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial

lazy import trio

from allbeads.errors import AbError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.model import Rig
from allbeads.protocols.commands import Command
from allbeads_mirror.api import commands_for
lazy from allbeads.concurrency import run_trio
lazy from allbeads.cycle import CycleResult, DaemonState, SheriffCycle
lazy from allbeads.protocols.sheriff import Cycle, Phase
lazy from allbeads_github.pulls.phase import PHASE_NAME, PHASE_ORDER, poll_rig
lazy from allbeads_github.repositories import find_repository
lazy from allbeads_mirror.api import SyncResult, build_sync_result, load_sources


@hookimpl
def ab_commands() -> list[Command]:
    """Return the mirror's commands for GitHub."""
    return [
        command._replace(run=partial(_sync_issues_and_pulls, command.run))
        if command.name in ("github pull", "github sync")
        else command
        for command in commands_for("github", "GitHub")
    ]


def _sync_issues_and_pulls(
    sync_issues: Callable[[Host, Namespace], SyncResult], host: Host, arguments: Namespace
) -> SyncResult:
    contexts = [host.context(arguments.context)] if arguments.context else list(host.contexts.values())
    rigs = [rig for context in contexts for rig in context.rigs if find_repository(host, rig)]
    if arguments.rig:
        rigs = [rig for rig in rigs if arguments.rig.lower() in (rig.name.lower(), rig.full_name.lower())]
    mirrored = {(context.name, source.rig) for context in contexts for source in load_sources(host, context, "github")}
    changes, problems = [], []
    # With no rigs at all, the mirror raises the error that explains how to configure one.
    if not rigs or any((rig.context, rig.name) in mirrored for rig in rigs):
        issue_result = sync_issues(host, arguments)
        changes += issue_result["changes"]
        problems += issue_result["problems"]

    pull_result = run_trio(partial(_poll_pull_requests, host, rigs, dry_run=arguments.dry_run))
    for change in pull_result["changes"]:
        bead_id, _, detail = change["detail"].partition(" ")
        changes.append(
            {
                "context": change["context"],
                "rig": change["rig"],
                "action": change["action"],
                "detail": detail,
                "id": bead_id,
            }
        )
    for problem in pull_result["problems"]:
        problems.append(
            {
                "context": problem["context"],
                "rig": problem["rig"],
                "message": problem["message"],
                "hint": problem["hint"],
                "code": AbError.code,
            }
        )
    return build_sync_result(changes, problems, dry_run=arguments.dry_run)


async def _poll_pull_requests(host: Host, rigs: Sequence[Rig], *, dry_run: bool) -> CycleResult:
    async def poll_rigs(cycle: Cycle) -> None:
        for rig in rigs:
            await poll_rig(cycle, rig)

    state = DaemonState()
    async with trio.open_nursery() as nursery:
        cycle = SheriffCycle(host, state, nursery, dry_run=dry_run)
        # The same phase name means the same lock, so this never overlaps with the Sheriff's poll.
        result = await cycle.run_phases([Phase(PHASE_NAME, PHASE_ORDER, poll_rigs)])
    for notice in state.notices:
        host.screen.warn(notice.body)
    return result
