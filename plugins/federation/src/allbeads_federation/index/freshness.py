"""Detection of the stores that differ from the index. Every command runs this, so the unchanged case is cheap."""

import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence

lazy import trio

from allbeads.errors import AbError, StoreError, convert_os_error
from allbeads.files import get_stat_signature
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_federation.private_edges import PrivateEdge
lazy from allbeads.protocols.storage import Snapshot, Staleness, Store
lazy from allbeads_federation.stores import open_store

_CLOCK_REALTIME_COARSE = 5
_MAX_CLOCK_TICK_NS = 11_000_000
_COARSE_FILESYSTEM_TICK_NS = 2_000_000_000
_MAX_CONCURRENT_EXPORTS = 16


class IndexedRig:
    """A row of the table `rigs`. This is not a NamedTuple, since defining one would slow every command's start-up."""

    def __init__(self, number: int, stamp: str, watched: str, snapshot: str, warnings: str) -> None:
        self.number = number
        self.stamp = stamp
        self.watched = watched
        self.snapshot = snapshot
        self.warnings = warnings


class StoreProbe:
    """Opens one rig's store to determine its state. An error is recorded, so that it affects no other rig.

    Attributes:
        needs_export: Whether the store is a database whose export is out of date.
        stamp: Identifies the store's state. It differs from the indexed stamp if the store must be read again.
        watched_paths: Files whose stat signature reproduces `stamp`. Empty if the store must be opened each time.
    """

    def __init__(self, host: Host, rig: Rig, private_edges: Sequence[PrivateEdge]) -> None:
        self.rig = rig
        self.private_edges = private_edges
        self.store: Store | None = None
        self.error: AbError | None = None
        self.staleness: Staleness | None = None
        self.needs_export = False
        self.watched_paths: Sequence[str] = ()
        self.stamp = ""
        self._host = host
        self._opened_at_ns = 0
        self._call_guarded(self._open_store)

    def update_export(self, checkpoint: Callable[[], None]) -> None:
        """Export the store's database. `checkpoint` raises to cancel the export."""
        if self.store and (export := self.store.export):
            self._call_guarded(lambda: export.update(checkpoint))

    def capture_stamp(self) -> None:
        """Set `stamp`. Call this before `read_snapshot`, so that the next probe detects a change during the read."""
        self._call_guarded(self._capture_file_stamp)
        if self.error:
            self.watched_paths = ()
            self.stamp = _build_stamp(self.rig, self.private_edges, self.error.message)

    def read_snapshot(self) -> Snapshot:
        """Return the store's contents, or an empty snapshot if it cannot be read."""
        if self.store and not self.error:
            if snapshot := self._call_guarded(self.store.read):
                return snapshot
            # The cause may go away without a change to the file, so the stamp must never match.
            self.stamp = f"failed {os.urandom(8).hex()}"
        return Snapshot(b"", [])

    def _call_guarded[T](self, function: Callable[[], T]) -> T | None:
        try:
            return function()
        except AbError as error:
            self.error = error
        except OSError as error:
            self.error = convert_os_error(error)
        except Exception as error:
            self.error = StoreError(f"Its storage plugin failed: {type(error).__name__}: {error}")
        return None

    def _open_store(self) -> None:
        self._opened_at_ns = _get_file_clock_ns()
        self.store = open_store(self._host, self.rig)
        self.needs_export = self.store.export is not None and not self.store.export.is_current()

    def _capture_file_stamp(self) -> None:
        if self.error or not self.store:
            return
        if self.store.export:
            # An export is replaced and never rewritten in place, so its signature is always reliable.
            self.staleness = self.store.export.staleness()
            self.stamp = _build_stamp(self.rig, self.private_edges, get_stat_signature(self.store.watched()))
            return
        # A file that changed within the current clock tick could change again and keep its timestamp.
        for _ in range(2):
            self.watched_paths = self.store.watched()
            signature = get_stat_signature(self.watched_paths)
            last_change_ns = max(signature[::3], default=0)
            # A whole number of seconds suggests a file system with coarse timestamps.
            settled_at_ns = last_change_ns + (1 if last_change_ns % 10**9 else _COARSE_FILESYSTEM_TICK_NS)
            if not 0 < settled_at_ns - self._opened_at_ns <= 2 * _COARSE_FILESYSTEM_TICK_NS:
                self.stamp = _build_stamp(self.rig, self.private_edges, signature)
                return
            while 0 < settled_at_ns - _get_file_clock_ns() <= 2 * _MAX_CLOCK_TICK_NS:
                time.sleep(0.0005)
            self._open_store()
        self.stamp = f"unsettled {os.urandom(8).hex()}"


def probe_stores(
    host: Host, rigs: Sequence[Rig], indexed: Mapping[Rig, IndexedRig], private_edges: Sequence[PrivateEdge]
) -> list[StoreProbe]:
    """Return a stamped probe of each rig that stat calls cannot prove unchanged, after updating outdated exports."""
    probes = []
    for rig in rigs:
        rig_edges = [edge for edge in private_edges if (edge.context, edge.rig) == (rig.context, rig.name)]
        row = indexed.get(rig)
        if row and row.watched:
            signature = get_stat_signature(row.watched.split("\0"))
            if row.stamp == _build_stamp(rig, rig_edges, signature):
                continue
        probes.append(StoreProbe(host, rig, rig_edges))
    if outdated := [probe for probe in probes if probe.needs_export]:
        _update_exports(host, outdated)
    for probe in probes:
        probe.capture_stamp()
    return probes


def _build_stamp(rig: Rig, private_edges: Sequence[PrivateEdge], store_state: object) -> str:
    return repr(((rig.path, rig.trust, rig.has_boss), private_edges, store_state))


def _get_file_clock_ns() -> int:
    """Return the earliest timestamp that a write can get from now on. Only Linux exposes that clock."""
    if sys.platform == "linux":
        return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)
    return time.time_ns() - _MAX_CLOCK_TICK_NS


def _update_exports(host: Host, probes: Sequence[StoreProbe]) -> None:
    with host.screen.progress("Exporting stores", len(probes)) as advance:
        if len(probes) == 1:
            probes[0].update_export(lambda: None)  # importing trio takes as long as the export
            return
        try:
            trio.run(_update_exports_concurrently, probes, advance)
        except* KeyboardInterrupt:
            raise KeyboardInterrupt from None


async def _update_exports_concurrently(probes: Sequence[StoreProbe], advance: Callable[[], None]) -> None:
    limiter = trio.CapacityLimiter(_MAX_CONCURRENT_EXPORTS)

    async def update_export(probe: StoreProbe) -> None:
        await trio.to_thread.run_sync(probe.update_export, trio.from_thread.check_cancelled, limiter=limiter)
        advance()

    async with trio.open_nursery() as nursery:
        for probe in probes:
            nursery.start_soon(update_export, probe)
