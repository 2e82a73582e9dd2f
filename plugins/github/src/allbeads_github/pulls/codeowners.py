"""Parses CODEOWNERS files by GitHub's rules."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from allbeads.globs import GLOBSTAR, Glob

SEARCH_PATHS = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
MAX_BYTES = 3_000_000
_OWNER = re.compile(r"@[A-Za-z0-9][\w-]*(/[\w.-]+)?|[^@\s]+@[^@\s]+", re.ASCII)


class PathPattern:
    """A pattern in gitignore syntax, except that it has no character ranges and `dir/*` is not recursive."""

    def __init__(self, text: str) -> None:
        segments = text.strip("/").split("/")
        self._is_recursive = segments[-1] != "*" or text.endswith("/")
        if "/" not in text.rstrip("/"):
            segments.insert(0, GLOBSTAR)
        if text.endswith("/") and segments[-1] != GLOBSTAR:
            segments.append(GLOBSTAR)
        if segments[-1] == GLOBSTAR:
            segments.append("*")  # a trailing `**` matches a directory's contents, but not a file of that name
        self._glob = Glob(segments, escapes=True)

    def matches(self, path: str) -> bool:
        """Return whether the pattern applies to `path`."""
        segments = path.strip("/").split("/")
        return self._glob.matches_prefix(segments) if self._is_recursive else self._glob.matches(segments)


class OwnerRule(NamedTuple):
    """One line of a CODEOWNERS file."""

    pattern: PathPattern
    owners: list[str]


def parse_codeowners(text: str) -> list[OwnerRule]:
    """Return the rules in `text`, skipping the lines that GitHub considers invalid."""
    rules = []
    for line in text.splitlines():
        tokens = re.findall(r"(?:\\.|\S)+", re.split(r"(?:^|\s)#", line, maxsplit=1)[0])
        if tokens and not tokens[0].startswith("!") and all(map(_OWNER.fullmatch, tokens[1:])):
            rules.append(OwnerRule(PathPattern(tokens[0]), tokens[1:]))
    return rules


def find_code_owners(rules: Sequence[OwnerRule], paths: Iterable[str]) -> list[str]:
    """Return the distinct owners of `paths`. The last rule that matches a path wins, even if it names no owner."""
    owners = []
    for path in paths:
        for rule in reversed(rules):
            if rule.pattern.matches(path):
                owners += rule.owners
                break
    return list(dict.fromkeys(owners))
