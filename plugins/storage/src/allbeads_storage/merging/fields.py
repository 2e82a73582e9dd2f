"""Field-by-field merge of two versions of one bead."""

import json
import operator
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import cast

from allbeads.model import BEAD_DEFAULTS
from allbeads_storage.merging.journal import MergeJournal
from allbeads_storage.merging.versions import format_time_after, get_time, is_deletion_stub
lazy from allbeads.records import BeadRecord, CommentRecord, DependencyRecord

_DELETION_FIELDS = ("deleted_at", "deleted_by", "delete_reason", "original_type")
_CLAIM_FIELDS = ("started_at", "lease_expires_at", "heartbeat_at")
_STATUS_FIELDS = ("status", "closed_at", "close_reason", "closed_by_session", *_CLAIM_FIELDS, *_DELETION_FIELDS)
_TEXT_FIELDS = ("title", "description", "design", "acceptance_criteria", "notes")
_KEYWORD_FIELDS = ("status", "issue_type", "original_type", "assignee", "closed_by_session")
_DERIVED_FIELDS = ("updated_at", "content_hash", "dependency_count", "dependent_count", "comment_count")
_SET_FIELDS = ("labels", "dependencies", "comments")


def merge_bead(base: BeadRecord | None, older: BeadRecord, newer: BeadRecord, journal: MergeJournal) -> BeadRecord:
    """Merge two versions. Return the object `newer` itself if `older` adds nothing and does not conflict with it.

    Without a `base` it is unknown which side changed what, so sets are united and `newer` wins for other fields.
    Text that loses a conflict is preserved in a comment.
    """
    if base is None and is_deletion_stub(older):
        return newer
    fields, discarded = _merge_scalar_fields(base, older, newer)
    fields["labels"] = _merge_set(base, older, newer, _index_labels, operator.eq)
    fields["dependencies"] = _merge_set(base, older, newer, _index_edges, _is_equivalent_edge)
    fields["comments"] = _merge_set(base, older, newer, _index_comments, lambda first, second: True)
    merged = cast(
        "BeadRecord", {field: fields[field] for field in {**newer, **older} if fields.get(field) not in (None, [])}
    )
    newer_content = _get_comparable_content(newer)
    is_unchanged = not discarded and _get_comparable_content(merged) == newer_content
    if is_unchanged and (base is None or _get_comparable_content(older) == newer_content):
        return newer

    updated_at = format_time_after(older, newer, base or {})
    if "comments" in merged:
        merged["comments"] = _renumber_comments(merged["comments"], journal)
    if base is None and (targets := [target for target in _index_edges(older) if target not in _index_edges(newer)]):
        journal.notes.append(f"{newer['id']}: only its older line had an edge to {', '.join(targets)}; that is kept.")
    for field, value in discarded.items():
        if _is_text(field, value):
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            merged = journal.add_comment(merged, f"A merge replaced this {field}:\n\n{text}", updated_at)
            journal.notes.append(f"{newer['id']}: its {field} had two versions; the other is now in a comment.")
        else:
            journal.notes.append(f"{newer['id']}: its {field} is {merged.get(field, 'unset')}, and not {value}.")
    return {**update_derived_fields(merged), "updated_at": updated_at}


def update_derived_fields(bead: BeadRecord) -> BeadRecord:
    """Return a copy of `bead` with its existing counts recomputed, and without its content hash."""
    counts = {"dependency_count": sum(edge["type"] == "blocks" for edge in bead.get("dependencies", ()))}
    if "comments" in bead:  # some exports have the count without the comments
        counts["comment_count"] = len(bead["comments"])
    return cast(
        "BeadRecord", {field: counts.get(field, value) for field, value in bead.items() if field != "content_hash"}
    )


def _merge_scalar_fields(
    base: BeadRecord | None, older: BeadRecord, newer: BeadRecord
) -> tuple[dict[str, object], dict[str, object]]:
    """Return the merged value of each field that is not a set, and the values that lost a conflict."""
    status_fields, status_side = _select_status_side(base, older, newer) if base else ((), newer)
    merged: dict[str, object] = {}
    discarded: dict[str, object] = {}
    for field in {**newer, **older}:
        if field in _SET_FIELDS:
            continue
        base_value = _get_comparable_value(base or {}, field)
        older_value = _get_comparable_value(older, field)
        newer_value = _get_comparable_value(newer, field)
        if field in status_fields:
            winner = status_side
        elif base is None:
            winner = older if newer_value is None and field in _TEXT_FIELDS else newer
        elif field == "metadata" and isinstance(older_value, dict) and isinstance(newer_value, dict):
            base_metadata = base_value if isinstance(base_value, dict) else {}
            merged[field], replaced = _merge_metadata(base_metadata, older_value, newer_value)
            if replaced:
                discarded[field] = replaced
            continue
        else:
            winner = older if newer_value == base_value and older_value != base_value else newer
        merged[field] = winner.get(field)

        loser = newer if winner is older else older
        losing_value = _get_comparable_value(loser, field)
        if losing_value in (None, _get_comparable_value(winner, field)):
            continue
        is_conflict = losing_value != base_value if base else _is_text(field, losing_value)
        if is_conflict and field not in _DERIVED_FIELDS and not field.endswith("_at"):
            discarded[field] = loser.get(field, losing_value)
    return merged, discarded


