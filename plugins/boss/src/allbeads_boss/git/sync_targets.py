"""The repositories in which an exchange runs, and the creation of managed clones."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from allbeads.files import private_folder
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_boss.git.remote_state import RemoteSyncState
from allbeads_boss.git.repository import GitSession, Repository
from allbeads_boss.git.store_files import SPARSE_DIRECTORIES
from allbeads_federation.api import get_clones_directory, get_remote_url

_CLONE_CONFIG = """[core]
    sparseCheckout = true
    autocrlf = false
[remote "origin"]
    fetch = +refs/heads/*:refs/remotes/origin/*
    promisor = true
    partialclonefilter = blob:none
"""


class SyncTarget(NamedTuple):
    """The repository at `rig.path`, and the remote branch with which it is exchanged."""

    rig: Rig
    url: str
    branch: str
    """Empty for the remote's default branch."""
    is_managed: bool
    """True for a managed clone, and false for the user's checkout."""
    is_boss: bool = False
    is_mirror: bool = False
    """True for the managed clone of a rig that also has a checkout. It only reflects the remote."""


def get_clone_path(host: Host, context: str, rig_name: str) -> str:
    """Return the path of a rig's managed clone, whether or not it exists."""
    return os.path.join(get_clones_directory(host), context.lower(), rig_name.lower())


def is_managed_clone(host: Host, rig: Rig) -> bool:
    """Return whether `rig` is a managed clone, as opposed to the user's checkout."""
    return os.path.dirname(os.path.dirname(rig.path)) == get_clones_directory(host)


def get_checkout_url(rig: Rig) -> str | None:
    """Return the URL of a checkout's remote. A local path is made absolute."""
    url = get_remote_url(rig.path)
    return os.path.normpath(os.path.join(rig.path, url)) if url and ":" not in url else url


def prepare_clone(session: GitSession, target: SyncTarget, state: RemoteSyncState) -> None:
    """Create the managed clone, empty, if it is missing, and set its remote URL. The remote is not contacted."""
    path = target.rig.path
    if not os.path.isdir(os.path.join(path, ".git")):
        state.reset_state()
        _initialize_clone(session, target.rig)
    private_folder(os.path.join(path, ".beads"))
    if get_remote_url(path) != target.url:
        git = Repository(session, target.rig.context, path, is_managed=True)
        git.run_checked("config", "--", "remote.origin.url", target.url)


def clear_git_locks(clone_path: str) -> None:
    """Delete the lock files that a killed git left in a managed clone. The caller must hold the clone's lock."""
    for directory, subdirectories, names in os.walk(os.path.join(clone_path, ".git")):
        subdirectories[:] = [name for name in subdirectories if name not in ("objects", "worktrees")]
        for name in names:
            if name.endswith(".lock"):
                os.unlink(os.path.join(directory, name))


def _initialize_clone(session: GitSession, rig: Rig) -> None:
    # `.git` is built in a staging directory and renamed, so an interruption leaves no half-configured clone.
    staging_directory = os.path.join(private_folder(rig.path), ".draft")
    shutil.rmtree(staging_directory, ignore_errors=True)
    git = Repository(session, rig.context, private_folder(staging_directory), is_managed=True)
    git.run_checked("init", "-q", "--template=")
    git_directory = os.path.join(staging_directory, ".git")
    with open(os.path.join(git_directory, "config"), "a", encoding="utf-8") as config:
        config.write(_CLONE_CONFIG)
    patterns = "".join(f"/{directory}/\n" for directory in SPARSE_DIRECTORIES)
    Path(private_folder(os.path.join(git_directory, "info")), "sparse-checkout").write_text(patterns)
    os.rename(git_directory, os.path.join(rig.path, ".git"))
    os.rmdir(staging_directory)
