"""Construction of a `Picture` from index keys. The order of its nodes depends only on the beads themselves."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from allbeads.protocols.views import Link, Node, Picture
from allbeads_federation.api import (
    OTHER_CONTEXT_PLACEHOLDER,
    BeadSummary,
    Graph,
    GraphEdge,
    build_unresolved_summary,
    find_strong_components,
    list_parent_child_pairs,
    load_bead_summaries,
)

_DIGITS = re.compile("[0-9]+")


class _Placeholder(NamedTuple):
    """A node that stands for a blocker that is unresolved or belongs to a hidden context."""

    state: str
    name: str
    dependent_index: int = 0


def build_picture(
    graph: Graph, keys: set[int], edges: list[GraphEdge], contexts: set[str], folded_keys: set[int]
) -> Picture:
    """Return an untitled picture of the beads in `keys`. Blockers outside `contexts` become anonymous nodes."""
    summaries = load_bead_summaries(graph, keys)
    sorted_keys = sorted(keys, key=lambda key: _get_natural_sort_key(summaries[key]))
    index_by_key = {key: index for index, key in enumerate(sorted_keys)}
    folded_counts = Counter(parent for parent, child in list_parent_child_pairs(graph, keys) if child in folded_keys)
    nodes = [_build_node(summaries[key], folded_counts[key]) for key in sorted_keys]
    links = set()
    placeholders: defaultdict[_Placeholder, set[tuple[int, str]]] = defaultdict(set)
    for edge in edges:
        if (end := index_by_key.get(edge.source)) is None:
            continue
        if edge.target in index_by_key:
            links.add(Link(index_by_key[edge.target], end, edge.type))
        elif edge.target_context is not None and edge.target_context not in contexts:
            # One placeholder for each dependent, because a shared one would reveal that they have the same blocker.
            if not edge.is_target_closed:
                placeholders[_Placeholder("private", OTHER_CONTEXT_PLACEHOLDER, end)].add((end, edge.type))
        elif edge.target is None:
            target = build_unresolved_summary(
                graph, edge.source, edge.target_name, edge.target_context, edge.target_rig
            )
            placeholders[_Placeholder("unresolved", target["uri"])].add((end, edge.type))
    for placeholder, dependents in sorted(placeholders.items()):
        links.update(Link(len(nodes), end, edge_type) for end, edge_type in dependents)
        nodes.append(Node(placeholder.name, placeholder.name, "", placeholder.state))
    successors: defaultdict[int, list[int]] = defaultdict(list)
    for link in links:
        successors[link.start].append(link.end)
    return Picture("", nodes, sorted(links), sorted(map(sorted, find_cycles(successors))))


def find_cycles(successors: Mapping[int, Sequence[int]]) -> list[list[int]]:
    """Return the strongly connected components that contain a cycle, including self-loops."""
    return [
        component
        for component in find_strong_components(successors, list(successors))
        if len(component) > 1 or component[0] in successors.get(component[0], ())
    ]


def _get_natural_sort_key(bead: BeadSummary) -> tuple[str, ...]:
    """Return a key that sorts ab-1.2 before ab-1.10."""
    padded_id = _DIGITS.sub(lambda match: match[0].zfill(8), bead["id"])
    return bead["context"], bead["rig"], padded_id, bead["id"]


def _build_node(bead: BeadSummary, folded_count: int) -> Node:
    return Node(
        uri=bead["uri"],
        id=bead["id"],
        title=str(bead["title"] or ""),
        state=bead["state"],
        rig=bead["rig"],
        context=bead["context"],
        priority=bead["priority"] if isinstance(bead["priority"], int) else None,
        issue_type=str(bead["issue_type"] or ""),
        assignee=str(bead["assignee"] or ""),
        folded=folded_count,
    )
