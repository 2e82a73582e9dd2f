"""Three clones edit at random, and merge with one another in any order."""

import itertools
import random
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from allbeads.testing import bead
from allbeads_storage.jsonl.ids import allocate_child_id
from allbeads_storage.jsonl.reader import JsonlFile
from allbeads_storage.merging.conflict_repair import repair_jsonl
from allbeads_storage.merging.stores import merge
from tests.helpers import make_parent_edge
from tests.merging.helpers import encode_jsonl, get_comment_texts, get_edge_targets, merge_symmetrically, parse_beads


class RandomEditor:
    """Makes random edits. Each bead has a stable `tag`, and each label and edge records the tag that it refers to."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self._clock = itertools.count(1)

    def edit(self, beads):
        beads = dict(beads)
        for _ in range(self.random.randint(1, 4)):
            tick = next(self._clock)
            now = (datetime(2026, 2, 1, tzinfo=UTC) + timedelta(minutes=tick)).isoformat()
            name = self.random.choice(sorted(beads))
            old = beads[name]
            action = self.random.choice(["child", "child", "label", "edge", "notes", "close", "reopen"])
            if action == "child":
                name = allocate_child_id(parent := self.random.choice(["a-x", name]), beads)
                new = bead(name, make_parent_edge(parent), title=f"t{tick}", tag=f"t{tick}", created_at=now)
                new["dependencies"][0]["created_by"] = beads[parent]["tag"]
            elif action == "edge" and (target := self.random.choice(sorted(beads))) not in get_edge_targets(old):
                edge = {
                    "issue_id": name,
                    "depends_on_id": target,
                    "type": "related",
                    "created_by": beads[target]["tag"],
                }
                new = old | {"dependencies": [*old.get("dependencies", ()), edge]}
            elif action == "close":
                new = old | {"status": "closed", "closed_at": now}
            elif action == "reopen":
                new = {key: value for key, value in old.items() if key != "closed_at"} | {"status": "open"}
            elif action == "notes":
                new = old | {"notes": f"{old['tag']}:{tick}"}
            else:
                new = old | {"labels": [*old.get("labels", ()), f"{old['tag']}:{tick}"]}
            beads[name] = new | {"updated_at": now}
        return beads


START = {"a-x": bead("a-x", tag="x"), "a-y": bead("a-y", tag="y")}


def merge_and_check(base, ours, theirs):
    result = merge_symmetrically(base.values(), ours.values(), theirs.values())
    by_tag = {record["tag"]: record for record in result.values()}
    assert len(by_tag) == len(result)
    old_notes = {record.get("notes") for record in base.values()}
    for input_bead in (*ours.values(), *theirs.values()):
        preserved = by_tag[input_bead["tag"]]
        assert set(input_bead.get("labels", ())) <= set(preserved.get("labels", ()))
        assert len(get_edge_targets(input_bead)) <= len(get_edge_targets(preserved))
        if (notes := input_bead.get("notes")) and notes not in old_notes:
            assert notes == preserved["notes"] or any(text.endswith(notes) for text in get_comment_texts(preserved))
    for record in result.values():
        assert all(label.startswith(record["tag"] + ":") for label in record.get("labels", ()))
        assert all(
            result[edge["depends_on_id"]]["tag"] == edge["created_by"] for edge in record.get("dependencies", ())
        )
        assert ("closed_at" in record) == (record["status"] == "closed")
    return result


@pytest.mark.parametrize("seed", range(60))
def test_merge_preserves_edits_and_edge_targets(seed):
    editor = RandomEditor(seed)
    ann, bob, cat = (editor.edit(START) for _ in range(3))
    first = merge_and_check(START, ann, bob)
    assert merge_and_check(bob, first, bob) == first
    # Bob edits again without the merge result, and then Cat's edits are merged.
    second = merge_and_check(bob, editor.edit(first), editor.edit(bob))
    merge_and_check(START, second, cat)
    # Ann's beads reach the others along two paths, each of which may have renumbered them.
    merge_and_check(ann, second, merge_and_check(START, ann, cat))


@pytest.mark.parametrize("seed", range(60))
def test_rebase_follows_renumbered_beads(seed):
    editor = RandomEditor(seed)
    rebased, commit = editor.edit(editor.edit(START)), START
    for _ in range(4):
        parent, commit = commit, editor.edit(commit)
        rebased = merge_and_check(parent, rebased, commit)


UNUSUAL_LINES = st.sampled_from(
    [
        *(b"<<<<<<< a", b"||||||| b", b"=======", b">>>>>>> c", b"", b"{", b"\xff", b'{"_schema":1}'),
        *({"_type": "memory", "key": "k", "value": value} for value in "12"),
        *(bead("a-1", **fields) for fields in ({}, {"labels": "x, y"}, {"comments": ["bare", {"id": []}]})),
        bead("a-1", title="\ud800", closed_at=7, metadata=[1], updated_at="9999-12-31T23:59:59-12:00"),
        bead("a-1", title="Other", metadata={"a": []}, dependencies=["gone-1"], created_at="0001-01-01"),
        {"id": "a-1"},
        {"id": "a-1.1", "dependencies": "a-1", "status": "tombstone"},
    ]
)
UNUSUAL_FILES = st.lists(UNUSUAL_LINES, max_size=8).map(lambda lines: encode_jsonl(bead("a-0"), *lines))


@given(UNUSUAL_FILES, UNUSUAL_FILES, UNUSUAL_FILES)
def test_merge_creates_no_unreadable_lines(base, ours, theirs):
    result = JsonlFile("", merge(base, ours, theirs).data)
    assert {result.lines[index] for index in result.unreadable_lines} <= {b"{\n", b"\xff\n"}


@given(UNUSUAL_FILES)
def test_repair_is_idempotent(data):
    repaired = repair_jsonl("f", data).data
    result = JsonlFile("", repaired)
    assert not (result.conflict_marker_lines or result.superseded_lines)
    assert repair_jsonl("f", repaired).data == repaired
    assert "a-0" in parse_beads(repaired)
