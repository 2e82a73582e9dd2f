"""Starts, answers, halts and resumes workers. Only the user may call these use cases, never an agent."""

from collections.abc import Sequence
lazy from functools import partial

from allbeads.errors import HeldError, NotFoundError, UsageError
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_federation.api import Fleet
from allbeads_postmaster.api import RESUME_ORDER, CallerSession
from allbeads_relay.api import get_relay_actor, require_no_remote_run, resolve_bead_ref
from allbeads_swarm.cluster.coordinator import QUEUED_HINT, ClusterCoordinator
from allbeads_swarm.cluster.remote_workers import RemoteController, release_bead_lease
from allbeads_swarm.operations.status import WorkerSelector, describe_workers
from allbeads_swarm.processes.launcher import launch_workers
from allbeads_swarm.processes.recovery import release_worker_locks
from allbeads_swarm.records import ControlResult, WorkerStatus
from allbeads_swarm.workers.liveness import (
    LockHolder,
    get_live_patrols,
    get_liveness_lock_path,
    get_patrolled_rig_names,
    has_died,
    terminate_lock_holders,
)
from allbeads_swarm.workers.model import (
    AWAITING_HUMAN_STATES,
    FINISHED_STATES,
    HALTABLE_STATES,
    LIVE_STATES,
    RESUMABLE_STATES,
    STATE_KILLED,
    STATE_PAUSED,
    STATE_QUEUED,
    STATE_RUNNING,
    STATE_STOPPED,
    SUSPENDED_STATES,
    Worker,
)
from allbeads_swarm.workers.registry import WorkerRegistry
lazy from allbeads.concurrency import run_trio
lazy from allbeads_federation.api import get_bead
lazy from allbeads_relay.api import RunRequest, require_claimable, revise_run
lazy from allbeads_swarm.scheduler.selection import ConcurrencyLimits, PreflightChecker, select_workers
lazy from allbeads_swarm.scheduler.survey import survey_graph


def spawn_worker(host: Host, selector: WorkerSelector) -> ControlResult:
    """Start a worker for one bead now, regardless of its epic and of the number of running workers."""
    CallerSession(host).require_human("start a worker")
    rig, bead_id = _resolve_ref(host, selector)
    bead = get_bead(host, bead_id, rig=rig.full_name)
    key = (rig.context, rig.name, bead_id)
    with WorkerRegistry(host) as registry, ClusterCoordinator(host) as cluster:
        cluster.refresh_snapshots([rig], sync_costs=True)
        if reason := cluster.get_bead_hold_reason(key, bead):
            raise HeldError(f"{bead_id} can't start. {reason}", f"If that is wrong, run `ab swarm release {bead_id}`.")
        require_claimable(host, bead, get_relay_actor(host), cluster.get_former_actors().get(key, ()))
        checker = PreflightChecker(host, registry, cluster)
        new_worker = checker.build_worker(rig, bead, epic="")
        if reason := checker.get_hold_reason(rig, new_worker):
            raise UsageError(f"{bead_id} can't start. {reason}")
        worker = registry.add_worker(new_worker) or registry.get_worker(key)
        if worker is None or (worker.state in LIVE_STATES and not has_died(host, worker)):
            raise HeldError(f"{bead_id} already has a worker.", f"Watch it with `ab swarm attach {bead_id}`.")
        return _build_result(host, launch_workers(host, registry, [worker]))


def answer_worker(host: Host, selector: WorkerSelector, text: str) -> ControlResult:
    """Answer a worker's question or request changes, and restart the worker in the background."""
    CallerSession(host).require_human("answer a worker")
    with WorkerRegistry(host) as registry:
        [worker] = _select_unfinished_workers(host, registry, selector)
        request = RunRequest(worker.id, worker.context, worker.rig)
        result = run_trio(partial(revise_run, host, request, text, continue_run=False))
        if "error" in result:
            raise UsageError(result["reason"], result["hint"])
        return _build_result(host, _restart_workers(host, registry, [worker]))


def release_remote_bead(host: Host, selector: WorkerSelector) -> ControlResult:
    """Release a bead that is leased to a machine which is no longer available."""
    rig, bead_id = _resolve_ref(host, selector)
    CallerSession(host).require_human("release a bead")
    lease = release_bead_lease(host, rig, bead_id)
    notes = [f"{bead_id} was {lease['state']} on {lease['machine']}. Now any machine may start it afresh."]
    if lease["delivered"]:
        notes.append("Close its pull request, if it has one.")
    return ControlResult(workers=[], notes=notes)


