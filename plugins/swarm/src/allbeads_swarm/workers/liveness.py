"""Liveness of workers and patrols. Each holds a lock while it runs, because a PID alone may have been reused."""

import os
import time
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from allbeads.files import compute_short_hash, is_file_locked
from allbeads.host import Host
from allbeads_swarm.workers.model import STATE_RUNNING, STATE_STARTING, BeadKey, PatrolRecord, Worker
from allbeads_swarm.workers.registry import WorkerRegistry
lazy from allbeads.daemons import terminate_processes

START_TIMEOUT = 15
"""The seconds within which a launched process must take its lock."""


class LockHolder(NamedTuple):
    """A process and its liveness lock."""

    lock_path: str
    pid: int


def get_liveness_lock_path(host: Host, owner: BeadKey | str) -> str:
    """Return the lock of `owner`, which is a worker's key or a patrol's scope."""
    return os.path.join(host.paths.state, "swarm", "alive", compute_short_hash(repr(owner)))


def has_died(host: Host, worker: Worker) -> bool:
    """Return whether the worker is recorded as live, but has no process."""
    if worker.state == STATE_STARTING:
        return time.time() - worker.since > START_TIMEOUT
    return worker.state == STATE_RUNNING and not is_file_locked(get_liveness_lock_path(host, worker.key))


def get_live_patrols(host: Host, registry: WorkerRegistry) -> dict[str, PatrolRecord]:
    """Return the records of the running patrols, by scope."""
    return {
        scope: record
        for scope, record in registry.get_patrol_records().items()
        if is_file_locked(get_liveness_lock_path(host, scope))
    }


def get_patrolled_rig_names(host: Host, registry: WorkerRegistry) -> set[str]:
    """Return the full names of the rigs that a running patrol covers."""
    return {name for record in get_live_patrols(host, registry).values() for name in record["rigs"]}


def terminate_lock_holders(holders: Iterable[LockHolder], *, force: bool = False) -> None:
    """Send SIGTERM and later SIGKILL to the processes that still hold their locks. `force` skips SIGTERM."""
    terminate_processes([(pid, partial(is_file_locked, lock_path)) for lock_path, pid in holders], force=force)
