"""The conformance suite for sync sources."""

from collections.abc import Awaitable, Callable
from typing import Any, cast

import trio

from allbeads.protocols.sources import Item, ItemFields, Source, Tracker

_FIELDS: dict[str, Any] = {
    "title": 'Fix the "café" 😀',
    "description": "Plain words.",
    "status": "open",
    "priority": 1,
    "issue_type": "task",
    "labels": ["one"],
}
_MARKER, _OTHER_MARKER = "0123456789abcdef" * 2, "fedcba9876543210" * 2


def run_with_tracker[Result](source: Source, work: Callable[[Tracker], Awaitable[Result]]) -> Result:
    """Call `work` with a new connection to `source`, and return its result."""

    async def connect_and_run() -> Result:
        async with source.connect() as tracker:
            return await work(tracker)

    return trio.run(connect_and_run)


def _create_item(source: Source, marker: str = _MARKER) -> Item:
    fields = cast("ItemFields", {name: _FIELDS[name] for name in source.fields} | {"id": f"{source.rig}-{marker[:3]}"})
    return run_with_tracker(source, lambda tracker: tracker.create(fields, marker))


def _fetch_item(source: Source, item: Item) -> Item:
    fetched = run_with_tracker(source, lambda tracker: tracker.fetch(item.id, item.ref))
    assert fetched
    return fetched


def _list_changes(source: Source, cursor: str | None) -> tuple[dict[str, Item], str | None]:
    async def read_pages(tracker: Tracker) -> tuple[dict[str, Item], str | None]:
        pages = [page async for page in tracker.pages(cursor)]
        return {item.id: item for page in pages for item in page.items}, pages[-1].cursor if pages else cursor

    return run_with_tracker(source, read_pages)


class SourceConformance:
    """Requires the fixture `source`, whose tracker the tests may write to, such as a fake server on loopback."""

    def test_source_attributes_are_valid(self, source: Source) -> None:
        assert source.kind and source.name and source.site and source.rig
        assert "title" in source.fields and set(source.fields) <= set(_FIELDS)
        assert not source.owns("elsewhere:1") and not source.owns("")

    def test_created_item_is_listed_and_fetched(self, source: Source) -> None:
        item = _create_item(source)
        assert source.owns(item.ref)
        for retrieved in (_list_changes(source, None)[0][item.id], _fetch_item(source, item)):
            assert (retrieved.ref, retrieved.fields["title"]) == (item.ref, _FIELDS["title"])
            assert set(retrieved.fields) >= set(source.fields)

    def test_item_found_by_marker(self, source: Source) -> None:
        item = _create_item(source)
        fetched = run_with_tracker(source, lambda tracker: tracker.find(_MARKER, 0))
        assert fetched and (fetched.id, fetched.marker) == (item.id, _MARKER)
        assert run_with_tracker(source, lambda tracker: tracker.find(_OTHER_MARKER, 0)) is None

    def test_partial_update_listed_after_cursor(self, source: Source) -> None:
        item = _fetch_item(source, _create_item(source))
        cursor = _list_changes(source, None)[1]
        run_with_tracker(source, lambda tracker: tracker.update(item, {"title": "Another title"}))
        assert _list_changes(source, cursor)[0][item.id].fields == item.fields | {"title": "Another title"}

    def test_item_can_be_closed(self, source: Source) -> None:
        if "status" in source.fields:
            item = _fetch_item(source, _create_item(source))
            run_with_tracker(source, lambda tracker: tracker.update(item, {"status": "closed", "close_reason": "Done"}))
            assert _fetch_item(source, item).fields["status"] == "closed"

    def test_comment_carries_marker(self, source: Source) -> None:
        item = _fetch_item(source, _create_item(source))
        run_with_tracker(source, lambda tracker: tracker.comment(item, "A remark", _OTHER_MARKER))
        # A source that does not support comments returns none.
        assert [remark.marker for remark in _fetch_item(source, item).remarks] in ([_OTHER_MARKER], [])

    def test_unsigned_webhook_rejected(self, source: Source) -> None:
        assert source.delivery_id({}, b"{}") is None
