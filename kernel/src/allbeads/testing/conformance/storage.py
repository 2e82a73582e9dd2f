"""The conformance suite for stores."""

import json

import pytest

from allbeads.errors import AbError, HeldError
from allbeads.files import get_stat_signature
from allbeads.protocols.storage import Snapshot, Store
from allbeads.protocols.writing import Author, Change
from allbeads.records import BeadRecord

_ANN, _BOB = Author("ann", is_chosen=True), Author("bob", is_chosen=True)


def _read_snapshot(store: Store) -> Snapshot:
    if store.export and not store.export.is_current():
        store.export.update(lambda: None)
    return store.read()


def _read_records(store: Store) -> dict[str, BeadRecord]:
    snapshot = _read_snapshot(store)
    assert not snapshot.problems
    return {bead.id: json.loads(snapshot.data[slice(*bead.span)]) for bead in snapshot.beads}


def _create_bead(store: Store, title: str = "A bead") -> str:
    with store.writing(_ANN) as writer:
        return str(writer.create({"title": title, "priority": 1, "issue_type": "task"}, None, [])["id"])


class StoreConformance:
    """Requires the fixture `store`, an initialized `Store` that the tests may write to."""

    def test_created_bead_is_readable_and_changes_watched_path(self, store: Store) -> None:
        _read_snapshot(store)
        before = get_stat_signature(store.watched())
        bead_id = _create_bead(store, 'A "café" 😀')
        assert _read_records(store)[bead_id]["title"] == 'A "café" 😀'
        assert get_stat_signature(store.watched()) != before

    def test_update_changes_only_named_fields(self, store: Store) -> None:
        first, second = _create_bead(store, "First"), _create_bead(store, "Second")
        before = _read_records(store)
        with store.writing(_ANN) as writer:
            writer.update(first, Change({"priority": 3}, add_labels=["x"]))
        after = _read_records(store)
        assert [after[first][name] for name in ("title", "priority", "labels")] == ["First", 3, ["x"]]
        assert after[second] == before[second]

    def test_claim_is_exclusive(self, store: Store) -> None:
        bead_id = _create_bead(store)
        with store.writing(_ANN) as writer:
            writer.update(bead_id, Change(claim="once"))
        with pytest.raises(HeldError), store.writing(_BOB) as writer:
            writer.update(bead_id, Change(claim="once"))
        assert _read_records(store)[bead_id]["assignee"] == "ann"

    def test_stale_change_rejected(self, store: Store) -> None:
        bead_id = _create_bead(store, "Now")
        with pytest.raises(AbError), store.writing(_ANN) as writer:
            writer.update(bead_id, Change({"title": "Next"}, expected={"title": "Earlier"}))
        assert _read_records(store)[bead_id]["title"] == "Now"

    def test_external_edge_added_and_removed(self, store: Store) -> None:
        bead_id, target = _create_bead(store), "external:web:web-1"

        def list_edges() -> list[tuple[str, str]]:
            return [
                (edge.depends_on_id, edge.type) for bead in _read_snapshot(store).beads for edge in bead.dependencies
            ]

        with store.writing(_ANN) as writer:
            writer.add_edge(bead_id, target, "blocks")
        assert (target, "blocks") in list_edges()
        with store.writing(_ANN) as writer:
            writer.remove_edge(bead_id, target)
        assert (target, "blocks") not in list_edges()

    def test_comment_and_deletion_persist(self, store: Store) -> None:
        bead_id = _create_bead(store)
        with store.writing(_ANN) as writer:
            writer.comment(bead_id, "Two\nlines")
        assert [comment["text"] for comment in store.comments(_read_records(store)[bead_id])] == ["Two\nlines"]
        with store.writing(_ANN) as writer:
            writer.delete(bead_id, "A mistake")
        assert bead_id not in _read_records(store)
