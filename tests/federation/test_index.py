"""Query results stay correct when the index, or one rig, is damaged or changes."""

import json
import os
import shutil
import stat

import pytest

from allbeads.testing import bead
from allbeads_storage.jsonl.store import JsonlStore
from tests.helpers import get_ids, get_ready_ids, make_parent_edge


@pytest.fixture
def two_rigs(user):
    first_store = user.add_rig("a", bead("a-1", "external:b:b-1"), bead("a-2"))
    second_store = user.add_rig("b", bead("b-1", status="closed"))
    return first_store, second_store


def find_cache_files(user, pattern):
    return list((user.home / ".cache" / "allbeads").rglob(pattern))


def test_only_changed_store_is_reread(user, two_rigs, monkeypatch):
    get_ready_ids(user)
    reads = []
    read = JsonlStore.read
    monkeypatch.setattr(JsonlStore, "read", lambda store: reads.append(store.folder) or read(store))
    assert (get_ready_ids(user), reads) == ({"a-1", "a-2"}, [])

    user.write_store("b", bead("b-1"))
    assert (get_ready_ids(user), reads) == ({"b-1", "a-2"}, [str(two_rigs[1].parent)])
    assert len(find_cache_files(user, "copy-*")) == 2


def test_rewrite_with_same_size_and_mtime_detected(user):
    store = user.add_rig("a", bead("a-1", title="0"))
    before = store.stat()
    for digit in "123456789":
        user.write_store("a", bead("a-1", title=digit))
        os.utime(store, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert user.json("show", "a-1")["title"] == digit


DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "overwritten": lambda path: path.write_bytes(b"junk" * 5000),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "zeroed after its start": lambda path: path.write_bytes(path.read_bytes()[:100].ljust(path.stat().st_size, b"\0")),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["index.sqlite", "copy-*", "*.heading", "*.json"])
def test_damaged_cache_is_rebuilt(user, two_rigs, pattern, damage):
    results = user.json("search", "title"), user.json("ready")
    assert find_cache_files(user, pattern)
    for path in find_cache_files(user, pattern):
        DAMAGE[damage](path)
    assert (user.json("search", "title"), user.json("ready")) == results


def test_cache_permissions_are_private(user, two_rigs):
    user.json("search", "title")
    assert {stat.S_IMODE(path.stat().st_mode) for path in find_cache_files(user, "*")} == {0o600, 0o700}


def replace_with_fifo(store):
    store.unlink()
    os.mkfifo(store)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda store: shutil.rmtree(store.parents[1]),
        lambda store: shutil.rmtree(store.parent),
        lambda store: store.write_bytes(bytes(range(128, 256)) * 9),
        lambda store: store.with_name("metadata.json").write_text("{"),
        replace_with_fifo,
    ],
)
def test_unreadable_rig_warns_and_blocks_dependents(user, two_rigs, tmp_path, corrupt):
    assert get_ready_ids(user) == {"a-1", "a-2"}
    shutil.copytree(user.home / "b", tmp_path / "backup")
    corrupt(two_rigs[1])
    for _ in range(2):
        result = user.run("ready", "--json")
        assert (result.code, get_ids(result.json)) == (0, ["a-2"])
        assert "work/b" in result.err
    assert [bool(rig["error"]) for rig in user.json("rig", "list")] == [False, True]

    shutil.rmtree(user.home / "b", ignore_errors=True)
    shutil.copytree(tmp_path / "backup", user.home / "b")
    result = user.run("ready", "--json")
    assert (get_ids(result.json), result.err) == (["a-1", "a-2"], "")


def test_rig_removal_unresolves_incoming_edges(user, two_rigs):
    user.json("rig", "remove", "b")
    assert get_ready_ids(user) == {"a-2"}
    assert len(find_cache_files(user, "copy-*")) == 1


def test_concurrent_readers_survive_index_changes_and_deletion(user):
    for name in "abc":
        store = user.add_rig(name, *(bead(f"{name}-{n}") for n in range(300)))
    shutil.rmtree(user.home / ".cache")
    children = []
    for number in range(24):
        children.append(user.start("list", "--json", "--limit", "0"))
        with store.open("a") as file:
            file.write(json.dumps(bead(f"c-new{number}")) + "\n")
        if number % 8 == 7:
            for index in find_cache_files(user, "index.sqlite"):
                index.unlink(missing_ok=True)
    for number, child in enumerate(children):
        out, err = child.communicate(timeout=120)
        assert child.returncode == 0, err + out
        assert len(json.loads(out)) >= 900 + number
    assert user.json("stats")["summary"]["total_issues"] == 924


@pytest.mark.parametrize("edge", [str, make_parent_edge])
def test_deep_chain_across_two_rigs(user, edge):
    depth = 100_000

    def make_linked_bead(number):
        rig = "ab"[(number - 1) % 2]
        return {"id": f"x-{number}", "dependencies": bead("", edge(f"external:{rig}:x-{number - 1}"))["dependencies"]}

    user.add_rig("a", bead("x-0", "x-end"), bead("x-end"), *map(make_linked_bead, range(2, depth, 2)))
    user.add_rig("b", *map(make_linked_bead, range(1, depth, 2)))

    assert [(record["id"], record["unblocks"]) for record in user.json("ready", "--sort", "impact")] == [
        ("x-end", depth)
    ]
    assert "bead://a/x-end" in user.run("why", f"x-{depth - 1}").out
    assert user.json("dep", "cycles") == []


def test_cycle_traversal_terminates(user):
    user.add_rig(
        "a", bead("a-1", "external:b:b-1"), bead("a-2", "a-2"), bead("a-3", "a-4"), bead("a-4", "a-3", status="closed")
    )
    user.add_rig("b", bead("b-1", make_parent_edge("b-2")), bead("b-2", "external:a:a-1"))

    assert [get_ids(cycle) for cycle in user.json("dep", "cycles")] == [["a-1", "b-1", "b-2"], ["a-2"]]
    assert len(user.json("dep", "cycles", "--all")) == 3
    assert get_ready_ids(user) == {"a-3"}
    assert [(record["id"], record.get("cycle")) for record in user.json("dep", "tree", "a-1")] == [
        ("a-1", None),
        ("b-1", None),
        ("b-2", None),
        ("a-1", True),
    ]
    assert "cycle" in user.run("why", "a-1").out


def test_query_fails_without_readable_rig(user, two_rigs):
    shutil.rmtree(user.home / "b")
    for args in (["ready", "--rig", "b"], ["show", "bead://b/b-1"]):
        result = user.run(*args, "--json")
        assert (result.code, result.json["error"]["code"]) == (1, "store")


def test_unreadable_blocker_still_blocks(user):
    store = user.add_rig("a", bead("a-1", "a-2"), bead("a-3"), bead("a-2"))
    store.write_text(store.read_text()[:-9])
    assert get_ready_ids(user) == {"a-3"}
    assert user.json("why", "a-1")["chain"][0]["unresolved"]
