"""Applies a decision's action without a shell, and reads the diff that a decision is about."""

import json
from functools import partial
from typing import assert_never

from allbeads.concurrency import run_trio
from allbeads.daemons import start_background_process
from allbeads.errors import AbError, UsageError
from allbeads.host import Host
from allbeads.process import get_allbeads_command
from allbeads_boss.api import resolve_approval
from allbeads_federation.api import Fleet
from allbeads_postmaster.api import CallerSession, decide_request, run_operation
from allbeads_relay.api import (
    HardenedGit,
    RunRepository,
    RunRequest,
    RunResult,
    approve_run,
    build_review_diff,
    merge_run,
    revise_run,
)
from allbeads_swarm.brief.model import Decision, Step
from allbeads_swarm.operations.budgets import set_limits
from allbeads_swarm.operations.control import (
    answer_worker,
    halt_selected_workers,
    list_result_notes,
    resume_selected_workers,
)
from allbeads_swarm.operations.status import WorkerSelector
from allbeads_swarm.workers.model import STATE_STOPPED

_EARLY_FAILURE_TIMEOUT = 2


def get_action_steps(decision: Decision, action: str) -> list[Step]:
    """Return the steps of one of the decision's `actions`."""
    return [Step.from_record(record) for record in decision["actions"][action]]


def action_requires_text(decision: Decision, action: str) -> bool:
    """Return whether the action needs an answer or feedback from the user."""
    return any(step.requires_text for step in get_action_steps(decision, action))


def apply_decision_action(host: Host, decision: Decision, action: str, text: str = "") -> list[str]:
    """Run the steps of `action`, and return their notes for the user.

    Raises:
        AbError: A run has changed since the decision was built, or a step failed.
    """
    CallerSession(host).require_human("settle a decision")
    if action_requires_text(decision, action) and not text.strip():
        raise UsageError("The text is empty.", "Enter your answer or feedback.")
    for displayed in decision["runs"]:
        rig = Fleet(host).resolve_rig(displayed["rig"], decision["context"])
        run = RunRepository(host, rig).find_run(displayed["id"])
        if run is None or run.state.checkpoint_number != displayed["checkpoint"]:
            raise AbError(f"The run of {displayed['id']} has changed since this was shown.", "Review it again.")
    notes = []
    for step in get_action_steps(decision, action):
        notes += _run_step(host, step, text)
        host.reload()  # A step that resumes a worker must see the limit that the previous step raised.
    return notes


def get_decision_diff(host: Host, decision: Decision) -> str:
    """Return the diff of the exact commit that a merge would take. It is empty unless there is one such commit."""
    if len(decision["runs"]) != 1:
        return ""
    [run] = decision["runs"]
    if not (commit := run["commit"]):
        return ""
    rig = Fleet(host).resolve_rig(run["rig"], decision["context"])
    git = HardenedGit(host, rig)
    if not git.resolve_commit(commit):
        raise AbError(f"The commit {commit[:12]} is not in {rig.path}.", "Fetch the run's branch.")
    return build_review_diff(git, run["base"], commit)


def _run_step(host: Host, step: Step, text: str) -> list[str]:
    options = {name.replace("-", "_"): str(value) for name, value in step.options}
    request = RunRequest(step.ref)
    selector = WorkerSelector(step.ref or None, options.get("context"), options.get("rig"))
    match step.command:
        case "relay merge":
            return _check_run_result(run_trio(partial(merge_run, host, request, options["commit"])))
        case "relay approve":
            return _check_run_result(run_trio(partial(approve_run, host, request)))
        case "relay revise":
            _check_run_result(run_trio(partial(revise_run, host, request, text, continue_run=False)))
            _start_in_background(host, Step("relay resume", step.ref).arguments)
        case "relay resume" | "swarm patrol" | "boss plan":
            _start_in_background(host, step.arguments)
        case "boss revise":
            _start_in_background(host, [*step.arguments, "--", text])
        case "swarm answer":
            return list_result_notes(answer_worker(host, selector, text))
        case "swarm resume":
            return list_result_notes(resume_selected_workers(host, selector))
        case "swarm stop":
            return list_result_notes(halt_selected_workers(host, selector, STATE_STOPPED))
        case "swarm budget":
            limits = {name: int(value) for name, value in options.items() if name != "context"}
            set_limits(host, limits, ref=selector.ref, context=selector.context)
        case "mail approve":
            return [run_operation(host, decide_request, message=step.ref, decision="approved")["body"]]
        case "mail deny":
            run_operation(host, decide_request, message=step.ref, decision="denied", text=text)
        case "mail answer":
            run_operation(host, decide_request, message=step.ref, decision="answered", text=text)
        case "boss approve":
            resolve_approval(host, step.ref, approve="deny" not in options, reason=text, plan_id=options.get("plan"))
        case _:
            assert_never(step.command)
    return []


def _check_run_result(result: RunResult) -> list[str]:
    """Raise the result's error, or else return its notes."""
    if "error" in result:
        raise AbError(result["reason"], result["hint"])
    return list(result["notes"])


def _start_in_background(host: Host, arguments: list[str]) -> None:
    """Start a command that runs agents, and so outlives the caller. A later failure appears in the next brief."""
    argv = [*get_allbeads_command(), "--json", *arguments]
    result = start_background_process(argv, env=host.env, cwd=host.cwd, wait=_EARLY_FAILURE_TIMEOUT)
    if result and result.code and (error := json.loads(result.out or "{}").get("error")):
        raise AbError(error["message"], error["hint"])
