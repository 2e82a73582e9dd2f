"""Sends local changes to a tracker. A write is retried only after the item shows that it was not applied."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import cast

from allbeads.errors import AbError
from allbeads.protocols.sources import Item, ItemFields, RefusedError, Source, Tracker, UnavailableError
from allbeads.records import BeadRecord
from allbeads_mirror.engine import comment_sync, field_merge
from allbeads_mirror.engine.field_merge import FieldValues, compute_fingerprint, get_field, intersect_labels
from allbeads_mirror.engine.item_matcher import encode_marker
from allbeads_mirror.engine.pending_changes import find_beads_to_export, find_pending_changes
from allbeads_mirror.engine.session import SyncSession, get_export_label, get_setting
from allbeads_mirror.state import Edge, Link, OutboxEntry

# After this many consecutive failures with an unknown outcome, the tracker is assumed to be down.
_MAX_UNKNOWN_OUTCOMES = 10
_MAX_LISTED_IDS = 10


class Pusher:
    """Pushes the changes for one source."""

    def __init__(self, session: SyncSession, source: Source, tracker: Tracker) -> None:
        self._session = session
        self._source = source
        self._tracker = tracker
        self._dry_run_items: dict[str, Item] = {}
        """The items that a dry run would have created, by bead id."""
        self._unknown_outcome_count = 0
        self._is_aborted = False

    async def push_changes(self) -> None:
        """Create the new items, and then push the edits, which may link to those items."""
        session, source = self._session, self._source
        new_beads = list(find_beads_to_export(session, source))
        with session.host.screen.progress(f"Creating in {source.name}", len(new_beads)) as advance:
            for bead in new_beads:
                if self._is_aborted:
                    break
                with self._report_errors(bead["id"]):
                    await self._export_bead(bead)
                advance()
        await session.commit_writes(source)
        edited_links = [
            link for link in session.get_links(source) if not link.error and find_pending_changes(session, source, link)
        ]
        with session.host.screen.progress(f"Updating {source.name}", len(edited_links)) as advance:
            for link in edited_links:
                if self._is_aborted:
                    break
                with self._report_errors(link.bead_id):
                    await self._push_bead(link)
                session.state.save_links([link])
                advance()
        await session.commit_writes(source)
        if self._is_aborted:
            self._report_unfinished(edited_links)

    def _report_unfinished(self, edited_links: Sequence[Link]) -> None:
        session, source = self._session, self._source
        bead_ids = [bead["id"] for bead in find_beads_to_export(session, source)]
        bead_ids += [link.bead_id for link in edited_links if find_pending_changes(session, source, link)]
        message = f"{len(bead_ids)} bead(s) are unfinished: {', '.join(bead_ids[:_MAX_LISTED_IDS])}"
        if len(bead_ids) > _MAX_LISTED_IDS:
            message += ", …"
        session.report_problem(source, AbError(message, f"`ab {source.kind} status` lists them. Run it again later."))

    @contextmanager
    def _report_errors(self, bead_id: str) -> Iterator[None]:
        """Report an error in the block as a problem of one bead, and abort the push if the tracker is down."""
        try:
            yield
            self._unknown_outcome_count = 0
        except AbError as error:
            self._session.report_problem(self._source, error, bead_id)
            if not isinstance(error, RefusedError):
                self._unknown_outcome_count += 1
            is_unavailable = isinstance(error, UnavailableError)
            self._is_aborted = is_unavailable or self._unknown_outcome_count >= _MAX_UNKNOWN_OUTCOMES

    @contextmanager
    def _record_in_outbox(self, link: Link, entry: OutboxEntry) -> Iterator[None]:
        """Save `entry` before the write in the block, and discard it if the tracker definitely rejects that write."""
        link.outbox = entry
        link.written_at = time.time()
        self._session.state.save_links([link])
        try:
            yield
        except RefusedError:
            link.outbox = None
            self._session.state.save_links([link])
            raise

    async def _export_bead(self, bead: BeadRecord) -> None:
        session = self._session
        buffer = session.get_buffer(self._source)
        key = (buffer.rig.name, bead["id"])
        link = session.state.links.get(key) or session.create_link(self._source, *key)
        marker = encode_marker(bead["id"])
        if link.outbox and (item := await self._find_created_item(link.outbox, marker)):
            field_merge.resolve_outbox(link, item.fields)
            link.needs_fetch = True
        else:
            item = await self._create_item(link, bead, marker)
        session.bind_item(link, item)
        session.state.save_links([link])
        buffer.update_bead(bead, {"external_ref": item.ref}, set(), set())

    async def _find_created_item(self, entry: OutboxEntry, marker: str) -> Item | None:
        """Search for the item of a create request that got no response. None means that it is safe to retry."""
        item = await self._tracker.find(marker, entry.started_at)
        remaining_seconds = entry.started_at + get_setting(self._source, "search_lag_seconds") - time.time()
        if item is None and remaining_seconds > 0:
            message = "The create request got no response, and the tracker does not show the item yet."
            raise RefusedError(message, f"It is created again if it is still missing in {remaining_seconds:.0f} s.")
        return item

    async def _create_item(self, link: Link, bead: BeadRecord, marker: str) -> Item:
        values = field_merge.get_initial_values(bead, self._source.fields)
        fields = cast("ItemFields", {**values, "id": bead["id"]})
        labels: set[str] = set()
        if "labels" in self._source.fields:
            labels = field_merge.get_synced_labels(bead, get_export_label(self._source))
            fields["labels"] = sorted(labels)
        if self._session.dry_run:
            item = Item(f"new {link.bead_id}", f"new {link.bead_id}", "", fields, is_trusted=True)
            self._dry_run_items[link.bead_id] = item
        else:
            with self._record_in_outbox(link, field_merge.build_outbox_entry(values, time.time(), is_creation=True)):
                item = await self._tracker.create(fields, marker)
        _confirm_write(link, values, item)
        link.local.labels = labels
        link.remote.labels = intersect_labels(item.fields.get("labels") or (), labels)
        self._session.report_change(link, "tracker", "created", str(bead.get("title")))
        return item

    async def _push_bead(self, link: Link) -> None:
        session = self._session
        buffer = session.buffers[link.rig]
        bead = buffer.beads[link.bead_id]
        if field_merge.is_stale_copy(link, bead):
            link.needs_fetch = True
            raise RefusedError("The bead is older than when it was last synced, so it was not sent.", "Pull first.")
        item = self._dry_run_items.get(link.bead_id) or await session.fetch_item(link)
        if item is None:
            raise RefusedError(f"{link.ref} {link.error}", "Check the item, then sync with --full.")
        if link.source != self._source.name:  # the item has moved, so its new source pushes to it
            link.needs_fetch = True
            return
        field_merge.resolve_outbox(link, item.fields)
        comment_sync.mark_sent_comments(buffer, bead, link, item)
        changes = find_pending_changes(session, self._source, link)
        if changes is None:
            return
        conflicts = {
            field
            for field in changes.values
            if compute_fingerprint(get_field(item.fields, field)) != link.remote.fingerprints[field]
        }
        if conflicts:
            link.needs_fetch = True
        values = {field: value for field, value in changes.values.items() if field not in conflicts}
        await self._save_diverged_values(link, bead, item, values)
        # The status goes after the other fields and the comments, which a closed item may reject.
        status_values: FieldValues = {"status": values.pop("status")} if "status" in values else {}
        item = await self._update_item(link, item, values, changes.labels)
        await self._push_comments(link, item, changes.comments)
        if status_values.get("status") == "closed" and bead.get("close_reason"):
            status_values["close_reason"] = bead["close_reason"]
        with self._report_errors(link.bead_id):  # an unreachable status must not block the edges
            item = await self._update_item(link, item, status_values, set())
        removed_edges = changes.edges & link.local.edges
        for edge in [*sorted(removed_edges), *sorted(changes.edges - removed_edges)]:
            await self._push_edge(link, item, edge)
        if conflicts:
            message = f"Its {', '.join(sorted(conflicts))} changed in {item.ref} too, and was not sent."
            raise RefusedError(message, f"`ab {self._source.kind} sync` merges the two.")

    async def _save_diverged_values(self, link: Link, bead: BeadRecord, item: Item, values: FieldValues) -> None:
        """Copy to comments any remote value that `values` would overwrite and that the bead never had."""
        fields = sorted(link.diverged_fields & values.keys())
        if not fields:
            return
        if item.is_trusted:
            buffer = self._session.buffers[link.rig]
            for field in fields:
                heading = f"the bead's {field} replaces that of {item.ref}, which was:"
                comment_sync.save_overwritten_value(buffer, bead, heading, get_field(item.fields, field))
        await self._session.commit_writes(self._source)

    async def _update_item(self, link: Link, item: Item, values: FieldValues, changed_labels: set[str]) -> Item:
        """Write `values` and the label changes, advance the baselines, and return the updated item."""
        added = changed_labels - link.local.labels
        removed = changed_labels & link.local.labels
        old_labels = set(item.fields.get("labels") or ())
        to_remove = intersect_labels(old_labels, removed) - intersect_labels(old_labels, added)
        new_labels = (old_labels - to_remove) | (added - intersect_labels(added, old_labels))
        changes = cast("ItemFields", dict(values))
        if new_labels != old_labels:
            changes["labels"] = sorted(new_labels)
        if not self._source.has_workflow and "closed" not in (changes.get("status"), item.fields.get("status")):
            changes.pop("status", None)  # the item stays open, so there is nothing to write or to report
        if changes:
            if not self._session.dry_run:
                with self._record_in_outbox(link, field_merge.build_outbox_entry(values, time.time())):
                    await self._tracker.update(item, changes)
                item = await self._tracker.fetch(item.id, item.ref) or item._replace(fields=item.fields | changes)
            names = (f"status {changes['status']}" if field == "status" else field for field in changes)
            detail = ", ".join(name for name in names if name != "close_reason")
            self._session.report_change(link, "tracker", "pushed", detail)
        _confirm_write(link, values, item)
        link.local.labels ^= changed_labels
        link.remote.labels -= intersect_labels(link.remote.labels, removed)
        link.remote.labels |= intersect_labels(item.fields.get("labels") or (), added)
        return item

    async def _push_comments(self, link: Link, item: Item, comments: dict[str, str]) -> None:
        for marker, text in comments.items():
            if not self._session.dry_run:
                await self._tracker.comment(item, text, marker)
            link.synced_keys.add(marker)
            self._session.report_change(link, "tracker", "comment sent", " ".join(text.split())[:80])

    async def _push_edge(self, link: Link, item: Item, edge: Edge) -> None:
        """Remove `edge` from the tracker if the baseline has it, and otherwise add it."""
        session = self._session
        kind, target = edge
        is_added = edge not in link.local.edges
        target_link = session.find_target_link(link, target)
        if target_link and not target_link.error and is_added != (edge in session.get_remote_edges(link, item)):
            target_item = self._dry_run_items.get(target_link.bead_id)
            target_item = target_item or await self._tracker.fetch(target_link.item_id, target_link.ref)
            if target_item is None:
                raise RefusedError(f"{target_link.ref} can't be seen, so it was not linked.", "Sync with --full.")
            if not session.dry_run:
                link.written_at = time.time()
                await self._tracker.link(item, target_item, kind, present=is_added)
                item = await self._tracker.fetch(item.id, item.ref) or item
            session.report_change(link, "tracker", "linked" if is_added else "unlinked", f"{kind} {target}")
        link.local.edges ^= {edge}
        if edge in session.get_remote_edges(link, item):
            link.remote.edges.add(edge)
        else:
            link.remote.edges.discard(edge)


def _confirm_write(link: Link, values: FieldValues, item: Item) -> None:
    """Clear the outbox, and set the baselines to the `values` that were sent and to what the tracker stored."""
    for field in values.keys() & field_merge.SCALAR_FIELDS:
        link.local.fingerprints[field] = compute_fingerprint(values[field])
        link.remote.fingerprints[field] = compute_fingerprint(get_field(item.fields, field))
        link.diverged_fields.discard(field)
    link.outbox = None
