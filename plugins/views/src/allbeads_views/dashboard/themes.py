"""The built-in themes."""

from allbeads.hooks import hookimpl
from allbeads.protocols.views import Theme

_DARK_COLORS = frozendict(
    primary="#4c8dff",
    secondary="#2bb5c4",
    accent="#c77dff",
    success="#3fb96b",
    warning="#e0a526",
    error="#f2555a",
    foreground="#dde3ec",
    background="#11151c",
    surface="#1a2029",
    panel="#273040",
)
_LIGHT_COLORS = frozendict(
    primary="#2563eb",
    secondary="#0e8ea3",
    accent="#9333ea",
    success="#16a34a",
    warning="#d97706",
    error="#dc2626",
    foreground="#1d2430",
    background="#eef1f5",
    surface="#ffffff",
    panel="#dde3ec",
)


@hookimpl
def ab_themes() -> list[Theme]:
    """Register the dark and the light theme."""
    return [Theme("dark", is_dark=True, colours=_DARK_COLORS), Theme("light", is_dark=False, colours=_LIGHT_COLORS)]
