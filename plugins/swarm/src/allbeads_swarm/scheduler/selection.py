"""Selects the workers that start now, and gives a reason for each of the others."""

import os
import shutil
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import product
from typing import NamedTuple

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.model import Rig
from allbeads.paths import list_ancestor_directories
from allbeads.records import FederatedBeadRecord
from allbeads_agents.api import select_usable_providers
from allbeads_postmaster.api import patterns_overlap
from allbeads_relay.api import (
    AdapterSelection,
    RelayProject,
    RunPolicy,
    find_beads_closed_on_base,
    get_worktree_path,
    load_project,
)
from allbeads_swarm.cluster.coordinator import ClusterCoordinator
from allbeads_swarm.costs.database import CostDatabase
from allbeads_swarm.costs.limits import find_budget_violation
from allbeads_swarm.scheduler.survey import Candidate, Survey
from allbeads_swarm.workers.model import (
    LIVE_STATES,
    RESTARTABLE_STATES,
    STATE_DELIVERED,
    STATE_LANDED,
    STATE_PARKED,
    Worker,
)
from allbeads_swarm.workers.registry import WorkerRegistry
lazy from allbeads_agents.api import format_failure_reasons

_REVIEW_BOUND_STATES = (*LIVE_STATES, *RESTARTABLE_STATES, STATE_DELIVERED)
"""Workers that await a review, or will do so without further input."""


class ConcurrencyLimits(NamedTuple):
    """The most workers that may run at once, and the most changes that may await a review."""

    max_workers: int
    max_awaiting_review: int


class Schedule(NamedTuple):
    """The workers to start, and those that are held, each with its reason."""

    starting: list[Worker]
    held: list[tuple[Worker, str]]


class PreflightChecker:
    """Finds the conditions that would make a worker fail immediately, before a process is started for it.

    Each rig is checked once. `allowance_id`, if given, replaces the allowance of each worker's previous patrol.
    """

    def __init__(
        self, host: Host, registry: WorkerRegistry, cluster: ClusterCoordinator, allowance_id: str | None = None
    ) -> None:
        self.cluster = cluster
        self._host = host
        self._registry = registry
        self._allowance_id = allowance_id
        self._paused_contexts = registry.get_paused_contexts()
        self._projects: dict[Rig, RelayProject] = {}
        self._rig_hold_reasons: dict[Rig, str] = {}
        self._closed_bead_reasons: dict[Rig, dict[str, str]] = {}

    def build_worker(self, rig: Rig, bead: FederatedBeadRecord, epic: str) -> Worker:
        """Return a new, unregistered worker with the bead's owned paths."""
        owned_paths = () if self._get_rig_hold_reason(rig) else RunPolicy(self._projects[rig], bead).owned_paths
        return Worker(rig.context, rig.name, bead["id"], bead["title"], epic, "\n".join(owned_paths))

    def get_hold_reason(self, rig: Rig, worker: Worker) -> str:
        """Return why the worker cannot start, or an empty string."""
        if reason := self._get_rig_hold_reason(rig) or self._closed_bead_reasons[rig].get(worker.id):
            return reason
        allowance_id = self._allowance_id or worker.allowance_id
        with CostDatabase(self._host) as database:
            return find_budget_violation(self._host, database, rig, worker.id, allowance_id) or ""

    def is_outdated_copy(self, worker: Worker, bead: FederatedBeadRecord) -> bool:
        """Return whether the bead predates its landed worker. An older branch of a tracked store shows it as open."""
        previous = self._registry.get_worker(worker.key)
        if previous is None or previous.state != STATE_LANDED:
            return False
        with suppress(ValueError, TypeError):
            return datetime.fromisoformat(bead.get("updated_at", "")).timestamp() < previous.started
        return True

    def _get_rig_hold_reason(self, rig: Rig) -> str:
        if rig not in self._rig_hold_reasons:
            try:
                self._rig_hold_reasons[rig] = self._check_rig(rig)
            except AbError as error:
                self._rig_hold_reasons[rig] = f"{error.message} {error.hint}".strip()
        return self._rig_hold_reasons[rig]

    def _check_rig(self, rig: Rig) -> str:
        host = self._host
        if rig.context in self._paused_contexts:
            return f"The context {rig.context} is paused. Run `ab swarm resume`."
        if reason := self.cluster.get_context_hold_reason(rig.context):
            return reason
        project = self._projects[rig] = load_project(host, rig, AdapterSelection())
        self._closed_bead_reasons[rig] = find_beads_closed_on_base(host, rig, project.adapter.repository.base_branch)
        min_free_gb = host.settings.values["swarm"]["min_free_gb"]
        worktree_path = get_worktree_path(host, rig, "any", project.local_config.worktree_root)
        if any(_get_free_bytes(path) < min_free_gb * 1e9 for path in (rig.path, worktree_path)):
            return f"The disk has less than {min_free_gb:g} GB free."
        providers, reasons = select_usable_providers(host, rig.context, project.adapter.providers.provider_order)
        return "" if providers else f"No provider can work. {format_failure_reasons(reasons)}"


