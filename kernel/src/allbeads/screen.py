"""Human-readable output: styled with rich on a terminal, and plain text otherwise. Control characters are replaced."""

import io
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Literal, TextIO

lazy from allbeads.progress import show_delayed_progress
lazy from allbeads.terminal import Terminal

type Span = str | tuple[str, str]
"""A text, or a pair of a text and a rich style. The text is never parsed as markup."""

_MAX_STYLED_ROWS = 2000  # rich lays out about that many rows a second
_UNSAFE_CHARACTERS = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


class Column:
    """A column of `Screen.table`.

    Args:
        heading: The text above the column.
        overflow: What a narrow terminal does with the column: nothing, truncate its text, wrap its text, or hide it.
        is_number: Whether to align the column to the right.
    """

    def __init__(
        self, heading: str, overflow: Literal["keep", "cut", "wrap", "drop"] = "keep", is_number: bool = False
    ) -> None:
        self.heading = heading
        self.overflow = overflow
        self.is_number = is_number


def printable(text: object) -> str:
    """Return `text` as one line, with control characters and bidirectional overrides replaced."""
    line = str(text)
    if line.isprintable():
        return line
    return re.sub(_UNSAFE_CHARACTERS, lambda match: " " if match[0].isspace() else "\ufffd", line)


def normalize_span(span: Span) -> tuple[str, str]:
    """Return the sanitized text of `span`, and its style or ""."""
    return (printable(span[0]), span[1]) if isinstance(span, tuple) else (printable(span), "")


class Screen:
    """Writes results to `out` and diagnostics to `err`, which default to stdout and stderr."""

    def __init__(self, out: TextIO | None = None, err: TextIO | None = None) -> None:
        self.out = out or sys.stdout
        self.err = err or sys.stderr
        self._shown_warnings: set[str] = set()
        self.footnotes: list[str] = []

    @cached_property
    def _terminal(self) -> Terminal | None:
        if not self.out.isatty():
            return None
        return Terminal(self.out)

    @property
    def can_prompt(self) -> bool:
        """Whether both stdin and the output are terminals."""
        return sys.stdin is not None and sys.stdin.isatty() and self.out.isatty()

    def line(self, *spans: Span, cut: bool = False) -> None:
        """Print one line. With `cut`, truncate it to the terminal's width instead of wrapping it."""
        parts = [normalize_span(span) for span in spans]
        if self._terminal:
            self._terminal.print_line(parts, cut)
        else:
            self.out.write("".join(text for text, _ in parts) + "\n")

    def text(self, text: object, indent: int = 0) -> None:
        """Print multi-line text, indented by `indent` spaces."""
        for line in str(text).expandtabs(4).splitlines():
            self.line(" " * indent if line else "", line)

    def table(self, columns: Sequence[Column], rows: Sequence[Sequence[Span]], *, always_headed: bool = False) -> None:
        """Print a table. Piped output is tab-separated and complete, with headings only if `always_headed`."""
        cells = [[normalize_span(cell) for cell in row] for row in rows]
        if self._terminal and 0 < len(cells) <= _MAX_STYLED_ROWS:
            self._terminal.print_table(columns, cells)
        else:
            if always_headed:
                cells.insert(0, [(column.heading, "") for column in columns])
            self.out.writelines("\t".join(text for text, _ in row) + "\n" for row in cells)

    def note(self, message: str) -> None:
        """Print one line to stderr."""
        self.err.write(printable(message) + "\n")

    def footnote(self, message: str) -> None:
        """Queue a note to print after the command's result."""
        self.footnotes.append(message)

    def warn(self, message: str) -> None:
        """Print a warning to stderr, unless this screen has already printed it."""
        if message not in self._shown_warnings:
            self._shown_warnings.add(message)
            self.note(f"warning: {message}")

    @contextmanager
    def progress(self, label: str, total: int) -> Iterator[Callable[[], None]]:
        """Yield a function that completes one of `total` steps. A terminal shows a progress bar if the work is slow."""
        if not self.err.isatty():
            yield lambda: None
            return
        with show_delayed_progress(self.err, label, total) as advance:
            yield advance


class CapturingScreen(Screen):
    """A screen for code that reports warnings itself, such as a server, a daemon or the dashboard.

    Each distinct warning is appended to `warnings`, unless `on_warning` is given to receive them all. Notes go to
    `on_note`, if given. All other output goes to the streams of `output`, and is discarded if that is None.
    """

    def __init__(
        self,
        output: Screen | None = None,
        *,
        on_warning: Callable[[str], object] | None = None,
        on_note: Callable[[str], object] | None = None,
    ) -> None:
        super().__init__(output.out if output else _NullStream(), output.err if output else _NullStream())
        self.warnings: list[str] = []
        self._on_warning = on_warning
        self._on_note = on_note or super().note

    def note(self, message: str) -> None:
        """Pass `message` to `on_note`."""
        self._on_note(message)

    def warn(self, message: str) -> None:
        """Pass `message` to `on_warning`, or add it to `warnings`."""
        if self._on_warning:
            self._on_warning(message)
        elif message not in self.warnings:
            self.warnings.append(message)


class _NullStream(io.StringIO):
    def write(self, text: str) -> int:
        return len(text)
