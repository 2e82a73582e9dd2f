"""The three-way merge of a remote commit's exchanged files into the working tree."""

import os
import re
from collections.abc import Collection
from contextlib import nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from allbeads.errors import AbError, HeldError, StoreError
from allbeads.files import get_stat_signature, replace_file
from allbeads.screen import Screen
from allbeads_boss.git.merge_bases import MergeBaseTracker
from allbeads_boss.git.remote_state import RemoteSyncState
from allbeads_boss.git.repository import Repository
from allbeads_boss.git.store_files import (
    SPARSE_DIRECTORIES,
    STORE_PATHS,
    find_beads_directory,
    is_exchanged_file,
    list_exchanged_files,
    read_working_file,
)
from allbeads_boss.git.sync_targets import SyncTarget
from allbeads_boss.git.worktree_update import has_operation_in_progress
from allbeads_boss.layout import read_boss_layout
from allbeads_boss.shadows import find_orphaned_shadow_files, merge_shadows
from allbeads_storage.api import lock_jsonl_store, merge, restore_regressed_beads

_CONFLICT_MARKER = re.compile(rb"^<{7} ", re.MULTILINE)


class StoreMerger:
    """Merges remote commits into one target's working files. A dry run still updates a managed clone."""

    def __init__(
        self,
        screen: Screen,
        target: SyncTarget,
        git: Repository,
        state: RemoteSyncState,
        bases: MergeBaseTracker,
        *,
        dry_run: bool,
    ) -> None:
        self.changed_paths: list[str] = []
        """The working files that the merges so far have changed or deleted."""
        self.signature: list[int] | None = None
        """The signature of the exchanged files as the last merge left them."""
        self._screen = screen
        self._target = target
        self._root = target.rig.path
        self._git = git
        self._state = state
        self._bases = bases
        self._dry_run = dry_run
        self._may_write = target.is_managed or not dry_run

    def merge_commit(
        self,
        branch: str,
        tip: str | None,
        *,
        is_main: bool,
        skipped_paths: Collection[str] = (),
        deleted_paths: Collection[str] = (),
    ) -> dict[str, bytes]:
        """Merge `tip`, the head of `branch`, and return the resulting contents of each exchanged file.

        Args:
            is_main: Whether `branch` is the tracked branch, as opposed to the store's sync branch.
            skipped_paths: Files to omit from the merge and from the result.
            deleted_paths: Those of `skipped_paths` to delete from the working tree.

        Raises:
            HeldError: A git operation is unfinished in the checkout, or a file changed during the merge.
        """
        base_files, remote_files = self._read_merge_inputs(branch, tip, is_main=is_main)
        if not self._target.is_managed and has_operation_in_progress(self._root):
            raise HeldError(f"{self._root} is in the middle of a merge, rebase or the like.", "Finish or abort that.")
        merged_files: dict[str, bytes] = {}
        beads_directory = find_beads_directory(self._root)
        with lock_jsonl_store(beads_directory) if beads_directory else nullcontext():
            paths = (*list_exchanged_files(self._root), *remote_files)
            signatures = {path: self._get_file_signature(path) for path in paths}
            for path in signatures:
                local = read_working_file(self._root, path)
                base = base_files.get(path, b"")
                is_deleted_upstream = (
                    self._target.is_managed and path in base_files and path not in remote_files and local == base
                )
                if local is not None and (is_deleted_upstream or path in deleted_paths):
                    self._delete_file(path)
                if is_deleted_upstream or path in skipped_paths:
                    continue
                merged_files[path] = self._merge_versions(path, base, local, remote_files.get(path, base))
                if merged_files[path] != local:
                    self._write_file(path, merged_files[path], signatures[path])
                    signatures[path] = self._get_file_signature(path)
            self.signature = [
                number for path in list_exchanged_files(self._root) for number in signatures.get(path, ())
            ]
            if tip and self._state.values.get("taken") != [branch, tip]:
                self._bases.record_merge(branch, tip)
        return merged_files

    def _read_merge_inputs(
        self, branch: str, tip: str | None, *, is_main: bool
    ) -> tuple[dict[str, bytes], dict[str, bytes]]:
        """Return the exchanged files of the merge base and of `tip`."""
        previous_branch = self._state.values.get("main")
        if not (self._target.is_managed and is_main and branch != previous_branch):
            previous_branch = None
        base = self._bases.find_base(branch, tip, previous_branch)
        base_blobs = self._list_exchanged_blobs(base)
        remote_blobs = self._list_exchanged_blobs(tip)
        contents = self._git.read_blobs([*base_blobs.values(), *remote_blobs.values()])
        base_files = {path: contents[blob_id] for path, blob_id in base_blobs.items()}
        remote_files = {path: contents[blob_id] for path, blob_id in remote_blobs.items()}
        if base and tip and self._target.is_managed and not (self._target.is_mirror or previous_branch):
            # The managed clone may hold the only copy of beads that a force push dropped from the remote.
            restored_files = {
                path: restore_regressed_beads(data, remote_files.get(path, b""))
                for path, data in base_files.items()
                if path in STORE_PATHS
            }
            has_regressed = any(data != remote_files.get(path) for path, data in restored_files.items())
            if has_regressed and self._bases.was_force_pushed(branch, tip, base):
                remote_files |= restored_files
        return base_files, remote_files

    def _list_exchanged_blobs(self, commit: str | None) -> dict[str, str]:
        blob_ids = self._git.list_blobs(commit, SPARSE_DIRECTORIES)
        return {path: blob_id for path, blob_id in blob_ids.items() if is_exchanged_file(path)}

    def _merge_versions(self, path: str, base: bytes, local: bytes | None, remote: bytes) -> bytes:
        if local is None:
            return remote
        merged, conflicts = merge_file(path, base, local, remote)
        if not self._dry_run:
            for conflict in conflicts:
                self._screen.warn(f"In the merge of {self._target.rig.full_name}: {conflict}")
        return merged

    def _get_file_signature(self, path: str) -> list[int]:
        return get_stat_signature([os.path.join(self._root, path)])

    def _delete_file(self, path: str) -> None:
        self.changed_paths.append(path)
        if self._may_write:
            os.unlink(os.path.join(self._root, path))

    def _write_file(self, path: str, data: bytes, expected_signature: list[int]) -> None:
        file_path = os.path.join(self._root, path)

        def require_unchanged() -> None:
            # Editors, git and br do not take the store's lock.
            if self._get_file_signature(path) != expected_signature:
                raise HeldError(f"{file_path} changed while it was merged.", "Try again.")

        self.changed_paths.append(path)
        if self._may_write:
            os.makedirs(os.path.dirname(file_path), exist_ok=True)
            replace_file(file_path, data, mode=0o666, before_rename=require_unchanged)


