"""Ordering of each column by barycenter sweeps, to reduce link crossings."""

from bisect import bisect_right
from collections import defaultdict

from allbeads_views.picture.layered_graph import LayeredGraph

_MAX_SWEEPS = 12
_SWEEP_BUDGET = 40_000  # sweeps times hops, so that a large component gets fewer sweeps
_MAX_HOPS_FOR_SWAPS = 1500


def reduce_crossings(graph: LayeredGraph, *, reorder: bool = True) -> int:
    """Reorder `graph.columns` in place, never adding crossings, and return the number that remain."""
    forest = _ColumnForest(graph)
    positions = [0.0] * len(graph.layers)
    for column in graph.columns:
        _assign_positions(column, positions)
        forest.sort_column(column, positions)
        _assign_positions(column, positions)
    best_count = _count_crossings(graph, positions)
    if not (best_count and reorder):
        return best_count
    best_columns = [column[:] for column in graph.columns]
    hop_count = len(graph.hops)
    for sweep in range(max(2, min(_MAX_SWEEPS, _SWEEP_BUDGET // hop_count))):
        if sweep % 2:
            columns, neighbors = graph.columns[-2::-1], graph.right_neighbors
        else:
            columns, neighbors = graph.columns[1:], graph.left_neighbors
        for column in columns:
            for vertex in column:
                if adjacent := neighbors[vertex]:
                    positions[vertex] = sum(map(positions.__getitem__, adjacent)) / len(adjacent)
            forest.sort_column(column, positions)
            _assign_positions(column, positions)
        if hop_count < _MAX_HOPS_FOR_SWAPS:
            _swap_adjacent_vertices(graph, positions, forest)
        if (count := _count_crossings(graph, positions)) < best_count:
            best_count = count
            best_columns = [column[:] for column in graph.columns]
        if not best_count:
            break
    graph.columns = best_columns
    return best_count


class _ColumnForest:
    """The trees formed by links within a column. Sorting keeps each subtree contiguous, below its root."""

    def __init__(self, graph: LayeredGraph) -> None:
        self._parents = dict(graph.column_parents)
        walk_by_vertex: dict[int, int] = {}
        for start in sorted(self._parents):
            vertex = start
            while vertex in self._parents and vertex not in walk_by_vertex:
                walk_by_vertex[vertex] = start
                vertex = self._parents[vertex]
            if walk_by_vertex.get(vertex) == start:
                del self._parents[vertex]  # break the cycle, making this vertex a root
        self._inner_vertices = set(self._parents.values())

    def are_sibling_leaves(self, first: int, second: int) -> bool:
        if first in self._inner_vertices or second in self._inner_vertices:
            return False
        return self._parents.get(first) == self._parents.get(second)

    def sort_column(self, column: list[int], positions: list[float]) -> None:
        if self._inner_vertices.isdisjoint(column):
            column.sort(key=positions.__getitem__)
            return
        children: defaultdict[int | None, list[int]] = defaultdict(list)
        for vertex in column:
            children[self._parents.get(vertex)].append(vertex)
        position_sums = {vertex: positions[vertex] for vertex in column}
        subtree_sizes = dict.fromkeys(column, 1)
        for vertex in reversed(_list_preorder(children)):
            if (parent := self._parents.get(vertex)) is not None:
                position_sums[parent] += position_sums[vertex]
                subtree_sizes[parent] += subtree_sizes[vertex]
        for siblings in children.values():
            siblings.sort(key=lambda vertex: position_sums[vertex] / subtree_sizes[vertex])
        column[:] = _list_preorder(children)


def _list_preorder(children: dict[int | None, list[int]]) -> list[int]:
    order = []
    stack = children[None][::-1]
    while stack:
        vertex = stack.pop()
        order.append(vertex)
        stack += reversed(children.get(vertex, ()))
    return order


def _assign_positions(column: list[int], positions: list[float]) -> None:
    """Spread `column` over 0 to 1, so that a vertex with no neighbors is comparable with another column's means."""
    for index, vertex in enumerate(column):
        positions[vertex] = (index + 0.5) / len(column)


def _swap_adjacent_vertices(graph: LayeredGraph, positions: list[float], forest: _ColumnForest) -> None:
    for column in graph.columns:
        for index in range(len(column) - 1):
            upper, lower = column[index], column[index + 1]
            gain = 0
            for neighbors in (graph.left_neighbors, graph.right_neighbors):
                for first in neighbors[upper]:
                    for second in neighbors[lower]:
                        gain += (positions[first] > positions[second]) - (positions[first] < positions[second])
            if gain > 0 and forest.are_sibling_leaves(upper, lower):
                column[index], column[index + 1] = lower, upper
                positions[upper], positions[lower] = positions[lower], positions[upper]


def _count_crossings(graph: LayeredGraph, positions: list[float]) -> int:
    count = 0
    for column in graph.columns:
        end_positions: list[float] = []
        for vertex in column:
            for position in sorted(map(positions.__getitem__, graph.right_neighbors[vertex])):
                index = bisect_right(end_positions, position)
                count += len(end_positions) - index
                end_positions.insert(index, position)
    return count
