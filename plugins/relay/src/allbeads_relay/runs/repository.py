"""`RunRepository`, through which all run state is read and changed.

The checkpoints on the bead are the source of truth. The local cache says which runs are on this machine, and is rebuilt
from the bead when it is damaged or stale. The one exception is a cache that is ahead: a store that git tracks loses its
latest comments to a stash, a reset or a change of branch, and `open_run` then writes them back.
"""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import cast

from allbeads.errors import AbError, HeldError, NotFoundError, TimedOutError
from allbeads.files import (
    build_safe_filename,
    file_lock,
    get_stat_signature,
    is_file_locked,
    load_or_compute_cached,
    private_folder,
)
from allbeads.host import Host
from allbeads.model import Rig
from allbeads.repository import get_git_common_directory
from allbeads_relay.runs.bead_versions import BeadVersions
from allbeads_relay.runs.checkpoint_cache import CacheEntry, CheckpointCache, StoredRun
from allbeads_relay.runs.checkpoints import read_checkpoints, read_run_state, replay_checkpoints
from allbeads_relay.runs.paths import EVENT_LOG_NAME, get_run_directory, get_runs_directory, get_worktree_path
from allbeads_relay.runs.state import RunState
lazy from allbeads_federation.api import BeadDetail, Filter, get_bead, get_remote_name, list_beads
lazy from allbeads_relay.git.runner import HardenedGit
lazy from allbeads_relay.runs.landed_runs import close_landed_run, find_landed_commit
lazy from allbeads_relay.runs.results import RunEvent
lazy from allbeads_relay.runs.run import Run
lazy from allbeads_relay.runs.shared_lease import hold_shared_lease, publish_run_end
lazy from allbeads_relay.runs.shared_store import ACTOR_PREFIX, get_relay_actor

_TAIL_BYTES = 16384


