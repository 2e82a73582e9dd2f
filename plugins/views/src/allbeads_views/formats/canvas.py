"""Rendering of a picture in terminal cells. Only the requested part of each row is computed."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise
from operator import itemgetter

from rich.segment import Segment

from allbeads.model import PARENT_CHILD
from allbeads.protocols.views import Node, Picture
from allbeads_federation.api import format_context_tag, format_state_tag
from allbeads_views.formats import labels
from allbeads_views.picture.layout import BOX_HEIGHT, BOX_WIDTH, GUTTER, Layout

type StyledText = tuple[str, str]
"""Text and its rich style."""

_BAND_HEIGHT = 32
_BUCKET_WIDTH = 256
_LEFT, _RIGHT, _UP, _DOWN = 1, 2, 4, 8
_GLYPHS = " ───│╯╰┴│╮╭┬│┤├┼"  # indexed by a mask of the four directions
_DASHED_GLYPHS = frozendict({"─": "╌", "│": "╎"})
# Stroke kinds. Where strokes overlap, the highest kind is displayed.
_CHILD, _BLOCKS, _CYCLE, _SELECTED_CHILD, _SELECTED = range(5)
_STROKE_STYLES = ("dim", "", "magenta", "bold cyan", "bold cyan")
_DASHED_KINDS = (_CHILD, _SELECTED_CHILD)


class _SpatialIndex[Item]:
    """Items bucketed by row and x, so that the cost of a lookup does not depend on the picture's width."""

    def __init__(self) -> None:
        self._buckets: defaultdict[tuple[int, int | None], set[Item]] = defaultdict(set)

    def add_item(self, row: int, x: int, item: Item, length: int = 0) -> None:
        # An item that is wider than a bucket goes in bucket None, which every lookup reads.
        self._buckets[row, x // _BUCKET_WIDTH if length < _BUCKET_WIDTH else None].add(item)

    def find_candidates(self, row: int, left: int, right: int) -> list[Item]:
        buckets = [None, *range(left // _BUCKET_WIDTH - 1, right // _BUCKET_WIDTH + 1)]
        return [item for bucket in buckets for item in self._buckets.get((row, bucket), ())]


class _Strokes:
    """The line segments and arrowheads of a set of links."""

    def __init__(self, layout: Layout, kind_by_link: dict[int, int]) -> None:
        self.horizontal = _SpatialIndex[tuple[int, int, int]]()
        """(kind, left, right), by row."""
        self.vertical = _SpatialIndex[tuple[int, int, int, int]]()
        """(kind, x, top, bottom), by band of rows."""
        self.arrows = _SpatialIndex[tuple[int, int, str]]()
        """(kind, x, glyph), by row."""
        # The links of one trunk overlap, so they are split at all their corners and each segment is stored once.
        corners: defaultdict[tuple[int, int, int, bool], set[int]] = defaultdict(set)
        for link_index, kind in kind_by_link.items():
            route = layout.routes[link_index]
            for (x, y), (next_x, next_y) in pairwise(route):
                corners[kind, x, y, y == next_y].update((x, next_x) if y == next_y else (y, next_y))
            end_x, end_y = route[-1]
            self.arrows.add_item(end_y, end_x, (kind, end_x, "▶" if end_x > route[-2][0] else "◀"))
        for (kind, x, y, is_horizontal), coordinates in corners.items():
            for start, end in pairwise(sorted(coordinates)):
                if is_horizontal:
                    self.horizontal.add_item(y, start, (kind, start, end), end - start)
                else:
                    for band in range(start // _BAND_HEIGHT, end // _BAND_HEIGHT + 1):
                        self.vertical.add_item(band, x, (kind, x, start, end))


class Canvas:
    """A picture with its layout and a selected node. Nodes and links are identified by their index in the picture."""

    def __init__(self, picture: Picture, layout: Layout) -> None:
        self.picture = picture
        self.layout = layout
        self.selected_index: int | None = None
        self.links_by_node: defaultdict[int, list[int]] = defaultdict(list)
        self._labeler = labels.NodeLabeler(picture)
        self._cyclic_nodes = {node for cycle in picture.cycles for node in cycle}
        self._boxes = _SpatialIndex[tuple[int, int]]()
        for node, box in enumerate(layout.boxes):
            for y in range(box.y, box.y + BOX_HEIGHT):
                self._boxes.add_item(y, box.x, (box.x, node))
        cyclic_links = labels.find_cyclic_links(picture)
        kind_by_link = {}
        for index, link in enumerate(picture.links):
            if link in cyclic_links:
                kind_by_link[index] = _CYCLE
            else:
                kind_by_link[index] = _CHILD if link.type == PARENT_CHILD else _BLOCKS
            for node in {link.start, link.end}:
                self.links_by_node[node].append(index)
        self._strokes = _Strokes(layout, kind_by_link)
        self._selected_strokes = _Strokes(layout, {})

    def select_node(self, node: int | None) -> None:
        """Highlight `node` and its links."""
        self.selected_index = node
        kind_by_link = {
            index: _SELECTED_CHILD if self.picture.links[index].type == PARENT_CHILD else _SELECTED
            for index in (self.links_by_node[node] if node is not None else ())
        }
        self._selected_strokes = _Strokes(self.layout, kind_by_link)

    def find_node_at(self, x: int, y: int) -> int | None:
        """Return the node whose box contains the cell."""
        return next((node for left, node in self._boxes.find_candidates(y, x, x) if 0 <= x - left < BOX_WIDTH), None)

    def render_row(self, y: int, left: int, width: int) -> list[StyledText]:
        """Return exactly `width` cells of row `y`, starting at column `left`."""
        if y == self.layout.isolated_heading_row:
            heading = " " * GUTTER + labels.ISOLATED_HEADING
            return [(heading[left : left + width].ljust(width), "bold")]
        cells = self._render_link_cells(y, left, width)
        spans: list[StyledText] = []
        rendered_width = 0
        for _, node in sorted(self._boxes.find_candidates(y, left, left + width)):
            box = self.layout.boxes[node]
            x = box.x - left
            if -BOX_WIDTH < x < width:
                spans += _merge_cells(cells, rendered_width, x)
                spans += _crop_spans(self._render_box_row(node, y - box.y), -x, width - x)
                rendered_width = x + BOX_WIDTH
        return [*spans, *_merge_cells(cells, rendered_width, width)]

    def _render_link_cells(self, y: int, left: int, width: int) -> list[StyledText]:
        right = left + width
        masks = [0] * width
        kinds = [_CHILD] * width
        layers = self._strokes, self._selected_strokes
        horizontal = [stroke for layer in layers for stroke in layer.horizontal.find_candidates(y, left, right)]
        for kind, start, end in sorted(horizontal):
            for x in range(max(start, left), min(end + 1, right)):
                masks[x - left] |= (_LEFT if x > start else 0) | (_RIGHT if x < end else 0)
                kinds[x - left] = kind
        vertical: dict[int, tuple[int, int, bool]] = {}
        for layer in layers:
            for kind, x, top, bottom in layer.vertical.find_candidates(y // _BAND_HEIGHT, left, right):
                if left <= x < right and top <= y <= bottom:
                    mask, highest_kind, is_corner = vertical.get(x, (0, kind, False))
                    mask |= (_UP if y > top else 0) | (_DOWN if y < bottom else 0)
                    vertical[x] = mask, max(highest_kind, kind), is_corner or y in (top, bottom)
        for x, (mask, kind, is_corner) in vertical.items():
            if is_corner:
                masks[x - left] |= mask
                kinds[x - left] = max(kind, kinds[x - left])
            else:  # lines that only cross are not joined: the vertical one passes in front
                masks[x - left] = mask
                kinds[x - left] = kind
        cells = [
            (_get_glyph(mask, kind), _STROKE_STYLES[kind]) if mask else (" ", "")
            for mask, kind in zip(masks, kinds, strict=True)
        ]
        arrows = [arrow for layer in layers for arrow in layer.arrows.find_candidates(y, left, right)]
        for kind, x, glyph in sorted(arrows):
            if left <= x < right:
                cells[x - left] = glyph, _STROKE_STYLES[kind]
        return cells

    def _render_box_row(self, index: int, row: int) -> list[StyledText]:
        node = _split_joined_emoji(self.picture.nodes[index])
        is_selected = index == self.selected_index
        state_style = format_state_tag(node.state)[1]
        border_style = state_style
        if is_selected:
            border_style = "bold cyan"
        elif index in self._cyclic_nodes:
            border_style = "magenta"
        top_left, top_right, bottom_left, bottom_right, horizontal, vertical = "┏┓┗┛━┃" if is_selected else "╭╮╰╯─│"
        if row == 0:
            status = labels.format_status(node)
            available_width = BOX_WIDTH - 6 - labels.measure_width(status)
            bead_id = labels.truncate_id(node, available_width)
            fill_width = available_width - labels.measure_width(bead_id)
            return [
                (f"{top_left} ", border_style),
                (bead_id, "bold"),
                (f" {horizontal * fill_width} ", border_style),
                (status, state_style),
                (f" {top_right}", border_style),
            ]
        if row == BOX_HEIGHT - 1:
            footer = labels.truncate_text(self._labeler.format_footer(node), BOX_WIDTH - 4)
            footer = f" {footer} " if footer else ""
            style = format_context_tag(labels.sanitize_label(node.context))[1] if footer.startswith(" @") else "dim"
            fill = horizontal * (BOX_WIDTH - 2 - labels.measure_width(footer))
            return [(bottom_left, border_style), (footer, style), (fill + bottom_right, border_style)]
        text = labels.wrap_title(node, BOX_WIDTH - 4)[row - 1]
        text += " " * (BOX_WIDTH - 4 - labels.measure_width(text))
        text_style = "dim" if node.state == "closed" else ""
        return [(f"{vertical} ", border_style), (text, text_style), (f" {vertical}", border_style)]


def _split_joined_emoji(node: Node) -> Node:
    """Remove joiners and variation selectors. Terminals disagree on the width of a sequence, but not of its parts."""
    return Node._make(
        value.replace("\u200d", "").replace("\ufe0f", "") if isinstance(value, str) else value for value in node
    )


def _get_glyph(mask: int, kind: int) -> str:
    glyph = _GLYPHS[mask]
    return _DASHED_GLYPHS.get(glyph, glyph) if kind in _DASHED_KINDS else glyph


def _merge_cells(cells: list[StyledText], start: int, stop: int) -> Iterator[StyledText]:
    for style, group in groupby(cells[start : max(stop, 0)], itemgetter(1)):
        yield "".join(map(itemgetter(0), group)), style


def _crop_spans(spans: list[StyledText], start: int, stop: int) -> Iterator[StyledText]:
    """Yield the cells from `start` to `stop`. Half of a wide character becomes a space."""
    x = 0
    for text, style in spans:
        width = labels.measure_width(text)
        if width and x < stop and x + width > start:
            segment = Segment(text)
            if x + width > stop:
                segment = segment.split_cells(stop - x)[0]
            if start > x:
                segment = segment.split_cells(start - x)[1]
            yield segment.text, style
        x += width
