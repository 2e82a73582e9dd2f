"""Path patterns, and the checks of a change's paths against the owned and protected ones.

A pattern is relative to the repository's root, and matches a path and everything below it. `*` and `?` match within a
segment, `**` spans directories, and `{a,b}` lists alternatives. Brackets are literal, as in `app/[id].tsx`.
"""

import unicodedata
from collections.abc import Iterable
from itertools import islice, takewhile

from allbeads.errors import ConfigError
from allbeads.globs import Glob, expand_braces, is_glob
from allbeads.protocols.gates import Submission

_MAX_EXPANSIONS = 1000


class PathPatterns:
    """A set of patterns, which is false when empty. Raises ConfigError for `..` or too many alternatives."""

    def __init__(self, patterns: Iterable[str], *, ignore_case: bool = False) -> None:
        self._ignore_case = ignore_case
        self._literal_paths: set[tuple[str, ...]] = set()
        self._globs: list[Glob] = []
        self._literal_prefixes: set[tuple[str, ...]] = set()
        for pattern in filter(None, map(str.strip, patterns)):
            self._add_pattern(pattern)

    def __bool__(self) -> bool:
        return bool(self._literal_paths or self._globs)

    def matches_path(self, path: str) -> bool:
        """Return whether a pattern matches `path` or one of its parent directories."""
        segments = self._split_path(path)
        if any(segments[:length] in self._literal_paths for length in range(len(segments) + 1)):
            return True
        return any(glob.matches_prefix(segments) for glob in self._globs)

    def is_pattern_ancestor(self, path: str) -> bool:
        """Return whether a file or symbolic link at `path` would replace a directory that a pattern names."""
        return self._split_path(path) in self._literal_prefixes

    def _add_pattern(self, pattern: str) -> None:
        expansions = list(islice(expand_braces(pattern, strip_spaces=True), _MAX_EXPANSIONS + 1))
        if len(expansions) > _MAX_EXPANSIONS:
            raise ConfigError(f"The path `{pattern}` has over {_MAX_EXPANSIONS} choices.", "Use `*` instead.")
        for expansion in expansions:
            segments = self._split_path(expansion.replace("\\", "/"))
            if ".." in segments:
                raise ConfigError(f"The path `{pattern}` holds `..`.", "Write it from the repository's root.")
            prefix = tuple(takewhile(lambda segment: not is_glob(segment), segments))
            self._literal_prefixes.update(prefix[:length] for length in range(1, len(prefix) + 1))
            if prefix == segments:
                self._literal_paths.add(segments)
            else:
                self._globs.append(Glob(segments))

    def _split_path(self, path: str) -> tuple[str, ...]:
        path = unicodedata.normalize("NFC", path.casefold() if self._ignore_case else path)
        return tuple(segment for segment in path.split("/") if segment not in ("", "."))


def find_out_of_scope_paths(submission: Submission) -> list[str]:
    """Return the changed paths that the bead does not own. A bead without owned paths may change any path."""
    patterns = PathPatterns(submission.owned_paths)
    if not patterns:
        return []
    return [path for path in submission.changed_paths if not patterns.matches_path(path)]


def find_protected_paths(submission: Submission) -> list[str]:
    """Return the changed paths that are protected."""
    # Case is ignored because `agents.md` overwrites `AGENTS.md` in a checkout on macOS or Windows.
    patterns = PathPatterns(submission.protected_paths, ignore_case=True)
    return [
        path for path in submission.changed_paths if patterns.matches_path(path) or patterns.is_pattern_ancestor(path)
    ]
