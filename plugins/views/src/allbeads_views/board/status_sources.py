"""Data that other plugins supply about beads: assigned workers, file locks and run evidence."""

from typing import NamedTuple

from allbeads.errors import AbError
from allbeads.hooks import Hooks
from allbeads.host import Host
from allbeads.model import Rig
from allbeads.protocols.status import EvidenceSource, RunEvidence, StatusSource, WorkerAssignment, WorkerSource
lazy from allbeads.records import BeadRecord
lazy from allbeads_postmaster.api import get_run_address, list_locks, run_operation


class AgentActivity(NamedTuple):
    """The workers that are assigned to beads, and the paths that agents have locked."""

    workers: dict[tuple[str, str, str], WorkerAssignment]
    """By context, rig name and bead id."""
    locked_paths: dict[tuple[str, str, str], list[str]]
    """By context, rig name and holder name."""

    def get_agent_name(self, rig: Rig, bead_id: str) -> str:
        """Return the provider of the bead's worker, or "" if it has no worker."""
        worker = self.workers.get((rig.context, rig.name, bead_id))
        if worker is None:
            return ""
        return worker.provider or "worker"

    def find_assigned_bead_ids(self, rig: Rig, agents: tuple[str, ...]) -> list[str]:
        """Return the ids of the beads in `rig` whose worker's name contains one of `agents`."""
        if not agents:
            return []
        return [
            bead_id
            for context, rig_name, bead_id in self.workers
            if (context, rig_name) == (rig.context, rig.name)
            and any(agent in self.get_agent_name(rig, bead_id).lower() for agent in agents)
        ]

    def get_locked_paths(self, rig: Rig, bead: BeadRecord) -> list[str]:
        """Return the paths that are locked by the run of `bead` and, if it is in progress, by its assignee."""
        if not self.locked_paths:
            return []
        addresses = [get_run_address(rig, bead["id"])]
        if bead["status"] == "in_progress":
            addresses.append(bead.get("assignee") or "")
        holders = dict.fromkeys(address.lower().partition("@")[0] for address in addresses)
        return [path for holder in holders for path in self.locked_paths.get((rig.context, rig.name, holder), ())]


def get_sources[Source: StatusSource](host: Host, source_type: type[Source]) -> list[Source]:
    """Return the status sources of type `source_type` from all plugins."""
    sources = host.plugins.collect(Hooks.ab_status_sources, host=host)
    return [source for source in sources if isinstance(source, source_type)]


def load_agent_activity(host: Host) -> AgentActivity:
    """Load the workers and the locks. A failure is only a warning, because beads can be shown without them."""
    activity = AgentActivity({}, {})
    try:
        for source in get_sources(host, WorkerSource):
            for worker in source.list_assignments():
                activity.workers[worker.context, worker.rig, worker.bead_id] = worker
        for lock in run_operation(host, list_locks):
            holder = lock["holder"].partition("@")[0]
            activity.locked_paths.setdefault((lock["context"], lock["rig"], holder), []).append(lock["path"])
    except AbError as error:
        host.screen.warn(f"Agents and locks are not shown. {error.message}")
    return activity


def get_run_evidence(host: Host, bead: BeadRecord) -> RunEvidence:
    """Return the first source's evidence for `bead`, or only its comments if no source has any."""
    for source in get_sources(host, EvidenceSource):
        if evidence := source.get_evidence(bead):
            return evidence
    return RunEvidence(bead.get("comments") or [], [])
