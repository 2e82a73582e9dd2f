"""The SQL that decides which beads are blocked and which are ready: bd 1.0.5's rules, extended across stores.

The upper-case conditions apply to a row of `beads`. Those that involve deferral need the parameter `:now`.
"""

import json
from collections.abc import Sequence

from allbeads_federation.index.database import IndexDatabase
from allbeads_federation.index.schema import get_key_range

INFRASTRUCTURE_TYPES = ("merge-request", "gate", "molecule", "message", "agent", "role", "rig")


def build_direct_blockers_sql(sources: str) -> str:
    """Return a query for the direct blockers of the beads whose keys the SQL `sources` selects.

    Each row has the edge's columns and `blocker`: the key of a bead that must close first, or NULL if it is unresolved.
    """
    columns = "edges.source, edges.place, edges.type, edges.to_name, edges.to_context, edges.to_rig"
    return f"""
        SELECT {columns}, target AS blocker FROM edges LEFT JOIN beads ON key = target
        WHERE source IN ({sources}) AND edges.type IN ('blocks', 'conditional-blocks', 'waits-for')
          AND iif(target IS NULL, to_rig != '', live AND edges.type != 'waits-for')
        UNION ALL
        SELECT {columns}, key FROM edges
        CROSS JOIN edges AS child ON child.target = edges.target AND child.type = 'parent-child'
        CROSS JOIN beads ON key = child.source
        WHERE edges.source IN ({sources}) AND edges.type = 'waits-for' AND live
          AND NOT (edges.any_child AND EXISTS (
              SELECT 1 FROM edges AS sibling CROSS JOIN beads ON key = sibling.source
              WHERE sibling.target = edges.target AND sibling.type = 'parent-child' AND status = 'closed'))"""


def build_blocked_parents_sql(sources: str) -> str:
    """Return a query for the blocked parents of those beads, with the columns of `build_direct_blockers_sql`."""
    return f"""
        SELECT source, place, type, to_name, to_context, to_rig, target AS blocker FROM edges
        WHERE source IN ({sources}) AND type = 'parent-child' AND +target IN blocked"""


def build_blockers_sql(sources: str) -> str:
    """Return a query for both the direct blockers and the blocked parents of those beads."""
    return f"{build_direct_blockers_sql(sources)} UNION ALL {build_blocked_parents_sql(sources)}"


IS_BLOCKED = "(+beads.key IN blocked)"
IS_WORK = f"beads.type NOT IN {INFRASTRUCTURE_TYPES}"
IS_DEFERRED = """(+beads.key IN (
    WITH deferred_beads AS (SELECT key FROM beads WHERE deferred > :now)
    SELECT key FROM deferred_beads
    UNION ALL SELECT source FROM edges WHERE target IN deferred_beads AND type = 'parent-child'))"""
CAN_START = f"live AND status = 'open' AND NOT {IS_BLOCKED} AND set_aside IS NULL AND NOT {IS_DEFERRED}"
IS_READY = f"{CAN_START} AND {IS_WORK}"
IS_CLAIMABLE = "assignee = '' AND NOT EXISTS (SELECT 1 FROM edges WHERE target = beads.key AND type = 'parent-child')"

_LIVE_CHILDREN_SQL = """
    SELECT source FROM subtree CROSS JOIN edges ON target = subtree.key AND edges.type = 'parent-child'
    CROSS JOIN beads ON beads.key = source WHERE live"""


def update_blocked(db: IndexDatabase, rig_numbers: Sequence[int], extra_keys: Sequence[int]) -> None:
    """Recompute the table `blocked` for the given rigs, for `extra_keys` outside them, and for their descendants."""
    db.execute("CREATE TEMP TABLE affected (key INTEGER PRIMARY KEY)")
    db.execute(
        f"""INSERT INTO affected WITH RECURSIVE subtree (key) AS (
                SELECT value FROM json_each(?) UNION SELECT source FROM edges WHERE type = 'waits-for'
                UNION {_LIVE_CHILDREN_SQL})
            SELECT key FROM subtree CROSS JOIN beads USING (key) WHERE live""",
        [json.dumps(extra_keys)],
    )
    db.execute("DELETE FROM blocked WHERE key IN affected")
    for number in rig_numbers:
        sources_in_rig = "SELECT key FROM edges CROSS JOIN beads ON key = source WHERE source BETWEEN ? AND ? AND live"
        db.execute(f"INSERT OR IGNORE INTO affected {sources_in_rig}", get_key_range(number))
    sources = "SELECT key FROM affected"
    db.execute(
        f"""INSERT OR IGNORE INTO blocked WITH RECURSIVE subtree (key) AS (
                SELECT source FROM ({build_blockers_sql(sources)})
                UNION {_LIVE_CHILDREN_SQL})
            SELECT key FROM subtree"""
    )
    db.execute("DROP TABLE affected")
