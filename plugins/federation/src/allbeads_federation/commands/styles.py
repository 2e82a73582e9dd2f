"""Terminal formatting of beads, shared by all commands and by other plugins."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from zlib import crc32

from allbeads.model import PARENT_CHILD
from allbeads.screen import Column, Screen, Span
lazy from allbeads.records import BeadRecord, CommentRecord, FederatedBeadRecord
lazy from allbeads_federation.records import BeadDetail, BeadSummary, DeletedBead, RelatedBead, TreeNode

METADATA_FIELD_LABELS = frozendict(
    uri="URI",
    assignee="Assignee",
    labels="Labels",
    external_ref="External",
    created_at="Created",
    updated_at="Updated",
    defer_until="Deferred",
    due_at="Due",
    closed_at="Closed",
)
TEXT_FIELD_LABELS = frozendict(
    description="Description",
    design="Design",
    acceptance_criteria="Acceptance criteria",
    notes="Notes",
    close_reason="Close reason",
)

_OUTGOING_HEADINGS = frozendict({"blocks": "Waits for", PARENT_CHILD: "Parent"})
_INCOMING_HEADINGS = frozendict({"blocks": "Blocks", PARENT_CHILD: "Children"})
_MAX_INDENT_DEPTH = 10
_PRUNE_LABELS = frozendict(cycle="cycle", repeated="see above", truncated="truncated")
_CONTEXT_PALETTE = ("magenta", "blue", "green", "yellow", "bright_magenta", "bright_blue")
_FIXED_CONTEXT_COLOURS = frozendict(work="blue", personal="green")
_PRIORITY_STYLES = ("bold red", "yellow", "", "dim", "dim")
_STATE_STYLES = frozendict(
    ready="green",
    in_progress="yellow",
    blocked="red",
    unresolved="red",
    private="red",
    closed="dim",
    deferred="blue",
)


def format_context_tag(context: str, rig: str = "") -> Span:
    """Return "@context" or "@context/rig", in a colour that depends only on the context's name."""
    colour = _FIXED_CONTEXT_COLOURS.get(context) or _CONTEXT_PALETTE[crc32(context.encode()) % len(_CONTEXT_PALETTE)]
    return f"@{context}/{rig}" if rig else f"@{context}", colour


def format_priority_tag(bead: BeadRecord | BeadSummary) -> Span:
    """Return "P0" to "P4", styled by urgency."""
    return f"P{bead['priority']}", _PRIORITY_STYLES[bead["priority"]]


def format_state_tag(state: str) -> Span:
    """Return a state or status in its colour."""
    return state, _STATE_STYLES.get(state, "")


def format_relative_ref(origin: FederatedBeadRecord | BeadSummary, target: FederatedBeadRecord | BeadSummary) -> str:
    """Return the id of `target` if it is in the rig of `origin`, and otherwise its URI."""
    is_same_rig = (target.get("context"), target.get("rig")) == (origin["context"], origin["rig"])
    return target["id"] if is_same_rig else target["uri"]


def group_edges_by_heading(bead: BeadDetail) -> dict[str, list[RelatedBead]]:
    """Group a bead's dependencies and dependents under headings such as "Waits for", and set their `is_outgoing`."""
    groups: dict[str, list[RelatedBead]] = {}

    def add_beads(beads: Sequence[RelatedBead], headings: Mapping[str, str], default: str, is_outgoing: bool) -> None:
        for related in beads:
            edge_type = related["dependency_type"]
            heading = headings.get(edge_type, f"{default} ({edge_type})")
            groups.setdefault(heading, []).append({**related, "is_outgoing": is_outgoing})

    add_beads(bead["dependencies"], _OUTGOING_HEADINGS, "Depends on", is_outgoing=True)
    add_beads(bead["dependents"], _INCOMING_HEADINGS, "Depended on by", is_outgoing=False)
    return groups


