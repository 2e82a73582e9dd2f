"""The types of the JSON objects that queries and edits return. The keys are those of the `--json` output.

Creating these classes takes time, so modules that hot commands load import them with `lazy from`.
"""

from typing import Literal, ReadOnly, Required, TypedDict

from allbeads.model import Trust
from allbeads.records import DependencyRecord, FederatedBeadRecord, StaleMark


class BeadSummary(TypedDict, total=False):
    """The fields of a bead that one line of a tree needs.

    The summary of an unresolved edge target, or of a bead in a hidden context, has only the required keys.
    """

    id: Required[str]
    uri: Required[str]
    title: Required[str]
    state: Required[str]
    """ready, blocked, deferred, unresolved or private, and otherwise the bead's status."""
    status: str
    priority: int
    issue_type: str
    assignee: str
    rig: str
    context: str
    unresolved: bool


class RelatedBead(BeadSummary, total=False):
    """The bead at the other end of an edge."""

    dependency_type: Required[str]
    is_outgoing: bool
    """Set only by `group_edges_by_heading`."""


class BeadDependency(DependencyRecord, RelatedBead, total=False):
    """An outgoing edge, combined with the summary of its target."""

    private: bool
    """True for an edge between contexts."""


class BeadDetail(FederatedBeadRecord):
    """A bead with its state and the beads at the other ends of its edges."""

    state: str
    dependencies: ReadOnly[list[BeadDependency]]
    dependents: list[RelatedBead]


class DeletedBead(TypedDict):
    """The result of deleting a bead."""

    id: str
    title: str
    rig: str
    context: str
    uri: str
    deleted: bool


_TreeParent = TypedDict("_TreeParent", {"from": str}, total=False)


class TreeNode(BeadSummary, _TreeParent, total=False):
    """A node of a dependency tree that is flattened in pre-order. `from` is the URI of its parent node."""

    depth: Required[int]
    dependency_type: str
    cycle: bool
    """The bead is its own ancestor in the tree."""
    repeated: bool
    """An earlier node lists the bead's subtree."""
    truncated: bool
    """The depth limit hides the bead's subtree."""


class BlockerTrace(TreeNode):
    """A bead, everything that it waits for, and the beads among those that are ready."""

    chain: list[TreeNode]
    can_start: list[TreeNode]


_EdgeEnds = TypedDict("_EdgeEnds", {"from": str, "to": str})


class EdgeChange(_EdgeEnds):
    """The result of adding or removing an edge. `from` and `to` are URIs."""

    status: Literal["added", "unchanged", "removed"]
    issue_id: str
    depends_on_id: str
    type: str
    private: bool


class MemoryRecord(TypedDict):
    """A fact that is stored with a rig."""

    key: str
    value: str
    rig: str
    context: str


class MemoryChange(MemoryRecord):
    """The result of saving or deleting a memory."""

    action: Literal["remembered", "updated", "forgotten"]


class RigScope(TypedDict):
    """The values of `--context` and `--rig`, as keyword arguments of a query."""

    context: str | None
    rig: str | None


class RigRecord(TypedDict):
    """A rig as it is registered."""

    name: str
    context: str
    path: str
    trust: Trust


class RigHealth(TypedDict):
    """Whether a rig's store is current and readable."""

    stale: StaleMark | None
    error: str | None


class RigStatus(RigRecord, RigHealth):
    """A rig with the state of its store."""

    layout: str | None
    prefixes: list[str]
    beads: int


class RigSummary(TypedDict):
    """What the index records about a rig's store."""

    statuses: dict[str, int]
    """The number of beads in each status."""
    prefixes: list[str]
    """The ten most common id prefixes."""
    updated: float | None
    """The latest `updated_at`, in seconds since the epoch."""
    layout: str | None
    error: str | None


class ContextRecord(TypedDict):
    """A context with the names of its rigs."""

    name: str
    boss: str | None
    rigs: list[str]


class BeadCounts(TypedDict):
    """The counts of `bd stats`."""

    total_issues: int
    open_issues: int
    in_progress_issues: int
    deferred_issues: int
    pinned_issues: int
    closed_issues: int
    blocked_issues: int
    ready_issues: int
    by_status: dict[str, int]


class RigStatistics(BeadCounts, RigHealth):
    """The counts of one rig."""

    rig: str
    context: str


class BeadStatistics(TypedDict):
    """The counts of all selected rigs together, and of each."""

    summary: BeadCounts
    rigs: list[RigStatistics]
