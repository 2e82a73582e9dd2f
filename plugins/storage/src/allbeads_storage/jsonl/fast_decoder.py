"""The fast path for decoding a line. It accepts what bd and br write, and rejects what needs normalization.

Every field is declared, since msgspec skips an unknown field without checking it for invalid UTF-8, excessive nesting
or numbers such as 1e999.
"""

from collections.abc import Sequence
from typing import Literal

import msgspec

from allbeads_storage.jsonl.records import Bead, Edge


class _StrictEdge(Edge, gc=False, forbid_unknown_fields=True):
    type: Literal[
        "blocks",
        "parent-child",
        "conditional-blocks",
        "waits-for",
        "related",
        "relates-to",
        "discovered-from",
        "tracks",
        "supersedes",
    ]
    issue_id: str = ""
    created_at: str = ""
    created_by: str = ""
    thread_id: str = ""


class _StrictComment(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    id: int | str = ""
    issue_id: str = ""
    author: str = ""
    text: str = ""
    created_at: str = ""


class _StrictBead(Bead, gc=False, forbid_unknown_fields=True):
    # A Literal avoids allocating a string for each value.
    status: Literal["open", "closed", "in_progress", "blocked", "deferred", "pinned", "hooked", "tombstone"] = "open"
    issue_type: Literal["task", "bug", "feature", "epic", "chore", "decision", "message", "event", "story"] = "task"
    dependencies: Sequence[_StrictEdge] = ()
    description: str = ""
    design: str = ""
    acceptance_criteria: str = ""
    notes: str = ""
    owner: str = ""
    created_by: str = ""
    started_at: str = ""
    closed_at: str = ""
    close_reason: str = ""
    dependency_count: int = 0
    dependent_count: int = 0
    comment_count: int = 0
    comments: Sequence[_StrictComment] = ()
    record_type: Literal["issue"] = msgspec.field(default="issue", name="_type")
    content_hash: str = ""
    source_repo: str = ""
    source_repo_path: str = ""
    compaction_level: int = 0
    compacted_at: str = ""
    compacted_at_commit: str = ""
    original_size: int = 0
    deleted_at: str = ""
    deleted_by: str = ""
    delete_reason: str = ""
    original_type: str = ""
    due_at: str = ""
    estimated_minutes: int = 0
    external_ref: str = ""
    source_system: str = ""
    spec_id: str = ""
    closed_by_session: str = ""
    sender: str = ""
    parent: str = ""
    is_template: bool = False
    metadata: dict[str, str | int | float | bool | None] | None = None


decode_canonical_line = msgspec.json.Decoder(_StrictBead).decode
"""Decode a line, or raise `msgspec.MsgspecError` or ValueError if it needs the slow path."""