def select_workers(
    rigs: Collection[Rig],
    workers: Sequence[Worker],
    survey: Survey,
    limits: ConcurrencyLimits,
    checker: PreflightChecker,
) -> Schedule:
    """Fill the free slots, first with existing `workers` that can restart, and then with the survey's candidates."""
    schedule = Schedule([], [])
    rigs_by_name = {rig.full_name: rig for rig in rigs}
    live_workers = [worker for worker in workers if worker.state in LIVE_STATES]
    review_count = sum(worker.state in _REVIEW_BOUND_STATES for worker in workers)

    def start_or_hold(worker: Worker, reason: str) -> bool:
        reason = (
            reason
            or _find_concurrency_conflict(worker, live_workers, limits)
            or checker.get_hold_reason(rigs_by_name[worker.rig_full_name], worker)
        )
        if reason:
            schedule.held.append((worker, reason))
            return False
        schedule.starting.append(worker)
        live_workers.append(worker)
        return True

    for worker in workers:
        if worker.state in RESTARTABLE_STATES:
            start_or_hold(worker, _check_restart(worker, survey))

    existing_keys = {worker.key for worker in workers}
    for candidate in survey.candidates:
        rig, bead = candidate.rig, candidate.bead
        worker = Worker(rig.context, rig.name, bead["id"], bead["title"], candidate.epic)
        if worker.key in existing_keys:
            continue
        reason = _check_candidate(worker, candidate, live_workers, limits, checker)
        if not reason and review_count >= limits.max_awaiting_review:
            reason = f"{limits.max_awaiting_review} changes await your review, or soon will."
        if not reason:
            try:
                worker = checker.build_worker(rig, bead, candidate.epic)
            except AbError as error:
                reason = f"{error.message} {error.hint}"
        if start_or_hold(worker, reason):
            review_count += 1
    return schedule


def _check_restart(worker: Worker, survey: Survey) -> str:
    if worker.state == STATE_PARKED and worker.until > time.time():
        return f"It is parked until {time.strftime('%a %H:%M', time.localtime(worker.until))}."
    if worker.epic and (worker.context, worker.epic) not in survey.active_epics:
        return f"Its epic {worker.epic} is not in progress."
    return survey.hold_reasons.get(worker.key, "")


def _check_candidate(
    worker: Worker,
    candidate: Candidate,
    live_workers: Sequence[Worker],
    limits: ConcurrencyLimits,
    checker: PreflightChecker,
) -> str:
    cluster = checker.cluster
    # An open lease is reported first, because it says more than a synchronized claim does.
    if cluster.get_lease(worker.key) and (reason := cluster.get_bead_hold_reason(worker.key, candidate.bead)):
        return reason
    if reason := candidate.hold_reason or _find_concurrency_conflict(worker, live_workers, limits):
        return reason
    if checker.is_outdated_copy(worker, candidate.bead):
        return "It has landed, but an older store is checked out."
    return cluster.get_bead_hold_reason(worker.key, candidate.bead)  # Last, because it may query the server.


def _find_concurrency_conflict(worker: Worker, live_workers: Sequence[Worker], limits: ConcurrencyLimits) -> str:
    if len(live_workers) >= limits.max_workers:
        return f"All {limits.max_workers} worker slot(s) are taken."
    for other in live_workers:
        if other.rig_full_name == worker.rig_full_name:
            pattern_pairs = product(_list_owned_patterns(worker), _list_owned_patterns(other))
            if any(patterns_overlap(first, second) for first, second in pattern_pairs):
                return f"Its paths overlap those of {other.id}."
    return ""


def _list_owned_patterns(worker: Worker) -> list[str]:
    """Return a glob for each owned path. A path may be a directory, so it includes everything below it."""
    paths = [os.path.normpath(path).strip("/") for path in worker.owned.splitlines()]
    return ["**" if path in (".", "") else f"{path}/**" for path in paths]


def _get_free_bytes(path: str) -> int:
    """Return the free space on the file system that `path` is on, or will be created on."""
    existing_path = next(directory for directory in list_ancestor_directories(path) if os.path.exists(directory))
    return shutil.disk_usage(existing_path).free
