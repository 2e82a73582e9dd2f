import codecs
import json

import pytest

from allbeads.errors import StoreError
from allbeads.testing import bead
from allbeads_storage.merging.stores import merge
from tests.helpers import make_parent_edge
from tests.merging.helpers import (
    encode_jsonl,
    format_time,
    get_comment_texts,
    get_edge_targets,
    make_comment,
    merge_symmetrically,
    parse_beads,
)


def merge_changes(base, older, newer):
    """Merge two changes to one bead. Each argument is a dict of fields."""
    start = bead("a-1", **base)
    sides = [[start | {"updated_at": format_time(minute)} | change] for minute, change in ((1, older), (2, newer))]
    return merge_symmetrically([start], *sides)["a-1"]


def test_changes_to_different_fields_combined():
    result = merge_changes({"x_custom": [1], "content_hash": "f"}, {"title": "New", "notes": "n"}, {"priority": 0})
    assert (result["title"], result["notes"], result["priority"], result["x_custom"]) == ("New", "n", 0, [1])
    assert result["updated_at"] == "2026-01-01T10:02:01Z"
    assert not {"comments", "content_hash"} & result.keys()


def test_newer_value_wins_and_losing_text_becomes_comment():
    result = merge_changes({}, {"description": "one\ntwo", "priority": 1}, {"description": "three", "priority": 3})
    assert (result["description"], result["priority"]) == ("three", 3)
    assert get_comment_texts(result) == ["A merge replaced this description:\n\none\ntwo"]


def test_timestamps_compared_as_instants():
    result = merge_changes({}, {"title": "Later", "updated_at": "2026-01-01T03:00:00.5-08:00"}, {"title": "Earlier"})
    assert (result["title"], result["updated_at"]) == ("Later", "2026-01-01T11:00:02Z")


def test_tie_resolved_symmetrically():
    result = merge_changes({}, {"title": "A", "updated_at": format_time(2)}, {"title": "B"})
    assert {result["title"], get_comment_texts(result)[0][-1]} == {"A", "B"}


def test_equivalent_spelling_is_not_a_change():
    equivalent_fields = {"priority": "P2", "status": "Open", "description": "", "assignee": None, "title": "New"}
    result = merge_changes(
        {}, {"priority": 1, "status": "blocked", "description": "d", "assignee": "ann"}, equivalent_fields
    )
    assert [result[key] for key in equivalent_fields] == [1, "blocked", "d", "ann", "New"]


def test_sets_merge_additions_and_removals():
    def make_set_fields(*names):
        edges = bead("a-1", *(f"external:web:{name}" for name in names))["dependencies"]
        return {"labels": list(names), "dependencies": edges, "comments": [make_comment(name) for name in names]}

    result = merge_changes(
        make_set_fields("a", "b", "c"), make_set_fields("b", "c", "d"), make_set_fields("a", "c", "e")
    )
    assert result["labels"] == get_comment_texts(result) == ["c", "d", "e"]
    assert get_edge_targets(result) == {f"external:web:{name}" for name in "cde"}


def test_colliding_comment_ids_renumbered():
    result = merge_changes(
        {"comment_count": 0}, {"comments": [make_comment("x", id=7)]}, {"comments": [make_comment("y", 2, id=7)]}
    )
    assert [(comment["id"], comment["text"]) for comment in result["comments"]] == [(7, "x"), (8, "y")]
    assert result["comment_count"] == 2


def test_metadata_merged_by_key():
    result = merge_changes(
        {"metadata": {"a": 1, "b": 1}}, {"metadata": {"a": 2, "c": 1}}, {"metadata": {"a": 3, "b": 1}}
    )
    assert result["metadata"] == {"a": 3, "c": 1}
    assert get_comment_texts(result)[0].endswith('{"a": 2}')


CLOSED = {"status": "closed", "closed_at": format_time(1), "close_reason": "done"}
CLAIMED = {"status": "in_progress", "assignee": "ann"}
DELETED = {"status": "tombstone", "deleted_at": format_time(1)}


@pytest.mark.parametrize(
    ("base", "older", "newer", "expected"),
    [
        ({}, CLOSED, {"title": "New"}, CLOSED),
        ({}, CLOSED, CLAIMED, CLAIMED),
        ({}, CLAIMED, CLOSED, CLOSED),
        ({}, CLAIMED, CLAIMED | {"assignee": "bob"}, CLAIMED | {"assignee": "bob"}),
        ({}, CLAIMED, {"assignee": "bob"}, CLAIMED),
        (CLAIMED, CLOSED, {"assignee": "bob"}, CLOSED | {"assignee": "bob"}),
        (CLOSED, dict.fromkeys(CLOSED), {"close_reason": "really"}, {}),
        ({}, DELETED, CLAIMED, DELETED),
    ],
)
def test_status_fields_merged_together(base, older, newer, expected):
    result = merge_changes(base, older, newer)
    assert {key: result[key] for key in (*CLOSED, *CLAIMED, *DELETED) if key in result} == expected


