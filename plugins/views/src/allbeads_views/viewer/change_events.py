"""Change notification for open pages, by long polling."""

from typing import TypedDict

import trio

from allbeads_views.board.change_watcher import BEADS, POLL_INTERVAL, ChangeWatcher

_LONG_POLL_TIMEOUT = 25


class ChangeVersions(TypedDict):
    """Counters that increase with each detected change."""

    version: int
    """Counts changes of any kind."""
    beads_version: int
    """Counts changes to beads."""


class ChangeNotifier:
    """Polls a `ChangeWatcher`, and wakes the requests that wait for a change."""

    def __init__(self, watcher: ChangeWatcher) -> None:
        self._watcher = watcher
        self._versions = ChangeVersions(version=0, beads_version=0)
        self._changed = trio.Event()

    async def poll_forever(self) -> None:
        """Poll for changes until cancelled."""
        while True:
            await trio.sleep(POLL_INTERVAL)
            if kinds := await trio.to_thread.run_sync(self._watcher.poll_changes):
                self._versions["version"] += 1
                if BEADS in kinds:
                    self._versions["beads_version"] += 1
                self._changed.set()
                self._changed = trio.Event()

    async def wait_for_change(self, last_version: int | None) -> ChangeVersions:
        """Return the counters as soon as `version` differs from `last_version`, or after a timeout."""
        if last_version == self._versions["version"]:
            with trio.move_on_after(_LONG_POLL_TIMEOUT):
                await self._changed.wait()
        return self._versions.copy()
