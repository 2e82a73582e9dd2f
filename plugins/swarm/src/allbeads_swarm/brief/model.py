"""The types of the brief: decisions, the steps that resolve them, and the activity since the last brief."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, Self, TypedDict

from allbeads_swarm.records import Cost

type StepCommand = Literal[
    "relay merge",
    "relay approve",
    "relay revise",
    "relay resume",
    "swarm answer",
    "swarm resume",
    "swarm budget",
    "swarm stop",
    "swarm patrol",
    "mail approve",
    "mail deny",
    "mail answer",
    "boss approve",
    "boss plan",
    "boss revise",
]

_COMMANDS_WITH_TEXT = ("relay revise", "swarm answer", "mail answer", "boss revise")


class StepRecord(TypedDict):
    """The JSON form of a `Step`."""

    command: StepCommand
    ref: str
    options: dict[str, str | bool]


class Step(NamedTuple):
    """An `ab` command as data, so that it can be printed for a shell or run in this process."""

    command: StepCommand
    ref: str = ""
    """The bead or message that it acts on."""
    options: tuple[tuple[str, str | bool], ...] = ()
    """Each flag without its dashes, and its value. The value of a switch is True."""

    @classmethod
    def from_record(cls, record: StepRecord) -> Self:
        """Parse the JSON form."""
        return cls(record["command"], record["ref"], tuple(record["options"].items()))

    @property
    def arguments(self) -> list[str]:
        """The command line after `ab`, without the user's text."""
        positional = [self.ref] if self.ref else []
        flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in self.options]
        return [*self.command.split(), *positional, *flags]

    @property
    def requires_text(self) -> bool:
        """Whether the command takes the user's answer or feedback."""
        return self.command in _COMMANDS_WITH_TEXT

    def with_option(self, name: str, value: str | bool = True) -> Self:
        """Return a copy with one more flag."""
        return self._replace(options=(*self.options, (name, value)))

    def to_record(self) -> StepRecord:
        """Return the JSON form."""
        return StepRecord(command=self.command, ref=self.ref, options=dict(self.options))


def format_steps_command(steps: Iterable[Step]) -> str:
    """Return one shell command that runs `steps`, with the placeholder "TEXT" for the user's text."""
    return " && ".join(
        shlex.join(["ab", *step.arguments]) + (' "TEXT"' if step.requires_text else "") for step in steps
    )


class BriefBead(TypedDict):
    """A bead that the brief mentions."""

    id: str
    title: str
    rig: str
    context: str
    uri: str


class DecisionRun(TypedDict):
    """A run that waits for a decision, as it was when the decision was built."""

    id: str
    rig: str
    checkpoint: int
    base: str
    commit: str | None
    base_branch: str
    delivery: str | None
    remote: str | None
    first_check: str
    """What the user must check manually before merging."""


class DecisionItem(NamedTuple):
    """One request for a decision. Items with the same kind and cause are merged into one `Decision`."""

    kind: str
    context: str
    cause: str
    """Its hash is stored to notify the user only once, so its format must not change."""
    title: str
    evidence: Sequence[str]
    actions: Mapping[str, Sequence[Step]]
    """The ways to resolve it, by name. The first is the default."""
    beads: Sequence[BriefBead] = ()
    dependency_keys: Sequence[int] = ()
    """The graph keys of other beads whose dependents it unblocks."""
    unlisted_bead_count: int = 0
    """The number of beads that it holds, but that a patrol's record only counts."""
    runs: Sequence[DecisionRun] = ()
    agents: Sequence[str] = ()
    """The requester's address, or the run's address and provider."""
    inspect_command: str = ""
    """A read-only shell command that shows details."""


class DecisionImpact(TypedDict):
    """The number of beads that a decision unblocks, and of the rigs that they are in."""

    beads: int
    rigs: int


class Decision(TypedDict):
    """Something that only the user can decide."""

    key: str
    """Stays the same for as long as the decision is open."""
    kind: str
    context: str
    title: str
    beads: list[BriefBead]
    evidence: list[str]
    command: str
    """The shell command for the default action."""
    otherwise: dict[str, str]
    """The shell commands for the other actions, and `read` for the one that shows details."""
    actions: dict[str, list[StepRecord]]
    agents: list[str]
    runs: list[DecisionRun]
    frees: DecisionImpact


class LandedBead(BriefBead):
    """A bead whose change landed at the Unix time `at`."""

    at: float


class FailureGroup(TypedDict):
    """The beads of a context that failed for one cause, and the command that resumes them."""

    context: str
    cause: str
    hint: str
    beads: list[BriefBead]
    command: str


class IdleReason(TypedDict):
    """A reason why work is not running in a context."""

    context: str
    reason: str
    count: int
    """The number of affected beads, or 0 if the reason applies to the whole context."""
    command: str | None


class Brief(TypedDict):
    """The result of `ab brief`."""

    decisions: list[Decision]
    since: dict[str, float | None]
    """For each context, the start of the reported period. None if it covers everything."""
    landed: list[LandedBead]
    cost: dict[str, Cost]
    failed: list[FailureGroup]
    not_running: list[IdleReason]
    with_mail: bool
    """Whether requests by mail are included, which they are only for the user."""
    more_soon: bool
    """Whether a decision will appear when a process releases its lock."""
    read_at: float


class ContextActivity(NamedTuple):
    """The part of a brief, other than decisions, that concerns one context."""

    context: str
    since: float | None
    landed: list[LandedBead]
    cost: Cost
    failed: list[FailureGroup]
    not_running: list[IdleReason]

    @classmethod
    def from_brief(cls, brief: Brief, context: str) -> Self:
        """Extract the activity of `context`."""
        return cls(
            context,
            brief["since"][context],
            [bead for bead in brief["landed"] if bead["context"] == context],
            brief["cost"][context],
            [group for group in brief["failed"] if group["context"] == context],
            [reason for reason in brief["not_running"] if reason["context"] == context],
        )
