"""Adding and removing edges within a store, between rigs, and between contexts."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from allbeads.errors import AbError, NotFoundError, UsageError, suggest_spelling
from allbeads.host import Host
from allbeads.model import EDGE_TYPES, GATING_EDGES, NAME_PATTERN, PARENT_CHILD, Ref, Rig
from allbeads_federation.edits.writers import BeadLocation, Caller, lock_across_stores, open_writer
from allbeads_federation.graph import Graph, ask
from allbeads_federation.index.edge_resolver import find_external_target
from allbeads_federation.private_edges import PrivateEdge, load_private_edges, save_private_edges
from allbeads_federation.queries.algorithms import find_shortest_path
from allbeads_federation.queries.bead_loader import load_bead_records, load_bead_summaries
from allbeads_federation.registry.fleet import Fleet
lazy from allbeads_federation.queries.detail import load_bead_detail
lazy from allbeads_federation.records import EdgeChange

_MAX_EXTERNAL_NAME_LENGTH = 128

type _ExistingEdge = tuple[str | None, str]
"""The target as the store spells it (None for a private edge), and the edge's type."""


class CycleError(AbError):
    """A new edge would make beads wait for each other."""

    code = "cycle"


class EdgeTarget(NamedTuple):
    """The target of an edge, as seen from the rig of the edge's source."""

    uri: str
    stored_id: str | None
    """The `depends_on_id` to store. None for a bead of another context, which the store must never name."""
    location: BeadLocation | None = None
    """None for a capability, or for a bead that was not found."""
    key: int | None = None
    """Valid only within the query that resolved the target."""


def add_edge(
    host: Host,
    ref: str,
    target_ref: str,
    edge_type: str = "blocks",
    caller: Caller = Caller(),
    *,
    dry_run: bool = False,
) -> EdgeChange:
    """Make the bead `ref` depend on `target_ref`. Adding an existing edge changes nothing.

    Raises:
        CycleError: The edge would close a cycle.
    """
    edge_type = validate_edge_type(edge_type)

    def resolve_and_check(graph: Graph) -> tuple[BeadLocation, EdgeTarget, bool]:
        key = _resolve_source(graph, ref, caller)
        source = BeadLocation.from_key(graph, key)
        target = resolve_edge_target(graph, source.rig, target_ref)
        if existing_edges := _find_edges(graph, key, target):
            _, existing_type = existing_edges[0]
            if existing_type != edge_type:
                hint = f"Two beads can have only one edge. First run `ab dep remove {ref} {target_ref}`."
                raise AbError(f"{source.id} already has a `{existing_type}` edge to {target.uri}.", hint)
        elif target.key == key or (target.key and edge_type in GATING_EDGES):
            require_no_cycle(graph, key, target.key)
        return source, target, not existing_edges

    with lock_across_stores(host, "edges"):
        source, target, is_new = ask(host, resolve_and_check)
        if is_new and not dry_run:
            write_edge(host, source, target, edge_type, caller)
    return _build_edge_change(host, source, target, edge_type, "added" if is_new else "unchanged")


def remove_edge(host: Host, ref: str, target_ref: str, caller: Caller = Caller()) -> EdgeChange:
    """Remove the edge from the bead `ref` to `target_ref`, which need not resolve to a bead."""

    def find_matches(graph: Graph) -> tuple[BeadLocation, EdgeTarget, list[_ExistingEdge]]:
        key = _resolve_source(graph, ref, caller)
        source = BeadLocation.from_key(graph, key)
        literal_ref = Ref.parse(target_ref)
        target = EdgeTarget(literal_ref.display_form, literal_ref.stored_form)
        matches = _find_edges(graph, key, target) or _find_private_edges(host, source, literal_ref)
        if not matches:
            target = resolve_edge_target(graph, source.rig, target_ref)
            matches = _find_edges(graph, key, target)
        if not matches:
            raise NotFoundError(f"{source.id} has no edge to {target.uri}.", f"`ab show {ref}` lists its edges.")
        return source, target, matches

    with lock_across_stores(host, "edges"):
        source, target, matches = ask(host, find_matches)
        if stored_ids := [stored_id for stored_id, _ in matches if stored_id is not None]:
            with open_writer(host, source.rig, caller) as (writer, _):
                for stored_id in stored_ids:
                    writer.remove_edge(source.id, stored_id)
            target = target._replace(stored_id=stored_ids[0])
        else:
            edges = load_private_edges(host)
            save_private_edges(
                host, [edge for edge in edges if not _is_edge_between(edge, source, Ref.parse(target.uri))]
            )
            target = target._replace(stored_id=None)
    _, edge_type = matches[0]
    return _build_edge_change(host, source, target, edge_type, "removed")


