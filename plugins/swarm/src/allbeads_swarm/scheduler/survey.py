"""Reads from the graph what a patrol needs: the work under epics in progress, and the status of its workers' beads."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from allbeads.host import Host
from allbeads.model import Rig
from allbeads.records import FederatedBeadRecord
from allbeads_federation.api import (
    BeadAvailability,
    EpicLeaf,
    Graph,
    ask,
    count_blocked_dependents,
    count_other_claimable_beads,
    get_bead_availability,
    get_blocker_refs,
    list_active_epic_leaves,
    load_bead_records,
)
from allbeads_relay.api import get_relay_actor
from allbeads_swarm.workers.model import BeadKey, Worker

_MAX_LISTED_BLOCKERS = 5

type FormerActors = Mapping[BeadKey, Sequence[str]]
"""For each bead, the assignees whose claims are ignored because their machines have lost the lease."""


class Candidate(NamedTuple):
    """A leaf bead under an epic that is in progress."""

    rig: Rig
    bead: FederatedBeadRecord
    epic: str
    hold_reason: str
    """Why it is not ready. Empty if it is."""


class Survey(NamedTuple):
    """The result of `survey_graph`."""

    candidates: list[Candidate]
    """Sorted by priority, and then by the number of beads that each unblocks."""
    active_epics: set[tuple[str, str]]
    """The context and `RIG/ID` of each epic that is in progress."""
    bead_statuses: dict[BeadKey, str | None]
    """The status of each worker's bead: None if the bead is missing, and no entry if its store is unreadable."""
    hold_reasons: dict[BeadKey, str]
    """Why each worker's bead cannot be worked on now. Empty if it can."""
    other_ready_count: int
    """The number of ready beads that are not candidates."""


def survey_graph(
    host: Host,
    rigs: Collection[Rig],
    workers: Sequence[Worker],
    former_actors: FormerActors,
    *,
    include_candidates: bool,
    include_unready: bool = False,
) -> Survey:
    """Query the graph once. `include_unready` adds the candidates that cannot start, and `other_ready_count`."""

    def query_graph(graph: Graph) -> Survey:
        all_leaves, epic_keys = list_active_epic_leaves(graph)
        leaves = []
        for leaf in all_leaves if include_candidates else ():
            is_claimable = leaf.is_claimable or _has_only_expired_claim(graph, leaf, former_actors)
            if graph.get_rig(leaf.key) in rigs and (is_claimable or include_unready):
                leaves.append(leaf._replace(is_claimable=is_claimable))
        beads = _get_worker_beads(graph, rigs, workers)
        actor = get_relay_actor(host)
        return Survey(
            candidates=_load_candidates(graph, leaves, include_blockers=include_unready),
            active_epics={(rig.context, _format_epic(graph, key)) for key in epic_keys if (rig := graph.get_rig(key))},
            bead_statuses={key: bead.status if bead else None for key, bead in beads.items()},
            hold_reasons={
                worker.key: _get_hold_reason(beads.get(worker.key), [actor, *former_actors.get(worker.key, ())])
                for worker in workers
            },
            other_ready_count=(
                count_other_claimable_beads(graph, rigs, [leaf.key for leaf in leaves]) if include_unready else 0
            ),
        )

    contexts = {rig.context for rig in rigs}
    return ask(host, query_graph, context=contexts.pop() if len(contexts) == 1 else None)


def _format_epic(graph: Graph, key: int) -> str:
    rig = graph.get_rig(key)
    return f"{rig.name}/{graph.get_bead_id(key)}" if rig else ""


def _has_only_expired_claim(graph: Graph, leaf: EpicLeaf, former_actors: FormerActors) -> bool:
    if not former_actors or (rig := graph.get_rig(leaf.key)) is None:
        return False
    bead_id = graph.get_bead_id(leaf.key)
    if not (actors := former_actors.get((rig.context, rig.name, bead_id))):
        return False
    bead = get_bead_availability(graph, rig, bead_id)
    return bead is not None and bead.assignee != "" and not _get_hold_reason(bead, actors)


def _load_candidates(graph: Graph, leaves: Sequence[EpicLeaf], *, include_blockers: bool) -> list[Candidate]:
    keys = [leaf.key for leaf in leaves]
    has_priority_tie = len({leaf.priority for leaf in leaves}) < len(leaves)
    dependent_counts = count_blocked_dependents(graph, keys) if has_priority_tie else {}
    blockers = get_blocker_refs(graph, keys) if include_blockers else {}
    candidates = []
    for leaf, bead in zip(leaves, load_bead_records(graph, keys), strict=True):
        rig = graph.get_rig(leaf.key)
        assert rig is not None
        bead["unblocks"] = dependent_counts.get(leaf.key, 0)
        reason = _check_claimable_bead(bead) if leaf.is_claimable else _explain_unready(bead, blockers.get(leaf.key))
        candidates.append(Candidate(rig, bead, _format_epic(graph, leaf.epic_key), reason))
    return sorted(candidates, key=lambda candidate: (candidate.bead["priority"], -candidate.bead["unblocks"]))


def _get_worker_beads(
    graph: Graph, rigs: Collection[Rig], workers: Sequence[Worker]
) -> dict[BeadKey, BeadAvailability | None]:
    if not workers:
        return {}
    readable_rigs = {rig.full_name: rig for rig in rigs if not graph.get_rig_summary(rig)["error"]}
    return {
        worker.key: get_bead_availability(graph, readable_rigs[worker.rig_full_name], worker.id)
        for worker in workers
        if worker.rig_full_name in readable_rigs
    }


def _get_hold_reason(bead: BeadAvailability | None, allowed_assignees: Sequence[str]) -> str:
    if bead is None:
        return "Its bead is not in the store as it is checked out now."
    if bead.assignee not in ("", *allowed_assignees):
        return f"It is assigned to {bead.assignee}."
    if bead.status not in ("open", "in_progress"):
        return f"It is {bead.status}."
    return "It waits for another bead, or a date." if bead.is_blocked_or_deferred else ""


def _explain_unready(bead: FederatedBeadRecord, blockers: list[str] | None) -> str:
    if blockers:
        return f"It waits for {', '.join(blockers[:_MAX_LISTED_BLOCKERS])}."
    if bead.get("assignee"):
        return f"It is assigned to {bead['assignee']}."
    return "It is deferred or set aside." if bead["status"] == "open" else f"It is {bead['status']}."


def _check_claimable_bead(bead: FederatedBeadRecord) -> str:
    """Return why a patrol must not start a bead that is ready, or an empty string."""
    if "needs-approval" in (bead.get("labels") or ()):
        return "It is new scope that nobody has approved."
    return "Its store may be stale." if "stale" in bead else ""
