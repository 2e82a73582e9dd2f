"""Maps files on disk to their rigs, and to the locks that cover them."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from typing import TypedDict
lazy from unicodedata import normalize

from allbeads.host import Host
from allbeads.model import Rig
from allbeads.paths import list_ancestor_directories
from allbeads.repository import get_main_checkout
from allbeads.screen import printable
from allbeads_federation.api import Fleet
from allbeads_postmaster.locks.paths import LockPath, is_case_insensitive
from allbeads_postmaster.locks.patterns import patterns_overlap
from allbeads_postmaster.locks.table import LockTable
from allbeads_postmaster.storage.transactions import KeyValueTransaction, format_timestamp
lazy from allbeads_postmaster.records import QueuedLockRequest, StoredLock

# In a file's name `*` and `?` are literal. Their full-width forms are not wildcards, and match the same globs.
_ESCAPE_WILDCARDS = str.maketrans("*?", "\uff0a\uff1f")
_MAX_LISTED_CONFLICTS = 20


class FileConflict(TypedDict):
    """A file that a guard refuses, and the lock on it."""

    path: str
    holder: str
    reason: str
    expires_at: str


def create_unconfined_fleet(host: Host, directory: str) -> Fleet:
    """Return the rigs of all contexts, since a lock binds every caller. Never show other contexts' names."""
    if host.confined_to or directory != host.cwd:
        # The settings are read by the confined host, because a config error may name a context.
        host = host.derive(env={"AB_CONTEXT": ""}, cwd=directory, reuse_settings=True)
    return Fleet(host)


def group_files_by_rig(fleet: Fleet, files: Iterable[str]) -> dict[Rig, list[LockPath]]:
    """Normalize absolute paths, without following a link in the last segment. Files outside all rigs are omitted."""

    @cache
    def locate_directory(directory: str) -> tuple[Rig, str] | None:
        """Return the rig, and the directory's path within its checkout as a prefix."""
        if (rig := fleet.find_rig_containing(directory)) is None:
            return None
        real_path, root = os.path.realpath(directory), os.path.realpath(rig.path)
        ancestors = list_ancestor_directories(real_path)
        checkout = next(ancestor for ancestor in ancestors if root in (ancestor, get_main_checkout(ancestor)))
        return rig, f"{real_path}/"[len(checkout) + 1 :]

    files_by_rig: dict[Rig, list[LockPath]] = {}
    for file in dict.fromkeys(files):
        directory, name = os.path.split(file)
        if location := locate_directory(directory):
            rig, prefix = location
            path = _normalize_unicode(prefix + name)
            pattern = path.casefold() if is_case_insensitive(rig) else path
            files_by_rig.setdefault(rig, []).append(LockPath(path, pattern.translate(_ESCAPE_WILDCARDS)))
    return files_by_rig


def match_locks(table: LockTable, files: Sequence[LockPath]) -> Iterator[tuple[LockPath, list[StoredLock]]]:
    """Yield each file with the locks that cover it."""
    # A commit may stage thousands of files, so locks are first filtered by their literal prefix.
    prefixes = [(lock["pattern"].partition("*")[0].partition("?")[0].rstrip("/"), lock) for lock in table.locks]
    for file in files:
        pattern = file.pattern
        candidates = [lock for prefix, lock in prefixes if pattern.startswith(prefix) or prefix.startswith(pattern)]
        yield file, [lock for lock in candidates if patterns_overlap(pattern, lock["pattern"])]


def find_blocking_lock(locks: Sequence[StoredLock], addresses: Collection[str]) -> StoredLock | None:
    """Return the first of a file's locks, unless one of `addresses` holds or shares a lock on it."""
    if not locks or any(lock["holder"] in addresses for lock in locks):
        return None
    return locks[0]


def build_conflict(file: LockPath, lock: StoredLock | QueuedLockRequest) -> FileConflict:
    """Describe a lock that blocks `file`."""
    return {
        "path": file.path,
        "holder": lock["holder"],
        "reason": lock["reason"],
        "expires_at": format_timestamp(lock["expires"]),
    }


def find_foreign_conflicts(rig: Rig, files: Sequence[LockPath], transaction: KeyValueTransaction) -> list[FileConflict]:
    """Return the conflicts in a rig of another context than the caller's, without holders or reasons."""
    return [
        {**build_conflict(file, locks[0]), "holder": "someone in another context", "reason": ""}
        for file, locks in match_locks(LockTable(transaction, rig.name), files)
        if locks
    ]


def format_conflicts(conflicts: Sequence[FileConflict]) -> list[str]:
    """Return a printable line for each conflict, up to a limit."""
    lines = []
    for conflict in conflicts[:_MAX_LISTED_CONFLICTS]:
        line = f"{conflict['path']} is locked by {conflict['holder']} until {conflict['expires_at']}"
        lines.append(printable(f"{line}: {conflict['reason']!r}" if conflict["reason"] else line))
    if len(conflicts) > _MAX_LISTED_CONFLICTS:
        lines.append(f"{len(conflicts) - _MAX_LISTED_CONFLICTS} more files are locked.")
    return lines


def _normalize_unicode(path: str) -> str:
    return path if path.isascii() else normalize("NFC", os.fsencode(path).decode(errors="replace"))
