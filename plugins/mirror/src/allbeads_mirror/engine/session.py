"""The state that all steps of one sync share."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, Literal, NamedTuple

import trio

from allbeads.errors import AbError, ConfigError
from allbeads.host import Host
from allbeads.model import PARENT_CHILD, Context, Ref, Rig
from allbeads.protocols.sources import Item, Source, Tracker
from allbeads.records import BeadRecord
from allbeads_federation.api import Fleet
from allbeads_mirror.engine.field_merge import get_updated_at
from allbeads_mirror.engine.write_buffer import BeadWriteBuffer, get_edges
from allbeads_mirror.results import SyncChange, SyncProblem
from allbeads_mirror.settings import MirrorTable
from allbeads_mirror.state import BeadKey, Edge, Link, SyncState

_NOT_VISIBLE = "can't be seen: it was deleted, or moved to where the token has no access. The bead is kept."


class SyncOptions(NamedTuple):
    """What to do for one source."""

    pull: bool = True
    push: bool = True
    dry_run: bool = False
    full: bool = False


def get_setting(source: Source, key: str) -> Any:
    """Return a `MirrorTable` setting of `source`, or its default if the source's table lacks it."""
    return source.settings.get(key, MirrorTable.model_fields[key].default)


def get_export_label(source: Source) -> str:
    """Return the label that marks a bead for export to `source`."""
    return get_setting(source, "export_label") or f"export:{source.kind}"


