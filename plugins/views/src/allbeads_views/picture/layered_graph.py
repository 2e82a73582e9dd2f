"""The first layout step: layer assignment, connected components and dummy vertices."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from allbeads.model import PARENT_CHILD
from allbeads.protocols.views import Link, Picture

BOX_WIDTH = 32
BOX_HEIGHT = 4
# A link that spans more layers is routed above its component, so that its cost does not grow with its length.
_MAX_DUMMY_SPAN = 6
_NO_LAYER = -1


def assign_layers(picture: Picture) -> list[int]:
    """Return each node's layer: the longest path of blocking links that leads to it, or 0 if it is on a cycle."""
    cyclic_nodes = {node for cycle in picture.cycles for node in cycle}
    in_degrees = [0] * len(picture.nodes)
    successors: list[list[int]] = [[] for _ in picture.nodes]
    for start, end, link_type in picture.links:
        if link_type != PARENT_CHILD and end not in cyclic_nodes:
            successors[start].append(end)
            in_degrees[end] += 1
    layers = [0] * len(picture.nodes)
    queue = deque(node for node, in_degree in enumerate(in_degrees) if not in_degree)
    while queue:
        node = queue.popleft()
        for successor in successors[node]:
            layers[successor] = max(layers[successor], layers[node] + 1)
            in_degrees[successor] -= 1
            if not in_degrees[successor]:
                queue.append(successor)
    return layers


def find_components(picture: Picture) -> tuple[list[list[int]], list[int]]:
    """Return the connected components and the isolated nodes. Depth-first order keeps neighbors close."""
    neighbors: list[list[int]] = [[] for _ in picture.nodes]
    for start, end, _ in picture.links:
        neighbors[start].append(end)
        neighbors[end].append(start)
    visited = [False] * len(neighbors)
    components = []
    for root in range(len(neighbors)):
        if visited[root] or not neighbors[root]:
            continue
        component = []
        stack = [root]
        while stack:
            node = stack.pop()
            if not visited[node]:
                visited[node] = True
                component.append(node)
                stack += sorted(neighbors[node], reverse=True)
        components.append(component)
    return components, [node for node, adjacent in enumerate(neighbors) if not adjacent]


class Hop(NamedTuple):
    """The part of a link that crosses one gutter. Gutter N is to the left of column N."""

    gutter: int
    start: int
    end: int
    direction: int
    """1 for rightward, -1 for leftward, and 0 for a link within one column."""
    is_dashed: bool


class LayeredGraph:
    """One connected component as columns of vertices.

    Vertices 0 to `node_count - 1` are `nodes`, in order. The others are dummies, which carry links past a column, and
    overpasses, which carry long links above the component.
    """

    def __init__(self, nodes: Sequence[int], links: Sequence[Link], layers: Sequence[int]) -> None:
        self.node_count = len(nodes)
        self.columns: list[list[int]] = [[] for _ in range(max(layers[node] for node in nodes) + 1)]
        self.layers: list[int] = []
        self.left_neighbors: list[list[int]] = []
        self.right_neighbors: list[list[int]] = []
        self.column_parents: dict[int, int] = {}
        """Maps a node to its parent, or else its blocker, in the same column."""
        self.overpasses: dict[int, list[int]] = {}
        """Maps each overpass to the gutters that it connects."""
        self.hops: dict[Hop, None] = {}
        self._dummy_by_key: dict[tuple[int, int, bool], int] = {}
        self._overpass_by_key: dict[tuple[int, int, bool], int] = {}
        vertex_by_node = {node: self._add_vertex(layers[node]) for node in nodes}
        self.paths = [
            self._route_link(vertex_by_node[link.start], vertex_by_node[link.end], link.type == PARENT_CHILD)
            for link in links
        ]
        """Each link's hops. Links of the same style from the same node share as many hops as possible."""

    def get_height(self, vertex: int) -> int:
        """Return the number of rows that `vertex` occupies."""
        return BOX_HEIGHT if vertex < self.node_count else 1

    def get_port_offset(self, vertex: int, is_dashed: bool) -> int:
        """Return the row, relative to the top of `vertex`, at which a link attaches."""
        if vertex >= self.node_count:
            return 0
        return 2 if is_dashed else 1

    def _add_vertex(self, layer: int) -> int:
        vertex = len(self.layers)
        self.layers.append(layer)
        self.left_neighbors.append([])
        self.right_neighbors.append([])
        if layer != _NO_LAYER:
            self.columns[layer].append(vertex)
        return vertex

    def _route_link(self, start: int, end: int, is_dashed: bool) -> list[Hop]:
        span = abs(self.layers[end] - self.layers[start])
        if span == 0:
            if start != end and (is_dashed or end not in self.column_parents):
                self.column_parents[end] = start
            path = [Hop(self.layers[start], start, end, 0, is_dashed)]
        elif span > _MAX_DUMMY_SPAN:
            path = self._route_via_overpass(start, end, is_dashed)
        else:
            return self._route_via_dummies(start, end, is_dashed)
        self.hops.update(dict.fromkeys(path))
        return path

    def _route_via_overpass(self, start: int, end: int, is_dashed: bool) -> list[Hop]:
        direction = 1 if self.layers[end] > self.layers[start] else -1
        key = start, direction, is_dashed
        if key not in self._overpass_by_key:
            self._overpass_by_key[key] = self._add_vertex(_NO_LAYER)
        overpass = self._overpass_by_key[key]
        entry_gutter = self.layers[start] + (direction > 0)
        exit_gutter = self.layers[end] + (direction < 0)
        self.overpasses.setdefault(overpass, [entry_gutter]).append(exit_gutter)
        return [
            Hop(entry_gutter, start, overpass, direction, is_dashed),
            Hop(exit_gutter, overpass, end, direction, is_dashed),
        ]

    def _route_via_dummies(self, start: int, end: int, is_dashed: bool) -> list[Hop]:
        start_layer, end_layer = self.layers[start], self.layers[end]
        direction = 1 if end_layer > start_layer else -1
        path = []
        source = start
        for layer in range(start_layer + direction, end_layer + direction, direction):
            target = end if layer == end_layer else self._get_dummy(start, layer, is_dashed)
            hop = Hop(layer + (direction < 0), source, target, direction, is_dashed)
            if hop not in self.hops:
                self.hops[hop] = None
                left, right = (source, target) if direction > 0 else (target, source)
                self.right_neighbors[left].append(right)
                self.left_neighbors[right].append(left)
            path.append(hop)
            source = target
        return path

    def _get_dummy(self, start: int, layer: int, is_dashed: bool) -> int:
        key = start, layer, is_dashed
        if key not in self._dummy_by_key:
            self._dummy_by_key[key] = self._add_vertex(layer)
        return self._dummy_by_key[key]
