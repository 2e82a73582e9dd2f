"""The four columns of the Kanban tab, as one widget that renders only the visible cards."""

from collections.abc import Callable, Sequence
from textwrap import wrap
from typing import ClassVar, override

from rich.segment import Segment
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from allbeads_views.board.cards import BLOCKABLE_COLUMNS, COLUMN_HEADINGS, Board, Card, CardRef, Column
from allbeads_views.dashboard.kanban.card import CARD_HEIGHT, render_card
from allbeads_views.dashboard.palette import Palette

_COLUMN_COUNT = len(COLUMN_HEADINGS)
_COLUMN_COLORS = ("blue", "yellow", "red", "green")
_HEADER_HEIGHT = 2
_CARD_PITCH = CARD_HEIGHT + 1
_MAX_STEP = 10**9
_MAX_CACHED_CARDS = 600

type _Line = list[Segment]


class BoardView(Widget, can_focus=True):
    """Displays a board's columns, each with its own cursor and scroll position."""

    DEFAULT_CSS = "BoardView { width: 1fr; height: 1fr; }"
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j,down", "move_cards(1)", "Next card", show=False, priority=True),
        Binding("k,up", "move_cards(-1)", "Previous card", show=False, priority=True),
        Binding("h,left", "move_columns(-1)", "Column to the left", show=False, priority=True),
        Binding("l,right", "move_columns(1)", "Column to the right", show=False, priority=True),
        Binding("pagedown", "move_pages(1)", "Next page", show=False, priority=True),
        Binding("pageup", "move_pages(-1)", "Previous page", show=False, priority=True),
        Binding("g,home", f"move_cards(-{_MAX_STEP})", "First card", show=False, priority=True),
        Binding("G,end", f"move_cards({_MAX_STEP})", "Last card", show=False, priority=True),
    ]

    class CardOpened(Message):
        """A card was double-clicked."""

    class CardDropped(Message):
        """A card was dragged to another column."""

        def __init__(self, card: Card, column_index: int) -> None:
            super().__init__()
            self.card = card
            self.column_index = column_index

    def __init__(self, on_cursor_move: Callable[[], None]) -> None:
        super().__init__()
        self.board: Board | None = None
        self.empty_message: Sequence[str] = ()
        """Paragraphs that are displayed instead of the cards."""
        self._cursor_listener = on_cursor_move
        self._columns = [Column(()) for _ in range(_COLUMN_COUNT)]
        self._rendered_size = Size(0, 0)
        self._active_column = 0
        self._cursors = [0] * _COLUMN_COUNT
        self._first_visible = [0] * _COLUMN_COUNT
        self._drag_source: tuple[Card, int] | None = None
        self._palette: Palette | None = None
        self._column_cache: dict[int, list[_Line]] = {}
        self._card_cache: dict[tuple[CardRef, int, bool], list[_Line]] = {}

    @property
    def selected_ref(self) -> CardRef | None:
        """The location of the card under the cursor."""
        cursor = self._cursors[self._active_column]
        refs = self._columns[self._active_column].get_range(cursor, cursor + 1)
        return refs[0] if refs else None

    @property
    def selected_card(self) -> Card | None:
        """The card under the cursor."""
        ref = self.selected_ref
        return self.board.get_card(ref) if self.board and ref else None

    def set_columns(self, board: Board, columns: list[Column], *, reset_cursors: bool = False) -> None:
        """Display `columns`. The cursor follows its bead, even to another column, so no key acts on the wrong card."""
        previous_ref = None if reset_cursors else self.selected_ref
        if board is not self.board:
            self._card_cache = {}
        self.board = board
        self._columns = columns
        if reset_cursors:
            self._cursors = [0] * _COLUMN_COUNT
            self._first_visible = [0] * _COLUMN_COUNT
        elif previous_ref:
            self.select_card(previous_ref)
        if not columns[self._active_column].count:
            non_empty = (index for index, column in enumerate(columns) if column.count)
            self._active_column = next(non_empty, self._active_column)
        self.redraw_columns()

    def select_card(self, ref: CardRef) -> None:
        """Move the cursor to the bead of `ref`, without redrawing. Within a column, it keeps its screen row."""
        for index, column in enumerate(self._columns):
            if (position := column.find_position(ref.rig_index.rig, ref.id)) is not None:
                if index == self._active_column:
                    self._first_visible[index] += position - self._cursors[index]
                self._active_column = index
                self._cursors[index] = position

    def redraw_columns(self, *, reload_cards: bool = False) -> None:
        """Redraw the widget. With `reload_cards`, also discard the rendered cards."""
        if reload_cards:
            self._card_cache = {}
        self._invalidate_columns()
        self.refresh()

    def list_blockable_cards(self, margin: int) -> list[CardRef]:
        """Return the cards that can have blockers and are visible, or within `margin` cards of being so."""
        refs = []
        for index in BLOCKABLE_COLUMNS:
            first = self._first_visible[index]
            refs += self._columns[index].get_range(max(0, first - margin), first + self._page_size + 1 + margin)
        return refs

    def action_move_cards(self, step: int) -> None:
        self._move_cursor(self._active_column, self._cursors[self._active_column] + step)

    def action_move_pages(self, step: int) -> None:
        self.action_move_cards(step * self._page_size)

    def action_move_columns(self, direction: int) -> None:
        screen_row = self._cursors[self._active_column] - self._first_visible[self._active_column]
        for index in range(self._active_column + direction, _COLUMN_COUNT if direction > 0 else -1, direction):
            if self._columns[index].count:
                self._move_cursor(index, self._first_visible[index] + screen_row)
                return

    def on_mouse_down(self, event: events.MouseDown) -> None:
        index = self._find_column_at(event.x)
        position = self._first_visible[index] + (event.y - _HEADER_HEIGHT) // _CARD_PITCH
        self._drag_source = None
        if event.button == 1 and event.y >= _HEADER_HEIGHT and position < self._columns[index].count:
            self._move_cursor(index, position)
            if card := self.selected_card:
                self._drag_source = card, index

    def on_mouse_up(self, event: events.MouseUp) -> None:
        if self._drag_source:
            card, source_index = self._drag_source
            if (target_index := self._find_column_at(event.x)) != source_index:
                self.post_message(self.CardDropped(card, target_index))
        self._drag_source = None

    def on_leave(self) -> None:
        self._drag_source = None

    def on_click(self, event: events.Click) -> None:
        if event.chain == 2 and event.y >= _HEADER_HEIGHT:
            self.post_message(self.CardOpened())

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._scroll_column(self._find_column_at(event.x), self._page_size)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._scroll_column(self._find_column_at(event.x), -1)

    @override
    def render_lines(self, crop: Region) -> list[Strip]:
        if self._rendered_size != self.outer_size:
            self._rendered_size = self.outer_size
            self._invalidate_columns()
        if self.app.no_color:
            return super().render_lines(crop)
        # Textual's version applies borders, padding and color filters, which would double the latency of a key.
        return [self.render_line(y).crop(crop.x, crop.right) for y in crop.line_range]

    @override
    def render_line(self, y: int) -> Strip:
        if self._palette is None or self._palette.theme != self.app.theme:
            self._palette = Palette(self.app)
            self._column_cache = {}
            self._card_cache = {}
        width = self._rendered_size.width
        if self.empty_message and y >= _HEADER_HEIGHT:
            lines = ["", ""]
            for paragraph in self.empty_message:
                lines += [*wrap(paragraph, max(1, width - 8)), ""]
            row = y - _HEADER_HEIGHT
            text = lines[row] if row < len(lines) else ""
            return Strip(self._palette.render_spans([(text.center(width), "dim")], width), width)
        segments = []
        for index in range(_COLUMN_COUNT):
            if len(self._column_cache.get(index, ())) <= y:
                self._column_cache[index] = self._render_column(index, self._palette, min_height=y + 1)
            segments += self._column_cache[index][y]
        return Strip(segments, width)

    @property
    def _page_size(self) -> int:
        return max(1, (self._rendered_size.height - _HEADER_HEIGHT + 1) // _CARD_PITCH)

    def _invalidate_columns(self) -> None:
        for index in range(_COLUMN_COUNT):
            self._clamp_cursor(index)
        self._column_cache = {}

    def _get_column_region(self, index: int) -> Region:
        width, height = self._rendered_size
        return Region.from_corners(width * index // _COLUMN_COUNT, 0, width * (index + 1) // _COLUMN_COUNT, height)

    def _find_column_at(self, x: int) -> int:
        return max((index for index in range(_COLUMN_COUNT) if self._get_column_region(index).x <= x), default=0)

    def _scroll_column(self, index: int, screen_row: int) -> None:
        """Scroll a column by moving its cursor to `screen_row`, which is just outside the visible rows."""
        if self._columns[index].count:
            self._move_cursor(index, self._first_visible[index] + screen_row)

    def _move_cursor(self, index: int, position: int) -> None:
        dirty_indexes = {self._active_column, index}
        self._active_column = index
        self._cursors[index] = position
        self._clamp_cursor(index)
        for dirty_index in dirty_indexes:
            self._column_cache.pop(dirty_index, None)
            self.refresh(self._get_column_region(dirty_index))
        self._cursor_listener()

    def _clamp_cursor(self, index: int) -> None:
        """Keep a column's cursor on an existing card, and scroll so that it is visible."""
        count = self._columns[index].count
        cursor = self._cursors[index] = max(0, min(self._cursors[index], count - 1))
        first = min(self._first_visible[index], cursor, count - self._page_size)
        self._first_visible[index] = max(0, cursor - self._page_size + 1, first)

    def _render_column(self, index: int, palette: Palette, min_height: int) -> list[_Line]:
        column = self._columns[index]
        color = _COLUMN_COLORS[index]
        width = self._get_column_region(index).width
        card_width = max(1, width - 1)
        is_active = index == self._active_column and column.count > 0
        count_label = f"{column.count:,}" if self.board else "…"
        cursor_label = f" {self._cursors[index] + 1:,} " if is_active and column.count > self._page_size else ""
        rule = ("━" if is_active else "─") * max(0, card_width - len(cursor_label))
        lines = [
            palette.render_spans([(f" {COLUMN_HEADINGS[index]} ", f"bold {color}"), (count_label, "dim")], card_width),
            palette.render_spans([(rule, color if is_active else "$panel"), (cursor_label, "dim")], card_width),
        ]
        blank_line = palette.render_spans([], card_width)
        first = self._first_visible[index]
        for position, ref in enumerate(column.get_range(first, first + self._page_size + 1), first):
            is_selected = is_active and position == self._cursors[index]
            lines += [*self._get_card_lines(ref, card_width, is_selected, palette), blank_line]
        lines += [blank_line] * (max(self._rendered_size.height, min_height) - len(lines))
        gutter = Segment(" " * (width - card_width), palette.get_style())
        return [[*segments, gutter] for segments in lines]

    def _get_card_lines(self, ref: CardRef, width: int, is_selected: bool, palette: Palette) -> list[_Line]:
        key = ref, width, is_selected
        if key not in self._card_cache and self.board:
            if len(self._card_cache) > _MAX_CACHED_CARDS:
                self._card_cache = {}
            self._card_cache[key] = render_card(self.board.get_card(ref), width, palette, is_selected=is_selected)
        return self._card_cache[key]
