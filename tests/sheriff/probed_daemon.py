"""Runs `ab` with a probe through which a test learns that the Sheriff's daemon is idle.

The test creates `~/idle-probe`. The daemon deletes it after a complete poll that began later and detected no change.
"""

from pathlib import Path

from allbeads.cli.main import main
from allbeads_boss.api import LocalChangeWatcher
from allbeads_sheriff.daemon import loop

PROBE_NAME = "idle-probe"


class ProbedWatcher(LocalChangeWatcher):
    def wait_for_change(self, deadline, wake_event, check_cancelled):
        probe = Path.home() / PROBE_NAME
        has_polled = False

        def before_poll():
            nonlocal has_polled
            check_cancelled()
            if has_polled:  # A detected change would have ended this wait.
                probe.unlink()
                has_polled = False
            elif probe.exists():
                for poller in self._pollers:
                    poller.next_poll_time = 0
                has_polled = True

        super().wait_for_change(deadline, wake_event, before_poll)


if __name__ == "__main__":
    loop.LocalChangeWatcher = ProbedWatcher
    main()
