"""One round of a patrol, real or dry, and the check for whether another is due."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from allbeads.daemons import hold_instance_lock
from allbeads.errors import AbError, HeldError
from allbeads.files import get_stat_signature
from allbeads.host import Host
from allbeads_relay.api import RunRepository
from allbeads_swarm.cluster.coordinator import ClusterCoordinator
from allbeads_swarm.database import ensure_swarm_directory
from allbeads_swarm.patrol.options import PatrolOptions
from allbeads_swarm.patrol.reconciler import WorkerReconciler
from allbeads_swarm.patrol.reporter import PatrolEvent, PatrolReporter
from allbeads_swarm.processes.launcher import launch_workers
from allbeads_swarm.records import DryRunResult, ScheduledBead
from allbeads_swarm.scheduler.selection import PreflightChecker, Schedule, select_workers
from allbeads_swarm.scheduler.survey import Survey, survey_graph
from allbeads_swarm.workers.liveness import get_liveness_lock_path, has_died
from allbeads_swarm.workers.model import (
    AWAITING_HUMAN_STATES,
    LIVE_STATES,
    RESTARTABLE_STATES,
    STATE_PARKED,
    STATE_QUEUED,
    STATE_STOPPED,
    Worker,
)
from allbeads_swarm.workers.registry import WorkerRegistry

_CLUSTER_POLL_INTERVAL = 0.5


class Patrol:
    """The state that a patrol keeps between rounds."""

    def __init__(
        self, host: Host, registry: WorkerRegistry, options: PatrolOptions, on_event: Callable[[PatrolEvent], None]
    ) -> None:
        self.options = options
        self.allowance_id: str | None = None
        self.workers: list[Worker] = []
        """The unfinished workers at the end of the last round."""
        self._host = host
        self._registry = registry
        self._rigs = options.select_rigs(host)
        self._reporter = PatrolReporter(registry, options, on_event)
        self._cluster = ClusterCoordinator(host)
        self._watched_paths: list[str] = []
        self._active_runs: list[tuple[RunRepository, str]] = []
        """The runs of exited workers that another process, such as `ab relay revise`, is driving."""
        self._local_signature: object = None
        self._cluster_signature: object = None
        self._next_cluster_poll_at = 0.0

    @property
    def is_waiting_for_server(self) -> bool:
        """Whether a shared server has been down for less than a lease lasts. Its restart must not end the patrol."""
        since = self._cluster.unavailable_since
        return since is not None and time.time() < since + self._host.settings.values["relay"]["lease_seconds"]

    @property
    def next_restart_time(self) -> float | None:
        """The Unix time at which the next parked worker may restart."""
        now = time.time()
        return min(
            (worker.until for worker in self.workers if worker.state == STATE_PARKED and worker.until > now),
            default=None,
        )

    @contextmanager
    def acquire_scope(self) -> Iterator[None]:
        """Become the only patrol of this scope. Unless it is the Sheriff's, also queue the stopped workers."""
        ensure_swarm_directory(self._host, "alive")
        lock_path = get_liveness_lock_path(self._host, self.options.scope)
        with (
            hold_instance_lock(
                f"{lock_path}.turn",
                lock_path,
                lambda: self._reporter.save_record(self._rigs),
                lambda: HeldError("A patrol is already running there.", "`ab swarm stop` ends it."),
            ),
            self._cluster,
        ):
            for worker in self._registry.list_workers(self._rigs):
                if worker.state == STATE_STOPPED and not self.options.by_sheriff:
                    self._registry.transition_worker(worker, STATE_QUEUED)
            yield

    def run_round(self, host: Host, *, fetch: bool) -> None:
        """Reconcile the workers and start new ones, under the config of `host`. `fetch` checks remotes for merges."""
        self._rigs = self.options.select_rigs(host)
        self._host = self._registry.host = self._cluster.host = host
        # Taken before the state is read, so that a change during this round makes the next one due.
        initial_signature = self._get_registry_and_config_signature()
        self._update_watched_runs()
        run_signature = get_stat_signature(self._watched_paths)

        survey = self._reconcile_workers(fetch=fetch)
        workers = self._registry.list_workers(self._rigs)
        self._reporter.report_workers(workers)
        checker = PreflightChecker(host, self._registry, self._cluster, self.allowance_id)
        schedule = select_workers(self._rigs, workers, survey, self.options.get_limits(host), checker)
        self._start_workers(schedule, workers)

        self.workers = self._registry.list_workers(self._rigs)
        self._reporter.report_workers(self.workers)
        self._reporter.save_record(self._rigs, schedule.held)
        current_keys = {worker.key for worker in self.workers}
        has_lost_race = any(worker.key not in current_keys for worker in schedule.starting)
        self._local_signature = None if has_lost_race else (initial_signature, run_signature)

    def is_round_due(self) -> bool:
        """Return whether a worker, run, lease or base branch has changed. The caller watches the stores."""
        signature = (self._get_registry_and_config_signature(), get_stat_signature(self._watched_paths))
        if signature != self._local_signature:
            return True
        if any(not runs.is_active(bead_id) for runs, bead_id in self._active_runs):
            return True
        if self._cluster.snapshots and time.monotonic() >= self._next_cluster_poll_at:
            self._next_cluster_poll_at = time.monotonic() + _CLUSTER_POLL_INTERVAL
            self._cluster.refresh_snapshots(self._rigs)
            if self._cluster.compute_signature() != self._cluster_signature:
                return True
        return any(has_died(self._host, worker) for worker in self.workers)

    def _get_registry_and_config_signature(self) -> object:
        return self._registry.data_version, get_stat_signature([self._host.paths.config])

    def _update_watched_runs(self) -> None:
        rigs = {rig.full_name: rig for rig in self._rigs}
        paths = []
        self._active_runs = []
        for worker in self._registry.list_workers(self._rigs):
            if worker.state not in AWAITING_HUMAN_STATES:
                continue
            runs = RunRepository(self._host, rigs[worker.rig_full_name])
            with suppress(AbError):  # The reconciler reports an unreadable run.
                if run := runs.find_run(worker.id):
                    paths += runs.list_watched_files(run)
                    if runs.is_active(worker.id):
                        self._active_runs.append((runs, worker.id))
        self._watched_paths = list(dict.fromkeys(paths))

    def _reconcile_workers(self, *, fetch: bool) -> Survey:
        """Update the workers from their runs, leases and beads. Return the survey that supplied the bead statuses."""
        reconciler = WorkerReconciler(self._host, self._registry, self._rigs, self._reporter.report_problem)
        for worker in self._registry.list_workers(self._rigs):
            reconciler.reconcile_with_run(worker, fetch=fetch)

        self._cluster.refresh_snapshots(self._rigs, sync_costs=True)
        self._cluster_signature = self._cluster.compute_signature()
        self._cluster.sync_workers(self._registry, self._rigs)

        workers = self._registry.list_workers(self._rigs)
        live_count = sum(worker.state in LIVE_STATES for worker in workers)
        has_free_slot = live_count < self.options.get_limits(self._host).max_workers
        former_actors = self._cluster.get_former_actors()
        survey = survey_graph(self._host, self._rigs, workers, former_actors, include_candidates=has_free_slot)
        for worker in workers:
            if worker.key in survey.bead_statuses:
                reconciler.reconcile_with_bead(worker, survey.bead_statuses[worker.key])
        return survey

    def _start_workers(self, schedule: Schedule, existing_workers: list[Worker]) -> None:
        existing_keys = {worker.key for worker in existing_workers}
        # A generator, so that each new worker is registered only just before its launch.
        registered = (
            worker if worker.key in existing_keys else self._registry.add_worker(worker) for worker in schedule.starting
        )
        values = {"AB_ALLOWANCE": self.allowance_id, "AB_IDLE_TIMEOUT": self.options.idle_timeout}
        variables = {name: str(value) for name, value in values.items() if value is not None}
        launch_workers(self._host, self._registry, filter(None, registered), variables)


