"""The local cache of a rig's checkpoints: one JSON Lines file for each run that has not been cleaned up.

The first line is a header, and each other line is a checkpoint. `git clean` can delete the file, so there is a backup
in `.git`. Neither is synced to disk: `RunRepository` rebuilds them from the bead.
"""

import json
import os
from contextlib import suppress
from typing import NamedTuple

from allbeads.errors import AbError
from allbeads.files import build_safe_filename, compute_short_hash, read_file, replace_file
from allbeads.model import Rig
from allbeads.repository import get_git_common_directory
from allbeads_agents.api import RELAY_DIRECTORY
from allbeads_relay.runs.checkpoints import Checkpoint, DamagedCheckpointError, decode_checkpoints, replay_checkpoints
from allbeads_relay.runs.state import RunState

_SUFFIX = ".jsonl"


class StoredRun(NamedTuple):
    """A read-only snapshot of a run on this machine."""

    rig: Rig
    id: str
    title: str
    worktree: str
    state: RunState
    checkpoints: tuple[Checkpoint, ...]
    """Oldest first, including those of the bead's earlier runs."""

    @property
    def delivered_commit(self) -> str | None:
        """The commit of the latest delivery."""
        for checkpoint in reversed(self.checkpoints):
            if checkpoint.patch.get("delivery") and (parents := checkpoint.patch.get("parents")):
                return parents[0]
        return None


class CacheEntry(NamedTuple):
    """What the cache holds for one run."""

    run: StoredRun | None
    """The newer of the two copies, or None if neither is readable."""
    exists: bool
    is_intact: bool
    """Both copies are readable and equal."""


class CheckpointCache:
    """The cache files of one rig. A `key` is `build_safe_filename` of a bead's id."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._directory = os.path.join(rig.path, RELAY_DIRECTORY, "state")
        # Linked worktrees share one `.git`, so the backups are separated by the rig's path.
        self._backup_directory = os.path.join(
            get_git_common_directory(rig.path), "allbeads-ledgers", compute_short_hash(rig.path)
        )

    def get_paths(self, key: str) -> list[str]:
        """Return the paths of the file and of its backup."""
        return [os.path.join(directory, key + _SUFFIX) for directory in (self._directory, self._backup_directory)]

    def list_keys(self) -> set[str]:
        """Return the key of each run that has at least one copy, readable or not."""
        keys: set[str] = set()
        for directory in filter(os.path.isdir, (self._directory, self._backup_directory)):
            keys.update(name.removesuffix(_SUFFIX) for name in os.listdir(directory) if name.endswith(_SUFFIX))
        return keys

    def read_entry(self, key: str) -> CacheEntry:
        """Read both copies.

        Raises:
            CommandStoppedError: A copy has a newer format version.
        """
        paths = self.get_paths(key)
        contents = [_read_if_possible(path) for path in paths]
        runs = [run for data in dict.fromkeys(contents) if (run := self._parse_run(key, data))]
        newest = max(runs, key=lambda run: run.state.checkpoint_number, default=None)
        is_intact = newest is not None and contents[0] == contents[1]
        return CacheEntry(newest, any(map(os.path.lexists, paths)), is_intact)

    def write_run(self, run: StoredRun) -> None:
        """Replace both copies."""
        header = {"id": run.id, "title": run.title, "worktree": run.worktree}
        documents = [header, *(checkpoint.document for checkpoint in run.checkpoints)]
        data = "".join(json.dumps(document) + "\n" for document in documents).encode()
        for directory in (self._directory, self._backup_directory):
            os.makedirs(directory, exist_ok=True)
        if not os.path.exists(ignore_file := os.path.join(self._directory, ".gitignore")):
            replace_file(ignore_file, b"*\n", durable=False)
        for path in self.get_paths(build_safe_filename(run.id)):
            replace_file(path, data, durable=False)

    def remove_run(self, key: str) -> None:
        """Delete both copies."""
        for path in self.get_paths(key):
            with suppress(FileNotFoundError):
                os.unlink(path)

    def _parse_run(self, key: str, data: bytes) -> StoredRun | None:
        try:
            header, *documents = (json.loads(line) for line in data.splitlines() if line.strip())
            bead_id, title, worktree = (str(header[field]) for field in ("id", "title", "worktree"))
            checkpoints = decode_checkpoints(documents, bead_id)
            state = replay_checkpoints(checkpoints, bead_id)
        except ValueError, LookupError, TypeError, AttributeError, RecursionError, DamagedCheckpointError:
            return None
        if state is None or build_safe_filename(bead_id) != key:
            return None
        return StoredRun(self._rig, bead_id, title, worktree, state, tuple(checkpoints))


def _read_if_possible(path: str) -> bytes:
    try:
        return read_file(path)
    except OSError, AbError:
        return b""