def render_changed_beads(
    verb: str, screen: Screen, beads: FederatedBeadRecord | DeletedBead | Sequence[FederatedBeadRecord | DeletedBead]
) -> None:
    """Print a line such as "Closed api-1 in @work/api: TITLE" for each bead."""
    for bead in beads if isinstance(beads, Sequence) else [beads]:
        rig_tag = format_context_tag(bead["context"], bead["rig"])
        screen.line(f"{verb} ", (bead["id"], "cyan"), " in ", rig_tag, ": ", bead["title"], cut=True)


def render_bead_table(screen: Screen, beads: Sequence[FederatedBeadRecord], *, show_status: bool) -> None:
    """Print one or more beads as a table. An asterisk marks a rig whose export is stale."""

    def format_rig(bead: FederatedBeadRecord) -> Span:
        return format_context_tag(bead["context"], f"{bead['rig']}*" if "stale" in bead else bead["rig"])

    formatters: dict[Column, Callable[[FederatedBeadRecord], Span]] = {
        Column("P"): format_priority_tag,
        Column("Id"): lambda bead: (bead["id"], "cyan"),
        Column("Rig", "cut"): format_rig,
    }
    if show_status:
        formatters[Column("Status")] = lambda bead: format_state_tag(bead["status"])
    if "unblocks" in beads[0]:
        formatters[Column("Frees")] = lambda bead: str(bead["unblocks"])
    formatters[Column("Type", "drop")] = lambda bead: (bead["issue_type"], "dim")
    formatters[Column("Assignee", "drop")] = lambda bead: (bead.get("assignee", ""), "dim")
    formatters[Column("Title", "cut")] = lambda bead: bead["title"]
    if "blocked_by" in beads[0]:
        formatters[Column("Waits for", "wrap")] = lambda bead: (" ".join(bead["blocked_by"]), "red")
    screen.table(list(formatters), [[format_cell(bead) for format_cell in formatters.values()] for bead in beads])


def render_comments(screen: Screen, comments: Sequence[CommentRecord], indent: int = 0) -> None:
    """Print each comment under its author and date."""
    for comment in comments:
        author = comment.get("author") or "?"
        screen.line(" " * indent, (author, "cyan"), "  ", (comment.get("created_at") or "", "dim"))
        screen.text(comment.get("text") or "", indent + 2)


def format_tree_lines(nodes: Sequence[TreeNode], parent_label: str) -> Iterator[list[Span]]:
    """Yield a line for each node of a dependency tree. `parent_label` annotates parent-child edges."""
    prefixes = _build_tree_prefixes([node["depth"] for node in nodes])
    for node, prefix in zip(nodes, prefixes, strict=True):
        annotations = [label for key, label in _PRUNE_LABELS.items() if node.get(key)]
        edge_type = node.get("dependency_type", "blocks")
        if edge_type != "blocks":
            annotations.insert(0, parent_label if edge_type == PARENT_CHILD else edge_type)
        ref = format_relative_ref(nodes[0], node) if node["depth"] else node["uri"]
        spans: list[Span] = [(prefix, "dim"), (ref, "cyan"), "  ", format_state_tag(node["state"])]
        if annotations:
            spans.append((f" ({', '.join(annotations)})", "dim"))
        yield [*spans, "  " if node["title"] else "", node["title"]]


def _build_tree_prefixes(depths: Sequence[int]) -> list[str]:
    """Return the box-drawing prefix of each node. The scan runs backwards, to know which nodes have a later sibling."""
    prefixes = []
    open_depths: set[int] = set()
    for depth in reversed(depths):
        levels = range(1, min(depth, _MAX_INDENT_DEPTH))
        indent = "".join("│  " if level in open_depths else "   " for level in levels)
        connector = "├─ " if depth in open_depths else "└─ "
        depth_label = f"[{depth}] " if depth > _MAX_INDENT_DEPTH else ""
        prefixes.append(indent + connector + depth_label if depth else "")
        open_depths = {level for level in open_depths if level < depth} | {depth}
    return prefixes[::-1]
