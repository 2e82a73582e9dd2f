"""Access rules for paths, and their translation into Bubblewrap's mount arguments."""

import os
from typing import Literal

from allbeads.paths import list_ancestor_directories, resolve_symlinks

type Access = Literal["read", "write", "hide"]


class MountTable:
    """A path's access comes from the nearest rule at or above it. `empty_file` is mounted over hidden files."""

    def __init__(self, empty_file: str) -> None:
        self._empty_file = empty_file
        self._rules: dict[str, Access] = {}
        self._symlinks: dict[str, str] = {}
        self._replacements: dict[str, str] = {}

    def add_rule(self, path: str, access: Access) -> None:
        """Set the access to `path`, if it exists, overriding any earlier rule for the same real path."""
        if os.path.exists(path):
            real_path, symlinks = resolve_symlinks(path)
            self._rules[real_path] = access
            if access != "hide":
                self._symlinks |= symlinks

    def replace_file(self, path: str, replacement_path: str) -> None:
        """Mount `replacement_path` read-only at `path`."""
        mount_point = os.path.realpath(path) if self._get_inherited_access(path) == "read" else path
        self._replacements[mount_point] = replacement_path

    def build_arguments(self) -> list[str]:
        """Return the arguments for bwrap. A hidden path that no mount would expose gets none, so its name is absent."""
        visible_paths = [path for path, access in self._rules.items() if access != "hide"]
        visible_ancestors = {directory for path in visible_paths for directory in list_ancestor_directories(path)}
        pinned_rules = self._build_pinned_rules()
        arguments: list[str] = []
        remount_arguments: list[str] = []
        for path, access in sorted((pinned_rules | self._rules).items()):
            inherited_access = self._get_inherited_access(path)
            if access == inherited_access and path not in pinned_rules:
                continue
            if access != "hide":
                arguments += ["--bind" if access == "write" else "--ro-bind", path, path]
            elif os.path.isdir(path) and (inherited_access or path in visible_ancestors):
                arguments += ["--tmpfs", path]
                remount_arguments += ["--remount-ro", path]  # only after the mount points below it exist
            elif inherited_access:
                arguments += ["--ro-bind", self._empty_file, path]
        for path, replacement_path in self._replacements.items():
            arguments += ["--ro-bind", replacement_path, path]
        for path, target in self._symlinks.items():
            if self._get_inherited_access(path) in (None, "hide"):
                arguments += ["--symlink", target, path]
        return arguments + remount_arguments

    def _build_pinned_rules(self) -> dict[str, Access]:
        """Make each writable directory above a restricted path a mount point, so it cannot be renamed and replaced."""
        return {
            directory: "write"
            for path, access in self._rules.items()
            if access != "write"
            for directory in list_ancestor_directories(path)[1:]
            if self._rules.get(directory, "write") == "write" and self._get_inherited_access(directory) == "write"
        }

    def _get_inherited_access(self, path: str) -> Access | None:
        """Return the access of the nearest rule strictly above `path`."""
        for directory in list_ancestor_directories(path)[1:]:
            if directory in self._rules:
                return self._rules[directory]
        return None
