"""Resolution of id collisions, where two clones gave one id to different beads.

One of the beads is renumbered. A comment records its former id, so that later merges can follow the move.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
lazy from hashlib import sha256

from allbeads_storage.jsonl.ids import allocate_child_id
from allbeads_storage.merging.journal import COMMENT_AUTHOR, MergeJournal
from allbeads_storage.merging.versions import FileVersion, format_time_after, get_time, is_deletion_stub
lazy from allbeads.records import BeadRecord

_RENUMBERING_PREFIX = "Renumbered from "
_SEQUENTIAL_ID = re.compile(r"(?P<stem>.+(?P<separator>[.-]))(?P<number>[0-9]{1,9})")


def is_same_bead(first: BeadRecord, second: BeadRecord) -> bool:
    """Return whether two records with the same id are versions of one bead."""
    if is_deletion_stub(first) or is_deletion_stub(second):
        return True
    created_at = get_time(first, "created_at")
    difference = abs(created_at - get_time(second, "created_at"))
    has_hash_id = not _SEQUENTIAL_ID.fullmatch(first["id"])
    if first.get("title") == second.get("title"):
        return has_hash_id or difference <= timedelta(seconds=1)  # Dolt rounds to seconds
    return not difference and (has_hash_id or created_at.microsecond > 0)


def allocate_id(bead: BeadRecord, used_ids: set[str]) -> str:
    """Return an unused id of the same form as the bead's (child, counter or hash), and add it to `used_ids`."""
    match = _SEQUENTIAL_ID.fullmatch(bead["id"])
    if match and match["separator"] == ".":
        new_id = allocate_child_id(match["stem"].removesuffix("."), used_ids)
    elif match:
        others = filter(None, map(_SEQUENTIAL_ID.fullmatch, used_ids))
        highest_number = max(int(other["number"]) for other in others if other["stem"] == match["stem"])
        new_id = f"{match['stem']}{highest_number + 1}"
    else:
        new_id = bead["id"]
        while new_id in used_ids:
            new_id += sha256(ascii([new_id, bead.get("created_at")]).encode()).hexdigest()[:2]
    used_ids.add(new_id)
    return new_id


def add_renumbering_comment(bead: BeadRecord, former_id: str, journal: MergeJournal) -> BeadRecord:
    """Return `bead` with the comment that records its former id. Later merges parse that text."""
    journal.notes.append(f"{former_id} named two beads; the later one is now {bead['id']}.")
    text = f"{_RENUMBERING_PREFIX}{former_id}, which another clone gave to a different bead."
    return journal.add_comment(bead, text, format_time_after(bead))


def resolve_id_collisions(base: FileVersion, ours: FileVersion, theirs: FileVersion, journal: MergeJournal) -> None:
    """Rewrite the versions, so that each id identifies the same bead in all three. The older bead keeps its id."""
    versions = base, ours, theirs
    used_ids = {
        bead_id for version in versions for bead_id in (*version.bead_lines, *version.file.find_unreadable_ids())
    }
    _apply_earlier_renames(versions, used_ids, journal)
    renames: dict[FileVersion, dict[str, str]] = {ours: {}, theirs: {}}
    for bead_id in sorted((ours.bead_lines.keys() & theirs.bead_lines.keys()) - base.bead_lines.keys()):
        if bead_id in renames[ours] or bead_id in renames[theirs]:  # already renamed with its ancestor
            continue
        is_same_line = ours.bead_lines[bead_id] == theirs.bead_lines[bead_id]
        if is_same_line or is_same_bead(ours.get_bead(bead_id), theirs.get_bead(bead_id)):
            continue
        older_side, newer_side = sorted(
            (ours, theirs), key=lambda side: (get_time(side.get_bead(bead_id), "created_at"), side.bead_lines[bead_id])
        )
        older = older_side.get_bead(bead_id)
        newer = newer_side.get_bead(bead_id)
        # The bead that keeps the id must have the later update, or the other clone's database would ignore it.
        if get_time(older) <= get_time(newer):
            older_side.replace_bead({**older, "updated_at": newer.get("updated_at", format_time_after(older))})
        new_id = allocate_id(newer, used_ids)
        descendants = [
            other for other in newer_side.bead_lines if other.startswith(f"{bead_id}.") and other not in base.bead_lines
        ]
        renames[newer_side] |= {old_id: new_id + old_id.removeprefix(bead_id) for old_id in (bead_id, *descendants)}
    for side, side_renames in renames.items():
        side.rename_beads(side_renames)
    origins = {new_id: (old_id, side) for side in renames for old_id, new_id in renames[side].items()}
    for new_id, (old_id, side) in sorted(origins.items()):
        side.replace_bead(add_renumbering_comment(side.get_bead(new_id), old_id, journal))