def merge_file(path: str, base: bytes, local: bytes, remote: bytes) -> tuple[bytes, list[str]]:
    """Return the merged contents of an exchanged file, and a description of each conflict that was resolved."""
    if path not in STORE_PATHS:
        return merge_shadows(local, remote), []
    if b"<<<<<<< " in local and _CONFLICT_MARKER.search(local) and not _CONFLICT_MARKER.search(base):
        raise StoreError(f"{path} has conflict markers, so it is not published.", "Run `ab repair`.")
    # A checkout, stash or reset can restore an older local file, which must not be published as a change.
    return merge(base, restore_regressed_beads(base, local), remote)


def find_obsolete_shadows(boss_directory: str, boss_url: str, paths: Collection[str]) -> set[str]:
    """Return the shadow files among `paths` whose rigs are not in the manifest in `boss_directory`.

    The result is empty if the manifest is invalid, or lists no project and therefore includes every rig.
    """
    with suppress(AbError):
        if paths and (members := read_boss_layout(boss_directory, boss_url).members):
            return find_orphaned_shadow_files(paths, (member.name for member in members))
    return set()


def find_obsolete_shadows_at(git: Repository, commit: str | None, boss_url: str, paths: Collection[str]) -> set[str]:
    """Like `find_obsolete_shadows`, but use the manifest in `commit`. A checkout's may be behind or ahead of that."""
    blob_ids = git.list_blobs(commit, (".boss", "manifests"))
    contents = git.read_blobs(blob_ids.values())
    with TemporaryDirectory(prefix="allbeads-manifest-") as directory:
        for path, blob_id in blob_ids.items():
            file_path = Path(directory, path)
            file_path.parent.mkdir(parents=True, exist_ok=True)
            file_path.write_bytes(contents[blob_id])
        return find_obsolete_shadows(directory, boss_url, paths)
