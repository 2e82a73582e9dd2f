"""Lists and controls the workers of other machines, through their leases."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from allbeads.errors import UsageError
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_federation.api import Fleet
from allbeads_postmaster.api import (
    ACTIVE_LEASE_STATES,
    LEASE_FREE,
    RESUME_ORDER,
    KeyValueTransaction,
    Lease,
    force_release_lease,
    is_context_shared,
    is_swarm_paused,
    list_leases,
    set_lease_order,
    set_swarm_paused,
)
from allbeads_relay.api import SharedStoreClient, SharedStoreUnavailableError
from allbeads_swarm.cluster.coordinator import get_lease_key, get_lease_name
from allbeads_swarm.costs.replication import sync_charges
from allbeads_swarm.costs.totals import get_bead_costs
from allbeads_swarm.records import WorkerStatus
from allbeads_swarm.workers.model import HALTABLE_STATES, RESUMABLE_STATES, STATE_DEAD, STATE_QUEUED, SUSPENDED_STATES


class RemoteController:
    """Sends orders to other machines. It defers connection errors, so that local workers can always be halted."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._errors: list[SharedStoreUnavailableError] = []

    def set_context_paused(self, context: str, is_paused: bool) -> bool:
        """Pause or unpause a context on all machines. Return False if it is unshared or its server is unavailable."""
        if is_context_shared(self._host, context):
            with self._connect(context) as client:
                client.run_write_transaction(set_swarm_paused, is_paused)
                return True
        return False

    def send_order(self, rigs: Collection[Rig], bead_id: str | None, order: str) -> list[WorkerStatus] | None:
        """Send `order` to the remote workers of `rigs` that it applies to, or only to that of `bead_id`.

        Return those workers, or None if no other machine has `bead_id`.
        """
        if order == RESUME_ORDER:
            affected_states: Collection[str] = RESUMABLE_STATES if bead_id else SUSPENDED_STATES
        else:
            affected_states = HALTABLE_STATES[order]

        def write_orders(
            transaction: KeyValueTransaction, client: SharedStoreClient
        ) -> tuple[bool, list[Lease], float]:
            leases = _select_remote_leases(client, rigs, list_leases(transaction))
            leases = [lease for lease in leases if bead_id in (None, get_lease_key(client.context, lease)[2])]
            affected = [lease for lease in leases if _get_target_state(lease) in affected_states]
            return bool(leases), [set_lease_order(transaction, lease, order) for lease in affected], transaction.now

        is_remote = False
        workers = []
        for context in _list_shared_contexts(self._host, rigs):
            with self._connect(context) as client:
                has_leases, ordered_leases, server_time = client.run_write_transaction(write_orders, client)
                is_remote |= has_leases
                workers += _describe_leases(self._host, context, ordered_leases, server_time)
        return workers if is_remote or not bead_id else None

    def raise_if_unreachable(self) -> None:
        """Raise `SharedStoreUnavailableError` if any order could not be delivered."""
        if self._errors:
            message = f"It is done on this machine, but the others have not been told. {self._errors[0].message}"
            raise SharedStoreUnavailableError(message, "Run this again once the server is back.")

    @contextmanager
    def _connect(self, context: str) -> Iterator[SharedStoreClient]:
        try:
            with SharedStoreClient(self._host, context) as client:
                yield client
        except SharedStoreUnavailableError as error:
            self._errors.append(error)


def list_remote_workers(host: Host, rigs: Collection[Rig], *, include_finished: bool = False) -> list[WorkerStatus]:
    """Return other machines' workers in `rigs`, after synchronizing their charges."""

    def read_leases(transaction: KeyValueTransaction) -> tuple[list[Lease], float]:
        return list_leases(transaction, finished_too=include_finished), transaction.now

    workers = []
    for context in _list_shared_contexts(host, rigs):
        with _connect_or_warn(host, context) as client:
            sync_charges(host, client)
            leases, server_time = client.run_read_transaction(read_leases)
            workers += _describe_leases(host, context, _select_remote_leases(client, rigs, leases), server_time)
    return workers


