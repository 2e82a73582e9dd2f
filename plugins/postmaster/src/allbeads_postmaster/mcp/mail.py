"""The tools for mail, with Agent Mail's names and result shapes."""

from collections.abc import Mapping
from datetime import UTC, datetime

from allbeads.errors import UsageError
from allbeads_postmaster.caller_session import BROADCAST_NAME
from allbeads_postmaster.limits import validate_page_size
from allbeads_postmaster.mail import mailboxes, outbox, presence
from allbeads_postmaster.mcp.caller import McpCaller, McpProject, compute_numeric_id
from allbeads_postmaster.mcp.names import derive_display_names, load_display_names
from allbeads_postmaster.mcp.results import (
    AcknowledgeResult,
    DeliveryReport,
    InboxEntry,
    InboxEntryWithBody,
    MessageHeader,
    MessagePayload,
    ReadResult,
    ReplyResult,
    SearchHit,
    SendResult,
)
from allbeads_postmaster.mcp.tool import McpTool
from allbeads_postmaster.records import Message
from allbeads_postmaster.storage.steps import OperationSteps


def send_message(
    caller: McpCaller,
    project_key: str,
    sender_name: str,
    to: list[str],
    subject: str,
    body_md: str,
    cc: list[str] | None = None,
    bcc: list[str] | None = None,
    importance: str = "normal",
    ack_required: bool = False,
    thread_id: str | None = None,
    broadcast: bool = False,
    topic: str | None = None,
    request: bool = False,
    idempotency_key: str | None = None,
) -> OperationSteps[SendResult]:
    """Send mail to NAME, NAME@RIG in another project, `all`, or `human`. To ask the human for a decision, set
    request; the answer comes to your inbox. importance: low, normal, high, urgent."""
    project = caller.resolve_project(project_key)
    if broadcast:
        to = [*to, BROADCAST_NAME]
    cc, bcc = cc or [], bcc or []
    message = yield from outbox.send_message(
        project.session,
        agent=project.authorize_agent(sender_name),
        to=to,
        cc=cc,
        bcc=bcc,
        subject=subject,
        body=body_md,
        type="REQUEST" if request else None,
        thread=thread_id,
        topic=topic,
        importance=importance,
        critical=ack_required,
        key=idempotency_key,
    )
    payload = _build_payload(project, message, derive_display_names(project, [sender_name, *to, *cc, *bcc]))
    report = _build_delivery_report(project, message, payload)
    return {**report, "verified_sender": bool(project.session.bound_agent), "attachments": []}


def reply_message(
    caller: McpCaller,
    project_key: str,
    message_id: int,
    sender_name: str,
    body_md: str,
    to: list[str] | None = None,
    cc: list[str] | None = None,
    bcc: list[str] | None = None,
    subject_prefix: str = "Re:",
) -> OperationSteps[ReplyResult]:
    """Reply in the same thread, by default to the sender."""
    project = caller.resolve_project(project_key)
    reply = yield from outbox.reply_to_message(
        project.session,
        agent=project.authorize_agent(sender_name),
        message=message_id,
        body=body_md,
        to=to or (),
        cc=cc or (),
        bcc=bcc or (),
        subject_prefix=subject_prefix,
    )
    display_names = yield from load_display_names(project, [reply["from"], *reply["to"], *reply["cc"], *reply["bcc"]])
    payload = _build_payload(project, reply, display_names)
    return {**payload, "reply_to": message_id, **_build_delivery_report(project, reply, payload)}


def fetch_inbox(
    caller: McpCaller,
    project_key: str,
    agent_name: str,
    limit: int = 20,
    urgent_only: bool = False,
    include_bodies: bool = False,
    since_ts: str | None = None,
    topic: str | None = None,
    unread_only: bool = False,
    wait_seconds: float = 0,
) -> OperationSteps[list[InboxEntry]]:
    """Your mail, newest first; marks nothing read. wait_seconds blocks until there is unread mail, or mail after
    since_ts."""
    project = caller.resolve_project(project_key)
    messages = yield from mailboxes.list_inbox(
        project.session,
        agent=project.authorize_agent(agent_name),
        unread=unread_only,
        since=_parse_timestamp(since_ts) if since_ts else None,
        urgent=urgent_only,
        topic=topic or None,
        limit=limit,
        wait=wait_seconds,
    )
    display_names = yield from load_display_names(project, (message["from"] for message in messages))
    entries = []
    for message in messages:
        header = _build_header(project, message, display_names)
        entry: InboxEntry = {**header, "kind": message["kind"], "read": bool(message["read_at"])}
        if include_bodies:
            entry_with_body: InboxEntryWithBody = {**entry, "body_md": message["body"]}
            entry = entry_with_body
        entries.append(entry)
    return entries


