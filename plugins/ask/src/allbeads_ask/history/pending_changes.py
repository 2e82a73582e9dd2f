"""The `artifact` events that each role has not seen yet. They go into its next prompt, so a change calls no model."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from allbeads.files import file_lock, private_folder
from allbeads.state import JsonFormat
from allbeads_ask.history.events import Event
from allbeads_ask.roles.project import AskProject

_FORMAT = JsonFormat(1)
_MAX_PENDING_CHANGES = 100
_LOCK_TIMEOUT = 30


def describe_change(change: Event) -> str:
    """Return a sentence such as "contracts/sync.md was changed by architect"."""
    if change["hash"] is None:
        verb = "removed"
    elif change["previous"] is None:
        verb = "added"
    else:
        verb = "changed"
    description = f"{change['path']} was {verb}"
    return f"{description} by {change['by']}" if change["by"] else description


def read_pending_changes(project: AskProject, role_name: str) -> list[Event]:
    """Return the changes that a role has not seen, oldest first."""
    path = _get_path(project, role_name)
    return _FORMAT.read(path, lambda document: list(document["changes"]), ignore_damage=True) or []


def add_pending_changes(project: AskProject, changes: Sequence[Event]) -> None:
    """Queue each change for its watchers. Only the latest change to each file is kept."""
    for role_name in {watcher for change in changes for watcher in change["watchers"]}:
        with _edit_pending_changes(project, role_name) as pending:
            pending.extend(change for change in changes if role_name in change["watchers"])
            latest_by_path = {change["path"]: change for change in pending}
            pending[:] = list(latest_by_path.values())[-_MAX_PENDING_CHANGES:]


def remove_pending_changes(project: AskProject, role_name: str, seen_changes: Sequence[Event]) -> None:
    """Remove the changes that a role has seen, and keep those that arrived during its turn."""
    if seen_changes:
        with _edit_pending_changes(project, role_name) as pending:
            pending[:] = [change for change in pending if change not in seen_changes]


@contextmanager
def _edit_pending_changes(project: AskProject, role_name: str) -> Iterator[list[Event]]:
    """Yield a role's list under a lock, and save it afterwards."""
    path = _get_path(project, role_name)
    with file_lock(private_folder(os.path.dirname(path)), timeout=_LOCK_TIMEOUT):
        pending = read_pending_changes(project, role_name)
        yield pending
        _FORMAT.write(path, {"changes": pending})


def _get_path(project: AskProject, role_name: str) -> str:
    return os.path.join(project.state_directory, "news", f"{role_name}.json")
