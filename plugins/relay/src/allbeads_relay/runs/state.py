"""The state of a run and the types of its fields. `checkpoints` maps them to the stored keys."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, NotRequired, TypedDict

PHASE_PLANNING = "planning"
PHASE_AWAITING_APPROVAL = "awaiting-plan-approval"
PHASE_IMPLEMENTING = "implementing"
PHASE_REVIEWING = "reviewing"
PHASE_DELIVERING = "delivering"
PHASE_AWAITING_HUMAN = "awaiting-human"
PHASE_COMPLETE = "complete"
PHASES = (
    PHASE_PLANNING,
    PHASE_AWAITING_APPROVAL,
    PHASE_IMPLEMENTING,
    PHASE_REVIEWING,
    PHASE_DELIVERING,
    PHASE_AWAITING_HUMAN,
    PHASE_COMPLETE,
)

type Goal = Literal["plan", "run", "review"]
"""Where a run stops: after the plan, after the gates have passed, or after the delivery."""
type RequestKind = Literal["question", "correction", "gates", "merge"]


class GateResult(TypedDict):
    """The result of one gate."""

    name: str
    status: str
    evidence: NotRequired[str]
    """The gate's output. It is never stored on a bead."""
    fails_on_base: NotRequired[bool]


class Finding(TypedDict, total=False):
    """One finding of a reviewer."""

    severity: str
    title: str
    file: str


class Review(TypedDict):
    """One provider's review of the git tree `tree`."""

    provider: str
    vendor: str
    tree: str
    status: str
    summary: str
    findings: list[Finding]


class Correction(TypedDict):
    """Feedback that the next planner or coder turn must address."""

    cause: str
    text: str
    you_asked: NotRequired[str]
    """The agent's question, if `text` is the user's answer."""


class PendingRebase(TypedDict):
    """A rebase onto `tip`. It is saved before the worktree changes, so that it can be finished after a crash."""

    tip: str
    tree: str
    conflicts: list[str]
    parents: list[str]


class UserRequest(NamedTuple):
    """The action that a run needs from the user, and the phase that follows it."""

    kind: RequestKind
    text: str
    next_phase: str


class RunState(NamedTuple):
    """The state of a run: the result of replaying its checkpoints."""

    phase: str = PHASE_PLANNING
    goal: Goal = "run"
    spec_hash: str = ""
    """The hash of the bead's specification that the work is based on."""
    branch: str = ""
    base_branch: str = ""
    base_commit: str = ""
    """The commit of the base branch against which the change is computed."""
    parents: Sequence[str] = ()
    """The parents of the run's single commit, which each snapshot replaces."""
    head: str | None = None
    revision: int = 0
    plan: str = ""
    provider: str | None = None
    conversation: str | None = None
    coder_vendors: Sequence[str] = ()
    is_coded: bool = False
    """The coder has reported success, and the gates run next."""
    summary: str = ""
    pending_correction: Correction | None = None
    correction_counts: Mapping[str, int] = frozendict()
    """The number of corrections so far, by cause."""
    conflicts: Sequence[str] = ()
    gates: Sequence[GateResult] = ()
    reviews: Sequence[Review] = ()
    waiting: UserRequest | None = None
    approved_gates: Sequence[list[str]] = ()
    """`[tree, gate name]` for each human-only gate that the user approved."""
    delivery: str | None = None
    """The location of the delivered change, such as the URL of a pull request."""
    landed_commit: str | None = None
    landed_head: str | None = None
    """The tip of the run's branch when the change landed."""
    pending_rebase: PendingRebase | None = None
    needs_manual_check: bool = False
    """The user has something to check before merging."""
    has_open_children: bool = False
    """The bead stayed open when it landed. It closes when its last child lands."""
    checkpoint_number: int = 0
    updated_at: str | None = None

    @property
    def is_complete(self) -> bool:
        """Whether the run has landed or was abandoned."""
        return self.phase == PHASE_COMPLETE

    @property
    def awaits_user(self) -> bool:
        """Whether the run cannot continue without an action by the user."""
        return self.phase in (PHASE_AWAITING_APPROVAL, PHASE_AWAITING_HUMAN)

    @property
    def waiting_for(self) -> RequestKind | None:
        """The kind of the open request in the phase `awaiting-human`, or None in any other phase."""
        return self.waiting.kind if self.waiting and self.phase == PHASE_AWAITING_HUMAN else None

    @property
    def awaits_merge(self) -> bool:
        """Whether the change is reviewed and delivered."""
        return self.waiting_for == "merge"

    @property
    def has_unlanded_commit(self) -> bool:
        """Whether the run has a commit that may still be merged."""
        return not self.is_complete and self.head is not None

    @property
    def branch_ref(self) -> str:
        """The full ref name of the run's branch."""
        return f"refs/heads/{self.branch}"

    @property
    def tip_commit(self) -> str:
        """The run's commit, or the base commit while it has none."""
        return self.head or self.base_commit


class StatePatch(TypedDict, total=False):
    """The fields of `RunState` that one checkpoint sets."""

    phase: str
    goal: Goal
    spec_hash: str
    branch: str
    base_branch: str
    base_commit: str
    parents: Sequence[str]
    head: str | None
    revision: int
    plan: str
    provider: str | None
    conversation: str | None
    coder_vendors: Sequence[str]
    is_coded: bool
    summary: str
    pending_correction: Correction | None
    correction_counts: Mapping[str, int]
    conflicts: Sequence[str]
    gates: Sequence[GateResult]
    reviews: Sequence[Review]
    waiting: UserRequest | None
    approved_gates: Sequence[list[str]]
    delivery: str | None
    landed_commit: str | None
    landed_head: str | None
    pending_rebase: PendingRebase | None
    needs_manual_check: bool
    has_open_children: bool
