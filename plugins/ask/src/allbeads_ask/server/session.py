"""A server's access to the mail store, shared by its loop and its question handler."""

import os
import time
from collections.abc import Callable, Collection
from functools import partial

from allbeads_ask.dispatch import turns
from allbeads_ask.dispatch.role_addresses import RoleRef, get_installation_id
from allbeads_ask.dispatch.turns import ServerDetails, ServerIdentity
from allbeads_ask.history.change_detection import detect_changes
from allbeads_ask.history.pending_changes import describe_change
from allbeads_postmaster.api import (
    KeyValueTransaction,
    MailStorePool,
    deliver_message,
    format_timestamp,
    get_machine_name,
    write_transaction,
)

_RENEWALS_PER_LEASE = 3
_MAX_SUBJECT_LENGTH = 200
_MAX_LISTED_CHANGES = 100


class ServerSession:
    """The identity and the leases of one server process."""

    def __init__(self, stores: MailStorePool, role: RoleRef, *, persistent: bool) -> None:
        host = role.project.host
        self.stores = stores
        self.role = role
        self.persistent = persistent
        self.stop_requested = False
        self.identity = ServerIdentity(
            address=role.address,
            installation_id=get_installation_id(host),
            token=os.urandom(8).hex(),
            lease_seconds=host.settings.values["ask"]["lease_seconds"],
        )
        self._machine = get_machine_name(host)
        self._started_at = format_timestamp(time.time())
        self._renewed_at = 0.0

    @property
    def is_renewal_due(self) -> bool:
        """Whether it is time to call `renew_leases`."""
        return time.monotonic() - self._renewed_at > self.identity.lease_seconds / _RENEWALS_PER_LEASE

    @property
    def has_expired(self) -> bool:
        """Whether a whole lease duration has passed since the last successful renewal."""
        return time.monotonic() - self._renewed_at > self.identity.lease_seconds

    def run_transaction[Result](self, operation: Callable[[KeyValueTransaction], Result]) -> Result:
        """Run `operation` in a write transaction."""
        return self.stores.run(write_transaction(self.role.context, operation))

    def register_presence(self) -> None:
        """Announce this server, replacing the presence that a killed one may have left."""
        started_at = time.monotonic()
        self.run_transaction(partial(turns.register_presence, server=self.identity, details=self._build_details()))
        self._renewed_at = started_at

    def renew_leases(self) -> bool:
        """Extend this server's presence and turn, and return whether it holds a turn."""
        started_at = time.monotonic()
        has_turn = self.run_transaction(
            partial(turns.renew_leases, server=self.identity, details=self._build_details())
        )
        self._renewed_at = started_at
        return has_turn

    def _build_details(self) -> ServerDetails:
        return ServerDetails(
            role=self.role.name, pid=os.getpid(), machine=self._machine, stays=self.persistent, since=self._started_at
        )


def notify_watchers(stores: MailStorePool, role: RoleRef, written_paths: Collection[str] = ()) -> None:
    """Scan for changes, and send each watcher one message. `written_paths` are the files that `role` just wrote."""
    descriptions_by_watcher: dict[str, list[str]] = {}
    for change in detect_changes(role.project, role.name, written_paths):
        for watcher in change["watchers"]:
            descriptions_by_watcher.setdefault(watcher, []).append(describe_change(change))

    def send_notifications(transaction: KeyValueTransaction) -> None:
        for watcher, descriptions in descriptions_by_watcher.items():
            subject = descriptions[0][:_MAX_SUBJECT_LENGTH]
            if len(descriptions) > 1:
                subject += f", and {len(descriptions) - 1} more"
            recipient = RoleRef(role.project, watcher).address
            body = "\n".join(descriptions[:_MAX_LISTED_CHANGES])
            deliver_message(transaction, role.address, [recipient], subject, body, topic="artifact")

    if descriptions_by_watcher:
        stores.run(write_transaction(role.context, send_notifications))
