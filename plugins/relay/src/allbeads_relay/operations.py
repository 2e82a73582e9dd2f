"""The use cases that change a run. Each returns the run's result, with `error` set if it had to stop."""

import os
import re
import shutil
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple, TypedDict, cast

from allbeads.errors import UsageError, suggest_spelling, unwrap_exception_group
from allbeads.host import Host
from allbeads.protocols.writing import Change
from allbeads_agents.api import (
    STATUS_HUMAN_REQUIRED,
    STATUS_MISCONFIGURED,
    STATUS_SUCCESS,
    CommandStoppedError,
    truncate_text,
)
from allbeads_federation.api import Caller, locate_bead
from allbeads_postmaster.api import CallerSession
from allbeads_relay.git.changes import list_changed_paths
from allbeads_relay.pipeline import gate_runner
from allbeads_relay.pipeline.corrections import MAX_CORRECTION_BYTES
from allbeads_relay.pipeline.job import Job
from allbeads_relay.pipeline.manual_merge import merge_reviewed_change
from allbeads_relay.pipeline.monitors import run_with_lease_monitor
from allbeads_relay.pipeline.state_machine import drive_run, start_run
from allbeads_relay.project.loader import AdapterSelection, load_project
from allbeads_relay.runs.checkpoints import PLAN_APPROVAL_KIND
from allbeads_relay.runs.claims import require_leaf
from allbeads_relay.runs.repository import RunRepository
from allbeads_relay.runs.results import RunError, RunEvent, RunResult, build_no_run_error, describe_run
from allbeads_relay.runs.state import (
    PHASE_AWAITING_APPROVAL,
    PHASE_COMPLETE,
    PHASE_IMPLEMENTING,
    PHASE_PLANNING,
    Correction,
    GateResult,
    Goal,
)


class RunRequest(NamedTuple):
    """Identifies the bead to work on. `on_event` receives each event of the run's log."""

    ref: str
    context: str | None = None
    rig: str | None = None
    adapter_selection: AdapterSelection = AdapterSelection()
    on_event: Callable[[RunEvent], None] = lambda _: None


class _ResultOverrides(TypedDict, total=False):
    """The fields of `RunResult` that an operation determines instead of the run's state."""

    status: str
    reason: str
    hint: str
    gates: list[GateResult]
    error: RunError


async def advance_run(host: Host, request: RunRequest, goal: Goal, *, start_if_missing: bool = False) -> RunResult:
    """Start or continue a run until `goal`. The goal `review` starts a run only with `start_if_missing`."""

    async def advance(job: Job) -> None:
        run = job.run
        if run.state.is_complete and run.bead["status"] == "closed":
            return
        if not run.exists and goal == "review" and not start_if_missing:
            require_leaf(job.host, run.bead)
            message = f"{run.id} has no change to review."
            raise CommandStoppedError(STATUS_HUMAN_REQUIRED, message, f"Run `ab relay run {run.id}`.")
        job.move_superseded_worktree()
        if run.state.is_complete or not run.exists:
            if job.worktree.exists:
                message = f"An earlier run's worktree is still at {job.worktree.path}."
                hint = "Run `ab relay cleanup`, or else keep what you need and `git worktree remove` it."
                raise CommandStoppedError(STATUS_HUMAN_REQUIRED, message, hint)
            start_run(job, goal)
        await drive_run(job, goal)

    return await _run_operation(host, request, advance, needs_run=False)


async def resume_run(host: Host, request: RunRequest) -> RunResult:
    """Continue towards the last goal. A run that asked a question or reached its correction limit tries again."""

    async def resume(job: Job) -> None:
        run = job.run
        if not run.exists:
            if run.bead.get("assignee") != run.actor:
                require_leaf(job.host, run.bead)
                raise build_no_run_error(run.id)
            job.move_superseded_worktree()
            start_run(job, "run")  # the process was killed between the claim and the first checkpoint
        if run.state.waiting and run.state.waiting_for in ("question", "correction"):
            run.save_checkpoint("resumed", phase=run.state.waiting.next_phase, waiting=None, correction_counts={})
        if not run.state.is_complete:
            await drive_run(job, run.state.goal)

    return await _run_operation(host, request, resume, needs_run=False)


