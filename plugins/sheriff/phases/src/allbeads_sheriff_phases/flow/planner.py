"""Computation of the writes that synchronize a Boss with its rigs. This module does no I/O."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from allbeads.model import PARENT_CHILD, Ref
from allbeads.protocols.writing import Change
from allbeads_boss.api import (
    NEEDS_APPROVAL_LABEL,
    RIG_LABEL_PREFIX,
    derive_bead_id,
    is_awaiting_approval,
    list_edges,
    parse_timestamp,
)
from allbeads_sheriff_phases.flow import close_reasons
from allbeads_sheriff_phases.flow.digest import (
    COPY_LABEL_PREFIX,
    DISCOVERED_FROM,
    DigestBead,
    RigView,
    get_label_values,
    has_label,
)
from allbeads_sheriff_phases.flow.steps import (
    AS_OF_LABEL_PREFIX,
    CLOSED_LABEL,
    HELD_LABEL_PREFIX,
    HELD_STATUSES,
    IN_PROGRESS_STATUSES,
    SHERIFF_LABEL_PREFIX,
    STARTED_LABEL,
    TRACKS,
    WITHDRAWN_LABEL,
    AddEdge,
    SyncStep,
    build_close_change,
    build_copy,
    build_hold_change,
    reconcile_edges,
)
from allbeads_sheriff_phases.flow.team_graph import TeamGraph, is_active, was_closed_by_user

_PERSONA_LABEL_PREFIX = "persona:"


class UnknownRigLabel(NamedTuple):
    """A `rig:` label that names no member."""

    bead_id: str
    rig_name: str


class SyncPlanner:
    """Plans one round of synchronization. After applying the steps, read the stores and plan again.

    Args:
        graph: The current state of the team.
        unreadable_rigs: Each member that is missing from `graph`, with the Boss's beads that its shadows refer to.
    """

    def __init__(self, graph: TeamGraph, unreadable_rigs: Mapping[str, Collection[str]]) -> None:
        self._graph = graph
        self._boss = graph.boss
        self._unreadable_rigs = unreadable_rigs
        self.postponed_ids: defaultdict[str, set[str]] = defaultdict(set)
        """The Boss's beads that wait for each unreadable rig. `plan_steps` fills this."""
        self.cancelled_copies: dict[Ref, str] = {}
        """The copies that would be withdrawn if they were not in progress, with the reason. `plan_steps` fills this."""

    def plan_steps(self, skipped_rigs: Collection[str] = ()) -> list[SyncStep]:
        """Return the steps of the first stage that has any outside `skipped_rigs`."""
        stages = (
            chain(self._raise_discoveries(), self._hand_down_originals()),
            self._update_copies(),
            chain(self._roll_up_originals(), self._close_discoveries()),
            self._roll_up_epics(),  # last, because an epic must not close while a child is about to be added
        )
        for stage in stages:
            if steps := [step for step in stage if step.rig_name not in skipped_rigs]:
                return steps
        return []

    def list_beads_awaiting_approval(self) -> list[DigestBead]:
        """Return the Boss's active beads that have the `needs-approval` label."""
        return [bead for bead in self._boss.newest.beads.values() if is_active(bead) and is_awaiting_approval(bead)]

    def list_unknown_rig_labels(self) -> list[UnknownRigLabel]:
        """Return the labels of the Boss's active beads that name no member."""
        return [
            UnknownRigLabel(bead["id"], rig_name)
            for bead in self._boss.newest.beads.values()
            if is_active(bead)
            for rig_name in self._graph.get_target_rigs(bead)
            if rig_name.lower() not in self._graph.member_names
        ]

    def _raise_discoveries(self) -> Iterator[SyncStep]:
        """Copy each rig's beads that are labelled for another rig into the Boss, where they await approval."""
        for rig in self._graph.rigs.values():
            for bead in rig.newest.beads.values():
                targets = [
                    name for name in get_label_values(bead, RIG_LABEL_PREFIX) if name.lower() != rig.name.lower()
                ]
                if not targets or not is_active(bead):
                    continue
                origin = Ref(rig.name, bead["id"])
                raised = self._graph.raised_beads.get(origin)
                raised_id = raised["id"] if raised else derive_bead_id(self._boss.prefix, rig.name, bead["id"])
                edge_types = {origin.stored_form: DISCOVERED_FROM}
                if (epic_id := bead.get("boss_epic")) and epic_id in self._boss.newest.beads:
                    edge_types[epic_id] = PARENT_CHILD
                if not raised and raised_id in self._boss.local.beads:
                    # bd was interrupted after it created the bead and before it added the edges.
                    yield from reconcile_edges(self._boss.name, self._boss.local.beads[raised_id], edge_types)
                elif raised_id not in self._boss.newest.beads and raised_id not in self._boss.newest.deleted_ids:
                    labels = [*(RIG_LABEL_PREFIX + name for name in targets), NEEDS_APPROVAL_LABEL]
                    yield SyncStep(
                        self._boss.name, raised_id, "raised", build_copy(bead, raised_id, labels, edge_types)
                    )

    def _hand_down_originals(self) -> Iterator[SyncStep]:
        """Create each original's missing copies, and update the edges of the existing ones."""
        for original in self._boss.newest.beads.values():
            if not is_active(original) or is_awaiting_approval(original):
                continue
            for rig_name in self._graph.get_target_rigs(original):
                if rig := self._graph.rigs.get(rig_name):
                    yield from self._hand_down_original(original, rig)
                elif rig_name in self._unreadable_rigs:
                    self.postponed_ids[rig_name].add(original["id"])

    def _hand_down_original(self, original: DigestBead, rig: RigView) -> Iterator[SyncStep]:
        if self._graph.is_copy_deleted(original, rig):
            return
        copy_id = self._graph.get_copy_id(original, rig)
        edge_types = self._graph.build_copy_edges(original)
        if copy_id not in rig.newest.beads:
            if original["status"] not in HELD_STATUSES:
                operation = build_copy(original, copy_id, _build_copy_labels(original, rig), edge_types)
                yield SyncStep(rig.name, copy_id, "handed-down", operation)
            return
        if (copy := rig.local.beads.get(copy_id)) and is_active(copy):
            yield from reconcile_edges(rig.name, copy, edge_types)
        copy_ref = Ref(rig.name, copy_id)
        local_original = self._boss.local.beads.get(original["id"])
        if local_original and all(target != copy_ref for _, target in list_edges(local_original)):
            yield SyncStep(self._boss.name, original["id"], "linked", AddEdge(copy_ref.stored_form, TRACKS))

    def _update_copies(self) -> Iterator[SyncStep]:
        """Withdraw, reopen, hold or release each copy to match its original. A copy that a user reopened stays open."""
        for (rig_name, original_id), copy_id in self._graph.copy_ids.items():
            if step := self._update_copy(self._graph.rigs[rig_name], copy_id, original_id):
                yield step

    def _update_copy(self, rig: RigView, copy_id: str, original_id: str) -> SyncStep | None:
        original = self._boss.newest.beads.get(original_id)
        newest_copy = rig.newest.beads[copy_id]
        version = (original or newest_copy)["updated_at"]
        applied_versions = get_label_values(newest_copy, AS_OF_LABEL_PREFIX)
        if original and any(parse_timestamp(version) < parse_timestamp(applied) for applied in applied_versions):
            return None  # another Sheriff acted on a later version of the original

        reason = self._get_withdrawal_reason(original_id, Ref(rig.name, copy_id))
        if newest_copy["status"] in IN_PROGRESS_STATUSES:
            if not reason and original and original["status"] in HELD_STATUSES:
                reason = f"{Ref(self._boss.name, original_id).display_form} is {original['status']}"
            if reason:
                self.cancelled_copies[Ref(rig.name, copy_id)] = reason
                return None
        copy = rig.local.beads.get(copy_id)
        if copy is None or copy["updated_at"] != newest_copy["updated_at"]:
            return None

        version_label = AS_OF_LABEL_PREFIX + version
        stale_labels = [AS_OF_LABEL_PREFIX + applied for applied in applied_versions if applied != version]
        is_withdrawn = has_label(newest_copy, WITHDRAWN_LABEL)
        if reason and is_active(copy) and not is_withdrawn:
            fields = {"status": "closed", "close_reason": f"Withdrawn: {reason}"[:1000]}
            stale_labels += [HELD_LABEL_PREFIX + status for status in get_label_values(copy, HELD_LABEL_PREFIX)]
            change = Change(fields, [WITHDRAWN_LABEL, version_label], stale_labels, force=True)
            return SyncStep(rig.name, copy_id, "withdrawn", change)
        if original is None:
            return None
        if is_withdrawn and is_active(original) and rig.name in self._graph.get_target_rigs(original):
            fields = {} if is_active(copy) else {"status": "open"}
            change = Change(fields, [version_label], [WITHDRAWN_LABEL, *stale_labels])
            return SyncStep(rig.name, copy_id, "reopened", change)
        if not reason and is_active(copy) and (hold := build_hold_change(original, copy)):
            change = Change(hold.fields, [*hold.add_labels, version_label], [*hold.remove_labels, *stale_labels])
            return SyncStep(rig.name, copy_id, "held" if hold.add_labels else "released", change)
        return None

    def _get_withdrawal_reason(self, original_id: str, copy: Ref) -> str:
        original = self._boss.newest.beads.get(original_id)
        uri = Ref(self._boss.name, original_id).display_form
        if original is None:
            return f"{uri} was deleted" if original_id in self._boss.newest.deleted_ids else ""
        if was_closed_by_user(original):
            return f"{uri} was closed ({original.get('close_reason') or 'no reason given'})"
        # Without the edge, the copy was made from a later version of the original that has not been fetched yet.
        if copy.rig not in self._graph.get_target_rigs(original) and (TRACKS, copy) in list_edges(original):
            return f"{uri} is no longer labelled for {copy.rig}"
        return ""

    def _roll_up_originals(self) -> Iterator[SyncStep]:
        """Derive each original's status from its copies and children."""
        for original in self._boss.local.beads.values():
            rig_names = self._graph.get_target_rigs(original)
            if rig_names and not is_awaiting_approval(original) and self._graph.is_up_to_date(original):
                yield from self._roll_up_original(original, rig_names)

    def _roll_up_original(self, original: DigestBead, rig_names: list[str]) -> Iterator[SyncStep]:
        copies = []
        deleted_count = 0
        for rig in filter(None, map(self._graph.rigs.get, rig_names)):
            copy_id = self._graph.get_copy_id(original, rig)
            if (copy := rig.newest.beads.get(copy_id)) and not has_label(copy, WITHDRAWN_LABEL):
                copies.append(copy)
            if copy_id in rig.newest.deleted_ids:
                deleted_count += 1
        parts = [*copies, *self._graph.children.get(original["id"], ())]
        active_parts = list(filter(is_active, [*self._graph.copies_by_original.get(original["id"], ()), *parts]))
        is_started = any(part["status"] in ("closed", *IN_PROGRESS_STATUSES) for part in (*parts, *active_parts))
        status = original["status"]
        # A status that a user set, such as closed or deferred, is never overridden.
        follows_parts = status == "in_progress" or (status == "closed" and has_label(original, CLOSED_LABEL))
        if not active_parts and len(copies) + deleted_count == len(rig_names):
            yield from self._close_bead(original, close_reasons.summarize_copies(copies))
        elif (status == "open" and is_started) or (follows_parts and _has_newer_activity(active_parts, original)):
            yield from self._set_status(original, "in_progress" if is_started else "open")
        elif is_active(original):
            yield from self._set_status(original, status)  # removes CLOSED_LABEL if a user reopened it

    def _close_discoveries(self) -> Iterator[SyncStep]:
        """Close, once, each rig's bead whose raised bead is closed."""
        for origin, raised in self._graph.raised_beads.items():
            rig = self._graph.rigs.get(origin.rig)
            bead = rig.local.beads.get(origin.id) if rig else None
            if bead and is_active(bead) and raised["status"] == "closed" and not has_label(bead, CLOSED_LABEL):
                reason = f"{Ref(self._boss.name, raised['id']).display_form}: {raised.get('close_reason') or 'closed'}"
                yield SyncStep(origin.rig, origin.id, "closed", build_close_change(reason))

    def _roll_up_epics(self) -> Iterator[SyncStep]:
        """Start and close each epic with its children. Each happens only once, so a user can pause or reopen it."""
        if not self._graph.member_names:
            return
        for epic_id, children in self._graph.children.items():
            epic = self._boss.local.beads.get(epic_id)
            if epic is None or epic["issue_type"] != "epic":
                continue
            if self._graph.get_target_rigs(epic) or not self._graph.is_up_to_date(epic):
                continue
            active_children = list(filter(is_active, children))
            has_started_child = any(child["status"] in ("closed", "in_progress") for child in children)
            is_started = epic["status"] == "in_progress" or (epic["status"] == "open" and has_started_child)
            if not active_children and not has_label(epic, CLOSED_LABEL):
                yield from self._close_bead(epic, close_reasons.summarize_children(children))
            elif has_label(epic, CLOSED_LABEL) and _has_newer_activity(active_children, epic):
                yield from self._set_status(epic, "in_progress" if epic["status"] == "closed" else epic["status"])
            elif active_children and is_started and not has_label(epic, STARTED_LABEL):
                yield SyncStep(self._boss.name, epic_id, "started", Change({"status": "in_progress"}, [STARTED_LABEL]))

    def _close_bead(self, bead: DigestBead, reason: str) -> Iterator[SyncStep]:
        """Close a Boss's bead, or postpone that while a rig that is known to be involved is unreadable."""
        if not is_active(bead):
            return
        beads = (bead, *self._graph.children.get(bead["id"], ()))
        linked_rigs = {target.rig.lower() for related in beads for _, target in list_edges(related)}
        blocking_rigs = [
            name for name, ids in self._unreadable_rigs.items() if name.lower() in linked_rigs or bead["id"] in ids
        ]
        for name in blocking_rigs:
            self.postponed_ids[name].add(bead["id"])
        if not blocking_rigs:
            reason = close_reasons.append_unreadable_rigs(reason, self._unreadable_rigs)
            yield SyncStep(self._boss.name, bead["id"], "closed", build_close_change(reason))

    def _set_status(self, bead: DigestBead, status: str) -> Iterator[SyncStep]:
        if status != bead["status"] or has_label(bead, CLOSED_LABEL):
            action = "started" if status == "in_progress" and bead["status"] == "open" else "reopened"
            yield SyncStep(
                self._boss.name, bead["id"], action, Change({"status": status}, remove_labels=[CLOSED_LABEL])
            )


def _build_copy_labels(original: DigestBead, rig: RigView) -> list[str]:
    excluded_prefixes = (RIG_LABEL_PREFIX, SHERIFF_LABEL_PREFIX)
    labels = [label for label in original.get("labels") or () if not label.lower().startswith(excluded_prefixes)]
    labels.append(COPY_LABEL_PREFIX + original["id"])
    if rig.persona and not get_label_values(original, _PERSONA_LABEL_PREFIX):
        labels.append(_PERSONA_LABEL_PREFIX + rig.persona)
    return labels


def _has_newer_activity(beads: Iterable[DigestBead], parent: DigestBead) -> bool:
    """Return whether one of `beads` changed after `parent`, or is in a rig that was unreadable when `parent` closed.

    Moving a status backwards requires this, because the view of a rig may be older than the parent.
    """
    parent_time = parse_timestamp(parent.get("closed_at") or parent["updated_at"])
    unreadable_rigs = close_reasons.parse_unreadable_rigs(parent.get("close_reason") or "")
    return any(
        parse_timestamp(bead["updated_at"]) > parent_time or bead.get("rig") in unreadable_rigs for bead in beads
    )
