"""Runs the steps of one context's sync in order."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import trio

from allbeads.errors import AbError, HeldError, TimedOutError, convert_os_error
from allbeads.files import file_lock
from allbeads.host import Host
from allbeads.model import Context
from allbeads.protocols.sources import Item, Source
from allbeads_mirror.engine import field_merge
from allbeads_mirror.engine.item_matcher import ItemMatcher, LinkedItem
from allbeads_mirror.engine.puller import Puller
from allbeads_mirror.engine.pusher import Pusher
from allbeads_mirror.engine.session import SyncOptions, SyncSession, get_setting
from allbeads_mirror.state import ensure_state_directory, open_state


class _Listing(NamedTuple):
    """The items that a source reported as changed, by id, and the cursor that follows them."""

    items: dict[str, Item]
    cursor: str | None
    is_full_scan: bool


async def sync_context(
    host: Host, context: Context, sources: Sequence[Source], options: Mapping[str, SyncOptions], *, lock_timeout: float
) -> SyncSession:
    """Sync the sources that `options` names, and return the finished session. A failure affects only its source.

    Raises:
        HeldError: Another sync of the context did not finish within `lock_timeout` seconds.
    """
    dry_run = any(source_options.dry_run for source_options in options.values())
    with ExitStack() as stack:
        lock = file_lock(ensure_state_directory(host, context.name), lock_timeout, trio.from_thread.check_cancelled)
        try:
            await trio.to_thread.run_sync(stack.enter_context, lock)
        except TimedOutError:
            raise HeldError(f"Another sync of `{context.name}` is running.", "Try again once it is done.") from None
        state = stack.enter_context(open_state(host, context.name, in_memory=dry_run))
        session = SyncSession(host, context, sources, state, dry_run=dry_run)
        async with session.connections:
            await _SyncPipeline(session, options).run_steps()
    return session


class _SyncPipeline:
    """Applies each step to all sources before the next step starts."""

    def __init__(self, session: SyncSession, options: Mapping[str, SyncOptions]) -> None:
        self._session = session
        self._options = options
        self._active_sources = [session.sources[name] for name in options]

    async def run_steps(self) -> None:
        """Read everything before the first write, so a failed page changes nothing and both ends of a move are seen."""
        session = self._session
        listings = {}
        linked_items = {}
        for source in self._active_sources:
            with self._isolate_failure(source):
                listings[source.name] = await self._list_items(source)
        for source in self._active_sources:
            with self._isolate_failure(source):
                await trio.to_thread.run_sync(session.load_stores, source)
                session.relink_renamed_rig(source)
        matcher = ItemMatcher(session, {name: listing.items for name, listing in listings.items()})
        for source in self._active_sources:
            with self._isolate_failure(source):
                listing = listings[source.name]
                linked_items[source.name] = await matcher.match_items(
                    source, listing.items, is_full_scan=listing.is_full_scan
                )
        for source in self._active_sources:
            with self._isolate_failure(source):
                await trio.to_thread.run_sync(session.load_stores, source)  # an item may have moved from another rig
                if self._options[source.name].pull:
                    await Puller(session, source).pull_items(linked_items[source.name])
                else:
                    self._prepare_baselines(source, linked_items[source.name])
        for source in self._active_sources:
            with self._isolate_failure(source):
                if self._options[source.name].push:
                    await self._push_changes(source)
        for name in self._options:
            self._save_progress(session.sources[name], listings.get(name))

    @contextmanager
    def _isolate_failure(self, source: Source) -> Iterator[None]:
        """Report an error in the block, and exclude `source` from the remaining steps."""
        try:
            yield
        except (AbError, OSError) as error:
            self._session.report_problem(source, convert_os_error(error) if isinstance(error, OSError) else error)
            # Build a new list, because the caller is iterating over the current one.
            self._active_sources = [other for other in self._active_sources if other is not source]

    async def _list_items(self, source: Source) -> _Listing:
        session = self._session
        session.get_rig(source)  # raise a config error before the first request
        progress = session.state.get_progress(source.name)
        is_scan_overdue = time.time() - progress.scanned_at > get_setting(source, "full_scan_hours") * 3600
        is_full_scan = self._options[source.name].full or is_scan_overdue or progress.cursor is None
        items = {}
        cursor = progress.cursor
        tracker = await session.connect_tracker(source)
        with session.host.screen.progress(f"Reading {source.name}", 0) as advance:
            async for page in tracker.pages(None if is_full_scan else cursor):
                cursor = page.cursor
                for item in page.items:
                    items[item.id] = item
                    advance()
        return _Listing(items, cursor, is_full_scan)

    def _prepare_baselines(self, source: Source, linked_items: list[LinkedItem]) -> None:
        """Update the links for a push without a pull, and drop those of items that were never imported."""
        session = self._session
        for link, item in linked_items:
            if bead := session.get_bead(link):
                field_merge.resolve_outbox(link, item.fields)
                field_merge.initialize_baselines(link, bead, item.fields, source.fields)
                session.state.save_links([link])
            elif not link.local.fingerprints:
                session.delete_link(link)

    async def _push_changes(self, source: Source) -> None:
        rig = self._session.get_rig(source)
        if rig.trust == "untrusted":
            raise AbError(f"{rig.full_name} is not trusted, so nothing was sent.", f"Run `ab rig trust {rig.name}`.")
        await Pusher(self._session, source, await self._session.connect_tracker(source)).push_changes()

    def _save_progress(self, source: Source, listing: _Listing | None) -> None:
        session = self._session
        options = self._options[source.name]
        progress = session.state.get_progress(source.name)
        progress.problems = [problem for problem in session.problems if problem["source"] == source.name]
        is_pulled = options.pull and source in self._active_sources and not session.failed_beads
        # A full scan counts despite a rejected push, or else one such push would make every sync a full scan.
        if listing and is_pulled and (listing.is_full_scan or not progress.problems):
            progress.cursor = listing.cursor
            progress.synced_at = time.time()
            if listing.is_full_scan:
                progress.scanned_at = progress.synced_at
        if listing and options.pull and options.push:
            progress.has_user_synced = True
        session.state.save_progress(source.name)
