"""Creation of a bead, with its parent and its edges."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple, cast

from allbeads.errors import UsageError
from allbeads.host import Host
from allbeads.model import GATING_EDGES, PARENT_CHILD, Ref, Rig
from allbeads_federation.edits.fields import validate_bead_fields, validate_labels
from allbeads_federation.edits.writers import (
    BeadLocation,
    Caller,
    build_write_result,
    lock_across_stores,
    open_writer,
    select_target_rig,
)
from allbeads_federation.graph import Graph, ask
from allbeads_federation.queries.bead_loader import load_bead_records
lazy from allbeads.records import BeadFields, FederatedBeadRecord
lazy from allbeads_federation.edits.edges import (
    EdgeTarget,
    add_private_edges,
    require_no_cycle,
    resolve_edge_target,
    validate_edge_type,
    write_edge,
)

_MAX_RECOMMENDED_DEPTH = 3
# These labels describe the parent alone. For example, closing a child must not satisfy what its parent provides.
_UNINHERITED_LABEL_PREFIXES = ("provides:", "rig:", "boss:", "sheriff:", "needs-approval")

type _Edge = tuple[str, EdgeTarget]
"""An edge's type and target."""


class _CreationPlan(NamedTuple):
    """The rig of a new bead, its outgoing edges, and the beads that it will block."""

    rig: Rig
    edges: Sequence[_Edge] = ()
    dependents: Sequence[BeadLocation] = ()
    inherited_labels: Sequence[str] = ()


def create_bead(
    host: Host,
    fields: Mapping[str, object],
    *,
    labels: Sequence[str] = (),
    parent: str | None = None,
    deps: Sequence[str] = (),
    inherit_labels: bool = True,
    caller: Caller = Caller(),
) -> FederatedBeadRecord:
    """Create a bead in the caller's rig, or else in its parent's rig, or else in the current rig.

    Args:
        fields: Values under bd's field names. `title` is required.
        deps: As for bd, `REF` or `TYPE:REF` names a dependency, but `blocks:REF` names a bead that the new one blocks.
        inherit_labels: Whether to copy the labels of a parent in the same rig.
    """
    validated = validate_bead_fields({"title": "", "priority": 2, "issue_type": "task", **fields})
    bead_fields = cast("BeadFields", {field: value for field, value in validated.items() if value is not None})
    labels = validate_labels(labels)
    if not (parent or deps):
        return _write_bead(host, bead_fields, labels, _CreationPlan(select_target_rig(host, caller)), caller)
    with lock_across_stores(host, "edges"):
        plan = ask(host, lambda graph: _plan_creation(graph, parent, deps, caller))
        if inherit_labels:
            labels = list(dict.fromkeys([*labels, *plan.inherited_labels]))
        return _write_bead(host, bead_fields, labels, plan, caller)


def _write_bead(
    host: Host, fields: BeadFields, labels: list[str], plan: _CreationPlan, caller: Caller
) -> FederatedBeadRecord:
    if labels:
        fields["labels"] = labels
    stored_edges = [(edge_type, target.stored_id) for edge_type, target in plan.edges if target.stored_id is not None]
    local_parent_id = next(
        (name for edge_type, name in stored_edges if edge_type == PARENT_CHILD and not Ref.parse(name).rig), None
    )
    with open_writer(host, plan.rig, caller) as (writer, _):
        record = writer.create(fields, local_parent_id, [edge for edge in stored_edges if edge[1] != local_parent_id])
        if plan.edges:
            add_private_edges(host, BeadLocation(plan.rig, record["id"]), plan.edges)
    bead = build_write_result(host, plan.rig, record)
    for dependent in plan.dependents:
        target = ask(host, partial(resolve_edge_target, source_rig=dependent.rig, text=bead["uri"]))
        write_edge(host, dependent, target, "blocks", caller)
    if local_parent_id and local_parent_id.count(".") >= _MAX_RECOMMENDED_DEPTH - 1:
        host.screen.warn(
            f"{bead['id']} is more than {_MAX_RECOMMENDED_DEPTH} levels deep. Consider splitting its epic."
        )
    if parent_uris := [target.uri for edge_type, target in plan.edges if edge_type == PARENT_CHILD]:
        bead["parent"] = local_parent_id or parent_uris[0]
    return bead


def _plan_creation(graph: Graph, parent: str | None, deps: Sequence[str], caller: Caller) -> _CreationPlan:
    if parent and caller.rig is None:
        rig = BeadLocation.from_key(graph, graph.resolve_ref(parent, graph.fleet.in_context(caller.context))).rig
    else:
        rig = select_target_rig(graph.host, caller)
    requested_edges = [_parse_dependency(text) for text in deps]
    if parent:
        requested_edges.insert(0, (PARENT_CHILD, parent))

    edges_by_uri: dict[str, _Edge] = {}
    dependent_keys: list[int] = []
    for edge_type, ref in requested_edges:
        if edge_type is None:
            dependent_keys.append(graph.resolve_ref(ref))
            continue
        # A bare id refers to the new bead's rig if that rig has it.
        qualified_ref = graph.fleet.format_uri(rig, ref) if graph.has_bead(rig, ref) else ref
        target = resolve_edge_target(graph, rig, qualified_ref)
        first_type, _ = edges_by_uri.setdefault(target.uri, (edge_type, target))
        if edge_type != first_type and edge_type in GATING_EDGES:
            message = f"{target.uri} is named as `{first_type}` and as `{edge_type}`."
            raise UsageError(message, "Two beads can have only one edge.")
    edges = list(edges_by_uri.values())

    for dependent_key in dependent_keys:
        for edge_type, target in edges:
            if edge_type in GATING_EDGES and target.key:
                require_no_cycle(graph, dependent_key, target.key)
    dependents = [BeadLocation.from_key(graph, key) for key in dict.fromkeys(dependent_keys)]
    return _CreationPlan(rig, edges, dependents, _list_inherited_labels(graph, rig, edges))


def _list_inherited_labels(graph: Graph, rig: Rig, edges: Sequence[_Edge]) -> list[str]:
    parent_keys = [
        target.key
        for edge_type, target in edges
        if edge_type == PARENT_CHILD and target.key and target.location and target.location.rig == rig
    ]
    labels = [label for parent in load_bead_records(graph, parent_keys) for label in parent.get("labels", ())]
    return [label for label in labels if not label.startswith(_UNINHERITED_LABEL_PREFIXES)]


def _parse_dependency(text: str) -> tuple[str | None, str]:
    """Split an item of `deps` into an edge type and a REF. The type is None for `blocks:REF`, an incoming edge."""
    prefix, _, ref = text.partition(":")
    if not ref or prefix.lower() in ("external", "bead"):
        return "blocks", text
    if prefix.lower() == "blocks":
        return None, ref
    return validate_edge_type(prefix), ref
