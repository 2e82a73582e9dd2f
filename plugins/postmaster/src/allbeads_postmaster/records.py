"""The types of messages, agents, locks and events.

A `Stored*` type is a value in the mail store, so its keys are part of the durable format. The other types are results
of operations, which `--json` prints. At run time all are plain dicts; hot commands import this module lazily.
"""

from typing import Literal, NotRequired, TypedDict

from allbeads.protocols.mail import Timestamp

type RequestDecision = Literal["approved", "denied", "answered"]
type RecipientKind = Literal["to", "cc", "bcc"]


class LockRequest(TypedDict):
    """A lock that a holder has asked for."""

    path: str
    pattern: str
    holder: str
    exclusive: bool
    reason: str


class EditMarker(TypedDict):
    """Identifies the agent session whose edit acquired a lock, and the expiry that the edit set."""

    session: str
    subagent: str
    expires: Timestamp


class StoredLock(LockRequest):
    """A granted lock. `id` is also its fencing token."""

    id: int
    since: Timestamp
    expires: Timestamp
    edit: NotRequired[EditMarker]


class QueuedLockRequest(LockRequest):
    """A request in the queue, with the expiry of its ticket."""

    expires: Timestamp


class QueueTicket(TypedDict):
    """One holder's entry in the queue for locks. `wishes` are granted together or not at all."""

    id: str
    wishes: list[LockRequest]
    expires: Timestamp


class StoredLockTable(TypedDict):
    """The locks and the queue of one rig. `fence` is the last id that was assigned."""

    locks: list[StoredLock]
    queue: list[QueueTicket]
    fence: int


class Lock(TypedDict):
    """A granted lock. `fence` increases with every grant in the rig, so it identifies a stale holder."""

    id: int
    fence: int
    path: str
    holder: str
    exclusive: bool
    reason: str
    acquired_at: str
    expires_at: str
    rig: str
    context: str
    waiting: NotRequired[list[str]]
    """The addresses that are queued for it. Set by `list_locks`."""
    previous_expires_at: NotRequired[str]
    """Set by `renew_locks`."""


class LockConflict(TypedDict):
    """A requested `path`, and the lock or `queued` request that blocks it."""

    path: str
    holder: str
    held_path: str
    reason: str
    exclusive: bool
    expires_at: str
    queued: bool


class StealRequest(TypedDict):
    """Asks the user to grant `wishes` for `ttl` seconds, by breaking the locks whose ids are in `locks`."""

    rig: str
    wishes: list[LockRequest]
    ttl: float
    locks: list[int]


_Sender = TypedDict("_Sender", {"from": str})


class _MessageBase(_Sender):
    id: int
    type: str
    to: list[str]
    cc: list[str]
    bcc: list[str]
    subject: str
    body: str
    thread: str
    importance: str
    critical: bool
    topic: NotRequired[str]
    reply_to: NotRequired[int | None]
    decision: NotRequired[RequestDecision]


class StoredMessage(_MessageBase):
    """A message as it is stored, once for all recipients."""

    sent: Timestamp
    steal: NotRequired[StealRequest]
    origin: NotRequired[str]
    """Identifies the message across stores. Set by `ab mail move`."""
    arrived: NotRequired[Timestamp]
    """When `ab mail move` imported it."""


class Message(_MessageBase):
    """A message as one reader sees it. `kind`, `read_at` and `acknowledged_at` are set for a recipient only."""

    context: str
    ref: str
    created_at: str
    kind: NotRequired[RecipientKind]
    read_at: NotRequired[str | None]
    acknowledged_at: NotRequired[str | None]
    repeated: NotRequired[bool]
    """Set by a send whose idempotency key had been used."""
    not_seen_yet: NotRequired[list[str]]
    """Set by a send: the recipients that have never been active."""


class MessageOptions(TypedDict, total=False):
    """The optional fields of a new message. None selects the default."""

    type: str
    cc: list[str]
    bcc: list[str]
    thread: str | None
    topic: str | None
    importance: str
    critical: bool
    reply_to: int | None
    decision: RequestDecision
    steal: StealRequest


class MessageDraft(MessageOptions):
    """A validated message that has not been delivered."""

    to: list[str]
    subject: str
    body: str


class StoredReceipt(TypedDict):
    """A message's entry in one recipient's inbox."""

    id: int
    kind: RecipientKind
    read: NotRequired[Timestamp]
    acknowledged: NotRequired[Timestamp]
    last_read: NotRequired[Timestamp]


class AgentDetails(TypedDict, total=False):
    """The optional fields of a stored agent."""

    program: str
    model: str
    task: str
    status: str
    spelling: str
    """The name as it was registered, with its original case."""
    sending: tuple[Timestamp, int]
    """The start of the current rate-limit window, and the number of messages sent in it."""
    told: tuple[int, Timestamp]
    """The last message id that the agent was notified of, and the time of the last reminder of critical mail."""


class StoredAgent(AgentDetails):
    """An agent, with the times of its first and latest activity."""

    id: int
    address: str
    since: Timestamp
    seen: Timestamp


class AgentPresence(TypedDict):
    """An agent, and whether it has been active recently."""

    id: int
    address: str
    name: str
    rig: str
    context: str
    program: str
    model: str
    task: str
    status: str
    first_seen_at: str
    last_seen_at: str
    present: bool


class StoredProject(TypedDict):
    """When an MCP client first used a rig."""

    since: Timestamp


class Event(TypedDict):
    """A change in a store. Each kind of `event` adds keys of its own; these are the ones that decide visibility."""

    event: str
    context: str
    at: str
    sender: NotRequired[str]
    by: NotRequired[str]
    to: NotRequired[list[str]]


class EventPage(TypedDict):
    """Events, and the revision of each context from which to request the next page."""

    events: list[Event]
    after: dict[str, int]
