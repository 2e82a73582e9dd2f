"""The interface for modifying a store."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from allbeads.errors import AbError, HeldError
lazy from allbeads.records import BeadFields, BeadRecord, CommentRecord


class Author(NamedTuple):
    """The identity under which a change is recorded."""

    name: str
    email: str = ""
    is_chosen: bool = False
    """Whether the name was given explicitly. The default name is shared by the user and all of their agents."""


class Change(NamedTuple):
    """An atomic update, applied to the bead's state at the time of the write."""

    fields: Mapping[str, Any] = {}
    """New values under bd's field names. None clears a field."""
    add_labels: Sequence[str] = ()
    remove_labels: Sequence[str] = ()
    append_notes: str = ""
    claim: Literal["no", "once", "repeatable"] = "no"
    """Whether to claim the bead for the author. "repeatable" also succeeds if the author already has the claim."""
    expected: Mapping[str, str] = {}
    """The values that text fields had when they were read. The change is rejected if one differs."""
    force: bool = False
    """Whether to close a bead that the store's own checks would keep open."""

    def check(self, bead: BeadRecord, author: Author) -> None:
        """Verify the preconditions against the current `bead`. A writer calls this while it holds the write lock.

        Raises:
            HeldError: The bead is already claimed.
            AbError: A field differs from `expected`, or the bead's status does not allow a claim.
        """
        for field, value in self.expected.items():
            if (bead.get(field) or "") != value:
                raise AbError(f"Someone else changed the {field} of {bead['id']} in the meantime.", "Start again.")
        if self.claim == "no":
            return
        status, assignee = bead.get("status", "open"), bead.get("assignee") or ""
        if status == "open" and assignee in ("", author.name):
            return
        if status == "in_progress" and assignee == author.name and self.claim == "repeatable":
            return
        if status in ("open", "in_progress", "hooked"):
            hint = "`ab ready --claim` takes the next free bead."
            if assignee == author.name:
                hint = "Give each agent a name of its own with --actor."
            raise HeldError(f"{bead['id']} is already claimed by {assignee or 'someone'}.", hint, holder=assignee)
        raise AbError(f"{bead['id']} is {status}, so it can't be claimed.", "Only an open bead can.")


class Writer(Protocol):
    """A write session. Ids are exact, and edge targets are in the form of `Ref.stored_form`."""

    def start(self, prefix: str) -> None:
        """Initialize a store, with the id prefix `prefix`, in an empty directory."""

    def create(self, fields: BeadFields, parent: str | None, edges: Sequence[tuple[str, str]]) -> BeadRecord:
        """Create a bead, and return it.

        Args:
            fields: The initial values.
            parent: The id of a bead in this store, from which the new id is derived.
            edges: Pairs of an edge type and a target.
        """

    def adopt(self, fields: BeadRecord, edges: Sequence[tuple[str, str]]) -> None:
        """Add a bead with a preassigned `id`, unless that id exists. Its timestamps are kept if the store allows it."""

    def update(self, bead_id: str, change: Change) -> BeadRecord:
        """Apply `change`, and return the updated bead."""

    def delete(self, bead_id: str, reason: str) -> None:
        """Delete a bead."""

    def add_edge(self, bead_id: str, target: str, kind: str) -> None:
        """Add an edge of the type `kind` from a bead to `target`."""

    def remove_edge(self, bead_id: str, target: str) -> None:
        """Remove the edge from a bead to `target`."""

    def comment(self, bead_id: str, text: str) -> CommentRecord:
        """Add a comment, and return it."""

    def remember(self, key: str, value: str | None) -> None:
        """Store the memory `key`, or delete it if `value` is None."""


@runtime_checkable
class Loader(Protocol):
    """An optional bulk interface for a `Writer` whose individual writes are slow."""

    def load(self, beads: Sequence[BeadRecord]) -> list[BeadRecord]:
        """Add beads with their comments but without their edges, and return those that were added.

        The caller passes the remaining beads to `Writer.adopt`.
        """
