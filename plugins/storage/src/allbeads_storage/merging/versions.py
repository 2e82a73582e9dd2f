"""One version of a store's file in a merge, and helpers for its lines and timestamps."""

import codecs
import json
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from allbeads_storage.jsonl.edits import encode_record
from allbeads_storage.jsonl.reader import JsonlFile
from allbeads_storage.jsonl.records import EPOCH, decode_record, parse_datetime, parse_line
lazy from allbeads.records import BeadRecord

_MAX_TIME = datetime(9999, 12, 30, tzinfo=UTC)


def strip_line(line: bytes) -> bytes:
    """Remove the byte-order mark and the line ending."""
    return line.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")


def decode_bead(line: bytes) -> BeadRecord:
    """Return the normalized bead of a readable line."""
    _, normalized_line = decode_record(parse_line(strip_line(line).strip()))
    bead: BeadRecord = json.loads(normalized_line)
    return bead


def get_time(record: Mapping[str, object], field: str = "updated_at") -> datetime:
    """Return a timestamp of a bead or comment, or the epoch if it is missing or invalid."""
    try:
        return parse_datetime(field, record[field])
    except KeyError, ValueError:
        return EPOCH


def is_deletion_stub(bead: BeadRecord) -> bool:
    """Detect a tombstone that bd 0.30 generated from its deletion log, without the real title and `created_at`."""
    return (bead.get("status"), bead.get("title")) == ("tombstone", "(deleted)")


def format_time_after(*beads: Mapping[str, object]) -> str:
    """Return a time at least a second after each `updated_at`. Importers keep the newer one, and Dolt has seconds."""
    latest = min(_MAX_TIME, max(EPOCH, *map(get_time, beads))).astimezone(UTC)
    later = latest.replace(microsecond=0) + timedelta(seconds=2 if latest.microsecond else 1)
    return later.isoformat().replace("+00:00", "Z")


def replace_ids(bead: BeadRecord, new_id: str, renames: Mapping[str, str]) -> BeadRecord:
    """Return a copy of `bead` with the id `new_id`, and with its edge targets mapped through `renames`."""
    renamed: BeadRecord = {**bead, "id": new_id}
    if bead.get("dependencies"):
        renamed = {
            **renamed,
            "dependencies": [
                {**edge, "issue_id": new_id, "depends_on_id": renames.get(edge["depends_on_id"], edge["depends_on_id"])}
                for edge in bead["dependencies"]
            ],
        }
    if bead.get("comments") and new_id != bead["id"]:
        renamed["comments"] = [{**comment, "issue_id": new_id} for comment in bead["comments"]]
    return renamed


class FileVersion:
    """The base or one side of a merge. `file` stays as it was parsed, while the other attributes follow renames.

    Attributes:
        bead_lines: The stripped line of each bead, by id.
        line_indexes: The index in `file` of each bead's line, by id.
        memory_lines: The last stripped line of each memory, by key.
        rewritten_lines: The lines that the merge changed without advancing their `updated_at`.
    """

    def __init__(self, name: str, data: bytes) -> None:
        self.file = JsonlFile(name, data)
        lines = self.file.lines
        self.line_indexes = dict(self.file.line_indexes)
        self.bead_lines = {bead_id: strip_line(lines[index]) for bead_id, index in self.line_indexes.items()}
        self.memory_lines = {
            key: strip_line(lines[indexes[-1]]) for key, indexes in self.file.memory_line_indexes.items()
        }
        self.rewritten_lines: set[bytes] = set()

    def get_bead(self, bead_id: str) -> BeadRecord:
        """Decode a bead's line."""
        return decode_bead(self.bead_lines[bead_id])

    def replace_bead(self, bead: BeadRecord) -> None:
        """Replace a bead's line."""
        line = encode_record(bead)
        self.bead_lines[bead["id"]] = line
        self.rewritten_lines.add(line)

    def rename_beads(self, renames: Mapping[str, str]) -> None:
        """Apply all `renames` simultaneously, to the beads and to the edges that lead to them."""
        if not renames:
            return
        affected = [
            self.get_bead(bead_id)
            for bead_id, line in self.bead_lines.items()
            if bead_id in renames or (b'"dependencies"' in line.lower() and self._has_edge_to_any(bead_id, renames))
        ]
        self.bead_lines = {renames.get(bead_id, bead_id): line for bead_id, line in self.bead_lines.items()}
        self.line_indexes = {renames.get(bead_id, bead_id): index for bead_id, index in self.line_indexes.items()}
        for bead in affected:
            self.replace_bead(replace_ids(bead, renames.get(bead["id"], bead["id"]), renames))

    def get_other_lines(self) -> dict[int, bytes]:
        """Return, by index, the headers and unreadable lines: all but beads, memories, markers and blank lines."""
        file = self.file
        recognized = {*file.line_indexes.values(), *file.conflict_marker_lines}
        recognized.update(*file.superseded_lines.values(), *file.memory_line_indexes.values())
        lines = {index: strip_line(line) for index, line in enumerate(file.lines) if index not in recognized}
        return {index: line for index, line in lines.items() if line.strip()}

    def _has_edge_to_any(self, bead_id: str, targets: Mapping[str, str]) -> bool:
        return any(edge["depends_on_id"] in targets for edge in self.get_bead(bead_id).get("dependencies", ()))
