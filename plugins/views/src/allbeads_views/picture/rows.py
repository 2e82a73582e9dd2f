"""Vertical coordinates: each vertex is aligned with its neighbors as far as its column's order allows."""

from heapq import heappop, heappush

from allbeads_views.picture.layered_graph import LayeredGraph

_MAX_VERTICES_FOR_EXTRA_SWEEPS = 1500

type _Anchors = dict[int, list[tuple[int, int]]]
"""Maps a vertex to pairs of a neighbor and the offset from that neighbor's top that would make their link straight."""


def assign_rows(graph: LayeredGraph) -> list[int]:
    """Return the top row of each vertex. The overpasses occupy the first rows, from 0."""
    tops = [0] * len(graph.layers)
    for column in graph.columns:
        _align_column(graph, column, tops, {})
    if len(graph.columns) > 1:
        left_anchors, right_anchors = _build_anchors(graph)
        sweeps = [(graph.columns[1:], left_anchors)]
        if len(tops) < _MAX_VERTICES_FOR_EXTRA_SWEEPS:
            sweeps += [(graph.columns[-2::-1], right_anchors), sweeps[0]]
        for columns, anchors in sweeps:
            for column in columns:
                _align_column(graph, column, tops, anchors)
    overpass_rows = _assign_overpass_rows(graph)
    shift = max(overpass_rows.values(), default=-1) + 1 - min(tops[column[0]] for column in graph.columns)
    return [overpass_rows.get(vertex, top + shift) for vertex, top in enumerate(tops)]


def _build_anchors(graph: LayeredGraph) -> tuple[_Anchors, _Anchors]:
    """Return the left and the right anchors. Dashed links count only where a vertex has no solid one on that side."""
    solid: tuple[_Anchors, _Anchors] = ({}, {})
    dashed: tuple[_Anchors, _Anchors] = ({}, {})
    for _, start, end, direction, is_dashed in graph.hops:
        if direction and start not in graph.overpasses and end not in graph.overpasses:
            left, right = (start, end) if direction > 0 else (end, start)
            offset = graph.get_port_offset(left, is_dashed) - graph.get_port_offset(right, is_dashed)
            left_anchors, right_anchors = dashed if is_dashed else solid
            left_anchors.setdefault(right, []).append((left, offset))
            right_anchors.setdefault(left, []).append((right, -offset))
    return dashed[0] | solid[0], dashed[1] | solid[1]


def _align_column(graph: LayeredGraph, column: list[int], tops: list[int], anchors: _Anchors) -> None:
    """Move each vertex to the median of its anchors. Vertices that would overlap are pooled at their mean target."""
    pools: list[tuple[int, int, int]] = []  # the index of the first vertex, the sum of the targets, and their count
    offsets = []
    offset = 0
    for index, vertex in enumerate(column):
        offsets.append(offset)
        if vertex_anchors := anchors.get(vertex):
            targets = sorted([tops[neighbor] + port_offset for neighbor, port_offset in vertex_anchors])
            start = index if pools else 0
            total = targets[(len(targets) - 1) // 2] - offset
            count = 1
            while pools and pools[-1][1] * count > total * pools[-1][2]:
                start, previous_total, previous_count = pools.pop()
                total += previous_total
                count += previous_count
            pools.append((start, total, count))
        offset += graph.get_height(vertex)
    stop = len(column)
    for start, total, count in reversed(pools or [(0, tops[column[0]], 1)]):
        for index in range(start, stop):
            tops[column[index]] = total // count + offsets[index]
        stop = start


def _assign_overpass_rows(graph: LayeredGraph) -> dict[int, int]:
    """Partition the overpasses into rows in which their gutter intervals do not overlap."""
    rows: dict[int, int] = {}
    occupied: list[tuple[int, int]] = []  # a heap of each row's last used gutter, and the row
    intervals = sorted((min(gutters), max(gutters), vertex) for vertex, gutters in graph.overpasses.items())
    for first_gutter, last_gutter, vertex in intervals:
        is_row_free = occupied and occupied[0][0] < first_gutter
        rows[vertex] = heappop(occupied)[1] if is_row_free else len(occupied)
        heappush(occupied, (last_gutter, rows[vertex]))
    return rows
