"""The outcome of a worker whose bead has been closed, or whose run has been abandoned."""

import time
from collections.abc import Sequence

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_federation.api import Graph, ask, get_bead_availability
from allbeads_relay.api import RunRepository
from allbeads_swarm.workers.liveness import get_patrolled_rig_names
from allbeads_swarm.workers.model import (
    AWAITING_HUMAN_STATES,
    FINISHED_STATES,
    LIVE_STATES,
    STATE_CLOSED,
    STATE_LANDED,
    BeadKey,
    Worker,
)
from allbeads_swarm.workers.registry import WorkerRegistry

BEAD_CLOSED_REASON = "Its bead was closed or deleted. Its worktree is kept."


def has_landed(runs: RunRepository, worker: Worker) -> bool:
    """Return whether the worker's run has landed, even if it has been cleaned up since."""
    if run := runs.find_run(worker.id):
        return bool(run.state.landed_commit)
    # In any other state the worker may have started no run, so the bead's checkpoints may be an earlier worker's.
    state = runs.read_bead_state(worker.id) if worker.state in AWAITING_HUMAN_STATES else None
    return bool(state and state.landed_commit)


def is_abandoned(runs: RunRepository, worker: Worker) -> bool:
    """Return whether the user has cleaned up the run of a worker whose bead is open."""
    return worker.state in AWAITING_HUMAN_STATES and runs.find_run(worker.id) is None


def get_reconciled_workers(
    host: Host, registry: WorkerRegistry, rigs: Sequence[Rig], *, include_finished: bool
) -> list[Worker]:
    """Return the workers as a patrol would leave them, without changing the registry.

    Only a patrol records outcomes, so they are computed here for the rigs that none covers.
    """
    workers = registry.list_workers(rigs, include_finished=include_finished)
    patrolled_names = get_patrolled_rig_names(host, registry)
    unpatrolled_rigs = {rig.full_name: rig for rig in rigs if rig.full_name not in patrolled_names}
    idle_workers = [
        worker
        for worker in workers
        if worker.rig_full_name in unpatrolled_rigs and worker.state not in (*LIVE_STATES, *FINISHED_STATES)
    ]
    if not idle_workers:
        return workers

    def get_bead_statuses(graph: Graph) -> dict[BeadKey, str | None]:
        beads = {
            worker.key: get_bead_availability(graph, unpatrolled_rigs[worker.rig_full_name], worker.id)
            for worker in idle_workers
        }
        return {key: bead.status if bead else None for key, bead in beads.items()}

    contexts = {worker.context for worker in idle_workers}
    statuses = ask(host, get_bead_statuses, context=contexts.pop() if len(contexts) == 1 else None)
    reconciled_workers = []
    for worker in workers:
        reconciled: Worker | None = worker
        if worker.key in statuses:
            try:
                runs = RunRepository(host, unpatrolled_rigs[worker.rig_full_name])
                reconciled = _apply_outcome(runs, worker, statuses[worker.key])
            except AbError as error:
                host.screen.warn(f"The run of {worker.id} cannot be read. {error.message}")
        if reconciled and (include_finished or reconciled.state not in FINISHED_STATES):
            reconciled_workers.append(reconciled)
    return reconciled_workers


def _apply_outcome(runs: RunRepository, worker: Worker, bead_status: str | None) -> Worker | None:
    if bead_status == "open" and is_abandoned(runs, worker):
        return None
    if bead_status is None and runs.find_run(worker.id) is None:
        return worker
    if has_landed(runs, worker):
        return worker._replace(state=STATE_LANDED, reason="", hint="", since=time.time())
    if bead_status == "closed":
        return worker._replace(state=STATE_CLOSED, reason=BEAD_CLOSED_REASON, hint="", since=time.time())
    return worker
