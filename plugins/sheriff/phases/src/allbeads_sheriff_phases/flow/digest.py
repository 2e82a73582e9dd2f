"""Digests: the subset of a store's beads that synchronization depends on."""

import json
from collections import Counter, deque
from collections.abc import Collection, Mapping
from typing import NamedTuple, cast

from allbeads.model import BEAD_DEFAULTS, PARENT_CHILD, Ref, get_id_prefix
from allbeads.protocols.storage import Bead, Snapshot
from allbeads.records import BeadRecord
from allbeads_boss.api import RIG_LABEL_PREFIX, parse_timestamp

COPY_LABEL_PREFIX = "boss:"
"""`boss:ID` marks the copy of the Boss's bead ID."""
DISCOVERED_FROM = "discovered-from"

_SUMMARY_FIELDS = (
    "id",
    "title",
    "status",
    "priority",
    "issue_type",
    "dependencies",
    "updated_at",
    "closed_at",
    "close_reason",
)


class DigestBead(BeadRecord, total=False):
    """A bead in a digest. It always has `updated_at` and the keys of `BEAD_DEFAULTS`."""

    boss_epic: str | None
    """For a bead with a `rig:` or `boss:` label, the Boss's bead that its parents and origins lead to."""
    rig: str
    """For a child in `TeamGraph.children`, the rig that holds it."""


class StoreDigest(NamedTuple):
    """The relevant beads of one store, by id."""

    beads: Mapping[str, DigestBead]
    deleted_ids: set[str]
    prefix: str
    """The most common id prefix in the store."""
    keeps_tombstones: bool = True


class RigView(NamedTuple):
    """What the planner knows about one rig."""

    name: str
    newest: StoreDigest
    """The newest version of each bead, from the local store or the remote."""
    local: StoreDigest
    """The store that is written to. A bead that so far exists only on the remote cannot be modified."""
    prefix: str
    persona: str = ""


def build_digest(
    snapshot: Snapshot, boss_name: str, shadowed_ids: Collection[str], *, is_boss: bool = False
) -> StoreDigest:
    """Digest a store. For the Boss that keeps every bead, and for a member only those related to the Boss."""
    beads_by_id = {bead.id: bead for bead in snapshot.beads}
    records = {}
    for bead in snapshot.beads:
        is_labelled = any(label.lower().startswith((RIG_LABEL_PREFIX, COPY_LABEL_PREFIX)) for label in bead.labels)
        needs_all_fields = is_boss or is_labelled
        if not (
            needs_all_fields
            or bead.issue_type == "epic"
            or bead.id in shadowed_ids
            or _get_boss_parent(bead, boss_name)
        ):
            continue
        fields = {**BEAD_DEFAULTS, **json.loads(snapshot.data[slice(*bead.span)].decode())}
        fields["updated_at"] = fields.get("updated_at") or bead.updated_at.isoformat()
        fields.pop("comments", None)
        if is_labelled:
            fields["boss_epic"] = _find_boss_ancestor(bead, beads_by_id, boss_name)
        if not needs_all_fields:
            fields = {name: fields[name] for name in _SUMMARY_FIELDS if name in fields}
        records[bead.id] = cast("DigestBead", fields)
    prefix_counts = Counter(filter(None, map(get_id_prefix, beads_by_id)))
    return StoreDigest(records, set(snapshot.deleted), max(prefix_counts, key=prefix_counts.__getitem__, default=""))


def merge_digests(local: StoreDigest, remote: StoreDigest) -> StoreDigest:
    """Return a digest with the later version of each bead. The local version wins a tie."""
    deleted_ids = local.deleted_ids | remote.deleted_ids
    versions = [*remote.beads.values(), *local.beads.values()]
    versions.sort(key=lambda bead: parse_timestamp(bead["updated_at"]))
    beads = {bead["id"]: bead for bead in versions if bead["id"] not in deleted_ids}
    return StoreDigest(beads, deleted_ids, remote.prefix or local.prefix, local.keeps_tombstones)


def has_label(bead: BeadRecord, label: str) -> bool:
    """Return whether the bead has exactly this label."""
    return label in (bead.get("labels") or ())


def get_label_values(bead: BeadRecord, prefix: str) -> list[str]:
    """Return the remainder of each label that starts with `prefix`, in any letter case."""
    return [label[len(prefix) :] for label in bead.get("labels") or () if label.lower().startswith(prefix)]


def _get_boss_parent(bead: Bead, boss_name: str) -> str | None:
    for edge in bead.dependencies:
        if edge.type == PARENT_CHILD and (parent := Ref.parse(edge.depends_on_id)).rig.lower() == boss_name.lower():
            return parent.id
    return None


def _find_boss_ancestor(start: Bead, beads_by_id: Mapping[str, Bead], boss_name: str) -> str | None:
    """Search breadth-first along parent and discovered-from edges for a bead whose parent is in the Boss."""
    queue = deque([start])
    visited_ids = {start.id}
    while queue:
        bead = queue.popleft()
        if parent_id := _get_boss_parent(bead, boss_name):
            return parent_id
        for edge in bead.dependencies:
            target_id = edge.depends_on_id
            if (
                edge.type in (DISCOVERED_FROM, PARENT_CHILD)
                and target_id in beads_by_id
                and target_id not in visited_ids
            ):
                visited_ids.add(target_id)
                queue.append(beads_by_id[target_id])
    return None
