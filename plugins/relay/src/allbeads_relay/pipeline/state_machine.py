"""Starts a run and takes it through its phases. Each step ends in a checkpoint, and depends only on the last one."""

import re
from functools import partial

from allbeads.errors import suggest_spelling
from allbeads_agents.api import STATUS_HUMAN_REQUIRED, STATUS_MISCONFIGURED, CommandStoppedError
from allbeads_federation.api import list_memories
from allbeads_relay.git.base_branch_beads import find_beads_closed_on_base
from allbeads_relay.git.runner import split_paths
from allbeads_relay.pipeline.agent_turns import build_no_provider_error, select_providers
from allbeads_relay.pipeline.delivery_phase import run_delivery_phase
from allbeads_relay.pipeline.gate_runner import require_working_guards
from allbeads_relay.pipeline.implementation_phase import run_implementation_phase
from allbeads_relay.pipeline.job import Job
from allbeads_relay.pipeline.monitors import find_bead_stop_error, run_with_bead_monitor
from allbeads_relay.pipeline.plan_phase import needs_plan_approval, run_plan_phase
from allbeads_relay.pipeline.rebase import detect_base_changes, rebase_onto_base
from allbeads_relay.pipeline.review_phase import run_review_phase
from allbeads_relay.runs.checkpoints import START_LABEL
from allbeads_relay.runs.claims import claim_bead, require_claimable
from allbeads_relay.runs.state import (
    PHASE_AWAITING_APPROVAL,
    PHASE_AWAITING_HUMAN,
    PHASE_DELIVERING,
    PHASE_IMPLEMENTING,
    PHASE_PLANNING,
    PHASE_REVIEWING,
    Correction,
    Goal,
)

_PHASE_HANDLERS = frozendict(
    {
        PHASE_PLANNING: run_plan_phase,
        PHASE_IMPLEMENTING: run_implementation_phase,
        PHASE_REVIEWING: run_review_phase,
        PHASE_DELIVERING: run_delivery_phase,
    }
)
_PHASES_BY_GOAL = frozendict(
    plan=(PHASE_PLANNING,),
    run=(PHASE_PLANNING, PHASE_IMPLEMENTING),
    review=tuple(_PHASE_HANDLERS),
)
_SUPERVISOR_PATHS = (".beads/", ".agents/agent-relay/", "beads/shadow/")
_MAX_STEPS = 200


def start_run(job: Job, goal: Goal) -> None:
    """Claim the bead and write the first checkpoint. Whatever is certain to stop the run raises before the claim."""
    run = job.run
    base_branch = job.project.adapter.repository.base_branch
    _require_memory(job)
    for stage in ("plan", "implementation", "delivery", "person"):
        job.policy.get_stage_gates(stage)  # raises for an unknown gate group
    job.sandbox.check()
    require_working_guards(job)
    base_commit = job.git.resolve_base_tip(base_branch, fetch=True)
    needs_plan = goal == "plan" or needs_plan_approval(job)
    providers, reasons = select_providers(job, "planner" if needs_plan else "coder")
    require_claimable(run.host, run.bead, run.actor, run.former_actors)
    if cause := find_beads_closed_on_base(job.host, run.rig, base_branch).get(run.id):
        hint = f"Bring {run.rig.path} up to date. To do it again, reopen it after that."
        raise CommandStoppedError(STATUS_HUMAN_REQUIRED, f"{run.id} was not started. {cause}", hint)
    if not providers:
        raise build_no_provider_error(job, "No provider can start the work.", reasons)
    claim_bead(run)
    run.save_checkpoint(
        START_LABEL,
        phase=PHASE_PLANNING if needs_plan else PHASE_IMPLEMENTING,
        goal=goal,
        spec_hash=job.policy.spec_hash,
        branch=_select_branch_name(job),
        base_branch=base_branch,
        base_commit=base_commit,
        parents=[base_commit],
    )
    _note_excluded_work(job)


