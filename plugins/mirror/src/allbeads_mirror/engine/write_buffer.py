"""An in-memory copy of a rig's beads, whose changes reach the store in one batch."""

import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import batched
from typing import Any, NamedTuple, cast

import msgspec

from allbeads.errors import AbError, StoreError
from allbeads.files import read_text
from allbeads.host import Host
from allbeads.model import GATING_EDGES, Rig, get_id_prefix
from allbeads.protocols.writing import Author, Change, Loader, Writer
from allbeads.records import BeadRecord, CommentRecord
from allbeads_federation.api import open_store
from allbeads_mirror.engine.field_merge import SCALAR_FIELDS, FieldValues, get_field
from allbeads_mirror.state import Edge

MIRROR_AUTHOR = "mirror"
_BULK_LOAD_SIZE = 500


class _QueuedWrite(NamedTuple):
    """A write that waits for `flush`."""

    bead_id: str
    apply: Callable[[Writer], BeadRecord | None]
    is_covered_by_load: bool = True
    """Whether a bulk load of the bead makes this write unnecessary."""


class BeadWriteBuffer:
    """A rig's beads during one sync. Each write modifies the bead in `beads` at once, and the store on `flush`."""

    def __init__(self, host: Host, rig: Rig) -> None:
        self.rig = rig
        self._host = host
        self._store = open_store(host, rig)
        if export := self._store.export:
            if not export.is_current():
                export.update(lambda: None)
            if stale := export.staleness():
                raise StoreError(f"The beads of {rig.full_name} may be out of date: {stale.reason}", "See `ab doctor`.")
        snapshot = self._store.read()
        self.beads: dict[str, BeadRecord] = {
            bead.id: msgspec.json.decode(snapshot.data[slice(*bead.span)]) for bead in snapshot.beads
        }
        self.unavailable_ids = {*snapshot.deleted, *snapshot.unreadable}
        self.id_prefix = self._detect_id_prefix()
        self._edge_targets = {target for bead in self.beads.values() for _, target in get_edges(bead)}
        self._queue: list[_QueuedWrite] = []
        self._new_ids: list[str] = []

    def load_comments(self, bead: BeadRecord) -> list[CommentRecord]:
        """Return the comments of `bead`, and cache them in it."""
        bead["comments"] = self._store.comments(bead)
        return list(bead["comments"])

    def add_bead(self, bead: BeadRecord) -> None:
        """Create a bead under its given id."""
        self.beads[bead["id"]] = bead.copy()
        self._new_ids.append(bead["id"])
        self._queue.append(_QueuedWrite(bead["id"], lambda writer: writer.adopt(bead, ())))

    def update_bead(self, bead: BeadRecord, values: FieldValues, add_labels: set[str], remove_labels: set[str]) -> None:
        """Change fields and labels. The write fails if someone else changes one of those fields before `flush`."""
        expected: dict[str, Any] = {field: get_field(bead, field) or "" for field in values if field in SCALAR_FIELDS}
        change = Change(values, sorted(add_labels), sorted(remove_labels), expected=expected, force=True)
        labels = {*(bead.get("labels") or ()), *add_labels} - remove_labels
        _set_fields(bead, {**values, "labels": sorted(labels)})
        self._queue.append(_QueuedWrite(bead["id"], lambda writer: writer.update(bead["id"], change)))

    def add_comment(self, bead: BeadRecord, text: str) -> None:
        """Add a comment by the mirror."""
        bead["comments"] = [*self.load_comments(bead), {"author": MIRROR_AUTHOR, "text": text}]
        bead["comment_count"] = len(bead["comments"])

        def write_comment(writer: Writer) -> None:
            writer.comment(bead["id"], text)

        self._queue.append(_QueuedWrite(bead["id"], write_comment))

    def add_edge(self, bead: BeadRecord, kind: str, target: str) -> None:
        """Make `bead` depend on `target`."""
        dependencies = [*(bead.get("dependencies") or ()), {"type": kind, "depends_on_id": target}]
        _set_fields(bead, {"dependencies": dependencies})
        self._edge_targets.add(target)
        self._queue.append(
            _QueuedWrite(bead["id"], lambda writer: writer.add_edge(bead["id"], target, kind), is_covered_by_load=False)
        )

    def remove_edge(self, bead: BeadRecord, target: str) -> None:
        """Remove the dependency of `bead` on `target`."""
        _set_fields(bead, {"dependencies": [edge for edge in bead["dependencies"] if edge["depends_on_id"] != target]})
        self._queue.append(_QueuedWrite(bead["id"], lambda writer: writer.remove_edge(bead["id"], target)))

    def would_create_cycle(self, bead_id: str, target: str) -> bool:
        """Return whether an edge from `bead_id` to `target` would close a cycle of gating edges."""
        visited = {target}
        stack = [target] if bead_id in self._edge_targets else []
        while stack:
            if bead := self.beads.get(stack.pop()):
                successors = {successor for kind, successor in get_edges(bead) if kind in GATING_EDGES} - visited
                visited |= successors
                stack += successors
        return bead_id in visited

    def flush(self, *, dry_run: bool) -> dict[str, AbError]:
        """Apply the queued writes, and return the error for each bead that could not be written."""
        queue, self._queue = self._queue, []
        failures: dict[str, AbError] = {}
        if dry_run or not queue:
            return failures
        progress = self._host.screen.progress(f"Writing {self.rig.name}", len(queue))
        with progress as advance, self._store.writing(Author(MIRROR_AUTHOR)) as writer:
            loaded_ids = self._bulk_load(writer)
            for write in queue:
                is_applied = write.is_covered_by_load and write.bead_id in loaded_ids
                if not is_applied and write.bead_id not in failures:
                    try:
                        if stored_bead := write.apply(writer):
                            self._copy_timestamp(stored_bead)
                    except AbError as error:
                        failures[write.bead_id] = error
                advance()
        return failures

    def _bulk_load(self, writer: Writer) -> set[str]:
        """Write the new beads in batches if `writer` supports it, and return the ids of those that it accepted."""
        new_beads = [self.beads[bead_id] for bead_id in self._new_ids]
        self._new_ids = []
        loaded_ids = set()
        if isinstance(writer, Loader):
            for batch in batched(new_beads, _BULK_LOAD_SIZE, strict=False):
                for stored_bead in writer.load(batch):
                    self._copy_timestamp(stored_bead)
                    loaded_ids.add(stored_bead["id"])
        return loaded_ids

    def _copy_timestamp(self, stored_bead: BeadRecord) -> None:
        self.beads[stored_bead["id"]]["updated_at"] = stored_bead.get("updated_at", "")

    def _detect_id_prefix(self) -> str:
        """Return the most common prefix in the store, or else the configured one, or else the rig's name."""
        if prefix_counts := Counter(filter(None, map(get_id_prefix, sorted(self.beads)))):
            return prefix_counts.most_common(1)[0][0]
        with suppress(FileNotFoundError):
            config = read_text(os.path.join(self._store.folder, "config.yaml"))
            if match := re.search(r"""^issue-prefix:\s*["']?([\w-]*\w)""", config, re.MULTILINE):
                return match[1]
        return self.rig.name.lower().replace(".", "-")


def get_edges(bead: BeadRecord) -> set[Edge]:
    """Return the dependencies of `bead`."""
    return {(edge.get("type") or "blocks", edge["depends_on_id"]) for edge in bead.get("dependencies") or ()}


def _set_fields(bead: BeadRecord, values: Mapping[str, object]) -> None:
    """Update the buffer's own copy of a bead in place, including the keys that its type declares read-only."""
    cast("FieldValues", bead).update(values)
