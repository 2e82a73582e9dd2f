"""Parsing of the lines that real stores, merges and editors produce."""

import json
import os

import pytest

from allbeads.model import Rig
from allbeads.testing import bead
from tests.storage.helpers import LATER, create_rig, get_rig_status, list_ids, register_rigs, write_beads_files


def encode_line(record, raw=""):
    """A bead's line, with `raw` JSON text as its last field."""
    return (json.dumps(record)[:-1] + (raw and f", {raw}") + "}").encode(errors="surrogateescape")


def create_rig_from_lines(user, *lines):
    data = b"".join((line if isinstance(line, bytes) else encode_line(line)) + b"\n" for line in lines)
    return create_rig(user, {"issues.jsonl": data}) / "issues.jsonl"


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("2026-01-01T10:00:00Z", "2026-01-01T10:05:00Z"),
        ("2026-01-02T01:00:00+09:00", "2026-01-01T09:00:00.123456789-08:00"),
        ("2026-01-01", "2026-01-01 00:00:01"),
    ],
)
def test_newest_line_wins(user, order, older, newer):
    first, last = [bead("a-1", updated_at=older), bead("a-1", status="closed", updated_at=newer)][::order]
    path = create_rig_from_lines(user, first, bead("a-2", "a-1"), last)
    assert (list_ids(user), list_ids(user, "ready")) == (["a-1", "a-2"], ["a-2"])
    assert f"{path}: a-1 is on lines 1, 3" in user.run("list").err


def test_last_line_wins_on_equal_timestamps(user):
    create_rig_from_lines(user, bead("a-1"), bead("a-1", labels=["added"]))
    assert user.json("show", "a-1")["labels"] == ["added"]


def test_both_conflict_sides_read(user):
    ours, theirs = bead("a-1", title="Ours", updated_at=LATER), bead("a-1")
    create_rig_from_lines(
        user, b"<<<<<<< HEAD", ours, b"||||||| base", b"=======", theirs, bead("a-2"), b">>>>>>> main"
    )
    assert [record["title"] for record in user.json("list")] == ["Ours", "Title of a-2"]
    assert "conflict markers on lines 1, 3, 4, 7" in user.run("list").err


def test_tombstone_hides_bead_until_newer_line(user):
    lines = [bead("a-1", status="tombstone", updated_at=LATER), bead("a-1"), bead("a-2", "a-1")]
    create_rig_from_lines(user, *lines)
    assert list_ids(user) == list_ids(user, "ready") == ["a-2"]
    create_rig_from_lines(user, bead("a-1", updated_at="2026-03-01T00:00:00Z"), *lines)
    assert list_ids(user, "ready") == ["a-1"]


def test_null_field_treated_as_absent(user):
    fields = "title status priority issue_type assignee labels dependencies comments created_at defer_until _type"
    create_rig_from_lines(user, {"id": "a-1"} | dict.fromkeys(fields.split()), {"id": "a-2"})
    nulls, absent = (record | {"id": "", "uri": ""} for record in user.json("ready"))
    assert nulls == absent
    assert (absent["status"], absent["priority"], absent["issue_type"]) == ("open", 0, "task")


def test_unknown_status_type_and_fields_preserved(user):
    create_rig_from_lines(user, bead("a-1", status="review", issue_type="pm", Own={"n": [10**30]}), bead("a-2", "a-1"))
    displayed = user.json("show", "a-1")
    assert (displayed["status"], displayed["issue_type"], displayed["Own"]) == ("review", "pm", {"n": [10**30]})
    assert (list_ids(user, "blocked"), user.run("list").err) == (["a-2"], "")


def test_invalid_status_preserved_with_warning(user):
    path = create_rig_from_lines(user, bead("a-1"), bead("a-2", status="open."))
    assert list_ids(user) == ["a-1", "a-2"]
    assert f"{path}: the status on line 2" in user.run("ready").err


