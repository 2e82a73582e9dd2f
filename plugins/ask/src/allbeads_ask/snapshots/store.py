"""Creates, lists and deletes snapshots and branches."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from glob import glob
from typing import Literal, TypedDict

from allbeads.errors import AbError, HeldError, NotFoundError, TimedOutError, UsageError, suggest_spelling
from allbeads.files import file_lock, replace_file
from allbeads.state import Document, JsonFormat
from allbeads_ask.dispatch.processes import list_running_roles
from allbeads_ask.history.events import append_event, get_date, get_timestamp
from allbeads_ask.history.file_trees import build_temporary_path, copy_entry, list_project_files
from allbeads_ask.roles.project import AskProject, list_subdirectories, validate_name

_FORMAT = JsonFormat(1)
_METADATA_FILE = "snapshot.json"
_TEMPORARY_GLOB = f".{'[0-9a-f]' * 8}.tmp"
_LOCK_TIMEOUT = 300

type SnapshotKind = Literal["snapshot", "branch", "passing"]
"""A "passing" branch is a temporary one, for a vote or a replay."""

_WithOrigin = TypedDict("_WithOrigin", {"from": str})


class SnapshotMetadata(_WithOrigin):
    """The contents of snapshot.json. "from" names the copied snapshot or branch, and is "" for the main line."""

    version: int
    kind: SnapshotKind
    note: str
    created_at: str
    files: int


class Snapshot(SnapshotMetadata):
    """A snapshot or a branch."""

    name: str
    path: str


class DeletedSnapshot(TypedDict):
    """The result of `ask snapshot delete`."""

    name: str
    path: str


def save_snapshot(project: AskProject, name: str | None = None, note: str = "") -> Snapshot:
    """Save the project's current files. The default `name` is today's date."""
    with lock_snapshots(project):
        snapshot = create_snapshot(project, name or generate_unique_name(project, get_date()), note)
    append_event(project, "snapshot", {"action": "save", "name": snapshot["name"]})
    return snapshot


def create_snapshot(project: AskProject, name: str, note: str) -> Snapshot:
    """Save a snapshot without logging an event. The caller must hold `lock_snapshots`."""
    return _copy_project(project, "snapshot", name, origin=project.branch, note=note)


def create_branch(project: AskProject, name: str, source: str | None = None, note: str = "") -> Snapshot:
    """Create a branch from the snapshot or branch `source`, or by default from the current files."""
    source_project = open_snapshot(project, source) if source else project
    with lock_snapshots(project):
        return _copy_project(source_project, "branch", name, origin=source or project.branch, note=note)


@contextmanager
def create_temporary_branch(project: AskProject, name: str) -> Iterator[AskProject]:
    """Yield a new branch with an empty event log, and delete it afterwards."""
    # The variable makes the questions that its roles ask stay on the branch.
    branch = project.with_branch(name)._replace(host=project.host.derive(env={"ASK_BRANCH": name}))
    try:
        with ExitStack() as stack:
            with lock_snapshots(project):
                _copy_project(project, "passing", name, origin=project.branch, note="Made for a vote or a replay")
                stack.enter_context(prevent_deletion(branch))
            yield branch
    finally:
        _remove_leftovers(project)


def list_snapshots(project: AskProject) -> list[Snapshot]:
    """Return the snapshots and branches, oldest first. An unreadable one is skipped with a warning."""
    snapshots = []
    for directory in _list_directories(project).values():
        try:
            snapshots.append(_read_snapshot(directory))
        except AbError as error:
            project.host.screen.warn(error.message)
    return sorted(snapshots, key=lambda snapshot: (snapshot["created_at"], snapshot["name"]))


def open_snapshot(project: AskProject, name: str) -> AskProject:
    """Return the snapshot or branch `name` as a project to read from."""
    snapshot = _read_snapshot(_find_directory(project, name))
    return project.with_root(snapshot["path"])


def delete_snapshot(project: AskProject, name: str) -> DeletedSnapshot:
    """Delete a snapshot or branch, even a damaged one. Raise `HeldError` if it is in use."""
    with lock_snapshots(project):
        directory = _find_directory(project, name)
        name = os.path.basename(directory)
        try:
            _remove_directory(project, directory)
        except TimedOutError:
            if role_names := list_running_roles(project.with_root(directory)):
                hint = f"Run `ASK_BRANCH={name} ask down --all` first."
                raise HeldError(f"`{name}` has roles that are up: {', '.join(role_names)}.", hint) from None
            raise HeldError(f"A vote or a replay is using `{name}`.", "Try again when it has ended.") from None
    append_event(project.without_branch(), "snapshot", {"action": "delete", "name": name})
    return {"name": name, "path": directory}


@contextmanager
def prevent_deletion(project: AskProject) -> Iterator[None]:
    """Hold a shared lock on `project` if it is a snapshot or branch. The lock is released if the process is killed."""
    directory = os.path.dirname(project.agents_directory)
    with ExitStack() as stack:
        if os.path.dirname(directory) in (project.snapshots_directory, project.branches_directory):
            descriptor = os.open(directory, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield


@contextmanager
def lock_snapshots(project: AskProject) -> Iterator[None]:
    """Create `.snapshots/` with its .gitignore if necessary, and hold its exclusive lock."""
    _reject_linked_directories(project)
    os.makedirs(project.snapshots_directory, exist_ok=True)
    with file_lock(project.snapshots_directory, timeout=_LOCK_TIMEOUT):
        gitignore_path = os.path.join(project.snapshots_directory, ".gitignore")
        if not os.path.lexists(gitignore_path):
            replace_file(gitignore_path, b"*\n", mode=0o666)
        yield


def generate_unique_name(project: AskProject, stem: str) -> str:
    """Return the first unused name among `stem`, `stem-2`, `stem-3` and so on."""
    used_names = {name.lower() for name in _list_directories(project)}
    name = stem
    number = 1
    while name in used_names:
        number += 1
        name = f"{stem}-{number}"
    return name


def _copy_project(project: AskProject, kind: SnapshotKind, name: str, *, origin: str, note: str) -> Snapshot:
    """Copy the files to a temporary directory, and give that its name only when the copy is complete."""
    if validate_name(name, kind).lower() in map(str.lower, _list_directories(project)):
        raise UsageError(f"There is already a snapshot or branch `{name}`.", "Choose another name.")
    portable_paths = list_project_files(project)
    if kind == "passing":
        portable_paths = [path for path in portable_paths if path != project.get_portable_path(project.event_log_path)]
    if not portable_paths:
        raise NotFoundError(f"{project.rig.name} has no roles yet.", "Run `ask init` there.")
    metadata: SnapshotMetadata = {
        "version": _FORMAT.version,
        "kind": kind,
        "from": origin,
        "note": note,
        "created_at": get_timestamp(),
        "files": len(portable_paths),
    }
    parent = project.snapshots_directory if kind == "snapshot" else project.branches_directory
    directory = os.path.join(parent, name)
    temporary_directory = build_temporary_path(parent)
    copy = project.with_root(temporary_directory)
    try:
        for path in portable_paths:
            with suppress(FileNotFoundError):
                copy_entry(project.resolve_portable_path(path), copy.resolve_portable_path(path))
        if kind == "snapshot":
            _sync_files(copy, portable_paths)
        replace_file(os.path.join(temporary_directory, _METADATA_FILE), _FORMAT.encode(metadata).encode(), mode=0o666)
        os.rename(temporary_directory, directory)
        _sync_path(parent)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)
    return {**metadata, "name": name, "path": directory}


def _sync_files(project: AskProject, portable_paths: list[str]) -> None:
    files = [path for path in map(project.resolve_portable_path, portable_paths) if os.path.lexists(path)]
    paths = [*files, *{os.path.dirname(path) for path in files}]
    with project.host.screen.progress("Saving", len(paths)) as advance:
        for path in paths:
            _sync_path(path)
            advance()


def _sync_path(path: str) -> None:
    if not os.path.islink(path):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _remove_leftovers(project: AskProject) -> None:
    """Remove unused temporary branches, and the partial directories of killed processes."""
    with suppress(AbError, OSError), lock_snapshots(project):
        for name in project.list_branch_names():
            directory = os.path.join(project.branches_directory, name)
            with suppress(AbError, OSError):
                if _read_snapshot(directory)["kind"] == "passing":
                    _remove_directory(project, directory)
        for parent in (project.snapshots_directory, project.branches_directory):
            for name in glob(_TEMPORARY_GLOB, root_dir=parent):
                shutil.rmtree(os.path.join(parent, name), ignore_errors=True)


def _remove_directory(project: AskProject, directory: str) -> None:
    """Remove a snapshot and its local state, or raise `TimedOutError` if it is in use."""
    # It is renamed first, so that a partly deleted snapshot is never mistaken for a complete one.
    temporary_path = build_temporary_path(os.path.dirname(directory))
    with file_lock(directory, timeout=0):
        shutil.rmtree(project.with_root(directory).state_directory, ignore_errors=True)
        os.rename(directory, temporary_path)
    if os.path.islink(temporary_path):
        os.unlink(temporary_path)
    else:
        shutil.rmtree(temporary_path)


def _reject_linked_directories(project: AskProject) -> None:
    for directory in (project.snapshots_directory, project.branches_directory):
        if os.path.islink(directory):
            raise AbError(f"{directory} is a link.", "Replace it with a directory, or remove it.")


def _list_directories(project: AskProject) -> dict[str, str]:
    _reject_linked_directories(project)
    parents = (project.branches_directory, project.snapshots_directory)
    return {name: os.path.join(parent, name) for parent in parents for name in list_subdirectories(parent)}


def _find_directory(project: AskProject, name: str) -> str:
    directories = _list_directories(project)
    directories_by_lower_name = {key.lower(): directory for key, directory in directories.items()}
    directory = directories.get(name) or directories_by_lower_name.get(name.lower())
    if directory is None:
        hint = suggest_spelling(name, directories) or "`ask snapshot list` shows them."
        raise NotFoundError(f"{project.rig.name} has no snapshot or branch `{name}`.", hint)
    return directory


def _read_snapshot(directory: str) -> Snapshot:
    def parse_metadata(document: Document) -> Snapshot:
        return {
            "version": document["version"],
            "kind": document["kind"],
            "from": document["from"],
            "note": document["note"],
            "created_at": document["created_at"],
            "files": document["files"],
            "path": directory,
            "name": os.path.basename(directory),
        }

    path = os.path.join(directory, _METADATA_FILE)
    snapshot = _FORMAT.read(path, parse_metadata, ignore_damage=True)
    if snapshot is None:
        raise AbError(f"{path} is missing or damaged.", "Copy what you need from that directory by hand.")
    return snapshot
