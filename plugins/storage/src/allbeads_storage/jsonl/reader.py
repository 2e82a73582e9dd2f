"""Parser for a whole JSONL file. The newest line of an id wins, and an unreadable line is skipped."""

import codecs
import io
import os
import re
from collections.abc import Iterable, Mapping
from itertools import islice

import msgspec

from allbeads.errors import StoreError
from allbeads.files import read_file
from allbeads.protocols.storage import Snapshot
from allbeads_storage.jsonl.fast_decoder import decode_canonical_line
from allbeads_storage.jsonl.records import (
    Bead,
    decode_record,
    get_record_type,
    normalize_keys,
    parse_line,
    parse_memory,
)

MAX_STORE_BYTES = 1 << 30
CONFLICT_MARKERS = (b"<<<<<<<", b"|||||||", b"=======", b">>>>>>>")

_MAX_LISTED_LINES = 5
_STATUS_PATTERN = "[a-z][a-z0-9_-]*"  # what bd allows for a custom status


class JsonlFile:
    """The parsed contents of one file. Line indexes start at 0.

    Attributes:
        beads: The newest version of each id, including tombstones.
        line_indexes: The line of each of `beads`.
        superseded_lines: The lines of the older versions of each repeated id.
        unreadable_lines: The reason for each line that was skipped.
        invalid_status_lines: The lines that were read, but have a status that bd does not allow.
    """

    def __init__(self, path: str, data: bytes) -> None:
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise StoreError(f"{path} is UTF-16 text.", "Save it again as UTF-8.")
        self.path = path
        self.data = data
        self.lines = io.BytesIO(data).readlines()
        self.beads: dict[str, Bead] = {}
        self.line_indexes: dict[str, int] = {}
        self.superseded_lines: dict[str, list[int]] = {}
        self.memories: dict[str, str] = {}
        self.memory_line_indexes: dict[str, list[int]] = {}
        self.conflict_marker_lines: list[int] = []
        self.unreadable_lines: dict[int, str] = {}
        self.invalid_status_lines: list[int] = []
        self._normalized_data = bytearray()  # a snapshot has this after `data`
        self._parse_lines()

    @classmethod
    def read(cls, path: str) -> JsonlFile:
        """Read and parse a file. A missing file is empty, but a broken symbolic link raises StoreError."""
        try:
            return cls(path, read_file(path, MAX_STORE_BYTES))
        except FileNotFoundError:
            if os.path.islink(path):
                raise StoreError(f"{path} is a link to a file that is missing.", "Restore it from git.") from None
            return cls(path, b"")

    @property
    def is_unreadable(self) -> bool:
        """Whether the file has unreadable lines, and no bead or memory."""
        return bool(self.unreadable_lines) and not (self.beads or self.memories)

    def require_readable(self) -> None:
        """Raise StoreError if the file is unreadable, so that it is not mistaken for an empty store."""
        if self.is_unreadable:
            index = min(self.unreadable_lines)
            message = f"No line of {self.path} can be read. Line {index + 1}: {self.unreadable_lines[index]}."
            raise StoreError(message, "The file must hold one JSON object a line. Restore it from git.")

    def to_snapshot(self) -> Snapshot:
        """Return the contents for the index, or raise StoreError if the file is unreadable."""
        self.require_readable()
        beads = [bead for bead in self.beads.values() if bead.status != "tombstone"]
        deleted = self.beads.keys() - {bead.id for bead in beads} if len(beads) < len(self.beads) else set()
        data = self.data + self._normalized_data if self._normalized_data else self.data
        return Snapshot(data, beads, deleted, self.memories, self.list_problems(), self.find_unreadable_ids())

    def find_unreadable_ids(self) -> set[str]:
        """Return the ids that occur only in unreadable lines."""
        matches = (re.search(rb'"id"\s*:\s*"([^"]+)"', self.lines[index]) for index in self.unreadable_lines)
        return {match[1].decode(errors="replace") for match in matches if match} - self.beads.keys()

    def list_problems(self) -> list[str]:
        """Return warnings about skipped lines, conflict markers, invalid statuses and repeated ids."""
        problems = describe_skipped_lines(self.path, self.unreadable_lines)
        if self.conflict_marker_lines:
            lines = _format_line_numbers(self.conflict_marker_lines)
            problems.append(f"{self.path}: git conflict markers on {lines}; both sides were read.")
        if self.invalid_status_lines:
            lines = _format_line_numbers(self.invalid_status_lines)
            problems.append(f"{self.path}: the status on {lines} is not a name that bd allows.")
        if self.superseded_lines:
            bead_id, *other_ids = self.superseded_lines
            others = f", and {len(other_ids)} more ids repeat" if other_ids else ""
            lines = _format_line_numbers([*self.superseded_lines[bead_id], self.line_indexes[bead_id]])
            problems.append(f"{self.path}: {bead_id} is on {lines}{others}; the newest line counts.")
        return problems

    def _parse_lines(self) -> None:
        beads = self.beads
        line_indexes = self.line_indexes
        end = 0
        for index, line in enumerate(self.lines):
            start = end
            end += len(line)
            bead: Bead | None
            try:
                bead = decode_canonical_line(line)
                bead.span = start, end
            except msgspec.MsgspecError, ValueError:
                bead = self._parse_noncanonical_line(index, line)
                if bead is None:
                    continue
            if bead.id in beads:
                is_older = bead.updated_at < beads[bead.id].updated_at
                self.superseded_lines.setdefault(bead.id, []).append(index if is_older else line_indexes[bead.id])
                if is_older:
                    continue
            beads[bead.id] = bead
            line_indexes[bead.id] = index

    def _parse_noncanonical_line(self, index: int, line: bytes) -> Bead | None:
        text = line.removeprefix(codecs.BOM_UTF8).strip()
        if text.startswith(CONFLICT_MARKERS):
            self.conflict_marker_lines.append(index)
        elif text:
            try:
                return self._add_record(index, normalize_keys(parse_line(text)))
            except ValueError as error:
                self.unreadable_lines[index] = str(error)
        return None

    def _add_record(self, index: int, record: Mapping[str, object]) -> Bead | None:
        record_type = get_record_type(record)
        if record_type == "issue":
            bead, normalized_line = decode_record(record)
            start = len(self.data) + len(self._normalized_data)
            bead.span = start, start + len(normalized_line)
            self._normalized_data += normalized_line
            if not re.fullmatch(_STATUS_PATTERN, bead.status):
                self.invalid_status_lines.append(index)
            return bead
        if record_type == "memory":
            key, value = parse_memory(record)
            self.memories[key] = value
            self.memory_line_indexes.setdefault(key, []).append(index)
        elif "id" in record:
            raise ValueError(f"its `_type` is {record_type[:40]!r}, not 'issue'")
        return None


def describe_skipped_lines(path: str, causes: Mapping[int, str]) -> list[str]:
    """Return a warning for each of the first few skipped lines, and one for all the others."""
    first_causes = islice(causes.items(), _MAX_LISTED_LINES)
    warnings = [f"{path}:{index + 1}: this line was skipped: {cause}." for index, cause in first_causes]
    if len(causes) > _MAX_LISTED_LINES:
        warnings.append(f"{path}: also skipped {_format_line_numbers(list(causes)[_MAX_LISTED_LINES:])}.")
    return warnings


def _format_line_numbers(indexes: Iterable[int]) -> str:
    numbers = [str(index + 1) for index in sorted(indexes)]
    noun = "lines" if len(numbers) > 1 else "line"
    remainder = f" and {len(numbers) - _MAX_LISTED_LINES} more" if len(numbers) > _MAX_LISTED_LINES else ""
    return f"{noun} {', '.join(numbers[:_MAX_LISTED_LINES])}{remainder}"
