"""Gates check an agent's change, and deliveries publish the checked change for the user to merge."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Literal, NamedTuple, NotRequired, Protocol, ReadOnly, TypedDict

from allbeads.model import Rig
from allbeads.protocols.sandboxes import Workplace
from allbeads.records import BeadRecord


class Submission(NamedTuple):
    """A change to check. The supervisor reads it from the worktree, not from the agent's report."""

    workplace: Workplace
    changed_paths: Sequence[str]
    """Paths relative to the worktree. A renamed file appears under both names."""
    added_lines: Mapping[str, Sequence[tuple[int, str]]]
    """For each path, the number and text of each added line. A symlink's target counts as a line."""
    message: str
    """The text of the commit message and the pull request."""
    owned_paths: Sequence[str]
    """The directories, files or globs that are in scope. If empty, every unprotected path is in scope."""
    protected_paths: Sequence[str]
    """The paths that the agent must not change."""
    no_attribution: bool
    """Whether the project forbids attributing the change to an AI model."""


class Verdict(NamedTuple):
    """The result of `Gate.check`."""

    status: Literal["passed", "failed", "cannot-run", "needs-person"]
    """The change proceeds only if this is "passed"."""
    evidence: str = ""
    """An explanation for the coder and the user. It must not contain a secret that the gate found."""


class Gate(Protocol):
    """A check of an agent's change. Every installed gate checks every change."""

    @property
    def name(self) -> str:
        """The name under which the verdict is reported."""

    async def check(self, submission: Submission) -> Verdict:
        """Check `submission` without modifying its worktree."""


class GateEvidence(TypedDict):
    """The result of one gate."""

    name: ReadOnly[str]
    status: ReadOnly[str]
    """One of the values of `Verdict.status`."""


class FindingEvidence(TypedDict, total=False):
    """One problem that a reviewer reported."""

    severity: ReadOnly[str]
    title: ReadOnly[str]
    file: ReadOnly[str]


class ReviewEvidence(TypedDict):
    """The result of one review."""

    provider: ReadOnly[str]
    vendor: ReadOnly[str]
    status: ReadOnly[str]
    """One of the values of `AgentReport.status`."""
    summary: ReadOnly[str]
    findings: ReadOnly[NotRequired[Sequence[FindingEvidence]]]


class HandoffEvidence(TypedDict):
    """What a run recorded about its change. An agent wrote the text, so a delivery must escape it."""

    summary: ReadOnly[str]
    gates: ReadOnly[Sequence[GateEvidence]]
    reviews: ReadOnly[Sequence[ReviewEvidence]]


class Handoff(NamedTuple):
    """A change that has passed its gates and reviews."""

    rig: Rig
    bead: BeadRecord
    branch: str
    base_branch: str
    commit: str
    evidence: HandoffEvidence
    """The run's `summary`, `gates` and `reviews`."""


class Delivery(NamedTuple):
    """A way to publish a change, such as a pull request."""

    name: str
    deliver: Callable[[Handoff], Awaitable[str]]
    """Publishes the branch and returns its location, such as a URL. A repeated call updates that location."""
    merge: Callable[[Handoff, str], Awaitable[str]] | None = None
    """Merges exactly `Handoff.commit` at the location that `deliver` returned.

    It is called only at the user's request, and returns the new commit of the base branch.
    """
