"""Presents the checklist as a tracker. The mirror does the merging, and decides what to write."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext

from allbeads.errors import ConfigError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.model import Context
from allbeads.protocols.sources import Attachment, Item, ItemFields, Page, RefusedError, Remark, Source, Tracker
from allbeads_checklist.document import Document, Task, escape_line
from allbeads_federation.api import Fleet

_EXPORTED_ID_PREFIX = "m"
"""The id of a task that was exported from a bead is this prefix and the mirror's marker."""


class ChecklistSource:
    """Implements both `Source` and `Tracker`, since a file needs no connection."""

    kind = "checklist"
    fields = ("title", "status")
    has_workflow = False

    def __init__(self, host: Host, context: Context) -> None:
        self._host = host
        self._context = context
        self.settings = context.settings["checklist"]
        self.rig: str = self.settings["rig"]
        self.name = self.site = f"{self.rig.lower()}/{os.path.basename(self.settings['file'])}"
        self._cached_document: Document | None = None

    def owns(self, ref: str) -> bool:
        """Return whether `ref` names a task of this file."""
        return ref.startswith(f"checklist:{self.name}#")

    def connect(self) -> AbstractAsyncContextManager[Tracker]:
        """Return this object as the tracker."""
        return nullcontext(self)

    def delivery_id(self, headers: Mapping[str, str], body: bytes) -> None:
        """Reject every webhook, since a file sends none."""

    def read_document(self) -> Document:
        """Read the configured file from the rig's checkout."""
        for rig in Fleet(self._host).in_context(self._context.name):
            if rig.name.lower() == self.rig.lower():
                path = self._host.paths.expand(self.settings["file"], rig.path)
                if not os.path.exists(path):
                    raise RefusedError(f"{path} does not exist.", "Create it, or correct `checklist.file`.")
                return Document(path)
        raise ConfigError(f"The context `{self._context.name}` has no rig `{self.rig}`.", "Correct `checklist.rig`.")

    async def pages(self, cursor: str | None) -> AsyncIterator[Page]:
        """Yield all tasks as one page."""
        yield Page([self._build_item(task) for task in self._get_tasks().values()], "all")

    async def fetch(self, item_id: str, ref: str) -> Item | None:
        """Return the task with `item_id` or, if that is empty, the one that `ref` names."""
        task = self._get_tasks().get(item_id or ref.rpartition("#")[2])
        return self._build_item(task) if task else None

    async def find(self, marker: str, since: float) -> Item | None:
        """Return the task that was created with `marker`."""
        return await self.fetch(_EXPORTED_ID_PREFIX + marker, "")

    async def create(self, fields: ItemFields, marker: str) -> Item:
        """Append a task, unless one with `marker` exists."""
        document = self.read_document()
        task_id = _EXPORTED_ID_PREFIX + marker
        if task_id not in document.tasks:
            document.add_task(Task(task_id, escape_line(fields["title"])))
            document.save()
        return self._build_item(document.tasks[task_id])

    async def update(self, item: Item, changes: ItemFields) -> None:
        """Change a task's title or checkbox."""
        document, task = self._read_task(item)
        if "title" in changes:
            task.title = escape_line(changes["title"])
        if "status" in changes:
            task.checkbox = "x" if changes["status"] == "closed" else " "
        document.save()

    async def comment(self, item: Item, text: str, marker: str) -> None:
        """Add a note below a task."""
        document, task = self._read_task(item)
        document.add_note(task, text, marker)
        document.save()

    async def link(self, item: Item, other: Item, kind: str, *, present: bool) -> None:
        """Add or remove an edge. A new parent replaces the previous one."""
        document, task = self._read_task(item)
        target_edge = f"{kind}:{other.id}"
        task.edges = [edge for edge in task.edges if edge != target_edge]
        if present:
            if kind == "parent-child":
                task.edges = [edge for edge in task.edges if not edge.startswith("parent-child:")]
            task.edges.append(target_edge)
        document.save()

    async def download(self, attachment: Attachment, path: str) -> None:
        """Raise RefusedError."""
        raise RefusedError("A checklist has no attachments.")

    def _get_tasks(self) -> dict[str, Task]:
        if self._cached_document is None or not self._cached_document.is_current():
            self._cached_document = self.read_document()
        return self._cached_document.tasks

    def _read_task(self, item: Item) -> tuple[Document, Task]:
        """Bypass the cache, because the caller edits the result."""
        document = self.read_document()
        if item.id not in document.tasks:
            raise RefusedError(f"The line of {item.ref} has been removed.", "Sync again.")
        return document, document.tasks[item.id]

    def _build_item(self, task: Task) -> Item:
        edges = [edge.split(":") for edge in task.edges]
        return Item(
            task.id,
            f"checklist:{self.name}#{task.id}",
            url="",
            fields={"title": " ".join(task.title.split()), "status": "closed" if task.checkbox in "xX" else "open"},
            is_trusted=True,
            parent=next((target_id for kind, target_id in edges if kind == "parent-child"), None),
            blocked_by=[target_id for kind, target_id in edges if kind == "blocks"],
            remarks=[Remark(marker, "", text, "", True, marker) for marker, text in task.notes.items()],
            marker=task.id.removeprefix(_EXPORTED_ID_PREFIX) if task.id.startswith(_EXPORTED_ID_PREFIX) else None,
        )


@hookimpl
def ab_sources(host: Host, context: Context) -> list[Source]:
    """Register the checklist of a context that has a `checklist` table."""
    return [ChecklistSource(host, context)] if context.settings.get("checklist") else []
