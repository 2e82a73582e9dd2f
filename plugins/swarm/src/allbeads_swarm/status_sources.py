"""The status sources through which the views show workers and the runs of mail senders."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.status import (
    RevisionReader,
    Sender,
    SenderRuns,
    SenderSource,
    StatusSource,
    WorkerAssignment,
    WorkerSource,
)
lazy from allbeads_boss.api import get_plans_signature
lazy from allbeads_swarm.dashboard.sender_runs import find_sender_runs
lazy from allbeads_swarm.operations.status import list_workers
lazy from allbeads_swarm.workers.registry import WorkerRegistry


def _list_assignments(host: Host) -> list[WorkerAssignment]:
    return [
        WorkerAssignment(worker["context"], worker["rig"], worker["id"], worker["provider"])
        for worker in list_workers(host)
    ]


@contextmanager
def _open_revision_reader(host: Host) -> Iterator[RevisionReader]:
    with WorkerRegistry(host) as registry:
        yield lambda contexts: (registry.data_version, get_plans_signature(host, contexts))


def _find_sender_runs(host: Host, senders: Collection[Sender]) -> SenderRuns:
    return find_sender_runs(host, senders)  # The indirection defers the import of the optional views and Textual.


@hookimpl
def ab_status_sources(host: Host) -> list[StatusSource]:
    """Register the sources."""
    return [
        WorkerSource("swarm-workers", partial(_list_assignments, host), partial(_open_revision_reader, host)),
        SenderSource("swarm-senders", partial(_find_sender_runs, host)),
    ]
