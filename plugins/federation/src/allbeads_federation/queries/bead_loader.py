"""Conversion of bead keys to complete records, summaries and references."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, cast

from allbeads.model import BEAD_DEFAULTS, Ref, Rig
from allbeads_federation.graph import Graph
from allbeads_federation.index.readiness import (
    IS_BLOCKED,
    IS_DEFERRED,
    IS_READY,
    build_blocked_parents_sql,
    build_direct_blockers_sql,
)
from allbeads_federation.index.schema import KEYS_PARAMETER_SQL, RIG_SHIFT
from allbeads_federation.index.snapshots import read_snapshot_records
from allbeads_federation.registry.fleet import Fleet
lazy from allbeads.records import BeadRecord, FederatedBeadRecord
lazy from allbeads_federation.records import BeadSummary

OTHER_CONTEXT_PLACEHOLDER = "(another context)"


def load_bead_records(graph: Graph, keys: Sequence[int]) -> list[FederatedBeadRecord]:
    """Return the beads of `keys`, in that order, with their location, parent, counts and any stale mark."""
    is_source_visible = _build_visibility_condition(graph, "source")
    is_target_visible = _build_visibility_condition(graph, "target")
    rows = graph.db.execute(
        f"""SELECT key, id,
                (SELECT count(*) FROM edges WHERE source = key AND type = 'blocks'),
                (SELECT count(*) FROM edges WHERE target = key AND type = 'blocks' AND ({is_source_visible})),
                (SELECT target FROM edges WHERE source = key AND type = 'parent-child' AND ({is_target_visible}))
            FROM beads WHERE key IN ({KEYS_PARAMETER_SQL}) ORDER BY key""",
        {"keys": json.dumps(keys)},
    ).fetchall()
    beads: dict[int, FederatedBeadRecord] = {}
    for (key, _, dependency_count, dependent_count, parent_key), bead in _join_records(graph, rows):
        if isinstance(comments := bead.get("comments"), list):
            bead["comment_count"] = len(comments)
        bead.setdefault("comment_count", 0)
        bead["dependency_count"] = dependency_count
        bead["dependent_count"] = dependent_count
        if parent_key is not None:
            bead["parent"] = _get_relative_ref(graph, parent_key, origin_key=key)
        if stale_mark := graph.stale_rigs.get(graph.rigs_by_number[key >> RIG_SHIFT]):
            bead["stale"] = stale_mark
        beads[key] = bead
    return [beads[key] for key in keys]


def load_bead_summaries(graph: Graph, keys: Iterable[int]) -> dict[int, BeadSummary]:
    """Map each of `keys` to its summary. A bead in a hidden context gets a placeholder."""
    summaries = {key: _build_hidden_summary() for key in keys}
    rows = graph.db.execute(
        f"""SELECT key, id,
                CASE WHEN {IS_READY} THEN 'ready' WHEN {IS_BLOCKED} THEN 'blocked'
                     WHEN status = 'open' AND {IS_DEFERRED} THEN 'deferred' ELSE status END
            FROM beads WHERE key IN ({KEYS_PARAMETER_SQL}) ORDER BY key""",
        {"keys": json.dumps(list(summaries)), "now": graph.now},
    )
    for (key, _, state), bead in _join_records(graph, rows):
        summaries[key] = {
            "id": bead["id"],
            "title": bead["title"],
            "status": bead["status"],
            "priority": bead["priority"],
            "issue_type": bead["issue_type"],
            "assignee": bead.get("assignee", ""),
            "rig": bead["rig"],
            "context": bead["context"],
            "uri": bead["uri"],
            "state": state,
        }
    return summaries


def build_unresolved_summary(graph: Graph, source: int, name: str, context: str | None, rig: str | None) -> BeadSummary:
    """Return a placeholder for the unresolved target of an edge from the key `source`.

    `name`, `context` and `rig` are the edge's columns `to_name`, `to_context` and `to_rig`.
    """
    is_private = context is not None and context != graph.rigs_by_number[source >> RIG_SHIFT].context
    if is_private and graph.host.confined_to:
        return _build_hidden_summary()
    ref = Ref(f"{context}/{rig}" if is_private else rig or "", name)
    return {"id": ref.stored_form, "uri": ref.display_form, "title": "", "state": "unresolved", "unresolved": True}


def get_blocker_refs(graph: Graph, keys: Sequence[int]) -> dict[int, list[str]]:
    """Map each blocked bead of `keys` to bd's `blocked_by`: its direct blockers, or else its blocked parents."""
    blocker_refs: dict[int, list[str]] = {}
    for sql in (build_blocked_parents_sql(KEYS_PARAMETER_SQL), build_direct_blockers_sql(KEYS_PARAMETER_SQL)):
        refs_by_source: dict[int, list[str]] = {}
        rows = graph.db.execute(sql, {"keys": json.dumps(keys)}).fetchall()
        for source_key, _, _, *destination, blocker_key in rows:
            if blocker_key is None:
                ref = build_unresolved_summary(graph, source_key, *destination)["uri"]
            else:
                ref = _get_relative_ref(graph, blocker_key, origin_key=source_key)
            refs_by_source.setdefault(source_key, []).append(ref)
        blocker_refs |= {source_key: list(dict.fromkeys(refs)) for source_key, refs in refs_by_source.items()}
    return blocker_refs


