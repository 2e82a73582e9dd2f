"""Coordinates this machine's workers with other machines through leases. It has no effect in an unshared context."""

import time
from collections.abc import Collection, Hashable, Iterable, Mapping
from contextlib import ExitStack, suppress
from typing import NamedTuple, Self

from allbeads.host import Host
from allbeads.model import Rig
from allbeads_postmaster.api import (
    LEASE_FREE,
    LEASE_LANDED,
    LEASE_STARTING,
    RESUME_ORDER,
    KeyValueTransaction,
    Lease,
    LeaseLostError,
    acknowledge_lease_order,
    acquire_lease,
    find_lease,
    find_lease_conflict,
    is_context_shared,
    is_swarm_paused,
    list_leases,
    report_lease_state,
)
from allbeads_relay.api import SharedStoreClient, SharedStoreUnavailableError, list_landed_commits
from allbeads_swarm.costs.replication import sync_charges
from allbeads_swarm.workers.model import (
    AWAITING_HUMAN_STATES,
    LIVE_STATES,
    RESTARTABLE_STATES,
    STATE_LANDED,
    STATE_QUEUED,
    STATE_TAKEN,
    BeadKey,
    Worker,
)
from allbeads_swarm.workers.registry import WorkerRegistry
lazy from allbeads.records import FederatedBeadRecord
lazy from allbeads_federation.api import get_bead

QUEUED_HINT = "A patrol starts it once it can."

_UNSTARTED_STATES = (LEASE_STARTING, *RESTARTABLE_STATES)
_MAX_DETAIL_LENGTH = 500
_RENEWAL_FRACTION = 2 / 3
"""A lease is renewed when less than this fraction of its duration remains."""


class ContextSnapshot(NamedTuple):
    """The shared state of one context at one time."""

    leases: Mapping[str, Lease] = frozendict()
    """The unfinished leases, by `RIG/ID`."""
    is_paused: bool = False
    error: str = ""
    """Why the shared store could not be read."""
    server_time: float = 0


