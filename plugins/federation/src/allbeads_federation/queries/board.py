"""A compact outline of a whole rig, for a board that holds it in memory.

Each list is fetched as one JSON value, so SQLite builds it without holding the GIL and no tuple is created for a row.
"""

import json
from typing import NamedTuple

from allbeads.model import Rig
from allbeads_federation.graph import Graph
from allbeads_federation.index.database import DamagedIndexError
from allbeads_federation.index.readiness import IS_BLOCKED, IS_READY
from allbeads_federation.index.schema import BEAD_INDEX_MASK, RIG_SHIFT, get_key_range
from allbeads_federation.index.snapshots import read_snapshot_records
from allbeads_federation.queries.bead_loader import drop_null_fields, set_default_fields
lazy from allbeads.records import BeadRecord

LANE_BACKLOG, LANE_IN_PROGRESS, LANE_BLOCKED, LANE_DONE = _LANES = range(4)

_MAX_TIMESTAMP = 2**32 - 1
_LANE_SQL = f"""CASE WHEN status = 'closed' THEN {LANE_DONE}
                     WHEN status NOT IN ('open', 'blocked', 'deferred', 'pinned') THEN {LANE_IN_PROGRESS}
                     WHEN status = 'blocked' OR {IS_BLOCKED} THEN {LANE_BLOCKED} ELSE {LANE_BACKLOG} END"""
_TIMESTAMP_SQL = "CAST(iif(status = 'closed', updated, created) AS INTEGER)"
_AGE_SQL = f"{_MAX_TIMESTAMP} - max(0, min({_MAX_TIMESTAMP}, {_TIMESTAMP_SQL}))"
_RANK_SQL = f"(((iif(status = 'closed', 0, priority) << 32) | ({_AGE_SQL})) << {RIG_SHIFT}) | (key & {BEAD_INDEX_MASK})"
_STATE_SQL = f"CASE WHEN NOT live THEN '' WHEN {IS_BLOCKED} THEN 'blocked' WHEN {IS_READY} THEN 'ready' END"
_TAGS_SQL = f"printf('\t%d\n%s\n%s\n%s\n%s\n', priority, status, {_STATE_SQL}, type, labels)"


class BoardOutline(NamedTuple):
    """The beads of a rig as parallel lists. `ranks`, `tags` and `assignees` are sorted by lane, then by rank."""

    ids: list[str]
    """In the order of the beads' indexes in the rig."""
    sizes: list[int]
    """The number of beads in each lane."""
    ranks: list[int]
    """Lower is more urgent, or more recently closed; comparable across rigs. The low bits are the bead's index."""
    tags: list[str]
    """A tab and the priority, then the status, "ready" or "blocked", the type and each label, separated by newlines."""
    assignees: list[str]


def get_board_outline(graph: Graph, rig: Rig) -> BoardOutline:
    """Return the outline of a rig. Its tags and assignees are in lower case."""
    key_range = get_key_range(graph.get_rig_number(rig))
    ids = graph.db.fetch_value(
        "SELECT json_group_array(id) FROM beads NOT INDEXED WHERE key BETWEEN ? AND ?", key_range
    )
    lane_counts_sql = ", ".join(f"count(*) FILTER (WHERE lane = {lane})" for lane in _LANES)
    ranks, tags, assignees, *sizes = graph.db.execute(
        f"""SELECT json_group_array(rank), json_group_array(tags), json_group_array(assignee), {lane_counts_sql}
            FROM (SELECT {_LANE_SQL} AS lane, {_RANK_SQL} AS rank, {_TAGS_SQL} AS tags, assignee
                  FROM beads NOT INDEXED WHERE key BETWEEN :first AND :last ORDER BY lane, rank)""",
        {"first": key_range[0], "last": key_range[1], "now": graph.now},
    ).fetchone()
    return BoardOutline(
        json.loads(ids), sizes, json.loads(ranks), json.loads(tags.lower()), json.loads(assignees.lower())
    )


def get_first_bead_key(graph: Graph, rig: Rig) -> int:
    """Return the key of the rig's bead at index 0."""
    return get_key_range(graph.get_rig_number(rig))[0]


def read_snapshot_bead(snapshot_path: str, bead_index: int, bead_id: str) -> BeadRecord | None:
    """Read one bead from a `Graph.get_snapshot_path` without locking the index. Return None if it was replaced."""
    try:
        [record] = read_snapshot_records(snapshot_path, [(bead_index, bead_id)])
    except DamagedIndexError:
        return None
    record = drop_null_fields(record)
    set_default_fields(record)
    return record


def get_outline_signature(graph: Graph, rig: Rig) -> tuple[str, str]:
    """Return a value that changes when the rig's outline does, even through another rig or an expired deferral."""
    first_key, last_key = get_key_range(graph.get_rig_number(rig))
    sql = """SELECT json_group_array(key) || coalesce((SELECT min(deferred) FROM beads WHERE deferred > :now), '')
             FROM blocked WHERE key BETWEEN :first AND :last"""
    blocked_state = graph.db.fetch_value(sql, {"first": first_key, "last": last_key, "now": graph.now})
    return graph.get_snapshot_path(rig), blocked_state
