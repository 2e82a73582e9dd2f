"""Repair of a file that git merged line by line. Like the merge, this is a pure function."""

import io

from allbeads_storage.jsonl.edits import encode_record
from allbeads_storage.jsonl.reader import CONFLICT_MARKERS, JsonlFile
from allbeads_storage.merging.fields import merge_bead, update_derived_fields
from allbeads_storage.merging.id_collisions import add_renumbering_comment, allocate_id, is_same_bead
from allbeads_storage.merging.journal import MergeJournal
from allbeads_storage.merging.stores import LinePatch, MergeResult, build_displaced_memory, merge
from allbeads_storage.merging.versions import decode_bead, format_time_after, get_time, replace_ids, strip_line
lazy from allbeads.records import BeadRecord

_OURS_MARKER, _BASE_MARKER, _THEIRS_MARKER, _END_MARKER = CONFLICT_MARKERS
_VALID_PREDECESSORS = frozendict(
    {
        _OURS_MARKER: (_END_MARKER,),
        _BASE_MARKER: (_OURS_MARKER,),
        _THEIRS_MARKER: (_OURS_MARKER, _BASE_MARKER),
        _END_MARKER: (_THEIRS_MARKER,),
    }
)


def repair_jsonl(path: str, data: bytes, base: bytes | None = None) -> MergeResult:
    """Resolve conflict markers and repeated ids. `base` is the common ancestor of an unfinished merge, if known."""
    sides = _split_conflict_sides(data)
    if sides is None:
        return _merge_repeated_lines(path, data)
    marked_base, ours_data, theirs_data = sides
    ancestor = _merge_repeated_lines(path, base or marked_base)
    ours = _merge_repeated_lines(path, ours_data)
    theirs = _merge_repeated_lines(path, theirs_data)
    merged = merge(ancestor.data, ours.data, theirs.data)
    return MergeResult(merged.data, list(dict.fromkeys([*ours.notes, *theirs.notes, *merged.notes])))


def _split_conflict_sides(data: bytes) -> tuple[bytes, bytes, bytes] | None:
    """Return the base, ours and theirs, or None if there are no markers or they are nested or incomplete."""
    sides: dict[bytes, list[bytes]] = {_BASE_MARKER: [], _OURS_MARKER: [], _THEIRS_MARKER: []}
    last_marker = _END_MARKER
    has_markers = False
    for line in io.BytesIO(data).readlines():
        prefix = strip_line(line).strip()[:7]
        if prefix in _VALID_PREDECESSORS:
            if last_marker not in _VALID_PREDECESSORS[prefix]:
                return None
            last_marker = prefix
            has_markers = True
        elif last_marker == _END_MARKER:
            for lines in sides.values():
                lines.append(line)
        else:
            sides[last_marker].append(line)
    base, ours, theirs = map(b"".join, sides.values())
    return (base, ours, theirs) if has_markers and last_marker == _END_MARKER else None


def _merge_repeated_lines(path: str, data: bytes) -> MergeResult:
    file = JsonlFile(path, data)
    journal = MergeJournal([data])
    patch = LinePatch(file)
    patch.remove_lines(file.conflict_marker_lines)
    used_ids = {*file.beads, *file.find_unreadable_ids()}
    for bead_id, superseded in file.superseded_lines.items():
        _merge_lines_of_id(file, sorted([*superseded, file.line_indexes[bead_id]]), patch, used_ids, journal)
    for key, indexes in file.memory_line_indexes.items():
        patch.remove_lines(indexes[:-1])
        older_values = {JsonlFile(path, file.lines[index]).memories[key] for index in indexes[:-1]}
        for value in sorted(older_values - {file.memories[key]}):
            patch.insert_line(build_displaced_memory(key, value, journal))
    return MergeResult(patch.apply(), journal.notes)


def _is_repeated_bead(first: BeadRecord, second: BeadRecord) -> bool:
    # Old imports gave beads a new `created_at`, so here an equal title is sufficient.
    return first.get("title") == second.get("title") or is_same_bead(first, second)


def _merge_lines_of_id(
    file: JsonlFile, indexes: list[int], patch: LinePatch, used_ids: set[str], journal: MergeJournal
) -> None:
    """Reduce the lines that share an id to one line for each distinct bead. The oldest bead keeps the id."""
    patch.remove_lines(indexes)
    records = {index: decode_bead(file.lines[index]) for index in indexes}
    beads: dict[int, BeadRecord] = {}
    for index in sorted(indexes, key=lambda index: (get_time(records[index]), index), reverse=True):
        newer_index = next((other for other in beads if _is_repeated_bead(records[other], records[index])), None)
        if newer_index is None:
            beads[index] = records[index]
        else:
            beads[newer_index] = merge_bead(None, records[index], beads[newer_index], journal)
    oldest_index = min(beads, key=lambda index: get_time(beads[index], "created_at"))
    for index, bead in beads.items():
        repaired = bead
        if index != oldest_index:
            renumbered = replace_ids(bead, allocate_id(bead, used_ids), {})
            repaired = update_derived_fields(add_renumbering_comment(renumbered, bead["id"], journal))
        if len(beads) > 1:
            repaired = {**repaired, "updated_at": format_time_after(*beads.values())}
        patch.replace_line(
            index, strip_line(file.lines[index]) if repaired is records[index] else encode_record(repaired)
        )
