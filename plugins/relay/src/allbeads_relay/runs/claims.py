"""Claims a bead for a run. Only a ready leaf can be claimed."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

from allbeads.errors import HeldError, NotFoundError
from allbeads.host import Host
from allbeads.model import INACTIVE_STATUSES, PARENT_CHILD
from allbeads.protocols.writing import Author, Change
from allbeads_agents.api import STATUS_HUMAN_REQUIRED, CommandStoppedError
from allbeads_federation.api import get_bead, open_store
lazy from allbeads_federation.api import BeadDetail
lazy from allbeads_relay.runs.run import Run

_MAX_LEAVES = 50
_MAX_VISITED_BEADS = 500


def claim_bead(run: Run) -> None:
    """Claim the run's bead. Do nothing if the run has it, so that children and edges added later do not stop it."""
    if _is_claimed_by(run.bead, [run.actor]):
        return
    require_claimable(run.host, run.bead, run.actor, run.former_actors)
    if _is_claimed_by(run.bead, run.former_actors):
        change = Change({"assignee": run.actor}, expected={"assignee": run.bead["assignee"]})
    else:
        change = Change(claim="repeatable")
    with open_store(run.host, run.rig).writing(Author(run.actor, is_chosen=True)) as writer:
        writer.update(run.id, change)
    run.bead["status"] = "in_progress"
    run.bead["assignee"] = run.actor


def require_claimable(host: Host, bead: BeadDetail, actor: str, former_actors: Collection[str] = ()) -> None:
    """Raise unless `actor` may claim `bead`. `former_actors` are those of machines that have lost its lease."""
    if _is_claimed_by(bead, [actor, *former_actors]):
        return
    bead_id = bead["id"]
    require_leaf(host, bead)
    if bead["status"] in ("in_progress", "hooked"):
        hint = f"If they have stopped, release it with `ab update {bead_id} -s open -a ''`."
        raise HeldError(f"{bead_id} is already claimed by {bead.get('assignee') or 'someone'}.", hint)
    if bead["state"] != "ready":
        blockers = bead.get("blocked_by")
        cause = f"waits for {', '.join(blockers)}" if blockers else f"is {bead['state']}, not ready"
        raise CommandStoppedError(STATUS_HUMAN_REQUIRED, f"{bead_id} {cause}.", f"See `ab why {bead_id}`.")
    if "needs-approval" in bead.get("labels", ()):
        message = f"{bead_id} is new scope that nobody has approved."
        raise CommandStoppedError(STATUS_HUMAN_REQUIRED, message, f"Run `ab boss approve {bead_id}`.")


def require_leaf(host: Host, bead: BeadDetail) -> None:
    """Raise CommandStoppedError, which lists the runnable descendants, if `bead` has children or is an epic."""
    bead_id = bead["id"]
    if _has_children(bead):
        leaves = list(islice(_iter_open_leaves(host, bead, set()), _MAX_LEAVES))
        hint = f"Run one of: {', '.join(leaves[:10])}." if leaves else "No open leaf is left under it, so close it."
        message = f"{bead_id} has children, and only a leaf can be run."
        raise CommandStoppedError(STATUS_HUMAN_REQUIRED, message, hint, leaves=leaves)
    if bead["issue_type"] == "epic":
        hint = f"Give it a task with `ab create TITLE --parent {bead_id}`, and run that."
        message = f"{bead_id} is an epic, and only a leaf can be run."
        raise CommandStoppedError(STATUS_HUMAN_REQUIRED, message, hint, leaves=[])


def list_open_children(bead: BeadDetail) -> list[str]:
    """Return the URIs of the children of `bead` that are neither closed nor deleted."""
    return [
        dependent["uri"]
        for dependent in bead["dependents"]
        if dependent["dependency_type"] == PARENT_CHILD and dependent["status"] not in INACTIVE_STATUSES
    ]


def _has_children(bead: BeadDetail) -> bool:
    return any(dependent["dependency_type"] == PARENT_CHILD for dependent in bead["dependents"])


def _is_claimed_by(bead: BeadDetail, actors: Collection[str]) -> bool:
    return bead["status"] == "in_progress" and bead.get("assignee") in actors


def _iter_open_leaves(host: Host, bead: BeadDetail, visited: set[str]) -> Iterator[str]:
    for uri in list_open_children(bead):
        if uri in visited or len(visited) >= _MAX_VISITED_BEADS:
            continue
        visited.add(uri)
        with suppress(NotFoundError):  # the child is in a context that the caller cannot see
            child = get_bead(host, uri)
            if _has_children(child):
                yield from _iter_open_leaves(host, child, visited)
            elif child["issue_type"] != "epic":
                yield uri