def simulate_patrol(host: Host, options: PatrolOptions) -> DryRunResult:
    """Return what the first round of a new patrol would start, and why it would hold the rest."""
    rigs = options.select_rigs(host)
    with WorkerRegistry(host) as registry, ClusterCoordinator(host) as cluster:
        cluster.refresh_snapshots(rigs, sync_costs=True)
        workers = []
        for worker in registry.list_workers(rigs):
            is_requeued = has_died(host, worker) or worker.state == STATE_STOPPED
            # A new patrol has a new allowance, so the terms of the previous one are cleared.
            workers.append(worker._replace(state=STATE_QUEUED if is_requeued else worker.state, terms="{}"))
        former_actors = cluster.get_former_actors()
        survey = survey_graph(host, rigs, workers, former_actors, include_candidates=True, include_unready=True)
        checker = PreflightChecker(host, registry, cluster)
        schedule = select_workers(rigs, workers, survey, options.get_limits(host), checker)
    not_restartable = [
        (worker, f"Its worker is {worker.state}. {worker.reason}".strip())
        for worker in workers
        if worker.state not in RESTARTABLE_STATES
    ]
    return DryRunResult(
        would_start=[_describe_bead(worker) for worker in schedule.starting],
        held=[{**_describe_bead(worker), "reason": reason} for worker, reason in (*not_restartable, *schedule.held)],
        epics_in_progress=len(survey.active_epics),
        ready_outside_them=survey.other_ready_count,
    )


def _describe_bead(worker: Worker) -> ScheduledBead:
    return ScheduledBead(
        id=worker.id, title=worker.title, rig=worker.rig, context=worker.context, uri=worker.uri, epic=worker.epic
    )