@pytest.mark.parametrize(
    ("edges", "blocks"),
    [
        (["a-1"], True),
        ("a-1", True),
        ([None, {"depends_on_id": "a-1"}], True),
        ([{"id": "a-1", "dependency_type": "blocks", "title": "As bd show prints it"}], True),
        ([{"Depends_On_Id": "a-1", "type": " Blocks", "metadata": {"why": 1}, "created_by": None}], True),
        ([{"id": "a-1", "dependency_type": "related"}], False),
        ([{"depends_on_id": "a-1", "type": "blocked-by"}], False),
        ([{"depends_on_id": "a-1", "type": "parent_child"}], False),
    ],
)
def test_edge_formats(user, edges, blocks):
    create_rig_from_lines(user, bead("a-1"), bead("a-2", dependencies=edges))
    assert list_ids(user, "blocked") == (["a-2"] if blocks else [])
    assert [record["id"] for record in user.json("show", "a-2")["dependencies"]] == ["a-1"]


def test_memories_and_headers_are_not_beads(user):
    memory = {"_type": "memory", "key": "k", "value": "half \ud83d"}
    path = create_rig_from_lines(user, {"_schema": "beads-jsonl/1"}, memory, {"_type": "issue"} | bead("a-1"))
    assert (list_ids(user), user.run("list").err) == (["a-1"], "")
    host = user.host()
    store = host.plugins.open_store(host, Rig("work", "api", str(path.parents[1])))
    assert store.read().memories == {"k": "half ?"}


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b" \n\t\n\n  "),
        lambda data: data.rstrip(),
        lambda data: data.replace(b'"closed"', b'"Closed"').replace(b'"blocks"', b'"BLOCKS"'),
        lambda data: data.replace(b'"status"', b'"Status"').replace(b'"id"', b'"ID"'),
        lambda data: data.replace(b'"priority": 2', b'"priority": "P2"'),
    ],
)
def test_editor_variations_read_like_clean_file(user, resave):
    path = create_rig_from_lines(
        user, bead("a-1", status="closed"), bead("a-2", "a-1", title="Café ☕"), bead("a-3", "a-2")
    )
    commands = [("list", "--all"), ("ready",), ("blocked",), ("show", "a-1"), ("search", "café")]
    clean = [(user.json(*args), "") for args in commands]
    path.write_bytes(resave(path.read_bytes()))
    assert [(result.json, result.err) for result in (user.run("--json", *args) for args in commands)] == clean


@pytest.mark.parametrize(
    "spelling",
    ["{}-01-31", "{}-01-31 09:00", "{}-01-31t09:00:00z", "{}-01-31T09:00:00.123456789+0530", " {}0131T090000Z "],
)
def test_date_formats(user, spelling):
    create_rig_from_lines(
        user, bead("a-1", defer_until=spelling.format(2020)), bead("a-2", defer_until=spelling.format(2999))
    )
    assert (list_ids(user), list_ids(user, "ready")) == (["a-1", "a-2"], ["a-1"])


@pytest.mark.parametrize(
    "fields",
    [
        {"title": "half \ud83d", "labels": ["\udc00"], "notes": "\ud800", "\ud800": 1},
        {"title": 404, "labels": "one, two", "description": ["a", 1], "comments": "just text"},
        {"comments": [None, "text", {"id": 1, "text": 5}, [1]]},
        {"created_at": "0001-01-01T00:00:00+14:00", "updated_at": "9999-12-31T23:59:59-12:00"},
        {"metadata": json.loads("[" * 99 + "]" * 99), "estimated_minutes": 10**400},
        {"description": "[{" * 100_000},
    ],
    ids=range(6),
)
def test_unusual_bead_works_in_all_commands(user, fields):
    create_rig_from_lines(user, bead("a-1", **fields))
    for args in [("list",), ("show", "a-1"), ("search", "a-1")]:
        for result in (user.run(*args), user.run("--json", *args)):
            assert (result.code, result.err) == (0, "") and "a-1" in result.out


def test_legacy_wisp_not_ready(user):
    create_rig_from_lines(user, bead("a-1", wisp=True), bead("a-2", wisp=False))
    assert list_ids(user, "ready") == ["a-2"]


