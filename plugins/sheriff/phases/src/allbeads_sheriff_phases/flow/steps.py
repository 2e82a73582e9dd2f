"""The writes that the planner produces, the labels that record them, and builders for the common ones."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, cast

from allbeads.model import Ref
from allbeads.protocols.writing import Change
from allbeads.records import BeadRecord
from allbeads_boss.api import parse_timestamp
from allbeads_sheriff_phases.flow.digest import get_label_values

SHERIFF_AUTHOR = "sheriff"
TRACKS = "tracks"
"""The type of the edges between an original and its copies."""
IN_PROGRESS_STATUSES = ("in_progress", "hooked")
HELD_STATUSES = ("deferred", "blocked")

# The labels record what the Sheriff has already done, so that it does not revert a user's later change.
SHERIFF_LABEL_PREFIX = "sheriff:"
STARTED_LABEL = "sheriff:started"
CLOSED_LABEL = "sheriff:closed"
WITHDRAWN_LABEL = "sheriff:withdrawn"
AS_OF_LABEL_PREFIX = "sheriff:as-of:"
"""Followed by the `updated_at` of the original's version that the Sheriff acted on."""
HELD_LABEL_PREFIX = "sheriff:held:"
_HELD_UNTIL_LABEL_PREFIX = "sheriff:held-until:"

_COPIED_FIELDS = (
    "title",
    "description",
    "design",
    "acceptance_criteria",
    "notes",
    "priority",
    "issue_type",
    "metadata",
    "estimated_minutes",
    "due_at",
    "defer_until",
)


class CreateBead(NamedTuple):
    """Create a bead with the given edges, each a type and a target."""

    fields: BeadRecord
    edges: list[tuple[str, str]]


class AddEdge(NamedTuple):
    """Add an edge to `target`, which is in its stored form."""

    target: str
    type: str


class RemoveEdge(NamedTuple):
    """Remove the edge to `target`, which is in its stored form."""

    target: str


class SyncStep(NamedTuple):
    """One write to one bead."""

    rig_name: str
    bead_id: str
    action: str
    """The name under which the cycle reports it."""
    operation: CreateBead | Change | AddEdge | RemoveEdge


def build_copy(source: BeadRecord, copy_id: str, labels: Iterable[str], edge_types: Mapping[str, str]) -> CreateBead:
    """Return the operation that copies `source`. `edge_types` maps each target to the type of its edge."""
    # With the source's creation time, a duplicate from a slower Sheriff never wins a merge against edits to the copy.
    created_at = source.get("created_at") or source["updated_at"]
    fields = {
        "id": copy_id,
        **{name: value for name in _COPIED_FIELDS if (value := source.get(name)) not in (None, "")},
        "labels": list(dict.fromkeys(labels)),
        "created_at": created_at,
        "updated_at": created_at,
    }
    return CreateBead(cast("BeadRecord", fields), [(edge_type, target) for target, edge_type in edge_types.items()])


def build_close_change(reason: str) -> Change:
    """Return the change that closes a bead and records that the Sheriff did so."""
    return Change({"status": "closed", "close_reason": reason}, [CLOSED_LABEL], force=True)


def reconcile_edges(rig_name: str, bead: BeadRecord, edge_types: Mapping[str, str]) -> Iterator[SyncStep]:
    """Yield the steps that give `bead` the edges in `edge_types`. Only edges that the Sheriff created are removed."""

    def normalize_target(target: str) -> Ref:
        ref = Ref.parse(target)
        return Ref((ref.rig or rig_name).lower(), ref.id)

    current_edges = {normalize_target(edge["depends_on_id"]): edge for edge in bead.get("dependencies") or ()}
    for target, edge_type in edge_types.items():
        if normalize_target(target) not in current_edges:
            yield SyncStep(rig_name, bead["id"], "linked", AddEdge(target, edge_type))
    expected_targets = set(map(normalize_target, edge_types))
    for ref, edge in current_edges.items():
        if edge.get("created_by") == SHERIFF_AUTHOR and ref not in expected_targets:
            yield SyncStep(rig_name, bead["id"], "unlinked", RemoveEdge(edge["depends_on_id"]))


def build_hold_change(original: BeadRecord, copy: BeadRecord) -> Change | None:
    """Return the change that propagates the original's held status and deferral to its copy, if one is needed."""
    fields: dict[str, str | None] = {}
    added_labels: list[str] = []
    removed_labels: list[str] = []

    def replace_labels(prefix: str, old_values: list[str], new_values: list[str]) -> None:
        added_labels.extend(prefix + value for value in new_values)
        removed_labels.extend(prefix + value for value in old_values if value not in new_values)

    statuses = [original["status"]] if original["status"] in HELD_STATUSES else []
    applied_statuses = get_label_values(copy, HELD_LABEL_PREFIX)
    is_status_unmodified = copy["status"] in ("open", *applied_statuses)
    if statuses != applied_statuses and (not statuses or is_status_unmodified or copy["status"] in statuses):
        if is_status_unmodified:
            fields["status"] = original["status"] if statuses else "open"
        replace_labels(HELD_LABEL_PREFIX, applied_statuses, statuses)

    deferrals = _get_deferral_values(original)
    applied_deferrals = get_label_values(copy, _HELD_UNTIL_LABEL_PREFIX)
    if deferrals != applied_deferrals:
        if deferrals:
            fields["defer_until"] = original["defer_until"]
        elif _get_deferral_values(copy) == applied_deferrals:
            fields["defer_until"] = None
        replace_labels(_HELD_UNTIL_LABEL_PREFIX, applied_deferrals, deferrals)
    return Change(fields, added_labels, removed_labels) if added_labels or removed_labels else None


def _get_deferral_values(bead: BeadRecord) -> list[str]:
    """Return `defer_until` as a label value, if it is set. It is in whole seconds, which every store preserves."""
    seconds = int(parse_timestamp(bead.get("defer_until")))
    return [str(seconds)] if seconds > 0 else []
