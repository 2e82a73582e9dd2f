"""Graph traversals: the blockers of a bead, its dependency tree, and cycles."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple, cast

from allbeads.host import Host
from allbeads.model import GATING_EDGES
from allbeads_federation.graph import Graph, ask
from allbeads_federation.index.readiness import build_blockers_sql
from allbeads_federation.queries.algorithms import find_shortest_path, find_strong_components
from allbeads_federation.queries.bead_loader import build_unresolved_summary, load_bead_summaries
lazy from allbeads_federation.records import BeadSummary, BlockerTrace, TreeNode

type _EdgeRow = tuple[str, int | None, str, str | None, str | None]
"""An edge's type, the key at its other end (None if unresolved), and its `to_name`, `to_context` and `to_rig`."""

type _PruneReason = Literal["cycle", "repeated", "truncated"]

_BLOCKER_EDGES_SQL = f"SELECT type, blocker, to_name, to_context, to_rig FROM ({build_blockers_sql(':key')})"
_OUTGOING_EDGES_SQL = "SELECT type, target, to_name, to_context, to_rig FROM edges WHERE source = ?"
_INCOMING_EDGES_SQL = "SELECT type, source, '', NULL, NULL FROM edges WHERE target = ? ORDER BY source"


class _Visit(NamedTuple):
    """A node of a depth-first traversal."""

    depth: int
    parent_key: int | None
    edge: _EdgeRow
    prune_reason: _PruneReason | None


def trace_blockers(host: Host, ref: str, *, context: str | None = None, rig: str | None = None) -> BlockerTrace:
    """Return a bead with everything that it transitively waits for, and the ready beads among those."""

    def run_query(graph: Graph) -> BlockerTrace:
        def list_edges(key: int) -> list[_EdgeRow]:
            if not graph.db.fetch_value("SELECT 1 FROM blocked WHERE key = ?", [key]):
                return []
            return graph.db.execute(_BLOCKER_EDGES_SQL, {"key": key}).fetchall()

        root, *chain = _build_tree(graph, graph.resolve_ref(ref), list_edges, max_depth=0)
        # Reversed, so that a bead's first occurrence is the one that remains.
        ready_nodes = {node["uri"]: node for node in reversed(chain) if node["state"] == "ready"}
        can_start = sorted(ready_nodes.values(), key=lambda node: (node["priority"], node["uri"]))
        return {**root, "chain": chain, "can_start": can_start}

    return ask(host, run_query, context=context, rig=rig)


def get_dependency_tree(
    host: Host,
    ref: str,
    *,
    direction: Literal["down", "up"] = "down",
    max_depth: int = 0,
    context: str | None = None,
    rig: str | None = None,
) -> list[TreeNode]:
    """Return a bead's dependencies (down) or dependents (up) over all edge types. A `max_depth` of 0 is no limit."""

    def run_query(graph: Graph) -> list[TreeNode]:
        def list_edges(key: int) -> list[_EdgeRow]:
            if direction == "down":
                return graph.db.execute(_OUTGOING_EDGES_SQL, [key]).fetchall()
            return [row for row in graph.db.execute(_INCOMING_EDGES_SQL, [key]) if graph.get_rig(row[1])]

        return _build_tree(graph, graph.resolve_ref(ref), list_edges, max_depth)

    return ask(host, run_query, context=context, rig=rig)


def find_cycles(
    host: Host, *, include_closed: bool = False, context: str | None = None, rig: str | None = None
) -> list[list[BeadSummary]]:
    """Return one shortest cycle from each strongly connected component. In a cycle, each bead waits for the next."""

    def run_query(graph: Graph) -> list[list[BeadSummary]]:
        successors: defaultdict[int, list[int]] = defaultdict(list)
        rows = graph.db.execute(
            f"""SELECT source, target FROM beads NOT INDEXED CROSS JOIN edges ON source = key
                WHERE (live OR ?) AND edges.type IN {GATING_EDGES} AND target IS NOT NULL""",
            [include_closed],
        )
        for source, target in rows:
            if graph.get_rig(source):
                successors[source].append(target)
        selected_rigs = set(graph.selected_rigs)
        cycles = []
        for component in find_strong_components(successors, list(successors)):
            is_cyclic = len(component) > 1 or component[0] in successors.get(component[0], ())
            if is_cyclic and (selected_keys := [key for key in component if graph.get_rig(key) in selected_rigs]):
                cycles.append(_find_cycle_through(min(selected_keys), set(component), successors))
        summaries = load_bead_summaries(graph, (key for cycle in cycles for key in cycle))
        return sorted(([summaries[key] for key in cycle] for cycle in cycles), key=lambda cycle: cycle[0]["uri"])

    return ask(host, run_query, context=context, rig=rig)


def _find_cycle_through(start: int, component: set[int], successors: Mapping[int, Sequence[int]]) -> list[int]:
    path = find_shortest_path(lambda key: (target for target in successors[key] if target in component), start, start)
    assert path, "every node of a cyclic component is on a cycle"
    return path[:-1]


def _build_tree(
    graph: Graph, root_key: int, list_edges: Callable[[int], list[_EdgeRow]], max_depth: int
) -> list[TreeNode]:
    """Return a tree as a flat list in pre-order, since JSON parsers limit nesting."""
    visits = _traverse_depth_first(graph, root_key, list_edges, max_depth)
    summaries = load_bead_summaries(graph, {visit.edge[1] for visit in visits if visit.edge[1] is not None})
    nodes = []
    for depth, parent_key, (edge_type, key, to_name, to_context, to_rig), prune_reason in visits:
        if key is None:
            summary = build_unresolved_summary(graph, parent_key or root_key, to_name, to_context, to_rig)
        else:
            summary = summaries[key]
        node = cast("TreeNode", {**summary, "depth": depth})
        if parent_key is not None:
            node["from"] = summaries[parent_key]["uri"]
            node["dependency_type"] = edge_type
        if prune_reason:
            node[prune_reason] = True
        nodes.append(node)
    return nodes


def _traverse_depth_first(
    graph: Graph, root_key: int, list_edges: Callable[[int], list[_EdgeRow]], max_depth: int
) -> list[_Visit]:
    """Expand each bead once, or again if a shorter path to it lets more of its subtree fit within `max_depth`."""
    visits = []
    expanded_depths: dict[int, int] = {}
    ancestors: dict[int, None] = {}  # an ordered set
    stack: list[tuple[int, int | None, _EdgeRow]] = [(0, None, ("", root_key, "", None, None))]
    while stack:
        depth, parent_key, edge = stack.pop()
        key = edge[1]
        while len(ancestors) > depth:
            ancestors.popitem()
        prune_reason: _PruneReason | None = None
        if key in ancestors:
            prune_reason = "cycle"
        elif key in expanded_depths and (not max_depth or expanded_depths[key] <= depth):
            prune_reason = "repeated"
        elif key is not None and graph.get_rig(key) and (next_edges := list_edges(key)):
            if max_depth and depth >= max_depth:
                prune_reason = "truncated"
            else:
                expanded_depths[key] = depth
                ancestors[key] = None
                stack += [(depth + 1, key, next_edge) for next_edge in reversed(next_edges)]
        visits.append(_Visit(depth, parent_key, edge, prune_reason))
    return visits