BAD = bead("a-bad")
UNREADABLE = {
    "truncated": (encode_line(BAD)[:40], "not valid JSON"),
    "two objects": (encode_line(BAD) * 2, "not valid JSON"),
    "zeros": (b"\0" * 50, "not valid JSON"),
    "array": (b"[1]", "not a JSON object"),
    "no id": (b'{"title": "x"}', "`id`"),
    "empty id": (encode_line(BAD | {"id": ""}), "`id`"),
    "other kind": (encode_line(BAD | {"_type": "isue"}), "`_type`"),
    "memory": (b'{"_type": "memory"}', "`key`"),
    "priority": (encode_line(BAD | {"priority": 10**30}), "`priority`"),
    "ambiguous date": (encode_line(BAD | {"defer_until": "01/02/2026"}), "`defer_until` is '01/02/2026'"),
    "surrogate in a date": (encode_line(BAD | {"created_at": "\ud800"}), "`created_at`"),
    "edge": (encode_line(BAD | {"dependencies": [{"type": "blocks"}]}), "`depends_on_id`"),
    "latin-1": (encode_line(BAD, '"notes": "caf\udce9"'), "not UTF-8"),
    "latin-1, unknown field": (encode_line(BAD, '"own": "caf\udce9"'), "not UTF-8"),
    "deep": (encode_line(BAD, '"own": ' + "[" * 900 + "]" * 900), "nested"),
    "deep metadata": (encode_line(BAD, '"metadata": ' + '{"a":' * 101 + "1" + "}" * 101), "nested"),
    "beyond the recursion limit": (encode_line(BAD, '"own": ' + "[" * 200_000 + "]" * 200_000), "nested"),
    "long number": (encode_line(BAD, '"own": ' + "9" * 5000), "digits"),
    "long count": (encode_line(BAD, '"comment_count": ' + "9" * 5000), "digits"),
    "infinite": (encode_line(BAD, '"metadata": {"a": 1e999}'), "finite"),
    "NaN": (encode_line(BAD, '"own": NaN'), "finite"),
}


@pytest.mark.parametrize(("bad", "cause"), UNREADABLE.values(), ids=UNREADABLE)
def test_unreadable_line_reported_and_skipped(user, bad, cause):
    path = create_rig_from_lines(user, bead("a-1"), bad, bead("a-2"))
    listed, matches, displayed = (
        user.run("--json", *args) for args in [("list",), ("search", "title"), ("show", "a-2")]
    )
    assert [record["id"] for record in (*listed.json, *matches.json, displayed.json)] == [
        "a-1",
        "a-2",
        "a-1",
        "a-2",
        "a-2",
    ]
    for result in (listed, matches, displayed):
        assert f"{path}:2: " in result.err and cause in result.err


def test_skipped_line_warnings_are_limited(user):
    create_rig_from_lines(user, bead("a-1"), *[b"nonsense"] * 5000)
    warnings = user.run("list").err.splitlines()
    assert len(warnings) == 6 and "4990 more" in warnings[-1]


def create_oversized_file(path):
    path.touch()
    os.truncate(path, (1 << 30) + 1)


@pytest.mark.parametrize("name", ["issues.jsonl", "deletions.jsonl", "metadata.json", "config.yaml", "redirect"])
@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, create_oversized_file])
def test_special_file_affects_only_its_rig(user, name, make):
    user.write_store("good", bead("g-1"))
    path = write_beads_files(user, "api", {}) / name
    make(path)
    register_rigs(user, "api", "good")
    result = user.run("--json", "list")
    assert [record["id"] for record in result.json] == ["g-1"]
    assert "work/api is left out" in result.err and str(path) in result.err


@pytest.mark.parametrize(
    ("data", "cause"), [(encode_line(BAD).decode().encode("utf-16"), "UTF-16"), (b"SQLite format 3\0", "No line of")]
)
def test_non_jsonl_file_is_error(user, data, cause):
    create_rig(user, {"issues.jsonl": data})
    assert cause in get_rig_status(user)["error"]


def test_broken_symlink_is_error(user):
    (create_rig(user, {}) / "issues.jsonl").symlink_to("gone")
    assert "is a link" in get_rig_status(user)["error"]


def test_empty_file_is_empty_store(user):
    create_rig_from_lines(user)
    assert user.run("--json", "list")[:3] == (0, "[]\n", "")
