"""The queries with which a supervisor selects and monitors work: active epics, availability and approvals."""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from allbeads.model import Rig
from allbeads_federation.graph import Graph
from allbeads_federation.index.readiness import IS_BLOCKED, IS_CLAIMABLE, IS_DEFERRED, IS_READY
from allbeads_federation.index.schema import KEYS_PARAMETER_SQL, RIG_SHIFT


class EpicLeaf(NamedTuple):
    """A live, childless descendant of an epic that is in progress."""

    key: int
    epic_key: int
    priority: int
    is_claimable: bool


class BeadAvailability(NamedTuple):
    """The fields that decide whether work on a bead can start or continue."""

    status: str
    assignee: str
    is_blocked_or_deferred: bool


def list_active_epic_leaves(graph: Graph) -> tuple[list[EpicLeaf], list[int]]:
    """Return the leaves of the epics that are in progress, oldest first, and the keys of those epics.

    A leaf belongs to its nearest epic, and only if both are in the same context.
    """
    epic_keys = graph.db.fetch_column("SELECT key FROM beads WHERE live AND status = 'in_progress' AND type = 'epic'")
    rows = graph.db.execute(
        f"""WITH RECURSIVE subtree (member, epic) AS (
                SELECT value, value FROM json_each(:keys)
                UNION SELECT source, epic FROM subtree
                CROSS JOIN edges ON target = member AND edges.type = 'parent-child'
                CROSS JOIN beads ON key = source WHERE live AND beads.type != 'epic')
            SELECT key, min(epic), priority, {IS_READY} AND {IS_CLAIMABLE} FROM subtree CROSS JOIN beads ON key = member
            WHERE member != epic AND NOT EXISTS (SELECT 1 FROM edges WHERE target = key AND type = 'parent-child')
            GROUP BY key ORDER BY created, id""",
        {"keys": json.dumps(epic_keys), "now": graph.now},
    )
    leaves = []
    for leaf in map(EpicLeaf._make, rows):
        leaf_rig = graph.get_rig(leaf.key)
        epic_rig = graph.get_rig(leaf.epic_key)
        if leaf_rig and epic_rig and leaf_rig.context == epic_rig.context:
            leaves.append(leaf)
    return leaves, epic_keys


def find_contexts_with_active_epics(graph: Graph) -> set[str]:
    """Return the visible contexts that have an epic in progress. A partial SQL index keeps this fast."""
    epic_keys = graph.db.fetch_column("SELECT key FROM beads WHERE status = 'in_progress' AND type = 'epic'")
    return {rig.context for key in epic_keys if (rig := graph.get_rig(key))}


def count_other_claimable_beads(graph: Graph, rigs: Collection[Rig], excluded_keys: Sequence[int]) -> int:
    """Count the claimable beads of `rigs`, apart from epics and `excluded_keys`."""
    sql = f"""SELECT count(*) FROM beads NOT INDEXED WHERE {IS_READY} AND {IS_CLAIMABLE} AND type != 'epic'
              AND +key >> {RIG_SHIFT} IN ({graph.format_rig_numbers(rigs)}) AND +key NOT IN ({KEYS_PARAMETER_SQL})"""
    return int(graph.db.fetch_value(sql, {"keys": json.dumps(excluded_keys), "now": graph.now}))


def get_bead_availability(graph: Graph, rig: Rig, bead_id: str) -> BeadAvailability | None:
    """Return the availability of a bead, or None if the rig has no such bead."""
    sql = f"""SELECT status, assignee, {IS_BLOCKED} OR {IS_DEFERRED} FROM beads
              WHERE key >> {RIG_SHIFT} = :rig AND id = :id"""
    row = graph.db.execute(sql, {"rig": graph.get_rig_number(rig), "id": bead_id, "now": graph.now}).fetchone()
    return BeadAvailability._make(row) if row else None


def get_key_and_liveness(graph: Graph, rig: Rig, bead_id: str) -> tuple[int | None, bool]:
    """Return a bead's key (None if it is missing) and whether it is live. In an unreadable store it counts as live."""
    sql = f"SELECT key, live FROM beads WHERE key >> {RIG_SHIFT} = ? AND id = ?"
    row = graph.db.execute(sql, [graph.get_rig_number(rig), bead_id]).fetchone()
    if row is None:
        return None, bool(graph.get_rig_summary(rig)["error"])
    return row[0], bool(row[1])


def find_unapproved_beads(graph: Graph) -> dict[int, list[int]]:
    """Map each selected live bead with the label needs-approval to the set-aside beads that it was discovered from.

    A partial SQL index keeps this fast.
    """
    rows = graph.db.execute(
        f"""SELECT beads.key, origin.key FROM beads
            LEFT JOIN edges ON source = beads.key AND edges.type = 'discovered-from'
            LEFT JOIN beads AS origin ON origin.key = target AND origin.live AND origin.set_aside
            WHERE beads.key IN (SELECT key FROM beads WHERE instr(labels, 'needs-approval')) AND +beads.live
              AND instr(char(10) || beads.labels || char(10), char(10) || 'needs-approval' || char(10))
              AND {graph.build_selection_condition("+beads.key")}"""
    )
    origins_by_key: dict[int, list[int]] = {}
    for key, origin_key in rows:
        origin_keys = origins_by_key.setdefault(key, [])
        if origin_key is not None and graph.get_rig(origin_key):
            origin_keys.append(origin_key)
    return origins_by_key
