"""The operations that send mail."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from allbeads.errors import AbError, UsageError, suggest_spelling
from allbeads.files import compute_short_hash
from allbeads_postmaster.caller_session import BROADCAST_NAME, HUMAN_ADDRESS, CallerSession, ForbiddenError, Principal
from allbeads_postmaster.limits import (
    MAX_BODY_BYTES,
    MAX_LABEL_BYTES,
    MAX_MESSAGES_PER_MINUTE,
    MAX_RECIPIENTS,
    RateLimitError,
    validate_text,
)
from allbeads_postmaster.mail.delivery import (
    IMPORTANCE_LEVELS,
    MESSAGE_TYPES,
    build_message_view,
    deliver_message,
    find_agent,
    get_message,
    get_readable_message,
    is_broadcast_address,
    record_agent_activity,
    update_receipt,
)
from allbeads_postmaster.mail.references import resolve_message_ref
from allbeads_postmaster.storage.steps import OperationSteps, read_transaction, write_transaction
from allbeads_postmaster.storage.transactions import KeyValueTransaction
lazy from allbeads.model import Rig
lazy from allbeads_postmaster.mail.requests import decide_request
lazy from allbeads_postmaster.records import Message, MessageDraft

_RESERVED_TYPE_SOURCES = frozendict(
    LOCK="acquiring a lock",
    UNLOCK="releasing a lock",
    HEARTBEAT="a heartbeat",
    RESPONSE="a reply to a REQUEST, or the user's decision on it",
)


class _Recipients(NamedTuple):
    """The context of a message, and its addresses within that context."""

    context: str
    to: list[str]
    cc: list[str]
    bcc: list[str]


def send_message(
    session: CallerSession,
    *,
    agent: str | None = None,
    to: Sequence[str],
    subject: str,
    body: str = "",
    type: str | None = None,
    cc: Sequence[str] = (),
    bcc: Sequence[str] = (),
    thread: str | None = None,
    topic: str | None = None,
    importance: str = "normal",
    critical: bool = False,
    key: str | None = None,
) -> OperationSteps[Message]:
    """Send a NOTIFY, REQUEST or BROADCAST message.

    `key` is an idempotency key: repeating the call returns the first message. A `critical` message becomes unread again
    until it is acknowledged.
    """
    sender = session.authorize_principal(agent)
    message_type = _validate_choice("type", (type or "NOTIFY").upper(), MESSAGE_TYPES)
    if source := _RESERVED_TYPE_SOURCES.get(message_type):
        raise UsageError(f"A {message_type} message is made by {source}.", "Do that instead.")
    if message_type == "BROADCAST" and not to and sender.rig:
        to = [BROADCAST_NAME]
    recipients = _resolve_recipients(session, sender.rig, to, cc, bcc)
    if message_type == "NOTIFY" and any(map(is_broadcast_address, recipients.to)):
        message_type = "BROADCAST"
    if not subject.strip():
        raise UsageError("The subject is empty.", "Say in a line what the message is about.")
    draft: MessageDraft = {
        "to": recipients.to,
        "cc": recipients.cc,
        "bcc": recipients.bcc,
        "type": message_type,
        "subject": validate_text("subject", subject),
        "body": validate_text("body", body, MAX_BODY_BYTES),
        "thread": validate_text("thread", thread, MAX_LABEL_BYTES) if thread else None,
        "topic": validate_text("topic", topic, MAX_LABEL_BYTES) if topic else None,
        "importance": _validate_choice("importance", importance.lower(), IMPORTANCE_LEVELS),
        "critical": critical,
    }
    context = recipients.context
    return (yield from write_transaction(context, partial(_send_draft, context, sender, draft, key)))


def reply_to_message(
    session: CallerSession,
    *,
    agent: str | None = None,
    message: int | str,
    body: str,
    to: Sequence[str] = (),
    cc: Sequence[str] = (),
    bcc: Sequence[str] = (),
    subject_prefix: str = "Re:",
    key: str | None = None,
) -> OperationSteps[Message]:
    """Reply in the same thread, and mark the original read. The user's reply to an open request answers it."""
    sender = session.authorize_principal(agent)
    context, original_id = yield from resolve_message_ref(session, sender, message)
    load_original = partial(get_readable_message, address=sender.address, message_id=original_id)
    original = yield from read_transaction(context, load_original)
    is_request = original["type"] == "REQUEST"
    if sender.rig is None and is_request and HUMAN_ADDRESS in original["to"] and "decision" not in original:
        return (yield from decide_request(session, message=f"{context}/{original_id}", decision="answered", text=body))
    is_own_message = original["from"] == sender.address
    if not to:
        to = original["to"] if is_own_message else [original["from"]]
    # The user has no rig, so any rig of the original's context serves to confine the addresses to that context.
    default_rig = sender.rig or next(iter(session.fleet.in_context(context)), None)
    recipients = _resolve_recipients(session, default_rig, to, cc, bcc)
    subject = original["subject"]
    if not subject.lower().startswith(subject_prefix.lower()):
        subject = f"{validate_text('prefix', subject_prefix, 100)} {subject}"
    draft: MessageDraft = {
        "thread": original["thread"],
        "topic": original.get("topic"),
        "importance": original["importance"],
        "to": recipients.to,
        "cc": recipients.cc,
        "bcc": recipients.bcc,
        "subject": subject,
        "body": validate_text("body", body, MAX_BODY_BYTES),
        "reply_to": original_id,
        "type": "RESPONSE" if is_request and not is_own_message else "NOTIFY",
    }

    def send_reply(transaction: KeyValueTransaction) -> Message:
        update_receipt(transaction, sender.address, original_id, acknowledge=False)
        return _send_draft(context, sender, draft, key, transaction)

    return (yield from write_transaction(context, send_reply))


