"""Change detection by polling, for long-running processes."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from allbeads.errors import AbError
from allbeads.files import get_stat_signature
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_federation.private_edges import get_private_edges_path

MIN_POLL_INTERVAL = 0.3
_MAX_CPU_FRACTION = 0.004
_CPU_TIME_SAMPLE_COUNT = 5

type _ExportState = tuple[bool, list[int]] | None
"""Whether a database's export is current, and the export's stat signature. None if that cannot be determined."""


class FileSetSignature(NamedTuple):
    """The stat signature of several files at one time."""

    paths: Sequence[str]
    stamp: list[int]

    @classmethod
    def capture(cls, paths: Sequence[str]) -> FileSetSignature:
        """Return the current signature of `paths`, which need not exist."""
        return cls(paths, get_stat_signature(paths))

    def has_changed(self) -> bool:
        """Return whether any of the files has changed since the signature was captured."""
        return get_stat_signature(self.paths) != self.stamp


def capture_fleet_signature(host: Host) -> FileSetSignature:
    """Return the signature of the files, other than stores, that query results depend on."""
    return FileSetSignature.capture([host.paths.config, get_private_edges_path(host)])


class ThrottledPoller:
    """Calls `check_for_change` at an interval that limits it to a small fraction of one CPU core."""

    def __init__(self, check_for_change: Callable[[], bool]) -> None:
        self.check_for_change = check_for_change
        self.next_poll_time = 0.0
        self._cpu_times: deque[float] = deque(maxlen=_CPU_TIME_SAMPLE_COUNT)

    def poll_if_due(self) -> bool:
        """Return the result of the check, or False if it is not due yet."""
        if time.monotonic() < self.next_poll_time:
            return False
        start_time = time.thread_time()
        has_changed = self.check_for_change()
        self._cpu_times.append(time.thread_time() - start_time)
        self.next_poll_time = time.monotonic() + max(MIN_POLL_INTERVAL, min(self._cpu_times) / _MAX_CPU_FRACTION)
        return has_changed


class StoreWatcher:
    """Detects whether any store has changed since the last call of `watch_rigs`."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._file_signatures: dict[Rig, FileSetSignature] = {}
        self._export_states: dict[Rig, _ExportState] = {}

    def watch_rigs(self, host: Host, rigs: Iterable[Rig]) -> None:
        """Record the current state of the stores of `rigs`, and stop watching all others."""
        previous_signatures = self._file_signatures
        self._host = host
        self._file_signatures = {}
        self._export_states = {}
        for rig in rigs:
            if rig in previous_signatures and not previous_signatures[rig].has_changed():
                self._file_signatures[rig] = previous_signatures[rig]
            else:
                self._watch_rig(rig)

    def have_files_changed(self) -> bool:
        """Check the file-based stores, which is cheap."""
        return any(signature.has_changed() for signature in self._file_signatures.values())

    def have_databases_changed(self) -> bool:
        """Check the database stores, which may query a server."""
        return any(self._get_export_state(rig) != state for rig, state in self._export_states.items())

    def _watch_rig(self, rig: Rig) -> None:
        try:
            store = self._host.plugins.open_store(self._host, rig)
        except AbError, OSError:
            store = None
        if store is None:
            # Watch the paths whose repair would make the store readable.
            directory = os.path.join(rig.path, ".beads")
            paths = [os.path.join(directory, name) for name in ("metadata.json", "config.yaml", "redirect")]
            self._file_signatures[rig] = FileSetSignature.capture([directory, *paths])
        elif store.export:
            self._export_states[rig] = self._get_export_state(rig)
        else:
            self._file_signatures[rig] = FileSetSignature.capture(store.watched())

    def _get_export_state(self, rig: Rig) -> _ExportState:
        # Only a transition counts as a change. If "outdated" did, a failing export would report changes forever.
        try:
            store = self._host.plugins.open_store(self._host, rig)
            if store is None or store.export is None:
                return None
            return store.export.is_current(), get_stat_signature(store.watched())
        except AbError, OSError:
            return None
