"""Selection of the beads that a picture shows."""

from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from typing import Literal

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.model import WAITS_FOR, Rig
from allbeads.protocols.views import Picture
from allbeads_federation.api import (
    Graph,
    GraphEdge,
    ask,
    get_blocked_keys,
    get_subtree_keys,
    list_outgoing_edges,
    partition_keys_by_status,
    select_highest_priority_keys,
    sort_keys_by_priority,
)
from allbeads_views.picture.builder import build_picture, find_cycles

type Mode = Literal["all", "blocked", "cross-context", "cross-rig"]

MAX_BEADS = 20_000
MAX_LINKS = 100_000
MAX_CANDIDATES = 50_000
"""With a limit, only this many unfinished beads, by priority, are considered."""


def load_picture(
    host: Host,
    ref: str | None = None,
    *,
    contexts: Sequence[str] = (),
    rig: str | None = None,
    include_closed: bool = False,
    include_blockers: bool = False,
    mode: Mode = "all",
    filter_keys: Collection[int] | None = None,
    limit: int | None = None,
) -> Picture:
    """Return a picture of `contexts` (by default all), of `rig`, or of the bead `ref` and its descendants.

    `filter_keys` are the index keys that match a filter. With a `limit`, cycles and then the most urgent chains are
    selected, and the other beads are counted in `Picture.left_out`.

    Raises:
        AbError: The picture would exceed `MAX_BEADS` or `MAX_LINKS`.
    """

    def query_picture(graph: Graph) -> Picture:
        graph.require_readable()
        requested_rigs = {member for name in contexts for member in graph.fleet.in_context(name)}
        visible_rigs = [member for member in graph.context_rigs if member in requested_rigs or not contexts]
        selected_rigs = [member for member in graph.selected_rigs if member in visible_rigs]
        unfinished, closed = partition_keys_by_status(graph, visible_rigs)
        drawable = unfinished | closed if include_closed else unfinished
        root = graph.resolve_ref(ref, selected_rigs) if ref else None
        if root is not None:
            scope = get_subtree_keys(graph, root)
        elif len(selected_rigs) == len(visible_rigs):
            scope = unfinished | closed
        else:
            scope = set().union(*partition_keys_by_status(graph, selected_rigs))
        if filter_keys is not None:
            scope.intersection_update(filter_keys)

        keys = _apply_mode(graph, mode, scope & drawable, drawable)
        if root is not None:
            keys.add(root)
        if include_blockers or mode == "blocked":
            keys = _add_transitive_blockers(graph, keys, drawable)
        discarded_count = 0
        if limit is None:
            _check_size(len(keys), 0)
        elif len(keys & unfinished) > MAX_CANDIDATES:
            candidates = select_highest_priority_keys(graph, keys, MAX_CANDIDATES)
            discarded_count = len(keys) - len(candidates)
            keys = candidates
        edges = list_outgoing_edges(graph, keys)
        keys |= _find_awaited_closed_parents(edges, closed, unfinished)
        total_count = len(keys) + discarded_count
        if limit is not None and total_count > limit:
            keys = _select_urgent_keys(graph, keys, edges, limit)
        _check_size(len(keys), sum(edge.source in keys for edge in edges))

        folded_keys = closed - drawable - keys
        picture = build_picture(graph, keys, edges, {member.context for member in visible_rigs}, folded_keys)
        title = _format_title(graph, selected_rigs, root, is_single_rig=rig is not None)
        return picture._replace(title=title, folded=len(folded_keys & scope), left_out=total_count - len(keys))

    return ask(host, query_picture, context=contexts[0] if len(contexts) == 1 else None, rig=rig)


def _apply_mode(graph: Graph, mode: Mode, keys: set[int], drawable: set[int]) -> set[int]:
    if mode == "all":
        return keys
    if mode == "blocked":
        return keys & get_blocked_keys(graph)
    endpoints: set[int] = set()
    for edge in list_outgoing_edges(graph, drawable, cross_store_only=True):
        if _crosses_boundary(graph, edge, mode) and (edge.source in keys or edge.target in keys):
            if edge.target in drawable:
                endpoints |= {edge.source, edge.target}
            elif not edge.is_target_closed:
                endpoints.add(edge.source)
    return endpoints


def _crosses_boundary(graph: Graph, edge: GraphEdge, mode: Mode) -> bool:
    source_rig = graph.get_rig(edge.source)
    assert source_rig
    if mode == "cross-context":
        return edge.target_context != source_rig.context
    return edge.target is None or graph.get_rig(edge.target) != source_rig


def _add_transitive_blockers(graph: Graph, keys: set[int], drawable: set[int]) -> set[int]:
    """Return `keys` with all their direct and indirect blockers and parents."""
    reachable = set(keys)
    frontier = keys
    while frontier:
        frontier = {edge.target for edge in list_outgoing_edges(graph, frontier) if edge.target in drawable} - reachable
        reachable |= frontier
    return reachable


def _find_awaited_closed_parents(edges: list[GraphEdge], closed: set[int], unfinished: set[int]) -> set[int]:
    """Return the closed targets of `waits-for` edges. Such an edge waits for the children, so it still blocks."""
    return {
        edge.target for edge in edges if edge.type == WAITS_FOR and edge.source in unfinished and edge.target in closed
    }


def _check_size(bead_count: int, link_count: int) -> None:
    for count, limit, noun in ((bead_count, MAX_BEADS, "beads"), (link_count, MAX_LINKS, "edges")):
        if count > limit:
            message = f"The graph has {count:,} {noun}, and the limit is {limit:,}."
            raise AbError(message, "Name an epic or a --rig, or keep the most urgent beads with --limit N.")


def _select_urgent_keys(graph: Graph, keys: set[int], edges: list[GraphEdge], limit: int) -> set[int]:
    """Select `limit` keys: cycles first, then each urgent bead with its nearest neighbors, then isolated beads."""
    successors: defaultdict[int, list[int]] = defaultdict(list)
    neighbors: defaultdict[int, list[int]] = defaultdict(list)
    for edge in edges:
        if edge.target in keys:
            successors[edge.source].append(edge.target)
            neighbors[edge.source].append(edge.target)
            neighbors[edge.target].append(edge.source)
    ranks = {key: rank for rank, key in enumerate(sort_keys_by_priority(graph, keys))}
    cyclic_keys = sorted((key for cycle in find_cycles(successors) for key in cycle), key=ranks.__getitem__)
    selected = dict.fromkeys(cyclic_keys)
    # The quota keeps one large component from using the whole limit.
    quota_per_seed = max(limit // 10, 1)
    for seed in [*cyclic_keys, *(key for key in ranks if key in neighbors), *ranks]:
        if len(selected) >= limit:
            break
        selected[seed] = None
        queue = deque([seed])
        max_size = len(selected) + quota_per_seed
        while queue and len(selected) < max_size:
            unselected = {key for key in neighbors.get(queue.popleft(), ()) if key not in selected}
            frontier = sorted(unselected, key=ranks.__getitem__)
            selected.update(dict.fromkeys(frontier[: max_size - len(selected)]))
            queue += frontier
    return set(list(selected)[:limit])


def _format_title(graph: Graph, rigs: Sequence[Rig], root: int | None, is_single_rig: bool) -> str:
    if root is not None and (root_rig := graph.get_rig(root)):
        return f"{graph.get_bead_id(root)} in {root_rig.name}"
    if is_single_rig and rigs:
        return rigs[0].name
    return ", ".join(sorted({rig.context for rig in rigs})) or "No rigs"