async def revise_run(host: Host, request: RunRequest, feedback: str, *, continue_run: bool = True) -> RunResult:
    """Give the user's `feedback` to the planner or the coder, and with `continue_run` continue the run."""
    if not feedback.strip():
        raise UsageError("The feedback is empty.", "Say what should change.")

    async def revise(job: Job) -> None:
        state = job.state
        if state.is_complete:
            message = f"The run of {job.run.id} is over."
            raise CommandStoppedError(STATUS_HUMAN_REQUIRED, message, "File a new bead for the change.")
        is_about_plan = state.phase in (PHASE_PLANNING, PHASE_AWAITING_APPROVAL) or (
            state.waiting is not None and state.waiting.next_phase == PHASE_PLANNING
        )
        correction: Correction = {"cause": "person", "text": truncate_text(feedback, MAX_CORRECTION_BYTES)}
        if state.waiting and state.waiting.kind == "question":
            correction["you_asked"] = state.waiting.text
        job.run.save_checkpoint(
            "revised",
            phase=PHASE_PLANNING if is_about_plan else PHASE_IMPLEMENTING,
            pending_correction=correction,
            is_coded=False,
            waiting=None,
            correction_counts={},
            revision=state.revision + 1,
        )
        if continue_run:
            await drive_run(job, "run" if state.goal == "plan" and not is_about_plan else state.goal)

    return await _run_operation(host, request, revise)


async def approve_run(host: Host, request: RunRequest) -> RunResult:
    """Approve the plan, or the human-only gates. No agent is started."""
    CallerSession(host).require_human("approve")

    async def approve(job: Job) -> None:
        run = job.run
        state = job.state
        if state.phase == PHASE_AWAITING_APPROVAL:
            if state.spec_hash != job.policy.spec_hash:
                message = "The bead was edited after its plan was made."
                raise CommandStoppedError(STATUS_HUMAN_REQUIRED, message, f"Run `ab relay plan {run.id}`.")
            run.add_comment(PLAN_APPROVAL_KIND, specHash=state.spec_hash)
            goal = "run" if state.goal == "plan" else state.goal
            run.save_checkpoint("plan approved", phase=PHASE_IMPLEMENTING, goal=goal)
        elif state.waiting and state.waiting_for == "gates":
            tree = job.git.resolve_tree(state.tip_commit)
            approved = [approval for approval in state.approved_gates if approval[0] == tree]
            approved += [[tree, gate["name"]] for gate in state.gates if gate["status"] == "needs-person"]
            run.save_checkpoint("gates approved", phase=state.waiting.next_phase, waiting=None, approved_gates=approved)
        else:
            raise UsageError(f"{run.id} waits for no approval.", f"See `ab relay status {run.id}`.")

    return await _run_operation(host, request, approve)


async def merge_run(host: Host, request: RunRequest, commit: str) -> RunResult:
    """Merge the change, if `commit` is still the one that was reviewed, and close the bead."""
    CallerSession(host).require_human("merge")
    commit_prefix = commit.strip().lower()
    if not re.fullmatch("[0-9a-f]{7,64}", commit_prefix):
        raise UsageError(f"`{commit[:80]}` is not a commit's id.", "Give 7 or more of its digits, as in `ab brief`.")

    async def merge(job: Job) -> None:
        if not job.state.landed_commit:
            landed_commit = await merge_reviewed_change(job, commit_prefix)
            RunRepository(job.host, job.run.rig).record_landing(job.run, landed_commit)

    return await _run_operation(host, request, merge)


async def run_gates(host: Host, request: RunRequest, gate_name: str | None = None) -> RunResult:
    """Run the gates, or the gate or group `gate_name`, on the worktree as it is. The run's state does not change."""

    async def check(job: Job) -> _ResultOverrides:
        await job.prepare_worktree()
        results = await _run_selected_gates(job, gate_name)
        failed = [result for result in results if result["status"] != "passed"]
        if not failed:
            return {"status": STATUS_SUCCESS, "reason": "The gates pass.", "hint": "", "gates": results}
        is_broken = any(result["status"] == "cannot-run" for result in failed)
        return {
            "status": STATUS_MISCONFIGURED if is_broken else STATUS_HUMAN_REQUIRED,
            "reason": f"These did not pass: {gate_runner.format_gate_names(failed)}.",
            "hint": "",
            "gates": results,
        }

    return await _run_operation(host, request, check, needs_lease=False)


