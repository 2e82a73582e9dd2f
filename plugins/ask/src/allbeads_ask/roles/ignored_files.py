"""Identifies private files: those that git ignores, that belong to another rig, or that have a secret name."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from allbeads.errors import AbError
from allbeads.files import get_stat_signature
from allbeads.git import Git
from allbeads.host import Host
from allbeads.paths import is_within, list_ancestor_directories
from allbeads.process import ProcessResult
from allbeads.repository import find_enclosing_checkout
from allbeads_ask.roles.project import AskProject

# .git contains all the code and every role's memory. .beads contains passwords and a socket that accepts writes.
SECRET_NAME = re.compile(r"(?is)\.git|\.beads|\.env(?!.*\.(?:example|sample|template)\Z)(?:rc|\..*)?")
_IGNORE_RULE_FILES = (".gitignore", ".git/info/exclude", ".git/index")


def find_private_paths(project: AskProject, paths: Iterable[str]) -> set[str]:
    """Return those of `paths` that no event or notification may name.

    The paths need not exist. A path on a branch is evaluated at its location on the main line.
    """
    main = project.without_branch()
    rig_root = os.path.realpath(project.rig.path)
    main_agents = os.path.realpath(main.agents_directory)
    main_shared = os.path.realpath(main.shared_directory)
    main_root_by_root = {
        os.path.realpath(project.agents_directory): main_agents,
        os.path.realpath(project.shared_directory): main_shared,
    }
    main_root_by_root.setdefault(rig_root, rig_root)
    foreign = [path for path in list_foreign_directories(project.host) - {rig_root} if is_within(path, rig_root)]

    private = set()
    main_paths = {}
    for path in paths:
        real_path = os.path.realpath(path)
        root = next((root for root in main_root_by_root if is_within(real_path, root)), "")
        suffix = real_path.removeprefix(root)
        if not root or is_within(real_path, *foreign) or any(map(SECRET_NAME.fullmatch, suffix.split(os.sep))):
            private.add(path)
        else:
            main_paths[path] = main_root_by_root[root] + suffix
    if not main_paths:
        return private

    ignored = _filter_ignored(project, [main_shared, *main_paths.values()])
    if main_shared in ignored:
        # The event log is then private too, so it may name the files in `agents/` and `shared/`.
        ignored = {path for path in ignored if not is_within(path, main_agents, main_shared)}
    return private | {path for path, main_path in main_paths.items() if main_path in ignored}


def get_ignore_rules_signature(paths: Iterable[str]) -> list[int]:
    """Return a value that changes with the checkout's ignore rules for `paths`, without running git."""
    directories = sorted(_collect_parent_directories(paths))
    rule_files = (os.path.join(directory, name) for directory in directories for name in _IGNORE_RULE_FILES)
    return get_stat_signature(filter(os.path.exists, rule_files))


def list_foreign_directories(host: Host) -> set[str]:
    """Return the real paths of all rigs, and of the config, state and cache directories of AllBeads."""
    rig_paths = [rig.path for context in host.settings.contexts.values() for rig in context.rigs]
    paths = [*rig_paths, os.path.dirname(host.paths.config), host.paths.state, host.paths.cache]
    return {os.path.realpath(path) for path in paths}


def list_ignored_paths(project: AskProject, checkout: str, *, is_rig_root: bool) -> set[str]:
    """Return the paths that git ignores in `checkout`. An ignored directory stands for all its contents.

    If git fails in a nested checkout, everything in it counts as ignored. A failure in the rig's root raises `AbError`.
    """
    result = _create_git(project, checkout).run("ls-files", "-z", "-oi", "--exclude-standard", "--directory")
    if result.code and is_rig_root:
        raise _build_git_error(checkout, result)
    names = os.listdir(checkout) if result.code else _split_names(result)
    return {os.path.join(checkout, name.rstrip("/")) for name in names}


def list_ignored_branch_paths(project: AskProject, portable_paths: list[str]) -> set[str]:
    """Return the real paths of a branch's artifacts and decisions that git would ignore on the main line.

    git ignores the whole branch, so its own verdict on these paths says nothing.
    """
    main = project.without_branch()
    hidden = set()
    for branch_directory, main_directory in (
        (project.artifacts_directory, os.path.realpath(main.artifacts_directory)),
        (project.decisions_directory, os.path.realpath(main.decisions_directory)),
    ):
        prefix = project.get_portable_path(branch_directory) + "/"
        main_paths = [
            os.path.join(main_directory, path.removeprefix(prefix))
            for path in portable_paths
            if path.startswith(prefix)
        ]
        ignored = _filter_ignored(project, [main_directory, *main_paths])
        if main_directory not in ignored:  # as on the main line, a directory that is ignored as a whole stays visible
            hidden |= {os.path.realpath(branch_directory) + path.removeprefix(main_directory) for path in ignored}
    return hidden


def _filter_ignored(project: AskProject, paths: Iterable[str]) -> set[str]:
    """Return the paths in the rig that their own checkout ignores. Tracked files and their parents never are."""
    rig_root = os.path.realpath(project.rig.path)
    find_checkout = cache(find_enclosing_checkout)
    paths_by_checkout = defaultdict(set)
    for path in paths:
        if path != rig_root and is_within(path, rig_root) and (checkout := find_checkout(os.path.dirname(path))):
            paths_by_checkout[checkout].add(path)

    ignored = set()
    for checkout, checkout_paths in paths_by_checkout.items():
        git = _create_git(project, checkout)
        stdin = os.fsencode("".join(f"{path}\0" for path in checkout_paths))
        # Without --no-index, check-ignore scans the whole index for each path.
        result = git.run("check-ignore", "--no-index", "-z", "--stdin", stdin=stdin)
        has_failed = result.code not in (0, 1)
        if has_failed and is_within(rig_root, checkout):
            raise _build_git_error(checkout, result)
        if has_failed or _filter_ignored(project, [checkout]):
            ignored |= checkout_paths
        elif matches := set(_split_names(result)):
            tracked = {os.path.join(checkout, name) for name in _split_names(git.run("ls-files", "-z"))}
            ignored |= matches - tracked - _collect_parent_directories(tracked)
    return ignored


def _collect_parent_directories(paths: Iterable[str]) -> set[str]:
    parents = {os.path.dirname(path) for path in paths}
    return {ancestor for parent in parents for ancestor in list_ancestor_directories(parent)}


def _create_git(project: AskProject, checkout: str) -> Git:
    # `ls-files` runs no filter, so the extra process that would list and disable the drivers is unnecessary.
    return Git.for_context(project.host, project.rig.context, checkout, allow_drivers=True)


def _split_names(result: ProcessResult) -> list[str]:
    return os.fsdecode(result.out).split("\0")[:-1]


def _build_git_error(checkout: str, result: ProcessResult) -> AbError:
    message = f"git could not list the ignored files of {checkout}: {result.complaint}"
    return AbError(message, "Run `git status` there, and fix the error that it reports.")
