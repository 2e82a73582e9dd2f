"""Applies a role's permissions to every file of a rig. The prompt and the sandbox both use the result."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from allbeads.errors import AbError
from allbeads.paths import is_within, list_ancestor_directories
from allbeads.repository import find_enclosing_checkout
from allbeads_agents.api import INSTRUCTION_FILES
from allbeads_ask.history.file_trees import list_project_files
from allbeads_ask.responder.protected_files import find_link_targets, is_protected_name
from allbeads_ask.roles.ignored_files import (
    SECRET_NAME,
    list_foreign_directories,
    list_ignored_branch_paths,
    list_ignored_paths,
)
from allbeads_ask.roles.project import DEFAULT_LOCATION_ENV, AskProject
from allbeads_ask.roles.role import REPOSITORY_RESOURCES, Access, Role, list_agent_files, list_roles

COMPILED_SUFFIXES = ("__pycache__", ".pyc", ".o", ".class")
_MAX_MOUNTS = 1500


class AccessMap:
    """The files that a role can read, and the mounts that enforce its permissions.

    All paths are real paths. Symlinks are never followed, since in the sandbox they can reach only what is mounted.
    """

    def __init__(self, project: AskProject, role: Role, *, may_write: bool) -> None:
        self.root = os.path.realpath(project.rig.path)
        self.readable_files: set[str] = set()
        self.mounts: dict[str, Access] = {}
        """Each path whose access differs from that of its parent directory."""
        self.protected_targets: set[str] = set()
        """The paths that symlinks with protected names lead to or through. They are protected too."""
        self._project = project
        self._rules = _build_rules(project, role, may_write=may_write)
        self._overrides = _build_overrides(project, role, may_write=may_write)
        self._blocked_directories = _list_blocked_directories(project) - {self.root}
        self._rule_ancestors = {
            ancestor for path in (*self._rules, *self._overrides) for ancestor in list_ancestor_directories(path)
        }
        self._ignored_paths: set[str] = set()
        if find_enclosing_checkout(self.root):
            self._ignored_paths |= list_ignored_paths(project, self.root, is_rig_root=True)
        if project.branch:
            self._ignored_paths |= list_ignored_branch_paths(project, list_project_files(project))
        self._protected_paths: list[str] = []

        # The root itself is never mounted, so nothing can be created in it and its hidden entries are not even listed.
        self._scan_directory(self.root, self._rules[self.root], parent_access="none", is_blocked=False)
        for path, access in self._overrides.items():
            if not is_within(path, self.root):
                self._add_path(path, access, "none", is_directory=os.path.isdir(path), is_blocked=False)
        if self.list_mounts("write"):
            self._protect_link_targets()
        if len(self.mounts) > _MAX_MOUNTS:
            raise AbError(
                f"{self.root} has over {_MAX_MOUNTS} separate paths to hide or protect from {role.name}.",
                "Remove build products that git ignores, or move them into one directory.",
            )

    def list_mounts(self, access: Access) -> list[str]:
        """Return the paths that are mounted with `access`."""
        return [path for path, mount_access in self.mounts.items() if mount_access == access]

    def _scan_directory(
        self, directory: str, default_access: Access, parent_access: Access, *, is_blocked: bool
    ) -> None:
        """Add the entries of `directory`, which is mounted with `parent_access`.

        In a directory that `is_blocked`, only the overrides are visible, whatever the rules say.
        """
        entries = []
        with suppress(OSError), os.scandir(directory) as listing:
            entries = list(listing)
        self._protected_paths += [entry.path for entry in entries if is_protected_name(entry.name)]
        entries = [entry for entry in entries if not entry.is_symlink()]
        if directory != self.root and not is_blocked and any(entry.name == ".git" for entry in entries):
            self._ignored_paths |= list_ignored_paths(self._project, directory, is_rig_root=False)
        secret_paths = {
            entry.path for entry in entries if entry.path in self._ignored_paths or SECRET_NAME.fullmatch(entry.name)
        }
        # Compiled files would need many mounts, and can contain a secret only if a secret source is beside them.
        if all(path.endswith(COMPILED_SUFFIXES) for path in secret_paths):
            secret_paths.clear()

        for entry in entries:
            path = entry.path
            is_directory = entry.is_dir()
            is_special_file = not is_directory and not entry.is_file()
            blocks_entry = is_blocked or is_special_file or path in secret_paths or path in self._blocked_directories
            # Top-level instruction files stay visible, although they are often ignored by git.
            is_instruction_file = directory == self.root and entry.name in INSTRUCTION_FILES and not is_directory
            if path in self._overrides:
                access = self._overrides[path]
                blocks_entry = False
            elif blocks_entry and not is_instruction_file:
                access = "none"
            else:
                access = self._rules.get(path, default_access)
            if access == "write" and is_protected_name(entry.name):
                access = "read"
            self._add_path(path, access, parent_access, is_directory=is_directory, is_blocked=blocks_entry)

    def _add_path(
        self, path: str, access: Access, parent_access: Access, *, is_directory: bool, is_blocked: bool
    ) -> None:
        if access != parent_access:
            self.mounts[path] = access
        if is_directory and (access != "none" or path in self._rule_ancestors):
            self._scan_directory(path, access, access, is_blocked=is_blocked)
        elif not is_directory and access != "none":
            self.readable_files.add(path)

    def _protect_link_targets(self) -> None:
        self.protected_targets = find_link_targets(self._protected_paths, self.root)
        for target in self.protected_targets:
            if os.path.exists(target) and not os.path.islink(target):
                if self._get_mounted_access(target) == "write":
                    self.mounts[target] = "read"
                for path in self.list_mounts("write"):
                    if is_within(path, target):
                        self.mounts[path] = "read"

    def _get_mounted_access(self, path: str) -> Access:
        for ancestor in list_ancestor_directories(path):
            if ancestor in self.mounts:
                return self.mounts[ancestor]
        return "none"


@contextmanager
def prepare_access_map(project: AskProject, role: Role, *, may_write: bool) -> Iterator[AccessMap]:
    """Create the directories that the role's mounts need, and yield its access map.

    Only an existing path can be mounted. So if the role could create a missing path that it must not write, an empty
    placeholder directory occupies that path until the block ends.
    """
    rules = _build_resource_rules(project, role, may_write=may_write)
    writable_paths = {path for path, access in rules.items() if access == "write"}
    placeholders: list[str] = []
    try:
        if may_write:
            _create_writable_directories(project, role)
        for path in rules.keys() - writable_paths:
            ancestors = list(list_ancestor_directories(path))
            if not os.path.lexists(path) and writable_paths.intersection(ancestors):
                placeholders += [ancestor for ancestor in ancestors if not os.path.lexists(ancestor)]
                os.makedirs(path, exist_ok=True)
        yield AccessMap(project, role, may_write=may_write)
    finally:
        for path in sorted(placeholders, reverse=True):
            with suppress(OSError):
                os.rmdir(path)


def _create_writable_directories(project: AskProject, role: Role) -> None:
    """Create the missing directories of the role's writable resources, so that it can add their first files."""
    if role.permissions["artifacts"] == "write":
        project.reject_symlinks(project.artifacts_directory)
        os.makedirs(project.artifacts_directory, exist_ok=True)
    for resource in REPOSITORY_RESOURCES:
        if role.permissions[resource] == "write":
            for path in role.paths[resource]:
                if not os.path.lexists(path) and "." not in os.path.basename(path) and os.path.realpath(path) == path:
                    os.makedirs(path, exist_ok=True)


