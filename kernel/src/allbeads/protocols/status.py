"""Status sources: data that other plugins supply to the dashboard and the viewer.

The views call every function here in a worker thread, except `SenderRun.render_evidence` and `SenderRun.start_action`.
"""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from allbeads.host import Host
from allbeads.records import BeadRecord, CommentRecord


class WorkerAssignment(NamedTuple):
    """A worker, and the bead that it is assigned to."""

    context: str
    rig: str
    bead_id: str
    provider: str | None


type RevisionReader = Callable[[Collection[str]], object]
"""Takes context names, and returns a value that changes when their workers or plans do. It starts no process."""


class WorkerSource(NamedTuple):
    """Supplies the workers that are assigned to beads."""

    name: str
    list_assignments: Callable[[], Sequence[WorkerAssignment]]
    open_revision_reader: Callable[[], AbstractContextManager[RevisionReader]]
    """The reader stays open while a view does, and is polled about three times a second."""


class EvidenceRow(NamedTuple):
    """One labeled line of a run's evidence."""

    label: str
    spans: list[tuple[str, str]]
    """Pairs of a text and a color name, which may be empty."""


class RunEvidence(NamedTuple):
    """The record of a run, as shown in a bead's details."""

    comments: list[CommentRecord]
    """The bead's comments, without those that store run state."""
    rows: list[EvidenceRow]
    summary: str = ""
    delivery: str = ""


class EvidenceSource(NamedTuple):
    """Supplies the evidence of a bead's run."""

    name: str
    get_evidence: Callable[[BeadRecord], RunEvidence | None]
    """Takes a bead with its comments. Returns None if the source recorded no run on it."""


class RemoteStatus(NamedTuple):
    """The result of the last fetch of a rig's store."""

    last_contact: float | None = None
    """The Unix time at which the remote last responded."""
    error: str | None = None
    """Why the last fetch failed."""


class RemoteSource(NamedTuple):
    """Supplies the status of the rigs' remotes."""

    name: str
    get_status: Callable[[str], RemoteStatus]
    """Takes a rig's path. It reads saved state and contacts no remote."""
    fetch_all: Callable[[], str]
    """Fetches every rig's store, publishes nothing, and returns a summary for the user."""


class SenderRun(Protocol):
    """The run that sent a message. The `object` results are instances of `textual.content.Content`."""

    @property
    def bead_uri(self) -> str:
        """The URI of the run's bead."""

    @property
    def worker_state(self) -> str | None:
        """The state of the run's worker, if it has one."""

    @property
    def pull_request_url(self) -> str | None:
        """The URL of the run's pull request, if it has one."""

    @property
    def decision_key(self) -> Hashable:
        """Identifies the decision that the run waits for, or is None."""

    @property
    def actions(self) -> Collection[str]:
        """Those of "change", "merge" and "kill" that apply now."""

    def render_evidence(self) -> object | None:
        """Return the evidence for the pending decision, if there is one."""

    def render_diff(self, host: Host) -> object | None:
        """Return the change that the pending decision is about, if there is one."""

    def start_action(self, pane: object, action: str) -> None:
        """Prompt for one of `actions` and run it. `pane` is the Mail tab's `Pane`."""


class Sender(NamedTuple):
    """A mail address in a context."""

    context: str
    address: str


class SenderRuns(NamedTuple):
    """The result of `SenderSource.find_runs`."""

    by_sender: Mapping[Sender, SenderRun]
    is_changing: bool = False
    """Whether a run is about to offer more actions, so that the tab must reload without a change event."""


class SenderSource(NamedTuple):
    """Supplies the runs that sent messages."""

    name: str
    find_runs: Callable[[Collection[Sender]], SenderRuns]


type StatusSource = WorkerSource | EvidenceSource | RemoteSource | SenderSource
