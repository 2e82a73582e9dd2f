"""Change detection by polling, which works without the Sheriff. A poll is cheap and starts no process."""

from contextlib import ExitStack, suppress
from typing import Self

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.model import Rig
from allbeads.protocols.status import RevisionReader, WorkerSource
from allbeads_views.board.status_sources import get_sources

# Every pane imports this module before the first paint, which needs none of these.
lazy from allbeads_federation.api import Fleet, StoreWatcher, ThrottledPoller, capture_fleet_signature
lazy from allbeads_postmaster.api import MailStorePool

BEADS = "beads"
MAIL = "mail"
"""Messages and locks."""
SWARM = "swarm"
CONFIG = "config"
"""Always reported together with all other kinds."""
ALL_CHANGE_KINDS = (BEADS, MAIL, SWARM, CONFIG)

POLL_INTERVAL = 0.31
"""Just above the throttle of `ThrottledPoller`, so polling more often detects nothing sooner."""


class ChangeWatcher:
    """Reports which kinds of data have changed.

    Create it before the first read of the data, then call `poll_changes` every `POLL_INTERVAL` seconds, from one
    thread at a time. It suppresses errors, because the code that reads the data reports them.
    """

    def __init__(self, host: Host) -> None:
        self._host = host.derive()
        self._exit_stack = ExitStack()
        self._store_watcher = StoreWatcher(self._host)
        self._mail_stores = self._exit_stack.enter_context(MailStorePool(self._host))
        self._revision_readers: list[RevisionReader] = []
        for source in get_sources(self._host, WorkerSource):
            with suppress(AbError, OSError):
                self._revision_readers.append(self._exit_stack.enter_context(source.open_revision_reader()))
        self._pollers = [
            (BEADS, ThrottledPoller(self._store_watcher.have_files_changed)),
            (BEADS, ThrottledPoller(self._store_watcher.have_databases_changed)),
            (MAIL, ThrottledPoller(self._poll_mail)),
            (SWARM, ThrottledPoller(self._poll_workers)),
        ]
        self._mail_revisions: object = None
        self._worker_revisions: object = None
        self._reload_config()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def poll_changes(self) -> set[str]:
        """Return the kinds of data that have changed since the previous call."""
        if self._config_signature.has_changed():
            self._reload_config()
            return set(ALL_CHANGE_KINDS)
        kinds = {kind for kind, poller in self._pollers if poller.poll_if_due()}
        if BEADS in kinds:
            self._store_watcher.watch_rigs(self._host, self._rigs)
        return kinds

    def _reload_config(self) -> None:
        self._config_signature = capture_fleet_signature(self._host)
        self._host.reload()
        self._rigs: list[Rig] = []
        self._contexts: set[str] = set()
        with suppress(AbError, OSError):
            fleet = Fleet(self._host)
            self._contexts = {*self._host.contexts, *(rig.context for rig in fleet.visible_rigs)}
            # Hidden rigs are watched too, because a bead of another context can block a visible one.
            self._rigs = fleet.rigs
        self._store_watcher.watch_rigs(self._host, self._rigs)
        self._poll_mail()
        self._poll_workers()

    def _poll_mail(self) -> bool:
        revisions = {}
        for context in self._contexts:
            with suppress(AbError, OSError):
                revisions[context] = self._mail_stores.read(context, lambda transaction: transaction.revision)
        has_changed = revisions != self._mail_revisions
        self._mail_revisions = revisions
        return has_changed

    def _poll_workers(self) -> bool:
        previous_revisions = self._worker_revisions
        with suppress(AbError, OSError):
            self._worker_revisions = [read_revision(self._contexts) for read_revision in self._revision_readers]
        return self._worker_revisions != previous_revisions