def _send_draft(
    context: str, sender: Principal, draft: MessageDraft, idempotency_key: str | None, transaction: KeyValueTransaction
) -> Message:
    if not idempotency_key:
        return _deliver_draft(transaction, context, sender, draft)
    storage_key = f"once/{sender.address}/{validate_text('key', idempotency_key, MAX_LABEL_BYTES)}"
    digest = compute_short_hash(repr(draft))  # this is stored, so the order of a draft's keys must never change
    previous = transaction.get(storage_key)
    if previous is None:
        view = _deliver_draft(transaction, context, sender, draft)
        transaction.put(storage_key, {"id": view["id"], "digest": digest})
        return view
    if previous["digest"] != digest:
        raise AbError(f"The key `{idempotency_key}` was used for another message, {previous['id']}.", "Use a new key.")
    view = build_message_view(transaction, context, get_message(transaction, previous["id"]), sender.address)
    view["repeated"] = True
    return view


def _deliver_draft(transaction: KeyValueTransaction, context: str, sender: Principal, draft: MessageDraft) -> Message:
    if sender.rig:
        _enforce_rate_limit(transaction, sender.address)
    message = deliver_message(transaction, sender.address, **draft)
    view = build_message_view(transaction, context, message, sender.address)
    view["not_seen_yet"] = [
        address
        for address in (*message["to"], *message["cc"], *message["bcc"])
        if address != HUMAN_ADDRESS and not is_broadcast_address(address) and not find_agent(transaction, address)
    ]
    return view


def _enforce_rate_limit(transaction: KeyValueTransaction, sender: str) -> None:
    """Count one message in the sender's current one-minute window, or raise `RateLimitError`."""
    window_start, message_count = record_agent_activity(transaction, sender).get("sending") or (0, 0)
    if not 0 <= transaction.now - window_start < 60:
        window_start, message_count = transaction.now, 0
    if message_count >= MAX_MESSAGES_PER_MINUTE:
        hint = f"Wait {window_start + 61 - transaction.now:.0f} s, and check for a loop."
        raise RateLimitError(f"{sender} has sent {MAX_MESSAGES_PER_MINUTE:,} messages within a minute.", hint)
    record_agent_activity(transaction, sender, sending=(window_start, message_count + 1))


def _resolve_recipients(
    session: CallerSession, sender_rig: Rig | None, to: Sequence[str], cc: Sequence[str], bcc: Sequence[str]
) -> _Recipients:
    if not to or len(to) + len(cc) + len(bcc) > MAX_RECIPIENTS:
        raise UsageError(f"A message needs 1 to {MAX_RECIPIENTS} recipients.", "`all@RIG` reaches a whole rig.")
    principals = {address: session.resolve_address(address, sender_rig) for address in (*to, *cc, *bcc)}
    rigs = [sender_rig, *(principal.rig for principal in principals.values())]
    contexts = {rig.context for rig in rigs if rig}
    if len(contexts) > 1:
        raise ForbiddenError("The recipients are in different contexts.", "Send each context its own message.")
    if not contexts:
        raise UsageError("A message from the user to the user has no context.", "Say which agent it is from.")

    def normalize_addresses(addresses: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(principals[address].address for address in addresses))

    return _Recipients(contexts.pop(), normalize_addresses(to), normalize_addresses(cc), normalize_addresses(bcc))


def _validate_choice(field_name: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        hint = suggest_spelling(value, choices) or f"Use: {', '.join(choices)}."
        raise UsageError(f"`{value[:50]}` is not a valid message {field_name}.", hint)
    return value
