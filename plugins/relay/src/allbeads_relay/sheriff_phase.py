"""The Sheriff's `landing` phase, which closes the beads whose changes have been merged."""

import trio

from allbeads.errors import AbError
from allbeads.hooks import hookimpl
from allbeads.model import Rig
from allbeads.protocols.sheriff import Cycle, Phase
from allbeads_relay.runs.repository import RunRepository

_PHASE_ORDER = 15
"""Before the diff phase, so that the Boss receives the closure in the same cycle."""


@hookimpl
def ab_sheriff_phases() -> list[Phase]:
    """Register the phase."""
    return [Phase("landing", _PHASE_ORDER, _close_merged_runs)]


async def _close_merged_runs(cycle: Cycle) -> None:
    async with trio.open_nursery() as nursery:
        for context in cycle.host.contexts.values():
            for rig in context.rigs:
                if rig.trust != "untrusted" and RunRepository(cycle.host, rig).may_have_runs():
                    nursery.start_soon(trio.to_thread.run_sync, _close_merged_runs_in_rig, cycle, rig)


def _close_merged_runs_in_rig(cycle: Cycle, rig: Rig) -> None:
    repository = RunRepository(cycle.host, rig)
    try:
        for run in repository.list_runs():
            if repository.close_if_merged(run, fetch=cycle.polls, dry_run=cycle.dry_run):
                cycle.changed(rig.context, rig.name, "landed", f"{run.id} {run.title}")
    except AbError as error:
        cycle.failed(rig.context, rig.name, error.message, error.hint)
