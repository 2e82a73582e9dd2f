"""The runs, workers and patrols of some rigs, read once for all sections of the brief."""

import time
from typing import NamedTuple

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.model import Ref, Rig
from allbeads_federation.api import Fleet
from allbeads_postmaster.api import get_run_address
from allbeads_relay.api import RunEvent, RunRepository, StoredRun
from allbeads_swarm.brief.model import BriefBead
from allbeads_swarm.workers.liveness import get_live_patrols
from allbeads_swarm.workers.model import STATE_TAKEN, BeadKey, PatrolRecord
from allbeads_swarm.workers.outcomes import get_reconciled_workers
from allbeads_swarm.workers.registry import WorkerRegistry

_RECENT_EVENT_COUNT = 9


class PatrolStatus(NamedTuple):
    """The latest patrol of a scope."""

    record: PatrolRecord
    is_live: bool


class SwarmSnapshot:
    """The state of one context, or with None of all. With `detect_merges`, merged runs are closed first."""

    def __init__(self, host: Host, context: str | None, *, detect_merges: bool) -> None:
        self.host = host
        self.context = context
        self._fleet = Fleet(host)
        self.rigs = {(rig.context, rig.name): rig for rig in self._fleet.in_context(context)}
        self.contexts = list(dict.fromkeys(rig.context for rig in self.rigs.values()))
        self.is_complete = True
        """False once a source of decisions has failed to load."""
        self.has_pending_decision = False
        """Whether a decision is left out because a process still holds its run or plan."""
        self.idle_runs: dict[BeadKey, StoredRun] = {}
        """The runs that no process is driving."""
        self.active_run_uris: set[str] = set()
        """The other runs, in the form of `Worker.uri`."""
        for rig in self.rigs.values():
            if rig.trust != "untrusted":
                self._load_runs(rig, detect_merges=detect_merges)
        self.read_at = round(time.time(), 3)
        """Has the precision of a run's log. It follows merge detection and precedes the reading of the workers, so
        that every event belongs to exactly one brief."""
        with WorkerRegistry(host) as registry:
            workers = get_reconciled_workers(host, registry, list(self.rigs.values()), include_finished=True)
            self.workers = {worker.key: worker for worker in workers}
            self.paused_contexts = registry.get_paused_contexts()
            live_scopes = get_live_patrols(host, registry).keys()
            self._patrols = [
                PatrolStatus(record, scope in live_scopes) for scope, record in registry.get_patrol_records().items()
            ]
        self.idle_runs = {key: run for key, run in self.idle_runs.items() if not self._is_taken_over(key, run)}

    def list_patrols(self, context: str) -> list[PatrolStatus]:
        """Return the running patrols that cover `context`, or else the latest one that did."""
        patrols = [
            patrol for patrol in self._patrols if any(name.startswith(f"{context}/") for name in patrol.record["rigs"])
        ]
        live_patrols = [patrol for patrol in patrols if patrol.is_live]
        return live_patrols or sorted(patrols, key=lambda patrol: patrol.record["at"])[-1:]

    def has_live_patrol(self, context: str) -> bool:
        """Return whether a running patrol covers any rig of `context`."""
        return any(patrol.is_live for patrol in self.list_patrols(context))

    def describe_bead(self, key: BeadKey, title: str) -> BriefBead:
        """Return a bead as the brief shows it."""
        context, rig_name, bead_id = key
        rig = self.rigs[context, rig_name]
        # A confined caller cannot see whether another context has a rig of this name, but the brief's reader may.
        uri = (
            Ref(rig.full_name, bead_id).display_form if self.host.confined_to else self._fleet.format_uri(rig, bead_id)
        )
        return BriefBead(id=bead_id, title=title, rig=rig_name, context=context, uri=uri)

    def read_recent_events(self, key: BeadKey) -> list[RunEvent]:
        """Return the last few events of a run's log, newest first."""
        context, rig_name, bead_id = key
        return RunRepository(self.host, self.rigs[context, rig_name]).read_events(bead_id, _RECENT_EVENT_COUNT)[::-1]

    def find_sender_bead(self, context: str, address: str) -> BeadKey | None:
        """Return the bead whose run has the mail address `address`, or None unless there is exactly one.

        Only runs and workers are consulted, never the content of a message.
        """
        name, _, sender_rig = address.lower().partition("@")
        has_provider_name = name.startswith(("planner-", "reviewer-"))
        matches = []
        for key in self.workers.keys() | self.idle_runs.keys():
            bead_context, rig_name, bead_id = key
            if (bead_context, rig_name.lower()) == (context, sender_rig):
                suffix = get_run_address(self.rigs[context, rig_name], bead_id, "").partition("@")[0]
                if name == f"relay{suffix}" or (has_provider_name and name.endswith(suffix)):
                    matches.append(key)
        return matches[0] if len(matches) == 1 else None

    def _load_runs(self, rig: Rig, *, detect_merges: bool) -> None:
        repository = RunRepository(self.host, rig)
        for run in repository.list_runs():
            if repository.is_active(run.id):
                self.active_run_uris.add(Ref(rig.full_name, run.id).display_form)
                self.has_pending_decision |= run.state.awaits_user
                continue
            landed_run = None
            try:
                if detect_merges:
                    landed_run = repository.close_if_merged(run)
            except AbError as error:
                self.host.screen.warn(f"Whether {run.id} has landed is not known. {error.message}")
            self.idle_runs[rig.context, rig.name, run.id] = landed_run or run

    def _is_taken_over(self, key: BeadKey, run: StoredRun) -> bool:
        """Return whether another machine took the bead, and the local run has not changed since."""
        worker = self.workers.get(key)
        if worker is None or worker.state != STATE_TAKEN:
            return False
        return str(run.state.updated_at) <= time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(worker.since))