def get_cluster_paused_contexts(host: Host, rigs: Collection[Rig]) -> set[str]:
    """Return the contexts of `rigs` that are paused on all machines."""
    paused_contexts = set()
    for context in _list_shared_contexts(host, rigs):
        with _connect_or_warn(host, context) as client:
            if client.run_read_transaction(is_swarm_paused):
                paused_contexts.add(context)
    return paused_contexts


def release_bead_lease(host: Host, rig: Rig, bead_id: str) -> Lease:
    """Take a bead's lease from its machine, and return the lease as it was."""
    if not is_context_shared(host, rig.context):
        raise UsageError(f"No other machine shares {rig.context}.", f"Free a claim with `ab update {bead_id} -a ''`.")
    with SharedStoreClient(host, rig.context) as client:
        return client.run_write_transaction(force_release_lease, get_lease_name((rig.context, rig.name, bead_id)))


@contextmanager
def _connect_or_warn(host: Host, context: str) -> Iterator[SharedStoreClient]:
    try:
        with SharedStoreClient(host, context) as client:
            yield client
    except SharedStoreUnavailableError as error:
        host.screen.warn(f"The other machines of {context} are left out. {error.message}")


def _list_shared_contexts(host: Host, rigs: Collection[Rig]) -> list[str]:
    return [context for context in dict.fromkeys(rig.context for rig in rigs) if is_context_shared(host, context)]


def _get_target_state(lease: Lease) -> str:
    """Return the worker's state once its machine has applied any pending order."""
    return STATE_QUEUED if lease["order"] == RESUME_ORDER else lease["order"] or lease["state"]


def _select_remote_leases(client: SharedStoreClient, rigs: Collection[Rig], leases: Sequence[Lease]) -> list[Lease]:
    rig_keys = {(rig.context, rig.name) for rig in rigs}
    return [
        lease
        for lease in leases
        if lease["machine"] != client.lease_holder.machine
        and lease["state"] != LEASE_FREE
        and get_lease_key(client.context, lease)[:2] in rig_keys
    ]


def _describe_leases(host: Host, context: str, leases: Sequence[Lease], server_time: float) -> list[WorkerStatus]:
    fleet = Fleet(host)
    rigs = {rig.name: rig for rig in fleet.in_context(context)}
    costs = get_bead_costs(host, [get_lease_key(context, lease) for lease in leases])
    workers = []
    for lease in leases:
        key = get_lease_key(context, lease)
        _, rig_name, bead_id = key
        details = lease["details"]
        is_dead = lease["state"] in ACTIVE_LEASE_STATES and not lease["is_at_work"]
        current_runtime = server_time - lease["since"] if lease["is_at_work"] else 0
        status = WorkerStatus(
            id=bead_id,
            title=lease["title"],
            rig=rig_name,
            context=context,
            reason=_get_lease_reason(lease),
            hint=details.get("hint", ""),
            uri=fleet.format_uri(rigs[rig_name], bead_id),
            state=STATE_DEAD if is_dead else lease["state"],
            epic=details.get("epic") or None,
            phase=details.get("phase") or None,
            provider=details.get("provider") or None,
            branch=details.get("branch") or None,
            doing=None,
            pid=None,
            until=None,
            seconds=round(details.get("seconds", 0) + current_runtime),
            since=lease["since"],
            restarts=0,
            cost=costs[key],
            machine=lease["machine"],
        )
        workers.append(status)
    return workers


def _get_lease_reason(lease: Lease) -> str:
    if lease["order"]:
        return f"Its machine has yet to act on the order: {lease['order']}."
    if not lease["is_held"]:
        return "Its lease has expired. Any patrol may take it."
    return str(lease["details"].get("reason", ""))
