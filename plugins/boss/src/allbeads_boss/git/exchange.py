"""One exchange with a remote: merge its store files, then publish the local ones on top of its newest commit.

Commits are built without the checkout's index or branch, so no other file or commit is ever pushed. Nothing is
force-pushed, and every step can be repeated after the process is killed.
"""

import os
import re
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from allbeads.errors import AbError, StoreError, convert_to_ab_error
from allbeads.files import file_lock
from allbeads.host import Host
from allbeads_boss.git.dolt_remote import DOLT_REF, open_dolt_remote
from allbeads_boss.git.merge_bases import MergeBaseTracker
from allbeads_boss.git.remote_state import RemoteSyncState
from allbeads_boss.git.repository import REMOTE_ERROR_HINT, ExchangeError, GitSession, Repository
from allbeads_boss.git.store_files import (
    SPARSE_DIRECTORIES,
    STORE_CONFIG_PATHS,
    STORE_PATHS,
    find_beads_directory,
    get_exchanged_files_signature,
    has_dolt_store,
    is_exchanged_file,
    list_exchanged_files,
    read_sync_branch,
    read_working_file,
)
from allbeads_boss.git.store_merge import StoreMerger, find_obsolete_shadows, find_obsolete_shadows_at
from allbeads_boss.git.sync_targets import SyncTarget, clear_git_locks, prepare_clone
from allbeads_boss.git.worktree_update import (
    advance_branch,
    get_head_signature,
    get_index_signature,
    prefetch_blobs,
    update_fetch_only_files,
)
from allbeads_boss.layout import is_branch_name
from allbeads_federation.api import get_remote_name

_MAX_PUSH_ATTEMPTS = 8
_CONCURRENT_PUSH_PATTERN = re.compile(
    r"\[rejected\]|cannot lock|failed to (update|lock)|incorrect old value|reference already exists"
)
_DATABASE_LABEL = "the database"
"""Takes the place of a path in the result for a Dolt store."""


class ExchangeResult(NamedTuple):
    """What an exchange changed, or in a dry run would change."""

    fetched_paths: Sequence[str] = ()
    published_paths: Sequence[str] = ()
    branch: str = ""
    side_branch: str = ""
    """The branch that holds the local changes while `branch` rejects pushes."""


def exchange_store(
    session: GitSession, target: SyncTarget, *, publish: bool, poll_remote: bool = True, dry_run: bool = False
) -> ExchangeResult:
    """Merge the remote's store files into `target`, and with `publish` push the local changes.

    If neither side has changed, this runs one git command, or none without `poll_remote`. A failure starts a backoff.
    """
    lock_path = RemoteSyncState(session.host, target.rig.path).lock_path
    with file_lock(lock_path, session.timeout * 4, session.check_cancelled):
        state = RemoteSyncState(session.host, target.rig.path)  # read again, under the lock
        try:
            if target.is_managed:
                prepare_clone(session, target, state)
            result = _Exchange(session, target, state, dry_run=dry_run).run(publish=publish, poll_remote=poll_remote)
        except (AbError, OSError) as error:
            state.record_failure(convert_to_ab_error(error), publish=publish)
            raise
        state.record_success(publish=publish, contacted_remote=result is not None)
        return result or ExchangeResult()


def may_have_local_changes(host: Host, target: SyncTarget, state: RemoteSyncState) -> bool:
    """Return whether `target` may have changed since it was last published. This starts no process."""
    if dolt_remote := open_dolt_remote(host, target, state):
        return dolt_remote.may_have_changes()
    return state.values.get("sent") != get_exchanged_files_signature(target.rig.path)


def has_unpublished_beads(host: Host, target: SyncTarget) -> bool:
    """Return whether `target` may have beads that the remote's branch lacks, including those on a side branch."""
    state = RemoteSyncState(host, target.rig.path)
    if not (list_exchanged_files(target.rig.path) or open_dolt_remote(host, target, state)):
        return False
    return bool(state.values.get("protected")) or may_have_local_changes(host, target, state)


