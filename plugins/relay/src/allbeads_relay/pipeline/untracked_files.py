"""Moves files that will not be in the commit out of the worktree. It never deletes them."""

import json
import os
import shutil
import tempfile

from allbeads.files import private_folder
from allbeads_relay.git.worktree import Worktree
from allbeads_relay.runs.run import Run

_BUILD_DIRECTORIES = frozenset(
    {"target", "build", "dist", "out", "node_modules", "venv", "vendor", "coverage", "htmlcov", "__pycache__"}
)
_GATES_BASELINE = "before-gates.json"
_CODER_BASELINE = "before-coder.json"
_MOVED_PATHS = "set-aside.txt"


class UntrackedFileTracker:
    """Finds the files that a step added. Baselines are on disk, so that a crash cannot make them seem the user's."""

    def __init__(self, run: Run, worktree: Worktree) -> None:
        self._run = run
        self._worktree = worktree

    def record_gates_baseline(self) -> None:
        """Record the untracked files before the gate commands run."""
        self._run.write_evidence(_GATES_BASELINE, json.dumps(self._worktree.list_untracked_paths()))

    def move_gate_output(self) -> None:
        """Move out the untracked files that have appeared since `record_gates_baseline`."""
        if baseline := self._run.read_evidence(_GATES_BASELINE):
            new_paths = set(self._worktree.list_untracked_paths()) - set(json.loads(baseline))
            self._move_paths(new_paths, "appeared while the gates ran")
            self._run.write_evidence(_GATES_BASELINE, "")

    def record_coder_baseline(self) -> None:
        """Record the ignored files before a coder's turn, unless an unfinished turn already has."""
        if not self._run.read_evidence(_CODER_BASELINE):
            self._run.write_evidence(_CODER_BASELINE, json.dumps(self._worktree.list_uncommittable_paths()))

    def move_coder_output(self) -> None:
        """Move out the coder's ignored files, so that no gate passes thanks to a file that a fresh checkout lacks.

        Call it after staging.
        """
        baseline = json.loads(self._run.read_evidence(_CODER_BASELINE) or "[]")
        new_paths = set(self._worktree.list_uncommittable_paths()) - set(baseline)
        paths = {path for path in new_paths if not _is_build_output(path)}
        self._move_paths(paths, "git ignores, or that are a repository of their own")
        self._run.write_evidence(_MOVED_PATHS, "\n".join(sorted(paths)[:50]))
        self._run.write_evidence(_CODER_BASELINE, "")

    def list_moved_coder_paths(self) -> list[str]:
        """Return up to 50 of the paths that the last `move_coder_output` moved."""
        text = self._run.read_evidence(_MOVED_PATHS)
        return text.split("\n") if text else []

    def _move_paths(self, paths: set[str], description: str) -> None:
        if not paths:
            return
        directory = tempfile.mkdtemp(dir=private_folder(os.path.join(self._run.directory, "set-aside")))
        for path in sorted(path.rstrip("/") for path in paths):
            source = os.path.join(self._worktree.path, path)
            if os.path.lexists(source):
                destination = os.path.join(directory, path)
                os.makedirs(os.path.dirname(destination), exist_ok=True)
                shutil.move(source, destination)
        note = (
            f"{len(paths)} path(s) that {description}, such as {min(paths)}, are not part of the change. "
            f"They are in {directory}."
        )
        self._run.notes.append(note)
        self._run.log_event({"event": "note", "text": note})


def _is_build_output(path: str) -> bool:
    """Return whether `path` is a cache or a dependency, which would be slow to create again."""
    name = os.path.basename(path.rstrip("/"))
    if name.endswith((".pyc", ".egg-info")):
        return True
    return path.endswith("/") and (name in _BUILD_DIRECTORIES or name.startswith("."))