async def drive_run(job: Job, goal: Goal) -> None:
    """Run phases until `goal` is reached or the run needs the user."""
    run = job.run
    claim_bead(run)
    if goal != job.state.goal:
        run.save_checkpoint(f"goal: {goal}", goal=goal)
    _detect_bead_edits(job)
    detect_base_changes(job, goal)
    has_checked_base = False
    for _ in range(_MAX_STEPS):
        if job.state.phase == PHASE_AWAITING_APPROVAL and not needs_plan_approval(job):
            run.save_checkpoint("plan approved", phase=PHASE_IMPLEMENTING)
        phase = job.state.phase
        if phase not in _PHASES_BY_GOAL[goal]:
            return
        await job.prepare_worktree()
        if job.state.pending_rebase or (phase in (PHASE_REVIEWING, PHASE_DELIVERING) and not has_checked_base):
            has_checked_base = True
            if rebase_onto_base(job) or _detect_worktree_edits(job):
                continue
        if error := find_bead_stop_error(run):
            raise error
        if phase == PHASE_DELIVERING:  # not cancellable, since that could leave a partial delivery
            await _PHASE_HANDLERS[phase](job)
        else:
            await run_with_bead_monitor(run, partial(_PHASE_HANDLERS[phase], job))
    message = f"The run made {_MAX_STEPS} steps without reaching its goal."
    raise CommandStoppedError(STATUS_HUMAN_REQUIRED, message, f"See `ab relay logs {run.id}`.")


def _require_memory(job: Job) -> None:
    key = job.project.adapter.beads.memory_key
    keys = [memory["key"] for memory in list_memories(job.host, rig=job.run.rig.full_name)]
    if key and key not in keys:
        hint = suggest_spelling(key, keys) or f'Run `ab remember "TEXT" --key {key} --rig {job.run.rig.name}`.'
        raise CommandStoppedError(STATUS_MISCONFIGURED, f"The required memory key `{key}` is missing.", hint)


def _select_branch_name(job: Job) -> str:
    """Return an unused branch name. The branch of an earlier run is never reused."""
    run = job.run
    slug = re.sub("[^a-z0-9]+", "-", f"{run.id} {run.bead['title']}".lower())[:50].strip("-")
    if run.lease_renewer and run.first_checkpoint_number:  # another machine may have pushed the usual name
        slug += f"-t{run.lease_renewer.token}"
    suffix = job.policy.spec_hash[:8]
    branch = f"relay/{slug or 'bead'}-{suffix}"
    number = 1
    while job.git.resolve_commit(f"refs/heads/{branch}"):
        number += 1
        branch = f"relay/{slug}-{number}-{suffix}"
    return branch


def _detect_bead_edits(job: Job) -> None:
    """Start a new revision if the bead's specification has changed, or if the work now lacks a required approval."""
    state = job.state
    needs_approval = needs_plan_approval(job)
    has_planner_question = state.phase == PHASE_AWAITING_HUMAN and (
        state.waiting is not None and state.waiting.next_phase == PHASE_PLANNING
    )
    is_before_approval = state.phase in (PHASE_PLANNING, PHASE_AWAITING_APPROVAL) or has_planner_question
    if job.policy.spec_hash == state.spec_hash and (is_before_approval or not needs_approval):
        return
    correction: Correction = {"cause": "edit", "text": "The bead was edited. Make the work match it."}
    job.run.save_checkpoint(
        "the bead was edited",
        phase=PHASE_PLANNING if needs_approval or state.phase == PHASE_PLANNING else PHASE_IMPLEMENTING,
        spec_hash=job.policy.spec_hash,
        revision=state.revision + 1,
        plan="",
        is_coded=False,
        correction_counts={},
        waiting=None,
        reviews=[],
        pending_correction=correction if state.head else None,
    )


def _detect_worktree_edits(job: Job) -> bool:
    """Return the run to its gates if the user has edited the worktree since they ran, and return whether so."""
    patch = job.commit_snapshot()
    if patch["head"] == job.state.head:
        return False
    patch["phase"] = PHASE_IMPLEMENTING
    job.run.save_checkpoint("changed by hand", **patch)
    return True


def _note_excluded_work(job: Job) -> None:
    """Tell the user of uncommitted changes and unpushed commits, which the worktree does not contain."""
    git = job.git
    entries = split_paths(git.get_output("status", "--porcelain", "-z", "--no-renames", "--untracked-files=no"))
    changed_paths = [entry[3:] for entry in entries if not entry[3:].startswith(_SUPERVISOR_PATHS)]
    # A file whose filter is disabled appears modified even when it is not.
    if paths := sorted(set(changed_paths) - set(git.find_filtered_paths(changed_paths))):
        job.run.notes.append(
            f"{len(paths)} uncommitted change(s) in {job.run.rig.path}, such as {paths[0]}, are not in the worktree."
        )
    local_tip = git.resolve_commit(f"refs/heads/{job.state.base_branch}")
    if local_tip and not git.is_ancestor(local_tip, job.state.base_commit):
        job.run.notes.append(f"Your unpushed commits on `{job.state.base_branch}` are not in the worktree.")
