"""Discovery of the repositories near the current directory, for a user who has registered none."""

import os
from collections.abc import Container, Iterator
from contextlib import suppress

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.model import Rig
from allbeads.paths import list_ancestor_directories
from allbeads.repository import get_main_checkout
lazy from allbeads_federation.registry.names import get_default_rig_name, sanitize_name

IMPLICIT_CONTEXT = "local"

_MAX_SEARCH_DEPTH = 2
_IGNORED_DIRECTORIES = ("node_modules", "vendor", "venv", "site-packages")


def has_beads_directory(directory: str) -> bool:
    """Return whether `directory` has a `.beads` directory, or is a worktree of a checkout that has one."""
    return any(os.path.isdir(os.path.join(path, ".beads")) for path in {directory, get_main_checkout(directory)})


def list_subdirectories(directory: str) -> Iterator[str]:
    """Yield the sorted subdirectories, except hidden and dependency directories. An unreadable one has none."""
    with suppress(OSError), os.scandir(directory) as entries:
        names = [entry.name for entry in entries if not entry.name.startswith(".") and entry.is_dir()]
        yield from (os.path.join(directory, name) for name in sorted(names) if name not in _IGNORED_DIRECTORIES)


def discover_rigs(host: Host) -> list[Rig]:
    """Return the repository that encloses the current directory, or else those up to two levels below it."""
    enclosing = find_enclosing_repository(host)
    directories = [enclosing] if enclosing else list(_find_repositories_below(host.cwd, _MAX_SEARCH_DEPTH))
    directories.sort(key=lambda directory: get_main_checkout(directory) != directory)  # main checkouts first
    rigs_by_name: dict[str, Rig] = {}
    seen_stores: set[str] = set()
    for directory in directories:
        store_path = _resolve_store_path(host, directory)
        if store_path not in seen_stores:
            seen_stores.add(store_path)
            name = (
                _find_unused_name(host, directory, rigs_by_name)
                or f"{get_default_rig_name(directory)}-{len(rigs_by_name)}"
            )
            rigs_by_name[name.lower()] = Rig(IMPLICIT_CONTEXT, name, directory, "found")
    return list(rigs_by_name.values())


def find_enclosing_repository(host: Host) -> str | None:
    """Return the nearest directory at or above the current one that has a store, within the current checkout."""
    for directory in list_ancestor_directories(host.cwd):
        is_checkout = os.path.exists(os.path.join(directory, ".git"))
        # ~/.beads holds bd's global files, and is not a store.
        if (is_checkout or directory != host.paths.home) and has_beads_directory(directory):
            return directory
        if is_checkout:
            break
    return None


def _find_repositories_below(directory: str, max_depth: int) -> Iterator[str]:
    for subdirectory in list_subdirectories(directory):
        with suppress(OSError, AbError):
            if has_beads_directory(subdirectory):
                yield subdirectory
            elif max_depth > 1:
                yield from _find_repositories_below(subdirectory, max_depth - 1)


def _find_unused_name(host: Host, directory: str, used_names: Container[str]) -> str | None:
    candidates = (
        get_default_rig_name(directory),
        sanitize_name(os.path.basename(directory)),
        sanitize_name(os.path.relpath(directory, host.cwd)),
    )
    return next((name for name in candidates if name.lower() not in used_names), None)


def _resolve_store_path(host: Host, directory: str) -> str:
    """Return the real path of the store, which worktrees and redirects can share with another directory."""
    if get_main_checkout(directory) != directory or os.path.exists(os.path.join(directory, ".beads", "redirect")):
        with suppress(OSError, AbError):
            if store := host.plugins.open_store(host, Rig(IMPLICIT_CONTEXT, "", directory, "found")):
                return os.path.realpath(store.folder)
    return os.path.realpath(os.path.join(directory, ".beads"))
