"""Lists, hashes and copies the files of `agents/` and `shared/`, whether in a rig, a snapshot or a branch."""

import hashlib
import os
import stat
from contextlib import suppress
from typing import NamedTuple
lazy import shutil

from allbeads_ask.roles.project import AskProject, list_subdirectories

_ROLE_MARKER_FILES = frozenset({"agent.md", "memory.log.md"})
_MAILBOX_DIRECTORIES = ("inbox", "outbox")


class FileEntry(NamedTuple):
    """The state of a regular file or a symlink. A symlink is never followed."""

    hash: str = ""
    """Empty for a symlink."""
    is_executable: bool = False
    link_target: str = ""
    """Empty for a regular file."""


def hash_file(path: str) -> str:
    """Return the first 12 hex digits of a file's SHA-256 hash, which identify its version."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


def is_log_path(portable_path: str) -> bool:
    """Return whether a path is the event log or a role's memory log."""
    parts = portable_path.split("/")
    return portable_path == "shared/messages/events.jsonl" or (parts[0] == "agents" and parts[2:] == ["memory.log.md"])


def list_project_files(project: AskProject) -> list[str]:
    """Return the sorted portable paths of the roles' files and the shared files.

    Mailboxes are excluded, and so is any code that the repository itself keeps in `agents/` or `shared/`.
    """
    path_config = os.path.join(project.agents_directory, "paths.yaml")
    paths = [path_config] if os.path.lexists(path_config) else []
    for directory in (project.artifacts_directory, project.decisions_directory, project.messages_directory):
        project.reject_symlinks(directory)
        paths += _list_files(directory)
    for name in list_subdirectories(project.agents_directory):
        directory = os.path.join(project.agents_directory, name)
        if not _ROLE_MARKER_FILES.isdisjoint(map(str.lower, os.listdir(directory))):
            project.reject_symlinks(directory)
            paths += _list_files(directory, excluded_subdirectories=_MAILBOX_DIRECTORIES)
    return sorted(map(project.get_portable_path, paths))


def read_entries(project: AskProject) -> dict[str, FileEntry]:
    """Return the entry of each of the project's files, by portable path."""
    entries = {}
    for portable_path in list_project_files(project):
        if entry := read_entry(project.resolve_portable_path(portable_path)):
            entries[portable_path] = entry
    return entries


def read_entry(path: str) -> FileEntry | None:
    """Return the entry at `path`, or None if it is neither a regular file nor a symlink."""
    with suppress(FileNotFoundError, NotADirectoryError):
        mode = os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            return FileEntry(link_target=os.readlink(path))
        if stat.S_ISREG(mode):
            return FileEntry(hash_file(path), is_executable=bool(mode & stat.S_IXUSR))
    return None


def copy_entry(source: str, destination: str) -> None:
    """Copy a file or symlink atomically. A symlink or a tree of empty directories at `destination` is replaced."""
    os.makedirs(os.path.dirname(destination), exist_ok=True)
    temporary_path = build_temporary_path(os.path.dirname(destination))
    try:
        shutil.copy(source, temporary_path, follow_symlinks=False)
        if os.path.isdir(destination) and not os.path.islink(destination):
            for directory, _, _ in os.walk(destination, topdown=False):
                os.rmdir(directory)
        os.replace(temporary_path, destination)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary_path)


def build_temporary_path(directory: str) -> str:
    """Return a random hidden path in `directory`, of the form `.XXXXXXXX.tmp`."""
    return os.path.join(directory, f".{os.urandom(4).hex()}.tmp")


def _list_files(root: str, excluded_subdirectories: tuple[str, ...] = ()) -> list[str]:
    paths = []
    pending = [root]
    while pending:
        directory = pending.pop()
        with suppress(FileNotFoundError), os.scandir(directory) as entries:
            for entry in entries:
                if entry.is_symlink() or entry.is_file():
                    paths.append(entry.path)
                elif entry.is_dir() and not (directory == root and entry.name in excluded_subdirectories):
                    pending.append(entry.path)
    return paths
