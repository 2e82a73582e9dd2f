"""What the relay commands return: the result of a run, and the events of its log."""

import os
from typing import NamedTuple, NotRequired, TypedDict, final

from allbeads.model import Ref
from allbeads.records import AgentEvent
from allbeads_agents.api import STATUS_HUMAN_REQUIRED, STATUS_SUCCESS, STATUS_UNRECOVERABLE, CommandStoppedError
from allbeads_relay.runs.checkpoint_cache import StoredRun
from allbeads_relay.runs.state import (
    PHASE_AWAITING_APPROVAL,
    PHASE_IMPLEMENTING,
    PHASE_REVIEWING,
    GateResult,
    Review,
    RunState,
)


class RunEvent(AgentEvent, total=False):
    """A line of a run's log, which always has `at`. The relay adds the events checkpoint, progress, note and error."""

    id: str
    """The bead's id, added by a reader that interleaves several logs."""


class RunError(TypedDict):
    """The error that stopped a command, with those of its details that callers act on."""

    code: str
    message: str
    hint: str
    leaves: NotRequired[list[str]]
    providers: NotRequired[dict[str, str]]
    resets_at: NotRequired[float | None]
    over_budget: NotRequired[bool]


@final
class RunResult(TypedDict):
    """A run, as `ab relay --json` prints it."""

    status: str
    phase: str | None
    branch: str | None
    worktree: str | None
    id: str
    title: str
    rig: str
    context: str
    uri: str
    reason: str
    hint: str
    waiting_for: str | None
    commit: str | None
    updated_at: str | None
    summary: str
    plan: str
    provider: str | None
    gates: list[GateResult]
    reviews: list[Review]
    delivery: str | None
    landed: str | None
    error: NotRequired[RunError]
    notes: NotRequired[list[str]]
    running: NotRequired[bool]
    run_status: NotRequired[str]
    """For `ab relay status REF`, where `status` is that of the query."""


@final
class RunList(TypedDict):
    """The result of `ab relay status` without a REF."""

    status: str
    runs: list[RunResult]


class _Explanation(NamedTuple):
    status: str
    reason: str
    hint: str


def describe_run(run: StoredRun, *, is_closed: bool = False) -> RunResult:
    """Return the result for `run`. If its bead `is_closed`, it no longer waits for anything."""
    state = run.state
    explanation = _explain_state(run.id, state, is_closed)
    return {
        "status": explanation.status,
        "phase": state.phase,
        "branch": state.branch or None,
        "worktree": run.worktree if os.path.isdir(run.worktree) else None,
        "id": run.id,
        "title": run.title,
        "rig": run.rig.name,
        "context": run.rig.context,
        "uri": Ref(run.rig.name, run.id).display_form,
        "reason": explanation.reason,
        "hint": explanation.hint,
        "waiting_for": None if is_closed else state.waiting_for,
        "commit": state.head,
        "updated_at": state.updated_at,
        "summary": state.summary,
        "plan": state.plan,
        "provider": state.provider,
        "gates": list(state.gates),
        "reviews": list(state.reviews),
        "delivery": state.delivery,
        "landed": state.landed_commit,
    }


def build_no_run_error(bead_id: str) -> CommandStoppedError:
    """Return the error for a command that needs an existing run."""
    hint = f"Start one with `ab relay run {bead_id}`."
    return CommandStoppedError(STATUS_UNRECOVERABLE, f"{bead_id} has no run.", hint)


def _explain_state(bead_id: str, state: RunState, is_closed: bool) -> _Explanation:
    revise_command = f'`ab relay revise {bead_id} "TEXT"`'
    if state.is_complete and state.landed_commit:
        return _Explanation(STATUS_SUCCESS, "It has landed.", f"`ab relay cleanup {bead_id}` removes the worktree.")
    if state.is_complete:
        return _Explanation(STATUS_SUCCESS, "It was given up.", "")
    if is_closed:
        reason = f"Its bead is closed, though its change was not seen in `{state.base_branch}`."
        hint = f"Its work is kept. See `ab relay cleanup {bead_id}`, or `ab reopen {bead_id}` to continue."
        return _Explanation(STATUS_SUCCESS, reason, hint)
    if state.phase == PHASE_AWAITING_APPROVAL:
        hint = f"Run `ab relay approve {bead_id}`, or {revise_command}."
        return _Explanation(STATUS_HUMAN_REQUIRED, "The plan needs your approval.", hint)
    if state.waiting and state.waiting_for:
        status = STATUS_HUMAN_REQUIRED
        if state.awaits_merge:
            hint = f"The bead closes once it has landed. For changes, run {revise_command}."
            if state.delivery and not state.needs_manual_check:
                status = STATUS_SUCCESS
        elif state.waiting_for == "gates":
            hint = f"If it is fine, run `ab relay approve {bead_id}`; if not, {revise_command}."
        else:
            hint = f"Answer with {revise_command}, or try again with `ab relay resume {bead_id}`."
        return _Explanation(status, state.waiting.text, hint)
    if state.phase == PHASE_REVIEWING:
        return _Explanation(STATUS_SUCCESS, "The gates have passed.", f"Next: `ab relay review {bead_id}`.")
    if state.phase == PHASE_IMPLEMENTING and state.provider is None:
        return _Explanation(STATUS_SUCCESS, "It is ready for the coder.", f"Next: `ab relay run {bead_id}`.")
    return _Explanation(STATUS_SUCCESS, "It is in progress.", f"If it was stopped, run `ab relay resume {bead_id}`.")
