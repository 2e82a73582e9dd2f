"""The `sync` phase: hand down work, raise discoveries, roll up statuses and update the shadows."""

import trio

from allbeads.errors import AbError
from allbeads.hooks import hookimpl
from allbeads.protocols.sheriff import Cycle, Phase
from allbeads_sheriff_phases.approval_requests import close_obsolete_requests, process_approval_requests
from allbeads_sheriff_phases.cycle_state import report_error
from allbeads_sheriff_phases.diff import get_team_stores
from allbeads_sheriff_phases.flow.executor import synchronize_team
from allbeads_sheriff_phases.flow.team_stores import TeamStores


async def run_sync_phase(cycle: Cycle) -> None:
    """Synchronize each Boss with its rigs. A failure in one context does not affect the others."""
    stores_by_context = await trio.to_thread.run_sync(get_team_stores, cycle)
    for context, stores in stores_by_context.items():
        try:
            await trio.to_thread.run_sync(_sync_context, cycle, stores)
        except (AbError, OSError) as error:
            report_error(cycle, context, stores.team.boss.rig.name, error)


def _sync_context(cycle: Cycle, stores: TeamStores) -> None:
    boss = stores.team.boss.rig
    pending_beads = synchronize_team(cycle, stores, trio.from_thread.check_cancelled)
    if cycle.dry_run:
        return
    actions = process_approval_requests(cycle.host, boss, pending_beads) if pending_beads else {}
    for bead_id, action in actions.items():
        cycle.changed(boss.context, boss.name, action, bead_id)
    if any(action != "asked" for action in actions.values()):
        # A decision changed the Boss's store, so propagate it in this cycle.
        stores.invalidate_cache(boss)
        stores.refresh_exports()
        pending_beads = synchronize_team(cycle, stores, trio.from_thread.check_cancelled)
    close_obsolete_requests(cycle.host, boss, pending_beads)


@hookimpl
def ab_sheriff_phases() -> list[Phase]:
    """Return the `sync` phase."""
    return [Phase("sync", 30, run_sync_phase)]
