"""Updates the registry after process deaths, the user's decisions, merges, and changes to a bead's status."""

from collections.abc import Callable, Sequence
from functools import partial

from allbeads.errors import AbError, HeldError
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_relay.api import RunRepository, SharedStoreUnavailableError
from allbeads_swarm.operations.control import halt_workers
from allbeads_swarm.processes.recovery import schedule_restart
from allbeads_swarm.workers.liveness import has_died
from allbeads_swarm.workers.model import (
    AWAITING_HUMAN_STATES,
    HALTED_STATES,
    STATE_CLOSED,
    STATE_DELIVERED,
    STATE_KILLED,
    STATE_LANDED,
    STATE_QUEUED,
    STATE_STOPPED,
    STATE_WAITING,
    Worker,
)
from allbeads_swarm.workers.outcomes import BEAD_CLOSED_REASON, has_landed, is_abandoned
from allbeads_swarm.workers.registry import WorkerRegistry
lazy from allbeads.concurrency import run_trio
lazy from allbeads_relay.api import RunRequest, clean_up_run


class WorkerReconciler:
    """Reconciles workers during one round. An error for one worker is passed to `on_error`, and affects no other."""

    def __init__(
        self, host: Host, registry: WorkerRegistry, rigs: Sequence[Rig], on_error: Callable[[Worker, AbError], None]
    ) -> None:
        self._host = host
        self._registry = registry
        self._on_error = on_error
        # A repository fetches each base branch at most once.
        self._repositories = {rig.full_name: RunRepository(host, rig) for rig in rigs}

    def reconcile_with_run(self, worker: Worker, *, fetch: bool) -> None:
        """Handle the death of the worker's process, or a change to its run. With `fetch`, check remotes for a merge."""
        try:
            if has_died(self._host, worker):
                schedule_restart(self._host, self._registry, worker, "Its process died.", use_backoff=False)
            elif worker.state in (*AWAITING_HUMAN_STATES, *HALTED_STATES):
                self._apply_run_state(worker, fetch=fetch)
        except AbError as error:
            self._on_error(worker, error)

    def reconcile_with_bead(self, worker: Worker, bead_status: str | None) -> None:
        """Handle the status of the worker's bead, which is None if the bead is missing."""
        runs = self._repositories[worker.rig_full_name]
        try:
            if bead_status == "blocked":
                reason = "Its bead was blocked. Its work is kept."
                halt_workers(self._host, self._registry, [worker], STATE_STOPPED, reason)
            elif bead_status == "open" and is_abandoned(runs, worker):
                self._registry.remove_worker(worker)
            # A bead may be missing only on the branch that is checked out, so that ends only a killed worker.
            elif bead_status == "closed" or (bead_status is None and worker.state == STATE_KILLED):
                self._finish_worker(runs, worker)
        except AbError as error:
            self._on_error(worker, error)

    def _apply_run_state(self, worker: Worker, *, fetch: bool) -> None:
        runs = self._repositories[worker.rig_full_name]
        run = runs.find_run(worker.id)
        if run is None or runs.is_active(worker.id):
            return
        run = runs.close_if_merged(run, fetch=fetch and worker.state == STATE_DELIVERED) or run
        if run.state.landed_commit:
            self._clean_up_landed_worker(runs, worker)
        elif worker.state in HALTED_STATES:
            if run.state.awaits_merge:  # The user has completed the run manually.
                self._registry.transition_worker(worker, STATE_WAITING)
        elif not (run.state.awaits_user or run.state.is_complete):  # The user has approved or answered.
            self._registry.transition_worker(worker, STATE_QUEUED)

    def _finish_worker(self, runs: RunRepository, worker: Worker) -> None:
        # A process that lands a run closes the bead before it writes the checkpoint, so check for one first.
        is_landing = worker.state == STATE_DELIVERED and runs.is_active(worker.id)
        if has_landed(runs, worker):
            self._clean_up_landed_worker(runs, worker)
        elif not is_landing:
            halt_workers(self._host, self._registry, [worker], STATE_CLOSED, BEAD_CLOSED_REASON)

    def _clean_up_landed_worker(self, runs: RunRepository, worker: Worker) -> None:
        failure = ""
        try:
            if runs.find_run(worker.id):
                result = run_trio(partial(clean_up_run, self._host, RunRequest(worker.id, worker.context, worker.rig)))
                failure = result["reason"] if "error" in result else ""
        except HeldError, SharedStoreUnavailableError:
            return  # The run is locked, or the other machines cannot be notified. A later round tries again.
        except AbError as error:
            failure = error.message
        self._registry.transition_worker(worker, STATE_LANDED, f"Its worktree is kept. {failure}" if failure else "")
