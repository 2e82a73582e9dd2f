"""The scrolling graph of the Graph tab, with a cursor on one node. Only the visible rows are rendered."""

from collections.abc import Sequence
from typing import ClassVar, override

from rich.segment import Segment
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Offset, Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from allbeads.protocols.views import Node
from allbeads_views.dashboard.palette import Palette
from allbeads_views.formats.canvas import Canvas
from allbeads_views.picture.layout import BOX_HEIGHT, BOX_WIDTH, GUTTER, Box


class GraphViewport(ScrollView, can_focus=True):
    """Displays a `Canvas`, and moves its selection by keyboard and mouse."""

    DEFAULT_CSS = "GraphViewport { height: 1fr; background: $background; overflow: auto scroll; scrollbar-size: 1 1; }"
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j,down", "move_vertically(1)", "The bead below", show=False),
        Binding("k,up", "move_vertically(-1)", "The bead above", show=False),
        Binding("h,left", "move_horizontally(-1)", "Left, along an edge if there is one", show=False),
        Binding("l,right", "move_horizontally(1)", "Right, along an edge if there is one", show=False),
        Binding("pagedown,space", "move_pages(1)", "A screen down", show=False),
        Binding("pageup", "move_pages(-1)", "A screen up", show=False),
        Binding("g,home", "move_pages(-1000000)", "Top", show=False),
        Binding("G,end", "move_pages(1000000)", "Bottom", show=False),
    ]

    class SelectionChanged(Message):
        """The cursor has moved, or the canvas was replaced."""

    class NodeOpened(Message):
        """A node was double-clicked."""

    def __init__(self) -> None:
        super().__init__()
        self.canvas: Canvas | None = None
        self._palette: Palette | None = None
        self._drag_origin: Offset | None = None

    @property
    def selected_node(self) -> Node | None:
        """The node under the cursor."""
        canvas = self.canvas
        return canvas.picture.nodes[canvas.selected_index] if canvas and canvas.selected_index is not None else None

    def set_canvas(self, canvas: Canvas) -> None:
        """Display `canvas`. The cursor stays on its bead, and the view scrolls only if that bead has moved."""
        previous_node = self.selected_node
        previous_box = self._selected_box
        self.canvas = canvas
        self.virtual_size = Size(canvas.layout.width, canvas.layout.height)
        selected_index = self.find_node(previous_node.uri) if previous_node else None
        if selected_index is None:
            boxes = canvas.layout.boxes
            selected_index = min(range(len(boxes)), key=lambda index: (boxes[index].x, boxes[index].y), default=None)
        canvas.select_node(selected_index)
        if self._selected_box != previous_box:
            self.call_after_refresh(self._scroll_to_selection)
        self.refresh()
        self.post_message(self.SelectionChanged())

    def find_node(self, uri: str) -> int | None:
        """Return the index of the node with `uri`, if the picture has it."""
        nodes = self.canvas.picture.nodes if self.canvas else ()
        return next((index for index, node in enumerate(nodes) if node.uri == uri), None)

    def select_node(self, index: int) -> None:
        """Move the cursor to a node, and scroll it into view."""
        if self.canvas:
            self.canvas.select_node(index)
            self._scroll_to_selection()
            self.refresh()
            self.post_message(self.SelectionChanged())

    @override
    def render_line(self, y: int) -> Strip:
        if self._palette is None or self._palette.theme != self.app.theme:
            self._palette = Palette(self.app)
        left, top = self.scroll_offset
        width = self.size.width
        spans = self.canvas.render_row(top + y, left, width) if self.canvas else [(" " * width, "")]
        return Strip([Segment(text, self._palette.get_style(style)) for text, style in spans], width)

    def action_move_vertically(self, direction: int) -> None:
        if current := self._selected_box:
            candidates = [
                (abs(box.y - current.y) + abs(box.x - current.x), index)
                for index, box in enumerate(self._boxes)
                if (box.y - current.y) * direction > 0
            ]
            self._select_best(candidates)

    def action_move_horizontally(self, direction: int) -> None:
        canvas = self.canvas
        if canvas and canvas.selected_index is not None and (current := self._selected_box):
            links = [canvas.picture.links[index] for index in canvas.links_by_node[canvas.selected_index]]
            neighbors = {index for link in links for index in (link.start, link.end)}
            candidates = [
                (index not in neighbors, abs(box.x - current.x) + 4 * abs(box.y - current.y), index)
                for index, box in enumerate(self._boxes)
                if (box.x - current.x) * direction >= BOX_WIDTH
            ]
            self._select_best(candidates)

    def action_move_pages(self, page_count: int) -> None:
        if current := self._selected_box:
            target_y = current.y + page_count * self.size.height
            candidates = [
                (abs(box.y - target_y) // BOX_HEIGHT, abs(box.x - current.x), index)
                for index, box in enumerate(self._boxes)
            ]
            self._select_best(candidates)

    def on_click(self, event: events.Click) -> None:
        if self.canvas and (index := self.canvas.find_node_at(*event.offset + self.scroll_offset)) is not None:
            self.select_node(index)
            if event.chain > 1:
                self.post_message(self.NodeOpened())

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._drag_origin = event.screen_offset + self.scroll_offset

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._drag_origin is not None and event.button:
            self.scroll_to(*self._drag_origin - event.screen_offset, animate=False, immediate=True)
        else:
            self._drag_origin = None

    def on_resize(self) -> None:
        self.call_after_refresh(self._scroll_to_selection)

    @property
    def _selected_box(self) -> Box | None:
        canvas = self.canvas
        return canvas.layout.boxes[canvas.selected_index] if canvas and canvas.selected_index is not None else None

    @property
    def _boxes(self) -> Sequence[Box]:
        return self.canvas.layout.boxes if self.canvas else ()

    def _select_best(self, candidates: Sequence[tuple[int, ...]]) -> None:
        """Select the lowest of `candidates`, each of which is a sort key followed by a node's index."""
        if candidates:
            self.select_node(min(candidates)[-1])

    def _scroll_to_selection(self) -> None:
        if box := self._selected_box:
            # Most components start at the left edge, so it stays in view whenever the box fits.
            left = 0 if box.x + BOX_WIDTH < self.size.width else box.x - GUTTER
            region = Region(left, box.y, box.x + BOX_WIDTH - left, BOX_HEIGHT)
            self.scroll_to_region(region, animate=False, immediate=True, force=True)
