"""Derives a repository's owner from its remote URL, and context names from the owner."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from allbeads.errors import AbError
from allbeads_federation.api import get_remote_url, sanitize_name

_URL = re.compile(r"\w[\w+]*://(?:[^/]*@)?(\[[^]]*\]|[^/:]*)[^/]*(.*)|(?:[^/@]*@)?([^/:]+):(.*)|()(.*)", re.S)


class Remote(NamedTuple):
    """A normalized remote, equal for a repository's SSH and HTTPS URLs. Both fields are empty if there is none."""

    host: str = ""
    path: str = ""

    @classmethod
    def parse(cls, url: str) -> Remote:
        """Parse a URL, an scp-style address or a local path."""
        match = _URL.fullmatch(url.strip().lower())
        host, path = (group for group in match.groups() if group is not None) if match else ("", "")
        return cls(host, path.strip("/").removesuffix(".git"))

    @classmethod
    def from_checkout(cls, checkout: str) -> Remote:
        """Return the remote of the repository in `checkout`."""
        with suppress(OSError, AbError):
            return cls.parse(get_remote_url(checkout) or "")
        return cls()

    @property
    def owner(self) -> str:
        """The host and namespace, such as `github.com/acme`."""
        segments = self.path.split("/")[:-1]
        if "gitlab" in self.host:  # Subgroups belong to the top-level group.
            segments = segments[:1]
        return "/".join([self.host, *segments]) if self.path else ""


def describe_owner(owner: str) -> str:
    """Return `owner` for display."""
    return owner or "no remote"


def generate_context_names(owner: str) -> Iterator[str]:
    """Yield candidate names for the context of `owner`, simplest first."""
    name = sanitize_name(owner.rpartition("/")[2]) if owner else "local"
    yield name
    if owner:
        yield sanitize_name(owner)
    yield from generate_numbered_names(name)


def generate_numbered_names(name: str) -> Iterator[str]:
    """Yield `name-2`, `name-3` and so on, truncating `name` so that they remain valid."""
    return (f"{name[:90]}-{number}" for number in count(2))


def find_assigned_context(owner: str, assignments: Sequence[tuple[str, str]]) -> str | None:
    """Return the context of the most specific `--assign` value that matches `owner`."""
    contexts_by_prefix = {key.lower().removeprefix("https://").rstrip("/"): context for key, context in assignments}
    matches = [key for key in contexts_by_prefix if f"{owner or 'none'}/".startswith(f"{key}/")]
    return contexts_by_prefix[max(matches, key=len)] if matches else None