def _read_former_ids(version: FileVersion) -> dict[str, list[str]]:
    """Map each bead that a merge has renumbered to its former ids, oldest first."""
    former_ids: dict[str, list[str]] = {}
    prefix = _RENUMBERING_PREFIX.encode()
    for bead_id, line in version.bead_lines.items():
        if prefix not in line:
            continue
        for comment in version.get_bead(bead_id).get("comments", ()):
            match = re.match(_RENUMBERING_PREFIX + r"(.+), which", str(comment.get("text")))
            if match and comment.get("author") == COMMENT_AUTHOR:
                former_ids.setdefault(bead_id, []).append(match[1])
    return former_ids


def _apply_earlier_renames(versions: Sequence[FileVersion], used_ids: set[str], journal: MergeJournal) -> None:
    """Rename the beads that a version still has under a former id, as in a rebase or in a clone that is behind."""
    base, ours, theirs = versions
    histories = {version: _read_former_ids(version) for version in versions}
    renames: dict[FileVersion, dict[str, str]] = {version: {} for version in versions}
    for side, other_side in ((ours, theirs), (theirs, ours)):
        for bead_id, former_ids in histories[side].items():
            base_id = _find_renamed_bead(base, histories[base], side, bead_id, former_ids, None)
            other_id = _find_renamed_bead(other_side, histories[other_side], side, bead_id, former_ids, base_id)
            if other_id and (len(histories[other_side].get(other_id, ())), other_id) > (len(former_ids), bead_id):
                continue  # the other side has renamed it too, and takes precedence
            for version, current_id in ((base, base_id), (other_side, other_id)):
                if current_id and current_id != bead_id:
                    renames[version][current_id] = bead_id

    # A bead that occupies a target id is renamed too, to the same id in each version that has it.
    displaced_ids: dict[tuple[str, object], str] = {}
    pending_comments = []
    for version, version_renames in renames.items():
        for bead_id in sorted((set(version_renames.values()) & version.bead_lines.keys()) - version_renames.keys()):
            bead = version.get_bead(bead_id)
            identity = bead_id, get_time(bead, "created_at")
            if identity not in displaced_ids:
                displaced_ids[identity] = allocate_id(bead, used_ids)
            version_renames[bead_id] = displaced_ids[identity]
            if version is not base:
                pending_comments.append((version, bead_id, displaced_ids[identity]))
        version.rename_beads(version_renames)
    for version, old_id, new_id in pending_comments:
        version.replace_bead(add_renumbering_comment(version.get_bead(new_id), old_id, journal))


def _find_renamed_bead(
    version: FileVersion,
    history: Mapping[str, Sequence[str]],
    side: FileVersion,
    bead_id: str,
    former_ids: Sequence[str],
    base_id: str | None,
) -> str | None:
    """Return the id in `version` of the bead that `side` has renumbered to `bead_id`.

    `history` has the former ids of the beads of `version`, and `base_id` is the bead's id in the base, if known.
    """
    bead = side.get_bead(bead_id)
    created_at = get_time(bead, "created_at")
    same_origin_ids = [other_id for other_id, earlier_ids in history.items() if earlier_ids[0] == former_ids[0]]
    for candidate_id in (bead_id, *former_ids, *same_origin_ids):
        if candidate_id not in version.bead_lines:
            continue
        candidate = version.get_bead(candidate_id)
        if get_time(candidate, "created_at") != created_at:
            continue
        if created_at.microsecond or candidate.get("title") == bead.get("title") or candidate_id == base_id:
            return candidate_id
        # With whole-second timestamps, the bead that kept the id may have been created in the same second.
        if candidate_id not in side.bead_lines or get_time(side.get_bead(candidate_id), "created_at") != created_at:
            return candidate_id
    return None
