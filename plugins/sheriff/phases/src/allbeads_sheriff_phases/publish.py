"""The `publish` phase: push the changes in the managed clones and in the checkouts that opted in."""

import trio

from allbeads.hooks import hookimpl
from allbeads.protocols.sheriff import Cycle, Phase
from allbeads_boss.api import SyncTarget, build_unpublished_problem, has_unpublished_beads
from allbeads_sheriff_phases.remotes import exchange_targets
from allbeads_sheriff_phases.teams import get_teams, list_opted_in_checkouts


async def run_publish_phase(cycle: Cycle) -> None:
    """Publish the rigs, then the Bosses, so that a Boss does not refer to a copy that teammates cannot fetch yet."""
    teams = (await trio.to_thread.run_sync(get_teams, cycle)).values()
    member_clones = [member.clone for team in teams for member in team.members if member.clone]
    removed_clones = [clone for team in teams for clone in team.removed_clones]
    await exchange_targets(cycle, member_clones + removed_clones + list_opted_in_checkouts(cycle), publish=True)
    await exchange_targets(cycle, [team.boss.clone for team in teams if team.boss.clone], publish=True)
    if removed_clones and not cycle.dry_run:
        await trio.to_thread.run_sync(_check_removed_clones, cycle, removed_clones)


def _check_removed_clones(cycle: Cycle, clones: list[SyncTarget]) -> None:
    for clone in clones:
        if has_unpublished_beads(cycle.host, clone):
            cycle.failed(clone.rig.context, *build_unpublished_problem(clone))
        else:
            cycle.again()  # the next cycle unregisters it


@hookimpl
def ab_sheriff_phases() -> list[Phase]:
    """Return the `publish` phase."""
    return [Phase("publish", 80, run_publish_phase)]
