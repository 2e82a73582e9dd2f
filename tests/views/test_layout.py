"""Tests of the graph layout."""

import random
from itertools import combinations, pairwise

from hypothesis import given
from hypothesis import strategies as st

from allbeads.protocols.views import Link, Node, Picture
from allbeads_views.formats.canvas import Canvas
from allbeads_views.picture.builder import find_cycles
from allbeads_views.picture.layout import BOX_HEIGHT, BOX_WIDTH, compute_layout
from allbeads_views.picture.selection import load_picture

CHILD = "parent-child"


def build_picture(count, *edges, title="A title"):
    links = sorted({Link(*edge, "blocks") if len(edge) == 2 else Link(*edge) for edge in edges})
    successors = {}
    for start, end, _ in links:
        successors.setdefault(start, []).append(end)
    nodes = [Node(f"u{n}", f"n-{n}", title, "ready", "rig", "work", 2) for n in range(count)]
    return Picture("Test", nodes, links, find_cycles(successors))


@st.composite
def generate_pictures(draw):
    rng = random.Random(draw(st.integers(0, 10**6)))
    count = rng.randint(1, 30)
    edges = [(n, n + 1) for n in range(rng.choice([0, count // 2]))]
    backward = rng.choice([0, 0, 0.1])
    for _ in range(rng.randrange(2 * count)):
        ends = sorted(rng.choices(range(count), k=2), reverse=rng.random() < backward)
        if backward or ends[0] != ends[1]:
            edges.append((*ends, rng.choice(["blocks", "blocks", "waits-for", CHILD])))
    return build_picture(count, *edges, title="漢字 and 🎉 " * 6)


def get_box_cells(box):
    return {(box.x + x, box.y + y) for x in range(BOX_WIDTH) for y in range(BOX_HEIGHT)}


def get_route_cells(route):
    cells = set()
    for (x, y), (to_x, to_y) in pairwise(route):
        assert (x == to_x) != (y == to_y)
        cells |= {(a, b) for a in range(min(x, to_x), max(x, to_x) + 1) for b in range(min(y, to_y), max(y, to_y) + 1)}
    return cells


@given(generate_pictures())
def test_layer_is_longest_blocking_path(picture):
    boxes = compute_layout(picture).boxes
    cyclic_nodes = {node for cycle in picture.cycles for node in cycle}
    for node, box in enumerate(boxes):
        blockers = [boxes[start] for start, end, link_type in picture.links if end == node and link_type != CHILD]
        if node in cyclic_nodes:
            assert box.layer == 0
        else:
            assert box.layer == max((blocker.layer + 1 for blocker in blockers), default=0)
            assert all(blocker.x + BOX_WIDTH < box.x for blocker in blockers)


@given(generate_pictures(), st.sampled_from([None, 20, 80, 200]))
def test_routes_connect_endpoints_without_overlapping_boxes(picture, width):
    layout = compute_layout(picture, width)
    box_cells = set().union(*map(get_box_cells, layout.boxes))
    assert len(box_cells) == len(picture.nodes) * BOX_WIDTH * BOX_HEIGHT
    route_cells = set()
    for link, route in zip(picture.links, layout.routes, strict=True):
        route_cells |= get_route_cells(route)
        for node, (x, y) in ((link.start, route[0]), (link.end, route[-1])):
            box = layout.boxes[node]
            assert x in (box.x - 1, box.x + BOX_WIDTH)
            assert box.y < y < box.y + BOX_HEIGHT - 1
    assert not box_cells & route_cells
    assert all(0 <= x < layout.width and 0 <= y < layout.height for x, y in box_cells | route_cells)


@given(generate_pictures())
def test_links_from_different_nodes_share_no_track(picture):
    layout = compute_layout(picture)
    vertical_cells = [
        set().union(*(get_route_cells(segment) for segment in pairwise(route) if segment[0][0] == segment[1][0]))
        for route in layout.routes
    ]
    for (link, cells), (other, other_cells) in combinations(zip(picture.links, vertical_cells, strict=True), 2):
        assert link.start == other.start or not cells & other_cells


@given(generate_pictures())
def test_reordering_never_adds_crossings(picture):
    assert compute_layout(picture).crossings <= compute_layout(picture, reorder=False).crossings


@given(generate_pictures(), st.integers(0, 300), st.integers(1, 90))
def test_window_matches_slice_of_full_row(picture, left, width):
    picture = picture._replace(nodes=[node._replace(title="Narrow letters " * 5) for node in picture.nodes])
    canvas = Canvas(picture, compute_layout(picture))
    canvas.select_node(0)
    for y in range(0, min(canvas.layout.height, 24), 3):
        full_row, window = (
            "".join(text for text, _ in canvas.render_row(y, *span)) for span in ((0, 400), (left, width))
        )
        assert window == full_row[left : left + width]


def test_parent_is_above_children_in_same_layer():
    layout = compute_layout(build_picture(6, (5, 0, CHILD), (5, 1, CHILD), (5, 2, CHILD), (1, 2), (3, 4), (4, 2)))
    assert [box.layer for box in layout.boxes] == [0, 0, 2, 0, 1, 0]
    assert layout.boxes[5].y < min(layout.boxes[0].y, layout.boxes[1].y)


def test_crossing_links_do_not_overlap_horizontally():
    picture = build_picture(6, (0, 3), (0, 4), (1, 3), (1, 5), (2, 4), (2, 5))
    routes = compute_layout(picture).routes
    for (link, route), (other, other_route) in combinations(zip(picture.links, routes, strict=True), 2):
        shared = get_route_cells(route) & get_route_cells(other_route)
        assert link.start == other.start or link.end == other.end or not any((x + 1, y) in shared for x, y in shared)


def test_small_components_fill_width():
    layout = compute_layout(build_picture(500, *((n, n + 1) for n in range(0, 100, 2))), 160)
    assert layout.width == 152
    assert layout.height < 1.1 * 500 / 4 * BOX_HEIGHT
    assert (
        min(box.y for box in layout.boxes[100:])
        > layout.isolated_heading_row
        > max(box.y for box in layout.boxes[:100])
    )


def test_deep_graphs_need_no_recursion():
    count = 1500
    chain = compute_layout(build_picture(count, *pairwise(range(count)), *((n, count - 1) for n in range(count - 2))))
    assert chain.boxes[-1].layer == count - 1
    assert max(map(len, chain.routes)) < 30
    hierarchy = compute_layout(build_picture(count, *((*pair, CHILD) for pair in pairwise(range(count)))))
    ring = compute_layout(build_picture(count, *pairwise([*range(count), 0])))
    assert {box.layer for box in [*hierarchy.boxes, *ring.boxes]} == {0}


def test_reordering_removes_most_crossings_in_real_stores(user, real_stores):
    for name in ("abacus", "slack-channel"):
        user.json("rig", "add", real_stores / name, "--context", "work")
    picture = load_picture(user.host(), include_closed=True)
    assert compute_layout(picture).crossings < compute_layout(picture, reorder=False).crossings / 3
