"""Updates to a repository's HEAD, index and fetch-only files during an exchange."""

import os
from collections.abc import Mapping
from itertools import islice
from pathlib import Path

from allbeads.files import get_stat_signature, read_text, replace_file
from allbeads_boss.git.repository import Repository
from allbeads_boss.git.store_files import SPARSE_DIRECTORIES, is_fetch_only_file, read_working_file

_MAX_FETCH_ONLY_FILES = 5000
_OPERATION_MARKERS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_LOG", "rebase-merge", "rebase-apply")


def update_fetch_only_files(git: Repository, branch: str, tip: str, *, is_boss: bool) -> list[str]:
    """Reset a managed clone's HEAD and fetch-only files to `tip`, and return the paths that were written."""

    def list_fetch_only_blobs(commit: str | None) -> dict[str, str]:
        blob_ids = git.list_blobs(commit, SPARSE_DIRECTORIES)
        return {path: blob_id for path, blob_id in blob_ids.items() if is_fetch_only_file(path, is_boss=is_boss)}

    old_blobs = list_fetch_only_blobs(git.resolve_commit("HEAD"))
    new_blobs = dict(islice(list_fetch_only_blobs(tip).items(), _MAX_FETCH_ONLY_FILES))
    for path in old_blobs.keys() - new_blobs.keys():
        if os.path.isfile(file_path := os.path.join(git.cwd, path)):
            os.unlink(file_path)
    contents = git.read_blobs(new_blobs.values())
    # Compare with the working files, not with HEAD: an interrupted update may have left them ahead of it.
    changed_paths = [
        path for path, blob_id in new_blobs.items() if read_working_file(git.cwd, path) != contents[blob_id]
    ]
    for path in changed_paths:
        file_path = os.path.join(git.cwd, path)
        os.makedirs(os.path.dirname(file_path), exist_ok=True)
        replace_file(file_path, contents[new_blobs[path]], mode=0o666, durable=False)
    _reset_clone(git, branch, tip)
    return sorted(changed_paths)


def prefetch_blobs(git: Repository, branch: str, tip: str) -> None:
    """Fetch the missing blobs of a managed clone's sparse directories in one request, not one request each."""
    needed_ids = set(git.list_blobs(tip, SPARSE_DIRECTORIES).values())
    objects = git.get_output("rev-list", "--objects", "--missing=print", "--no-object-names", "-1", tip).split()
    missing_ids = [line[1:] for line in objects if line.startswith("?") and line[1:] in needed_ids]
    if not missing_ids:
        return
    flags = ["-q", "--no-tags", "--no-write-fetch-head", "--filter=blob:none", "--stdin"]
    arguments = ["-c", "fetch.negotiationAlgorithm=noop", "fetch", *flags, "origin"]
    result = git.run(*arguments, stdin="\n".join(missing_ids).encode() + b"\n", timeout=git.transfer_timeout)
    if b"unadvertised object" in result.err:  # with protocol version 0, a server may refuse to send single objects
        git.run_checked("config", "remote.origin.partialclonefilter", "blob:limit=1g")
        git.fetch_branch("origin", branch, "--refetch")


def advance_branch(git: Repository, branch: str, commit: str, blob_ids: Mapping[str, str]) -> None:
    """Bring the local branch as close to the remote's `commit` as possible, so that the next `git pull` succeeds.

    In a checkout, only the index entries in `blob_ids` change. An empty id stands for a deleted file.
    """
    head = git.resolve_commit("HEAD")
    if head == commit:
        return
    if git.is_managed:
        _reset_clone(git, branch, commit)
    elif head is not None:
        _advance_checkout(git, branch, head, commit, blob_ids)


def has_operation_in_progress(checkout: str) -> bool:
    """Return whether a merge, rebase or similar is unfinished, so the working files may not be what the user wants."""
    git_directory = _get_git_directory(checkout)
    return any(os.path.exists(os.path.join(git_directory, name)) for name in _OPERATION_MARKERS)


def get_head_signature(checkout: str) -> list[int]:
    """Return a value that changes when HEAD moves, without running git."""
    git_directory = _get_git_directory(checkout)
    return get_stat_signature([os.path.join(git_directory, "HEAD"), os.path.join(git_directory, "logs/HEAD")])


def get_index_signature(checkout: str) -> list[int]:
    """Return a value that changes when the index does, without running git."""
    return get_stat_signature([os.path.join(_get_git_directory(checkout), "index")])


def _advance_checkout(git: Repository, branch: str, head: str, commit: str, blob_ids: Mapping[str, str]) -> None:
    committed_ids = git.list_blobs(head, SPARSE_DIRECTORIES)
    is_committed = all(committed_ids.get(path, "") == blob_id for path, blob_id in blob_ids.items())
    if is_committed or has_operation_in_progress(git.cwd):
        return
    git.stage_blobs(blob_ids)
    if git.run("symbolic-ref", "-q", "HEAD").text != f"refs/heads/{branch}":
        return  # `git switch` preserves the staged files, and a pull on `branch` then fast-forwards
    if git.is_ancestor(head, commit):
        changed_paths = git.get_output("diff-tree", "-r", "-z", "--name-only", head, commit).split("\0")
        if any(path and path not in blob_ids for path in changed_paths):
            return  # the staged files match the remote's, so a pull can fast-forward
    else:
        commit = git.create_commit(git.write_tree(head, blob_ids), [head])
    git.run_checked("update-ref", "-m", "ab sync", f"refs/heads/{branch}", commit, head)


def _reset_clone(git: Repository, branch: str, commit: str) -> None:
    git.run_checked("symbolic-ref", "HEAD", f"refs/heads/{branch}")
    # With the old index, git 2.39 can crash in a partial clone if the commit changes both code and the store.
    Path(git.cwd, ".git", "index").unlink(missing_ok=True)
    git.run_checked("reset", "-q", "--no-refresh", commit)


def _get_git_directory(checkout: str) -> str:
    path = os.path.join(checkout, ".git")
    if os.path.isfile(path):  # a linked worktree or a submodule
        return os.path.join(checkout, read_text(path).removeprefix("gitdir:").strip())
    return path
