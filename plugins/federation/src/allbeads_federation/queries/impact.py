"""Counts of the beads that transitively wait for a bead."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from allbeads.model import GATING_EDGES, Rig
from allbeads_federation.graph import Graph
from allbeads_federation.index.readiness import build_blockers_sql
from allbeads_federation.index.schema import KEYS_PARAMETER_SQL, RIG_SHIFT
from allbeads_federation.queries.algorithms import find_strong_components

_BLOCKED_DOWNSTREAM_SQL = f"""
    WITH RECURSIVE region (key) AS (
        SELECT value FROM json_each(?)
        UNION SELECT source FROM region CROSS JOIN edges ON target = key
        WHERE type IN {GATING_EDGES} AND +source IN blocked
        UNION SELECT fan.source FROM region CROSS JOIN edges ON edges.source = key AND edges.type = 'parent-child'
        CROSS JOIN edges AS fan ON fan.target = edges.target AND fan.type = 'waits-for' WHERE +fan.source IN blocked)
    SELECT key FROM region WHERE +key IN blocked"""


def count_blocked_dependents(graph: Graph, keys: Sequence[int]) -> dict[int, int]:
    """Map each of `keys` that blocks any bead to the number of beads that it blocks, directly or transitively."""
    dependents = _load_direct_dependents(graph, "SELECT key FROM blocked")
    components = list(find_strong_components(dependents, [key for key in keys if key in dependents]))
    in_degrees = Counter(target for component in components for key in component for target in dependents.get(key, ()))

    # The beads that are reachable from a bead are a bit set, stored as (offset of the lowest bit, bits from there).
    # To bound memory, a set is dropped once its last predecessor has read it.
    reachable: dict[int, tuple[int, int]] = {}
    counts: dict[int, int] = {}
    next_bit = 0
    for component in components:
        offset = next_bit
        bits = (1 << len(component)) - 1
        next_bit += len(component)
        for successor in (target for key in component for target in dependents.get(key, ())):
            in_degrees[successor] -= 1
            if successor in reachable:
                other_offset, other_bits = reachable[successor] if in_degrees[successor] else reachable.pop(successor)
                new_offset = min(offset, other_offset)
                bits = bits << (offset - new_offset) | other_bits << (other_offset - new_offset)
                offset = new_offset
        for key in component:
            if key not in in_degrees:
                counts[key] = bits.bit_count() - 1
            elif in_degrees[key]:
                reachable[key] = offset, bits
    return counts


def count_blocked_dependents_by_rig(graph: Graph, groups: Sequence[Collection[int]]) -> list[Counter[Rig]]:
    """For each group of keys, count by rig the other beads that wait for any member. Only those beads are read."""
    masks: defaultdict[int, int] = defaultdict(int)  # for each bead, one bit for each group that reaches it
    for group_index, group in enumerate(groups):
        for key in group:
            masks[key] |= 1 << group_index
    member_masks = dict(masks)
    downstream_keys = graph.db.fetch_column(_BLOCKED_DOWNSTREAM_SQL, [json.dumps(list(member_masks))])
    dependents = _load_direct_dependents(graph, KEYS_PARAMETER_SQL, keys=json.dumps(downstream_keys))
    for component in reversed(list(find_strong_components(dependents, member_masks))):
        component_mask = 0
        for key in component:
            component_mask |= masks[key]
        for key in component:
            for successor in dependents.get(key, ()):
                masks[successor] |= component_mask

    counts: list[Counter[Rig]] = [Counter() for _ in groups]
    bead_counts = Counter((key >> RIG_SHIFT, mask & ~member_masks.get(key, 0)) for key, mask in masks.items())
    for (rig_number, mask), bead_count in bead_counts.items():
        remaining_bits = mask
        while remaining_bits:
            group_index = remaining_bits.bit_length() - 1
            counts[group_index][graph.rigs_by_number[rig_number]] += bead_count
            remaining_bits ^= 1 << group_index
    return counts


def _load_direct_dependents(graph: Graph, sources_sql: str, **parameters: str) -> dict[int, list[int]]:
    """Map each blocker to the visible beads that it blocks directly, among those that `sources_sql` selects."""
    dependents: defaultdict[int, list[int]] = defaultdict(list)
    rows = graph.db.execute(f"SELECT blocker, source FROM ({build_blockers_sql(sources_sql)})", parameters)
    for blocker_key, source_key in rows:
        if blocker_key is not None and graph.get_rig(source_key):
            dependents[blocker_key].append(source_key)
    return dependents
