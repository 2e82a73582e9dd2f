"""Glob patterns over repository paths, for locks, gates and CODEOWNERS.

`*` and `?` match within one path segment, and the segment `**` matches any number of segments. Brackets are literal,
as in `app/[id].tsx`. Segments are matched one by one with `fnmatch`, because the single regular expression that
`glob.translate` builds backtracks exponentially on repeated `**`, and patterns come from untrusted repositories.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
lazy from fnmatch import fnmatchcase

GLOBSTAR = "**"


def is_glob(text: str) -> bool:
    """Return whether `text` contains a wildcard."""
    return "*" in text or "?" in text


class Glob:
    """A pattern, given as its path segments. With `escapes`, a backslash makes the next character literal."""

    def __init__(self, segments: Iterable[str], *, escapes: bool = False) -> None:
        literal_pattern = r"\\(.)|(\[)" if escapes else r"(\[)"
        self._segments = [re.sub(literal_pattern, _quote_literal, segment) for segment in segments]

    def matches(self, path_segments: Sequence[str]) -> bool:
        """Return whether the pattern matches the whole path."""
        return len(path_segments) in self._match_prefixes(path_segments)

    def matches_prefix(self, path_segments: Sequence[str]) -> bool:
        """Return whether the pattern matches the path or one of its parent directories."""
        return bool(self._match_prefixes(path_segments))

    def _match_prefixes(self, path: Sequence[str]) -> set[int]:
        """Return the length of each prefix of `path` that the pattern matches."""
        lengths = {0}
        for segment in self._segments:
            if segment == GLOBSTAR:
                lengths = set(range(min(lengths), len(path) + 1))
            else:
                lengths = {index + 1 for index in lengths if index < len(path) and fnmatchcase(path[index], segment)}
            if not lengths:
                break
        return lengths


def globs_intersect(first: str, second: str) -> bool:
    """Return whether some path matches both patterns."""
    return _sequences_intersect(first.split("/"), second.split("/"), GLOBSTAR, _segments_intersect)


def expand_braces(pattern: str, *, strip_spaces: bool = False) -> Iterator[str]:
    """Yield the pattern with each `{a,b}` expanded, in order. The count can be exponential, so limit it."""
    pending = [pattern]
    while pending:
        text = pending.pop()
        if "{" in text and (match := re.search(r"\{([^{},]*,[^{}]*)\}", text)):
            choices = [choice.strip() if strip_spaces else choice for choice in match[1].split(",")]
            pending += [text[: match.start()] + choice + text[match.end() :] for choice in reversed(choices)]
        else:
            yield text


def _quote_literal(match: re.Match[str]) -> str:
    character = match[0][-1]
    return f"[{character}]" if character in "*?[" else character


def _segments_intersect(first: str, second: str) -> bool:
    if not (is_glob(first) or is_glob(second)):
        return first == second
    return _sequences_intersect(first, second, "*", lambda left, right: left == right or "?" in (left, right))


def _sequences_intersect(
    first: Sequence[str], second: Sequence[str], wildcard: str, items_intersect: Callable[[str, str], bool]
) -> bool:
    """Search the product of two patterns' automata for a common match. `wildcard` matches any run of items."""
    visited = {(0, 0)}
    pending = [(0, 0)]
    while pending:
        i, j = pending.pop()
        left = first[i] if i < len(first) else None
        right = second[j] if j < len(second) else None
        if left is None and right is None:
            return True
        successors = set()
        if wildcard in (left, right):
            successors = {(min(i + 1, len(first)), j), (i, min(j + 1, len(second)))}
        elif left is not None and right is not None and items_intersect(left, right):
            successors = {(i + 1, j + 1)}
        pending += successors - visited
        visited |= successors
    return False
