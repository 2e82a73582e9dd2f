"""The mail requests that ask the user to approve raised beads."""

from collections.abc import Sequence
from typing import Literal

from allbeads.errors import NotFoundError
from allbeads.host import Host
from allbeads.model import Ref, Rig
from allbeads.records import BeadRecord
from allbeads_boss.api import RIG_LABEL_PREFIX, apply_approval_decision, list_edges
from allbeads_postmaster.api import (
    HUMAN_ADDRESS,
    CallerSession,
    MailStorePool,
    decide_request,
    get_thread,
    list_requests,
    send_message,
)
from allbeads_sheriff_phases.flow.digest import get_label_values
from allbeads_sheriff_phases.flow.steps import SHERIFF_AUTHOR

type ApprovalAction = Literal["asked", "approved", "denied"]

_THREAD_PREFIX = "scope:"


def process_approval_requests(host: Host, boss: Rig, beads: Sequence[BeadRecord]) -> dict[str, ApprovalAction]:
    """Send one request for each of `beads`, and apply the user's responses. Return what was done, by bead id."""
    session = CallerSession(host)
    sender = f"{SHERIFF_AUTHOR}@{boss.full_name}"
    actions: dict[str, ApprovalAction] = {}
    with MailStorePool(host) as stores:
        for bead in beads:
            thread = _THREAD_PREFIX + bead["id"]
            try:
                messages = stores.run(get_thread(session, agent=sender, message=thread))
            except NotFoundError:
                subject, body = _format_request(boss, bead)
                request = send_message(
                    session, agent=sender, to=[HUMAN_ADDRESS], type="REQUEST", subject=subject, body=body, thread=thread
                )
                stores.run(request)
                actions[bead["id"]] = "asked"
                continue
            responses = [
                message for message in messages if message["type"] == "RESPONSE" and message["from"] == HUMAN_ADDRESS
            ]
            if responses and responses[0].get("decision") in ("approved", "denied"):
                is_approved = responses[0]["decision"] == "approved"
                uri = Ref(boss.full_name, bead["id"]).display_form
                apply_approval_decision(host, uri, approve=is_approved, reason=responses[0]["body"])
                actions[bead["id"]] = "approved" if is_approved else "denied"
    return actions


def close_obsolete_requests(host: Host, boss: Rig, pending_beads: Sequence[BeadRecord]) -> None:
    """Close the requests for beads that a teammate or `ab boss approve` has already decided."""
    session = CallerSession(host)
    if not session.can_act_as_human:
        return
    pending_threads = {_THREAD_PREFIX + bead["id"] for bead in pending_beads}
    with MailStorePool(host) as stores:
        for request in stores.run(list_requests(session)):
            is_from_sheriff = request["context"] == boss.context and request["from"] == f"{SHERIFF_AUTHOR}@{boss.name}"
            thread = request["thread"]
            if is_from_sheriff and thread.startswith(_THREAD_PREFIX) and thread not in pending_threads:
                text = "It was settled elsewhere."
                stores.run(decide_request(session, message=request["ref"], decision="answered", text=text))


def _format_request(boss: Rig, bead: BeadRecord) -> tuple[str, str]:
    """Return the subject and body."""
    rig_names = ", ".join(get_label_values(bead, RIG_LABEL_PREFIX))
    edge_lines = [
        f"{edge_type}: {Ref(target.rig or boss.name, target.id).display_form}" for edge_type, target in list_edges(bead)
    ]
    description = str(bead.get("description") or "")[:4000]
    body = "\n".join([Ref(boss.name, bead["id"]).display_form, *edge_lines, "", description])
    return f"New work for {rig_names[:200]}: {bead['title']}", body.strip()
