"""Reports a patrol's progress. A state, problem or hold reason is reported only when it changes."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from allbeads.errors import AbError
from allbeads.model import Rig
from allbeads_swarm.patrol.options import PatrolOptions
from allbeads_swarm.records import HeldGroup
from allbeads_swarm.workers.model import STATE_RUNNING, STATE_STARTING, BeadKey, PatrolRecord, Worker
from allbeads_swarm.workers.registry import WorkerRegistry

_MAX_STORED_URIS = 20


class PatrolEvent(NamedTuple):
    """One line of a patrol's output."""

    event: str
    """A worker's new state, or else `started`, `held` or `problem`."""
    text: str
    context: str = ""
    rig: str = ""
    id: str = ""
    """A bead id or, for `held`, a count of beads."""


class PatrolReporter:
    """Passes events to `on_event`, and keeps the patrol's record in the registry current."""

    def __init__(
        self, registry: WorkerRegistry, options: PatrolOptions, on_event: Callable[[PatrolEvent], None]
    ) -> None:
        self._registry = registry
        self._options = options
        self._on_event = on_event
        self._reported_states: dict[BeadKey, tuple[str, int]] = {}
        self._reported_problems: dict[BeadKey, str] = {}
        self._saved_record: PatrolRecord | None = None

    def report_workers(self, workers: Sequence[Worker]) -> None:
        """Report state changes of the unfinished `workers`, and of those that have finished since the last call."""
        current_keys = {worker.key for worker in workers}
        finished_workers = [
            worker
            for key in self._reported_states
            if key not in current_keys and (worker := self._registry.get_worker(key))
        ]
        for worker in (*workers, *finished_workers):
            state = STATE_RUNNING if worker.state == STATE_STARTING else worker.state
            if self._reported_states.get(worker.key) != (state, worker.launch):
                self._reported_states[worker.key] = (state, worker.launch)
                self._emit_worker_event(worker, state, worker.reason or worker.title)
        self._reported_states = {key: state for key, state in self._reported_states.items() if key in current_keys}

    def report_problem(self, worker: Worker, error: AbError) -> None:
        """Report an error that occurred while the worker was reconciled."""
        if self._reported_problems.get(worker.key) != error.message:
            self._reported_problems[worker.key] = error.message
            self._emit_worker_event(worker, "problem", f"{error.message} {error.hint}".strip())

    def save_record(self, rigs: Iterable[Rig], held_workers: Iterable[tuple[Worker, str]] = ()) -> None:
        """Store the patrol's record if it has changed, and report each new hold reason."""
        previous = self._saved_record
        record = PatrolRecord(
            pid=os.getpid(),
            by_sheriff=self._options.by_sheriff,
            flags=self._options.build_restart_flags(self._registry.host),
            rigs=[rig.full_name for rig in rigs],
            held=_group_by_reason(held_workers),
            at=previous["at"] if previous else 0,
        )
        if record == previous:
            return
        previous_reasons = {group["reason"] for group in previous["held"]} if previous else set()
        for group in record["held"]:
            is_waiting_for_slot = "slot(s)" in group["reason"]
            if group["reason"] not in previous_reasons and not is_waiting_for_slot:
                self._on_event(PatrolEvent("held", group["reason"], group["context"], id=f"{group['count']} bead(s)"))
        record["at"] = time.time()
        self._registry.save_patrol_record(self._options.scope, record)
        self._saved_record = record

    def _emit_worker_event(self, worker: Worker, event: str, text: str) -> None:
        self._on_event(PatrolEvent(event, text, worker.context, worker.rig, worker.id))


def _group_by_reason(held_workers: Iterable[tuple[Worker, str]]) -> list[HeldGroup]:
    uris_by_cause: dict[tuple[str, str], list[str]] = {}
    for worker, reason in held_workers:
        uris_by_cause.setdefault((worker.context, reason), []).append(worker.uri)
    return [
        HeldGroup(context=context, reason=reason, count=len(uris), beads=uris[:_MAX_STORED_URIS])
        for (context, reason), uris in uris_by_cause.items()
    ]
