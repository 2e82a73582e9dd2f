"""The three-way merge of a store's file. It depends on no clock, file or setting."""

import codecs
import json
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple
lazy from hashlib import sha256

from allbeads_storage.jsonl.edits import encode_record
from allbeads_storage.jsonl.reader import JsonlFile
from allbeads_storage.merging.fields import merge_bead, update_derived_fields
from allbeads_storage.merging.id_collisions import resolve_id_collisions
from allbeads_storage.merging.journal import MergeJournal
from allbeads_storage.merging.versions import FileVersion, decode_bead, format_time_after, get_time, strip_line


class MergeResult(NamedTuple):
    """The merged file, and a sentence for each conflict that was resolved."""

    data: bytes
    notes: list[str]


class LinePatch:
    """Replacements, removals and insertions of lines in a file. All other lines are preserved byte for byte.

    New lines are passed without a line ending, and get the ending of the file's first line.
    """

    def __init__(self, file: JsonlFile) -> None:
        self._lines = file.lines
        self._replacements: dict[int, bytes | None] = {}
        self._insertions: dict[int, list[bytes]] = defaultdict(list)

    def replace_line(self, index: int, line: bytes | None) -> None:
        """Replace a line, or remove it if `line` is None."""
        self._replacements[index] = line

    def remove_lines(self, indexes: Iterable[int]) -> None:
        """Remove several lines."""
        self._replacements |= dict.fromkeys(indexes)

    def insert_line(self, line: bytes, before: int | None = None) -> None:
        """Insert a line before the index `before`, by default at the end."""
        self._insertions[len(self._lines) if before is None else before].append(line)

    def apply(self) -> bytes:
        """Return the patched file."""
        first_line = self._lines[0] if self._lines else b""
        newline = b"\r\n" if first_line.endswith(b"\r\n") else b"\n"
        bom = codecs.BOM_UTF8 if first_line.startswith(codecs.BOM_UTF8) else b""
        lines = [first_line.removeprefix(bom), *self._lines[1:]] if self._lines else []
        output = [bom]
        for index, line in enumerate([*lines, b""]):  # the empty line is the position for appending
            output += (inserted + newline for inserted in self._insertions.get(index, ()))
            if index in self._replacements:
                if (replacement := self._replacements[index]) is not None:
                    output.append(replacement + newline)
            elif line:
                output.append(line + newline if self._insertions and not line.endswith(b"\n") else line)
        return b"".join(output)


def merge(base: bytes, ours: bytes, theirs: bytes) -> MergeResult:
    """Merge two versions of a JSONL file, given their common ancestor.

    Swapping the sides gives the same beads. Line order and line endings follow `ours`.

    Raises:
        StoreError: No line of one side can be read.
    """
    if base.strip() and bool(ours.strip()) != bool(theirs.strip()):
        note = "One side's file is empty, as a failed export leaves it, so the other side is kept whole."
        return MergeResult(ours if ours.strip() else theirs, [note])
    if base in (ours, theirs) or ours == theirs:
        return MergeResult(theirs if ours == base else ours, [])
    base_version = FileVersion("BASE", base)
    our_version = FileVersion("OURS", ours)
    their_version = FileVersion("THEIRS", theirs)
    our_version.file.require_readable()
    their_version.file.require_readable()
    journal = MergeJournal([base, ours, theirs])
    resolve_id_collisions(base_version, our_version, their_version, journal)
    patch = LinePatch(our_version.file)
    _patch_beads(our_version, their_version, _merge_beads(base_version, our_version, their_version, journal), patch)
    _merge_memories(base_version, our_version, their_version, patch, journal)
    _merge_other_lines(base_version, our_version, their_version, patch)
    return MergeResult(patch.apply(), list(dict.fromkeys(journal.notes)))


def restore_regressed_beads(base: bytes, ours: bytes) -> bytes:
    """Return `ours`, with the version from `base` of each bead that is missing or older there.

    A deletion leaves a tombstone and every edit advances `updated_at`, so neither can be an intended change.
    """
    if ours == base or not base.strip():
        return ours
    base_version = FileVersion("BASE", base)
    our_version = FileVersion("OURS", ours)
    patch = LinePatch(our_version.file)
    has_regressed = False
    for bead_id, bead in base_version.file.beads.items():
        if bead_id not in our_version.bead_lines:
            patch.insert_line(base_version.bead_lines[bead_id])
            has_regressed = True
        elif our_version.file.beads[bead_id].updated_at < bead.updated_at:
            patch.replace_line(our_version.line_indexes[bead_id], base_version.bead_lines[bead_id])
            has_regressed = True
    if not has_regressed:
        return ours
    for key in sorted(base_version.memory_lines.keys() - our_version.memory_lines.keys()):
        patch.insert_line(base_version.memory_lines[key])
    return patch.apply()


def build_displaced_memory(key: str, value: str, journal: MergeJournal) -> bytes:
    """Return a line that stores `value` under a new key. Memories have no timestamps, so both values are kept."""
    new_key = f"{key}-{sha256(value.encode()).hexdigest()[:6]}"
    journal.notes.append(f"The memory `{key}` had two values; the other is now `{new_key}`.")
    return encode_record({"_type": "memory", "key": new_key, "value": value})


