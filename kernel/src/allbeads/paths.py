"""Helpers for absolute paths."""

import os

_MAX_LINKS = 40


def list_ancestor_directories(start: str) -> list[str]:
    """Return `start` and its ancestors, nearest first."""
    directories = [start]
    while (parent := os.path.dirname(directories[-1])) != directories[-1]:
        directories.append(parent)
    return directories


def is_within(path: str, *directories: str) -> bool:
    """Return whether `path` equals or is below any of `directories`. Symlinks are not resolved."""
    return any(path == directory or path.startswith(directory.rstrip(os.sep) + os.sep) for directory in directories)


def resolve_symlinks(path: str) -> tuple[str, dict[str, str]]:
    """Return the real path, and a mapping from each symlink that was followed to its target."""
    resolved = "/"
    pending_segments = path.split("/")[::-1]
    links: dict[str, str] = {}
    link_count = 0
    while pending_segments:
        candidate = os.path.normpath(os.path.join(resolved, pending_segments.pop()))
        if link_count < _MAX_LINKS and os.path.islink(candidate):
            target = links[candidate] = os.readlink(candidate)
            link_count += 1
            if target.startswith("/"):
                resolved = "/"
            pending_segments += reversed(target.split("/"))
        else:
            resolved = candidate
    return resolved, links
