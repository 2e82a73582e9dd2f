"""Pauses, resumes and kills workers from the dashboard. Each action returns the text of a notification."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from allbeads.host import Host
from allbeads_swarm.operations.control import halt_selected_workers, list_result_notes, resume_selected_workers
from allbeads_swarm.operations.status import WorkerSelector
from allbeads_swarm.records import ControlResult
from allbeads_swarm.workers.model import (
    HALTABLE_STATES,
    HALTED_STATES,
    RESTARTABLE_STATES,
    STATE_DEAD,
    STATE_KILLED,
    STATE_PAUSED,
)
from allbeads_views.api import Confirm, Pane

ACTION_STATES = frozendict(
    pause=(*HALTABLE_STATES[STATE_PAUSED], STATE_DEAD),
    resume=(*HALTED_STATES, *RESTARTABLE_STATES, STATE_DEAD),
    kill=(*HALTABLE_STATES[STATE_KILLED], STATE_DEAD),
)
"""The worker states in which each action is offered."""

_MAX_LISTED_IDS = 3


def pause_workers(selectors: Sequence[WorkerSelector], host: Host) -> str:
    """Pause the selected workers."""
    return _summarize_results("Paused", [halt_selected_workers(host, selector, STATE_PAUSED) for selector in selectors])


def resume_workers(selectors: Sequence[WorkerSelector], host: Host) -> str:
    """Resume the selected workers."""
    return _summarize_results("Resumed", [resume_selected_workers(host, selector) for selector in selectors])


def confirm_kill(pane: Pane[Any], selector: WorkerSelector) -> None:
    """Kill one bead's worker after the user confirms it."""
    question = f"Kill the worker of {selector.ref} in {selector.context}/{selector.rig}?"
    pane.app.push_screen(
        Confirm(question, "It ends at once. Its work is kept, and it can be resumed.", verb="Kill"),
        lambda is_confirmed: pane.act(partial(_kill_worker, selector), str) if is_confirmed else None,
    )


def _kill_worker(selector: WorkerSelector, host: Host) -> str:
    return _summarize_results("Killed", [halt_selected_workers(host, selector, STATE_KILLED)])


def _summarize_results(verb: str, results: Sequence[ControlResult]) -> str:
    bead_ids = [worker["id"] for result in results for worker in result["workers"]]
    if not bead_ids:
        summary = "No worker was changed."
    elif len(bead_ids) <= _MAX_LISTED_IDS:
        summary = f"{verb} {', '.join(bead_ids)}."
    else:
        summary = f"{verb} {len(bead_ids)} workers."
    return " ".join([summary, *(note for result in results for note in list_result_notes(result))])
