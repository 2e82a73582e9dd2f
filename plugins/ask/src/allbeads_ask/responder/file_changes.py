"""Detects the files that a role changed during its turn, and reverts changes to protected paths."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple, Self

from allbeads.errors import AbError
from allbeads.files import get_stat_signature, private_folder
from allbeads.paths import is_within
from allbeads_ask.history.file_trees import hash_file
from allbeads_ask.responder.file_access import COMPILED_SUFFIXES, AccessMap
from allbeads_ask.responder.protected_files import is_protected_name
from allbeads_ask.roles.ignored_files import find_private_paths
from allbeads_ask.roles.project import AskProject
from allbeads_ask.roles.role import Access

type PathState = str | list[int]
"""The target of a symlink, or the stat signature of anything else."""


class ChangeTracker(NamedTuple):
    """The writable paths before a turn. Any later change to them is attributed to the role, even the user's."""

    mounts: Mapping[str, Access]
    protected_targets: list[str]
    baseline: Mapping[str, PathState]

    @classmethod
    def capture_baseline(cls, access_map: AccessMap) -> Self:
        """Return a tracker whose baseline is the current state."""
        tracker = cls(access_map.mounts, list(access_map.protected_targets), {})
        return tracker._replace(baseline=tracker._scan_writable_paths())

    def finalize_changes(self, project: AskProject, question_id: str) -> tuple[dict[str, str | None], list[str]]:
        """Revert the forbidden changes. Return the other changed paths with their hashes, and notes on the reverts."""
        hashes: dict[str, str | None] = {}
        notes = []
        for path in self.list_changed_paths():
            if self.is_forbidden(path):
                notes += self.revert_path(project, question_id, path)
            else:
                is_readable_file = os.path.isfile(path) and not os.path.islink(path) and os.access(path, os.R_OK)
                hashes[path] = hash_file(path) if is_readable_file else None
        return hashes, notes

    def list_changed_paths(self) -> list[str]:
        """Return the paths that were added, changed or removed since the baseline."""
        current = self._scan_writable_paths()
        return sorted(path for path in {*current, *self.baseline} if current.get(path) != self.baseline.get(path))

    def is_forbidden(self, path: str) -> bool:
        """Return whether no role may change `path`."""
        return is_protected_name(os.path.basename(path)) or is_within(path, *self.protected_targets)

    def revert_path(self, project: AskProject, question_id: str, path: str) -> list[str]:
        """Quarantine whatever is at a protected `path`, restore its symlink if it was one, and describe both steps.

        This is needed because a mount can neither forbid a name throughout a writable directory nor pin a symlink.
        """
        portable_path = to_portable_path(project, path)
        notes = []
        if os.path.lexists(path):
            directory_name = f"{question_id}-{os.urandom(2).hex()}"
            destination = os.path.join(project.rig_state_directory, "refused", directory_name, portable_path)
            try:
                private_folder(os.path.dirname(destination))
                shutil.move(path, destination)
            except OSError as error:
                notes.append(f"No role may write {portable_path}, but it could not be moved ({error}). Remove it.")
            else:
                display_path = project.host.paths.shorten(destination)
                notes.append(f"No role may write {portable_path}, so it was moved to {display_path}.")
        link_target = self.baseline.get(path)
        if isinstance(link_target, str):
            outcome = "was restored" if _restore_symlink(path, link_target) else "could not be restored"
            notes.append(f"No role may change the link {portable_path}. It {outcome}.")
        return notes

    def _scan_writable_paths(self) -> dict[str, PathState]:
        writable = [path for path, access in self.mounts.items() if access == "write"]
        states: dict[str, PathState] = {
            path: get_stat_signature([path]) for path in writable if not os.path.isdir(path)
        }
        pending = [path for path in writable if path not in states]
        while pending:
            with suppress(OSError), os.scandir(pending.pop()) as entries:
                for entry in entries:
                    if entry.path in self.mounts:
                        continue
                    if entry.is_symlink():
                        states[entry.path] = os.readlink(entry.path)
                    elif entry.is_dir() and not (is_protected_name(entry.name) or entry.path in self.protected_targets):
                        pending.append(entry.path)
                    elif not entry.name.endswith(COMPILED_SUFFIXES):
                        states[entry.path] = get_stat_signature([entry.path])
        return states


def select_public_hashes[Hash](project: AskProject, hashes: Mapping[str, Hash]) -> dict[str, Hash]:
    """Return `hashes` by portable path, without the private files.

    If git cannot identify those, warn and return none, so that the answer is not lost.
    """
    try:
        private_paths = find_private_paths(project, hashes)
    except AbError as error:
        project.host.screen.warn(error.message)
        return {}
    return {to_portable_path(project, path): value for path, value in hashes.items() if path not in private_paths}


def to_portable_path(project: AskProject, real_path: str) -> str:
    """Like `AskProject.get_portable_path`, for a path whose symlinks have been resolved."""
    for directory in (project.agents_directory, project.shared_directory, project.rig.path):
        real_directory = os.path.realpath(directory)
        if is_within(real_path, real_directory):
            return project.get_portable_path(directory + real_path.removeprefix(real_directory))
    return project.get_portable_path(real_path)


def _restore_symlink(path: str, target: str) -> bool:
    """Recreate a symlink. This fails if the role has replaced its directory with a symlink or a file."""
    directory = os.path.dirname(path)
    with suppress(OSError):
        if os.path.realpath(directory) == directory:
            os.makedirs(directory, exist_ok=True)
            os.symlink(target, path)
            return True
    return False
