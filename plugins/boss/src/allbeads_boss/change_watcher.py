"""Detection of local changes between the cycles of the Sheriff or a patrol."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from threading import Event

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_boss.layout import BOSS_CONFIG_PATH, MANIFEST_PATH
from allbeads_boss.team import resolve_boss_rig
from allbeads_federation.api import MIN_POLL_INTERVAL, FileSetSignature, StoreWatcher, ThrottledPoller
from allbeads_postmaster.api import MailStorePool


class LocalChangeWatcher:
    """Watches the config, each Boss's layout files, the stores, and the open mail requests."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._config_signature = FileSetSignature.capture([])
        self._layout_signature = FileSetSignature.capture([])
        self._store_watcher = StoreWatcher(host)
        self._request_keys: dict[str, list[object]] = {}
        self._pollers = [
            ThrottledPoller(self._have_files_changed),
            ThrottledPoller(self._store_watcher.have_databases_changed),
            ThrottledPoller(self._was_request_decided),
        ]

    def has_config_changed(self) -> bool:
        """Return whether the config file has changed since `reset_baseline`."""
        return self._config_signature.has_changed()

    def reset_baseline(self, host: Host) -> None:
        """Record the current state, before a cycle starts.

        `host` must not have read its config yet. Otherwise an edit between that read and this call would be missed.
        """
        self._host = host
        self._config_signature = FileSetSignature.capture([host.paths.config])
        self._layout_signature = FileSetSignature.capture([])
        rigs: list[Rig] = []
        with suppress(AbError, OSError):  # the cycle reports an invalid config
            self._layout_signature = FileSetSignature.capture(list(self._list_layout_paths()))
            rigs = [rig for context in host.contexts.values() for rig in context.rigs]
        self._store_watcher.watch_rigs(host, rigs)

    def wait_for_change(self, deadline: float, wake_event: Event, check_cancelled: Callable[[], None]) -> None:
        """Block until something changes, `wake_event` is set, or `time.monotonic()` reaches `deadline`."""
        previous_keys = self._request_keys
        self._request_keys = {}
        with suppress(AbError, OSError):
            self._request_keys = self._read_request_keys(self._host.contexts)
        if self._request_keys != previous_keys:
            return
        for poller in self._pollers:
            poller.next_poll_time = 0
        # Waiting before the first poll coalesces a burst of writes into one cycle.
        while not wake_event.wait(min(MIN_POLL_INTERVAL, deadline - time.monotonic())) and time.monotonic() < deadline:
            check_cancelled()
            if any(poller.poll_if_due() for poller in self._pollers):
                return

    def _list_layout_paths(self) -> Iterator[str]:
        for context in self._host.contexts.values():
            if not context.settings["boss"]:
                continue
            with suppress(AbError, OSError):
                boss_directory = resolve_boss_rig(self._host, context).rig.path
                manifest_path = os.path.join(boss_directory, MANIFEST_PATH)
                yield os.path.join(boss_directory, BOSS_CONFIG_PATH)
                yield manifest_path
                for directory, _, names in os.walk(os.path.dirname(manifest_path)):
                    yield directory
                    yield from (os.path.join(directory, name) for name in names if name.endswith(".xml"))

    def _have_files_changed(self) -> bool:
        return (
            self._config_signature.has_changed()
            or self._layout_signature.has_changed()
            or self._store_watcher.have_files_changed()
        )

    def _was_request_decided(self) -> bool:
        # A decision deletes the request's key. Other mail and locks are irrelevant to a cycle.
        current_keys = self._read_request_keys(self._request_keys)
        return any(set(keys) - set(current_keys.get(context, ())) for context, keys in self._request_keys.items())

    def _read_request_keys(self, contexts: Iterable[str]) -> dict[str, list[object]]:
        """Return the mail store's keys of the open requests, for each of `contexts` that has any."""
        keys_by_context: dict[str, list[object]] = {}
        for context in contexts:
            with suppress(AbError, OSError), MailStorePool(self._host) as stores:
                if keys := stores.read(context, lambda transaction: list(transaction.scan("request/"))):
                    keys_by_context[context] = list(keys)
        return keys_by_context
