"""Tracking of the last remote commit that was merged into the working files.

The base must be exact: with an older one, a merge reapplies a change that the user has since reverted.
"""

from allbeads_boss.git.remote_state import RemoteSyncState
from allbeads_boss.git.repository import Repository

_MAX_FETCH_DEPTH = 500


class MergeBaseTracker:
    """Records and finds the merge base of one repository. Without `may_write`, `record_merge` does nothing."""

    def __init__(self, git: Repository, state: RemoteSyncState, remote: str, *, may_write: bool) -> None:
        self._git = git
        self._state = state
        self._remote = remote
        self._may_write = may_write

    def find_base(self, branch: str, tip: str | None, previous_branch: str | None) -> str | None:
        """Return the base for merging `tip`. Pass `previous_branch` if a different branch was tracked until now."""
        if tip is None:
            return None
        pushed = self._resolve_recorded_commit(self._state.values.get("offered"), branch)
        if pushed and self._is_in_history(pushed, branch, tip):
            return pushed  # the push succeeded without confirmation, or the side branch was merged
        merged = self._resolve_recorded_commit(self._state.values.get("taken"), branch)
        merged = merged or self._git.resolve_commit(_get_base_ref(previous_branch or branch))
        if self._git.is_managed:
            return merged
        common_ancestor = self._git.run("merge-base", "HEAD", tip).text or None
        if not (merged and self._git.is_ancestor(merged, tip)):
            return common_ancestor
        if common_ancestor and self._git.is_ancestor(merged, common_ancestor):
            return common_ancestor
        return merged

    def record_push(self, branch: str, commit: str) -> None:
        """Record that `commit` may reach `branch`. Call this before pushing, because the reply can be lost."""
        self._state.save_values(offered=[branch, commit])

    def record_merge(self, branch: str, commit: str) -> None:
        """Record that the working files include `commit`."""
        if self._may_write:
            # The state file is written first because that is quick. The ref protects the commit from pruning.
            self._state.save_values(taken=[branch, commit], offered=None)
            self._git.run_checked("update-ref", _get_base_ref(branch), commit)

    def was_force_pushed(self, branch: str, tip: str, base: str) -> bool:
        """Return whether a force push dropped `base`. An unrelated history counts as a different repository."""
        return not self._is_in_history(base, branch, tip) and self._git.run("merge-base", base, tip).code == 0

    def _resolve_recorded_commit(self, record: list[str] | None, branch: str) -> str | None:
        recorded_branch, commit = record or ("", "")
        return self._git.resolve_commit(commit) if recorded_branch == branch else None

    def _is_in_history(self, commit: str, branch: str, tip: str) -> bool:
        if self._git.is_managed and not self._git.is_ancestor(commit, tip):
            self._git.fetch_branch(self._remote, branch, depth=_MAX_FETCH_DEPTH)  # a managed clone is shallow
        return self._git.is_ancestor(commit, tip)


def _get_base_ref(branch: str) -> str:
    return f"refs/allbeads/taken/{branch}"