def _merge_lines(
    base: Mapping[str, bytes],
    ours: Mapping[str, bytes],
    theirs: Mapping[str, bytes],
    resolve_conflict: Callable[[str], bytes],
) -> dict[str, bytes]:
    """Merge lines by key. A line that one side removed stays removed, unless the other side changed it."""
    merged = {}
    for key in sorted({*ours, *theirs}):
        base_line = base.get(key)
        our_line = ours.get(key)
        their_line = theirs.get(key)
        if our_line == base_line:
            line = their_line
        elif their_line == base_line:
            line = our_line
        elif our_line and their_line and our_line != their_line:
            line = resolve_conflict(key)
        else:
            line = our_line or their_line
        if line:
            merged[key] = line
    return merged


def _merge_beads(base: FileVersion, ours: FileVersion, theirs: FileVersion, journal: MergeJournal) -> dict[str, bytes]:
    def resolve_conflict(bead_id: str) -> bytes:
        sides = [(side.get_bead(bead_id), side.bead_lines[bead_id]) for side in (ours, theirs)]
        (older, _), (newer, newer_line) = sorted(sides, key=lambda side: (get_time(side[0]), side[1]))
        bead = merge_bead(base.get_bead(bead_id) if bead_id in base.bead_lines else None, older, newer, journal)
        return newer_line if bead is newer else encode_record(bead)

    merged = _merge_lines(base.bead_lines, ours.bead_lines, theirs.bead_lines, resolve_conflict)
    removed_ids = base.bead_lines.keys() - (ours.bead_lines.keys() & theirs.bead_lines.keys())
    for bead_id in sorted(merged.keys() & removed_ids):
        journal.notes.append(f"{bead_id}: one side removed its line and the other changed it, so it stays.")
    for bead_id, line in merged.items():
        if line in ours.rewritten_lines or line in theirs.rewritten_lines:
            bead = decode_bead(line)
            merged[bead_id] = encode_record({**update_derived_fields(bead), "updated_at": format_time_after(bead)})
    return merged


def _patch_beads(ours: FileVersion, theirs: FileVersion, merged: Mapping[str, bytes], patch: LinePatch) -> None:
    """Write the merged lines over ours. New beads are appended, or inserted in order if the file is sorted by id."""
    original_ids = {index: bead_id for bead_id, index in ours.file.line_indexes.items()}
    for bead_id, index in ours.line_indexes.items():
        if merged.get(bead_id) != strip_line(ours.file.lines[index]):
            patch.replace_line(index, merged.get(bead_id))
            patch.remove_lines(ours.file.superseded_lines.get(original_ids[index], ()))
    indexes = sorted(original_ids)
    ids = [original_ids[index] for index in indexes]
    is_sorted = ids == sorted(ids)
    new_ids = [bead_id for bead_id in theirs.bead_lines if bead_id in merged and bead_id not in ours.bead_lines]
    for bead_id in sorted(new_ids) if is_sorted else new_ids:
        position = bisect(ids, bead_id) if is_sorted else len(ids)
        patch.insert_line(merged[bead_id], indexes[position] if position < len(ids) else None)


def _merge_memories(
    base: FileVersion, ours: FileVersion, theirs: FileVersion, patch: LinePatch, journal: MergeJournal
) -> None:
    def resolve_conflict(key: str) -> bytes:
        base_value = base.file.memories.get(key)
        sides = [(side.file.memories[key], side.memory_lines[key]) for side in (ours, theirs)]
        (losing_value, _), (winning_value, line) = sorted(sides, key=lambda side: (side[0] != base_value, side))
        if losing_value not in (winning_value, base_value):
            displaced_line = build_displaced_memory(key, losing_value, journal)
            if not any(json.loads(displaced_line)["key"] in side.memory_lines for side in (ours, theirs)):
                patch.insert_line(displaced_line)
        return line

    merged = _merge_lines(base.memory_lines, ours.memory_lines, theirs.memory_lines, resolve_conflict)
    for key, line in ours.memory_lines.items():
        if merged.get(key) != line:
            indexes = ours.file.memory_line_indexes[key]
            patch.remove_lines(indexes)
            patch.replace_line(indexes[-1], merged.get(key))
    for key in sorted(merged.keys() - ours.memory_lines.keys()):
        patch.insert_line(merged[key])


def _merge_other_lines(base: FileVersion, ours: FileVersion, theirs: FileVersion, patch: LinePatch) -> None:
    """Merge headers and unreadable lines as multisets."""
    our_lines = ours.get_other_lines()
    base_counts = Counter(base.get_other_lines().values())
    our_counts = Counter(our_lines.values())
    their_counts = Counter(theirs.get_other_lines().values())
    removals = (base_counts - their_counts) - (base_counts - our_counts)
    for index, line in our_lines.items():
        if removals[line] > 0:
            removals[line] -= 1
            patch.remove_lines([index])
    for line in ((their_counts - base_counts) - (our_counts - base_counts)).elements():
        patch.insert_line(line)
