"""Queries over the relations between a Boss's beads and its rigs' beads."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

from allbeads.model import BLOCKING_EDGES, INACTIVE_STATUSES, PARENT_CHILD, Ref
from allbeads.records import BeadRecord
from allbeads_boss.api import RIG_LABEL_PREFIX, derive_bead_id, is_awaiting_approval, list_edges
from allbeads_sheriff_phases.flow.digest import (
    COPY_LABEL_PREFIX,
    DISCOVERED_FROM,
    DigestBead,
    RigView,
    get_label_values,
    has_label,
)
from allbeads_sheriff_phases.flow.steps import CLOSED_LABEL, TRACKS


def is_active(bead: BeadRecord) -> bool:
    """Return whether the bead is neither closed nor deleted."""
    return bead["status"] not in INACTIVE_STATUSES


def was_closed_by_user(bead: BeadRecord) -> bool:
    """Return whether anyone but the Sheriff closed the bead."""
    return not is_active(bead) and not has_label(bead, CLOSED_LABEL)


class TeamGraph:
    """A read-only view of a team. `rigs` holds the readable members by name, and `member_names` lists all members."""

    def __init__(self, boss: RigView, rigs: Mapping[str, RigView], member_names: Iterable[str]) -> None:
        self.boss = boss
        self.rigs = rigs
        self.member_names = {name.lower(): name for name in member_names}
        """Each member's name, by its lowercase form."""

    @cached_property
    def copy_ids(self) -> dict[tuple[str, str], str]:
        """The id of each copy, by its rig's name and its original's id."""
        return {
            (rig.name, original_id): bead["id"]
            for rig in self.rigs.values()
            for bead in rig.newest.beads.values()
            for original_id in get_label_values(bead, COPY_LABEL_PREFIX)
            # A copy's children inherit its label, so the id must match too.
            if bead["id"].endswith(derive_bead_id("", rig.name, original_id))
        }

    @cached_property
    def copies_by_original(self) -> dict[str, list[DigestBead]]:
        """Each original's copies in all rigs, including rigs for which it is no longer labelled."""
        copies = defaultdict(list)
        for (rig_name, original_id), copy_id in self.copy_ids.items():
            copies[original_id].append(self.rigs[rig_name].newest.beads[copy_id])
        return dict(copies)

    @cached_property
    def raised_beads(self) -> dict[Ref, DigestBead]:
        """The Boss's raised beads, by the rig's bead that each was raised from."""
        return {
            origin: bead
            for bead in self.boss.newest.beads.values()
            for edge_type, origin in list_edges(bead)
            if edge_type == DISCOVERED_FROM and bead["id"].endswith(derive_bead_id("", origin.rig, origin.id))
        }

    @cached_property
    def children(self) -> dict[str, list[DigestBead]]:
        """The children of each of the Boss's beads, in the Boss and in the rigs, excluding copies."""
        children: defaultdict[str, list[DigestBead]] = defaultdict(list)
        copy_keys = {(rig_name, copy_id) for (rig_name, _), copy_id in self.copy_ids.items()}
        boss_name = self.boss.name.lower()
        for view in (self.boss, *self.rigs.values()):
            for bead in view.newest.beads.values():
                if (view.name, bead["id"]) in copy_keys:
                    continue
                for edge_type, parent in list_edges(bead):
                    if edge_type == PARENT_CHILD and (parent.rig or view.name).lower() == boss_name:
                        children[parent.id].append({**bead, "rig": view.name})
        return dict(children)

    def get_target_rigs(self, bead: BeadRecord) -> list[str]:
        """Return the rigs for which a Boss's bead is labelled. A name that is no member's is returned unchanged."""
        names = [name for name in get_label_values(bead, RIG_LABEL_PREFIX) if name.lower() != self.boss.name.lower()]
        if "*" in names:
            return list(self.member_names.values())
        return list(dict.fromkeys(self.member_names.get(name.lower(), name) for name in names))

    def get_copy_id(self, original: BeadRecord, rig: RigView) -> str:
        """Return the id of the original's existing or former copy in `rig`, else the id that a new one would get."""
        if copy_id := self.copy_ids.get((rig.name, original["id"])):
            return copy_id
        suffix = derive_bead_id("", rig.name, original["id"])
        for edge_type, target in list_edges(original):
            if edge_type == TRACKS and target.rig == rig.name and target.id.endswith(suffix):
                return target.id
        return rig.prefix + suffix

    def is_copy_deleted(self, original: BeadRecord, rig: RigView) -> bool:
        """Return whether the original had a copy in `rig` that was deleted."""
        copy_id = self.get_copy_id(original, rig)
        if copy_id in rig.newest.deleted_ids:
            return True
        if rig.newest.keeps_tombstones or copy_id in rig.newest.beads:
            return False
        # In a store without tombstones, only the original's edge shows that the copy once existed.
        return (TRACKS, Ref(rig.name, copy_id)) in list_edges(original)

    def is_up_to_date(self, bead: BeadRecord) -> bool:
        """Return whether a Boss's local bead is its newest version. Writing to an older one would cause a conflict."""
        newest = self.boss.newest.beads.get(bead["id"])
        return newest is not None and newest["updated_at"] == bead["updated_at"]

    def build_copy_edges(self, original: BeadRecord) -> dict[str, str]:
        """Return the type of each edge that a copy needs, by target: one to the original, plus the original's own."""
        edge_types = {Ref(self.boss.name, original["id"]).stored_form: TRACKS}
        for edge_type, target in list_edges(original):
            is_in_boss = target.rig.lower() in ("", self.boss.name.lower())
            if edge_type == TRACKS or (is_in_boss and target.id in self.boss.newest.deleted_ids):
                continue
            targets = [target]
            if is_in_boss and (dependency := self.boss.newest.beads.get(target.id)):
                blocking_copies = self._list_blocking_copies(dependency) if edge_type in BLOCKING_EDGES else []
                targets = blocking_copies or [Ref(self.boss.name, target.id)]
            edge_types |= {ref.stored_form: edge_type for ref in targets}
        return edge_types

    def _list_blocking_copies(self, blocker: BeadRecord) -> list[Ref]:
        """Return the copies to depend on instead of `blocker`, so that closing them unblocks work without a Sheriff.

        The result is empty unless those copies alone determine the blocker's status.
        """
        if is_awaiting_approval(blocker) or was_closed_by_user(blocker) or blocker["id"] in self.children:
            return []
        copies = []
        for rig_name in self.get_target_rigs(blocker):
            rig = self.rigs.get(rig_name)
            if rig is None or (copy_id := self.get_copy_id(blocker, rig)) in rig.newest.deleted_ids:
                return []
            copies.append(Ref(rig_name, copy_id))
        return copies
