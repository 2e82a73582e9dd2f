"""Renders the output of a `Screen` with rich. This module is imported only when the output is a terminal."""

from collections.abc import Sequence
from typing import Protocol, TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

type StyledText = tuple[str, str]

_COLUMN_GAP = 2
_PREFERRED_TEXT_WIDTH = 32  # droppable columns are hidden before a text column gets narrower than this
_MAX_CELL_LENGTH = 1000


class ColumnLayout(Protocol):
    """The attributes of `allbeads.screen.Column`."""

    @property
    def heading(self) -> str: ...
    @property
    def overflow(self) -> str: ...
    @property
    def is_number(self) -> bool: ...


class Terminal:
    """A rich console that interprets no markup."""

    def __init__(self, file: TextIO) -> None:
        self._console = Console(file=file, highlight=False, markup=False, emoji=False)

    def print_line(self, parts: Sequence[StyledText], truncate: bool) -> None:
        """Print one line, truncated or wrapped at the terminal's width."""
        self._console.print(Text.assemble(*parts), no_wrap=truncate, overflow="ellipsis" if truncate else "fold")

    def print_table(self, columns: Sequence[ColumnLayout], rows: Sequence[Sequence[StyledText]]) -> None:
        """Print a table that fits the terminal's width."""
        widths = self._compute_widths(columns, rows)
        table = Table(box=None, padding=(0, _COLUMN_GAP, 0, 0), pad_edge=False, header_style="bold dim")
        for index, width in widths.items():
            column = columns[index]
            table.add_column(
                column.heading,
                width=width,
                justify="right" if column.is_number else "left",
                no_wrap=column.overflow == "cut",
                overflow="ellipsis" if column.overflow == "cut" else "fold",
            )
        for row in rows:
            cells = (row[index] for index in widths)
            table.add_row(*(Text(text[:_MAX_CELL_LENGTH], style) for text, style in cells))
        self._console.print(table)

    def _compute_widths(self, columns: Sequence[ColumnLayout], rows: Sequence[Sequence[StyledText]]) -> dict[int, int]:
        """Return the width of each visible column by its index. Empty columns are hidden."""
        widths = {}
        for index, column in enumerate(columns):
            if content_width := max(cell_len(row[index][0][:_MAX_CELL_LENGTH]) for row in rows):
                widths[index] = max(len(column.heading), content_width)
        flexible = [index for index in widths if columns[index].overflow in ("cut", "wrap")]
        droppable = [index for index in widths if columns[index].overflow == "drop"]

        def compute_excess() -> int:
            return sum(widths.values()) + _COLUMN_GAP * (len(widths) - 1) - self._console.width

        reclaimable_width = sum(max(0, widths[index] - _PREFERRED_TEXT_WIDTH) for index in flexible)
        while droppable and compute_excess() > reclaimable_width:
            del widths[droppable.pop()]
        for _ in range(compute_excess()):
            shrinkable = [index for index in flexible if widths[index] > _PREFERRED_TEXT_WIDTH // 2] or list(widths)
            widest = max(shrinkable, key=lambda index: widths[index])
            widths[widest] = max(1, widths[widest] - 1)
        return widths
