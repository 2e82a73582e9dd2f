"""The entry points. The pane's import is lazy, so that loading them does not import Textual."""

from allbeads.hooks import hookimpl
from allbeads.protocols.views import Tab, Theme
lazy from allbeads_aging.pane import AgingPane

_PARCHMENT_COLORS = frozendict(
    primary="#7a4a1d",
    secondary="#2f6b66",
    accent="#8a3b62",
    foreground="#33291c",
    success="#3f6f26",
    warning="#9a5b00",
    error="#a8281e",
    background="#f3ead3",
    surface="#faf4e4",
    panel="#e4d7b5",
)


def _create_pane() -> AgingPane:
    return AgingPane()


@hookimpl
def ab_tabs() -> list[Tab]:
    """Register the Aging tab after the built-in ones."""
    return [Tab("Aging", 90, _create_pane)]


@hookimpl
def ab_themes() -> list[Theme]:
    """Register the light theme `parchment`."""
    return [Theme("parchment", False, dict(_PARCHMENT_COLORS))]
