"""One cycle without the daemon, for `ab sheriff once`."""

from functools import partial

from allbeads.concurrency import run_trio
from allbeads.cycle import CycleResult, run_single_cycle
from allbeads.hooks import GROUPS
from allbeads.host import Host
from allbeads_sheriff.daemon.state_files import record_cycle
from allbeads_sheriff.daemon.status import RigSideBranch, list_side_branches


class SingleCycleResult(CycleResult):
    """The result of `ab sheriff once`."""

    side_branches: list[RigSideBranch]
    contexts_with_boss: list[str]


def run_cycle_once(host: Host, *, dry_run: bool = False) -> SingleCycleResult:
    """Run all phases and their background work. Unless `dry_run` is true, record the result as the daemon does."""
    result = run_trio(partial(run_single_cycle, host, dry_run=dry_run))
    if not dry_run:
        record_cycle(host, result)
    contexts_with_boss = [context.name for context in host.contexts.values() if context.settings["boss"]]
    phase_names = {entry.name for entry in host.plugins.list_entries(GROUPS["ab_sheriff_phases"])}
    if contexts_with_boss and "sync" not in phase_names:
        host.screen.warn(
            "The `sync` phase is disabled or not installed, so no work moves between a Boss and its rigs. "
            "Enable it with `ab plugins enable`, or install allbeads-sheriff-phases."
        )
    return {**result, "side_branches": list_side_branches(host), "contexts_with_boss": contexts_with_boss}
