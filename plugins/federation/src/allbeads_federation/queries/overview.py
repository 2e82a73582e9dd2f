"""Bead counts, and the lists of rigs and contexts."""

from collections import Counter

from allbeads.host import Host
from allbeads.model import Rig
from allbeads_federation.graph import Graph, ask
from allbeads_federation.index.readiness import IS_READY
from allbeads_federation.index.schema import RIG_SHIFT
from allbeads_federation.registry.fleet import Fleet
lazy from allbeads_federation.records import (
    BeadCounts,
    BeadStatistics,
    ContextRecord,
    RigHealth,
    RigRecord,
    RigStatistics,
    RigStatus,
)


def get_bead_statistics(host: Host, *, context: str | None = None, rig: str | None = None) -> BeadStatistics:
    """Return the counts of `bd stats` for all selected rigs together, and for each."""
    return ask(host, _compute_statistics, context=context, rig=rig)


def list_rigs(host: Host, *, context: str | None = None, rig: str | None = None) -> list[RigStatus]:
    """Return the selected rigs, sorted by name, with the state of their stores."""

    def run_query(graph: Graph) -> list[RigStatus]:
        return [_get_rig_status(graph, selected_rig) for selected_rig in _sort_selected_rigs(graph)]

    return ask(host, run_query, context=context, rig=rig)


def list_contexts(host: Host) -> list[ContextRecord]:
    """Return the visible contexts, including the implicit one of discovered rigs."""
    records: dict[str, ContextRecord] = {
        name: {"name": name, "boss": context.settings["boss"], "rigs": []} for name, context in host.contexts.items()
    }
    for rig in Fleet(host).visible_rigs:
        records.setdefault(rig.context, {"name": rig.context, "boss": None, "rigs": []})["rigs"].append(rig.name)
    return list(records.values())


def serialize_rig(rig: Rig) -> RigRecord:
    """Return a rig as a JSON object."""
    return {"name": rig.name, "context": rig.context, "path": rig.path, "trust": rig.trust}


def _compute_statistics(graph: Graph) -> BeadStatistics:
    ready_counts = _count_by_rig(graph, "beads NOT INDEXED", IS_READY)
    blocked_counts = _count_by_rig(graph, "blocked", "TRUE")
    total_status_counts = Counter[str]()
    rigs: list[RigStatistics] = []
    for rig in _sort_selected_rigs(graph):
        status_counts = Counter(graph.get_rig_summary(rig)["statuses"])
        total_status_counts += status_counts
        rig_number = graph.get_rig_number(rig)
        counts = _build_counts(status_counts, ready_counts[rig_number], blocked_counts[rig_number])
        rigs.append({"rig": rig.name, "context": rig.context, **counts, **_get_rig_health(graph, rig)})
    return {"summary": _build_counts(total_status_counts, ready_counts.total(), blocked_counts.total()), "rigs": rigs}


def _count_by_rig(graph: Graph, table: str, condition: str) -> Counter[int]:
    selection = graph.build_selection_condition("key")
    sql = f"SELECT key >> {RIG_SHIFT}, count(*) FROM {table} WHERE {selection} AND {condition} GROUP BY 1"
    return Counter(dict(graph.db.execute(sql, {"now": graph.now})))


def _build_counts(status_counts: Counter[str], ready_count: int, blocked_count: int) -> BeadCounts:
    return {
        "total_issues": status_counts.total(),
        "open_issues": status_counts["open"],
        "in_progress_issues": status_counts["in_progress"],
        "deferred_issues": status_counts["deferred"],
        "pinned_issues": status_counts["pinned"],
        "closed_issues": status_counts["closed"],
        "blocked_issues": blocked_count,
        "ready_issues": ready_count,
        "by_status": dict(status_counts),
    }


def _sort_selected_rigs(graph: Graph) -> list[Rig]:
    return sorted(graph.selected_rigs, key=lambda rig: rig.full_name.lower())


def _get_rig_status(graph: Graph, rig: Rig) -> RigStatus:
    summary = graph.get_rig_summary(rig)
    return {
        **serialize_rig(rig),
        "layout": summary["layout"],
        "prefixes": summary["prefixes"],
        "beads": sum(summary["statuses"].values()),
        **_get_rig_health(graph, rig),
    }


def _get_rig_health(graph: Graph, rig: Rig) -> RigHealth:
    return {"stale": graph.stale_rigs.get(rig), "error": graph.get_rig_summary(rig)["error"]}
