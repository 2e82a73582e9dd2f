"""Requests to the user, and the user's decisions on them."""

from allbeads.errors import AbError, UsageError
from allbeads.hooks import GROUPS
from allbeads.host import Host
from allbeads_postmaster.caller_session import HUMAN_ADDRESS, CallerSession
from allbeads_postmaster.limits import MAX_BODY_BYTES, validate_text
from allbeads_postmaster.mail.delivery import (
    MESSAGE_PREFIX,
    REQUEST_PREFIX,
    build_message_view,
    deliver_message,
    get_message,
    load_open_requests,
    update_receipt,
)
from allbeads_postmaster.mail.preemption import grant_steal_request
from allbeads_postmaster.mail.references import resolve_message_ref
from allbeads_postmaster.storage.steps import OperationSteps, read_contexts, write_transaction
from allbeads_postmaster.storage.transactions import KeyValueTransaction, build_sequence_key
lazy from allbeads_postmaster.records import Message, RequestDecision


def list_requests(session: CallerSession) -> OperationSteps[list[Message]]:
    """Return the requests that the user has not decided, in all contexts, oldest first."""
    session.require_human("list the open requests")

    def read_requests(context: str, transaction: KeyValueTransaction) -> list[Message]:
        requests = load_open_requests(transaction)
        return [build_message_view(transaction, context, request, HUMAN_ADDRESS) for request in requests]

    requests = yield from read_contexts(session.contexts, read_requests)
    return sorted(requests, key=lambda request: request["created_at"])


def decide_request(
    session: CallerSession, *, message: int | str, decision: RequestDecision, text: str = ""
) -> OperationSteps[Message]:
    """Decide an open request, and return the RESPONSE, which is critical mail. Approving a steal transfers the lock."""
    session.require_human("settle a request")
    if decision == "answered" and not text.strip():
        raise UsageError("The answer is empty.", "Give it some text.")
    validate_text("answer", text, MAX_BODY_BYTES)
    context, request_id = yield from resolve_message_ref(session, session.authorize_principal(HUMAN_ADDRESS), message)
    index_key = build_sequence_key(REQUEST_PREFIX, request_id)

    def record_decision(transaction: KeyValueTransaction) -> Message:
        request = get_message(transaction, request_id)
        if transaction.get(index_key) is None:
            cause = f"was already {request['decision']}" if "decision" in request else "is not a request to the user"
            raise AbError(f"Message {context}/{request_id} {cause}.", "`ab mail requests` lists the open ones.")
        if decision == "answered" and "steal" in request:
            raise UsageError(f"Message {context}/{request_id} asks for a lock.", "Approve it, or deny it.")
        transaction.put(index_key, None)
        transaction.put(build_sequence_key(MESSAGE_PREFIX, request_id), {**request, "decision": decision})
        update_receipt(transaction, HUMAN_ADDRESS, request_id, acknowledge=True)
        paragraphs = [text] if text else []
        if decision == "approved" and "steal" in request:
            paragraphs.append(grant_steal_request(transaction, request))
        response = deliver_message(
            transaction,
            HUMAN_ADDRESS,
            [request["from"]],
            f"{decision.capitalize()}: {request['subject']}",
            "\n\n".join(paragraphs),
            type="RESPONSE",
            thread=request["thread"],
            topic=request.get("topic"),
            reply_to=request_id,
            decision=decision,
            critical=True,
        )
        return build_message_view(transaction, context, response, HUMAN_ADDRESS)

    response = yield from write_transaction(context, record_decision)
    _run_follow_ups(session.host, context, response.get("topic"))
    return response


def _run_follow_ups(host: Host, context: str, topic: str | None) -> None:
    """Notify the plugin that is registered for `topic`. The decision is committed, so a failure is only a warning."""
    for entry in host.plugins.list_entries(GROUPS["ab_request_settled"]):
        if entry.name != topic:
            continue
        try:
            for follow_up in host.plugins.call_entry("ab_request_settled", entry, host=host, context=context):
                follow_up.run()
        except (AbError, OSError) as error:
            host.screen.warn(f"The request is settled, but `{topic}` has not acted on it yet: {error}")
