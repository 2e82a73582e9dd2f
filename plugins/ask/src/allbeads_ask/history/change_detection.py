"""Detects which watched files have changed since the last scan by any process."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from allbeads.errors import AbError
from allbeads.files import file_lock, get_stat_signature, private_folder
from allbeads.paths import is_within
from allbeads.state import Document, JsonFormat
from allbeads_ask.history.events import Event, append_events
from allbeads_ask.history.file_trees import hash_file
from allbeads_ask.history.pending_changes import add_pending_changes
from allbeads_ask.roles.ignored_files import find_private_paths, get_ignore_rules_signature
from allbeads_ask.roles.loader import load_role
from allbeads_ask.roles.project import AskProject
from allbeads_ask.roles.role import Role, list_roles

_FORMAT = JsonFormat(1, max_bytes=1 << 30)
_LOCK_TIMEOUT = 60
_SKIPPED_DIRECTORIES = ("node_modules", "__pycache__")
_EDITOR_SUFFIXES = ("~", ".swp", ".tmp")


class _FileState(NamedTuple):
    hash: str
    signature: list[int]


class _Scan(NamedTuple):
    """The result of one scan, which is saved in watched.json. Paths are absolute."""

    roots: list[str]
    files: dict[str, _FileState]
    private_paths: list[str]
    rules_signature: list[int]

    def get_hash(self, path: str) -> str | None:
        return self.files[path].hash if path in self.files else None


def detect_changes(project: AskProject, author: str = "", written_paths: Collection[str] = ()) -> list[Event]:
    """Append an `artifact` event for each change to a watched file, and return those events.

    Of concurrent callers, exactly one gets each change. Private files are neither read nor named.

    Args:
        author: The role that has just written files. It is not notified of its own changes.
        written_paths: The portable paths of those files.
    """
    roles = _load_valid_roles(project)
    if not roles:
        return []
    resource_by_root = {path: resource for resource, paths in roles[0].paths.items() for path in paths}
    resource_by_root[project.decisions_directory] = "decisions"
    watched_resources = {resource for role in roles for resource in role.watches}
    roots = sorted(path for path, resource in resource_by_root.items() if resource in watched_resources)

    state_path = os.path.join(private_folder(project.state_directory), "watched.json")
    with file_lock(state_path + ".lock", timeout=_LOCK_TIMEOUT):
        previous = _FORMAT.read(state_path, _parse_scan, ignore_damage=True) or _Scan([], {}, [], [])
        current = _scan_files(project, roots, resource_by_root, previous)
        if current == previous:
            return []
        changes = []
        for path, root in _find_changed_files(previous, current, resource_by_root):
            portable_path = project.get_portable_path(path)
            resource = resource_by_root[root]
            changed_by = author if portable_path in written_paths else ""
            change = Event(
                path=portable_path,
                hash=current.get_hash(path),
                previous=previous.get_hash(path),
                resource=resource,
                by=changed_by,
                watchers=[role.name for role in roles if role.name != changed_by and _is_watcher(role, resource)],
            )
            changes.append(change)
        events = append_events(project, "artifact", changes)
        add_pending_changes(project, events)
        _save_scan(state_path, current)
        return events


def _is_watcher(role: Role, resource: str) -> bool:
    return resource in role.watches and role.permissions.get(resource) != "none"


def _load_valid_roles(project: AskProject) -> list[Role]:
    roles = []
    for name in list_roles(project):
        try:
            roles.append(load_role(project, name))
        except AbError as error:
            project.host.screen.warn(f"{name} is not notified of changes. {error.message}")
    return roles


def _find_changed_files(previous: _Scan, current: _Scan, all_roots: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield each changed file with the deepest resource path that contains it."""
    for path in sorted({*previous.files, *current.files}.difference(current.private_paths)):
        if previous.get_hash(path) != current.get_hash(path):
            root = max((root for root in all_roots if is_within(path, root)), key=len, default="")
            # A file has not changed merely because its root has started or stopped being watched.
            if root in current.roots and root in previous.roots:
                yield path, root


def _scan_files(project: AskProject, roots: list[str], all_roots: Iterable[str], previous: _Scan) -> _Scan:
    """Scan `roots`, and hash only the files whose stat signature differs from `previous`.

    Ignore rules can be anywhere, so git checks each changed file before it is reported. A change to a file that is
    already known to be private does not run git.
    """
    skipped_paths = {*all_roots, project.agents_directory, project.shared_directory}
    paths = {path for root in roots for path in _walk_files(root, skipped_paths)}
    private = set(previous.private_paths)
    signatures = {path: get_stat_signature([path]) for path in paths - private}
    stale = {path for path, state in previous.files.items() if state.signature != signatures.get(path)}
    stale |= {path for path in signatures if path not in previous.files and os.access(path, os.R_OK)}
    if stale or get_ignore_rules_signature(private) != previous.rules_signature:
        private = find_private_paths(project, stale | (private & paths))

    files = {}
    for path in paths - private:
        if path in previous.files and path not in stale:
            files[path] = previous.files[path]
        else:
            # The signature precedes the hash, so that the next scan detects a write between the two.
            signature = signatures.get(path) or get_stat_signature([path])
            with suppress(OSError):
                files[path] = _FileState(hash_file(path), signature)
    return _Scan(roots, files, sorted(private), get_ignore_rules_signature(private))


def _walk_files(root: str, skipped_paths: set[str]) -> Iterator[str]:
    if os.path.isfile(root):
        yield root
        return
    pending = [root]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name.endswith(_EDITOR_SUFFIXES) or entry.path in skipped_paths:
                    continue
                if entry.is_file(follow_symlinks=False):
                    yield entry.path
                elif entry.is_dir(follow_symlinks=False) and entry.name not in _SKIPPED_DIRECTORIES:
                    pending.append(entry.path)


def _parse_scan(document: Document) -> _Scan:
    files = {path: _FileState(values[0], values[1:]) for path, values in dict(document["files"]).items()}
    return _Scan(document["roots"], files, document.get("private", []), document.get("rules", []))


def _save_scan(path: str, scan: _Scan) -> None:
    files = {file_path: [state.hash, *state.signature] for file_path, state in scan.files.items()}
    fields = {"roots": scan.roots, "files": files, "private": scan.private_paths, "rules": scan.rules_signature}
    _FORMAT.write(path, fields)
