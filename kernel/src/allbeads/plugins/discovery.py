"""Entry-point discovery with stevedore. It imports no plugin."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import Distribution, EntryPoint, entry_points
from threading import Lock

from stevedore import ExtensionManager, NamedExtensionManager

type EntryFields = tuple[str, str, str, str, str, str]
"""The fields of `allbeads.plugins.entries.Entry`, in order."""

_DEFAULT_API_VERSION = "1"
_SYS_PATH_LOCK = Lock()


def discover_entries(groups: Sequence[str], api_group: str, fingerprint: str) -> list[EntryFields]:
    """Return the entry points in `groups`, each with the API versions that its distribution lists in `api_group`.

    `fingerprint` must change whenever the installed distributions do.
    """
    with _salt_stevedore_cache(fingerprint):
        discovered = [point for group in (api_group, *groups) for point in _list_group(group)]

    # stevedore drops the distribution of each entry point, so it is looked up here.
    owners: dict[tuple[str, str, str], list[Distribution]] = defaultdict(list)
    for point in entry_points():
        if point.dist:
            owners[point.group, point.name, point.value].append(point.dist)
    owned = [(point, owner) for point in discovered for owner in owners[point.group, point.name, point.value]]

    # Every access to `Distribution.metadata` parses the file again.
    metadata = {owner: owner.metadata for owner in {owner for _, owner in owned}}
    api_versions: dict[Distribution, list[str]] = defaultdict(list)
    for point, owner in owned:
        if point.group == api_group:
            api_versions[owner].append(point.name)
    return [
        (
            point.group,
            point.name,
            point.value,
            metadata[owner]["Name"],
            metadata[owner].get("Version", ""),
            " ".join(api_versions[owner]) or _DEFAULT_API_VERSION,
        )
        for point, owner in owned
        if point.group != api_group and metadata[owner].get("Name")
    ]


def _list_group(group: str) -> list[EntryPoint]:
    ExtensionManager.ENTRY_POINT_CACHE.pop(group, None)  # stevedore never invalidates this per-process cache
    return NamedExtensionManager[object](group, names=[]).list_entry_points()


@contextmanager
def _salt_stevedore_cache(salt: str) -> Iterator[None]:
    """Add `salt` to the key of stevedore's disk cache.

    That key rounds modification times to 128 seconds, and so misses a quick reinstall at the same version. It also
    includes the text of `sys.path`, which gets an entry that cannot exist.
    """
    marker = os.path.join(os.devnull, salt)
    with _SYS_PATH_LOCK:
        sys.path.append(marker)
        try:
            yield
        finally:
            sys.path.remove(marker)
