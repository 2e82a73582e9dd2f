"""Finds beads that the base branch has closed. A store that git tracks is only as new as the checked-out branch."""

import json
import os
from contextlib import suppress

from allbeads.files import compute_short_hash, get_stat_signature, load_or_compute_cached
from allbeads.host import Host
from allbeads.model import Rig
from allbeads.repository import get_git_common_directory, get_main_checkout
from allbeads_federation.api import get_remote_name, open_store
from allbeads_relay.git.runner import HardenedGit

_FINAL_STATUSES = frozendict(closed="closed", tombstone="deleted")
"""The statuses that end a bead, each with its verb for a message."""
_DIFF_FLAGS = ("--no-ext-diff", "--no-textconv", "--no-renames", "--no-color", "--text", "-U0")


def find_beads_closed_on_base(host: Host, rig: Rig, branch: str) -> dict[str, str]:
    """Return a message, by bead id, for each bead that `branch` closed or deleted after the checkout diverged from it.

    No remote is contacted, and git runs only if a ref or the store has changed since the last call.
    """
    store = open_store(host, rig)
    checkout = os.path.realpath(get_main_checkout(rig.path))
    jsonl_paths = [
        os.path.relpath(os.path.realpath(path), checkout) for path in store.watched() if path.endswith(".jsonl")
    ]
    store_files = [path for path in jsonl_paths if not path.startswith(os.pardir + os.sep)]
    git_directory = get_git_common_directory(checkout)
    if store.export or not store_files or not os.path.isdir(git_directory):
        return {}
    refs = {branch: f"refs/heads/{branch}"}
    if remote := get_remote_name(checkout):
        refs[f"{remote}/{branch}"] = f"refs/remotes/{remote}/{branch}"

    def build_messages() -> dict[str, str]:
        git = HardenedGit(host, rig._replace(path=checkout))
        return {
            bead_id: f"It was {_FINAL_STATUSES[status]} on `{name}`, and the checkout is behind."
            for name, ref in refs.items()
            for bead_id, status in _find_closed_since_fork(git, ref, store_files).items()
        }

    ref_names = ("HEAD", "packed-refs", "reftable/tables.list", *refs.values())
    signature = get_stat_signature([*(os.path.join(git_directory, name) for name in ref_names), *store.watched()])
    cache_path = os.path.join(host.paths.cache, "relay", f"base-{compute_short_hash(checkout)}.json")
    messages: dict[str, str] = load_or_compute_cached(cache_path, [checkout, branch, signature], build_messages)
    return messages


def _find_closed_since_fork(git: HardenedGit, ref: str, store_files: list[str]) -> dict[str, str]:
    """A bead that was already closed at the fork, and is open in the checkout, was reopened on purpose."""
    patch = git.run("diff", *_DIFF_FLAGS, f"HEAD...{ref}", "--", *store_files).out  # empty if `ref` does not exist
    old_statuses = _parse_statuses(patch, b"-")
    return {
        bead_id: status
        for bead_id, status in _parse_statuses(patch, b"+").items()
        if status in _FINAL_STATUSES and old_statuses.get(bead_id) not in _FINAL_STATUSES
    }


def _parse_statuses(patch: bytes, line_prefix: bytes) -> dict[str, str]:
    """Return the latest status of each bead on the lines of `patch` that start with `line_prefix`."""
    versions = []
    for line in patch.split(b"\n"):
        if line.startswith(line_prefix):
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                bead = json.loads(line[1:])
                versions.append((str(bead.get("updated_at", "")), str(bead["id"]), bead["status"].strip().lower()))
    return {bead_id: status for _, bead_id, status in sorted(versions)}
