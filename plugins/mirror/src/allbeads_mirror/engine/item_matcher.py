"""Matches each item with its bead: by id, by `external_ref`, by marker, or by following a transfer."""

import re
import string
import time
from collections.abc import Mapping
from hashlib import sha256
from itertools import count
from typing import NamedTuple

from allbeads.protocols.sources import Item, Source
from allbeads_mirror.engine.field_merge import TEXT_FIELDS, compute_fingerprint, get_field
from allbeads_mirror.engine.session import SyncSession
from allbeads_mirror.state import BeadKey, Link

_MAX_LISTING_LAG = 600  # seconds
_MAX_TRANSFER_CANDIDATES = 20
_BASE36_DIGITS = string.digits + string.ascii_lowercase


class LinkedItem(NamedTuple):
    """An item and its link."""

    link: Link
    item: Item


def encode_marker(bead_id: str) -> str:
    """Return the marker for a bead's item. A teammate who lacks the bead decodes it, and imports under the same id."""
    return "ab" + bead_id.encode().hex()


def _decode_marker(item: Item) -> str | None:
    if not (item.is_trusted and item.marker and item.marker.startswith("ab")):
        return None
    try:
        bead_id = bytes.fromhex(item.marker.removeprefix("ab")).decode()
    except ValueError:
        return None
    return bead_id if re.fullmatch(r"\w[\w.-]{0,99}", bead_id) else None


