"""The loop that plans and applies steps until a Boss and its rigs are synchronized."""

import os
from collections.abc import Callable
from itertools import groupby
from operator import attrgetter

from allbeads.errors import AbError, convert_to_ab_error, suggest_spelling
from allbeads.model import Rig
from allbeads.protocols.sheriff import Cycle
from allbeads.protocols.writing import Author, Change, Writer
from allbeads_boss.api import (
    BossTeam,
    find_orphaned_shadow_files,
    get_shadow_path,
    list_exchanged_files,
    update_shadows,
)
from allbeads_federation.api import open_store
from allbeads_sheriff_phases.flow.digest import DigestBead, RigView
from allbeads_sheriff_phases.flow.planner import SyncPlanner
from allbeads_sheriff_phases.flow.steps import SHERIFF_AUTHOR, AddEdge, CreateBead, RemoveEdge, SyncStep
from allbeads_sheriff_phases.flow.team_graph import TeamGraph
from allbeads_sheriff_phases.flow.team_stores import TeamStores

_MAX_ROUNDS = 30
_MAX_LISTED_IDS = 10


def synchronize_team(cycle: Cycle, stores: TeamStores, check_cancelled: Callable[[], None]) -> list[DigestBead]:
    """Synchronize the team's beads and shadows, and return the Boss's beads that await approval."""
    team = stores.team
    rigs = {member.rig.name: member.rig for member in (team.boss, *team.members)}
    member_names = [member.rig.name for member in team.members]
    failed_rigs: set[str] = set()
    for _ in range(_MAX_ROUNDS):
        check_cancelled()
        views = stores.read_members()
        planner = SyncPlanner(TeamGraph(stores.read_boss(), views, member_names), stores.list_unreadable_members(views))
        steps = sorted(planner.plan_steps(failed_rigs), key=attrgetter("rig_name"))
        for rig_name, rig_steps in groupby(steps, attrgetter("rig_name")):
            if not _apply_steps(cycle, rigs[rig_name], list(rig_steps)):
                failed_rigs.add(rig_name)
            stores.invalidate_cache(rigs[rig_name])
        if cycle.dry_run or not steps:
            break
        stores.refresh_exports()
    _report_problems(cycle, team.boss.rig, planner, member_names)
    for rig_name, error in stores.read_errors.items():
        cycle.failed(team.boss.rig.context, rig_name, error.message, error.hint)
    for view in views.values():
        _write_shadows(cycle, team.boss.rig, view)
    if team.boss.clone is None:  # otherwise the exchange does this, using the remote's manifest
        _remove_orphaned_shadows(cycle, team)
    return planner.list_beads_awaiting_approval()


def _apply_steps(cycle: Cycle, rig: Rig, steps: list[SyncStep]) -> bool:
    """Apply and report one rig's steps. Return False if writing failed."""
    try:
        if not cycle.dry_run:
            with open_store(cycle.host, rig).writing(Author(SHERIFF_AUTHOR)) as writer:
                for step in steps:
                    _write_step(writer, step)
    except (AbError, OSError) as error:
        cause = convert_to_ab_error(error)
        cycle.failed(rig.context, rig.name, cause.message, cause.hint)
        return False
    for step in steps:
        cycle.changed(rig.context, rig.name, step.action, _describe_step(step))
    return True


def _write_step(writer: Writer, step: SyncStep) -> None:
    match step.operation:
        case CreateBead(fields, edges):
            writer.adopt(fields, edges)
        case AddEdge(target, edge_type):
            writer.add_edge(step.bead_id, target, edge_type)
        case RemoveEdge(target):
            writer.remove_edge(step.bead_id, target)
        case Change() as change:
            writer.update(step.bead_id, change)


def _describe_step(step: SyncStep) -> str:
    match step.operation:
        case CreateBead(fields):
            return f"{step.bead_id} {fields.get('title', '')}".strip()
        case AddEdge(target) | RemoveEdge(target):
            return f"{step.bead_id} {target}"
        case _:
            return step.bead_id


def _report_problems(cycle: Cycle, boss: Rig, planner: SyncPlanner, member_names: list[str]) -> None:
    for bead_id, rig_name in planner.list_unknown_rig_labels():
        message = f"{bead_id} is labelled for `{rig_name}`, which is no rig."
        hint = suggest_spelling(rig_name, member_names) or "Add the rig to the manifest, or change the label."
        cycle.failed(boss.context, boss.name, message, hint)
        cycle.tell(boss.context, f"label {bead_id} {rig_name}", message, hint)
    for rig_name, bead_ids in planner.postponed_ids.items():
        id_list = ", ".join(sorted(bead_ids)[:_MAX_LISTED_IDS])
        if len(bead_ids) > _MAX_LISTED_IDS:
            id_list += " and more"
        hint = "Repair the rig or its remote, or remove it from the manifest."
        cycle.failed(boss.context, rig_name, f"It can't be read, which holds back {id_list}.", hint)
    for copy, reason in planner.cancelled_copies.items():
        subject = f"{copy.display_form} is no longer wanted"
        body = f"{reason}. The copy was left open because it is in progress. Close it, or let the work finish."
        cycle.tell(boss.context, f"unwanted {copy.display_form} {reason}", subject, body)


def _write_shadows(cycle: Cycle, boss: Rig, view: RigView) -> None:
    path = get_shadow_path(boss.path, view.name)
    digest = view.newest
    for bead_id in update_shadows(path, view.name, digest.beads.values(), digest.deleted_ids, dry_run=cycle.dry_run):
        cycle.changed(boss.context, view.name, "shadowed", bead_id)


def _remove_orphaned_shadows(cycle: Cycle, team: BossTeam) -> None:
    boss = team.boss.rig
    rig_names = [member.rig.name for member in (team.boss, *team.members)]
    rig_names += [problem.rig_name for problem in team.problems]
    for path in sorted(find_orphaned_shadow_files(list_exchanged_files(boss.path), rig_names)):
        if not cycle.dry_run:
            os.unlink(os.path.join(boss.path, path))
        cycle.changed(boss.context, boss.name, "removed", path)
