"""Writes to a JSONL store in bd's format, so that bd and br can still read it."""

import codecs
import itertools
import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import cast
lazy from uuid import uuid4

from allbeads.errors import NotFoundError, UsageError, suggest_spelling
from allbeads.files import replace_file
from allbeads.model import BEAD_DEFAULTS, ISSUE_TYPES, PARENT_CHILD, STATUSES, get_id_prefix
from allbeads.protocols.writing import Author, Change
from allbeads_storage.beads_directory import BeadsDirectory
from allbeads_storage.jsonl.edits import LineEditBuffer
from allbeads_storage.jsonl.reader import JsonlFile
from allbeads_storage.jsonl.records import normalize_bead, parse_datetime, parse_line
lazy from allbeads.records import BeadFields, BeadRecord, CommentRecord, DependencyRecord
lazy from allbeads_storage.jsonl.ids import allocate_child_id, generate_hash_ids

_CLOSE_FIELDS = ("closed_at", "close_reason", "closed_by_session")
_MAX_UPDATED_AT = datetime(9999, 1, 1, tzinfo=UTC)
_BUILTIN_VALUES = frozendict(status=STATUSES, issue_type=ISSUE_TYPES)
_CUSTOM_VALUE_SETTINGS = frozendict(status="status.custom", issue_type="types.custom")


