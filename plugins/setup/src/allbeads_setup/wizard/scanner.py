"""Finds the repositories below a set of directories."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from allbeads.errors import AbError, NotFoundError
from allbeads.host import Host
from allbeads.repository import get_main_checkout
from allbeads_federation.api import has_beads_directory, list_subdirectories, resolve_repository_root

_MAX_DIRECTORIES = 200_000


class ScanResult(NamedTuple):
    """The paths of the repositories with and without a Beads store."""

    with_store: list[str]
    without_store: list[str]


def resolve_directory(host: Host, path: str) -> str:
    """Return the absolute form of `path`. Raises `NotFoundError` if it is not a directory."""
    directory = host.paths.expand(path, host.cwd)
    if not os.path.isdir(directory):
        raise NotFoundError(f"{path} is not a directory.", "Name a directory that holds repositories.")
    return directory


def scan_directories(host: Host, paths: Sequence[str], depth: int, skip: Sequence[str] = ()) -> ScanResult:
    """Search `paths` breadth-first, down to `depth` levels.

    The search does not enter a checkout below `paths`, since nested repositories such as submodules are third-party.
    """
    level = roots = [resolve_directory(host, path) for path in paths]
    visited = {os.path.realpath(resolve_directory(host, path)) for path in skip}
    result = ScanResult([], [])
    for current_depth in range(depth + 1):
        next_level: list[str] = []
        with host.screen.progress(f"Scanning, level {current_depth}", len(level)) as advance:
            for directory in sorted(level, key=os.path.islink):
                advance()
                if (real_path := os.path.realpath(directory)) not in visited:
                    visited.add(real_path)
                    is_checkout = _classify_directory(host, directory, result)
                    if current_depth < depth and not (current_depth and is_checkout):
                        next_level += list_subdirectories(directory)
                if len(visited) + len(next_level) > _MAX_DIRECTORIES:
                    raise AbError(
                        f"The scan met over {_MAX_DIRECTORIES} directories.", "Lower --depth, or --skip some."
                    )
        if not (level := next_level):
            break
    if not any(result):
        for root in roots:  # A root may be a subdirectory of a repository.
            if (repository := resolve_repository_root(host, root)) != root:
                _classify_directory(host, repository, result)
    # If directories share a store, the one that contains it precedes those that redirect to it.
    ordered = sorted(set(result.with_store), key=lambda path: (os.path.exists(f"{path}/.beads/redirect"), path))
    return result._replace(with_store=ordered)


def _classify_directory(host: Host, directory: str, result: ScanResult) -> bool:
    """Add `directory` to `result` if it is a repository, and return whether it is a git checkout."""
    is_checkout = os.path.exists(os.path.join(directory, ".git"))
    with suppress(OSError, AbError):
        # ~/.beads contains bd's global files, and is not a store.
        if (is_checkout or directory != host.paths.home) and has_beads_directory(directory):
            main = get_main_checkout(directory)
            result.with_store.append(main if has_beads_directory(main) else directory)
        elif is_checkout:
            result.without_store.append(directory)
    return is_checkout