def set_parent(host: Host, ref: str, parent_ref: str, caller: Caller) -> None:
    """Replace the parents of a bead with `parent_ref`, or with none if that is ""."""

    def list_parents(graph: Graph) -> tuple[str, list[str]]:
        bead = load_bead_detail(graph, _resolve_source(graph, ref, caller))
        parents = [edge for edge in bead["dependencies"] if edge["type"] == PARENT_CHILD and edge["state"] != "private"]
        return bead["uri"], [parent["uri"] for parent in parents]

    uri, old_parent_uris = ask(host, list_parents)
    unscoped_caller = Caller(caller.actor)
    new_parent_uri = add_edge(host, uri, parent_ref, PARENT_CHILD, unscoped_caller)["to"] if parent_ref else None
    for parent_uri in old_parent_uris:
        if parent_uri != new_parent_uri:
            remove_edge(host, uri, parent_uri, unscoped_caller)


def validate_edge_type(text: str) -> str:
    """Return the canonical edge type. bd stores any string, so a misspelt `blocks` would silently block nothing."""
    edge_type = text.strip().lower()
    if edge_type in ("blocked-by", "depends-on"):
        return "blocks"
    if edge_type not in EDGE_TYPES:
        hint = suggest_spelling(edge_type, EDGE_TYPES) or f"The types are: {', '.join(EDGE_TYPES)}."
        raise UsageError(f"`{text}` is not a type of edge.", hint)
    return edge_type


def resolve_edge_target(graph: Graph, source_rig: Rig, text: str) -> EdgeTarget:
    """Resolve the target of an edge that starts in `source_rig`.

    `external:RIG:NAME` need not match a bead, since it may name a capability, or a rig that only teammates have.
    """
    if text.strip().startswith("external:"):
        ref = Ref.parse(text.strip())
        is_valid_name = ref.id.isprintable() and 0 < len(ref.id) <= _MAX_EXTERNAL_NAME_LENGTH
        if not (is_valid_name and re.fullmatch(NAME_PATTERN, ref.rig)):
            raise UsageError(f"`{text}` is not a target.", "Write external:RIG:ID or external:RIG:CAPABILITY.")
        contexts = {rig.context for rig in graph.fleet.rigs if rig.name.lower() == ref.rig.lower()}
        if source_rig.context in contexts or not contexts:
            key = find_external_target(graph.db, source_rig.context, ref)
            if key is None:
                _require_not_in_other_context(graph, source_rig.context, ref.id)
                graph.host.screen.warn(f"No bead matches {ref.display_form} yet. The edge blocks until one does.")
            if key is None or graph.get_bead_id(key) != ref.id:
                return EdgeTarget(ref.display_form, ref.stored_form, key=key)
            text = graph.get_uri(key)
    key = graph.resolve_ref(text)
    location = BeadLocation.from_key(graph, key)
    if location.rig.context != source_rig.context:
        stored_id = None
    elif location.rig == source_rig:
        stored_id = location.id
    else:
        stored_id = Ref(location.rig.name, location.id).stored_form
    return EdgeTarget(graph.get_uri(key), stored_id, location, key)