def test_tombstone_keeps_concurrent_edits():
    assert merge_changes({}, DELETED, {"notes": "found it"})["notes"] == "found it"


def test_removed_line_restored_only_if_changed():
    base = [bead("a-1"), bead("a-2")]
    assert merge_symmetrically(base, [bead("a-3")], [bead("a-1"), bead("a-2", title="New")]).keys() == {"a-2", "a-3"}


def test_empty_side_deletes_nothing():
    assert merge_symmetrically([bead("a-1")], [], [bead("a-1"), bead("a-2")]).keys() == {"a-1", "a-2"}


def make_child(number, title, minute, *edges, **fields):
    created = {"title": title, "created_at": format_time(minute), "updated_at": format_time(minute)}
    return bead(f"a-x.{number}", make_parent_edge("a-x"), *edges, **created | fields)


@pytest.mark.parametrize("minute", [1, 2])
def test_colliding_child_ids_preserve_edges(minute):
    epic = bead("a-x")
    ours = [epic, make_child(1, "Ann's", 1), bead("a-ann", "a-x.1")]
    theirs = [epic, make_child(1, "Bob's", minute), bead("a-bob", "a-x.1"), bead("a-x.1.1", make_parent_edge("a-x.1"))]
    result = merge_symmetrically([epic], ours, theirs)
    assert [result[f"a-x.{number}"]["title"] for number in (1, 2)] == ["Ann's", "Bob's"]
    assert [get_edge_targets(result[bead_id]) for bead_id in ("a-ann", "a-bob", "a-x.2.1")] == [
        {"a-x.1"},
        {"a-x.2"},
        {"a-x.2"},
    ]
    assert all(edge["issue_id"] == name for name, record in result.items() for edge in record.get("dependencies", ()))
    assert get_comment_texts(result["a-x.2"])[0].startswith("Renumbered from a-x.1")


@pytest.mark.parametrize(("name", "other"), [("a-7", "a-8"), ("a-k3z", "a-k3z..")])
def test_counter_and_hash_id_collisions(name, other):
    result = merge_symmetrically(
        [], [bead(name, title="A", created_at=format_time(1))], [bead(name, title="B", created_at=format_time(2))]
    )
    assert result.pop(name)["title"] == "A"
    assert [(len(new_id), new_id.startswith(other.rstrip("."))) for new_id in result] == [(len(other), True)]


def test_same_bead_on_both_sides_not_duplicated():
    assert merge_symmetrically(
        [], [make_child(1, "Same", 1)], [make_child(1, "Same", 1, priority=0, updated_at=format_time(5))]
    ).keys() == {"a-x.1"}


def test_unchanged_lines_preserved_exactly():
    unusual = b'{ "ID" : "a-5", "title": "caf\\u00e9 \\u003c", "priority": "P1" }'
    preserved = [unusual, b"not json \xff", b"", b'{"_type": "memory", "key": "k", "value": "v"}', b'{"_schema": 1}']
    theirs_new = b'{"id":  "a-9", "title": "spaced"}'

    def encode_with_bom_and_crlf(*lines):
        return codecs.BOM_UTF8 + encode_jsonl(*lines).replace(b"\n", b"\r\n")

    changed = bead("a-1", title="New")
    ours = encode_with_bom_and_crlf(bead("a-1"), *preserved, bead("a-6"))[:-2]
    result = merge(
        encode_jsonl(bead("a-1"), *preserved), ours, encode_jsonl(changed, *preserved, theirs_new, b"{broken")
    )
    assert result.data == encode_with_bom_and_crlf(changed, *preserved, bead("a-6"), theirs_new, b"{broken")


def test_sorted_file_stays_sorted():
    base = [bead("a-b"), bead("a-m")]
    result = merge(
        encode_jsonl(*base),
        encode_jsonl(*base, bead("a-x")),
        encode_jsonl(bead("a-a"), *base, bead("a-n"), bead("a-z")),
    )
    assert list(parse_beads(result.data)) == ["a-a", "a-b", "a-m", "a-n", "a-x", "a-z"]


def test_memories_merged_by_key_without_loss():
    def encode_memories(**values):
        return encode_jsonl(*({"_type": "memory", "key": key, "value": value} for key, value in values.items()))

    result = merge(
        encode_memories(a="0", b="0", c="0"), encode_memories(a="1", c="0", d="1"), encode_memories(a="2", b="0", c="2")
    )
    memories = {memory["key"][:2]: memory["value"] for memory in map(json.loads, result.data.splitlines())}
    assert memories == {"a": "2", "a-": "1", "c": "2", "d": "1"}


@pytest.mark.parametrize("theirs", [b"version https://git-lfs\n", encode_jsonl(bead("a-1")).decode().encode("utf-16")])
def test_unreadable_side_is_error(theirs):
    with pytest.raises(StoreError, match="THEIRS"):
        merge(encode_jsonl(bead("a-1")), encode_jsonl(bead("a-1"), bead("a-2")), theirs)
