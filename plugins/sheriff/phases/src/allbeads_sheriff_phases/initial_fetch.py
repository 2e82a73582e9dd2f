"""The first fetch of a Boss and its rigs, when the Boss is added to a context."""

from functools import partial

from allbeads.errors import AbError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.setup import FollowUp
lazy from allbeads.concurrency import run_trio
lazy from allbeads.cycle import run_single_cycle
lazy from allbeads_boss.api import RemoteSyncState, resolve_boss_rig
lazy from allbeads_sheriff_phases.poll import POLL_PHASE


def fetch_team(host: Host, context: str) -> None:
    """Run the `poll` phase for `context`. Raise AbError if its Boss cannot be fetched, and warn about each rig."""
    host.reload()  # the context is new
    result = run_trio(partial(run_single_cycle, host.for_context(context), phases=[POLL_PHASE]))
    host.reload()  # the phase registered the managed clones
    boss = resolve_boss_rig(host, host.context(context))
    is_managed = boss.clone is not None and boss.clone.rig == boss.rig
    if is_managed and (failure := RemoteSyncState(host, boss.rig.path).get_backoff(publish=False)):
        hint = "Check the address and `ab whoami`, then add it again."
        raise AbError(f"The Boss could not be fetched. {failure.message}", hint)
    for problem in result["problems"]:
        host.screen.warn(f"{problem['rig']}: {problem['message']} {problem['hint']}".strip(": "))


@hookimpl
def ab_boss_added(host: Host, context: str) -> list[FollowUp]:
    """Return the follow-up that fetches the new Boss's team."""
    return [FollowUp("fetch", partial(fetch_team, host, context))]