def _build_resource_rules(project: AskProject, role: Role, *, may_write: bool) -> dict[str, Access]:
    """Return the access to each path in paths.yaml."""
    root = os.path.realpath(project.rig.path)
    return {
        path: role.get_access(resource, may_write=may_write)
        for resource in REPOSITORY_RESOURCES
        for path in map(os.path.realpath, role.paths[resource])
        if is_within(path, root)
    }


def _build_rules(project: AskProject, role: Role, *, may_write: bool) -> dict[str, Access]:
    """Return the access to the resources, the `load` paths and the root. The deepest rule above a file applies."""
    root = os.path.realpath(project.rig.path)
    rules = _build_resource_rules(project, role, may_write=may_write)
    for path in map(os.path.realpath, role.load):
        if is_within(path, root) and rules.keys().isdisjoint(list_ancestor_directories(path)):
            rules[path] = "read"
    # Any other file may be code that paths.yaml does not list yet.
    can_read_all_code = "none" not in (role.permissions["code"], role.permissions["tests"])
    rules.setdefault(root, "read" if can_read_all_code else "none")
    return rules


def _build_overrides(project: AskProject, role: Role, *, may_write: bool) -> dict[str, Access]:
    """Return the role's access to `agents/` and `shared/`, which overrides paths.yaml and the ignore rules."""
    read_only = [role.memory_path, role.memory_log_path, project.decisions_directory, *list_agent_files(role.directory)]
    access_by_path: dict[str, Access] = dict.fromkeys(read_only, "read")
    access_by_path[project.artifacts_directory] = role.get_access("artifacts", may_write=may_write)
    overrides = {}
    for path, access in access_by_path.items():
        if os.path.lexists(path):
            project.reject_symlinks(path)
            overrides[os.path.realpath(path)] = access
    return overrides


def _list_blocked_directories(project: AskProject) -> set[str]:
    """Return the directories with other roles' memories, the event log, snapshots, other rigs or AllBeads' state."""
    # The main line of a branch has memories too, and so may the default directories.
    default_project = AskProject.from_rig(project.host.derive(env=DEFAULT_LOCATION_ENV), project.rig)
    projects = [project, *(other for other in (project.without_branch(), default_project) if list_roles(other))]
    directories = list_foreign_directories(project.host)
    for copy in projects:
        paths = (copy.agents_directory, copy.snapshots_directory, copy.messages_directory)
        directories.update(map(os.path.realpath, paths))
    return directories
