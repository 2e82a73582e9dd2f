"""Label text and colors that all formats share. The text is printable and bounded in length, but not escaped."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size

from allbeads.model import BLOCKING_EDGES, PARENT_CHILD
from allbeads.protocols.views import Link, Node, Picture
from allbeads.screen import printable

ISOLATED_HEADING = "No edges in this picture"
_MAX_TEXT_LENGTH = 500
_MAX_IDS_PER_CYCLE = 20
_CATEGORY_BY_STATE = frozendict(hooked="in_progress", unresolved="unknown", private="unknown")
_PLACEHOLDER_TITLES = frozendict(unresolved="Not found", private="Not part of this picture")


class NodeColors(NamedTuple):
    """A node's colors in the light and the dark scheme."""

    stroke: str
    fill: str
    dark_stroke: str
    dark_fill: str


COLORS_BY_CATEGORY = frozendict(
    ready=NodeColors("#1a7f37", "#effaf1", "#4ac26b", "#12261b"),
    in_progress=NodeColors("#9a6700", "#fff8df", "#e3b341", "#2b2412"),
    blocked=NodeColors("#cf222e", "#fff3f2", "#ff7b72", "#2d181b"),
    deferred=NodeColors("#0969da", "#eef6ff", "#6cb6ff", "#132236"),
    closed=NodeColors("#6e7781", "#f3f4f6", "#8b949e", "#171b22"),
    unknown=NodeColors("#8250df", "#f8f3ff", "#c297ff", "#211a33"),
    other=NodeColors("#57606a", "#ffffff", "#adbac7", "#1c2129"),
)
CYCLE_COLOR = "#e5228f"


def get_category(node: Node) -> str:
    """Return the key of `node` in `COLORS_BY_CATEGORY`."""
    return node.state if node.state in COLORS_BY_CATEGORY else _CATEGORY_BY_STATE.get(node.state, "other")


def sanitize_label(text: str) -> str:
    """Return `text` as one bounded line that is valid in XML and safe in a terminal."""
    line = printable(text if len(text) <= _MAX_TEXT_LENGTH else text[:_MAX_TEXT_LENGTH] + "…")
    return " ".join(line.replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd").split())


def measure_width(text: str) -> int:
    """Return the width of `text` in terminal cells."""
    return len(text) if text.isascii() else cell_len(text)


def truncate_text(text: str, width: int) -> str:
    """Shorten `text` to `width` cells, ending it with an ellipsis."""
    return text if measure_width(text) <= width else set_cell_size(text, width - 1).rstrip() + "…"


def truncate_id(node: Node, width: int) -> str:
    """Shorten the id of `node` to `width` cells from the left, because ids differ in their suffixes."""
    return truncate_text(sanitize_label(node.id)[::-1], width)[::-1]


def wrap_title(node: Node, width: int) -> tuple[str, str]:
    """Return the title of `node` as two lines of at most `width` cells."""
    title = sanitize_label(node.title or _PLACEHOLDER_TITLES.get(node.state, ""))
    if measure_width(title) <= width:
        return title, ""
    prefix = set_cell_size(title, width + 1)
    last_space = prefix.rfind(" ")
    first_line = (prefix[:last_space] if last_space > width // 3 else set_cell_size(title, width)).rstrip()
    return first_line, truncate_text(title[len(first_line) :].lstrip(), width)


def format_status(node: Node) -> str:
    """Return the priority and the state of `node`, such as "P1 in progress"."""
    state = truncate_text(sanitize_label(node.state).replace("_", " "), 11)
    return state if node.priority is None else f"P{node.priority} {state}"


class NodeLabeler:
    """Formats the labels that depend on the whole picture: a rig or context is named only if there are several."""

    def __init__(self, picture: Picture) -> None:
        locations = {(node.context, node.rig) for node in picture.nodes if node.rig}
        self._has_multiple_contexts = len({context for context, _ in locations}) > 1
        self._has_multiple_rigs = len(locations) > 1

    def format_footer(self, node: Node) -> str:
        """Return the last line of the box of `node`."""
        issue_type = node.issue_type if node.issue_type != "task" else ""
        folded = f"+{node.folded} closed" if node.folded else ""
        parts = self._format_location(node), issue_type, folded, node.assignee
        return sanitize_label(" · ".join(filter(None, parts)))

    def format_lines(self, node: Node) -> list[str]:
        """Return all lines of the box of `node`, for formats that compute their own layout."""
        heading = f"{truncate_id(node, 60)} · {format_status(node)}"
        return [heading, *wrap_title(node, 36), truncate_text(self.format_footer(node), 36)]

    def _format_location(self, node: Node) -> str:
        if not (node.rig and self._has_multiple_rigs):
            return ""
        return f"@{node.context}/{node.rig}" if self._has_multiple_contexts else node.rig


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in the singular or the plural."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def count_beads(picture: Picture) -> int:
    """Return the number of nodes that are not placeholders."""
    return sum(1 for node in picture.nodes if node.rig)


def format_summary(picture: Picture) -> str:
    """Return the counts of what `picture` shows and omits."""
    parts = [format_count(count_beads(picture), "bead"), format_count(len(picture.links), "edge")]
    if picture.cycles:
        parts.append(format_count(len(picture.cycles), "cycle"))
    if picture.left_out:
        parts.append(f"{picture.left_out:,} less urgent left out")
    if picture.folded:
        parts.append(f"{picture.folded:,} closed folded away")
    return " · ".join(parts)


def describe_cycle(picture: Picture, cycle: Sequence[int]) -> str:
    """Return a sentence that names the beads of `cycle`."""
    names = [truncate_id(picture.nodes[node], 60) for node in cycle[:_MAX_IDS_PER_CYCLE]]
    if len(cycle) == 1:
        return f"Cycle: {names[0]} waits for itself."
    if len(cycle) > _MAX_IDS_PER_CYCLE:
        names.append(f"{len(cycle) - _MAX_IDS_PER_CYCLE:,} more")
    return f"Cycle: {', '.join(names[:-1])} and {names[-1]} wait for each other."


def find_cyclic_links(picture: Picture) -> set[Link]:
    """Return the links whose two ends are on the same cycle."""
    cycle_by_node = {node: index for index, cycle in enumerate(picture.cycles) for node in cycle}
    return {link for link in picture.links if cycle_by_node.get(link.start, -1) == cycle_by_node.get(link.end)}


def format_link_label(link: Link) -> str:
    """Return the type of `link`, or "" for `blocks` and `parent-child`, which the line style already shows."""
    return "" if link.type in (BLOCKING_EDGES[0], PARENT_CHILD) else sanitize_label(link.type)
