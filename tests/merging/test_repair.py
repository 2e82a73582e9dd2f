import json
from pathlib import Path

import pytest

from allbeads.testing import bead
from tests.helpers import get_ready_ids
from tests.merging.helpers import (
    Repository,
    encode_jsonl,
    format_time,
    get_comment_texts,
    get_edge_targets,
    make_comment,
    parse_beads,
)


def create_store(user, *lines):
    file = user.write_store("api")
    file.write_bytes(encode_jsonl(*lines))
    user.cwd = user.home / "api"
    return file


@pytest.mark.parametrize("order", [1, -1])
def test_repeated_lines_merged_into_one(user, order):
    older = bead(
        "a-1", "gone-9", "external:web:w-1", notes="old", labels=["x"], comments=[make_comment("hi")], assignee="a"
    )
    newer = bead("a-1", notes="new", labels=["y"], updated_at=format_time(2))
    file = create_store(user, b'{"id": "a-0",  "title": "as is"}', *[older, newer][::order], b"{broken")
    before = file.read_bytes()

    preview = user.json("repair", "--dry-run")
    assert (preview["changed"], preview["repeated_lines"], file.read_bytes()) == (True, 1, before)
    result = user.json("repair")

    first, line, last = file.read_bytes().splitlines()
    repaired = json.loads(line)
    assert (first, last, result["unreadable_lines"]) == (before.splitlines()[0], b"{broken", [3])
    assert (repaired["notes"], repaired["labels"], get_edge_targets(repaired)) == (
        "new",
        ["x", "y"],
        {"gone-9", "external:web:w-1"},
    )
    assert get_comment_texts(repaired) == ["hi", "A merge replaced this notes:\n\nold"]
    assert "assignee" not in repaired
    assert Path(result["backup"]).read_bytes() == before
    assert result["backup"].startswith(user.host().paths.state)
    assert user.json("repair")["backup"] is None


@pytest.mark.parametrize("style", ["merge", "diff3"])
def test_conflict_merged_against_base(user, style):
    repository = Repository(user, "api", bead("a-1", labels=["old"]))
    repository.commit(bead("a-1", status="closed", updated_at=format_time(1)), bead("a-2"), on="side")
    repository.commit(bead("a-1", labels=["old"], title="New", updated_at=format_time(2)), bead("a-3"), on="main")
    assert repository.git("-c", f"merge.conflictStyle={style}", "merge", "side", check=False).returncode
    if style == "diff3":  # the markers alone must be sufficient
        repository.git("commit", "-qam", "Commit the markers")
    assert "Repaired" in user.run("repair", repository.path).out
    beads = repository.beads
    assert sorted(beads) == ["a-1", "a-2", "a-3"]
    assert (beads["a-1"]["status"], beads["a-1"]["title"], beads["a-1"].get("labels")) == ("closed", "New", None)


def test_partial_conflict_markers_removed(user):
    file = create_store(user, bead("a-1"), b"=======", bead("a-2"), b">>>>>>> side")
    assert user.json("repair")["conflict_markers"] == 2
    assert file.read_bytes() == encode_jsonl(bead("a-1"), bead("a-2"))


def test_distinct_beads_with_same_id_preserved(user):
    file = create_store(
        user, bead("a-x.1", title="B", created_at=format_time(2)), bead("a-x.1", title="A", created_at=format_time(1))
    )
    user.json("repair")
    assert {name: record["title"] for name, record in parse_beads(file.read_bytes()).items()} == {
        "a-x.1": "A",
        "a-x.2": "B",
    }


def test_rejected_store_unchanged(user, fake_bd):
    fake_bd.write_embedded_store("dolt")
    files = {"Dolt store": user.write_store("dolt", bead("a-1"), bead("a-1"))}
    files["read-only"] = user.write_store("locked", bead("a-1"), bead("a-1"))
    files["read-only"].chmod(0o444)
    files["No line"] = user.write_store("junk", [1])
    for cause, file in files.items():
        before = file.read_bytes()
        assert cause in user.run("repair", file.parent).err
        assert file.read_bytes() == before


def test_repair_preserves_real_store_results(user, real_stores):
    changed = set()
    for name, expected_store in json.loads((real_stores / "expected.json").read_text()).items():
        user.cwd = real_stores / name
        if user.json("repair")["changed"]:
            changed.add(name)
            assert get_ready_ids(user) == set(expected_store["ready"])
            listed = user.run("list", "--all", "--limit", "0", "--json")
            assert (len(listed.json), listed.err) == (expected_store["beads"], "")
    assert changed == {"beads-old", "goread2"}