class RunRepository:
    """The runs of one rig on this machine."""

    def __init__(self, host: Host, rig: Rig) -> None:
        self._host = host
        self._rig = rig
        self._cache = CheckpointCache(rig)
        self._fetched_branches: set[str] = set()

    def find_run(self, bead_id: str) -> StoredRun | None:
        """Return the run of a bead, or None if none was started on this machine or it was cleaned up.

        Raises:
            AbError: The cache is unusable, and the bead cannot be read either.
        """
        entry = self._cache.read_entry(build_safe_filename(bead_id))
        return self._load_run(bead_id, entry, BeadVersions(self._host, self._rig, self._cache))

    def list_runs(self) -> list[StoredRun]:
        """Return every run that has not been cleaned up. One that cannot be read is named in a warning."""
        cached_keys = self._cache.list_keys()
        claimed_ids = {}
        runs_directory = get_runs_directory(self._host, self._rig)
        if os.path.isdir(runs_directory) and not cached_keys.issuperset(os.listdir(runs_directory)):
            claimed_ids = self._find_claimed_ids()  # both copies of a cache file may be gone
        versions = BeadVersions(self._host, self._rig, self._cache)
        runs = []
        for key in sorted(cached_keys | claimed_ids.keys()):
            try:
                entry = self._cache.read_entry(key)
                bead_id = entry.run.id if entry.run else (claimed_ids or self._find_claimed_ids()).get(key, key)
                if run := self._load_run(bead_id, entry, versions):
                    runs.append(run)
            except AbError as error:
                self._host.screen.warn(f"The run of {key} in {self._rig.full_name} is not listed. {error.message}")
        return runs

    def may_have_runs(self) -> bool:
        """Return False if no run was ever started here. Unlike `list_runs`, this never reads the store."""
        return bool(self._cache.list_keys()) or os.path.isdir(get_runs_directory(self._host, self._rig))

    def read_bead_state(self, bead_id: str) -> RunState | None:
        """Return the state of the bead's latest run, even if that was cleaned up or is on another machine."""
        return read_run_state(self._read_bead(bead_id))

    def read_bead_run(self, bead_id: str) -> StoredRun | None:
        """Return the bead's latest run, even if that was cleaned up or is on another machine."""
        return self._build_run(self._read_bead(bead_id), None)

    def is_active(self, bead_id: str) -> bool:
        """Return whether a process holds the run's lock."""
        return is_file_locked(self._get_directory(bead_id))

    def list_watched_files(self, run: StoredRun) -> list[str]:
        """Return files of which at least one changes when the run's state, its branch or its base branch does."""
        return [*self._cache.get_paths(build_safe_filename(run.id)), *self._list_ref_files(run.state)]

    def read_events(self, bead_id: str, limit: int) -> list[RunEvent]:
        """Return the last `limit` events of the run's log, or all for 0. A line that a crash truncated is skipped."""
        events: list[RunEvent] = []
        for line in _read_last_lines(os.path.join(self._get_directory(bead_id), EVENT_LOG_NAME), limit):
            with suppress(ValueError):
                event = json.loads(line)
                if isinstance(event, dict) and {"at", "event"} <= event.keys():
                    event.setdefault("text", "")
                    events.append(cast("RunEvent", event))
        return events

    def close_if_merged(
        self, run: StoredRun, *, fetch: bool = False, merge_commit: str | None = None, dry_run: bool = False
    ) -> StoredRun | None:
        """Close the bead if the run's change is in its base branch, and return the updated run.

        Return None if the change has not landed, if the rig is untrusted, or if a process is driving the run.

        Args:
            fetch: Fetch the base branch first, unless this object has already done so.
            merge_commit: The commit as which a code host reports the change merged. It implies a fetch.
            dry_run: Change nothing, and return `run` if the bead would be closed.

        Raises:
            AbError: The base branch does not contain `merge_commit`.
        """
        if self._rig.trust == "untrusted" or not run.state.has_unlanded_commit or self.is_active(run.id):
            return None
        commit = self._find_landed_commit(run.id, run.state, fetch, merge_commit)
        if commit is None:
            return None
        if dry_run:
            return run
        with suppress(HeldError), self.open_run(run.id, timeout=0) as open_run:
            # Another process may have revised the run between the check and the lock.
            if open_run.state.is_complete or open_run.state.head == run.state.head:
                close_landed_run(open_run, commit)
                return open_run.as_stored_run()
        return None

    def close_open_run_if_merged(self, run: Run) -> None:
        """Apply `close_if_merged`, with a fetch, to a run that this process has open."""
        if run.state.has_unlanded_commit and (commit := self._find_landed_commit(run.id, run.state, True, None)):
            close_landed_run(run, commit)

    @contextmanager
    def open_run(
        self, bead_id: str, worktree_root: str | None = None, *, timeout: float = 1, shared_lease: bool = False
    ) -> Iterator[Run]:
        """Lock a run for writing, and bring whichever of the bead and the cache is behind up to date.

        Args:
            timeout: Seconds to wait for the lock, which a reader may hold briefly.
            shared_lease: Also hold the bead's lease, if several machines share the context.

        Raises:
            HeldError: Another process holds the lock, or another machine holds the lease.
        """
        host = self._host
        if self._rig.context in host.settings.contexts:
            host = host.for_context(self._rig.context)
        with self._lock_run(bead_id, timeout), ExitStack() as stack:
            entry = self._cache.read_entry(build_safe_filename(bead_id))
            run = Run(host, self._rig, bead_id, self._select_worktree(bead_id, entry.run, worktree_root), self._cache)
            if shared_lease:
                stack.enter_context(hold_shared_lease(run))
            latest_number = run.state.checkpoint_number if run.exists else run.first_checkpoint_number - 1
            cached_number = entry.run.state.checkpoint_number if entry.run else None
            if entry.run and entry.run.state.checkpoint_number > latest_number:
                run.restore_checkpoints(entry.run.checkpoints)
            elif run.exists and not (entry.is_intact and cached_number == latest_number):
                self._cache.write_run(run.as_stored_run())
            yield run

    def record_landing(self, run: Run, commit: str) -> None:
        """Complete an open run that this process has merged as `commit`, and close its bead."""
        close_landed_run(run, commit)

    def release_run(self, run: Run) -> None:
        """Tell the other machines of a shared context that an open run has landed or is abandoned."""
        publish_run_end(run)

    def remove_run(self, run: Run) -> None:
        """Stop listing an open run. Its checkpoints stay on the bead."""
        self._cache.remove_run(build_safe_filename(run.id))

    def _load_run(self, bead_id: str, entry: CacheEntry, versions: BeadVersions) -> StoredRun | None:
        if not entry.exists and not self._has_uncached_run(bead_id, entry, versions):
            return None
        if entry.run and entry.is_intact and (self.is_active(bead_id) or not self._is_stale(entry.run, versions)):
            return entry.run
        run = self._recover_run(bead_id, entry)
        if run is not None and not (entry.is_intact and run == entry.run):
            # The lock and the second read keep this from undoing a concurrent checkpoint or clean-up.
            with suppress(HeldError, OSError), self._lock_run(bead_id, timeout=0):
                if self._cache.read_entry(build_safe_filename(bead_id)) == entry:
                    self._cache.write_run(run)
        return run

    def _has_uncached_run(self, bead_id: str, entry: CacheEntry, versions: BeadVersions) -> bool:
        """Return whether both cache files of a run were lost, as opposed to removed by a clean-up or never written."""
        return os.path.isdir(self._get_directory(bead_id)) and versions.load_or_compute(
            bead_id, "has-uncached-run.json", lambda: self._recover_run(bead_id, entry) is not None
        )

    def _recover_run(self, bead_id: str, entry: CacheEntry) -> StoredRun | None:
        """Return the best version of a run whose cache is not known to be current."""
        try:
            bead = self._read_bead(bead_id)
            run = self._build_run(bead, entry.run)
        except AbError as error:
            if entry.run or (isinstance(error, NotFoundError) and not entry.exists):
                return entry.run
            raise
        if entry.run:
            is_newer = run is not None and run.state.checkpoint_number > entry.run.state.checkpoint_number
            return run if is_newer and not self._is_claimed_elsewhere(bead) else entry.run
        if entry.exists:
            if run is None:
                path = self._cache.get_paths(build_safe_filename(bead_id))[0]
                self._host.screen.warn(f"{path} is damaged, and {bead_id} has no checkpoints to rebuild it from.")
            return run
        return run if run and not self._is_claimed_elsewhere(bead) and self._has_local_work(run) else None

    def _has_local_work(self, run: StoredRun) -> bool:
        """Return whether a run without cache files is neither cleaned up nor from a repository that was replaced."""
        if run.state.is_complete and not os.path.isdir(run.worktree):
            return False
        return HardenedGit(self._host, self._rig).resolve_commit(run.state.tip_commit) is not None

    def _is_stale(self, run: StoredRun, versions: BeadVersions) -> bool:
        """Return whether the bead has a later checkpoint. Its comments are read only if it has changed."""

        def read_latest_number() -> int:
            bead = self._read_bead(run.id)
            checkpoints = [] if self._is_claimed_elsewhere(bead) else read_checkpoints(bead)
            return checkpoints[-1].number if checkpoints else 0

        try:
            version = versions.get_version(run.id)
            if version is None or version["comment_count"] <= len(run.checkpoints):
                return False
            latest_number = versions.load_or_compute(run.id, "latest-checkpoint.json", read_latest_number)
        except AbError:
            return False
        return latest_number > run.state.checkpoint_number

    def _read_bead(self, bead_id: str) -> BeadDetail:
        bead = get_bead(self._host, bead_id, rig=self._rig.full_name)
        if bead["comment_count"] and not bead.get("comments"):
            raise AbError(f"The comments of {bead_id} could not be read.", "Run `ab doctor`.")
        return bead

    def _build_run(self, bead: BeadDetail, cached_run: StoredRun | None) -> StoredRun | None:
        checkpoints = read_checkpoints(bead)
        state = replay_checkpoints(checkpoints, bead["id"])
        if state is None:
            return None
        worktree = cached_run.worktree if cached_run else self._find_worktree(bead["id"], state)
        return StoredRun(self._rig, bead["id"], bead["title"], worktree, state, tuple(checkpoints))

    def _find_worktree(self, bead_id: str, state: RunState) -> str:
        """Return the run's worktree according to git's metadata, since `worktreeRoot` may have moved it."""
        root = os.path.join(get_git_common_directory(self._rig.path), "worktrees")
        for name in os.listdir(root) if os.path.isdir(root) else ():
            with (
                suppress(OSError),
                open(f"{root}/{name}/HEAD", "rb") as head,
                open(f"{root}/{name}/gitdir", "rb") as link,
            ):
                worktree = os.path.dirname(os.path.normpath(os.path.join(root, name, os.fsdecode(link.read().strip()))))
                is_on_branch = head.read().strip() == f"ref: {state.branch_ref}".encode()
                if is_on_branch and os.path.basename(worktree) == build_safe_filename(bead_id):
                    return worktree
        return get_worktree_path(self._host, self._rig, bead_id, None)

    def _select_worktree(self, bead_id: str, cached_run: StoredRun | None, worktree_root: str | None) -> str:
        """Prefer the existing worktree, since the rig's name or `worktree_root` may have changed."""
        if (
            cached_run
            and os.path.basename(cached_run.worktree) == build_safe_filename(bead_id)
            and os.path.isfile(os.path.join(cached_run.worktree, ".git"))
        ):
            return cached_run.worktree
        return get_worktree_path(self._host, self._rig, bead_id, worktree_root)

    def _find_claimed_ids(self) -> dict[str, str]:
        """Return the ids of the unclosed beads that this machine's relay has claimed, by cache key."""
        bead_filter = Filter(rig=self._rig.full_name, assignee=get_relay_actor(self._host), limit=0)
        try:
            return {build_safe_filename(bead["id"]): bead["id"] for bead in list_beads(self._host, bead_filter)}
        except AbError as error:
            self._host.screen.warn(f"The runs of {self._rig.full_name} may be incomplete. {error.message}")
            return {}

    def _is_claimed_elsewhere(self, bead: BeadDetail) -> bool:
        """Return whether another machine's relay has the bead, whose latest run is then not the local one."""
        assignee = bead.get("assignee") or ""
        return assignee.startswith(ACTOR_PREFIX) and assignee != get_relay_actor(self._host)

    def _find_landed_commit(self, bead_id: str, state: RunState, fetch: bool, merge_commit: str | None) -> str | None:
        """Return the commit of the base branch that has the change. git runs only to fetch, or if a ref has moved."""
        if merge_commit is not None:
            if HardenedGit(self._host, self._rig).is_on_base_branch(merge_commit, state.base_branch):
                return merge_commit
            raise AbError(
                f"{state.delivery} was merged, but `{state.base_branch}` of the rig's remote does not have it.",
                "Merge it into that branch, or close the bead yourself.",
            )
        if fetch and state.base_branch not in self._fetched_branches and get_remote_name(self._rig.path):
            self._fetched_branches.add(state.base_branch)
            HardenedGit(self._host, self._rig).resolve_base_tip(state.base_branch, fetch=True)
        commit: str | None = load_or_compute_cached(
            os.path.join(self._get_directory(bead_id), "landing.json"),
            [state.checkpoint_number, get_stat_signature(self._list_ref_files(state))],
            lambda: find_landed_commit(HardenedGit(self._host, self._rig), state, bead_id),
        )
        return commit

    def _list_ref_files(self, state: RunState) -> list[str]:
        names = [
            "packed-refs",
            "reftable/tables.list",
            state.branch_ref,
            f"refs/heads/{state.base_branch}",
            f"refs/remotes/{get_remote_name(self._rig.path)}/{state.base_branch}",
        ]
        return [os.path.join(get_git_common_directory(self._rig.path), name) for name in names]

    def _get_directory(self, bead_id: str) -> str:
        return get_run_directory(self._host, self._rig, bead_id)

    @contextmanager
    def _lock_run(self, bead_id: str, timeout: float) -> Iterator[None]:
        """Hold the run's lock, which the operating system releases if the process dies."""
        with ExitStack() as stack:
            try:
                stack.enter_context(file_lock(private_folder(self._get_directory(bead_id)), timeout))
            except TimedOutError:
                hint = f"Watch it with `ab relay logs {bead_id}`."
                raise HeldError(f"Another process is running {bead_id}.", hint) from None
            yield


def _read_last_lines(path: str, limit: int) -> list[bytes]:
    """Return the last `limit` lines of a file, or all for 0, without reading the rest. A missing file has none."""
    with suppress(FileNotFoundError), open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        tail_bytes = _TAIL_BYTES if limit else size
        while True:
            file.seek(max(0, size - tail_bytes))
            lines = file.readlines()
            if len(lines) > limit or tail_bytes >= size:
                return lines[-limit:]
            tail_bytes *= 4
    return []
