"""The SVG format, which the HTML page and the viewer also use."""

from collections.abc import Iterator, Sequence
from html import escape

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.model import PARENT_CHILD
from allbeads.protocols.views import Link, Node, Picture, View
from allbeads_views.formats import labels
from allbeads_views.picture.layout import BOX_HEIGHT, BOX_WIDTH, GUTTER, Box, Layout, Point, compute_layout

CELL_WIDTH = 7
CELL_HEIGHT = 22
NODE_MARGIN = 5  # above and below a node, within its cells
NODE_WIDTH = BOX_WIDTH * CELL_WIDTH
NODE_HEIGHT = BOX_HEIGHT * CELL_HEIGHT - 2 * NODE_MARGIN
_PAGE_MARGIN = GUTTER * CELL_WIDTH
_CORNER_RADIUS = 7
_CAPTION_LINE_HEIGHT = 20

_LIGHT_RULES = "".join(
    f".{category}{{--stroke:{colors.stroke};--fill:{colors.fill}}}"
    for category, colors in labels.COLORS_BY_CATEGORY.items()
)
_DARK_RULES = "".join(
    f".{category}{{--stroke:{colors.dark_stroke};--fill:{colors.dark_fill}}}"
    for category, colors in labels.COLORS_BY_CATEGORY.items()
)
STYLE = f"""
:root{{color-scheme:light dark;--background:#fff;--foreground:#1f2328;--muted:#59636e;--link:#6e7781;\
--border:#d1d9e0;--cycle:{labels.CYCLE_COLOR};background:var(--background);font:12px system-ui,sans-serif}}
{_LIGHT_RULES}
@media (prefers-color-scheme:dark){{
:root{{--background:#0d1117;--foreground:#e6edf3;--muted:#9198a1;--link:#8b949e;--border:#30363d}}
{_DARK_RULES}}}
text{{fill:var(--foreground);font-size:12px;white-space:pre}}
.bead rect{{fill:var(--fill);stroke:var(--stroke)}}
.bead.epic rect{{stroke-width:2}}
.bead.unknown rect{{stroke-dasharray:4 3}}
.bead.cycle rect,.bead:target rect{{stroke:var(--cycle);stroke-width:2}}
.bead:target rect{{stroke-width:6}}
.id{{font:600 11px ui-monospace,monospace}}
.status{{fill:var(--stroke);font-size:10px;font-weight:600;text-anchor:end}}
.footer{{font-size:10px}}
.footer,.note,.closed text{{fill:var(--muted)}}
.heading{{font-size:14px;font-weight:600}}
.link{{fill:none;stroke:var(--link);stroke-width:1.4;marker-end:url(#arrow)}}
.link.child{{stroke-dasharray:4 4;stroke-width:1}}
.link.cycle{{stroke:var(--cycle);marker-end:url(#cycle-arrow)}}
.link:hover{{stroke:var(--foreground);stroke-width:3}}
#arrow{{fill:var(--link)}}
#cycle-arrow,text.cycle{{fill:var(--cycle)}}
"""
_MARKERS = "".join(
    f'<marker id="{name}" markerUnits="userSpaceOnUse" markerWidth="8" markerHeight="8" refX="7" refY="4" '
    'orient="auto"><path d="M0 0L8 4L0 8z"/></marker>'
    for name in ("arrow", "cycle-arrow")
)


def render_picture(picture: Picture) -> str:
    """Return `picture` as a standalone SVG document with a caption."""
    layout = compute_layout(picture)
    caption = [("heading", labels.sanitize_label(picture.title)), ("note", labels.format_summary(picture))]
    caption += [("cycle", labels.describe_cycle(picture, cycle)) for cycle in picture.cycles]
    caption_height = _CAPTION_LINE_HEIGHT * (len(caption) + 1)
    caption_width = 2 * _PAGE_MARGIN + 8 * max(labels.measure_width(text) for _, text in caption)
    graph_width, graph_height = get_pixel_size(layout)
    width = max(graph_width, caption_width)
    height = graph_height + caption_height
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">',
        f"<style>{STYLE}</style>",
    ]
    for line_number, (css_class, text) in enumerate(caption, 1):
        y = _CAPTION_LINE_HEIGHT * line_number + 6
        lines.append(f'<text class="{css_class}" x="{_PAGE_MARGIN}" y="{y}">{escape(text)}</text>')
    lines += [f'<g transform="translate(0 {caption_height})">', *render_elements(picture, layout), "</g></svg>\n"]
    return "\n".join(lines)


def get_pixel_size(layout: Layout) -> tuple[int, int]:
    """Return the width and height of `layout` in pixels, with margins."""
    return layout.width * CELL_WIDTH + _PAGE_MARGIN, (layout.height + 1) * CELL_HEIGHT


