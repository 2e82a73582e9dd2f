"""Conformance suites for graph formats, tabs and themes."""

import re

from allbeads.protocols.views import Link, Node, Picture, Tab, Theme, View

_STATES = ("ready", "blocked", "deferred", "unresolved", "private", "closed", "a-custom-status")


def build_picture(*titles: str) -> Picture:
    """Return a chain with one bead for each title, in which each bead blocks the next."""
    nodes = [
        Node(f"bead://api/api-{index}", f"api-{index}", title, _STATES[index % len(_STATES)], "api", "work", 2, "task")
        for index, title in enumerate(titles)
    ]
    return Picture("Some beads", nodes, [Link(index, index + 1, "blocks") for index in range(len(nodes) - 1)])


class ViewConformance:
    """Requires the fixture `view`, a `View`."""

    def test_name_and_suffixes_are_valid(self, view: View) -> None:
        assert view.name == view.name.lower()
        assert all(re.fullmatch(r"\.[a-z0-9]+", suffix) for suffix in view.suffixes)

    def test_output_is_complete_and_deterministic(self, view: View) -> None:
        picture = build_picture("First", "Second")
        text = view.render(picture)
        assert "api-0" in text and "api-1" in text
        assert view.render(picture) == text

    def test_empty_and_cyclic_graphs_render(self, view: View) -> None:
        chain = build_picture(*_STATES)
        cyclic = chain._replace(links=[*chain.links, Link(1, 0, "blocks")], cycles=[[0, 1]], folded=2, left_out=3)
        assert isinstance(view.render(build_picture()), str)
        assert view.render(cyclic)

    def test_title_is_escaped(self, view: View) -> None:
        text = view.render(build_picture("\x1b[31m é😀", "<blink>"))
        assert "\x1b" not in text
        if {".html", ".svg", ".xml"} & set(view.suffixes):
            assert "<blink>" not in text


class TabConformance:
    """Requires the fixture `tab`, a `Tab`."""

    def test_tab_has_name_and_order(self, tab: Tab) -> None:
        assert tab.name.strip() and tab.name.isprintable()
        assert isinstance(tab.order, int)

    def test_make_returns_new_pane(self, tab: Tab) -> None:
        pane = tab.make()
        assert pane is not tab.make()
        assert all(callable(getattr(pane, method, None)) for method in ("compose", "load", "show", "set_badge"))


class ThemeConformance:
    """Requires the fixture `theme`, a `Theme`."""

    def test_theme_has_primary_color(self, theme: Theme) -> None:
        assert theme.name and isinstance(theme.is_dark, bool)
        assert "primary" in theme.colours
        assert all(isinstance(colour, str) and colour for colour in theme.colours.values())