class ClusterCoordinator:
    """A client for the shared stores. Its queries use the snapshots of the last `refresh_snapshots`."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.snapshots: dict[str, ContextSnapshot] = {}
        self.unavailable_since: float | None = None
        self._clients: dict[tuple[str, str], SharedStoreClient] = {}
        self._exit_stack = ExitStack()
        self._finished_lease_conflicts: dict[Hashable, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._clients.clear()
        self._exit_stack.close()

    def refresh_snapshots(self, rigs: Iterable[Rig], *, sync_costs: bool = False) -> None:
        """Read the shared contexts of `rigs`. With `sync_costs`, also synchronize their charges."""
        self.snapshots = {}
        for context in dict.fromkeys(rig.context for rig in rigs):
            if client := self._get_client(context):
                try:
                    if sync_costs:
                        sync_charges(self.host, client)
                    self.snapshots[context] = client.run_read_transaction(_read_snapshot)
                except SharedStoreUnavailableError as error:
                    self.snapshots[context] = ContextSnapshot(error=f"{error.message} {error.hint}".strip())
        if not any(snapshot.error for snapshot in self.snapshots.values()):
            self.unavailable_since = None
        elif self.unavailable_since is None:
            self.unavailable_since = time.time()

    def compute_signature(self) -> object:
        """Return a value that changes when a patrol may have to act on the snapshots."""
        return [
            (
                bool(snapshot.error),
                snapshot.is_paused,
                [self._get_lease_signature(context, lease) for lease in snapshot.leases.values()],
            )
            for context, snapshot in self.snapshots.items()
        ]

    def get_lease(self, key: BeadKey) -> Lease | None:
        """Return the bead's unfinished lease."""
        snapshot = self.snapshots.get(key[0])
        return snapshot.leases.get(get_lease_name(key)) if snapshot else None

    def get_former_actors(self) -> dict[BeadKey, list[str]]:
        """For each leased bead that this machine may take, return the assignees whose claims no longer count."""
        return {
            get_lease_key(context, lease): lease["actors"]
            for context, snapshot in self.snapshots.items()
            for lease in snapshot.leases.values()
            if not lease["is_held"] or (self._is_local(context, lease) and lease["state"] in _UNSTARTED_STATES)
        }

    def get_context_hold_reason(self, context: str) -> str:
        """Return why no worker may start in the context, or an empty string."""
        snapshot = self.snapshots.get(context, ContextSnapshot())
        if snapshot.error:
            return f"The machines' shared ledger is out of reach. {snapshot.error}"
        return f"The context {context} is paused. Run `ab swarm resume`." if snapshot.is_paused else ""

    def get_bead_hold_reason(self, key: BeadKey, bead: FederatedBeadRecord) -> str:
        """Return why this machine may not take the bead's lease, or an empty string."""
        snapshot = self.snapshots.get(key[0])
        if snapshot is None or snapshot.error or (client := self._get_client(key[0])) is None:
            return ""
        machine = client.lease_holder.machine
        if lease := self.get_lease(key):
            return find_lease_conflict(lease, machine)
        # Conflicts are cached, because a stale clone would query the server for many landed beads in every round.
        cache_key = (key, bead.get("updated_at"), bead.get("comment_count"))
        if not self._finished_lease_conflicts.get(cache_key):
            with suppress(SharedStoreUnavailableError):
                lease = client.run_read_transaction(find_lease, get_lease_name(key))
                conflict = find_lease_conflict(lease, machine, list_landed_commits(bead))
                self._finished_lease_conflicts[cache_key] = conflict
        return self._finished_lease_conflicts.get(cache_key, "")

    def reserve_lease(self, registry: WorkerRegistry, worker: Worker) -> bool:
        """Take the lease for a worker that is about to start. On failure, record why and return False."""
        if (client := self._get_client(worker.context)) is None:
            return True
        name = get_lease_name(worker.key)
        try:
            lease = client.run_read_transaction(find_lease, name)
            landed_commits = []
            if lease and lease["state"] == LEASE_LANDED:
                landed_commits = list_landed_commits(get_bead(self.host, worker.id, rig=worker.rig_full_name))
            client.run_write_transaction(
                acquire_lease, name, client.lease_holder, worker.title, landed_commits, LEASE_STARTING
            )
        except LeaseLostError as error:
            _record_lost_lease(registry, worker, error.message)
            return False
        except SharedStoreUnavailableError as error:
            registry.transition_worker(worker, STATE_QUEUED, error.message, QUEUED_HINT)
            return False
        return True

    def publish_state(self, registry: WorkerRegistry, worker: Worker) -> None:
        """Write the state of a worker that has no process to its lease. A restartable worker's lease can expire."""
        if worker.state in (*LIVE_STATES, STATE_LANDED, STATE_TAKEN) or not worker.launch:
            return
        if (client := self._get_client(worker.context)) is None:
            return
        with suppress(SharedStoreUnavailableError, LeaseLostError):  # A patrol's next round tries again.
            lease = client.run_write_transaction(
                report_lease_state,
                get_lease_name(worker.key),
                client.lease_holder,
                worker.title,
                worker.state,
                worker.state not in RESTARTABLE_STATES,
                {
                    "reason": worker.reason[:_MAX_DETAIL_LENGTH],
                    "hint": worker.hint[:_MAX_DETAIL_LENGTH],
                    "epic": worker.epic,
                    "seconds": worker.seconds,
                },
            )
            if not self._is_local(worker.context, lease):
                machine = lease["machine"] or "that is free first"
                _record_lost_lease(registry, worker, f"It went to the machine {machine}.")

    def sync_workers(self, registry: WorkerRegistry, rigs: Collection[Rig]) -> None:
        """Apply other machines' orders to the local workers that have no process, and publish changed states."""
        if not self.snapshots:
            return
        for worker in registry.list_workers(rigs):
            snapshot = self.snapshots.get(worker.context)
            if snapshot and not snapshot.error and worker.state not in LIVE_STATES:
                self._sync_worker(registry, worker)

    def _sync_worker(self, registry: WorkerRegistry, worker: Worker) -> None:
        lease = self.get_lease(worker.key)
        if lease is None or not self._is_local(worker.context, lease):
            self.publish_state(registry, worker)
        elif lease["state"] == LEASE_FREE or (lease["is_at_work"] and worker.state not in RESTARTABLE_STATES):
            return
        elif order := lease["order"]:
            self.publish_state(registry, self._apply_order(registry, worker, order))
        elif not lease["is_at_work"] and self._is_outdated(lease, worker):
            self.publish_state(registry, worker)

    def _apply_order(self, registry: WorkerRegistry, worker: Worker, order: str) -> Worker:
        updated = None
        if order == RESUME_ORDER:
            updated = registry.transition_worker(worker, STATE_QUEUED, deaths=0)
        elif worker.state not in AWAITING_HUMAN_STATES:
            updated = registry.transition_worker(worker, order, "It was halted from another machine.")
        if client := self._get_client(worker.context):
            with suppress(SharedStoreUnavailableError):
                client.run_write_transaction(acknowledge_lease_order, get_lease_name(worker.key), order)
        return updated or worker

    def _get_client(self, context: str) -> SharedStoreClient | None:
        """Return None for an unshared context. A change of the relevant settings gives a new client."""
        if not is_context_shared(self.host, context):
            return None
        settings = self.host.settings
        cache_key = (context, repr((settings.contexts[context].settings["mail"], settings.values["relay"])))
        if cache_key not in self._clients:
            self._clients[cache_key] = self._exit_stack.enter_context(SharedStoreClient(self.host, context))
        return self._clients[cache_key]

    def _get_lease_signature(self, context: str, lease: Lease) -> object:
        is_renewed_by_patrol = self._is_local(context, lease) and lease["state"] in RESTARTABLE_STATES
        is_renewal_due = is_renewed_by_patrol and self._is_renewal_due(context, lease)
        return lease["name"], lease["is_held"], lease["order"], is_renewal_due

    def _is_local(self, context: str, lease: Lease) -> bool:
        client = self._get_client(context)
        return client is not None and lease["machine"] == client.lease_holder.machine

    def _is_renewal_due(self, context: str, lease: Lease) -> bool:
        lease_seconds: float = self.host.settings.values["relay"]["lease_seconds"]
        remaining_seconds = lease["until"] - self.snapshots[context].server_time
        return not lease["lasting"] and remaining_seconds < lease_seconds * _RENEWAL_FRACTION

    def _is_outdated(self, lease: Lease, worker: Worker) -> bool:
        return (
            lease["state"] != worker.state
            or lease["details"].get("reason") != worker.reason[:_MAX_DETAIL_LENGTH]
            or self._is_renewal_due(worker.context, lease)
        )


def get_lease_name(key: BeadKey) -> str:
    """Return the `RIG/ID` that names a bead's lease within its context."""
    _, rig_name, bead_id = key
    return f"{rig_name}/{bead_id}"


def get_lease_key(context: str, lease: Lease) -> BeadKey:
    """Return the key of the bead that `lease` is for."""
    rig_name, _, bead_id = lease["name"].partition("/")
    return context, rig_name, bead_id


def _read_snapshot(transaction: KeyValueTransaction) -> ContextSnapshot:
    leases = {lease["name"]: lease for lease in list_leases(transaction)}
    return ContextSnapshot(leases, is_swarm_paused(transaction), server_time=transaction.now)


def _record_lost_lease(registry: WorkerRegistry, worker: Worker, reason: str) -> None:
    if worker.launch:
        registry.transition_worker(worker, STATE_TAKEN, reason)
    else:
        registry.remove_worker(worker)
