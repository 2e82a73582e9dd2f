"""The text format: box-drawing characters for a terminal or a text file."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.views import Picture, View
from allbeads_views.formats import labels
from allbeads_views.formats.canvas import Canvas, StyledText
from allbeads_views.picture.layout import BOX_HEIGHT, BOX_WIDTH, Layout, compute_layout

FILE_WIDTH = 160
MAX_LINES = 20_000


def render_picture(picture: Picture) -> str:
    """Return `picture` as unstyled text, `FILE_WIDTH` cells wide."""
    return "".join("".join(text for text, _ in line) + "\n" for line in render_lines(picture, FILE_WIDTH))


def render_lines(picture: Picture, width: int) -> Iterator[list[StyledText]]:
    """Yield styled lines. Parts wider than `width` continue below. The summary is last, so that it stays on screen."""
    rows = _render_rows(Canvas(picture, compute_layout(picture, width)), width)
    yield from (row for row in islice(rows, MAX_LINES) if row is not None)
    if any(True for _ in rows):
        yield [("… the rest is too long to print. `ab graph --out graph.html` has it all.", "yellow")]
    for cycle in picture.cycles:
        yield [(labels.describe_cycle(picture, cycle), "magenta")]
    yield [(labels.sanitize_label(picture.title), "bold"), (f": {labels.format_summary(picture)}", "dim")]


def _render_rows(canvas: Canvas, width: int) -> Iterator[list[StyledText] | None]:
    """Yield each row, or None for a blank one, which is not printed but counts toward `MAX_LINES`."""
    for rows, right_edges in _split_into_blocks(canvas.layout):
        left = 0
        while left < right_edges[-1]:
            last_fitting_edge = right_edges[max(bisect_right(right_edges, left + width) - 1, 0)]
            right = last_fitting_edge if left < last_fitting_edge <= left + width else left + width
            if left:
                yield [("… continued from the right edge above", "dim")]
            for y in rows:
                yield _strip_trailing_space(canvas.render_row(y, left, right - left)) or None
            yield []
            left = right


def _split_into_blocks(layout: Layout) -> Iterator[tuple[range, list[int]]]:
    """Yield the row ranges that no box or link extends beyond, each with the right edges of its boxes."""
    extents = [(box.y, box.y + BOX_HEIGHT, box.x + BOX_WIDTH) for box in layout.boxes]
    extents += [(min(y for _, y in route), max(y for _, y in route) + 1, 0) for route in layout.routes]
    if layout.isolated_heading_row is not None:
        extents.append((layout.isolated_heading_row, layout.isolated_heading_row + 1, 0))
    top = bottom = 0
    right_edges: set[int] = set()
    for start, stop, right_edge in sorted(extents):
        if start > bottom and right_edges:
            yield range(top, bottom), sorted(right_edges)
            top = start
            right_edges = set()
        bottom = max(bottom, stop)
        if right_edge:
            right_edges.add(right_edge)
    if right_edges:
        yield range(top, bottom), sorted(right_edges)


def _strip_trailing_space(spans: list[StyledText]) -> list[StyledText]:
    while spans:
        text, style = spans.pop()
        if text.strip():
            return [*spans, (text.rstrip(), style)]
    return []


@hookimpl
def ab_views(host: Host) -> list[View]:
    """Register the `text` format."""
    return [View("text", [".txt"], render_picture)]
