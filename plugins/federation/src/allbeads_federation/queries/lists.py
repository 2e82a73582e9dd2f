"""Lists of beads and of memories, across rigs."""

from collections.abc import Sequence

from allbeads.host import Host
from allbeads.model import INACTIVE_STATUSES
from allbeads_federation.graph import Graph, ask
from allbeads_federation.index.readiness import CAN_START, IS_BLOCKED, IS_CLAIMABLE, IS_READY
from allbeads_federation.queries.bead_loader import get_blocker_refs, load_bead_records
from allbeads_federation.queries.filters import PRIORITY_ORDER, SORT_ORDERS, Filter, select_bead_keys
lazy from allbeads.records import FederatedBeadRecord
lazy from allbeads_federation.queries.impact import count_blocked_dependents
lazy from allbeads_federation.records import MemoryRecord


def list_beads(
    host: Host, bead_filter: Filter, *, closed_too: bool = False, sort: str = "priority"
) -> list[FederatedBeadRecord]:
    """Return the matching beads. Closed and pinned beads need `closed_too`, or their status in the filter."""
    if bead_filter.statuses:
        closed_too = any(status.lower() in INACTIVE_STATUSES for status in bead_filter.statuses)
    conditions = [] if closed_too else ["live"]

    def run_query(graph: Graph) -> list[FederatedBeadRecord]:
        return load_list_records(graph, select_bead_keys(graph, bead_filter, conditions, SORT_ORDERS[sort]))

    return ask(host, run_query, context=bead_filter.context, rig=bead_filter.rig)


def ready(
    host: Host, bead_filter: Filter, *, claimable: bool = False, sort: str = "priority"
) -> list[FederatedBeadRecord]:
    """Return the matching beads that can start now.

    Args:
        claimable: Whether to return only unassigned beads that have no children.
        sort: priority, oldest, newest, hybrid or impact. The last one sorts by, and adds, the key `unblocks`.
    """
    conditions = [CAN_START if bead_filter.types else IS_READY]
    if claimable:
        conditions.append(IS_CLAIMABLE)

    def run_query(graph: Graph) -> list[FederatedBeadRecord]:
        if sort == "impact":
            return _list_by_impact(graph, bead_filter, conditions)
        return load_list_records(graph, select_bead_keys(graph, bead_filter, conditions, SORT_ORDERS[sort]))

    return ask(host, run_query, context=bead_filter.context, rig=bead_filter.rig)


def list_blocked_beads(host: Host, bead_filter: Filter) -> list[FederatedBeadRecord]:
    """Return the matching beads that wait for others, with `blocked_by`. The status `blocked` alone does not count."""

    def run_query(graph: Graph) -> list[FederatedBeadRecord]:
        keys = select_bead_keys(graph, bead_filter, ["live", IS_BLOCKED], PRIORITY_ORDER)
        blocker_refs = get_blocker_refs(graph, keys)
        beads = load_list_records(graph, keys)
        for key, bead in zip(keys, beads, strict=True):
            bead["blocked_by"] = blocker_refs[key]
            bead["blocked_by_count"] = len(blocker_refs[key])
        return beads

    return ask(host, run_query, context=bead_filter.context, rig=bead_filter.rig)


def list_memories(
    host: Host, text: str = "", *, context: str | None = None, rig: str | None = None
) -> list[MemoryRecord]:
    """Return the memories whose key and value together contain every word of `text`, in any letter case."""
    terms = text.casefold().split()
    sql = "SELECT key, value FROM memories WHERE rig = ?"

    def run_query(graph: Graph) -> list[MemoryRecord]:
        graph.require_readable()
        return [
            {"key": key, "value": value, "rig": selected_rig.name, "context": selected_rig.context}
            for selected_rig in sorted(graph.selected_rigs)
            for key, value in graph.db.execute(sql, [graph.get_rig_number(selected_rig)])
            if all(term in f"{key} {value}".casefold() for term in terms)
        ]

    return ask(host, run_query, context=context, rig=rig)


def load_list_records(graph: Graph, keys: Sequence[int]) -> list[FederatedBeadRecord]:
    """Load beads without their comments, which bd's lists also only count."""
    beads = load_bead_records(graph, keys)
    for bead in beads:
        bead.pop("comments", None)
    return beads


def _list_by_impact(graph: Graph, bead_filter: Filter, conditions: Sequence[str]) -> list[FederatedBeadRecord]:
    candidate_keys = select_bead_keys(graph, bead_filter._replace(limit=0), conditions, PRIORITY_ORDER)
    counts = count_blocked_dependents(graph, candidate_keys)
    keys = sorted(candidate_keys, key=lambda key: -counts.get(key, 0))[: bead_filter.limit or None]
    beads = load_list_records(graph, keys)
    for key, bead in zip(keys, beads, strict=True):
        bead["unblocks"] = counts.get(key, 0)
    return beads
