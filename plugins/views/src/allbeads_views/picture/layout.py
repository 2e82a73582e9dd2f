"""The coordinates of a picture's boxes and links, in terminal cells. SVG scales them to pixels."""

from collections.abc import Sequence
from math import isqrt
from typing import NamedTuple

from allbeads.protocols.views import Link, Node, Picture
from allbeads_views.picture.crossing_reduction import reduce_crossings
from allbeads_views.picture.edge_tracks import Trunk, assign_tracks
from allbeads_views.picture.layered_graph import BOX_HEIGHT, BOX_WIDTH, LayeredGraph, assign_layers, find_components
from allbeads_views.picture.rows import assign_rows

__all__ = ["BOX_HEIGHT", "BOX_WIDTH", "COLUMN_PITCH", "GUTTER", "Box", "Layout", "Point", "compute_layout"]

GUTTER = 6
COLUMN_PITCH = BOX_WIDTH + GUTTER
_STATE_RANKS = frozendict(in_progress=0, ready=1, blocked=2, closed=4)
_DEFAULT_STATE_RANK = 3

type Point = tuple[int, int]


class Box(NamedTuple):
    """The top left cell of a node, whose size is `BOX_WIDTH` by `BOX_HEIGHT`."""

    x: int
    y: int
    layer: int


class Layout(NamedTuple):
    """The geometry of a picture, or of one of its components."""

    width: int
    height: int
    boxes: Sequence[Box]
    """One for each node."""
    routes: Sequence[Sequence[Point]]
    """Each link's corners, from the cell beside its start node to the cell beside its end node."""
    isolated_heading_row: int | None = None
    """An empty row for a heading, above the grid of nodes that have no link."""
    crossings: int = 0
    """The number of link crossings between adjacent columns."""