async def clean_up_run(host: Host, request: RunRequest) -> RunResult:
    """Remove the worktree and branch of a run that landed or changed nothing. Other work is never removed."""

    async def clean_up(job: Job) -> _ResultOverrides:
        run = job.run
        state = job.state
        repository = RunRepository(job.host, run.rig)
        branch_tip = job.git.resolve_commit(state.branch_ref)
        _require_no_unlanded_work(job, branch_tip)
        repository.release_run(run)
        if job.worktree.exists:
            job.worktree.remove()
        if branch_tip:
            job.git.run("branch", "-D", state.branch)  # git refuses if the user has the branch checked out
        if not state.is_complete:
            if run.bead["status"] == "in_progress" and run.bead.get("assignee") == run.actor:
                run.update_bead(run.id, Change({"status": "open", "assignee": None}))
            run.save_checkpoint("given up", phase=PHASE_COMPLETE, waiting=None)
        shutil.rmtree(os.path.join(run.directory, "homes"), ignore_errors=True)
        repository.remove_run(run)
        return {"reason": "Its worktree and branch are removed.", "hint": ""}

    return await _run_operation(host, request, clean_up, needs_lease=False)


async def _run_selected_gates(job: Job, gate_name: str | None) -> list[GateResult]:
    tree = job.worktree.stage_changes()
    if gate_name is None:
        results = await gate_runner.run_plugin_gates(job, tree, job.state.summary)
        gates = job.get_effective_policy(tree).get_stage_gates("implementation")
        return results + await gate_runner.run_command_gates(job, gates, tree)
    groups = job.project.adapter.gates.groups
    gates_by_name = {gate.name: [gate] for group in groups.values() for gate in group} | groups
    if gate_name in gates_by_name:
        return await gate_runner.run_command_gates(job, gates_by_name[gate_name], tree)
    results = await gate_runner.run_plugin_gates(job, tree, job.state.summary)
    if gate_name == "full":
        return results + await gate_runner.run_command_gates(job, job.policy.get_stage_gates("full"), tree)
    if selected_results := [result for result in results if result["name"] == gate_name]:
        return selected_results
    names = [*gates_by_name, "full", *(result["name"] for result in results)]
    hint = suggest_spelling(gate_name, names) or f"There are: {', '.join(names)}."
    raise CommandStoppedError(STATUS_MISCONFIGURED, f"There is no gate `{gate_name}`.", hint)


def _require_no_unlanded_work(job: Job, branch_tip: str | None) -> None:
    state = job.state
    job.require_run_branch()
    if job.worktree.exists and job.worktree.is_dirty():
        message = f"{job.run.worktree} has uncommitted work."
        raise CommandStoppedError(STATUS_HUMAN_REQUIRED, message, "Commit it, or discard it yourself.")
    has_landed = state.landed_commit and branch_tip == state.landed_head
    if branch_tip and not has_landed and list_changed_paths(job.git, state.base_commit, branch_tip):
        hint = f"Merge it, or give it up: `git worktree remove {job.run.worktree}; git branch -D {state.branch}`."
        raise CommandStoppedError(
            STATUS_HUMAN_REQUIRED, f"The branch {state.branch} has work that has not landed.", hint
        )


async def _run_operation(
    host: Host,
    request: RunRequest,
    operation: Callable[[Job], Awaitable[_ResultOverrides | None]],
    *,
    needs_run: bool = True,
    needs_lease: bool = True,
) -> RunResult:
    """Open the run, close its bead if it was merged, await `operation`, and turn a stop into a result."""
    location = locate_bead(host, request.ref, Caller(None, request.context, request.rig))
    project = load_project(host, location.rig, request.adapter_selection)
    repository = RunRepository(host, location.rig)
    with repository.open_run(location.id, project.local_config.worktree_root, shared_lease=needs_lease) as run:
        run.on_event = request.on_event
        overrides: _ResultOverrides
        try:
            job = Job(run, project)
            if needs_run and not run.exists:
                raise build_no_run_error(run.id)
            repository.close_open_run_if_merged(run)
            returned = await run_with_lease_monitor(run, partial(operation, job))
            overrides = returned or {}
        except* CommandStoppedError as group:
            error = cast("CommandStoppedError", unwrap_exception_group(group))
            details = cast("RunError", error.as_json()["error"])
            overrides = {"status": error.code, "reason": error.message, "hint": error.hint, "error": details}
            run.log_event({"event": "error", "text": error.message})
        description = describe_run(run.as_stored_run(), is_closed=run.bead["status"] == "closed")
        result: RunResult = {**description, **overrides, "notes": run.notes}
        if not run.exists:
            result["phase"] = None
        return result