def mark_message_read(
    caller: McpCaller, project_key: str, agent_name: str, message_id: int
) -> OperationSteps[ReadResult]:
    """Mark mail read."""
    project = caller.resolve_project(project_key)
    agent = project.authorize_agent(agent_name)
    message = yield from mailboxes.mark_message(project.session, agent=agent, message=message_id)
    return {"message_id": message_id, "read": "read_at" in message, "read_at": message.get("read_at")}


def acknowledge_message(
    caller: McpCaller, project_key: str, agent_name: str, message_id: int
) -> OperationSteps[AcknowledgeResult]:
    """Acknowledge mail. With ack_required it comes back unread until you do."""
    project = caller.resolve_project(project_key)
    agent = project.authorize_agent(agent_name)
    message = yield from mailboxes.mark_message(project.session, agent=agent, message=message_id, acknowledge=True)
    return {
        "message_id": message_id,
        "acknowledged": True,
        "acknowledged_at": message["acknowledged_at"],
        "read_at": message["read_at"],
    }


def search_messages(
    caller: McpCaller, project_key: str, query: str, limit: int = 20, agent_name: str = ""
) -> OperationSteps[list[SearchHit]]:
    """Find mail that contains all the words (no operators): yours, or with no agent_name the project's."""
    project = caller.resolve_project(project_key)
    limit = validate_page_size(limit)
    if reader := agent_name or project.session.bound_address:
        readers = [project.authorize_agent(reader)]
    else:
        agents = yield from presence.list_agents(project.session, rig=project.rig.name)
        readers = [agent["address"] for agent in agents]
    messages_by_id: dict[int, Message] = {}
    for address in readers:
        matches = yield from mailboxes.search_messages(project.session, agent=address, text=query, limit=limit)
        messages_by_id.update((message["id"], message) for message in matches)
    messages = [messages_by_id[message_id] for message_id in sorted(messages_by_id, reverse=True)[:limit]]
    display_names = yield from load_display_names(project, (message["from"] for message in messages))
    return [
        {
            "id": message["id"],
            "subject": message["subject"],
            "importance": message["importance"],
            "created_ts": message["created_at"],
            "thread_id": message["thread"],
            "from": display_names[message["from"]],
            "ack_required": int(message["critical"]),
        }
        for message in messages
    ]


def _build_header(project: McpProject, message: Message, display_names: Mapping[str, str]) -> MessageHeader:
    header: MessageHeader = {
        "id": message["id"],
        "project_id": project.id,
        "sender_id": compute_numeric_id(message["from"]),
        "thread_id": message["thread"],
        "topic": message.get("topic"),
        "subject": message["subject"],
        "importance": message["importance"],
        "ack_required": message["critical"],
        "created_ts": message["created_at"],
        "attachments": [],
        "from": display_names[message["from"]],
    }
    if message["type"] != "NOTIFY":
        header["type"] = message["type"]
    if "decision" in message:
        header["decision"] = message["decision"]
    return header


def _build_payload(project: McpProject, message: Message, display_names: Mapping[str, str]) -> MessagePayload:
    return {
        **_build_header(project, message, display_names),
        "body_md": message["body"],
        "to": [display_names[address] for address in message["to"]],
        "cc": [display_names[address] for address in message["cc"]],
        "bcc": [display_names[address] for address in message["bcc"]],
    }


def _build_delivery_report(project: McpProject, message: Message, payload: MessagePayload) -> DeliveryReport:
    report: DeliveryReport = {"deliveries": [{"project": project.directory, "payload": payload}], "count": 1}
    if message.get("not_seen_yet"):
        report["not_seen_yet"] = message["not_seen_yet"]
    if message.get("repeated"):
        report["repeated"] = True
    return report


def _parse_timestamp(text: str) -> float:
    """Parse ISO 8601. A time without a zone is in UTC."""
    try:
        parsed = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise UsageError(f"`{text[:100]}` is not a time.", "Write since_ts as 2027-03-01T09:00:00Z.") from None
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()


TOOLS = (
    McpTool(fetch_inbox, read_only=True),
    McpTool(search_messages, read_only=True),
    McpTool(send_message),
    McpTool(reply_message),
    McpTool(mark_message_read),
    McpTool(acknowledge_message),
)
