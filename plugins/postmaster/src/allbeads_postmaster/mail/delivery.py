"""The storage of messages, receipts and agents. Every function that takes a transaction runs inside one."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal, Unpack, cast

from allbeads.errors import NotFoundError
from allbeads_postmaster.caller_session import BROADCAST_NAME, HUMAN_ADDRESS
from allbeads_postmaster.storage.transactions import KeyValueTransaction, build_sequence_key, format_timestamp
lazy from allbeads_postmaster.records import (
    AgentDetails,
    Message,
    MessageOptions,
    RecipientKind,
    StoredAgent,
    StoredMessage,
    StoredReceipt,
)

MESSAGE_TYPES = ("NOTIFY", "REQUEST", "RESPONSE", "BROADCAST", "LOCK", "UNLOCK", "HEARTBEAT")
IMPORTANCE_LEVELS = ("low", "normal", "high", "urgent")
RECIPIENT_KINDS: tuple[RecipientKind, ...] = ("to", "cc", "bcc")
MESSAGE_PREFIX = "message/"
REQUEST_PREFIX = "request/"
"""The index of the requests that the user has not decided."""
REDELIVERY_SECONDS = 120
MISSING_MESSAGE_HINT = "The inbox shows the ids."

_ACTIVITY_RESOLUTION_SECONDS = 10
_MAX_REPLAYED_BROADCASTS = 20
_MAX_REPLAYED_BROADCAST_AGE = 24 * 3600
_INTERNAL_FIELDS = ("sent", "steal", "origin", "arrived")

type MailboxIndex = Literal["inbox", "unread", "unacknowledged"]


def build_agent_prefix(rig_name: str) -> str:
    """Return the key prefix of a rig's agents."""
    return f"agent/{rig_name.lower()}/"


def build_agent_key(address: str) -> str:
    """Return the key of an agent's record."""
    name, _, rig_name = address.lower().partition("@")
    return build_agent_prefix(rig_name) + name


def build_mailbox_prefix(index: MailboxIndex, address: str) -> str:
    """Return the key prefix of an address's receipts ("inbox"), or of one of its indexes of message ids."""
    return f"{index}/{address.lower()}/"


def build_thread_prefix(thread: str) -> str:
    """Return the key prefix of a thread's index of message ids."""
    return f"thread/{thread.encode().hex()}/"


def is_broadcast_address(address: str) -> bool:
    """Return whether `address` stands for all agents of a rig."""
    return address.startswith(f"{BROADCAST_NAME}@")


def find_agent(transaction: KeyValueTransaction, address: str) -> StoredAgent | None:
    """Return an agent's record, or None if it has never been active."""
    agent: StoredAgent | None = transaction.get(build_agent_key(address))
    return agent


def record_agent_activity(
    transaction: KeyValueTransaction, address: str, *, force_write: bool = False, **details: Unpack[AgentDetails]
) -> StoredAgent:
    """Update the agent's `details` and the time of its last activity, and register it if it is new.

    Without `details` or `force_write`, the record is written at most once in `_ACTIVITY_RESOLUTION_SECONDS`.
    """
    agent = find_agent(transaction, address)
    if agent is None:
        agent = {"id": transaction.next_number("agents"), "address": address, "since": transaction.now, "seen": 0}
        _replay_broadcasts(transaction, address)
    if force_write or details or transaction.now - agent["seen"] > _ACTIVITY_RESOLUTION_SECONDS:
        agent = {**agent, **details, "seen": transaction.now}
        transaction.put(build_agent_key(address), agent)
    return agent


def deliver_message(
    transaction: KeyValueTransaction,
    sender: str,
    to: Iterable[str],
    subject: str,
    body: str = "",
    **options: Unpack[MessageOptions],
) -> StoredMessage:
    """Store a message and add it to its recipients' inboxes. The caller has validated and authorized it."""
    message_id = transaction.next_number("messages")
    defaults: StoredMessage = {
        "id": message_id,
        "type": "NOTIFY",
        "from": sender,
        "to": list(to),
        "cc": [],
        "bcc": [],
        "subject": subject,
        "body": body,
        "thread": str(message_id),
        "importance": "normal",
        "critical": False,
        "sent": transaction.now,
    }
    overrides = {name: value for name, value in options.items() if value is not None}
    message = cast("StoredMessage", {**defaults, **overrides})
    transaction.put(build_sequence_key(MESSAGE_PREFIX, message_id), message)
    transaction.put(build_sequence_key(build_thread_prefix(message["thread"]), message_id), message_id)
    recipients = _expand_recipients(transaction, message)
    for address, kind in recipients.items():
        _add_to_inbox(transaction, message, address, kind)
    if message["type"] == "REQUEST" and HUMAN_ADDRESS in recipients:
        transaction.put(build_sequence_key(REQUEST_PREFIX, message_id), message_id)
    visible_recipients = [address for address, kind in recipients.items() if kind != "bcc"]
    transaction.emit_event("message", id=message_id, type=message["type"], sender=sender, to=visible_recipients)
    return message


def get_message(transaction: KeyValueTransaction, message_id: int) -> StoredMessage:
    """Return a message, or raise `NotFoundError`."""
    message: StoredMessage | None = transaction.get(build_sequence_key(MESSAGE_PREFIX, message_id))
    if message is None:
        raise NotFoundError(f"There is no message {message_id}.", MISSING_MESSAGE_HINT)
    return message


