"""The results of the mail and lock tools, which follow the JSON shapes of MCP Agent Mail."""

from typing import NotRequired, TypedDict


class ProjectInfo(TypedDict):
    """A rig."""

    id: int
    slug: str
    human_key: str
    created_at: str


class AgentProfile(TypedDict):
    """An agent. The optional keys are constants that Agent Mail's clients expect."""

    id: int
    name: str
    address: str
    program: str
    model: str
    task_description: str
    inception_ts: str
    last_active_ts: str
    project_id: int
    attachments_policy: str
    registration_token: NotRequired[str]
    recent_commits: NotRequired[list[str]]


_Sender = TypedDict("_Sender", {"from": str})


class _MessageSummary(_Sender):
    id: int
    subject: str
    importance: str
    created_ts: str
    thread_id: str


class SearchHit(_MessageSummary):
    """A message that a search found."""

    ack_required: int


class MessageHeader(_MessageSummary):
    """A message without its body. `type` is omitted for NOTIFY."""

    project_id: int
    sender_id: int
    topic: str | None
    ack_required: bool
    attachments: list[str]
    type: NotRequired[str]
    decision: NotRequired[str]


class InboxEntry(MessageHeader):
    """A received message."""

    kind: str
    read: bool


class InboxEntryWithBody(InboxEntry):
    """A received message, when bodies were requested."""

    body_md: str


class MessagePayload(MessageHeader):
    """A sent message."""

    body_md: str
    to: list[str]
    cc: list[str]
    bcc: list[str]


class Delivery(TypedDict):
    """A sent message, and the path of its project."""

    project: str
    payload: MessagePayload


class DeliveryReport(TypedDict):
    """`not_seen_yet` lists recipients that have never been active, which may be misspelt."""

    deliveries: list[Delivery]
    count: int
    not_seen_yet: NotRequired[list[str]]
    repeated: NotRequired[bool]


class SendResult(DeliveryReport):
    """The result of `send_message`."""

    verified_sender: bool
    attachments: list[str]


class ReplyResult(MessagePayload, DeliveryReport):
    """The result of `reply_message`."""

    reply_to: int


class ReadResult(TypedDict):
    """The result of `mark_message_read`. `read` is false for a caller that is not a recipient."""

    message_id: int
    read: bool
    read_at: str | None


class AcknowledgeResult(TypedDict):
    """The result of `acknowledge_message`."""

    message_id: int
    acknowledged: bool
    acknowledged_at: str | None
    read_at: str | None


class _ReservationTerms(TypedDict):
    path_pattern: str
    exclusive: bool
    reason: str
    expires_ts: str


class Reservation(_ReservationTerms):
    """A granted lock."""

    id: int


class ReservationHolder(_ReservationTerms):
    """Another agent's lock, or its `queued` request."""

    agent: str
    queued: NotRequired[bool]


class ReservationConflict(TypedDict):
    """A refused path."""

    path: str
    holders: list[ReservationHolder]


class ReservationResult(TypedDict):
    """The result of `file_reservation_paths`. `request_id` is the message that asks the user for a steal."""

    granted: list[Reservation]
    conflicts: list[ReservationConflict]
    hint: NotRequired[str]
    request_id: NotRequired[int]


class ReleaseResult(TypedDict):
    """The number of released locks."""

    released: int
    released_at: str


class RenewedReservation(TypedDict):
    """A lock's old and new expiry."""

    id: int
    path_pattern: str
    old_expires_ts: str
    new_expires_ts: str


class RenewalResult(TypedDict):
    """The result of `renew_file_reservations`."""

    renewed: int
    file_reservations: list[RenewedReservation]


class ReservationCycleResult(TypedDict):
    """The result of `macro_file_reservation_cycle`."""

    file_reservations: ReservationResult
    released: ReleaseResult | None


class GuardInstallResult(TypedDict):
    """The path of the installed hook."""

    hook: str


class SessionStartResult(TypedDict):
    """The result of `macro_start_session`."""

    project: ProjectInfo
    agent: AgentProfile
    file_reservations: ReservationResult
    inbox: list[InboxEntry]
