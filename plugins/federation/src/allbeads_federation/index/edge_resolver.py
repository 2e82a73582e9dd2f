"""Resolution of the edges whose target is in another store."""

from collections.abc import Mapping

from allbeads.model import Ref
from allbeads_federation.index.database import IndexDatabase
from allbeads_federation.index.schema import RIG_SHIFT, get_key_range

# `external:RIG:NAME` resolves to the bead with that id, or else to a provider of that capability:
# a closed one if there is one, and otherwise the one that is likeliest to close.
_TARGET_IN_NAMED_RIG_SQL = f"""(
    SELECT coalesce(
        (SELECT key FROM beads WHERE key >> {RIG_SHIFT} = +rigs.number AND id = edges.to_name),
        (SELECT key FROM providers JOIN beads USING (key)
         WHERE rig = rigs.number AND capability = edges.to_name AND status != 'pinned'
         ORDER BY live, status NOT IN ('open', 'in_progress'), deferred IS NOT NULL, id LIMIT 1))
    FROM rigs WHERE context = edges.to_context AND name = edges.to_rig)"""

# A bare id with a foreign prefix resolves in any rig of the context. If several have it, a live bead is preferred.
_TARGET_IN_ANY_RIG_SQL = f"""(
    SELECT key FROM rigs CROSS JOIN beads ON key >> {RIG_SHIFT} = +rigs.number AND id = edges.to_name
    WHERE context = edges.to_context ORDER BY live DESC, name LIMIT 1)"""

_RESOLVE_EDGES_SQL = f"""
    UPDATE edges SET target = iif(to_rig = '', {_TARGET_IN_ANY_RIG_SQL}, {_TARGET_IN_NAMED_RIG_SQL})
    WHERE to_context IS NOT NULL"""


def find_external_target(db: IndexDatabase, context: str, ref: Ref) -> int | None:
    """Return the key that an edge to `external:RIG:NAME` would resolve to in `context`."""
    sql = f"SELECT {_TARGET_IN_NAMED_RIG_SQL} FROM (SELECT ? AS to_context, ? AS to_rig, ? AS to_name) AS edges"
    key: int | None = db.fetch_value(sql, [context, ref.rig, ref.id])
    return key


def resolve_all_edges(db: IndexDatabase) -> None:
    """Resolve every edge that leaves its store."""
    db.execute(_RESOLVE_EDGES_SQL)


def resolve_rig_edges(db: IndexDatabase, rig_numbers: Mapping[tuple[str, str], int]) -> list[int]:
    """Resolve the edges out of and into some rigs, and return the source keys of the incoming edges.

    The keys of `rig_numbers` are (context, rig name).
    """
    for rig_number in rig_numbers.values():
        db.execute(f"{_RESOLVE_EDGES_SQL} AND source BETWEEN ? AND ?", get_key_range(rig_number))
    destinations = {(context, to_rig) for context, name in rig_numbers for to_rig in (name, "")}
    sql = f"{_RESOLVE_EDGES_SQL} AND to_context = ? AND to_rig = ? RETURNING source"
    return [source for destination in destinations for source in db.fetch_column(sql, destination)]
