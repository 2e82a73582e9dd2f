"""The help page that the `?` key opens."""

from collections.abc import Iterable

from textual.app import App
from textual.binding import Binding
from textual.content import Content
from textual.dom import DOMNode
from textual.widget import Widget

from allbeads_views.dashboard.text import join_lines, join_paragraphs, line

_FILTER_EXAMPLES = frozendict(
    {
        "@work": "a context or a rig; with several, any must match",
        "@claude": "any other name matches part of an agent's name",
        "#p1": "a priority; with several, any must match",
        "#bug": "a label, type or status; with several, all must match",
        "/auth": "text, with or without the slash",
    }
)


def render_help(app: App[None], tab_name: str, pane: Widget | None) -> Content:
    """Return the key bindings of `pane` and of `app`, and the filter syntax."""
    widgets = pane.walk_children(Widget, with_self=True) if pane else []
    sections = {
        tab_name: _collect_bindings(app, widgets),
        "Everywhere": _collect_bindings(app, [app]),
        "Filters": dict(_FILTER_EXAMPLES),
    }
    key_width = max(len(key) for rows in sections.values() for key in rows) + 2
    paragraphs = []
    for heading, rows in sections.items():
        if rows:
            lines = [line("  ", (key.ljust(key_width), "bold blue"), text) for key, text in rows.items()]
            paragraphs.append(join_lines(line((heading, "bold")), *lines))
    return join_paragraphs(*paragraphs)


def _collect_bindings(app: App[None], nodes: Iterable[DOMNode]) -> dict[str, str]:
    """Map keys to descriptions, for the bindings of `nodes` that are not inherited from Textual."""
    keys_by_description: dict[str, dict[str, None]] = {}
    for node_class in dict.fromkeys(base for node in nodes for base in type(node).__mro__):
        if node_class.__module__.startswith("textual."):
            continue
        for binding in Binding.make_bindings(vars(node_class).get("BINDINGS", ())):
            if description := binding.tooltip or binding.description:
                keys_by_description.setdefault(description, {})[app.get_key_display(binding)] = None
    rows: dict[str, str] = {}
    for description, keys in keys_by_description.items():
        rows.setdefault(" ".join(keys), description)
    return rows
