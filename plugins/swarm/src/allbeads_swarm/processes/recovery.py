"""Recovery after a worker's process has failed or been killed."""

import time
from collections.abc import Sequence

from allbeads.host import Host
from allbeads_federation.api import Fleet
from allbeads_postmaster.api import get_run_address
from allbeads_swarm.workers.model import STATE_FAILED, STATE_PARKED, Worker
from allbeads_swarm.workers.registry import WorkerRegistry
lazy from allbeads_agents.api import release_agent_locks

_INITIAL_BACKOFF = 5
_BACKOFF_FACTOR = 6
_MAX_BACKOFF = 3600


def schedule_restart(
    host: Host, registry: WorkerRegistry, worker: Worker, reason: str, hint: str = "", *, use_backoff: bool = True
) -> None:
    """Park the worker for a restart with exponential backoff, or mark it failed after `swarm.max_restarts`."""
    if worker.deaths >= host.settings.values["swarm"]["max_restarts"]:
        if failed := registry.transition_worker(worker, STATE_FAILED, reason, hint or "Its work is kept."):
            release_worker_locks(host, [failed])
        return
    delay = min(_INITIAL_BACKOFF * _BACKOFF_FACTOR**worker.deaths, _MAX_BACKOFF) if use_backoff else 0
    registry.transition_worker(worker, STATE_PARKED, reason, hint, until=time.time() + delay, deaths=worker.deaths + 1)


def release_worker_locks(host: Host, workers: Sequence[Worker]) -> None:
    """Release the file locks of the workers' coders, which a killed process cannot do itself."""
    rigs = {rig.full_name: rig for rig in Fleet(host).visible_rigs}
    for worker in workers:
        release_agent_locks(host, get_run_address(rigs[worker.rig_full_name], worker.id))
