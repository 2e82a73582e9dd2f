"""Selection of the store that a change belongs in, and write access to it."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import NamedTuple

from allbeads.errors import AbError, UsageError
from allbeads.files import file_lock, private_folder
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_federation.graph import NO_RIGS_MESSAGE, Graph, ask
from allbeads_federation.index.schema import RIG_SHIFT
from allbeads_federation.private_edges import PrivateEdge
from allbeads_federation.registry.fleet import Fleet
from allbeads_federation.stores import open_store
lazy from allbeads.author import resolve_author
lazy from allbeads.protocols.writing import Author, Writer
lazy from allbeads.records import BeadRecord, FederatedBeadRecord
lazy from allbeads_federation.queries.bead_loader import drop_null_fields, federate_record

_LOCK_TIMEOUT = 120
_MAX_LISTED_RIGS = 10


class Caller(NamedTuple):
    """The author of a change, and the scope in which its REFs are resolved."""

    actor: str | None = None
    context: str | None = None
    rig: str | None = None


class BeadLocation(NamedTuple):
    """A bead's rig and exact id. Unlike a key, it stays valid after the query."""

    rig: Rig
    id: str

    @classmethod
    def from_key(cls, graph: Graph, key: int) -> BeadLocation:
        """Return the location of a bead in a visible rig."""
        return cls(graph.rigs_by_number[key >> RIG_SHIFT], graph.get_bead_id(key))

    def is_source_of(self, edge: PrivateEdge) -> bool:
        """Return whether `edge` starts at this bead."""
        return (edge.context, edge.rig, edge.id) == (self.rig.context, self.rig.name, self.id)


def locate_bead(host: Host, ref: str, caller: Caller) -> BeadLocation:
    """Resolve an id or URI within the caller's scope."""
    return ask(
        host, lambda graph: BeadLocation.from_key(graph, graph.resolve_ref(ref)), context=caller.context, rig=caller.rig
    )


def select_target_rig(host: Host, caller: Caller) -> Rig:
    """Return the caller's rig, or else the current directory's, or else the only one. Raise UsageError otherwise."""
    fleet = Fleet(host)
    rigs = fleet.select_rigs(caller.context, caller.rig)
    if caller.rig is None and fleet.current_rig in rigs:
        return fleet.current_rig
    # Inside some other repository, even the only rig is unlikely to be the intended one.
    if len(rigs) == 1 and (caller.rig or not (fleet.current_rig or fleet.unregistered_repository)):
        return rigs[0]
    if not rigs:
        raise UsageError("There is no rig to write to.", NO_RIGS_MESSAGE)
    names = [fleet.get_unique_name(rig) for rig in rigs[:_MAX_LISTED_RIGS]]
    if len(rigs) > _MAX_LISTED_RIGS:
        names.append("…")
    raise UsageError("Say which rig this is for.", f"Run it inside one, or add --rig with one of: {', '.join(names)}.")


@contextmanager
def open_writer(host: Host, rig: Rig, caller: Caller) -> Iterator[tuple[Writer, Author]]:
    """Lock the rig's store, and yield its writer and the resolved author."""
    author = resolve_author(host, rig, caller.actor)
    store = open_store(host, rig)
    with store.writing(author) as writer:
        yield writer, author
    # Index a file at once, so that the next read is warm. A database export is too slow to make speculatively.
    if store.export is None:
        with suppress(AbError, OSError):  # the write succeeded, and must not be reported as failed
            ask(host, lambda graph: None, rig=rig.full_name)


def build_write_result(host: Host, rig: Rig, record: BeadRecord) -> FederatedBeadRecord:
    """Convert a record that a writer returned to the form that queries return."""
    return federate_record(Fleet(host), rig, drop_null_fields(record))


def lock_across_stores(host: Host, lock_name: str) -> AbstractContextManager[None]:
    """Return a per-user lock, for a change whose preconditions span several stores."""
    return file_lock(os.path.join(private_folder(host.paths.state), f"{lock_name}.lock"), timeout=_LOCK_TIMEOUT)
