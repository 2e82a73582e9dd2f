"""Restores a snapshot without losing the current files or any log entry."""

import os
from typing import TypedDict

from allbeads.errors import AbError
from allbeads_ask.history.events import append_event, append_lines
from allbeads_ask.history.file_trees import copy_entry, is_log_path, list_project_files, read_entries, read_entry
from allbeads_ask.roles.project import AskProject
from allbeads_ask.snapshots.store import create_snapshot, generate_unique_name, lock_snapshots, open_snapshot


class RestoreResult(TypedDict):
    """The result of `ask snapshot restore`. Paths are portable paths."""

    name: str
    backup: str | None
    """The snapshot of the previous state, or None if there were no files."""
    restored: list[str]
    removed: list[str]
    left: list[str]
    """The files that were not touched because they changed during the restore."""


def restore_snapshot(project: AskProject, name: str) -> RestoreResult:
    """Back up the current files, and replace them with those of a snapshot or branch. Logs are only appended to."""
    source = open_snapshot(project, name)
    with lock_snapshots(project):
        source_entries = read_entries(source)
        if not source_entries:
            raise AbError(f"`{name}` holds no files.", "Choose another from `ask snapshot list`.")
        backup_name = None
        backup_entries = {}
        if list_project_files(project):
            backup_name = generate_unique_name(project, "before-restore")
            create_snapshot(project, backup_name, f"Before `{name}` was restored")
            backup_entries = read_entries(open_snapshot(project, backup_name))

        result = RestoreResult(name=name, backup=backup_name, restored=[], removed=[], left=[])
        # Removals come first, because a file may occupy the path of a restored directory.
        for portable_path in [*sorted(backup_entries.keys() - source_entries.keys()), *sorted(source_entries)]:
            source_path = source.resolve_portable_path(portable_path)
            source_entry = source_entries.get(portable_path)
            backup_entry = backup_entries.get(portable_path)
            path = project.resolve_portable_path(portable_path)
            project.reject_symlinks(os.path.dirname(path))
            if is_log_path(portable_path):
                if source_entry and not source_entry.link_target and _merge_log(source_path, path):
                    result["restored"].append(portable_path)
            elif source_entry == backup_entry:
                continue
            elif read_entry(path) != backup_entry:
                result["left"].append(portable_path)  # it was written after the backup, so this is its only copy
            elif source_entry:
                copy_entry(source_path, path)
                result["restored"].append(portable_path)
            else:
                os.unlink(path)
                result["removed"].append(portable_path)
    append_event(project, "snapshot", {"action": "restore", "name": name, "backup": backup_name})
    return result


def _merge_log(source_path: str, log_path: str) -> bool:
    """Append the entries that only the source has, and return whether there were any."""
    source_lines = _read_lines(source_path)
    log_lines = _read_lines(log_path) if os.path.exists(log_path) else []
    if log_path.endswith(".jsonl"):
        existing_lines = set(log_lines)
        missing = [line for line in source_lines if line not in existing_lines]
    else:
        missing = _find_missing_sections(source_lines, log_lines)
    if missing or not os.path.lexists(log_path):
        append_lines(log_path, b"".join(line + b"\n" for line in missing))
    return bool(missing)


def _find_missing_sections(source_lines: list[bytes], log_lines: list[bytes]) -> list[bytes]:
    """Compare memory logs by their `##` sections, because single lines repeat."""
    existing_sections = set(_split_sections(log_lines))
    preamble, *sections = _split_sections(source_lines)
    missing = [] if preamble in b"\n".join(log_lines) else [preamble]
    return missing + [b"## " + section + b"\n" for section in sections if section not in existing_sections]


def _split_sections(lines: list[bytes]) -> list[bytes]:
    return [section.strip() for section in b"\n".join([b"", *lines]).split(b"\n## ")]


def _read_lines(path: str) -> list[bytes]:
    with open(path, "rb") as file:
        return file.read().splitlines()
