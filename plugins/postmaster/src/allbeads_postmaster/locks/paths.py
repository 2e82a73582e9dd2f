"""Normalizes the paths that agents pass to the one spelling by which locks are compared."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain, islice, takewhile
from typing import NamedTuple
lazy from unicodedata import normalize

from allbeads.errors import UsageError
from allbeads.globs import GLOBSTAR, expand_braces, is_glob
from allbeads.model import Rig
from allbeads.repository import find_enclosing_checkout, get_main_checkout
from allbeads_postmaster.limits import MAX_PATH_BYTES, MAX_PATHS, validate_text

_MAX_GLOB_LENGTH = 200


class LockPath(NamedTuple):
    """A normalized path."""

    path: str
    """Relative to the rig's root, as it is displayed."""
    pattern: str
    """The glob of the files that it covers."""


def normalize_lock_paths(rig: Rig, paths: Sequence[str], base_directory: str | None = None) -> list[LockPath]:
    """Expand braces, resolve links, and remove duplicates. A file in a worktree counts as the same file in the rig.

    Relative paths start at `base_directory` if that is in the rig, and otherwise at the rig's root.

    Raises:
        UsageError: A path is malformed or outside the rig, or there are none or too many.
    """
    expansions = chain.from_iterable(expand_braces(validate_text("path", path)) for path in paths)
    raw_paths = list(islice(expansions, MAX_PATHS + 1))
    if not 0 < len(raw_paths) <= MAX_PATHS:
        raise UsageError(f"Name 1 to {MAX_PATHS} paths.", "A directory or a glob covers many files.")
    if base_directory and "\0" in base_directory:
        raise UsageError("The base directory contains a NUL.", "Leave it out to start at the rig's root.")
    root = _inspect_root(rig.path)[0]
    base = os.path.realpath(base_directory) if base_directory else root
    if base != root and _find_checkout(root, base) is None:
        base = root
    return list(dict.fromkeys(_normalize_path(rig, base, raw_path) for raw_path in raw_paths))


def is_case_insensitive(rig: Rig) -> bool:
    """Return whether the rig's file system ignores case, in which case its patterns are case-folded."""
    return _inspect_root(rig.path)[1]


def _normalize_path(rig: Rig, base: str, raw_path: str) -> LockPath:
    if not raw_path.strip() or "\0" in raw_path:
        raise UsageError("A path is empty, or contains a NUL.", "Use `.` for the whole rig.")
    root, ignores_case = _inspect_root(rig.path)
    segments = raw_path.split("/")
    literal_segments = list(takewhile(lambda segment: not is_glob(segment), segments))
    glob_segments = [segment for segment in segments[len(literal_segments) :] if segment not in ("", ".")]
    if ".." in glob_segments or sum(map(len, glob_segments)) > _MAX_GLOB_LENGTH:
        raise UsageError(f"`{raw_path}` has `..` after a wildcard, or is too long a glob.", "Simplify the pattern.")
    literal_path = "/".join(literal_segments) or ("/" if raw_path.startswith("/") else ".")
    real_path = _resolve_links(base, literal_path)
    checkout = _find_checkout(root, real_path)
    if checkout is None:
        raise UsageError(f"`{raw_path}` is outside the rig {rig.name}.", f"Name a path within {rig.path}.")
    glob_segments = _normalize_stars(glob_segments)
    relative_path = real_path[len(checkout) + 1 :]
    parts = [relative_path, *glob_segments] if relative_path else glob_segments
    if not parts:
        return LockPath(".", GLOBSTAR)
    path = "/".join(parts)
    if not path.isascii():
        path = normalize("NFC", validate_text("resolved path", path, MAX_PATH_BYTES))
    pattern = path.casefold() if ignores_case else path
    if parts[-1] != GLOBSTAR and (raw_path.endswith("/") or _may_be_directory(real_path, glob_segments)):
        pattern += f"/{GLOBSTAR}"
    return LockPath(path, pattern)


def _normalize_stars(segments: list[str]) -> list[str]:
    """Make `**` a segment of its own, so that `src/**.py` means `src/**/*.py`."""
    normalized = []
    for segment in segments:
        if GLOBSTAR in segment:
            normalized.append(GLOBSTAR)
        if segment != GLOBSTAR:
            normalized.append(re.sub(r"\*+", "*", segment))
    return normalized


def _list_descent(start: str, segments: list[str]) -> list[str]:
    """Return `start/a`, `start/a/b` and so on."""
    return list(accumulate(segments, lambda parent, segment: f"{parent}/{segment}", initial=start))[1:]


def _resolve_links(base: str, path: str) -> str:
    """Like `realpath`, but without examining the ancestors of `base`, which is already resolved."""
    segments = [segment for segment in path.split("/") if segment not in ("", ".")]
    descent = _list_descent(base, segments)
    if os.path.isabs(path) or ".." in segments or any(map(os.path.islink, descent)):
        return os.path.realpath(os.path.join(base, path))
    return descent[-1] if descent else base


def _may_be_directory(real_path: str, glob_segments: list[str]) -> bool:
    """A path that does not exist counts as a file only if its name has an extension."""
    if not glob_segments and os.path.lexists(real_path):
        return os.path.isdir(real_path)
    name = glob_segments[-1] if glob_segments else os.path.basename(real_path)
    _, dot, extension = name[1:].rpartition(".")
    return not dot or extension == "d" or extension[:1].isdigit()  # as in conf.d and v1.2


def _find_checkout(root: str, real_path: str) -> str | None:
    """Return the rig's root or the worktree of it that contains `real_path`, or None."""
    is_inside_root = real_path == root or real_path.startswith(root + "/")
    if is_inside_root:
        descent = _list_descent(root, real_path[len(root) :].split("/")[1:])
        if not any(os.access(f"{directory}/.git", os.F_OK) for directory in descent):
            return root
    checkout = find_enclosing_checkout(real_path)
    if checkout and checkout != root and os.path.realpath(get_main_checkout(checkout)) == root:
        return checkout
    return root if is_inside_root else None


@lru_cache(maxsize=1024)
def _inspect_root(rig_path: str) -> tuple[str, bool]:
    """Return the rig's real path, and whether its file system ignores case."""
    root = os.path.realpath(rig_path)
    probe_names = [name for name in (".beads", ".git") if os.path.lexists(os.path.join(root, name))]
    return root, any(os.path.lexists(os.path.join(root, name.upper())) for name in probe_names)
