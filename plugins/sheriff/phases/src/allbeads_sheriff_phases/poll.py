"""The `poll` phase: fetch each Boss, then the rigs in its manifest."""

import trio

from allbeads.hooks import hookimpl
from allbeads.protocols.sheriff import Cycle, Phase
from allbeads_boss.api import SyncTarget, TeamRig
from allbeads_sheriff_phases.cycle_state import get_shared_state
from allbeads_sheriff_phases.remotes import exchange_targets
from allbeads_sheriff_phases.teams import list_opted_in_checkouts, load_teams, resolve_bosses


async def run_poll_phase(cycle: Cycle) -> None:
    """Fetch every team, and load the teams into the shared state."""
    state = get_shared_state(cycle)
    # If this phase fails, the later ones must not use an earlier cycle's teams.
    state.teams = {}
    state.teams_cycle = cycle
    bosses = await trio.to_thread.run_sync(resolve_bosses, cycle)
    await exchange_targets(cycle, [boss.clone for boss in bosses if boss.clone], publish=False)
    member_targets = await trio.to_thread.run_sync(_load_member_targets, cycle, bosses)
    await exchange_targets(cycle, member_targets, publish=False)


def _load_member_targets(cycle: Cycle, bosses: list[TeamRig]) -> list[SyncTarget]:
    teams = load_teams(cycle, bosses).values()
    clones = [member.clone for team in teams for member in team.members if member.clone]
    return clones + list_opted_in_checkouts(cycle)


POLL_PHASE = Phase("poll", 10, run_poll_phase)


@hookimpl
def ab_sheriff_phases() -> list[Phase]:
    """Return the `poll` phase."""
    return [POLL_PHASE]
