"""Which files the exchange covers, and where the store is. Paths are relative to the repository's root."""

import os

from allbeads.files import get_stat_signature, read_file
from allbeads_boss.layout import SHADOWS_DIRECTORY, is_branch_name
from allbeads_storage.api import BeadsDirectory, detect_layout

SPARSE_DIRECTORIES = (".beads", ".boss", "manifests", "agents", SHADOWS_DIRECTORY)
"""The directories that a managed clone checks out."""
STORE_PATHS = (".beads/issues.jsonl", ".beads/beads.jsonl", ".beads/memories.jsonl")
STORE_CONFIG_PATHS = (".beads/config.yaml", ".beads/metadata.json")
_STORE_SUPPORT_PATHS = (".beads/deletions.jsonl", ".beads/.gitignore")
_MAX_FILE_BYTES = 1 << 30


def is_exchanged_file(path: str) -> bool:
    """Return whether AllBeads modifies this file, and therefore merges and pushes it."""
    return path in STORE_PATHS or (os.path.dirname(path) == SHADOWS_DIRECTORY and path.endswith(".jsonl"))


def is_fetch_only_file(path: str, *, is_boss: bool) -> bool:
    """Return whether a managed clone copies this file from the remote without ever modifying it.

    The other files in `.beads` are excluded because they could control what bd runs.
    """
    if path.startswith(".beads/"):
        return path in (*STORE_CONFIG_PATHS, *_STORE_SUPPORT_PATHS)
    return is_boss and not is_exchanged_file(path)


def list_exchanged_files(root: str) -> list[str]:
    """Return the exchanged files that exist in the working tree at `root`."""
    paths = list(STORE_PATHS)
    shadows_directory = os.path.join(root, SHADOWS_DIRECTORY)
    if os.path.isdir(shadows_directory):
        paths += [f"{SHADOWS_DIRECTORY}/{name}" for name in sorted(os.listdir(shadows_directory))]
    return [path for path in paths if is_exchanged_file(path) and os.path.isfile(os.path.join(root, path))]


def get_exchanged_files_signature(root: str) -> list[int]:
    """Return a value that changes whenever an exchanged file in the working tree does."""
    return get_stat_signature(os.path.join(root, path) for path in list_exchanged_files(root))


def read_working_file(root: str, path: str) -> bytes | None:
    """Return the contents of a file in the working tree, or None if it does not exist."""
    try:
        return read_file(os.path.join(root, path), _MAX_FILE_BYTES)
    except FileNotFoundError:
        return None


def find_beads_directory(root: str) -> BeadsDirectory | None:
    """Return the repository's `.beads` directory, if it has one."""
    path = os.path.join(root, ".beads")
    return BeadsDirectory(path) if os.path.isdir(path) else None


def has_dolt_store(root: str) -> bool:
    """Return whether the repository's store is a Dolt database."""
    directory = find_beads_directory(root)
    return directory is not None and detect_layout(directory).startswith("dolt")


def read_sync_branch(root: str) -> str:
    """Return the store's `sync-branch` setting, or "" if it is unset or invalid."""
    directory = find_beads_directory(root)
    if directory is None:
        return ""
    branch = directory.get_setting("sync-branch") or directory.get_setting("sync.branch")
    return branch if is_branch_name(branch) else ""
