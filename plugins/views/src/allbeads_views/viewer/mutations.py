"""The changes that the page can request."""

from contextlib import suppress
from typing import TypedDict

from allbeads.errors import AbError, NotFoundError
from allbeads.host import Host
from allbeads_federation.api import Caller, Fleet, add_edge, create_bead, locate_bead, remove_edge
from allbeads_views.board.status_change import change_status


class MutationResponse(TypedDict):
    """A confirmation for the user."""

    message: str


class CreateResponse(MutationResponse):
    """A confirmation, with the URI of the new bead."""

    uri: str


class RemoveEdgeResponse(MutationResponse):
    """A confirmation, with the arguments that would restore the edge."""

    edge_type: str
    stored_target: str


def handle_create(
    host: Host,
    *,
    title: str,
    rig: str,
    issue_type: str = "task",
    priority: int = 2,
    description: str = "",
    parent: str | None = None,
) -> CreateResponse:
    """Create a bead in `rig`."""
    fields = {"title": title, "issue_type": issue_type, "priority": priority, "description": description}
    bead = create_bead(host, fields, parent=parent, caller=Caller(rig=rig))
    return CreateResponse(uri=bead["uri"], message=f"Created {bead['id']} in {bead['context']}/{bead['rig']}.")


def handle_set_status(host: Host, *, ref: str, status: str, force: bool = False) -> MutationResponse:
    """Set the status of the bead `ref`."""
    try:
        return MutationResponse(message=change_status(host, ref, status, force=force))
    except AbError as error:
        if error.details.get("can_force"):
            error.hint = ""  # the hint names a command-line flag, whereas the page shows a button
        raise


def handle_add_edge(host: Host, *, ref: str, target: str, edge_type: str = "blocks") -> MutationResponse:
    """Make `ref` depend on `target`. A bare id is looked up in the rig of `ref` first, not in the server's."""
    caller = Caller(rig=locate_bead(host, ref, Caller()).rig.full_name)
    if ":" not in target:
        with suppress(NotFoundError):
            target = Fleet(host).format_uri(*locate_bead(host, target, caller))
    edge = add_edge(host, ref, target, edge_type)
    relation = "waits for" if edge["type"] == "blocks" else f"has a {edge['type']} edge to"
    message = f"{edge['issue_id']} {'now' if edge['status'] == 'added' else 'already'} {relation} {edge['to']}."
    if edge["private"]:
        message += " The edge joins two contexts, so only this machine has it."
    return MutationResponse(message=message)


def handle_remove_edge(host: Host, *, ref: str, target: str) -> RemoveEdgeResponse:
    """Remove the edge from `ref` to `target`."""
    edge = remove_edge(host, ref, target)
    message = f"Removed the edge from {edge['issue_id']} to {edge['to']}."
    return RemoveEdgeResponse(message=message, edge_type=edge["type"], stored_target=edge["depends_on_id"])
