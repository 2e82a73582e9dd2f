"""The current theme's colors as rich styles, for widgets that render their own lines."""

from collections.abc import Iterable

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual.app import App
from textual.color import Color

from allbeads.screen import Span, normalize_span
from allbeads_views.dashboard.text import to_theme_style


class Palette:
    """A snapshot of the theme of `app`. A `background` argument is "background", "surface", "panel" or "selected"."""

    def __init__(self, app: App[object]) -> None:
        self.theme = app.theme
        self.is_dark = app.current_theme.dark
        self._variables = app.theme_variables
        self._derived_colors = {
            "text-muted": self._get_color("foreground").blend(self._get_color("background"), 0.4),
            "selected": self._get_color("surface").blend(self._get_color("primary"), 0.3 if self.is_dark else 0.2),
        }
        self._style_cache: dict[tuple[str, str], Style] = {}

    def get_style(self, style: str = "", background: str = "background") -> Style:
        """Return the rich style for `style`, which has the syntax that `text.line` accepts."""
        key = style, background
        if key not in self._style_cache:
            tokens = ["$foreground", *to_theme_style(style).split(), "on", f"${background}"]
            self._style_cache[key] = Style.parse(" ".join(map(self._resolve_token, tokens)))
        return self._style_cache[key]

    def render_spans(self, spans: Iterable[Span], width: int, background: str = "background") -> list[Segment]:
        """Return `spans` as exactly `width` cells, padded or truncated with an ellipsis."""
        segments = []
        free_width = width
        for span in spans:
            text, style = normalize_span(span)
            text_width = cell_len(text)
            if text_width > free_width:
                text = set_cell_size(text, free_width - 1) + "…" if free_width > 0 else ""
                text_width = free_width
            segments.append(Segment(text, self.get_style(style, background)))
            free_width -= text_width
        return [*segments, Segment(" " * free_width, self.get_style("", background))]

    def _resolve_token(self, token: str) -> str:
        if not token.startswith("$"):
            return token
        name = token.removeprefix("$")
        return (self._derived_colors.get(name) or self._get_color(name)).hex6

    def _get_color(self, name: str) -> Color:
        return Color.parse(self._variables[name])
