"""Conversion of untrusted text to Textual `Content`.

Textual parses a plain `str` as markup, so all text from a user or an agent must pass through these functions. They
never interpret markup, and they replace control characters.
"""

from textual.content import Content

from allbeads.screen import Span, normalize_span, printable
from allbeads_federation.api import format_context_tag

_MAX_SPAN_LENGTH = 2000
_THEME_VARIABLES = frozendict(
    red="$text-error",
    green="$text-success",
    yellow="$text-warning",
    blue="$text-primary",
    cyan="$text-secondary",
    magenta="$text-accent",
    bright_magenta="$text-error",
    bright_blue="$text-secondary",
    dim="$text-muted",
)


def line(*spans: Span) -> Content:
    """Return `spans` as one line. A style is a Textual style ("bold $text-error") or a CLI style ("bold red")."""
    parts = [(text[:_MAX_SPAN_LENGTH], to_theme_style(style)) for text, style in map(normalize_span, spans)]
    return Content.assemble(*parts)


def block(text: object, style: str = "") -> Content:
    """Return `text` with its line breaks preserved."""
    return Content.assemble((sanitize_text(text), to_theme_style(style)))


def render_cell(text: object, width: int, style: str = "") -> Content:
    """Return `text` truncated or padded to `width` cells, followed by a space."""
    return line((str(text), style)).truncate(width, ellipsis=True, pad=True) + " "


def join_lines(*parts: Content | None) -> Content:
    """Join `parts` with newlines, skipping None."""
    return Content("\n").join(part for part in parts if part is not None)


def join_paragraphs(*parts: Content | None) -> Content:
    """Join the non-empty `parts` with blank lines."""
    return Content("\n\n").join(part for part in parts if part)


def sanitize_text(text: object) -> str:
    """Expand tabs and replace control characters, preserving line breaks."""
    return "\n".join(map(printable, str(text).expandtabs(4).splitlines()))


def to_theme_style(style: str) -> str:
    """Replace the terminal color names in `style` with theme variables."""
    return " ".join(_THEME_VARIABLES.get(token, token) for token in style.split())


def get_context_style(context: str) -> str:
    """Return the theme style for the name of `context`."""
    return to_theme_style(format_context_tag(context)[1])
