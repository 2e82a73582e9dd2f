"""Detects that a run's change has reached the base branch, and closes its bead. `RunRepository` applies both."""

from contextlib import suppress

from allbeads.errors import AbError
from allbeads.model import PARENT_CHILD
from allbeads_relay.git.changes import list_changed_paths
from allbeads_relay.git.runner import HardenedGit
from allbeads_relay.runs.checkpoints import read_run_state
from allbeads_relay.runs.state import PHASE_COMPLETE, RunState
lazy from allbeads.protocols.writing import Author, Change
lazy from allbeads_federation.api import BeadDetail, get_bead, open_store
lazy from allbeads_relay.runs.claims import list_open_children
lazy from allbeads_relay.runs.run import Run
lazy from allbeads_relay.runs.shared_lease import publish_run_end

_MAX_CANDIDATE_COMMITS = 100
_MAX_PATHSPECS = 1000


def build_commit_trailer(state: RunState, bead_id: str) -> str:
    """Return the trailer that identifies one revision of one run. It usually survives a squash."""
    return f"Bead: {bead_id} ({state.branch[-8:]}.{state.revision})"


def find_landed_commit(git: HardenedGit, state: RunState, bead_id: str) -> str | None:
    """Return the commit of the base branch that contains the run's change, by merge, squash or rebase."""
    base_tip = git.resolve_base_tip(state.base_branch, fetch=False)
    if state.head is None or base_tip == state.base_commit:
        return None
    head = git.resolve_commit(state.branch_ref) or git.resolve_commit(state.head)
    if head is None or not (paths := list_changed_paths(git, state.base_commit, head)):
        return None
    if git.is_ancestor(head, base_tip):
        return head
    revision_range = f"{state.base_commit}..{base_tip}"
    arguments = "\n".join([revision_range, "--", *paths[:_MAX_PATHSPECS]]).encode(errors="replace")
    for commit in git.get_output("rev-list", "--reverse", "--stdin", stdin=arguments).split()[:_MAX_CANDIDATE_COMMITS]:
        if git.compute_merge_tree(commit, head) == (git.resolve_tree(commit), []):
            return commit
    if state.awaits_merge and head == state.head:
        # The user may have edited the change while merging it.
        trailer = build_commit_trailer(state, bead_id)
        return git.get_output("rev-list", "-1", "-F", f"--grep={trailer}", revision_range) or None
    return None


def close_landed_run(run: Run, commit: str) -> None:
    """Complete a run that landed as `commit`, and close its bead unless that has open children."""
    if run.state.is_complete:
        return
    reason = _build_close_reason(run.state, commit)
    is_closed = run.bead["status"] == "closed"
    children = [] if is_closed else list_open_children(run.bead)
    if children:
        note = f"It has landed, but stays open for its children: {', '.join(children[:10])}."
        run.notes.append(note)
        with open_store(run.host, run.rig).writing(Author(run.actor)) as writer:
            writer.comment(run.id, f"{reason}\n\n{note}")
            writer.update(run.id, Change({"status": "open", "assignee": None}))
    else:
        if not is_closed:
            _close_bead(run, run.id, reason)
        _close_landed_parents(run, run.bead)
    run.save_checkpoint(
        "landed",
        phase=PHASE_COMPLETE,
        landed_commit=commit,
        landed_head=HardenedGit(run.host, run.rig).resolve_commit(run.state.branch_ref),
        waiting=None,
        has_open_children=bool(children),
    )
    with suppress(AbError):  # the lease stays marked as delivered, and the clean-up publishes the landing again
        publish_run_end(run)


def _build_close_reason(state: RunState, commit: str) -> str:
    reason = f"Landed in {state.base_branch} as {commit[:12]}. {state.summary}".strip()
    if state.delivery and state.delivery.startswith(("https://", "http://")):
        return f"{reason}\n\nPull request: {state.delivery}"
    return reason


def _close_bead(run: Run, bead_id: str, reason: str) -> None:
    run.update_bead(bead_id, Change({"status": "closed", "close_reason": reason}, force=True))


def _close_landed_parents(run: Run, bead: BeadDetail) -> None:
    """Close the ancestors in the same rig that have landed and stayed open only for their children."""
    for edge in bead["dependencies"]:
        if (edge["type"], edge.get("rig"), edge.get("status")) != (PARENT_CHILD, run.rig.name, "open"):
            continue
        parent = get_bead(run.host, edge["uri"])
        state = read_run_state(parent)
        if state and state.landed_commit and state.has_open_children and not list_open_children(parent):
            _close_bead(run, parent["id"], _build_close_reason(state, state.landed_commit))
            _close_landed_parents(run, parent)
