"""Detects that the bead of a run has changed, without reading its comments.

On a Dolt store each such read starts a `bd` process, which a listing must not do for every run.
"""

import os
from collections.abc import Callable, Collection
from functools import cached_property
from typing import TypedDict

from allbeads.files import compute_short_hash, get_stat_signature, load_or_compute_cached
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_relay.runs.checkpoint_cache import CheckpointCache
from allbeads_relay.runs.paths import get_run_directory
lazy from allbeads_federation.api import Graph, ask, get_key_and_liveness, load_bead_records, open_store


class BeadVersion(TypedDict):
    """The fields of a bead that change when its run does. The index has them for every kind of store."""

    comment_count: int
    assignee: str | None


type _Versions = dict[str, BeadVersion | None]


class BeadVersions:
    """The versions of the beads that have a run in `rig`, as of the first lookup.

    They are cached on disk, and one index query reads them all again after the store changes.
    """

    def __init__(self, host: Host, rig: Rig, checkpoint_cache: CheckpointCache) -> None:
        self._host = host
        self._rig = rig
        self._checkpoint_cache = checkpoint_cache

    def get_version(self, bead_id: str) -> BeadVersion | None:
        """Return the version of a bead, or None if the store has no such bead."""
        if bead_id not in self._versions:  # it has no cache file, or one that is not named by its id
            self._versions.update(self._query_versions([bead_id]))
        return self._versions[bead_id]

    def load_or_compute[T](self, bead_id: str, filename: str, compute: Callable[[], T]) -> T:
        """Return the result of `compute`, cached as `filename` in the run's directory until the bead changes."""
        path = os.path.join(get_run_directory(self._host, self._rig, bead_id), filename)
        return load_or_compute_cached(path, self.get_version(bead_id), compute)

    @cached_property
    def _versions(self) -> _Versions:
        path = os.path.join(self._host.paths.cache, "relay", f"beads-{compute_short_hash(self._rig.path)}.json")
        signature = get_stat_signature(open_store(self._host, self._rig).watched())
        return load_or_compute_cached(path, signature, lambda: self._query_versions(self._checkpoint_cache.list_keys()))

    def _query_versions(self, bead_ids: Collection[str]) -> _Versions:
        def run_query(graph: Graph) -> _Versions:
            keys = [get_key_and_liveness(graph, self._rig, bead_id)[0] for bead_id in bead_ids]
            versions: _Versions = dict.fromkeys(bead_ids)
            for bead in load_bead_records(graph, [key for key in keys if key is not None]):
                versions[bead["id"]] = {"comment_count": bead["comment_count"], "assignee": bead.get("assignee")}
            return versions

        return ask(self._host, run_query, rig=self._rig.full_name)
