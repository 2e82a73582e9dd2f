"""Bulk queries for keys and edges, without the beads' text, for code that draws the graph."""

import json
from collections.abc import Collection, Iterable
from contextlib import closing
from itertools import islice
from typing import NamedTuple

from allbeads.model import GATING_EDGES, Rig
from allbeads_federation.graph import Graph
from allbeads_federation.index.readiness import IS_BLOCKED
from allbeads_federation.index.schema import KEYS_PARAMETER_SQL, RIG_SHIFT
from allbeads_federation.queries.filters import PRIORITY_ORDER


class GraphEdge(NamedTuple):
    """`source` waits for `target`, or is its child. If `target` is unresolved (None), the last three fields name it."""

    source: int
    type: str
    target: int | None
    is_target_closed: bool
    target_name: str
    target_context: str | None
    target_rig: str | None


def partition_keys_by_status(graph: Graph, rigs: Iterable[Rig]) -> tuple[set[int], set[int]]:
    """Return the keys of the beads of `rigs` that are not closed, and the keys of those that are."""
    rig_numbers = graph.format_rig_numbers(rigs)

    def select_keys(condition: str) -> set[int]:
        sql = f"""SELECT json_group_array(key) FROM beads NOT INDEXED
                  WHERE key >> {RIG_SHIFT} IN ({rig_numbers}) AND {condition}"""
        return set(json.loads(graph.db.fetch_value(sql)))

    return select_keys("status != 'closed'"), select_keys("status = 'closed'")


def get_blocked_keys(graph: Graph) -> set[int]:
    """Return the live beads that wait for others or have the status `blocked`."""
    return set(graph.db.fetch_column(f"SELECT key FROM beads WHERE live AND ({IS_BLOCKED} OR status = 'blocked')"))


def get_subtree_keys(graph: Graph, key: int) -> set[int]:
    """Return `key` and the keys of all its descendants."""
    sql = """WITH RECURSIVE subtree (key) AS (
                 SELECT ? UNION SELECT source FROM subtree CROSS JOIN edges ON target = key AND type = 'parent-child')
             SELECT key FROM subtree"""
    return set(graph.db.fetch_column(sql, [key]))


def list_outgoing_edges(graph: Graph, keys: Collection[int], *, cross_store_only: bool = False) -> list[GraphEdge]:
    """Return the edges from `keys` whose type affects readiness; with `cross_store_only`, those that leave a store."""
    rows = graph.db.execute(
        f"""SELECT source, edges.type, target, status IS 'closed', to_name, to_context, to_rig
            FROM edges LEFT JOIN beads ON key = target
            WHERE source IN ({KEYS_PARAMETER_SQL}) AND edges.type IN {GATING_EDGES}
              AND (to_context IS NOT NULL OR :include_local)""",
        {"keys": json.dumps(list(keys)), "include_local": not cross_store_only},
    )
    return list(map(GraphEdge._make, rows))


def list_parent_child_pairs(graph: Graph, keys: Collection[int]) -> list[tuple[int, int]]:
    """Return (parent key, child key) for each child of the beads of `keys`."""
    sql = f"SELECT DISTINCT target, source FROM edges WHERE target IN ({KEYS_PARAMETER_SQL}) AND type = 'parent-child'"
    return graph.db.execute(sql, {"keys": json.dumps(list(keys))}).fetchall()


def sort_keys_by_priority(graph: Graph, keys: Collection[int]) -> list[int]:
    """Sort live beads first, then by priority and id. The result does not depend on the order of indexing."""
    sql = f"""SELECT key FROM beads JOIN rigs ON number = key >> {RIG_SHIFT} WHERE key IN ({KEYS_PARAMETER_SQL})
              ORDER BY NOT live, priority, id, context, name"""
    return graph.db.fetch_column(sql, {"keys": json.dumps(list(keys))})


def select_highest_priority_keys(graph: Graph, keys: Collection[int], limit: int) -> set[int]:
    """Return the `limit` most urgent live beads of `keys`, reading no more rows than necessary."""
    with closing(graph.db.execute(f"SELECT key FROM beads WHERE live ORDER BY {PRIORITY_ORDER}")) as rows:
        return set(islice((key for (key,) in rows if key in keys), limit))