def compute_layout(picture: Picture, width: int | None = None, *, reorder: bool = True) -> Layout:
    """Lay out `picture` from left to right, and pack its components into `width` cells or else a page's shape."""
    layers = assign_layers(picture)
    components, isolated_nodes = find_components(picture)
    component_by_node = {node: index for index, nodes in enumerate(components) for node in nodes}
    link_indexes: list[list[int]] = [[] for _ in components]
    for index, link in enumerate(picture.links):
        link_indexes[component_by_node[link.start]].append(index)
    layouts = [
        _compute_component_layout(nodes, [picture.links[index] for index in indexes], layers, reorder)
        for nodes, indexes in zip(components, link_indexes, strict=True)
    ]
    column_count = max(1, width // COLUMN_PITCH) if width else _choose_column_count(layouts, len(isolated_nodes))
    cyclic_components = {component_by_node[cycle[0]] for cycle in picture.cycles}
    packing_order = sorted(
        range(len(layouts)),
        key=lambda index: (index not in cyclic_components, -_count_columns(layouts[index]), -layouts[index].height),
    )

    boxes = [Box(0, 0, 0)] * len(picture.nodes)
    routes: list[Sequence[Point]] = [()] * len(picture.links)
    skyline = [0] * column_count
    right = 0
    for index in packing_order:
        layout = layouts[index]
        dx, dy = _pack_component(skyline, layout)
        right = max(right, dx + layout.width)
        for node, (x, y, layer) in zip(components[index], layout.boxes, strict=True):
            boxes[node] = Box(x + dx, y + dy, layer)
        for link_index, route in zip(link_indexes[index], layout.routes, strict=True):
            routes[link_index] = [(x + dx, y + dy) for x, y in route] if dx or dy else route

    bottom = max(skyline)
    heading_row = bottom if isolated_nodes and layouts else None
    grid_top = bottom if heading_row is None else bottom + 1
    isolated_nodes.sort(key=lambda node: _get_urgency_key(picture.nodes[node]))
    for index, node in enumerate(isolated_nodes):
        row, column = divmod(index, column_count)
        boxes[node] = Box(GUTTER + column * COLUMN_PITCH, grid_top + row * BOX_HEIGHT, 0)
    height = boxes[isolated_nodes[-1]].y + BOX_HEIGHT if isolated_nodes else max(bottom - 1, 0)
    right = max(right, min(len(isolated_nodes), column_count) * COLUMN_PITCH)
    return Layout(right, height, boxes, routes, heading_row, sum(layout.crossings for layout in layouts))


def _get_urgency_key(node: Node) -> tuple[int, int]:
    return _STATE_RANKS.get(node.state, _DEFAULT_STATE_RANK), node.priority or 0


def _choose_column_count(layouts: list[Layout], isolated_count: int) -> int:
    """Return the number of columns that fit a laptop screen, or more if the picture would be very tall."""
    area = sum(_count_columns(layout) * layout.height for layout in layouts) + isolated_count * BOX_HEIGHT
    return max(5, min(isqrt(area // 80), 40))


def _count_columns(layout: Layout) -> int:
    return (layout.width + COLUMN_PITCH - 1) // COLUMN_PITCH


def _pack_component(skyline: list[int], layout: Layout) -> Point:
    """Reserve the topmost, then leftmost, free position in `skyline` for `layout`, and return it."""
    span = min(_count_columns(layout), len(skyline))
    y, column = min((max(skyline[start : start + span]), start) for start in range(len(skyline) - span + 1))
    skyline[column : column + span] = [y + layout.height + 1] * span
    return column * COLUMN_PITCH, y


def _compute_component_layout(nodes: list[int], links: list[Link], layers: list[int], reorder: bool) -> Layout:
    graph = LayeredGraph(nodes, links, layers)
    crossings = reduce_crossings(graph, reorder=reorder)
    tops = assign_rows(graph)
    height = max(tops[column[-1]] + graph.get_height(column[-1]) for column in graph.columns)

    gutters: list[dict[tuple[int, int, bool], Trunk]] = [{} for _ in graph.columns]
    trunk_by_hop = {}
    end_row_by_hop = {}
    for hop in graph.hops:
        gutter, start, end, direction, is_dashed = hop
        key = start, direction, is_dashed
        if not (trunk := gutters[gutter].get(key)):
            trunk = gutters[gutter][key] = Trunk(tops[start] + graph.get_port_offset(start, is_dashed), direction)
        # A self-loop returns through the other port.
        end_row = tops[end] + graph.get_port_offset(end, is_dashed != (start == end))
        trunk.add_target_row(end_row)
        trunk_by_hop[hop] = trunk
        end_row_by_hop[hop] = end_row

    first_track_xs = []
    column_xs = []
    width = 0
    for trunks in gutters:
        track_count = assign_tracks(list(trunks.values()), height)
        gutter_width = max(GUTTER, track_count + 3)
        first_track_xs.append(width + (gutter_width - track_count) // 2)
        column_xs.append(width + gutter_width)
        width += gutter_width + BOX_WIDTH

    corners = {
        hop: _list_corners(trunk, end_row_by_hop[hop], first_track_xs[hop.gutter])
        for hop, trunk in trunk_by_hop.items()
    }
    routes = []
    for path in graph.paths:
        first_hop, last_hop = path[0], path[-1]
        start_x = column_xs[graph.layers[first_hop.start]] + (BOX_WIDTH if first_hop.direction > 0 else -1)
        end_x = column_xs[graph.layers[last_hop.end]] + (BOX_WIDTH if last_hop.direction < 0 else -1)
        route = [(start_x, trunk_by_hop[first_hop].source_row)]
        for hop in path:
            route += corners[hop]
        routes.append([*route, (end_x, end_row_by_hop[last_hop])])
    boxes = [Box(column_xs[layer], tops[vertex], layer) for vertex, layer in enumerate(graph.layers[: len(nodes)])]
    return Layout(width, height, boxes, routes, crossings=crossings)


def _list_corners(trunk: Trunk, end_row: int, first_track_x: int) -> list[Point]:
    corners = []
    y = trunk.source_row
    if trunk.dogleg:
        track, y = trunk.dogleg
        corners += [(first_track_x + track, trunk.source_row), (first_track_x + track, y)]
    if y != end_row:
        corners += [(first_track_x + trunk.track, y), (first_track_x + trunk.track, end_row)]
    return corners
