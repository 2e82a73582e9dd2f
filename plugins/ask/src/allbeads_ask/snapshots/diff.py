"""Compares a snapshot with another one, or with the current files."""

import os
from difflib import unified_diff
from typing import Literal, NamedTuple, TypedDict

from allbeads.errors import AbError
from allbeads.files import read_text
from allbeads_ask.history.file_trees import FileEntry, is_log_path, read_entries
from allbeads_ask.roles.project import AskProject
from allbeads_ask.snapshots.store import open_snapshot

_MAX_DIFF_BYTES = 256 << 10

type ChangeKind = Literal["added", "removed", "changed"]


class FileDiff(TypedDict):
    """The difference in one file."""

    path: str
    change: ChangeKind
    diff: str
    """A unified diff, or a sentence if the contents are not compared."""


class _Operand(NamedTuple):
    """One side of a comparison. A missing file has no `entry`, and compares as empty."""

    path: str
    entry: FileEntry | None

    def get_size(self) -> int:
        return os.path.getsize(self.path) if self.entry else 0

    def read_lines(self) -> list[str]:
        return read_text(self.path).splitlines() if self.entry else []


def diff_snapshots(project: AskProject, old_name: str, new_name: str | None = None) -> list[FileDiff]:
    """Return the changes from one snapshot or branch to another, or by default to the current files."""
    old_project = open_snapshot(project, old_name)
    new_project = open_snapshot(project, new_name) if new_name else project
    old_entries = read_entries(old_project)
    new_entries = read_entries(new_project)
    diffs = []
    for path in sorted({*old_entries, *new_entries}):
        old = _Operand(old_project.resolve_portable_path(path), old_entries.get(path))
        new = _Operand(new_project.resolve_portable_path(path), new_entries.get(path))
        if old.entry != new.entry:
            text = _format_diff(old, new, is_log=is_log_path(path))
            diffs.append(FileDiff(path=path, change=_classify_change(old, new), diff=text))
    return diffs


def _classify_change(old: _Operand, new: _Operand) -> ChangeKind:
    if old.entry is None:
        return "added"
    return "removed" if new.entry is None else "changed"


def _format_diff(old: _Operand, new: _Operand, *, is_log: bool) -> str:
    if any(entry and entry.link_target for entry in (old.entry, new.entry)):
        return "A link differs."
    if old.entry and new.entry and old.entry.hash == new.entry.hash:
        return "It became executable." if new.entry.is_executable else "It is no longer executable."
    old_size, new_size = old.get_size(), new.get_size()
    if is_log or max(old_size, new_size) > _MAX_DIFF_BYTES:
        return f"From {old_size:,} to {new_size:,} bytes."
    try:
        lines = list(unified_diff(old.read_lines(), new.read_lines(), lineterm=""))
    except AbError:
        return "It is not text."
    return "\n".join(lines[2:])  # without the `---` and `+++` headers