def resume_selected_workers(host: Host, selector: WorkerSelector) -> ControlResult:
    """Resume one worker, whatever halted it. Without a `ref`, resume the workers that are paused or stopped."""
    CallerSession(host).require_human("resume the swarm")
    remote = RemoteController(host)
    with WorkerRegistry(host) as registry:
        for context in _list_selected_contexts(host, selector):
            registry.set_context_paused(context, False)
            remote.set_context_paused(context, False)
        remote_workers = _send_remote_order(host, remote, selector, RESUME_ORDER)
        if selector.ref and remote_workers is not None:
            return _build_result(host, [], remote_workers)
        workers = _select_unfinished_workers(host, registry, selector)
        if selector.ref and (context := workers[0].context) in registry.get_paused_contexts():
            raise UsageError(f"The context {context} is paused.", f"Run `ab swarm resume --context {context}`.")
        resumable_states = RESUMABLE_STATES if selector.ref else SUSPENDED_STATES
        workers = [worker for worker in workers if worker.state in resumable_states or has_died(host, worker)]
        resumed_workers = _restart_workers(host, registry, workers)
    if not selector.ref:
        remote.raise_if_unreachable()
    return _build_result(host, resumed_workers, remote_workers or [])


def halt_selected_workers(host: Host, selector: WorkerSelector, state: str) -> ControlResult:
    """Halt workers in `state`, which is `paused`, `stopped` or `killed`. Their work is kept."""
    CallerSession(host).require_human("halt a worker")
    remote = RemoteController(host)
    # Without a ref, `stop` affects only this machine, for example before it is shut down.
    is_cluster_wide = not selector.ref and state != STATE_STOPPED
    with WorkerRegistry(host) as registry:
        remote_workers = _send_remote_order(host, remote, selector, state) if selector.ref or is_cluster_wide else None
        if selector.ref and remote_workers is not None:
            return _build_result(host, [], remote_workers)
        paused_contexts = []
        if selector.ref is None:
            paused_contexts = _prevent_restarts(host, registry, remote, selector, state, remote_workers or [])
        if paused_contexts and remote_workers is not None:
            # Another machine's patrol may have started a worker before the pause took effect.
            remote_workers += _send_remote_order(host, remote, selector, state) or []
        workers = _select_unfinished_workers(host, registry, selector)
        halted_workers = halt_workers(host, registry, workers, state)
        # A process may still be exiting just after it has recorded its result.
        terminate_lock_holders(
            _get_lock_holder(host, worker) for worker in workers if worker.state in AWAITING_HUMAN_STATES
        )
    if is_cluster_wide:
        remote.raise_if_unreachable()
    notes = [f"Nothing starts in {context} until `ab swarm resume`." for context in paused_contexts]
    return _build_result(host, halted_workers, remote_workers or [], notes)


def halt_workers(
    host: Host, registry: WorkerRegistry, workers: Sequence[Worker], state: str, reason: str = ""
) -> list[Worker]:
    """Move local workers to a halted or finished `state`, end their processes, and return those that changed."""
    halted_workers = []
    processes = []
    for selected in workers:
        worker: Worker | None = selected
        while worker and (state in FINISHED_STATES or worker.state in HALTABLE_STATES[state]):
            if halted := registry.transition_worker(worker, state, reason):
                halted_workers.append(halted)
                if worker.state == STATE_RUNNING:
                    processes.append(_get_lock_holder(host, worker))
                break
            worker = registry.get_worker(selected.key)  # Another process changed it first, so try again.
    terminate_lock_holders(processes, force=state == STATE_KILLED)
    release_worker_locks(host, halted_workers)
    with ClusterCoordinator(host) as cluster:
        for halted in halted_workers:
            cluster.publish_state(registry, halted)
    return halted_workers


def list_result_notes(result: ControlResult) -> list[str]:
    """Return the result's notes, and the reason for each worker that could not start."""
    return [
        *result["notes"],
        *(f"{worker['id']}: {worker['reason']}" for worker in result["workers"] if worker["reason"]),
    ]


def _prevent_restarts(
    host: Host,
    registry: WorkerRegistry,
    remote: RemoteController,
    selector: WorkerSelector,
    state: str,
    remote_workers: Sequence[WorkerStatus],
) -> list[str]:
    """End patrols or pause contexts, so that no halted worker is replaced. Return the contexts that were paused."""
    contexts = set(_list_selected_contexts(host, selector))
    if state != STATE_PAUSED:
        patrolled_contexts = _stop_patrols(host, registry, Fleet(host).select_rigs(selector.context, selector.rig))
        contexts &= patrolled_contexts | {worker["context"] for worker in remote_workers}
    for context in sorted(contexts):
        if state == STATE_STOPPED or not remote.set_context_paused(context, True):
            registry.set_context_paused(context, True)
    return sorted(contexts)


