"""The locations of a run's local files. None of these paths is ever written to a bead."""

import os

from allbeads.files import build_safe_filename
from allbeads.host import Host
from allbeads.model import Rig

EVENT_LOG_NAME = "events.jsonl"


def get_runs_directory(host: Host, rig: Rig) -> str:
    """Return the parent of the run directories of `rig`."""
    return os.path.join(host.paths.state, "relay", "runs", rig.context, rig.name)


def get_run_directory(host: Host, rig: Rig, bead_id: str) -> str:
    """Return the directory of a run's event log, evidence and agent homes. It is also the run's lock."""
    return os.path.join(get_runs_directory(host, rig), build_safe_filename(bead_id))


def get_worktree_path(host: Host, rig: Rig, bead_id: str, worktree_root: str | None) -> str:
    """Return the path of a run's worktree, under `worktree_root` or by default in the state directory."""
    if worktree_root:
        root = host.paths.expand(worktree_root, rig.path)
    else:
        root = os.path.join(host.paths.state, "relay", "worktrees", rig.context, rig.name)
    return os.path.realpath(os.path.join(root, build_safe_filename(bead_id)))
