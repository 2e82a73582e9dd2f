"""Renews a bead's lease in the shared store while a process drives its run."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from threading import Event, Thread

from allbeads.errors import AbError
from allbeads_postmaster.api import (
    LEASE_RUNNING,
    RESUME_ORDER,
    LeaseLostError,
    acquire_lease,
    mark_lease_delivered,
    renew_lease,
    suspend_lease,
)
from allbeads_relay.runs.checkpoints import list_landed_commits
from allbeads_relay.runs.shared_store import SharedStoreClient, SharedStoreUnavailableError
lazy from allbeads.records import BeadRecord

CHECKPOINTS_PER_TOKEN = 10_000
"""Checkpoint numbers start at the token times this, so a later holder's sort last however the clones are merged."""
_USABLE_TTL_FRACTION = 0.8
"""The rest of the lease's duration is reserved for stopping the worker."""
_MAX_RENEWAL_INTERVAL = 2
_RETRY_INTERVAL = 0.1


class RunHaltedError(AbError):
    """The user halted the run from another machine. `details["state"]` is the requested worker state."""


class LeaseRenewer:
    """Acquires a lease, and renews it in a thread so that a long git command cannot delay the renewal."""

    def __init__(
        self,
        shared_store: SharedStoreClient,
        lease_name: str,
        bead: BeadRecord,
        get_details: Callable[[], Mapping[str, str | None]],
    ) -> None:
        self._shared_store = shared_store
        self._lease_name = lease_name
        self._get_details = get_details
        self._ttl_seconds = shared_store.lease_holder.ttl_seconds
        self._renewed_at = _read_clocks()
        self._stop_event = Event()
        self._loss_error: AbError | None = None
        self._last_failure = ""
        self._has_delivered = False
        self.lease = shared_store.run_write_transaction(
            acquire_lease,
            lease_name,
            shared_store.lease_holder,
            bead["title"],
            list_landed_commits(bead),
            LEASE_RUNNING,
        )
        self.token: int = self.lease["token"]
        Thread(target=self._renew_periodically, daemon=True).start()

    def get_stop_error(self) -> AbError | None:
        """Return the reason why the work must stop: an order from another machine, or the loss of the lease."""
        order = self.lease["order"]
        if order not in (None, RESUME_ORDER) and not (self._loss_error or self._has_delivered):
            message = f"{self._lease_name} was {order} from another machine."
            return RunHaltedError(message, "Its work is kept.", state=order)
        return self._get_loss_error()

    def require_lease(self) -> None:
        """Raise if the lease is lost or about to expire."""
        if error := self._get_loss_error():
            raise error

    def record_delivery(self) -> None:
        """Make the lease permanent, so that no machine can take the bead over. Call it before anything is pushed."""
        self._retry_write(
            lambda: self._shared_store.run_write_transaction(mark_lease_delivered, self._lease_name, self.token)
        )
        self._has_delivered = True

    def stop_renewal(self, state: str | None) -> None:
        """Stop the thread and leave the lease in `state`. With None, let the lease expire."""
        if state:
            with suppress(AbError):  # a patrol reports the state again
                self._retry_write(
                    lambda: self._shared_store.run_write_transaction(
                        suspend_lease, self._lease_name, self.token, state, self._get_details()
                    )
                )
        self._stop_event.set()

    def _get_loss_error(self) -> AbError | None:
        # The monotonic clock stops while a laptop sleeps, and the wall clock can be set back.
        age = max(now - then for now, then in zip(_read_clocks(), self._renewed_at, strict=True))
        if self._loss_error is None and not self._has_delivered and age > self._ttl_seconds * _USABLE_TTL_FRACTION:
            message = f"The lease on {self._lease_name} was not renewed in time. {self._last_failure}".strip()
            self._loss_error = SharedStoreUnavailableError(message, "Its work is kept.")
        return self._loss_error

    def _retry_write(self, write: Callable[[], object]) -> None:
        while True:
            try:
                write()
                return
            except SharedStoreUnavailableError:
                if self._has_delivered or self._get_loss_error():
                    raise
                time.sleep(_RETRY_INTERVAL)

    def _renew_periodically(self) -> None:
        renewal_interval = min(self._ttl_seconds / 6, _MAX_RENEWAL_INTERVAL)
        delay = renewal_interval
        while not (self._stop_event.wait(delay) or self._loss_error):
            requested_at = _read_clocks()
            try:
                self.lease = self._shared_store.run_write_transaction(
                    renew_lease, self._lease_name, self.token, self._ttl_seconds, self._get_details()
                )
            except LeaseLostError as error:
                self._loss_error = error
            except AbError as error:
                self._last_failure = error.message
                delay = _RETRY_INTERVAL
            else:
                self._renewed_at = requested_at
                self._last_failure = ""
                delay = renewal_interval


def _read_clocks() -> tuple[float, float]:
    return time.monotonic(), time.time()
