"""Conversion of one store's snapshot to rows of the index."""

import json
from collections import Counter
from collections.abc import Container, Mapping
from contextlib import suppress
from operator import attrgetter

from allbeads.model import WAITS_FOR, Ref, Rig, get_id_prefix
from allbeads.protocols.storage import Edge, Snapshot
from allbeads_federation.index.database import IndexDatabase
from allbeads_federation.index.freshness import StoreProbe
from allbeads_federation.index.schema import get_key_range

_CAPABILITY_LABEL_PREFIX = "provides:"
_RIG_LABEL_PREFIX = "rig:"


def clear_rig(db: IndexDatabase, rig_number: int, *, will_reload: bool) -> None:
    """Delete a rig's rows. With `will_reload`, keep those that `load_rig` will compare with the new rows."""
    key_range = get_key_range(rig_number)
    db.execute("DELETE FROM blocked WHERE key BETWEEN ? AND ?", key_range)
    db.execute(
        "DELETE FROM edges WHERE source BETWEEN ? AND ? AND (to_name IS NOT NULL OR NOT ?)", [*key_range, will_reload]
    )
    db.execute(
        "DELETE FROM beads WHERE key BETWEEN ? AND ? AND (coalesce(deferred, set_aside) IS NOT NULL OR NOT ?)",
        [*key_range, will_reload],
    )
    for table, column in (("providers", "rig"), ("memories", "rig"), ("rigs", "number")):
        db.execute(f"DELETE FROM {table} WHERE {column} = ?", [rig_number])


def load_rig(db: IndexDatabase, rig_number: int, probe: StoreProbe, snapshot: Snapshot) -> Counter[str]:
    """Insert a rig's beads, memories and edges, and return the number of beads with each id prefix.

    Edges to other stores are left unresolved.
    """
    first_key, _ = get_key_range(rig_number)
    bead_keys = range(first_key, first_key + len(snapshot.beads))
    keys_by_id = dict(zip(map(attrgetter("id"), snapshot.beads), bead_keys, strict=True))
    prefix_counts = Counter(map(get_id_prefix, keys_by_id))
    _load_beads(db, rig_number, probe.rig, snapshot)
    db.insert_rows("memories", "rig, key, value", [(rig_number, *memory) for memory in snapshot.memories.items()])
    _load_edges(db, rig_number, probe, snapshot, keys_by_id, prefix_counts)
    return prefix_counts


def _load_beads(db: IndexDatabase, rig_number: int, rig: Rig, snapshot: Snapshot) -> None:
    key_range = get_key_range(rig_number)
    rows = [
        (
            key,
            bead.id,
            bead.status,
            bead.priority,
            bead.issue_type,
            bead.assignee,
            "\n".join(bead.labels).lower(),
            bead.created_at.timestamp(),
            bead.updated_at.timestamp(),
        )
        for key, bead in enumerate(snapshot.beads, key_range[0])
    ]
    db.replace_range("beads", "key, id, status, priority, type, assignee, labels, created, updated", key_range, rows)

    # Few beads need the remaining columns, so they are set separately to keep the bulk insert small.
    providers = set()
    for key, bead in enumerate(snapshot.beads, key_range[0]):
        if bead.defer_until or bead.pinned or bead.ephemeral:
            deferred = bead.defer_until.timestamp() if bead.defer_until else None
            set_aside = True if bead.pinned or bead.ephemeral else None
            db.execute("UPDATE beads SET deferred = ?, set_aside = ? WHERE key = ?", [deferred, set_aside, key])
        for label in bead.labels:
            if label.startswith(_CAPABILITY_LABEL_PREFIX):
                providers.add((rig_number, label.removeprefix(_CAPABILITY_LABEL_PREFIX), key))
            elif rig.has_boss and label[:4].lower() == _RIG_LABEL_PREFIX and label[4:].lower() != rig.name.lower():
                db.execute("UPDATE beads SET set_aside = TRUE WHERE key = ?", [key])
    db.insert_rows("providers", "rig, capability, key", list(providers))


def _load_edges(
    db: IndexDatabase,
    rig_number: int,
    probe: StoreProbe,
    snapshot: Snapshot,
    keys_by_id: Mapping[str, int],
    local_prefixes: Container[str],
) -> None:
    short_rows: list[tuple[int, int, str, int]] = []
    full_rows: list[tuple[object, ...]] = []
    for key, bead in zip(keys_by_id.values(), snapshot.beads, strict=True):
        if not bead.dependencies:
            continue
        for index, edge in enumerate(bead.dependencies):
            target_key = keys_by_id.get(edge.depends_on_id)
            if target_key is not None and edge.type != WAITS_FOR:
                short_rows.append((key, index, edge.type, target_key))
                continue
            ref = Ref.parse(edge.depends_on_id)
            if not ref.rig and ref.id in snapshot.unreadable:
                ref = Ref(probe.rig.name, ref.id)  # an unresolved target blocks only if it names a rig
            is_local = not ref.rig and (get_id_prefix(ref.id) in local_prefixes or ref.id in snapshot.deleted)
            destination = (None, None) if is_local else (probe.rig.context, ref.rig)
            full_rows.append((key, index, edge.type, target_key, ref.id, *destination, _waits_for_any_child(edge)))
    for number, private_edge in enumerate(probe.private_edges, 1):
        if private_edge.id in keys_by_id:
            target = (private_edge.to_id, private_edge.to_context, private_edge.to_rig)
            full_rows.append((keys_by_id[private_edge.id], -number, private_edge.type, None, *target, False))
    db.replace_range("edges", "source, place, type, target", get_key_range(rig_number), short_rows)
    db.insert_rows("edges", "source, place, type, target, to_name, to_context, to_rig, any_child", full_rows)


def _waits_for_any_child(edge: Edge) -> bool:
    """Return whether one closed child of the target satisfies the edge."""
    if edge.type == WAITS_FOR:
        with suppress(ValueError, AttributeError, RecursionError):
            return bool(json.loads(edge.metadata).get("gate") == "any-children")
    return False
