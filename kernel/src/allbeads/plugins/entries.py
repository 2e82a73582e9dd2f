"""The installed entry points, cached between invocations because discovery takes longer than most commands."""

import os
import sys
from typing import NamedTuple

from allbeads.files import compute_short_hash, get_stat_signature, load_or_compute_cached
from allbeads.hooks import GROUPS
lazy from allbeads.plugins.discovery import discover_entries

KERNEL = "kernel"

# The entry points of these four groups are metadata, and are never loaded.
EXTRAS_GROUP = "allbeads.extras"
"""Maps a command's name to the extra of the `allbeads` package that provides it."""
API_GROUP = "allbeads.api"
"""Names the API versions that the distribution supports."""
REQUIRES_GROUP = "allbeads.requires"
"""Names plugins that the distribution requires, without making an installer look for them on an index."""
PART_OF_GROUP = "allbeads.part_of"
"""Names plugins that the distribution is disabled with, although it can be installed without them."""

COMPONENT_KINDS = frozendict({GROUPS["ab_providers"]: "provider", GROUPS["ab_sheriff_phases"]: "phase"})
"""The groups whose entry points are listed and disabled individually."""

_CACHED_GROUPS = (*GROUPS.values(), EXTRAS_GROUP, REQUIRES_GROUP, PART_OF_GROUP)


class Entry(NamedTuple):
    """An entry point, and the distribution that declares it."""

    group: str
    name: str
    target: str
    distribution: str
    version: str
    api: str
    """The API versions that the distribution supports, separated by spaces."""

    @property
    def plugin(self) -> str:
        """The plugin's name, derived from its distribution's."""
        return normalize_plugin_name(self.distribution)

    @property
    def module(self) -> str:
        """The name of the target's module."""
        return self.target.partition(":")[0]

    @property
    def component(self) -> str | None:
        """The qualified name of a provider or phase, such as `phase:poll`. None in any other group."""
        kind = COMPONENT_KINDS.get(self.group)
        return f"{kind}:{normalize_plugin_name(self.name)}" if kind else None


def normalize_plugin_name(distribution: str) -> str:
    """Normalize a distribution's name to the name that users type: `jira` for `AllBeads_Jira`."""
    return distribution.strip().lower().replace("_", "-").replace(".", "-").removeprefix("allbeads-")


class Installation:
    """The distributions on `sys.path`.

    Attributes:
        cache_prefix: The path prefix of this Python environment's cache files.
        fingerprint: A cache key that changes whenever a distribution is installed, reinstalled or removed.
    """

    def __init__(self, cache_directory: str) -> None:
        self.cache_prefix = os.path.join(cache_directory, f"plugins-{compute_short_hash(sys.prefix)}")
        directories = [directory or "." for directory in sys.path]
        # Every install modifies a `sys.path` directory, but so do unrelated changes such as a new `__pycache__`. Those
        # cost a scan of the metadata, and leave the fingerprint as it was.
        self.fingerprint = load_or_compute_cached(
            f"{self.cache_prefix}-fingerprint.json",
            compute_short_hash(repr([directories, get_stat_signature(directories)])),
            lambda: _compute_fingerprint(directories),
        )


def installed_entries(installation: Installation) -> list[Entry]:
    """Return the entry points in AllBeads' groups, running discovery only if `installation` has changed."""
    rows = load_or_compute_cached(
        f"{installation.cache_prefix}.json",
        [installation.fingerprint, *_CACHED_GROUPS, *Entry._fields],
        lambda: discover_entries(_CACHED_GROUPS, API_GROUP, installation.fingerprint),
    )
    return list(map(Entry._make, rows))


def _compute_fingerprint(directories: list[str]) -> str:
    paths = []
    for directory in directories:
        try:
            names = sorted(os.listdir(directory))
        except OSError:  # a zip archive, or a missing directory
            paths.append(directory)
            continue
        for name in names:
            if name.lower().endswith((".dist-info", "egg-info")):
                paths += [os.path.join(directory, name, file) for file in ("", "entry_points.txt")]
    return compute_short_hash(repr([directories, paths, get_stat_signature(paths)]))
