"""The deletion log and the sync branch of SQLite-era bd, both of which can be newer than the store's file."""

import codecs
from collections.abc import Sequence

from allbeads.files import read_file
from allbeads.protocols.storage import Snapshot
from allbeads_storage.jsonl.reader import CONFLICT_MARKERS, MAX_STORE_BYTES, JsonlFile, describe_skipped_lines
from allbeads_storage.jsonl.records import parse_datetime, parse_line


def apply_deletions(files: Sequence[JsonlFile], path: str) -> list[str]:
    """Mark as deleted each bead that has not changed since its entry in the log at `path`, and return any warnings.

    bd 0.25 to 0.30 kept this log because a merge could restore a deleted line.
    """
    unreadable_lines: dict[int, str] = {}
    for index, line in enumerate(read_file(path, MAX_STORE_BYTES).removeprefix(codecs.BOM_UTF8).split(b"\n")):
        if not line.strip() or line.startswith(CONFLICT_MARKERS):
            continue
        try:
            deletion = parse_line(line)
            deleted_at = parse_datetime("ts", deletion.get("ts", ""))
        except ValueError as error:
            unreadable_lines[index] = str(error)
            continue
        for file in files:
            bead = file.beads.get(str(deletion.get("id")))
            if bead and bead.updated_at <= deleted_at:
                bead.status = "tombstone"
    return describe_skipped_lines(path, unreadable_lines)


def combine_with_sync_branch(checkout: JsonlFile, branch: JsonlFile) -> Snapshot:
    """Return the newer version of each bead, since either file can be ahead."""
    if branch.is_unreadable:
        return checkout.to_snapshot()._replace(problems=[*checkout.list_problems(), *branch.list_problems()])
    newer_on_branch = {
        bead.id: bead
        for bead in branch.beads.values()
        if bead.id not in checkout.beads or bead.updated_at > checkout.beads[bead.id].updated_at
    }
    checkout_snapshot = checkout.to_snapshot()
    branch_snapshot = branch.to_snapshot()
    offset = len(checkout_snapshot.data)
    for bead in newer_on_branch.values():
        bead.span = bead.span[0] + offset, bead.span[1] + offset
    return Snapshot(
        data=checkout_snapshot.data + branch_snapshot.data,
        beads=[
            *(bead for bead in checkout_snapshot.beads if bead.id not in newer_on_branch),
            *(bead for bead in branch_snapshot.beads if bead.id in newer_on_branch),
        ],
        deleted=(set(checkout_snapshot.deleted) - newer_on_branch.keys())
        | (set(branch_snapshot.deleted) & newer_on_branch.keys()),
        memories={**branch_snapshot.memories, **checkout_snapshot.memories},
        problems=[*checkout_snapshot.problems, *branch_snapshot.problems],
        unreadable=checkout_snapshot.unreadable,
    )