def require_no_cycle(graph: Graph, source_key: int, target_key: int) -> None:
    """Raise CycleError if an edge from `source_key` to `target_key` would close a cycle."""
    sql = f"SELECT target FROM edges WHERE source = ? AND type IN {GATING_EDGES} AND target IS NOT NULL"
    path: list[int] | None = [source_key]
    if source_key != target_key:
        path = find_shortest_path(lambda key: graph.db.fetch_column(sql, [key]), target_key, source_key)
    if not path:
        return
    summaries = load_bead_summaries(graph, path)
    cycle = [summaries[key]["uri"] for key in (source_key, *path)]
    abbreviated = cycle if len(cycle) <= 12 else [*cycle[:6], f"({len(cycle) - 12} more)", *cycle[-6:]]
    message = f"That edge would close a cycle: {' → '.join(abbreviated)}."
    raise CycleError(message, "Each waits for the next. Remove one of the other edges first.", cycle=cycle)


def write_edge(host: Host, source: BeadLocation, target: EdgeTarget, edge_type: str, caller: Caller) -> None:
    """Write an edge to its source's store, or to the private edges. The caller must hold the "edges" lock."""
    if target.stored_id is None:
        add_private_edges(host, source, [(edge_type, target)])
    else:
        with open_writer(host, source.rig, caller) as (writer, _):
            writer.add_edge(source.id, target.stored_id, edge_type)


def add_private_edges(host: Host, source: BeadLocation, edges: Iterable[tuple[str, EdgeTarget]]) -> None:
    """Save those of `edges` that lead to another context. The caller must hold the "edges" lock."""
    new_edges = [
        PrivateEdge(source.rig.context, source.rig.name, source.id, edge_type, end.rig.context, end.rig.name, end.id)
        for edge_type, target in edges
        if target.stored_id is None and (end := target.location)
    ]
    if new_edges:
        save_private_edges(host, [*load_private_edges(host), *new_edges])


def _resolve_source(graph: Graph, ref: str, caller: Caller) -> int:
    """Resolve `ref` within the caller's scope. The graph itself is unscoped, since a target can be in any rig."""
    return graph.resolve_ref(ref, graph.fleet.select_rigs(caller.context, caller.rig))


def _require_not_in_other_context(graph: Graph, context: str, bead_id: str) -> None:
    for rig in graph.fleet.visible_rigs:
        if rig.context != context and graph.has_bead(rig, bead_id):
            hint = f"Name it as {graph.fleet.format_uri(rig, bead_id)} for a private edge."
            raise AbError(f"{bead_id} is a bead of another context, which this store must not name.", hint)


def _find_edges(graph: Graph, source_key: int, target: EdgeTarget) -> list[_ExistingEdge]:
    """Return the edges from a bead to `target`, however the store spells the target."""
    dependencies = load_bead_records(graph, [source_key])[0].get("dependencies") or []
    matches: list[_ExistingEdge] = []
    rows = graph.db.execute("SELECT place, type, target FROM edges WHERE source = ?", [source_key])
    for index, edge_type, target_key in rows:
        stored_id = dependencies[index]["depends_on_id"] if index >= 0 else None
        is_same_name = stored_id is not None and Ref.parse(stored_id).stored_form == target.stored_id
        if is_same_name or (target.location is not None and target_key == target.key):
            matches.append((stored_id, edge_type))
    return matches


def _find_private_edges(host: Host, source: BeadLocation, target_ref: Ref) -> list[_ExistingEdge]:
    """Match private edges by URI, which works even after the target has been deleted."""
    if host.confined_to:
        return []
    return [(None, edge.type) for edge in load_private_edges(host) if _is_edge_between(edge, source, target_ref)]


def _is_edge_between(edge: PrivateEdge, source: BeadLocation, target_ref: Ref) -> bool:
    rig_names = (edge.to_rig, f"{edge.to_context}/{edge.to_rig}")
    return source.is_source_of(edge) and edge.to_id == target_ref.id and target_ref.rig in rig_names


def _build_edge_change(
    host: Host,
    source: BeadLocation,
    target: EdgeTarget,
    edge_type: str,
    status: Literal["added", "unchanged", "removed"],
) -> EdgeChange:
    return {
        "status": status,
        "issue_id": source.id,
        "depends_on_id": target.stored_id or target.uri,
        "type": edge_type,
        "from": Fleet(host).format_uri(source.rig, source.id),
        "to": target.uri,
        "private": target.stored_id is None,
    }