class _Exchange:
    """A single exchange, which runs under the target's lock."""

    def __init__(self, session: GitSession, target: SyncTarget, state: RemoteSyncState, *, dry_run: bool) -> None:
        self._session = session
        self._target = target
        self._state = state
        self._dry_run = dry_run
        self._may_write = target.is_managed or not dry_run
        self._root = target.rig.path
        self._remote = get_remote_name(self._root) or "origin"
        self._git = Repository(session, target.rig.context, self._root, is_managed=target.is_managed)
        self._bases = MergeBaseTracker(self._git, state, self._remote, may_write=self._may_write)
        self._merger = StoreMerger(session.host.screen, target, self._git, state, self._bases, dry_run=dry_run)
        self._main_branch = ""
        self._heads: dict[str, str] = {}
        """The commit of each relevant remote branch. The key "HEAD" holds the name of the default branch."""
        self._fetched_commits: set[str] = set()

    @property
    def _side_branch(self) -> str:
        # Each user has their own, so pushes to it never conflict.
        return f"allbeads/beads-{self._state.anonymous_id}"

    def run(self, *, publish: bool, poll_remote: bool) -> ExchangeResult | None:
        """Perform the exchange. Return None if the remote was not contacted."""
        dolt_remote = open_dolt_remote(self._session.host, self._target, self._state)
        if dolt_remote:
            has_changes = publish and dolt_remote.has_changes(self._session.check_cancelled)
        else:
            has_changes = publish and self._has_unpublished_files()
        if not (poll_remote or has_changes):
            return None

        self._heads = self._list_remote_heads()
        is_same_branch = self._target.branch in ("", self._state.values.get("main"))
        is_remote_unchanged = is_same_branch and self._heads == self._state.values.get("heads")
        # Only `ab sync` both publishes and polls. The Sheriff does not restage what the user has unstaged.
        if is_remote_unchanged and not (
            has_changes or dolt_remote or self._has_checkout_moved(include_index=publish and poll_remote)
        ):
            return ExchangeResult()

        self._main_branch = (
            self._target.branch or self._heads.get("HEAD") or self._git.get_output("branch", "--show-current")
        )
        if self._target.is_managed:
            clear_git_locks(self._root)
            if not is_remote_unchanged:
                self._update_managed_clone()
        if has_dolt_store(self._root):
            result = self._exchange_database(push=has_changes and dolt_remote is not None)
        else:
            result = self._exchange_files(publish=publish)
        if self._may_write:
            self._state.save_values(heads=self._heads, main=self._main_branch)
        if not (self._target.is_managed or self._dry_run):
            self._state.save_values(head=get_head_signature(self._root), index=get_index_signature(self._root))
        return result

    def _has_unpublished_files(self) -> bool:
        values = self._state.values
        return bool(values.get("protected")) or values.get("sent") != get_exchanged_files_signature(self._root)

    def _has_checkout_moved(self, *, include_index: bool) -> bool:
        if self._target.is_managed:
            return False
        if self._state.values.get("head") != get_head_signature(self._root):
            return True
        return include_index and self._state.values.get("index") != get_index_signature(self._root)

    def _list_remote_heads(self) -> dict[str, str]:
        branches = (self._target.branch, read_sync_branch(self._root), self._side_branch)
        refs = ["HEAD", DOLT_REF, *(f"refs/heads/{branch}" for branch in branches if branch)]
        heads = {}
        default_branch = ""
        for line in self._git.run_checked("ls-remote", "--symref", self._remote, *refs).text.splitlines():
            value, ref = line.split("\t")
            if not value.startswith("ref: "):
                heads[ref.removeprefix("refs/heads/")] = value
            elif ref == "HEAD":
                default_branch = value.removeprefix("ref: ").removeprefix("refs/heads/")
        default_commit = heads.pop("HEAD", None)
        if default_commit and is_branch_name(default_branch):
            heads |= {"HEAD": default_branch, default_branch: default_commit}
        return heads

    def _fetch_branch(self, branch: str) -> str | None:
        """Fetch `branch` and return its commit, or None if the remote has no such branch."""
        tip = self._heads.get(branch)
        if tip is None or tip in self._fetched_commits:
            return tip
        tracking_ref = f"refs/remotes/{self._remote}/{branch}"
        if self._git.resolve_commit(tracking_ref) != tip:
            self._git.fetch_branch(self._remote, branch)
            # The branch may have moved since it was listed, and every later step must use the same commit.
            tip = self._heads[branch] = self._git.get_output("rev-parse", tracking_ref)
        if self._target.is_managed and self._state.values.get("taken") != [branch, tip]:
            prefetch_blobs(self._git, branch, tip)
        self._fetched_commits.add(tip)
        return tip

    def _update_managed_clone(self) -> None:
        """Update the fetch-only files. This comes first, because they specify the store's type and branch."""
        branch = self._main_branch
        if branch not in self._heads and self._heads.get("HEAD"):
            raise ExchangeError(f"The remote has no branch `{branch}`.", f"Its default is `{self._heads['HEAD']}`.")
        tip = self._fetch_branch(branch)
        if tip is None:
            return
        old_sync_branch = read_sync_branch(self._root)
        self._merger.changed_paths += update_fetch_only_files(self._git, branch, tip, is_boss=self._target.is_boss)
        sync_branch = read_sync_branch(self._root)
        if sync_branch != old_sync_branch:
            self._heads |= self._list_remote_heads() | {branch: tip}
        if has_dolt_store(self._root) or sync_branch not in ("", branch):
            # The main branch has a fallback export of the database, or a store that may be ahead of the sync branch.
            self._merger.merge_commit(branch, tip, is_main=True)

    def _exchange_files(self, *, publish: bool) -> ExchangeResult:
        self._require_standard_store_path()
        branch = read_sync_branch(self._root) or self._main_branch
        for _ in range(_MAX_PUSH_ATTEMPTS):
            if result := self._merge_and_push(branch, publish=publish):
                return result
            self._heads = self._list_remote_heads()
            if self._target.is_managed:
                self._update_managed_clone()
        raise ExchangeError(f"`{branch}` kept moving while it was pushed to.", "It is tried again later.")

    def _merge_and_push(self, branch: str, *, publish: bool) -> ExchangeResult | None:
        """Make one attempt. Return None if a concurrent push moved `branch` first."""
        is_main = branch == self._main_branch
        tip = self._fetch_branch(branch)
        remote_blobs = self._git.list_blobs(tip, SPARSE_DIRECTORIES)
        obsolete_paths = self._find_obsolete_shadows(remote_blobs)
        deleted_paths = find_obsolete_shadows(self._root, self._target.url, obsolete_paths)
        merged_files = self._merger.merge_commit(
            branch, tip, is_main=is_main, skipped_paths=obsolete_paths, deleted_paths=deleted_paths
        )
        local_blobs = self._git.write_blobs(self._select_files_to_publish(merged_files, remote_blobs))
        changed_blobs = {path: blob_id for path, blob_id in local_blobs.items() if remote_blobs.get(path) != blob_id}
        changed_blobs |= dict.fromkeys(obsolete_paths & remote_blobs.keys(), "")
        published_paths = sorted(changed_blobs) if publish else []
        if self._dry_run or (changed_blobs and not publish):
            if changed_blobs.keys() & remote_blobs.keys() and not self._target.is_mirror:
                self._state.save_values(sent=None)  # even unmodified local files now differ from the remote's
            return ExchangeResult(self._merger.changed_paths, published_paths, branch)

        if changed_blobs:
            if tip is None and is_main and not self._target.is_managed:
                raise ExchangeError(f"The remote has no branch `{branch}` yet.", "Push it once yourself.")
            tree = self._git.write_tree(tip, changed_blobs)
            commit = self._git.create_commit(tree, [tip])
            self._bases.record_push(branch, commit)
            if rejection := self._push_commit(commit, branch):
                if _CONCURRENT_PUSH_PATTERN.search(rejection):
                    return None
                return self._publish_to_side_branch(branch, tip, tree, published_paths)
            tip = self._heads[branch] = commit
            self._bases.record_merge(branch, commit)
        if tip and is_main:
            advance_branch(self._git, branch, tip, local_blobs | dict.fromkeys(deleted_paths, ""))
        self._state.save_values(sent=self._merger.signature, protected=None)
        return ExchangeResult(self._merger.changed_paths, published_paths, branch)

    def _publish_to_side_branch(self, branch: str, tip: str | None, tree: str, paths: list[str]) -> ExchangeResult:
        """Push `tree`, which the protected `branch` rejected, to the side branch unless it is already there."""
        side_branch = self._side_branch
        side_tip = self._fetch_branch(side_branch)
        needs_push = side_tip is None or self._git.get_output("rev-parse", f"{side_tip}^{{tree}}") != tree
        if needs_push:
            commit = self._git.create_commit(tree, dict.fromkeys([side_tip, tip]))
            if rejection := self._push_commit(commit, side_branch):
                raise ExchangeError(
                    f"The remote refuses every push: {rejection}", "Check your permissions on the remote."
                )
            self._heads[side_branch] = commit
        self._state.save_values(refused=time.time())
        self._bases.record_push(branch, self._heads[side_branch])
        self._state.save_values(sent=self._merger.signature, protected=[branch, side_branch])
        return ExchangeResult(self._merger.changed_paths, paths if needs_push else [], branch, side_branch)

    def _push_commit(self, commit: str, branch: str) -> str | None:
        """Push `commit` to `branch`. Return the remote's reason if it rejects the push."""
        flags = ["--porcelain", "--no-follow-tags", "--recurse-submodules=no"]
        result = self._git.run("push", *flags, self._remote, f"{commit}:refs/heads/{branch}")
        if result.code == 0:
            return None
        if "rejected]" not in result.text:
            raise ExchangeError(f"git push failed: {result.complaint}", REMOTE_ERROR_HINT)
        return f"{result.text} {result.complaint}"

    def _find_obsolete_shadows(self, remote_blobs: Mapping[str, str]) -> set[str]:
        """Return the local and remote shadow files of rigs that are not in the remote's manifest."""
        paths = {*filter(is_exchanged_file, remote_blobs), *list_exchanged_files(self._root)} - set(STORE_PATHS)
        if not paths:
            return set()
        return find_obsolete_shadows_at(self._git, self._fetch_branch(self._main_branch), self._target.url, paths)

    def _select_files_to_publish(self, files: dict[str, bytes], remote_blobs: Mapping[str, str]) -> dict[str, bytes]:
        """Drop new files that are empty, and add the store's config if the remote has no store yet."""
        selected = {path: data for path, data in files.items() if data.strip() or path in remote_blobs}
        if selected and remote_blobs.keys().isdisjoint(STORE_PATHS):
            for path in STORE_CONFIG_PATHS:
                if path not in remote_blobs and (data := read_working_file(self._root, path)) is not None:
                    selected[path] = data
        return selected

    def _require_standard_store_path(self) -> None:
        directory = find_beads_directory(self._root)
        if directory is None or self._target.is_mirror:
            return
        if os.path.relpath(directory.jsonl_path, self._root) not in STORE_PATHS:
            message = f"The store is {directory.jsonl_path}, a name that is not exchanged."
            raise StoreError(message, "Name it issues.jsonl.")

    def _exchange_database(self, *, push: bool) -> ExchangeResult:
        dolt_remote = open_dolt_remote(self._session.host, self._target, self._state)
        self._state.save_values(sent=get_exchanged_files_signature(self._root))  # these files are only an export
        fetched_paths = list(self._merger.changed_paths)
        if dolt_remote and not self._dry_run and dolt_remote.exchange_changes(self._heads.get(DOLT_REF), push=push):
            fetched_paths.append(_DATABASE_LABEL)
        return ExchangeResult(fetched_paths, [_DATABASE_LABEL] if push else [])
