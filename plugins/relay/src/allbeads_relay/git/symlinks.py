"""Extends protected paths to the targets of symlinks, since editing a target changes the protected file."""

import os
from collections.abc import Sequence

from allbeads.paths import is_within, resolve_symlinks
from allbeads_gates.api import PathPatterns
from allbeads_relay.git.runner import HardenedGit, split_paths

_SYMLINK_ENTRY_PREFIX = "120000 blob "
_MAX_CHAIN_LENGTH = 8


def add_symlink_targets(git: HardenedGit, checkout: str, commit: str, patterns: Sequence[str]) -> list[str]:
    """Return `patterns` followed by the paths that they reach through symlinks.

    The symlinks are those of `commit` and those in `checkout`, where git often ignores them.
    """
    root = os.path.realpath(checkout)
    all_patterns = list(dict.fromkeys(patterns))
    unread_blobs = _list_symlink_blobs(git, commit)
    links = [
        (os.path.relpath(path, root), target)
        for pattern in patterns
        for path, target in resolve_symlinks(os.path.join(root, pattern.lstrip("/")))[1].items()
        if is_within(path, root)
    ]
    for _ in range(_MAX_CHAIN_LENGTH):
        matcher = PathPatterns(all_patterns, ignore_case=True)
        for path in list(unread_blobs):
            if matcher.matches_path(path) or matcher.is_pattern_ancestor(path):
                links.append((path, git.get_output("cat-file", "blob", unread_blobs.pop(path))))
        new_patterns: set[str] = set()
        for link, target in links:
            new_patterns.update(_translate_patterns(root, link, target, matcher, all_patterns))
        new_patterns.difference_update(all_patterns)
        if not new_patterns:
            break
        all_patterns += sorted(new_patterns)
    return all_patterns


def _list_symlink_blobs(git: HardenedGit, commit: str) -> dict[str, str]:
    """Return the blob id of each symlink in `commit`, by path."""
    blobs = {}
    for entry in split_paths(git.get_output("ls-tree", "-rz", commit)):
        if entry.startswith(_SYMLINK_ENTRY_PREFIX):
            blob, _, path = entry.removeprefix(_SYMLINK_ENTRY_PREFIX).partition("\t")
            blobs[path] = blob
    return blobs


def _translate_patterns(root: str, link: str, target: str, matcher: PathPatterns, patterns: Sequence[str]) -> list[str]:
    """Return the patterns that protect, at the target of `link`, what `patterns` protect at `link`."""
    target_path = os.path.relpath(os.path.join(root, os.path.dirname(link), target.replace("\\", "/")), root)
    if target_path.partition("/")[0] in (".", ".."):
        return []
    suffixes = [pattern[len(link) :] for pattern in patterns if pattern.lower().startswith(f"{link.lower()}/")]
    if matcher.matches_path(link) or (matcher.is_pattern_ancestor(link) and not suffixes):
        return [target_path]
    return [target_path + suffix for suffix in suffixes]
