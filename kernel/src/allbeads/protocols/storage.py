"""Stores, which are the source of truth for a rig's beads. See `allbeads.protocols.writing` for modifying one."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol
lazy from contextlib import AbstractContextManager
lazy from datetime import datetime

lazy from allbeads.protocols.writing import Author, Writer
lazy from allbeads.records import BeadRecord, CommentRecord


class Edge(Protocol):
    """A dependency of a bead."""

    @property
    def depends_on_id(self) -> str:
        """The target, as a bare id or as `external:RIG:ID`."""

    @property
    def type(self) -> str:
        """The edge type, such as "blocks"."""

    @property
    def metadata(self) -> str:
        """A JSON document encoded as a string, as bd writes it."""


class Bead(Protocol):
    """The fields of a bead that the index reads, under bd's names."""

    id: str
    priority: int
    assignee: str
    labels: Sequence[str]
    pinned: bool
    ephemeral: bool
    created_at: datetime
    updated_at: datetime
    defer_until: datetime | None
    span: tuple[int, int]
    """The start and end offsets of the bead's full record in `Snapshot.data`."""

    @property
    def status(self) -> str:
        """The status, such as "open"."""

    @property
    def issue_type(self) -> str:
        """The type, such as "task"."""

    @property
    def dependencies(self) -> Sequence[Edge]:
        """The edges from this bead to its targets."""


class Snapshot(NamedTuple):
    """The content of a store at one point in time."""

    data: bytes
    """A buffer that contains each bead as a UTF-8 JSON object."""
    beads: Sequence[Bead]
    """One bead for each id, excluding deleted beads."""
    deleted: Collection[str] = ()
    """The ids of deleted beads."""
    memories: Mapping[str, str] = {}
    problems: Sequence[str] = ()
    """A message, with the file and line, for each part that could not be parsed."""
    unreadable: Collection[str] = ()
    """The ids of beads whose records could not be parsed. They still block their dependents."""


class Staleness(NamedTuple):
    """Why an `Export` may be out of date."""

    reason: str
    as_of: float | None
    """The Unix time of the export, or None if it can only be inferred from the newest bead."""


class Export(Protocol):
    """A local copy of a store that is slow to read."""

    def is_current(self) -> bool:
        """Return False if `update` is needed. Every command calls this, so it must be cheap."""

    def update(self, checkpoint: Callable[[], None]) -> None:
        """Refresh the copy within a timeout. This may run in a thread; `checkpoint` raises if it is cancelled."""

    def exchange(self, push: bool) -> None:
        """Pull from the database's own remote, then push if `push` is true. A new clone gets its database here."""

    def staleness(self) -> Staleness | None:
        """Return why the copy may be out of date, or None. Valid after `is_current` or `update`."""


class Store(Protocol):
    """The beads of one rig."""

    @property
    def layout(self) -> str:
        """The name of the storage format."""

    @property
    def folder(self) -> str:
        """The path of the store's directory."""

    @property
    def export(self) -> Export | None:
        """The local copy, or None if the store is read directly."""

    def watched(self) -> Sequence[str]:
        """Return paths of which at least one changes whenever the result of `read` does."""

    def read(self) -> Snapshot:
        """Return the current content."""

    def comments(self, bead: BeadRecord) -> list[CommentRecord]:
        """Return the comments of `bead`, whose record in the snapshot may contain only their count."""

    def writing(self, author: Author) -> AbstractContextManager[Writer]:
        """Open an exclusive write session. Its changes are durable once the block exits without an exception."""