def _merge_metadata(
    base: Mapping[str, object], older: Mapping[str, object], newer: Mapping[str, object]
) -> tuple[dict[str, object], dict[str, object]]:
    """Merge key by key. Return the result, and the entries that `older` changed but lost."""
    merged = _merge_mappings(base, older, newer, operator.eq)
    return merged, {key: value for key, value in older.items() if value not in (merged.get(key), base.get(key))}


def _select_status_side(base: BeadRecord, older: BeadRecord, newer: BeadRecord) -> tuple[tuple[str, ...], BeadRecord]:
    """Return the fields that must stay consistent with the status, and the side that supplies all of them."""

    def has_changed(side: BeadRecord, field: str) -> bool:
        return _get_comparable_value(side, field) != _get_comparable_value(base, field)

    with_new_status = [side for side in (older, newer) if has_changed(side, "status")]
    with_new_details = [side for side in (older, newer) if any(has_changed(side, field) for field in _STATUS_FIELDS)]
    # bd and br never restore a deleted bead, so a deletion wins however old it is.
    deleted = [side for side in with_new_status if side.get("status") == "tombstone"]
    is_claim = any(has_changed(side, "assignee") for side in with_new_status)
    fields = (*_STATUS_FIELDS, "assignee") if is_claim else _STATUS_FIELDS
    return fields, (deleted or with_new_status or with_new_details or [newer])[-1]


def _is_text(field: str, value: object) -> bool:
    return isinstance(value, str | dict | list) and field not in _KEYWORD_FIELDS and not _is_time_field(field)


def _is_time_field(field: str) -> bool:
    return field.endswith("_at") or field == "defer_until"


def _get_comparable_value(bead: Mapping[str, object], field: str) -> object:
    """Normalize a value for comparison. bd omits empty values, and formats one instant in several ways."""
    value = bead.get(field, BEAD_DEFAULTS.get(field))
    if value is False or value in ("", [], {}):
        return None
    return get_time(bead, field) if value and _is_time_field(field) else value


def _get_comparable_content(bead: BeadRecord) -> dict[str, object]:
    fields = [field for field in {**BEAD_DEFAULTS, **bead} if field not in _DERIVED_FIELDS]
    content = {field: _get_comparable_value(bead, field) for field in fields}
    content["labels"] = set(_index_labels(bead))
    content["dependencies"] = {target: _get_comparable_edge(edge) for target, edge in _index_edges(bead).items()}
    content["comments"] = set(_index_comments(bead))
    return {field: value for field, value in content.items() if value is not None}


def _merge_set[K, V](
    base: BeadRecord | None,
    older: BeadRecord,
    newer: BeadRecord,
    index_items: Callable[[BeadRecord], Mapping[K, V]],
    is_equal: Callable[[V, V], bool],
) -> list[V]:
    base_items = index_items(base) if base else {}
    return list(_merge_mappings(base_items, index_items(older), index_items(newer), is_equal).values())


def _merge_mappings[K, V](
    base: Mapping[K, V], older: Mapping[K, V], newer: Mapping[K, V], is_equal: Callable[[V, V], bool]
) -> dict[K, V]:
    """Merge three ways. An item that one side removed stays removed, unless the other side changed it."""
    merged = {}
    for key in {**base, **older, **newer}:
        items = [side[key] for side in (older, newer) if key in side]
        changed_items = [item for item in items if key not in base or not is_equal(item, base[key])]
        if changed_items or len(items) == 2:
            merged[key] = (changed_items or items)[-1]
    return merged


def _is_equivalent_edge(first: DependencyRecord, second: DependencyRecord) -> bool:
    return _get_comparable_edge(first) == _get_comparable_edge(second)


def _get_comparable_edge(edge: DependencyRecord) -> tuple[str, str]:
    return edge["type"], edge.get("metadata") or "{}"


def _index_labels(bead: BeadRecord) -> dict[str, str]:
    return {label: label for label in bead.get("labels", ())}


def _index_edges(bead: BeadRecord) -> dict[str, DependencyRecord]:
    """Key the edges by target, since bd allows one edge to each."""
    return {edge["depends_on_id"]: edge for edge in bead.get("dependencies", ())}


def _index_comments(bead: BeadRecord) -> dict[Hashable, CommentRecord]:
    """Key the comments by content, since two clones can give one id to different comments."""
    occurrences = Counter[Hashable]()
    comments: dict[Hashable, CommentRecord] = {}
    for comment in bead.get("comments", ()):
        content = str(comment.get("author")), str(comment.get("text")), get_time(comment, "created_at")
        occurrences[content] += 1
        comments[content, occurrences[content]] = comment
    return comments


def _renumber_comments(comments: Iterable[CommentRecord], journal: MergeJournal) -> list[CommentRecord]:
    """Sort comments by time, and give a new id to each whose integer id is already in use."""
    used_ids: set[int] = set()
    renumbered: list[CommentRecord] = []
    for comment in sorted(comments, key=lambda comment: get_time(comment, "created_at")):
        unique = comment.copy()
        if isinstance(comment_id := comment.get("id"), int):
            if comment_id in used_ids:
                unique["id"] = comment_id = journal.allocate_comment_id()
            used_ids.add(comment_id)
        renumbered.append(unique)
    return renumbered
