"""The query for one bead with its comments, dependencies and dependents."""

from collections.abc import Mapping
from typing import cast

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_federation.graph import Graph, ask
from allbeads_federation.index.schema import RIG_SHIFT
from allbeads_federation.queries.bead_loader import (
    build_unresolved_summary,
    get_blocker_refs,
    load_bead_records,
    load_bead_summaries,
)
lazy from allbeads_federation.records import BeadDependency, BeadDetail, RelatedBead
lazy from allbeads_federation.stores import open_store

_OUTGOING_EDGES_SQL = """
    SELECT place, type, target, to_name, to_context, to_rig FROM edges WHERE source = ? ORDER BY place < 0, place"""


def get_bead(host: Host, ref: str, *, context: str | None = None, rig: str | None = None) -> BeadDetail:
    """Return a bead with its state, its comments, and the bead at the other end of each of its edges."""

    def run_query(graph: Graph) -> tuple[Rig, BeadDetail]:
        key = graph.resolve_ref(ref)
        return graph.rigs_by_number[key >> RIG_SHIFT], load_bead_detail(graph, key)

    bead_rig, bead = ask(host, run_query, context=context, rig=rig)
    if bead["comment_count"]:
        try:
            bead["comments"] = open_store(host, bead_rig).comments(bead)
        except AbError as error:
            host.screen.warn(f"The comments of {bead['uri']} could not be read. {error.message}")
    return bead


def load_bead_detail(graph: Graph, key: int) -> BeadDetail:
    """Like `get_bead`, but from the index alone, so the comments of a database store may be missing."""
    [record] = load_bead_records(graph, [key])
    outgoing = graph.db.execute(_OUTGOING_EDGES_SQL, [key]).fetchall()
    incoming = graph.db.execute("SELECT source, type FROM edges WHERE target = ?", [key]).fetchall()
    target_keys = [target_key for _, _, target_key, *_ in outgoing if target_key]
    summaries = load_bead_summaries(graph, [key, *target_keys, *(source_key for source_key, _ in incoming)])

    dependencies: list[BeadDependency] = []
    for index, edge_type, target_key, *destination in outgoing:
        target = summaries[target_key] if target_key else build_unresolved_summary(graph, key, *destination)
        edge: Mapping[str, object]
        if index >= 0:
            edge = record["dependencies"][index]
        else:
            edge = {"issue_id": record["id"], "depends_on_id": target["uri"], "type": edge_type, "private": True}
        dependencies.append(cast("BeadDependency", {**edge, **target, "dependency_type": edge_type}))
    dependents = [
        cast("RelatedBead", {**summaries[source_key], "dependency_type": edge_type})
        for source_key, edge_type in incoming
        if graph.get_rig(source_key)
    ]
    dependents.sort(key=lambda dependent: (dependent["priority"], dependent["uri"]))

    state = summaries[key]["state"]
    bead: BeadDetail = {**record, "dependencies": dependencies, "dependents": dependents, "state": state}
    if state == "blocked":
        bead["blocked_by"] = get_blocker_refs(graph, [key]).get(key, [])
    return bead
