"""Approval and denial of a plan, and creation of an approved plan's beads."""

from datetime import UTC, datetime

from allbeads.errors import AbError, NotFoundError
from allbeads.host import Host
from allbeads.model import PARENT_CHILD, Ref, Rig, get_id_prefix
from allbeads.protocols.storage import Bead
from allbeads.protocols.writing import Change
from allbeads.records import BeadRecord
from allbeads_boss.beads import RIG_LABEL_PREFIX, derive_bead_id
from allbeads_boss.proposals.records import PLAN_APPROVED, PLAN_DENIED, PLAN_FILING, PLAN_PROPOSED, EpicPlan, PlanChild
from allbeads_boss.proposals.storage import get_stale_plan_reason, lock_plan, read_plan, save_plan
from allbeads_boss.proposals.validation import validate_plan_children
from allbeads_boss.team import read_team
from allbeads_federation.api import BeadDetail, Caller, get_bead, open_store, open_writer

_FAR_FUTURE = "2999-01-01T00:00:00Z"


class PlannedEpic(BeadDetail):
    """An epic together with its plan."""

    plan: EpicPlan


def settle_plan(host: Host, epic: BeadDetail, plan_id: str | None, *, approve: bool, reason: str) -> PlannedEpic:
    """Approve or deny the epic's plan. Repeating the same decision is allowed.

    Raises:
        NotFoundError: The epic has no plan, or `plan_id` is given and is not the id of its current plan.
        AbError: The opposite decision was already made, or the plan is stale.
    """
    plan_hint = f"`ab boss plan {epic['uri']}` shows the plan, or makes one."
    with lock_plan(host, epic):
        epic = get_bead(host, epic["uri"])  # it may have changed before the lock was acquired
        plan = read_plan(host, epic)
        if plan is None or (plan_id and plan_id.lower() != plan["id"]):
            raise NotFoundError(f"{epic['uri']} has no plan {plan_id}; it may have been replaced.", plan_hint)
        if not approve:
            plan = _deny_plan(host, epic, plan, reason)
        elif plan["state"] == PLAN_DENIED:
            raise AbError(f"The plan for {epic['uri']} was already denied.", plan_hint)
        elif stale_reason := get_stale_plan_reason(plan, epic):
            raise AbError(f"The plan is void: {stale_reason}", plan_hint)
        elif plan["state"] != PLAN_APPROVED:
            plan = _approve_plan(host, epic, plan)
    return {**epic, "plan": plan}


def _deny_plan(host: Host, epic: BeadDetail, plan: EpicPlan, reason: str) -> EpicPlan:
    if plan["state"] not in (PLAN_PROPOSED, PLAN_DENIED):
        raise AbError(f"The plan for {epic['uri']} was already approved.", "Close the children that you don't want.")
    feedback = [*plan["feedback"], reason] if reason else plan["feedback"]
    return save_plan(host, {**plan, "state": PLAN_DENIED, "feedback": feedback})


def _approve_plan(host: Host, epic: BeadDetail, plan: EpicPlan) -> EpicPlan:
    team = read_team(host, host.context(epic["context"]))
    if plan["state"] == PLAN_PROPOSED:
        try:
            children = validate_plan_children(plan, [member.rig.name for member in team.members])
        except AbError as error:
            hint = f'Run `ab boss revise {epic["uri"]} "TEXT"`.'
            raise AbError(f"The plan no longer fits. {error.message}", hint) from None
        prefix = get_id_prefix(epic["id"]) or team.boss.rig.name
        for child in children:
            child["id"] = derive_bead_id(prefix, plan["id"], child["key"])
        plan = save_plan(host, {**plan, "state": PLAN_FILING, "children": children})
    _create_child_beads(host, team.boss.rig, epic, plan["children"])
    return save_plan(host, {**plan, "state": PLAN_APPROVED})


def _create_child_beads(host: Host, boss: Rig, epic: BeadDetail, children: list[PlanChild]) -> None:
    """Create the missing beads and edges, resuming an interrupted attempt.

    bd has no multi-bead transaction, so each child stays deferred and without a `rig:` label until every edge exists.
    """
    ids_by_key = {child["key"]: child["id"] for child in children}
    snapshot = open_store(host, boss).read()
    existing_beads = {bead.id: bead for bead in snapshot.beads}
    deleted_ids = set(snapshot.deleted)
    pending_children = [
        child
        for child in children
        if child["id"] not in deleted_ids and not _has_rig_label(existing_beads.get(child["id"]))
    ]
    created_at = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    with open_writer(host, boss, Caller()) as (writer, _):
        for child in pending_children:
            edges = [(PARENT_CHILD, epic["id"]), *(("blocks", ids_by_key[key]) for key in child["after"])]
            edges = [(edge_type, target) for edge_type, target in edges if target not in deleted_ids]
            if bead := existing_beads.get(child["id"]):
                linked_ids = {Ref.parse(edge.depends_on_id).id for edge in bead.dependencies}
                for edge_type, target in edges:
                    if target not in linked_ids:
                        writer.add_edge(child["id"], target, edge_type)
            else:
                writer.adopt(_build_deferred_bead(child, epic["priority"], created_at), edges)
        for child in pending_children:
            writer.update(child["id"], Change({"defer_until": None}, [RIG_LABEL_PREFIX + child["rig"]]))


def _build_deferred_bead(child: PlanChild, priority: int, created_at: str) -> BeadRecord:
    bead: BeadRecord = {"id": child["id"], "title": child["title"]}
    if child["description"]:
        bead["description"] = child["description"]
    return {**bead, "priority": priority, "issue_type": "task", "created_at": created_at, "defer_until": _FAR_FUTURE}


def _has_rig_label(bead: Bead | None) -> bool:
    return bead is not None and any(label.lower().startswith(RIG_LABEL_PREFIX) for label in bead.labels)
