"""Journals each turn that may write, so that another process can clean up if the turn's process is killed.

A journal is locked while its process is alive, and its modification time is that process's last heartbeat.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from glob import glob
from typing import NamedTuple

from allbeads.errors import AbError
from allbeads.files import file_lock, is_file_locked, private_folder
from allbeads.paths import list_ancestor_directories
from allbeads.state import Document, JsonFormat
from allbeads_ask.questions import Question
from allbeads_ask.responder.file_changes import ChangeTracker, to_portable_path
from allbeads_ask.roles.project import AskProject
from allbeads_postmaster.api import (
    HUMAN_ADDRESS,
    KeyValueTransaction,
    MailStorePool,
    deliver_message,
    write_transaction,
)

_FORMAT = JsonFormat(1, damage_hint="")
_HEARTBEAT_INTERVAL = 0.1
_LOCK_TIMEOUT = 60


class _Journal(NamedTuple):
    question_id: str
    role_address: str
    started_at_ns: int
    tracker: ChangeTracker
    notes: list[str] | None = None
    """The report for the user, once the cleanup is done."""


@contextmanager
def journal_turn(project: AskProject, question: Question, tracker: ChangeTracker) -> Iterator[None]:
    """Keep a journal with a heartbeat during the block, which must call `tracker.finalize_changes` itself."""
    if "write" not in tracker.mounts.values():
        yield
        return
    directory = private_folder(_get_journal_directory(project))
    path = os.path.join(directory, f"{os.urandom(8).hex()}.json")
    baseline = {file_path: state for file_path, state in tracker.baseline.items() if tracker.is_forbidden(file_path)}
    journal = _Journal(question.id, question.to, time.time_ns(), tracker._replace(baseline=baseline))
    with ExitStack() as stack:
        with file_lock(directory, _LOCK_TIMEOUT):  # so that no process finds the journal before it is locked
            _write_journal(path, journal)
            stack.enter_context(file_lock(path, _LOCK_TIMEOUT))
        stack.callback(os.unlink, path)
        finished = threading.Event()
        stack.callback(finished.set)
        threading.Thread(target=_send_heartbeats, args=(path, finished), daemon=True).start()
        yield


def recover_killed_turns(project: AskProject) -> None:
    """Clean up after the killed turns of all roles and branches, which share the checkout, and mail the user."""
    directory = _get_journal_directory(project)
    for name in glob("*.json", root_dir=directory):
        path = os.path.join(directory, name)
        try:
            with file_lock(directory, _LOCK_TIMEOUT), suppress(FileNotFoundError):
                if not is_file_locked(path):
                    _recover_turn(project, path)
        except (AbError, OSError, ValueError, LookupError, TypeError) as error:
            project.host.screen.warn(
                f"Could not clean up after the killed turn in {path}: {error} Remove that file to skip the cleanup."
            )


def _send_heartbeats(path: str, finished: threading.Event) -> None:
    while not finished.wait(_HEARTBEAT_INTERVAL):
        with suppress(OSError):
            os.utime(path)


def _recover_turn(project: AskProject, path: str) -> None:
    journal = _FORMAT.read(path, _parse_journal)
    if journal is None:
        return
    notes = journal.notes
    if notes is None:
        notes = _revert_changes(project, journal, last_heartbeat_ns=os.stat(path).st_mtime_ns)
        _write_journal(path, journal._replace(notes=notes))  # in case the mail store is unreachable
    if notes:
        subject = f"{journal.role_address} was killed while it answered {journal.question_id}"
        project.host.screen.warn(f"{subject}. {' '.join(notes)}")

        def send_report(transaction: KeyValueTransaction) -> None:
            deliver_message(transaction, journal.role_address, [HUMAN_ADDRESS], subject, "\n".join(notes))

        with MailStorePool(project.host) as stores:
            stores.run(write_transaction(project.rig.context, send_report))
    os.unlink(path)


def _revert_changes(project: AskProject, journal: _Journal, last_heartbeat_ns: int) -> list[str]:
    """Revert the forbidden changes that were made while the turn was alive, and return notes on all of them."""
    tracker = journal.tracker
    # All times are read first, because reverting one path changes the time of its directory.
    change_times = {path: _get_change_time(path) for path in tracker.list_changed_paths() if tracker.is_forbidden(path)}
    notes = []
    for path, changed_at_ns in change_times.items():
        if journal.started_at_ns <= changed_at_ns < last_heartbeat_ns:
            notes += tracker.revert_path(project, journal.question_id, path)
        else:
            portable_path = to_portable_path(project, path)
            notes.append(f"Check {portable_path}. It was left as it is, since the change there may be yours.")
    return notes


def _get_change_time(path: str) -> int:
    """Return the latest ctime at or below `path`, or that of the nearest existing ancestor if `path` is gone.

    Unlike a modification time, a ctime cannot be backdated.
    """
    if not os.path.lexists(path):
        ancestor = next(filter(os.path.lexists, list_ancestor_directories(path)))
        return os.lstat(ancestor).st_ctime_ns
    paths = [path]
    if not os.path.islink(path):
        for directory, subdirectories, files in os.walk(path):
            paths += [os.path.join(directory, name) for name in (*subdirectories, *files)]
    return max(os.lstat(entry_path).st_ctime_ns for entry_path in paths)


def _parse_journal(document: Document) -> _Journal:
    changes = document["changes"]
    tracker = ChangeTracker(dict(changes["mounts"]), list(changes["linked"]), dict(changes["before"]))
    return _Journal(document["id"], document["role"], document["began"], tracker, document.get("notes"))


def _write_journal(path: str, journal: _Journal) -> None:
    tracker = journal.tracker
    fields: dict[str, object] = {
        "id": journal.question_id,
        "role": journal.role_address,
        "began": journal.started_at_ns,
        "changes": {"mounts": tracker.mounts, "linked": tracker.protected_targets, "before": tracker.baseline},
    }
    if journal.notes is not None:
        fields["notes"] = journal.notes
    _FORMAT.write(path, fields)


def _get_journal_directory(project: AskProject) -> str:
    return os.path.join(project.rig_state_directory, "turns")