class ItemMatcher:
    """Matches the items of one sync. `listings` holds each source's listed items by id, under the source's name."""

    def __init__(self, session: SyncSession, listings: Mapping[str, Mapping[str, Item]]) -> None:
        self._session = session
        self._listed_ids = {(session.sources[name].site, item_id) for name in listings for item_id in listings[name]}
        self._listed_refs = {item.ref for items in listings.values() for item in items.values()}
        self._fetched_items: dict[BeadKey, Item | None] = {}
        self._unlinked_beads_by_ref: dict[str, BeadKey] = {}
        self._transfer_candidates: dict[tuple[str, str], list[Link]] = {}
        """The links of unlisted items, by site and by creation time or the fingerprint of a text field."""
        self._index_links()
        self._index_unlinked_beads()

    async def match_items(self, source: Source, items: Mapping[str, Item], *, is_full_scan: bool) -> list[LinkedItem]:
        """Return `items`, and any unlisted items that need a fetch, with their links. New items get new links."""
        session = self._session
        rig = session.get_rig(source).name
        matches: dict[str, LinkedItem] = {}
        refs = {item.ref for item in items.values()}
        for link in session.get_links(source):
            is_open = link.remote.fingerprints.get("status") != "closed"
            needs_fetch = link.needs_fetch or (link.outbox and link.item_id) or (is_full_scan and is_open)
            is_listed = (link.site, link.item_id) in self._listed_ids or link.ref in refs
            if needs_fetch and link.ref and not is_listed and (item := await self._fetch_once(link)):
                matches[item.id] = LinkedItem(link, item)
        for item in items.values():
            item_link = session.links_by_item.get((source.site, item.id)) or await self._find_link(source, rig, item)
            if item_link and self._may_be_stale(item_link, item):
                if current_item := await self._fetch_once(item_link):
                    matches[current_item.id] = LinkedItem(item_link, current_item)
                continue
            if item_link is None and item.is_selected:
                item_link = self._create_import_link(source, rig, item)
            if item_link:
                item_link.source = source.name
                session.bind_item(item_link, item)
                matches.setdefault(item.id, LinkedItem(item_link, item))
        return list(matches.values())

    def _index_links(self) -> None:
        session = self._session
        for link in list(session.state.links.values()):
            if not link.ref or link.source not in session.sources:
                continue
            bead = session.get_bead(link)
            bead_ref = bead.get("external_ref") if bead else None
            if bead_ref and bead_ref not in (link.ref, link.former_ref):
                session.delete_link(link)  # the user pointed the bead at another item
            elif (link.site, link.item_id) not in self._listed_ids:
                for value in (link.created_at, *(link.remote.fingerprints.get(field, "") for field in TEXT_FIELDS)):
                    self._transfer_candidates.setdefault((link.site, value), []).append(link)

    def _index_unlinked_beads(self) -> None:
        """Find the beads that have an `external_ref` but no known item, and schedule a fetch for the unlisted ones."""
        session = self._session
        for rig, buffer in session.buffers.items():
            for bead_id, bead in buffer.beads.items():
                if bead.get("external_ref") and not self._has_item((rig, bead_id)):
                    self._unlinked_beads_by_ref.setdefault(bead["external_ref"], (rig, bead_id))
        for ref, key in self._unlinked_beads_by_ref.items():
            if ref in self._listed_refs or key in session.state.links:
                continue
            if owner := next((source for source in session.sources.values() if source.owns(ref)), None):
                link = session.create_link(owner, *key)
                link.ref = ref
                link.needs_fetch = True

    def _has_item(self, key: BeadKey) -> bool:
        link = self._session.state.links.get(key)
        return bool(link and link.item_id)

    async def _fetch_once(self, link: Link) -> Item | None:
        if link.key not in self._fetched_items:
            self._fetched_items[link.key] = await self._session.fetch_item(link)
        return self._fetched_items[link.key]

    def _may_be_stale(self, link: Link, item: Item) -> bool:
        """Return whether the listing may lag behind a recent push, which it would then appear to undo."""
        if not link.item_id or time.time() - link.written_at > _MAX_LISTING_LAG:
            return False
        baseline = link.remote
        return (
            any(
                compute_fingerprint(get_field(item.fields, field)) != fingerprint
                for field, fingerprint in baseline.fingerprints.items()
            )
            or not baseline.labels <= set(item.fields.get("labels") or ())
            or not baseline.edges <= self._session.get_remote_edges(link, item)
        )

    async def _find_link(self, source: Source, rig: str, item: Item) -> Link | None:
        """Return the link of the existing bead for an item whose id is unknown."""
        links = self._session.state.links
        key = self._unlinked_beads_by_ref.pop(item.ref, None)
        if key and not self._has_item(key):
            return links.get(key) or self._session.create_link(source, *key)
        marked_link = links.get((rig, _decode_marker(item) or ""))
        if marked_link and not marked_link.ref:
            return marked_link
        # A transfer changes the id, and only the old URL redirects to the new one, so fetch the similar items.
        text_fingerprints = (compute_fingerprint(get_field(item.fields, field)) for field in TEXT_FIELDS)
        for value in filter(None, (item.created_at, *text_fingerprints)):
            for link in self._transfer_candidates.get((source.site, value), ())[:_MAX_TRANSFER_CANDIDATES]:
                if (moved_item := await self._fetch_once(link)) and moved_item.id == item.id:
                    return link
        return None

    def _create_import_link(self, source: Source, rig: str, item: Item) -> Link | None:
        """Choose the bead id for a new item and return its link, or return None if that bead was deleted."""
        buffer = self._session.buffers[rig]
        links = self._session.state.links

        def get_bead_ref(bead_id: str) -> str | None:
            return buffer.beads[bead_id].get("external_ref") if bead_id in buffer.beads else None

        bead_id = _decode_marker(item)
        if not bead_id or (rig, bead_id) in links or get_bead_ref(bead_id):
            candidates = (_derive_bead_id(buffer.id_prefix, source.site, item.id, attempt) for attempt in count())
            bead_id = next(
                candidate
                for candidate in candidates
                if (rig, candidate) not in links and get_bead_ref(candidate) not in self._listed_refs
            )
        return None if bead_id in buffer.unavailable_ids else self._session.create_link(source, rig, bead_id)


def _derive_bead_id(prefix: str, site: str, item_id: str, attempt: int) -> str:
    """Return a deterministic id, so that a git merge unifies the beads that teammates import for one item."""
    number = int.from_bytes(sha256(f"{site}|{item_id}|{attempt}".encode()).digest())
    return f"{prefix}-" + "".join(_BASE36_DIGITS[number // 36**index % 36] for index in range(8))
