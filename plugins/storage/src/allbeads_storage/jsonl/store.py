"""The JSONL store, as used by bd up to 0.50, by br, and by users who have neither."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import cast

from allbeads.files import file_lock
from allbeads_storage.beads_directory import BeadsDirectory
lazy from allbeads.protocols.storage import Snapshot
lazy from allbeads.protocols.writing import Author, Writer
lazy from allbeads.records import BeadRecord, CommentRecord
lazy from allbeads_storage.jsonl.legacy_files import apply_deletions, combine_with_sync_branch
lazy from allbeads_storage.jsonl.reader import JsonlFile
lazy from allbeads_storage.jsonl.writer import JsonlWriter

_MEMORIES_FILE = "memories.jsonl"
_DELETIONS_FILE = "deletions.jsonl"
_BD_LOCK_FILE = ".jsonl.lock"
_LOCK_TIMEOUT = 60


class JsonlStore:
    """A `Store` that is read and written directly, without bd."""

    export = None

    def __init__(self, directory: BeadsDirectory, layout: str, rig_name: str) -> None:
        self.layout = layout
        self.folder = directory.path
        self._directory = directory
        self._rig_name = rig_name

    def watched(self) -> list[str]:
        """Return every path that `read` depends on."""
        directory = self._directory
        optional_paths = [
            directory.find_file(_DELETIONS_FILE),
            self._get_sync_branch_path(),
            directory.find_file(_MEMORIES_FILE),
        ]
        return [*directory.list_watched_paths(), *directory.jsonl_candidates, *filter(None, optional_paths)]

    def read(self) -> Snapshot:
        """Parse the store's file, combined with any sync branch, deletion log and file of memories."""
        files, problems = self._read_bead_files()
        snapshot = combine_with_sync_branch(*files) if len(files) > 1 else files[0].to_snapshot()
        if memories_path := self._directory.find_file(_MEMORIES_FILE):
            memories_file = JsonlFile.read(memories_path)
            snapshot = snapshot._replace(memories={**snapshot.memories, **memories_file.memories})
            problems += memories_file.list_problems()
        path = self._directory.jsonl_path
        if not os.path.exists(path) and self._directory.has_sqlite:
            program = "br" if self.layout == "br" else "bd"
            problems.append(
                f"{path} is missing. If the database beside it has beads, run `{program} sync --flush-only`."
            )
        return snapshot._replace(problems=[*snapshot.problems, *problems])

    def comments(self, bead: BeadRecord) -> list[CommentRecord]:
        """Return the comments, which the bead's own line holds."""
        return parse_comments(bead.get("comments"))

    @contextmanager
    def writing(self, author: Author) -> Iterator[Writer]:
        """Lock the store and yield a writer, whose changes are saved if the block succeeds."""
        # Resolve the lazy import before locking, so that other writers do not wait for it.
        writer_type = JsonlWriter
        with lock_jsonl_store(self._directory):
            files, _ = self._read_bead_files()
            files[0].require_readable()
            memories_file = files[0]
            # br and SQLite-era bd reject a file that has any line other than a bead.
            if self.layout != "jsonl" or self._directory.find_file(_MEMORIES_FILE):
                memories_file = JsonlFile.read(self._directory.join_path(_MEMORIES_FILE))
            writer = writer_type(self._directory, self.layout, files, memories_file, author, self._rig_name)
            yield writer
            writer.save()

    def _read_bead_files(self) -> tuple[list[JsonlFile], list[str]]:
        """Return the store's file and any sync branch's, with deletions applied, and the deletion log's warnings."""
        files = [JsonlFile.read(path) for path in (self._directory.jsonl_path, self._get_sync_branch_path()) if path]
        deletions_path = self._directory.find_file(_DELETIONS_FILE)
        return files, apply_deletions(files, deletions_path) if deletions_path else []

    def _get_sync_branch_path(self) -> str | None:
        """Return the path of the JSONL file in bd's worktree of the sync branch, if the store has such a branch."""
        branch = self._directory.get_setting("sync-branch") or self._directory.get_setting("sync.branch")
        # git rejects these names too, and they could lead out of the repository.
        if not branch or branch.startswith("/") or ".." in branch or not branch.isprintable():
            return None
        worktree = os.path.join(os.path.dirname(self.folder), ".git", "beads-worktrees", branch)
        return os.path.join(worktree, ".beads", os.path.basename(self._directory.jsonl_path))


@contextmanager
def lock_jsonl_store(beads_directory: BeadsDirectory) -> Iterator[None]:
    """Lock the directory itself, which creates no file, and also bd's lock file if an old bd may be writing."""
    with ExitStack() as locks:
        locks.enter_context(file_lock(beads_directory.path, _LOCK_TIMEOUT))
        if beads_directory.has_sqlite or _BD_LOCK_FILE in beads_directory.entry_names:
            locks.enter_context(file_lock(beads_directory.join_path(_BD_LOCK_FILE), _LOCK_TIMEOUT))
        yield


def parse_comments(value: object) -> list[CommentRecord]:
    """Convert the JSON value of `comments`, whose items can be bare strings, to comments."""
    if not isinstance(value, list):
        return []
    return cast("list[CommentRecord]", [item if isinstance(item, dict) else {"text": item} for item in value])