class SyncSession:
    """The links, beads, connections and results of one context's sync.

    `sources` includes those that are not being synced, since an item can move to any of them.
    """

    def __init__(
        self, host: Host, context: Context, sources: Sequence[Source], state: SyncState, *, dry_run: bool
    ) -> None:
        self.host = host
        self.context = context
        self.sources = {source.name: source for source in sources}
        self.state = state
        self.dry_run = dry_run
        self.changes: list[SyncChange] = []
        self.problems: list[SyncProblem] = []
        self.buffers: dict[str, BeadWriteBuffer] = {}
        """By rig name."""
        self.connections = AsyncExitStack()
        self.failed_beads: set[BeadKey] = set()
        """The beads whose store rejected a write. The rest of the sync skips them."""
        self.links_by_item = {(link.site, link.item_id): link for link in state.links.values() if link.item_id}
        self._trackers: dict[str, Tracker] = {}
        self._rigs = {rig.name.lower(): rig for rig in Fleet(host).in_context(context.name)}

    def get_rig(self, source: Source) -> Rig:
        """Return the rig of `source`, or raise ConfigError if the context has no such rig."""
        if source.rig.lower() not in self._rigs:
            message = f"{source.name} is mirrored in `{source.rig}`, which is not a rig of `{self.context.name}`."
            raise ConfigError(message, "Correct `rig`, or add it with `ab rig add`.")
        return self._rigs[source.rig.lower()]

    def get_buffer(self, source: Source) -> BeadWriteBuffer:
        """Return the buffer of the source's own rig. Call `load_stores` first."""
        return self.buffers[self.get_rig(source).name]

    def load_stores(self, source: Source) -> None:
        """Read each store that has beads of `source` and is not loaded yet."""
        rig_names = {self.get_rig(source).name, *(link.rig for link in self.get_links(source))}
        for name in sorted(rig_names - self.buffers.keys()):
            if rig := self._rigs.get(name.lower()):
                self.buffers[name] = BeadWriteBuffer(self.host, rig)

    def relink_renamed_rig(self, source: Source) -> None:
        """Move the links whose rig no longer exists to the source's rig, if their beads are there."""
        buffer = self.get_buffer(source)
        orphans = [link for link in self.get_links(source) if link.rig not in self.buffers]
        moved = [
            link
            for link in orphans
            if link.bead_id in buffer.beads and (buffer.rig.name, link.bead_id) not in self.state.links
        ]
        for link in moved:
            self.state.delete_link(link)
            link.rig = buffer.rig.name
            link.needs_fetch = True
            self.state.links[link.key] = link
        self.state.save_links(moved)
        if orphan_count := len(orphans) - len(moved):
            self.host.screen.warn(f"{orphan_count} item(s) of {source.name} are linked to beads in a removed rig.")

    async def connect_tracker(self, source: Source) -> Tracker:
        """Return the connection to `source`, opening it on first use."""
        if source.name not in self._trackers:
            self._trackers[source.name] = await self.connections.enter_async_context(source.connect())
        return self._trackers[source.name]

    def get_links(self, source: Source) -> list[Link]:
        """Return the links whose items are in `source`."""
        return [link for link in self.state.links.values() if link.source == source.name]

    def get_bead(self, link: Link) -> BeadRecord | None:
        """Return the bead of `link`, or None if it does not exist or its store is not loaded."""
        return self.buffers[link.rig].beads.get(link.bead_id) if link.rig in self.buffers else None

    def create_link(self, source: Source, rig: str, bead_id: str) -> Link:
        """Add a link that has no item yet, without saving it."""
        link = Link(rig, bead_id, source.name, source.site)
        self.state.links[link.key] = link
        return link

    def bind_item(self, link: Link, item: Item) -> None:
        """Point `link` at `item`, whose id, ref or source may have changed."""
        self.links_by_item.pop((link.site, link.item_id), None)
        if not link.former_ref and link.ref != item.ref:
            link.former_ref = link.ref
        link.item_id = item.id
        link.ref = item.ref
        link.error = ""
        link.created_at = item.created_at or link.created_at
        self.links_by_item[link.site, item.id] = link
        if item.home is not None and item.home in self.sources:
            link.source = item.home

    def delete_link(self, link: Link) -> None:
        """Remove `link`, leaving its bead and its item as they are."""
        self.links_by_item.pop((link.site, link.item_id), None)
        self.state.delete_link(link)

    async def fetch_item(self, link: Link) -> Item | None:
        """Fetch the item of `link`, following any move. If it is unavailable, set `link.error` and return None."""
        tracker = await self.connect_tracker(self.sources[link.source])
        item = await tracker.fetch(link.item_id, link.ref)
        if item is None:
            link.error = _NOT_VISIBLE
        elif (other := self.links_by_item.get((link.site, item.id), link)) is not link:
            link.error = f"is also the item of {other.bead_id}, which is the bead that is synced."
        else:
            self.bind_item(link, item)
            return item
        link.needs_fetch = False
        self.state.save_links([link])
        return None

    def find_target_link(self, link: Link, target: str) -> Link | None:
        """Return the link of the bead that an edge of `link` points at, if its item is on the same site."""
        ref = Ref.parse(target)
        other = self.state.links.get((ref.rig or link.rig, ref.id))
        return other if other and other.item_id and other.site == link.site else None

    def get_local_edges(self, link: Link, bead: BeadRecord) -> set[Edge]:
        """Return the edges of `bead` that the tracker can represent."""
        return {
            (kind, target)
            for kind, target in get_edges(bead)
            if kind in ("blocks", PARENT_CHILD) and self.find_target_link(link, target)
        }

    def get_remote_edges(self, link: Link, item: Item) -> set[Edge]:
        """Return the parent and the blockers of `item` as edges, omitting those that have no bead."""
        relations = [(PARENT_CHILD, item.parent or ""), *(("blocks", blocker_id) for blocker_id in item.blocked_by)]
        return {
            (kind, Ref("" if other.rig == link.rig else other.rig, other.bead_id).stored_form)
            for kind, item_id in relations
            if (other := self.links_by_item.get((link.site, item_id)))
        }

    async def commit_writes(self, source: Source, links: Sequence[Link] = ()) -> None:
        """Flush all buffers, and then save `links`. A bead whose write failed keeps its previous baselines."""
        for rig, buffer in self.buffers.items():
            failures = await trio.to_thread.run_sync(partial(buffer.flush, dry_run=self.dry_run))
            for bead_id, error in failures.items():
                self.report_problem(source, AbError(error.message, "The next sync tries again."), bead_id)
                self.failed_beads.add((rig, bead_id))
        written_links = [link for link in links if link.key not in self.failed_beads]
        for link in written_links:
            bead = self.get_bead(link)
            link.bead_updated_at = get_updated_at(bead) if bead else 0
        self.state.save_links(written_links)

    def report_change(self, link: Link, side: Literal["beads", "tracker"], action: str, detail: str) -> None:
        """Add a write to the result."""
        self.changes.append(
            {
                "context": self.context.name,
                "rig": link.rig,
                "source": link.source,
                "side": side,
                "action": action,
                "id": link.bead_id,
                "detail": detail,
            }
        )

    def report_problem(self, source: Source, error: AbError, bead_id: str = "") -> None:
        """Add an error to the result. Without `bead_id`, it concerns the whole source."""
        self.problems.append(
            {
                "context": self.context.name,
                "rig": source.rig,
                "source": source.name,
                "id": bead_id,
                "code": error.code,
                "message": f"{bead_id}: {error.message}" if bead_id else error.message,
                "hint": error.hint,
            }
        )