class JsonlWriter:
    """A `Writer` that buffers its changes until `save`.

    `files` has the store's own file first, followed by any other file that may have a newer version of a bead.
    """

    def __init__(
        self,
        directory: BeadsDirectory,
        layout: str,
        files: Sequence[JsonlFile],
        memories_file: JsonlFile,
        author: Author,
        rig_name: str,
    ) -> None:
        self._directory = directory
        self._layout = layout
        self._files = files
        self._author = author
        self._rig_name = rig_name
        self._bead_edits = LineEditBuffer(files[0])
        self._memory_edits = self._bead_edits if memories_file is files[0] else LineEditBuffer(memories_file)
        self._pending_beads: dict[str, BeadRecord] = {}

    def save(self) -> None:
        """Write all buffered changes."""
        self._bead_edits.save()
        if self._memory_edits is not self._bead_edits:
            self._memory_edits.save()

    def start(self, prefix: str) -> None:
        """Create the config and an empty JSONL file."""
        replace_file(self._directory.join_path("config.yaml"), f'issue-prefix: "{prefix}"\n'.encode(), mode=0o666)
        replace_file(self._directory.jsonl_path, b"", mode=0o666)

    def create(self, fields: BeadFields, parent: str | None, edges: Sequence[tuple[str, str]]) -> BeadRecord:
        """Add a bead with a hash id, or with the next child id of `parent`."""
        self._require_declared_values(fields)
        nanoseconds = time.time_ns()
        if parent is None:
            bead_id = self._generate_id(fields, nanoseconds)
        else:
            bead_id = allocate_child_id(self._get_bead(parent)["id"], self._used_ids)
            edges = [(PARENT_CHILD, parent), *edges]
        return self._add_bead(bead_id, fields, edges, _format_timestamp(datetime.fromtimestamp(nanoseconds / 1e9, UTC)))

    def adopt(self, fields: BeadRecord, edges: Sequence[tuple[str, str]]) -> None:
        """Add a bead with the given id, unless that is in use. A type that the store lacks becomes "task"."""
        if fields["id"] in self._used_ids:
            return
        issue_type = fields.get("issue_type", "task")
        if issue_type not in ISSUE_TYPES and issue_type not in self._get_custom_values("issue_type"):
            issue_type = "task"
        bead: BeadRecord = {**fields, "issue_type": issue_type}
        self._add_bead(bead["id"], bead, edges, bead["created_at"])

    def update(self, bead_id: str, change: Change) -> BeadRecord:
        """Apply `change`. If it has no effect, nothing is written and `updated_at` stays."""
        old_bead = self._get_bead(bead_id)
        change.check(old_bead, self._author)
        self._require_declared_values(change.fields)
        bead = _apply_fields(old_bead, self._resolve_change(old_bead, change))
        return old_bead if bead == old_bead else self._stage_update(bead)

    def delete(self, bead_id: str, reason: str) -> None:
        """Replace a bead with a tombstone, since the next merge or import would restore a removed line."""
        bead = self._get_bead(bead_id)
        tombstone_fields = {
            "closed_at": None,
            "status": "tombstone",
            "deleted_at": _format_now(),
            "deleted_by": self._author.name,
            "delete_reason": reason,
            "original_type": bead.get("issue_type", "task"),
        }
        self._stage_update(_apply_fields(bead, tombstone_fields))

    def add_edge(self, bead_id: str, target: str, kind: str) -> None:
        """Add an edge of type `kind`, replacing any other edge to `target`."""
        self._replace_edges(bead_id, target, [self._build_edge(bead_id, target, kind, _format_now())])

    def remove_edge(self, bead_id: str, target: str) -> None:
        """Remove the edge to `target`."""
        self._replace_edges(bead_id, target, [])

    def comment(self, bead_id: str, text: str) -> CommentRecord:
        """Add a comment, and return it."""
        bead = self._get_bead(bead_id)
        comment: CommentRecord = {
            "id": next(self._comment_numbers) if self._comment_numbers else str(uuid4()),
            "issue_id": bead_id,
            "author": self._author.name,
            "text": text,
            "created_at": _format_now(),
        }
        bead["comments"] = [*(bead.get("comments") or ()), comment]
        if "comment_count" in bead:
            bead["comment_count"] = len(bead["comments"])
        self._stage_update(bead)
        return comment

    def remember(self, key: str, value: str | None) -> None:
        """Set a memory, or delete it if `value` is None. Any duplicate lines of `key` are removed."""
        for edits in {self._bead_edits, self._memory_edits}:
            for index in edits.file.memory_line_indexes.get(key, ()):
                edits.set_line(key, index, None)
        record = None if value is None else {"_type": "memory", "key": key, "value": value}
        indexes = self._memory_edits.file.memory_line_indexes.get(key)
        self._memory_edits.set_line(f"memory {key}", indexes[-1] if indexes else None, record)

    def _generate_id(self, fields: BeadFields, nanoseconds: int) -> str:
        top_level_count = sum("." not in bead_id for bead_id in self._used_ids)
        description = fields.get("description", "")
        candidates = generate_hash_ids(
            self._id_prefix, fields["title"], description, self._author.name, nanoseconds, top_level_count
        )
        return next(bead_id for bead_id in candidates if bead_id not in self._used_ids)

    def _add_bead(
        self, bead_id: str, fields: BeadFields, edges: Sequence[tuple[str, str]], created_at: str
    ) -> BeadRecord:
        self._used_ids.add(bead_id)
        bead: BeadRecord = {"id": bead_id, "title": "", "status": "open", **fields}
        if self._author.email:
            bead["owner"] = self._author.email
        bead["created_at"] = created_at
        bead["created_by"] = self._author.name
        bead["updated_at"] = created_at
        if edges:
            dependencies = [self._build_edge(bead_id, target, edge_type, created_at) for edge_type, target in edges]
            bead = {**bead, "dependencies": dependencies}
        return self._stage_bead(bead)

    def _resolve_change(self, bead: BeadRecord, change: Change) -> dict[str, object]:
        """Return the new value of every field that `change` affects. None removes a field."""
        fields: dict[str, object] = dict(change.fields)
        if change.claim != "no":
            fields |= {"status": "in_progress", "assignee": self._author.name}
        old_metadata = bead.get("metadata")
        if isinstance(old_metadata, dict) and isinstance(new_metadata := fields.get("metadata"), dict):
            fields["metadata"] = old_metadata | new_metadata
        if change.append_notes:
            fields["notes"] = "\n".join(filter(None, [bead.get("notes"), change.append_notes]))
        if change.add_labels or change.remove_labels:
            labels = dict.fromkeys([*(bead.get("labels") or ()), *change.add_labels])
            fields["labels"] = [label for label in labels if label not in change.remove_labels] or None
        if fields.get("status") == "closed":
            if bead.get("status") != "closed":
                fields["closed_at"] = _format_now()
        elif "status" in fields:
            fields |= dict.fromkeys(_CLOSE_FIELDS)
        return fields

    def _get_bead(self, bead_id: str) -> BeadRecord:
        """Return a normalized copy of the bead's newest version, or raise NotFoundError."""
        bead = self._pending_beads.get(bead_id) or self._read_bead(bead_id)
        if bead is None or bead["status"] == "tombstone":
            raise NotFoundError(f"There is no bead `{bead_id}` in {self._files[0].path}.", "It was just deleted.")
        return bead.copy()

    def _read_bead(self, bead_id: str) -> BeadRecord | None:
        files = [file for file in self._files if bead_id in file.beads]
        newest_file = max(files, key=lambda file: file.beads[bead_id].updated_at, default=None)
        if newest_file is None or newest_file.beads[bead_id].status == "tombstone":
            return None
        stored = parse_line(newest_file.lines[newest_file.line_indexes[bead_id]].removeprefix(codecs.BOM_UTF8))
        bead = normalize_bead(stored) | {"priority": newest_file.beads[bead_id].priority}
        bead |= {key: None for key, value in stored.items() if value is None and key not in bead}  # preserve nulls
        for field, default in BEAD_DEFAULTS.items():
            if bead.get(field) is None:
                bead[field] = default
        return cast("BeadRecord", bead)

    def _stage_update(self, bead: BeadRecord) -> BeadRecord:
        """Advance `updated_at` by a second or more, since importers keep the newer version and Dolt stores seconds."""
        updated_at = datetime.now(UTC)
        if bead.get("updated_at"):
            previous = min(parse_datetime("updated_at", bead["updated_at"]), _MAX_UPDATED_AT)
            step = timedelta(seconds=0 if bead["id"] in self._pending_beads else 1)  # a pending version is unpublished
            updated_at = max(updated_at, previous + step)
        return self._stage_bead({**bead, "updated_at": _format_timestamp(updated_at)})

    def _stage_bead(self, bead: BeadRecord) -> BeadRecord:
        self._pending_beads[bead["id"]] = bead
        self._bead_edits.set_line(bead["id"], self._files[0].line_indexes.get(bead["id"]), bead)
        return bead.copy()

    def _build_edge(self, bead_id: str, target: str, edge_type: str, created_at: str) -> DependencyRecord:
        return {
            "issue_id": bead_id,
            "depends_on_id": target,
            "type": edge_type,
            "created_at": created_at,
            "created_by": self._author.name,
        }

    def _replace_edges(self, bead_id: str, target: str, new_edges: list[DependencyRecord]) -> None:
        bead = self._get_bead(bead_id)
        edges = [edge for edge in bead.get("dependencies") or () if edge["depends_on_id"] != target] + new_edges
        if "dependency_count" in bead:
            bead["dependency_count"] = sum(edge["type"] == "blocks" for edge in edges)
        self._stage_update(_apply_fields(bead, {"dependencies": edges or None}))

    @cached_property
    def _used_ids(self) -> set[str]:
        return {bead_id for file in self._files for bead_id in (*file.beads, *file.find_unreadable_ids())}

    @cached_property
    def _id_prefix(self) -> str:
        bead_ids = (bead.id for bead in self._files[0].beads.values() if bead.status != "tombstone")
        prefix_counts = Counter(filter(None, map(get_id_prefix, bead_ids)))
        # With exactly one prefix in use, skip the config and the import of the YAML parser.
        if len(prefix_counts) != 1 and (configured := self._directory.get_setting("issue-prefix").rstrip("-")):
            return configured
        return prefix_counts.most_common(1)[0][0] if prefix_counts else self._rig_name.lower().replace(".", "-")

    def _require_declared_values(self, fields: Mapping[str, object]) -> None:
        """Raise UsageError for an undeclared status or type, which would make bd reject the whole file."""
        for field, builtin_values in _BUILTIN_VALUES.items():
            value = fields.get(field)
            if value is None or value in builtin_values:
                continue
            valid_values = {*builtin_values, *self._get_custom_values(field)}
            if value not in valid_values:
                hint = suggest_spelling(str(value), valid_values) or f"Use one of: {', '.join(sorted(valid_values))}."
                hint += (
                    f" To add it, set `{_CUSTOM_VALUE_SETTINGS[field]}` in {self._directory.join_path('config.yaml')}."
                )
                raise UsageError(f"`{value}` is no {field.removeprefix('issue_')} of this store.", hint)

    def _get_custom_values(self, field: str) -> set[str]:
        """Return the statuses or types that the config declares or that a bead already has."""
        entries = self._directory.get_setting(_CUSTOM_VALUE_SETTINGS[field]).split(",")
        declared = {entry.strip().partition(":")[0] for entry in entries if entry}
        in_use = {getattr(bead, field) for bead in self._files[0].beads.values()}
        return declared | (in_use - {"tombstone"})

    @cached_property
    def _comment_numbers(self) -> Iterator[int] | None:
        """Unused integer comment ids, or None if the store uses strings.

        br and bd up to 0.60 read only integers, and bd 0.62 imports only strings.
        """
        numbers = [
            int(number)
            for file in self._files
            for line in file.lines
            if (start := line.find(b'"comments"')) >= 0
            for number in re.findall(rb'[{,]\s*"id":\s*(\d{1,18})\b', line[start:])
        ]
        return itertools.count(1 + max(numbers, default=0)) if numbers or self._layout != "jsonl" else None


def _apply_fields(bead: BeadRecord, fields: Mapping[str, object]) -> BeadRecord:
    """Return a copy of `bead` with `fields` set. A value of None removes the field."""
    updated = dict(bead)
    for field, value in fields.items():
        if value is None:
            updated.pop(field, None)
        else:
            updated[field] = value
    return cast("BeadRecord", updated)


def _format_timestamp(value: datetime) -> str:
    return value.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def _format_now() -> str:
    return _format_timestamp(datetime.now(UTC))
