"""Sync sources: external trackers whose items are mirrored as beads.

A source only translates requests and data; the mirror decides what to merge. Any method may raise an `AbError` that
names the cause, in which case the mirror keeps its cursor and its outbox.
"""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol, TypedDict

from allbeads.errors import AbError


class RefusedError(AbError):
    """The tracker definitely did not apply this write. After any other error, it may have."""

    code = "refused"


class UnavailableError(RefusedError):
    """The tracker accepts no write for now: it is unreachable, the token has expired, or the quota is exhausted."""

    code = "unavailable"


class Remark(NamedTuple):
    """A comment on an item. A source must omit comments whose visibility is restricted."""

    id: str
    author: str
    text: str
    created_at: str
    is_trusted: bool
    """Whether the author has write access."""
    marker: str | None = None
    """The `marker` that was passed to `Tracker.comment`, if AllBeads wrote the comment."""


class Attachment(NamedTuple):
    """A file that is attached to an item."""

    id: str
    name: str
    """The file name, which is untrusted input."""
    size: int
    """The size in bytes."""


class ItemFields(TypedDict, total=False):
    """The mirrored fields of an item, under bd's names and with bd's values."""

    title: str
    description: str
    """Markdown."""
    status: str
    priority: int
    issue_type: str
    labels: list[str]
    """Sorted."""
    id: str
    """The bead's id. Passed only to `Tracker.create`."""
    close_reason: str
    """Passed only to `Tracker.update`, together with `status`."""


class Item(NamedTuple):
    """An issue in the tracker."""

    id: str
    """The tracker's id, preferably one that does not change when the item is moved."""
    ref: str
    """The bead's `external_ref`."""
    url: str
    fields: ItemFields
    """The values of the fields that `Source.fields` lists."""
    is_trusted: bool
    """Whether the author has write access."""
    parent: str | None = None
    """The id of the parent item."""
    blocked_by: Sequence[str] = ()
    """The ids of the items that block this one."""
    remarks: Sequence[Remark] = ()
    attachments: Sequence[Attachment] = ()
    marker: str | None = None
    """The `marker` that was passed to `Tracker.create`, if AllBeads created the item."""
    home: str | None = None
    """The name of the source that now contains the item, if it has moved to another one."""
    created_at: str = ""
    """An RFC 3339 timestamp. It is copied to the bead, so that teammates import identical records."""
    is_selected: bool = True
    """False if the source's filter excludes the item. No bead is then created, but an existing bead is still synced."""


class Page(NamedTuple):
    """One page of changed items."""

    items: Sequence[Item]
    cursor: str
    """The position at which the next sync resumes. It is saved only after the last page has been read."""


class Tracker(Protocol):
    """An open connection to one project or repository."""

    def pages(self, cursor: str | None) -> AsyncIterator[Page]:
        """Verify the token, then yield the items that changed since `cursor`, or all items if it is None.

        Successive calls may overlap.
        """

    async def fetch(self, item_id: str, ref: str) -> Item | None:
        """Return an item, or None if it is not visible.

        `item_id` may be empty. Moves and transfers are followed, so the result may have another id.
        """

    async def find(self, marker: str, since: float) -> Item | None:
        """Return the item that was created with `marker` after the Unix time `since`, to recover from a lost response.

        None is inconclusive, because the tracker's search index may lag.
        """

    async def create(self, fields: ItemFields, marker: str) -> Item:
        """Create an item in a single request. The status may be left to a later `update`."""

    async def update(self, item: Item, changes: ItemFields) -> None:
        """Write the fields in `changes`, and no others."""

    async def comment(self, item: Item, text: str, marker: str) -> None:
        """Add a comment that can later be recognized by `marker`."""

    async def link(self, item: Item, other: Item, kind: str, *, present: bool) -> None:
        """Idempotently add or remove the link from `item` to `other`.

        `other` is the parent if `kind` is "parent-child", and the blocker if it is "blocks".
        """

    async def download(self, attachment: Attachment, path: str) -> None:
        """Save the content of `attachment` at `path`."""


class Source(Protocol):
    """The configuration of one mirrored project or repository."""

    @property
    def kind(self) -> str:
        """The name of the source's command, such as "jira"."""

    @property
    def name(self) -> str:
        """Identifies the site and the project or repository. The mirror's saved state is keyed by it."""

    @property
    def site(self) -> str:
        """The namespace within which item ids are unique."""

    @property
    def rig(self) -> str:
        """The name of the rig that stores the mirrored beads."""

    @property
    def fields(self) -> Collection[str]:
        """The supported subset of title, description, status, priority, issue_type and labels."""

    @property
    def has_workflow(self) -> bool:
        """Whether the tracker has statuses other than open and closed."""

    @property
    def settings(self) -> Mapping[str, object]:
        """The source's config table, including the keys that the mirror defines."""

    def owns(self, ref: str) -> bool:
        """Return whether the `external_ref` value `ref` belongs to this project or repository."""

    def connect(self) -> AbstractAsyncContextManager[Tracker]:
        """Open a connection to the tracker."""

    def delivery_id(self, headers: Mapping[str, str], body: bytes) -> str | None:
        """Return the id of a webhook request, or None if its signature is invalid. Header names are lowercase."""
