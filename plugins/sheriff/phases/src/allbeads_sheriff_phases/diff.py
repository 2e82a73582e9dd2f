"""The `diff` phase: read the stores that have changed since the last cycle."""

import trio

from allbeads.errors import AbError
from allbeads.hooks import hookimpl
from allbeads.protocols.sheriff import Cycle, Phase
from allbeads_boss.api import has_boss_layout
from allbeads_federation.api import ask
from allbeads_sheriff_phases.cycle_state import get_shared_state, report_error
from allbeads_sheriff_phases.flow.team_stores import TeamStores
from allbeads_sheriff_phases.teams import get_teams


async def run_diff_phase(cycle: Cycle) -> None:
    """Load each team's stores into the shared state."""
    await trio.to_thread.run_sync(_load_team_stores, cycle)


def get_team_stores(cycle: Cycle) -> dict[str, TeamStores]:
    """Return this cycle's stores by context, loading them now if the `diff` phase did not run."""
    state = get_shared_state(cycle)
    if state.stores_cycle is not cycle:
        _load_team_stores(cycle)
    return state.stores


def _load_team_stores(cycle: Cycle) -> None:
    state = get_shared_state(cycle)
    state.stores = {}
    state.stores_cycle = cycle
    teams = get_teams(cycle)
    paths = {member.rig.path for team in teams.values() for member in (team.boss, *team.members)}
    paths |= {clone.rig.path for team in teams.values() for clone in team.clones}
    state.digest_cache = {path: digest for path, digest in state.digest_cache.items() if path in paths}
    if cycle.host.contexts:
        ask(cycle.host, lambda graph: None)  # refreshes the index, and the exports of Dolt stores that changed
    for context, team in teams.items():
        if not has_boss_layout(team.boss.rig):
            continue
        stores = TeamStores(cycle.host, team, state.digest_cache)
        try:
            stores.read_boss()
            stores.read_members()
        except (AbError, OSError) as error:
            if team.boss.rig.path not in state.exchanging_paths:
                report_error(cycle, context, team.boss.rig.name, error)
        else:
            state.stores[context] = stores


@hookimpl
def ab_sheriff_phases() -> list[Phase]:
    """Return the `diff` phase."""
    return [Phase("diff", 20, run_diff_phase)]