def load_open_requests(transaction: KeyValueTransaction) -> list[StoredMessage]:
    """Return the requests that the user has not decided. One that asks for a lock has the key `steal`."""
    return [get_message(transaction, message_id) for message_id in transaction.scan(REQUEST_PREFIX)]


def can_read_message(transaction: KeyValueTransaction, address: str, message: StoredMessage) -> bool:
    """Return whether `address` is the user, the sender or a recipient."""
    return address in (HUMAN_ADDRESS, message["from"]) or find_receipt(transaction, address, message["id"]) is not None


def get_readable_message(transaction: KeyValueTransaction, address: str, message_id: int) -> StoredMessage:
    """Return a message, or raise `NotFoundError` if it does not exist or `address` may not read it."""
    message = get_message(transaction, message_id)
    if not can_read_message(transaction, address, message):
        raise NotFoundError(f"{address} has no message {message_id}.", MISSING_MESSAGE_HINT)
    return message


def build_message_view(transaction: KeyValueTransaction, context: str, message: StoredMessage, reader: str) -> Message:
    """Return the message as `reader` sees it: with that reader's receipt, and with `bcc` hidden from recipients."""
    view = cast("Message", {name: value for name, value in message.items() if name not in _INTERNAL_FIELDS})
    view["context"] = context
    view["ref"] = f"{context}/{message['id']}"
    view["created_at"] = format_timestamp(message["sent"])
    if reader not in (HUMAN_ADDRESS, message["from"]):
        view["bcc"] = []
    if receipt := find_receipt(transaction, reader, message["id"]):
        view["kind"] = receipt["kind"]
        view["read_at"] = format_timestamp(receipt["read"]) if "read" in receipt else None
        view["acknowledged_at"] = format_timestamp(receipt["acknowledged"]) if "acknowledged" in receipt else None
    return view


def find_receipt(transaction: KeyValueTransaction, address: str, message_id: int) -> StoredReceipt | None:
    """Return the message's entry in the inbox of `address`, or None if that is not a recipient."""
    receipt: StoredReceipt | None = transaction.get(_build_mailbox_key("inbox", address, message_id))
    return receipt


def update_receipt(transaction: KeyValueTransaction, address: str, message_id: int, *, acknowledge: bool) -> None:
    """Mark a message read, and optionally acknowledged, if `address` is a recipient. Each mark keeps its first time."""
    stored = find_receipt(transaction, address, message_id)
    if stored is None:
        return
    receipt = stored.copy()
    receipt.setdefault("read", transaction.now)
    receipt["last_read"] = transaction.now
    if acknowledge:
        receipt.setdefault("acknowledged", transaction.now)
        transaction.put(_build_mailbox_key("unacknowledged", address, message_id), None)
    transaction.put(_build_mailbox_key("inbox", address, message_id), receipt)
    transaction.put(_build_mailbox_key("unread", address, message_id), None)
    transaction.emit_event("marked", id=message_id, by=address)


def iter_redelivery_times(transaction: KeyValueTransaction, address: str) -> Iterator[tuple[int, float]]:
    """Yield the id of each critical message that was read but not acknowledged, and when it becomes unread again."""
    for message_id in list(transaction.scan(build_mailbox_prefix("unacknowledged", address))):
        receipt = find_receipt(transaction, address, message_id)
        if receipt and "last_read" in receipt:
            yield message_id, receipt["last_read"] + REDELIVERY_SECONDS


def _build_mailbox_key(index: MailboxIndex, address: str, message_id: int) -> str:
    return build_sequence_key(build_mailbox_prefix(index, address), message_id)


def _expand_recipients(transaction: KeyValueTransaction, message: StoredMessage) -> dict[str, RecipientKind]:
    """Return each recipient once. A broadcast address has an inbox of its own, and adds its rig's agents."""
    recipients: dict[str, RecipientKind] = {}
    for kind in RECIPIENT_KINDS:
        for address in message[kind]:
            recipients.setdefault(address, kind)
            if is_broadcast_address(address):
                for agent in transaction.scan(build_agent_prefix(address.partition("@")[2])):
                    if agent["address"] != message["from"]:
                        recipients.setdefault(agent["address"], kind)
    return recipients


def _add_to_inbox(transaction: KeyValueTransaction, message: StoredMessage, address: str, kind: RecipientKind) -> None:
    message_id = message["id"]
    transaction.put(_build_mailbox_key("inbox", address, message_id), {"id": message_id, "kind": kind})
    if not is_broadcast_address(address):
        transaction.put(_build_mailbox_key("unread", address, message_id), message_id)
        if message["critical"]:
            transaction.put(_build_mailbox_key("unacknowledged", address, message_id), message_id)


def _replay_broadcasts(transaction: KeyValueTransaction, address: str) -> None:
    """Deliver its rig's recent broadcasts to a new agent."""
    prefix = build_mailbox_prefix("inbox", f"{BROADCAST_NAME}@{address.partition('@')[2]}")
    receipts = list(islice(transaction.scan(prefix, backwards=True), _MAX_REPLAYED_BROADCASTS))
    for receipt in receipts:
        broadcast = get_message(transaction, receipt["id"])
        if broadcast["sent"] > transaction.now - _MAX_REPLAYED_BROADCAST_AGE:
            _add_to_inbox(transaction, broadcast, address, "to")
