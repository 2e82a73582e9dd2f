"""Output formats for `ab graph`, and the dashboard's tabs and themes."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple


class Node(NamedTuple):
    """A bead in a `Picture`. Its text is user input, which a view must escape."""

    uri: str
    id: str
    title: str
    state: str
    """One of ready, blocked, deferred, unresolved and private (in a hidden context), or else the bead's status."""
    rig: str = ""
    context: str = ""
    priority: int | None = None
    issue_type: str = ""
    assignee: str = ""
    folded: int = 0
    """The number of closed children that are omitted."""


class Link(NamedTuple):
    """An edge from a blocker to its dependent, or from a parent to its child. The ends index `Picture.nodes`."""

    start: int
    end: int
    type: str


class Picture(NamedTuple):
    """The graph to render. It is deterministic for a given set of beads."""

    title: str
    nodes: Sequence[Node]
    links: Sequence[Link]
    cycles: Sequence[Sequence[int]] = ()
    """The node indexes of each strongly connected component that contains a dependency cycle."""
    folded: int = 0
    """The number of closed beads that are omitted."""
    left_out: int = 0
    """The number of other beads that are omitted because of the size limit."""


class View(NamedTuple):
    """An output format for `ab graph`."""

    name: str
    """The value of `--format` that selects the view, and the name of its entry point."""
    suffixes: Sequence[str]
    """The file extensions of `--out` that select the view, such as ".svg"."""
    render: Callable[[Picture], str]


class Tab(NamedTuple):
    """A tab of the dashboard."""

    name: str
    order: int
    """Tabs appear in ascending order. The built-in tabs have 10, 20, 30, 40 and 50."""
    make: Callable[[], object]
    """Creates the tab's `allbeads_views.dashboard.pane.Pane`. It is called when the tab is first opened."""


class Theme(NamedTuple):
    """A color scheme for the dashboard."""

    name: str
    is_dark: bool
    colours: Mapping[str, str]
    """Colors by the field names of Textual's `Theme`. `primary` is required."""
