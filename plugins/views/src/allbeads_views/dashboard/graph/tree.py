"""The detail tree of the Graph tab: a bead's dependencies and dependents, including those outside the picture."""

from typing import ClassVar, Literal, NamedTuple

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from allbeads.errors import NotFoundError
from allbeads.host import Host
from allbeads.protocols.views import Node
from allbeads_federation.api import format_tree_lines, get_dependency_tree
from allbeads_views.dashboard.text import line

_MAX_DEPTH = 4
_MAX_ROWS_PER_SECTION = 100
# The direction, the heading, and the label of a parent-child edge.
_SECTIONS: tuple[tuple[Literal["down", "up"], str, str], ...] = (
    ("down", "Depends on", "parent"),
    ("up", "Needed by", "child"),
)


class TreeRow(NamedTuple):
    """A row of the tree, with the URI of its bead if it can be selected."""

    text: Content
    uri: str | None = None


def load_tree_rows(host: Host, node: Node) -> list[TreeRow]:
    """Return the row of `node`, followed by its dependencies and its dependents."""
    if not node.rig:
        return [TreeRow(line((f"{node.id} is outside the rigs in view.", "dim")))]
    rows: list[TreeRow] = []
    for direction, heading, hierarchy_label in _SECTIONS:
        try:
            tree = get_dependency_tree(host, node.uri, direction=direction, max_depth=_MAX_DEPTH)
        except NotFoundError:
            return [TreeRow(line((f"{node.id} no longer exists.", "dim")))]
        beads = tree[: _MAX_ROWS_PER_SECTION + 1]
        root_row, *descendant_rows = [
            TreeRow(line(*spans), bead["uri"] if "rig" in bead else None)
            for bead, spans in zip(beads, format_tree_lines(beads, hierarchy_label), strict=True)
        ]
        if not rows:
            rows.append(root_row)
        rows.append(TreeRow(line((heading, "bold"), ("" if descendant_rows else " nothing", "dim"))))
        rows += descendant_rows
        if len(tree) > len(beads):
            rows.append(TreeRow(line((f"… and {len(tree) - len(beads):,} more", "dim"))))
    return rows


class DetailTree(OptionList):
    """Displays `TreeRow`s below the graph."""

    DEFAULT_CSS = """
    DetailTree, DetailTree:focus { display: none; height: 40%; max-height: 16; padding: 0 1; border: none;
        border-top: solid $primary; background: $surface; text-wrap: nowrap; text-overflow: ellipsis;
        scrollbar-size-vertical: 1; }
    DetailTree > .option-list--option-disabled { color: $foreground; }
    DetailTree > .option-list--option-highlighted, DetailTree:focus > .option-list--option-highlighted {
        background: $primary 25%; color: $foreground; text-style: none; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j", "cursor_down", "Down the tree", show=False),
        Binding("k", "cursor_up", "Up the tree", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.uris: list[str | None] = []

    @property
    def selected_uri(self) -> str | None:
        """The URI of the highlighted row's bead."""
        return None if self.highlighted is None else self.uris[self.highlighted]

    def set_rows(self, rows: list[TreeRow]) -> None:
        """Replace the rows. The highlight is preserved if they list the same beads."""
        uris = [row.uri for row in rows]
        highlighted = self.highlighted if uris == self.uris else 0
        self.uris = uris
        self.clear_options().add_options([Option(row.text, disabled=row.uri is None) for row in rows])
        self.highlighted = highlighted