def _stop_patrols(host: Host, registry: WorkerRegistry, rigs: Sequence[Rig]) -> set[str]:
    """End the patrols that cover only `rigs`. Return the contexts that a wider patrol, or the Sheriff's, covers."""
    rig_names = {rig.full_name for rig in rigs}
    processes = []
    still_patrolled_names = set()
    for scope, patrol in get_live_patrols(host, registry).items():
        if rig_names.issuperset(patrol["rigs"]) and not patrol["by_sheriff"]:
            processes.append(LockHolder(get_liveness_lock_path(host, scope), patrol["pid"]))
        else:
            still_patrolled_names.update(patrol["rigs"])
    terminate_lock_holders(processes)
    return {rig.context for rig in rigs if rig.full_name in still_patrolled_names}


def _restart_workers(host: Host, registry: WorkerRegistry, workers: Sequence[Worker]) -> list[Worker]:
    """Queue the workers, and start those that no patrol covers. A patrol starts the others within its limits."""
    queued = [updated for worker in workers if (updated := registry.transition_worker(worker, STATE_QUEUED, deaths=0))]
    patrolled_names = get_patrolled_rig_names(host, registry)
    patrolled = [worker for worker in queued if worker.rig_full_name in patrolled_names]
    unpatrolled = [worker for worker in queued if worker.rig_full_name not in patrolled_names]
    return [*patrolled, *_start_without_patrol(host, registry, unpatrolled)] if unpatrolled else patrolled


def _start_without_patrol(host: Host, registry: WorkerRegistry, queued: Sequence[Worker]) -> list[Worker]:
    """Start workers with no limit on concurrency. The budget of each one's previous patrol still applies."""
    rigs = Fleet(host).visible_rigs
    contexts = {worker.context for worker in queued}
    workers = [*(worker for worker in registry.list_workers(rigs) if worker.state in LIVE_STATES), *queued]
    with ClusterCoordinator(host) as cluster:
        cluster.refresh_snapshots([rig for rig in rigs if rig.context in contexts], sync_costs=True)
        survey = survey_graph(host, rigs, workers, cluster.get_former_actors(), include_candidates=False)
        limits = ConcurrencyLimits(len(workers), len(workers))
        schedule = select_workers(rigs, workers, survey, limits, PreflightChecker(host, registry, cluster))
    held_workers = [
        updated
        for worker, reason in schedule.held
        if (updated := registry.transition_worker(worker, STATE_QUEUED, reason, QUEUED_HINT))
    ]
    return [*held_workers, *launch_workers(host, registry, schedule.starting)]


def _resolve_ref(host: Host, selector: WorkerSelector) -> tuple[Rig, str]:
    return resolve_bead_ref(host, str(selector.ref), selector.context, selector.rig)


def _select_unfinished_workers(host: Host, registry: WorkerRegistry, selector: WorkerSelector) -> list[Worker]:
    if selector.ref is None:
        return registry.list_workers(Fleet(host).select_rigs(selector.context, selector.rig))
    rig, bead_id = _resolve_ref(host, selector)
    worker = registry.get_worker((rig.context, rig.name, bead_id))
    if worker is None or worker.state in FINISHED_STATES:
        require_no_remote_run(host, rig, bead_id)
        raise NotFoundError(f"{bead_id} has no worker.", f"Start one with `ab swarm spawn {bead_id}`.")
    return [worker]


def _send_remote_order(
    host: Host, remote: RemoteController, selector: WorkerSelector, order: str
) -> list[WorkerStatus] | None:
    if selector.ref is None:
        return remote.send_order(Fleet(host).select_rigs(selector.context, selector.rig), None, order)
    rig, bead_id = _resolve_ref(host, selector)
    return remote.send_order([rig], bead_id, order)


def _list_selected_contexts(host: Host, selector: WorkerSelector) -> list[str]:
    """Return the contexts that `selector` covers entirely."""
    if selector.ref or selector.rig:
        return []
    return list(dict.fromkeys(rig.context for rig in Fleet(host).in_context(selector.context)))


def _get_lock_holder(host: Host, worker: Worker) -> LockHolder:
    return LockHolder(get_liveness_lock_path(host, worker.key), worker.pid)


def _build_result(
    host: Host, workers: Sequence[Worker], remote_workers: Sequence[WorkerStatus] = (), notes: Sequence[str] = ()
) -> ControlResult:
    idle_machines = {str(worker["machine"]) for worker in remote_workers if worker["state"] != STATE_RUNNING}
    remote_notes = [
        f"{machine} acts on it when a patrol runs there. If it is gone, use `ab swarm release`."
        for machine in sorted(idle_machines)
    ]
    return ControlResult(workers=[*describe_workers(host, workers), *remote_workers], notes=[*notes, *remote_notes])
