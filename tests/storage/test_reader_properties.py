"""Seeded properties of the JSONL reader."""

import json
from datetime import UTC, timedelta, timezone

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from allbeads.errors import StoreError
from allbeads.testing import bead
from allbeads_storage.jsonl.fast_decoder import decode_canonical_line
from allbeads_storage.jsonl.reader import JsonlFile
from allbeads_storage.jsonl.records import Bead, decode_record, parse_line

names = st.text(min_size=1, max_size=5)
zones = st.sampled_from([UTC, timezone(timedelta(hours=-8)), timezone(timedelta(minutes=330))])
timestamps = st.datetimes(timezones=zones).map(lambda value: value.isoformat())
edges = st.fixed_dictionaries(
    {"issue_id": names, "depends_on_id": names, "type": st.sampled_from(["blocks", "parent-child", "waits-for"])},
    optional={"metadata": st.text(max_size=5), "created_at": timestamps},
)
canonical_beads = st.fixed_dictionaries(
    {"id": names},
    optional={
        **dict.fromkeys(["title", "assignee", "description"], st.text(max_size=10)),
        **dict.fromkeys(["created_at", "updated_at", "defer_until"], timestamps),
        **dict.fromkeys(["pinned", "ephemeral"], st.booleans()),
        "status": st.sampled_from(["open", "closed", "tombstone"]),
        "issue_type": st.sampled_from(["task", "epic"]),
        "priority": st.integers(0, 4),
        "labels": st.lists(st.text(max_size=5), max_size=2),
        "dependencies": st.lists(edges, max_size=2),
        "comments": st.lists(st.fixed_dictionaries({"id": st.integers() | names, "text": names}), max_size=2),
    },
)
KEYS = [*Bead.__struct_encode_fields__, "_type", "wisp", "comments", "metadata", "key", "depends_on_id", "type", "own"]
strings = st.sampled_from(["", " Open", "a-1", "memory", "P1", "2026-01-01", "\ud800"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | strings,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=2),
    max_leaves=4,
)
unusual_lines = st.dictionaries(st.sampled_from(KEYS), values, max_size=2).map(
    lambda fields: json.dumps(bead("a-1") | fields).encode()
)


@st.composite
def damaged_lines(draw):
    line = json.dumps(bead("a-1", "a-2", notes="Some text")).encode()
    start = draw(st.integers(0, len(line)))
    return line[:start] + draw(st.binary(max_size=3)) + line[start + draw(st.integers(0, 3)) :]


def get_indexed_fields(decoded):
    fields = {name: getattr(decoded, name) for name in Bead.__struct_fields__ if name != "span"}
    links = [(edge.depends_on_id, edge.type, edge.metadata) for edge in decoded.dependencies]
    return fields | {"labels": list(decoded.labels), "dependencies": links}


@given(canonical_beads, st.booleans())
def test_normalization_preserves_canonical_line(record, escaped):
    line = json.dumps(record, ensure_ascii=escaped).encode()
    slow, normalized = decode_record(parse_line(line))
    assert get_indexed_fields(decode_canonical_line(line)) == get_indexed_fields(slow)
    assert json.loads(normalized) == record


@settings(max_examples=400)
@given(unusual_lines | damaged_lines())
def test_fast_and_slow_decoders_agree(line):
    try:
        fast = decode_canonical_line(line)
    except msgspec.MsgspecError, ValueError:
        return
    assert get_indexed_fields(fast) == get_indexed_fields(decode_record(parse_line(line))[0])


@settings(max_examples=300)
@given(st.lists(st.binary(max_size=30) | unusual_lines | damaged_lines(), max_size=4))
def test_arbitrary_bytes_affect_only_their_lines(lines):
    first, last = (json.dumps(bead(name)).encode() for name in ("good-first", "good-last"))
    snapshot = JsonlFile("store", b"\n".join([first, *lines, last])).to_snapshot()
    assert {"good-first", "good-last"} <= {decoded.id for decoded in snapshot.beads}
    for decoded in snapshot.beads:
        record = json.loads(snapshot.data[slice(*decoded.span)].decode())
        assert record["id"] == decoded.id
        json.dumps([record, snapshot.memories, snapshot.problems], ensure_ascii=False, allow_nan=False).encode()


@given(st.binary())
def test_arbitrary_file_gives_no_beads_or_store_error(data):
    try:
        assert JsonlFile("store", data).to_snapshot().beads == []
    except StoreError as error:
        assert "store" in error.message and error.hint


@given(st.permutations([(name, day) for name in "abc" for day in (1, 2, 3)]))
def test_line_order_is_irrelevant(versions):
    lines = [json.dumps(bead(name, title=str(day), updated_at=f"2026-01-0{day}T00:00:00Z")) for name, day in versions]
    beads = JsonlFile("store", "\n".join(lines).encode()).to_snapshot().beads
    assert sorted((decoded.id, decoded.title) for decoded in beads) == [("a", "3"), ("b", "3"), ("c", "3")]
