"""In-place repair of a store's file, with a backup."""

import os
import time
from contextlib import nullcontext

from allbeads.errors import AbError
from allbeads.files import compute_short_hash, get_stat_signature, private_folder, read_file, replace_file
from allbeads_storage.jsonl.edits import build_conflict_error, require_writable
from allbeads_storage.jsonl.reader import MAX_STORE_BYTES, JsonlFile
from allbeads_storage.jsonl.store import lock_jsonl_store
from allbeads_storage.merging.conflict_repair import repair_jsonl
from allbeads_storage.merging.driver import FileMergeReport
from allbeads_storage.merging.target import TargetStore


class RepairReport(FileMergeReport):
    """What a repair found and changed. `unreadable_lines` has line numbers, and `backup` the old file's path."""

    changed: bool
    dry_run: bool
    repeated_lines: int
    conflict_markers: int
    unreadable_lines: list[int]
    backup: str | None


def repair_store(target: TargetStore, *, dry_run: bool = False) -> RepairReport:
    """Resolve the repeated ids and conflict markers of a JSONL store."""
    target.require_jsonl()
    path = target.path
    with nullcontext() if dry_run else lock_jsonl_store(target.directory):
        signature = get_stat_signature([path])
        data = read_file(path, MAX_STORE_BYTES) if signature[0] else b""
        original = JsonlFile(path, data)
        original.require_readable()
        repaired = repair_jsonl(path, data, _read_merge_base(target) if original.conflict_marker_lines else None)
        is_changed = repaired.data != data
        backup_path = (
            _replace_with_backup(target, signature, data, repaired.data) if is_changed and not dry_run else None
        )
    current = JsonlFile(path, repaired.data) if backup_path else original
    repeated_bead_count = sum(len(indexes) for indexes in original.superseded_lines.values())
    repeated_memory_count = sum(len(indexes) - 1 for indexes in original.memory_line_indexes.values())
    return {
        "file": path,
        "changed": is_changed,
        "dry_run": dry_run,
        "repeated_lines": repeated_bead_count + repeated_memory_count,
        "conflict_markers": len(original.conflict_marker_lines),
        "unreadable_lines": [index + 1 for index in current.unreadable_lines],
        "notes": repaired.notes,
        "backup": backup_path,
    }


def _read_merge_base(target: TargetStore) -> bytes | None:
    """Return the common ancestor, which is stage 1 of git's index during an unfinished merge or rebase."""
    try:
        return target.git.run_checked("cat-file", "blob", f":1:./{os.path.basename(target.path)}").out
    except AbError:
        return None


def _replace_with_backup(target: TargetStore, signature: list[int], old_data: bytes, new_data: bytes) -> str:
    """Replace the file unless its stat signature has changed, and return the path of the backup."""
    path = target.path
    require_writable(path)

    def require_unchanged() -> None:
        if get_stat_signature([path]) != signature:
            raise build_conflict_error(path)

    directory = private_folder(os.path.join(target.host.paths.state, "repairs", compute_short_hash(path)))
    timestamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    backup_path = os.path.join(directory, f"{timestamp}-{os.urandom(3).hex()}.jsonl")
    replace_file(backup_path, old_data)
    replace_file(path, new_data, before_rename=require_unchanged)
    return backup_path