def federate_record(fleet: Fleet, rig: Rig, record: BeadRecord) -> FederatedBeadRecord:
    """Add the default fields and the location to a store's record, in place, and return it."""
    set_default_fields(record)
    bead = cast("FederatedBeadRecord", record)
    bead["rig"] = rig.name
    bead["context"] = rig.context
    bead["uri"] = fleet.format_uri(rig, bead["id"])
    return bead


def set_default_fields(record: BeadRecord) -> None:
    """Set the fields that bd omits when they have their default value."""
    fields = cast("dict[str, object]", record)
    for field, default in BEAD_DEFAULTS.items():
        fields.setdefault(field, default)


def drop_null_fields(record: BeadRecord) -> BeadRecord:
    """Return a copy of `record` without the fields that a store holds as null."""
    return cast("BeadRecord", {field: value for field, value in record.items() if value is not None})


def _join_records(graph: Graph, rows: Iterable[Any]) -> Iterator[tuple[Any, FederatedBeadRecord]]:
    """Pair SQL rows with their beads, and drop the rows of hidden rigs. Rows start with (key, id), sorted by key."""
    for rig_number, group in groupby(rows, lambda row: row[0] >> RIG_SHIFT):
        if rig := graph.rigs_by_number.get(rig_number):
            rig_rows = list(group)
            records = read_snapshot_records(graph.get_snapshot_path(rig), (row[:2] for row in rig_rows))
            for row, record in zip(rig_rows, records, strict=True):
                yield row, federate_record(graph.fleet, rig, record)


def _get_relative_ref(graph: Graph, key: int, origin_key: int) -> str:
    """Return a bead's id if it is in the rig of `origin_key`, and otherwise its URI."""
    if graph.get_rig(key) is None:
        return OTHER_CONTEXT_PLACEHOLDER
    return graph.get_bead_id(key) if key >> RIG_SHIFT == origin_key >> RIG_SHIFT else graph.get_uri(key)


def _build_visibility_condition(graph: Graph, column: str) -> str:
    if not graph.host.confined_to:
        return f"{column} IS NOT NULL"
    return f"{column} >> {RIG_SHIFT} IN ({', '.join(map(str, graph.rigs_by_number))})"


def _build_hidden_summary() -> BeadSummary:
    return {"id": OTHER_CONTEXT_PLACEHOLDER, "uri": OTHER_CONTEXT_PLACEHOLDER, "title": "", "state": "private"}
