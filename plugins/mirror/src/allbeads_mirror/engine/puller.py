"""Applies a tracker's changes to the beads."""

import os
import re
import time
from contextlib import suppress
from typing import cast

import trio

from allbeads.errors import AbError
from allbeads.files import private_folder
from allbeads.model import PARENT_CHILD
from allbeads.protocols.sources import Attachment, Item, Source
from allbeads.records import BeadRecord
from allbeads_mirror.engine import comment_sync, field_merge
from allbeads_mirror.engine.comment_sync import WorkerMessage
from allbeads_mirror.engine.field_merge import CONFLICT_LABEL, NEEDS_APPROVAL_LABEL, TEXT_FIELDS, intersect_labels
from allbeads_mirror.engine.item_matcher import LinkedItem
from allbeads_mirror.engine.session import SyncSession, get_export_label, get_setting
from allbeads_mirror.engine.write_buffer import get_edges
from allbeads_mirror.state import Baseline, BeadKey, Link, ensure_state_directory


class Puller:
    """Pulls the items of one source."""

    def __init__(self, session: SyncSession, source: Source) -> None:
        self._session = session
        self._source = source
        self._worker_messages: list[WorkerMessage] = []
        self._imported_beads: set[BeadKey] = set()

    async def pull_items(self, linked_items: list[LinkedItem]) -> None:
        """Merge each item into its bead.

        The stores are written before the baselines, so a crash between the two only repeats the merge.
        """
        session = self._session
        linked_items = [
            LinkedItem(link, item)
            for link, item in linked_items
            if link.rig in session.buffers and link.bead_id not in session.buffers[link.rig].unavailable_ids
        ]
        for link, item in linked_items:
            if session.get_bead(link) is None:
                self._import_item(link, item)
        session.state.save_links(link for link, _ in linked_items if link.key in self._imported_beads)
        # Remove edges first, or an obsolete edge could make a new one look like a cycle.
        for link, item in linked_items:
            self._remove_edges(link, session.buffers[link.rig].beads[link.bead_id], item)
        for link, item in linked_items:
            bead = session.buffers[link.rig].beads[link.bead_id]
            link.needs_fetch = False
            link.former_ref = ""
            self._pull_fields(link, bead, item)
            self._add_edges(link, bead, item)
            self._pull_comments(link, bead, item)
            if item.is_trusted:
                await self._pull_attachments(link, bead, item)
        if self._worker_messages and not session.dry_run:
            await trio.to_thread.run_sync(comment_sync.send_worker_messages, session.host, self._worker_messages)
        await session.commit_writes(self._source, [link for link, _ in linked_items])

    def _import_item(self, link: Link, item: Item) -> None:
        """Create the bead as open, since bd creates no other status. The merge then sets the real one."""
        remote_values = field_merge.get_initial_values(item.fields, self._source.fields)
        local_values = {field: field_merge.sanitize_value(field, value) for field, value in remote_values.items()}
        labels = field_merge.get_synced_labels(item.fields, get_export_label(self._source))
        link.local = Baseline(field_merge.compute_fingerprints(local_values), labels)
        link.remote = Baseline(field_merge.compute_fingerprints(remote_values), set(labels))
        link.outbox = None
        link.synced_keys = set()
        link.diverged_fields = set()
        link.bead_updated_at = 0
        values = {
            "id": link.bead_id,
            "priority": 2,
            "issue_type": "task",
            **local_values,
            "external_ref": item.ref,
            "created_at": item.created_at or time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            "labels": sorted(labels) if item.is_trusted else [*sorted(labels), NEEDS_APPROVAL_LABEL],
        }
        bead = {field: value for field, value in values.items() if field != "status" and value not in ("", [])}
        self._session.buffers[link.rig].add_bead(cast("BeadRecord", bead))
        self._session.report_change(link, "beads", "imported", f"{item.ref} {local_values.get('title', '')}")
        self._imported_beads.add(link.key)

    def _report_update(self, link: Link, action: str, detail: str) -> None:
        """Report a change, unless it is part of an import, which has been reported as a whole."""
        if link.key not in self._imported_beads:
            self._session.report_change(link, "beads", action, detail)

    def _pull_fields(self, link: Link, bead: BeadRecord, item: Item) -> None:
        buffer = self._session.buffers[link.rig]
        fields = self._source.fields
        field_merge.resolve_outbox(link, item.fields)
        field_merge.initialize_baselines(link, bead, item.fields, fields)
        is_stale_bead = field_merge.is_stale_copy(link, bead)
        updates, overwritten = field_merge.merge_fields(link, bead, item.fields, fields, is_stale_bead=is_stale_bead)
        if is_stale_bead:
            # With empty baselines, what the old copy lacks is pulled again instead of being pushed as a removal.
            link.local = Baseline(link.local.fingerprints)
            link.remote = Baseline(link.remote.fingerprints)
        if link.key in self._imported_beads:
            link.superseded = {}
        add_labels, remove_labels = self._merge_labels(link, bead, item)
        is_reopened = "status" in updates and bead.get("status") == "closed"
        if not item.is_trusted and (is_reopened or any(field in updates for field in TEXT_FIELDS)):
            add_labels.add(NEEDS_APPROVAL_LABEL)
        if bead.get("external_ref") != item.ref:
            updates["external_ref"] = item.ref
        if overwritten.get("status") == "closed" and bead.get("close_reason"):
            overwritten["status"] = f"closed: {bead['close_reason']}"
        for field, value in overwritten.items():
            # The comment's key is derived from this heading, so rewording it would duplicate existing comments.
            heading = f"{item.ref} has another {field}, which wins. The bead had:"
            comment_sync.save_overwritten_value(buffer, bead, heading, value)
            self._report_update(link, "conflict", field)
            add_labels.add(CONFLICT_LABEL)
        changed_fields = [*updates, "labels"] if add_labels or remove_labels else list(updates)
        if changed_fields:
            self._report_update(link, "pulled", ", ".join(changed_fields))
            if updates.get("status") == "closed":
                updates["close_reason"] = item.fields.get("close_reason") or f"Closed in {item.ref}"
            buffer.update_bead(bead, updates, add_labels, remove_labels)

    def _merge_labels(self, link: Link, bead: BeadRecord, item: Item) -> tuple[set[str], set[str]]:
        """Advance the label baselines, and return the labels to add to the bead and those to remove."""
        if "labels" not in self._source.fields:
            return set(), set()
        export_label = get_export_label(self._source)
        local_labels = field_merge.get_synced_labels(bead, export_label)
        remote_labels = field_merge.get_synced_labels(item.fields, export_label)
        added = remote_labels - link.remote.labels
        removed = link.remote.labels - remote_labels
        to_add = added - intersect_labels(added, local_labels)
        to_remove = intersect_labels(local_labels, removed) - intersect_labels(local_labels, remote_labels)
        baseline = link.local.labels
        baseline -= intersect_labels(baseline, removed) - intersect_labels(baseline, remote_labels)
        baseline |= to_add | intersect_labels(local_labels, added)
        link.remote.labels = remote_labels
        return to_add, to_remove

    def _remove_edges(self, link: Link, bead: BeadRecord, item: Item) -> None:
        local_edges = self._session.get_local_edges(link, bead)
        remote_edges = self._session.get_remote_edges(link, item)
        removed = link.remote.edges - remote_edges
        has_new_parent = any(kind == PARENT_CHILD for kind, _ in remote_edges - link.remote.edges)
        if has_new_parent:
            removed |= {(kind, target) for kind, target in local_edges - remote_edges if kind == PARENT_CHILD}
        for kind, target in sorted(local_edges & removed):
            self._session.buffers[link.rig].remove_edge(bead, target)
            self._report_update(link, "edge removed", f"{kind} {target}")
        link.local.edges -= removed

    def _add_edges(self, link: Link, bead: BeadRecord, item: Item) -> None:
        buffer = self._session.buffers[link.rig]
        local_edges = self._session.get_local_edges(link, bead)
        remote_edges = self._session.get_remote_edges(link, item)
        added = remote_edges - link.remote.edges
        link.local.edges |= local_edges & added
        for kind, target in sorted(added - local_edges):
            # bd allows one edge between two beads, and no cycle.
            has_edge = any(existing_target == target for _, existing_target in get_edges(bead))
            if has_edge or buffer.would_create_cycle(link.bead_id, target):
                remote_edges.remove((kind, target))  # left out of the baseline, so that each scan retries it
                cause = "it would duplicate an edge or create a cycle"
                self._session.host.screen.warn(f"Skipped the edge {link.bead_id} -> {target} from {item.ref}: {cause}.")
                continue
            buffer.add_edge(bead, kind, target)
            link.local.edges.add((kind, target))
            self._report_update(link, "edge added", f"{kind} {target}")
        link.remote.edges = remote_edges

    def _pull_comments(self, link: Link, bead: BeadRecord, item: Item) -> None:
        buffer = self._session.buffers[link.rig]
        comment_sync.mark_sent_comments(buffer, bead, link, item)
        new_remarks = {
            key: remark for key, remark in comment_sync.iter_remote_comments(item) if key not in link.synced_keys
        }
        if not new_remarks:
            return
        existing_keys = comment_sync.load_tagged_keys(buffer, bead)
        for key, remark in new_remarks.items():
            link.synced_keys.add(key)
            if key in existing_keys:
                continue
            text = comment_sync.format_remote_comment(remark, item)
            comment_sync.add_tagged_comment(buffer, bead, text, key)
            self._report_update(link, "comment taken", f"by {remark.author}")
            if remark.is_trusted and comment_sync.has_worker(bead):
                subject = f"A comment on {item.ref}"
                self._worker_messages.append(WorkerMessage(buffer.rig, link.bead_id, key, subject, text))

    async def _pull_attachments(self, link: Link, bead: BeadRecord, item: Item) -> None:
        session = self._session
        buffer = session.buffers[link.rig]
        for attachment in item.attachments:
            key = field_merge.compute_digest("attachment", attachment.id)
            if key in link.synced_keys or attachment.size > get_setting(self._source, "max_attachment_mb") * 2**20:
                continue
            path = self._get_attachment_path(link, attachment)
            try:
                if not session.dry_run:
                    await self._download_attachment(attachment, path)
            except AbError as error:
                session.report_problem(self._source, error, link.bead_id)
                continue
            link.synced_keys.add(key)
            display_path = session.host.paths.shorten(path)
            session.report_change(link, "beads", "downloaded", display_path)
            if key not in comment_sync.load_tagged_keys(buffer, bead):
                comment_sync.add_tagged_comment(buffer, bead, f"An attachment of {item.ref} is at {display_path}", key)

    def _get_attachment_path(self, link: Link, attachment: Attachment) -> str:
        """Return a path in the mirror's state directory, so that no attachment ends up in a checkout."""
        state_directory = ensure_state_directory(self._session.host, self._session.context.name)
        filename = f"{field_merge.compute_digest(attachment.id)[:8]}-{_sanitize_filename(attachment.name)}"
        return os.path.join(state_directory, "attachments", link.rig, _sanitize_filename(link.bead_id), filename)

    async def _download_attachment(self, attachment: Attachment, path: str) -> None:
        tracker = await self._session.connect_tracker(self._source)
        temporary_path = os.path.join(private_folder(os.path.dirname(path)), ".draft")
        try:
            await tracker.download(attachment, temporary_path)
            os.replace(temporary_path, path)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(temporary_path)


def _sanitize_filename(name: str) -> str:
    """Reduce an untrusted name to a single path component."""
    return re.sub(r"[^\w.-]", "_", name).encode()[-150:].decode(errors="ignore").lstrip(".-") or "file"
