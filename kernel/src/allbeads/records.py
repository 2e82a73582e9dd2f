"""The types of the JSON objects that plugins exchange: beads, and an agent's events and report.

At run time these are plain dicts, which keep any key that is not declared here. Hot commands import this module with
`lazy from`, for annotations only.
"""

from collections.abc import Sequence
from typing import Literal, ReadOnly, Required, TypedDict

from allbeads.model import JsonValue


class DependencyRecord(TypedDict, total=False):
    """An edge, as bd stores it in the dependent bead."""

    issue_id: str
    depends_on_id: Required[str]
    type: Required[str]
    created_at: str
    created_by: str
    thread_id: str
    metadata: str
    """JSON inside a string."""


class CommentRecord(TypedDict, total=False):
    """A comment, as bd stores it in its bead."""

    id: int | str
    """An integer in br and in bd before 0.61, and a string since."""
    issue_id: str
    author: str
    text: str
    created_at: str


class BeadFields(TypedDict, total=False):
    """A bead without its id, under bd's field names. Timestamps are RFC 3339 strings."""

    title: str
    status: str
    priority: int
    issue_type: str
    description: str
    design: str
    acceptance_criteria: str
    notes: str
    spec_id: str
    assignee: str
    owner: str
    """The git email of the creator, not the claimant."""
    created_by: str
    created_at: str
    updated_at: str
    started_at: str
    closed_at: str
    due_at: str
    defer_until: str
    close_reason: str
    external_ref: str
    source_system: str
    estimated_minutes: int
    metadata: JsonValue
    labels: list[str]
    dependencies: ReadOnly[Sequence[DependencyRecord]]
    """Read-only, so that a subtype can narrow it. To change it, copy the bead."""
    comments: list[CommentRecord]
    dependency_count: int
    dependent_count: int
    comment_count: int
    ephemeral: bool
    wisp: bool
    """The name of `ephemeral` in bd 0.33.1 to 0.37."""
    pinned: bool
    is_template: bool
    deleted_at: str
    deleted_by: str
    delete_reason: str
    original_type: str


class BeadRecord(BeadFields):
    """A stored bead. bd omits empty fields: see `BEAD_DEFAULTS`."""

    id: str


class StaleMark(TypedDict):
    """Why the export of a store may be out of date, and when it was made."""

    reason: str
    as_of: str
    age_seconds: int


class FederatedBeadRecord(BeadRecord, total=False):
    """A bead as a query returns it, with its location in the graph."""

    rig: Required[str]
    context: Required[str]
    uri: Required[str]
    parent: str
    stale: StaleMark
    blocked_by: list[str]
    """Set by the queries for blocked beads and for one bead."""
    blocked_by_count: int
    unblocks: int
    """The number of beads that wait for this one. Set by the sort order `impact`."""


class AgentEvent(TypedDict, total=False):
    """One event of an agent's turn. `Provider.work` and `Observation` describe the keys."""

    event: Required[str]
    """conversation, text, tool, result, prompt, alive, usage or error. An overseer may add others, such as nudge."""
    text: Required[str]

    # tool and result
    tool: str
    call: str | None
    uncounted: bool
    given: str
    failed: bool

    # alive
    in_tool: bool

    # usage
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    cache_write_tokens: int | None
    usd: float | None
    covers: int

    # nudge
    step: str
    cause: str

    # Added for an `Observation`
    at: float
    is_new: bool
    repeating_since: float
    failed_before: bool

    # Added for a run's log
    provider: str
    role: str


class AgentReport(TypedDict, total=False):
    """The JSON object with which an agent ends its turn.

    A provider validates only `status`, `summary` and `answer`. The other values are whatever the model wrote, so they
    are typed as `JsonValue` and the reader must check them.
    """

    status: Required[Literal["success", "needs-fix", "human-action-required"]]
    summary: Required[str]

    discovered: JsonValue
    """From a coder: out-of-scope work, as objects with `title` and `description`."""
    findings: JsonValue
    """From a reviewer: objects with `severity`, `title` and `file`."""
    usage: JsonValue
    """From a `command` provider: an object with the fields of `Usage`."""

    # From the role `ask`
    answer: str
    rationale: JsonValue
    refs: JsonValue
    actions: JsonValue
    followup: JsonValue
    decision: JsonValue
    memory: JsonValue
    cannot_answer: JsonValue
    escalate_to: JsonValue
