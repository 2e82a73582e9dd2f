"""The entry point of the Sheriff's `pull-requests` phase."""

from allbeads.errors import AbError
from allbeads.hooks import hookimpl
from allbeads.model import Rig
from allbeads.protocols.sheriff import Cycle, Phase
from allbeads_github.repositories import get_github_settings
lazy from allbeads_github.pulls.poller import poll_pull_requests
lazy from allbeads_relay.api import RunRepository

PHASE_NAME = "pull-requests"
PHASE_ORDER = 16  # after the relay's own check for landed changes


@hookimpl
def ab_sheriff_phases() -> list[Phase]:
    """Return the phase that polls pull requests."""
    return [Phase(PHASE_NAME, PHASE_ORDER, _run_phase)]


async def _run_phase(cycle: Cycle) -> None:
    if not cycle.polls:
        return
    for context in cycle.host.contexts.values():
        if get_github_settings(cycle.host, context.name).get("sheriff", "off") != "off":
            for rig in context.rigs:
                await poll_rig(cycle, rig)


async def poll_rig(cycle: Cycle, rig: Rig) -> None:
    """Poll the pull requests of a trusted rig, and report any error to `cycle`."""
    if rig.trust == "untrusted" or not get_github_settings(cycle.host, rig.context):
        return
    runs = RunRepository(cycle.host, rig)
    if runs.may_have_runs():
        try:
            await poll_pull_requests(cycle, rig, runs)
        except AbError as error:
            cycle.failed(rig.context, rig.name, error.message, error.hint)
