"""The status and logs of workers. Reading them requires no patrol."""

from collections.abc import Sequence
from typing import NamedTuple

from allbeads.errors import AbError, NotFoundError
from allbeads.host import Host
from allbeads_federation.api import Fleet
from allbeads_postmaster.api import is_context_shared
from allbeads_relay.api import RunEvent, RunRepository
from allbeads_swarm.costs.totals import get_bead_costs
from allbeads_swarm.records import WorkerStatus
from allbeads_swarm.workers.liveness import has_died
from allbeads_swarm.workers.model import FINISHED_STATES, STATE_DEAD, STATE_PARKED, STATE_RUNNING, Worker
from allbeads_swarm.workers.outcomes import get_reconciled_workers
from allbeads_swarm.workers.registry import WorkerRegistry
lazy from allbeads_postmaster.api import get_machine_name
lazy from allbeads_relay.api import RunState, require_no_remote_run, resolve_bead_ref
lazy from allbeads_swarm.cluster.remote_workers import list_remote_workers

_RECENT_EVENT_COUNT = 50
_MAX_ACTIVITY_LENGTH = 200


class WorkerEvent(RunEvent):
    """An event of a run's log, with the location of its bead."""

    rig: str
    context: str


class WorkerSelector(NamedTuple):
    """Selects one bead's worker by `ref`, or else all workers of a rig, of a context, or of every context."""

    ref: str | None = None
    context: str | None = None
    rig: str | None = None


def list_workers(
    host: Host, *, context: str | None = None, rig: str | None = None, include_finished: bool = False
) -> list[WorkerStatus]:
    """Return this machine's workers, followed by those of the machines that share a context."""
    rigs = Fleet(host).select_rigs(context, rig)
    remote_workers = []
    if any(is_context_shared(host, name) for name in {selected.context for selected in rigs}):
        remote_workers = list_remote_workers(host, rigs, include_finished=include_finished)
    with WorkerRegistry(host) as registry:
        local_workers = get_reconciled_workers(host, registry, rigs, include_finished=include_finished)
    return [*describe_workers(host, exclude_remote_workers(local_workers, remote_workers)), *remote_workers]


def find_local_workers(host: Host, selector: WorkerSelector) -> list[Worker]:
    """Return the selected workers of this machine. Only a `ref` selects a finished worker.

    Raises:
        HeldError: The bead's run is on another machine.
        NotFoundError: The bead has no worker.
    """
    with WorkerRegistry(host) as registry:
        if selector.ref is None:
            return registry.list_workers(Fleet(host).select_rigs(selector.context, selector.rig))
        rig, bead_id = resolve_bead_ref(host, selector.ref, selector.context, selector.rig)
        if worker := registry.get_worker((rig.context, rig.name, bead_id)):
            return [worker]
    require_no_remote_run(host, rig, bead_id)
    raise NotFoundError(f"{bead_id} has no worker.", "`ab swarm list` shows the beads that have one.")


def read_worker_events(host: Host, selector: WorkerSelector, limit: int) -> list[WorkerEvent]:
    """Return the last `limit` events of the selected workers, or all for 0."""
    fleet = Fleet(host)
    events: list[WorkerEvent] = []
    for worker in find_local_workers(host, selector):
        runs = RunRepository(host, fleet.resolve_rig(worker.rig, worker.context))
        for event in runs.read_events(worker.id, limit):
            events.append({**event, "id": worker.id, "rig": worker.rig, "context": worker.context})
    return sorted(events, key=lambda event: event["at"])[-limit:]


def exclude_remote_workers(workers: Sequence[Worker], remote_workers: Sequence[WorkerStatus]) -> list[Worker]:
    """Return the local `workers` whose beads no other machine has."""
    remote_keys = {(worker["context"], worker["rig"], worker["id"]) for worker in remote_workers}
    return [worker for worker in workers if worker.key not in remote_keys]


def describe_workers(host: Host, workers: Sequence[Worker]) -> list[WorkerStatus]:
    """Combine each local worker with the state of its run and its cost."""
    fleet = Fleet(host)
    rigs = {rig.full_name: rig for rig in fleet.visible_rigs}
    costs = get_bead_costs(host, [worker.key for worker in workers])
    machines = {
        context: get_machine_name(host) if is_context_shared(host, context) else None
        for context in {worker.context for worker in workers}
    }
    statuses = []
    for worker in workers:
        rig = rigs[worker.rig_full_name]
        runs = RunRepository(host, rig)
        run_state = None if worker.state in FINISHED_STATES else _read_run_state(host, runs, worker.id)
        is_dead = has_died(host, worker)
        is_running = worker.state == STATE_RUNNING and not is_dead
        status = WorkerStatus(
            id=worker.id,
            title=worker.title,
            rig=worker.rig,
            context=worker.context,
            reason=worker.reason,
            hint=worker.hint,
            uri=fleet.format_uri(rig, worker.id),
            epic=worker.epic or None,
            state=STATE_DEAD if is_dead else worker.state,
            phase=run_state.phase if run_state else None,
            provider=run_state.provider if run_state else None,
            branch=run_state.branch if run_state else None,
            doing=_get_latest_activity(runs, worker.id) if is_running else None,
            pid=worker.pid if is_running else None,
            seconds=round(worker.seconds if is_dead else worker.runtime),
            since=worker.since,
            until=worker.until if worker.state == STATE_PARKED else None,
            restarts=worker.deaths,
            cost=costs[worker.key],
            machine=machines[worker.context],
        )
        statuses.append(status)
    return statuses


def _read_run_state(host: Host, runs: RunRepository, bead_id: str) -> RunState | None:
    try:
        run = runs.find_run(bead_id)
    except AbError as error:
        host.screen.warn(f"The run of {bead_id} cannot be read. {error.message}")
        return None
    return run.state if run else None


def _get_latest_activity(runs: RunRepository, bead_id: str) -> str | None:
    for event in reversed(runs.read_events(bead_id, _RECENT_EVENT_COUNT)):
        if event["event"] in ("progress", "text", "tool") and event["text"].strip():
            return " ".join(event["text"].split())[:_MAX_ACTIVITY_LENGTH]
    return None
