"""The types, statuses and limits of a question."""

from typing import Final, Literal, NamedTuple, NotRequired, Self, TypedDict

from allbeads.errors import AbError
from allbeads.protocols.mail import Timestamp

FORMAT_VERSION = 1
MAX_QUESTION_BYTES = 64 * 1024
MAX_CHAIN_LENGTH = 8
MAX_QUEUE_LENGTH = 200
MAX_RETRIES = 10
_MAX_SUMMARY_LENGTH = 100

type QuestionStatus = Literal[
    "queued",
    "answering",
    "escalated",
    "answered",
    "unanswered",
    "circle",
    "unavailable",
    "failed",
    "dropped",
    "overran",
    "timeout",
]

QUEUED: Final = "queued"
ANSWERING: Final = "answering"
ESCALATED: Final = "escalated"
ANSWERED: Final = "answered"
UNANSWERED: Final = "unanswered"
"""The chain of askers is longer than `MAX_CHAIN_LENGTH`."""
CYCLE: Final = "circle"
"""Roles ask, or wait for, each other in a cycle."""
UNAVAILABLE: Final = "unavailable"
FAILED: Final = "failed"
DROPPED: Final = "dropped"
OVERRAN: Final = "overran"
"""The provider exceeded its own time limit."""
TIMEOUT: Final = "timeout"
"""The asker stopped waiting. This status is reported, but never stored."""

ACTIVE_STATUSES = (QUEUED, ANSWERING)
ABANDONED_STATUSES = (UNANSWERED, CYCLE, UNAVAILABLE, FAILED, OVERRAN, DROPPED)
"""The question ended without an answer, and `ask retry` can requeue it."""


class UnavailableError(AbError):
    """The role cannot accept the question."""

    code = "unavailable"


WithSender = TypedDict("WithSender", {"from": str})
"""A base class that declares the key "from", which is a Python keyword."""


class NewQuestion(WithSender):
    """The fields of a stored question that the asker's process supplies."""

    to: str
    """The address of the role that has the question now. An escalation changes it."""
    asked: str
    """The address of the role that was asked first."""
    body: str
    role: str
    rig: str
    line: str
    """The project's `branch_key`."""
    retries: int
    place: str
    """The asker's installation id."""
    variables: dict[str, str]
    """The environment variables that locate the project in that installation."""
    chain: list[str]
    parent: str | None
    """The id of the question that the asker was answering."""
    from_person: bool


class AnswerFields(TypedDict, total=False):
    """The fields that an answer adds to a stored question."""

    answer: str
    rationale: str
    refs: list[str]
    actions: list[str]
    followup: str | None
    provider: str | None
    answered_by: str
    decision: str
    """The id of the decision that the answer recorded."""


class StoredQuestion(NewQuestion, AnswerFields):
    """A question in the mail store."""

    version: int
    id: str
    number: int
    asked_at: str
    status: QuestionStatus
    reason: str
    attempts: int
    message: int | None
    """The id of the REQUEST message to the role."""
    not_before: NotRequired[Timestamp]
    """The earliest time of the next attempt, on the store's clock."""
    request: NotRequired[int]
    """The id of the REQUEST message to the user, after an escalation."""
    response: NotRequired[int | None]
    """The id of the RESPONSE message to the asker."""
    ended_at: NotRequired[str]


class QuestionResult(WithSender):
    """The state of a question and its answer, as `ask --json` prints it."""

    id: str
    status: QuestionStatus
    asked: str
    to: str
    reason: str
    attempts: int
    asked_at: str
    question: str
    answer: str | None
    rationale: str | None
    followup: str | None
    answered_by: str | None
    provider: str | None
    decision: str | None
    refs: list[str]
    actions: list[str]
    context: str
    request: str | None
    """The reference that `ab mail answer` takes, after an escalation to the user."""
    hint: str


class Question(NamedTuple):
    """The part of a question that a role needs in order to answer it."""

    id: str
    sender: str
    """The asker's address. It is derived from the caller's identity, never from `body`."""
    to: str
    """The role's address, `ROLE@RIG`."""
    body: str
    chain: tuple[str, ...] = ()
    """The addresses from the first asker to `sender`, followed by the roles that escalated the question."""
    from_user: bool = False
    """Whether the user started the chain."""

    @classmethod
    def from_stored(cls, stored: StoredQuestion) -> Self:
        """Convert a question from the mail store."""
        chain = tuple(stored["chain"])
        return cls(stored["id"], stored["from"], stored["to"], stored["body"], chain, stored["from_person"])


def summarize_text(text: str) -> str:
    """Return the start of `text` as one line, for a mail subject or a table cell."""
    return truncate_line(text[:1000], _MAX_SUMMARY_LENGTH)


def truncate_line(text: str, max_length: int) -> str:
    """Collapse whitespace, and replace whatever exceeds `max_length` with an ellipsis."""
    line = " ".join(text.split())
    return line if len(line) <= max_length else line[: max_length - 1] + "…"
