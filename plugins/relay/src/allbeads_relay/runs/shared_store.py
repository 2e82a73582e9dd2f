"""The lease store of a context that several machines share, and this machine's identity in it."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Concatenate, Self

from allbeads.errors import AbError, HeldError, NotFoundError
from allbeads.files import compute_short_hash
from allbeads.host import Host
from allbeads.model import Rig
lazy from allbeads_postmaster.api import (
    KeyValueTransaction,
    LeaseHolder,
    MailStorePool,
    find_lease,
    get_machine_name,
    is_context_shared,
    read_transaction,
    write_transaction,
)

ACTOR_PREFIX = "relay-"


class SharedStoreUnavailableError(AbError):
    """The shared store is temporarily unreachable."""


def get_relay_actor(host: Host) -> str:
    """Return the assignee of every bead that this user's relay claims on this machine."""
    return ACTOR_PREFIX + compute_short_hash(os.uname().nodename + host.paths.home)[:6]


def require_no_remote_run(host: Host, rig: Rig, bead_id: str) -> None:
    """Raise HeldError if another machine holds the bead's lease. Call it before reporting that a bead has no run."""
    if not is_context_shared(host, rig.context):
        return
    with suppress(SharedStoreUnavailableError), SharedStoreClient(host, rig.context) as shared_store:
        lease = shared_store.run_read_transaction(find_lease, f"{rig.name}/{bead_id}")
        if lease and lease["is_held"] and lease["machine"] != shared_store.lease_holder.machine:
            raise HeldError(
                f"The run of {bead_id} is on the machine {lease['machine']}, and is {lease['state']}.",
                "Run this command there. From here, `ab swarm` can pause, resume, kill or release it.",
            )


class SharedStoreClient:
    """Thread-safe client for the context's shared lease store."""

    def __init__(self, host: Host, context: str) -> None:
        self.context = context
        self._host = host
        self._store_pool = MailStorePool(host)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._store_pool.__exit__()

    @cached_property
    def lease_holder(self) -> LeaseHolder:
        """This machine's identity and lease duration."""
        ttl_seconds = self._host.settings.values["relay"]["lease_seconds"]
        return LeaseHolder(get_machine_name(self._host), get_relay_actor(self._host), ttl_seconds)

    def run_read_transaction[**Arguments, Result](
        self,
        operation: Callable[Concatenate[KeyValueTransaction, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Call `operation` in a read transaction, or raise SharedStoreUnavailableError."""
        return self._run_transaction(lambda transaction: operation(transaction, *args, **kwargs), write=False)

    def run_write_transaction[**Arguments, Result](
        self,
        operation: Callable[Concatenate[KeyValueTransaction, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Call `operation` in a write transaction, or raise SharedStoreUnavailableError."""
        return self._run_transaction(lambda transaction: operation(transaction, *args, **kwargs), write=True)

    def _run_transaction[Result](self, operation: Callable[[KeyValueTransaction], Result], *, write: bool) -> Result:
        create_transaction = write_transaction if write else read_transaction
        try:
            return self._store_pool.run(create_transaction(self.context, operation))
        except HeldError, NotFoundError:
            raise
        except AbError as error:
            raise SharedStoreUnavailableError(error.message, error.hint) from error