def get_pixel_position(box: Box) -> Point:
    """Return the top left corner of `box` in pixels."""
    return box.x * CELL_WIDTH, box.y * CELL_HEIGHT + NODE_MARGIN


def render_elements(picture: Picture, layout: Layout) -> Iterator[str]:
    """Yield the SVG elements of the links and the nodes."""
    yield f"<defs>{_MARKERS}</defs>"
    cyclic_links = labels.find_cyclic_links(picture)
    ids = [escape(labels.sanitize_label(node.id)) for node in picture.nodes]
    # Cyclic links are drawn last, so that other links on the same trunk do not cover them.
    for link, route in sorted(zip(picture.links, layout.routes, strict=True), key=lambda pair: pair[0] in cyclic_links):
        is_child = link.type == PARENT_CHILD
        classes = _join_classes({"link": True, "child": is_child, "cycle": link in cyclic_links})
        title = f"{ids[link.end]} {'is a child of' if is_child else 'waits for'} {ids[link.start]}"
        yield f'<path class="{classes}" d="{build_path_data(layout, link, route)}"><title>{title}</title></path>'
    if layout.isolated_heading_row is not None:
        y = layout.isolated_heading_row * CELL_HEIGHT + 14
        yield f'<text class="heading" x="{_PAGE_MARGIN}" y="{y}">{labels.ISOLATED_HEADING}</text>'
    labeler = labels.NodeLabeler(picture)
    cyclic_nodes = {node for cycle in picture.cycles for node in cycle}
    for index, (node, box) in enumerate(zip(picture.nodes, layout.boxes, strict=True)):
        category = labels.get_category(node)
        classes = _join_classes(
            {"bead": True, category: True, "epic": node.issue_type == "epic", "cycle": index in cyclic_nodes}
        )
        x, y = get_pixel_position(box)
        # A nested <svg> clips its content, so that text stays inside the box in any font.
        yield (
            f'<svg id="n{index}" class="{classes}" x="{x}" y="{y}" '
            f'width="{NODE_WIDTH}" height="{NODE_HEIGHT}" data-layer="{box.layer}">'
            f"<title>{ids[index]}: {escape(labels.sanitize_label(node.title))}</title>"
            f'<rect x="1" y="1" width="{NODE_WIDTH - 2}" height="{NODE_HEIGHT - 2}" rx="6"/>'
            f"{_render_node_text(node, labeler.format_footer(node))}</svg>"
        )


def build_path_data(layout: Layout, link: Link, route: Sequence[Point]) -> str:
    """Return the `d` attribute for `link`. Rounded corners distinguish links that merge from links that cross."""
    points = [(x * CELL_WIDTH + CELL_WIDTH // 2, y * CELL_HEIGHT + CELL_HEIGHT // 2) for x, y in route]
    commands = [f"M{_get_border_x(layout.boxes[link.start], route[0])} {points[0][1]}"]
    for index in range(1, len(points) - 1, 2):
        (previous_x, _), (x, y), (_, next_y), (next_x, _) = points[index - 1 : index + 3]
        radius = min(_CORNER_RADIUS, abs(x - previous_x) // 2 + 2, abs(next_x - x) // 2 + 2)
        entry_dx = radius if x > previous_x else -radius
        exit_dx = radius if next_x > x else -radius
        dy = radius if next_y > y else -radius
        commands.append(f"H{x - entry_dx}q{entry_dx} 0 {entry_dx} {dy}V{next_y - dy}q0 {dy} {exit_dx} {dy}")
    commands.append(f"H{_get_border_x(layout.boxes[link.end], route[-1])}")
    return "".join(commands)


def _get_border_x(box: Box, adjacent_cell: Point) -> int:
    return box.x * CELL_WIDTH + (NODE_WIDTH - 1 if adjacent_cell[0] > box.x else 1)


def _join_classes(conditions: dict[str, bool]) -> str:
    return " ".join(name for name, applies in conditions.items() if applies)


def _render_node_text(node: Node, footer: str) -> str:
    status = labels.format_status(node)
    first_line, second_line = labels.wrap_title(node, 31)
    elements = [
        f'<text class="id" x="10" y="18">{escape(labels.truncate_id(node, 29 - labels.measure_width(status)))}</text>',
        f'<text class="status" x="{NODE_WIDTH - 10}" y="18">{escape(status)}</text>',
        f'<text x="10" y="36">{escape(first_line)}</text>',
    ]
    if second_line:
        elements.append(f'<text x="10" y="51">{escape(second_line)}</text>')
    if footer:
        elements.append(f'<text class="footer" x="10" y="68">{escape(labels.truncate_text(footer, 37))}</text>')
    return "".join(elements)


@hookimpl
def ab_views(host: Host) -> list[View]:
    """Register the `svg` format."""
    return [View("svg", [".svg"], render_picture)]
