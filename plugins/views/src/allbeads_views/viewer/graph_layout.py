"""A picture's layout in pixels, with the same geometry as the SVG format."""

from typing import TypedDict

from allbeads.protocols.views import Node, Picture
from allbeads_views.formats import svg
from allbeads_views.formats.labels import find_cyclic_links, format_summary, sanitize_label
from allbeads_views.picture.layout import Box, compute_layout

_MAX_TITLE_LENGTH = 500


class _PositionedNode(TypedDict):
    uri: str
    id: str
    title: str
    state: str
    rig: str
    context: str
    priority: int | None
    folded: int
    x: int
    y: int
    is_linked: bool


class _RoutedLink(TypedDict):
    start: str
    end: str
    type: str
    path: str
    is_cyclic: bool


class GraphResponse(TypedDict):
    """The nodes and links of a picture, ready to draw."""

    nodes: list[_PositionedNode]
    links: list[_RoutedLink]
    width: int
    height: int
    node_width: int
    node_height: int
    summary: str
    folded: int
    left_out: int


def build_graph_response(picture: Picture) -> GraphResponse:
    """Lay out `picture` for the page."""
    layout = compute_layout(picture)
    cyclic_links = find_cyclic_links(picture)
    linked_nodes = {index for link in picture.links for index in (link.start, link.end)}
    nodes = [
        _position_node(node, box, is_linked=index in linked_nodes)
        for index, (node, box) in enumerate(zip(picture.nodes, layout.boxes, strict=True))
    ]
    links = [
        _RoutedLink(
            start=picture.nodes[link.start].uri,
            end=picture.nodes[link.end].uri,
            type=link.type,
            path=svg.build_path_data(layout, link, route),
            is_cyclic=link in cyclic_links,
        )
        for link, route in zip(picture.links, layout.routes, strict=True)
    ]
    return GraphResponse(
        nodes=nodes,
        links=links,
        width=layout.width * svg.CELL_WIDTH,
        height=layout.height * svg.CELL_HEIGHT,
        node_width=svg.NODE_WIDTH,
        node_height=svg.NODE_HEIGHT,
        summary=format_summary(picture),
        folded=picture.folded,
        left_out=picture.left_out,
    )


def _position_node(node: Node, box: Box, *, is_linked: bool) -> _PositionedNode:
    x, y = svg.get_pixel_position(box)
    return _PositionedNode(
        uri=node.uri,
        id=node.id,
        title=sanitize_label(node.title[:_MAX_TITLE_LENGTH]),
        state=node.state,
        rig=node.rig,
        context=node.context,
        priority=node.priority,
        folded=node.folded,
        x=x,
        y=y,
        is_linked=is_linked,
    )
