import json
import random

import pytest

from allbeads.testing import bead
from tests.helpers import get_ids, get_ready_ids


@pytest.fixture
def stores(user):
    return {
        "api": user.add_rig("api", bead("api-1"), bead("api-2")),
        "web": user.add_rig("web", bead("web-1")),
        "blog": user.add_rig("blog", bead("blog-1", title="Secret plan"), context="personal"),
    }


def read_edge_targets(store):
    rows = map(json.loads, store.read_text().splitlines())
    return [edge["depends_on_id"] for row in rows for edge in row.get("dependencies", ())]


def test_edge_targets_stored_in_bd_form(user, stores):
    for target in ("api-2", "bead://web/web-1", "external:web:login", "external:theirs:x-1"):
        assert [user.json("dep", "add", "api-1", target)["status"] for _ in range(2)] == ["added", "unchanged"]
    assert user.json("dep", "add", "api-1", "external:WEB:web-1")["status"] == "unchanged"
    assert read_edge_targets(stores["api"]) == [
        "api-2",
        "external:web:web-1",
        "external:web:login",
        "external:theirs:x-1",
    ]
    assert "already has" in user.run("dep", "add", "api-1", "api-2", "--type", "related").err

    for target in ("bead://api/api-2", "web-1", "bead://web/login", "external:theirs:x-1"):
        user.json("dep", "remove", "api-1", target)
    assert read_edge_targets(stores["api"]) == []
    assert user.run("dep", "remove", "api-1", "api-2").code == 1


def test_cycle_rejected_across_rigs_and_contexts(user, stores):
    user.json("dep", "add", "api-1", "web-1")
    user.json("dep", "add", "web-1", "blog-1", "--type", "parent-child")
    error = user.run("dep", "add", "blog-1", "api-1", "--json").json["error"]
    assert error["cycle"] == ["bead://blog/blog-1", "bead://api/api-1", "bead://web/web-1", "bead://blog/blog-1"]
    assert user.run("dep", "add", "api-1", "api-1", "--type", "related").code == 1
    user.json("dep", "add", "blog-1", "api-1", "--type", "related")

    user.json("label", "add", "api-1", "provides:auth")
    assert "cycle" in user.run("dep", "add", "web-1", "external:api:auth").err


def test_concurrent_edges_cannot_form_cycle(user):
    user.add_rig("a", *(bead(f"a-{n}") for n in range(5)))
    user.add_rig("b", *(bead(f"b-{n}") for n in range(5)))
    children = [user.start("dep", "add", f"{x}-{n}", f"{y}-{n}") for n in range(5) for x, y in ("ab", "ba")]
    for child in children:
        child.communicate(timeout=120)
    assert sum(child.returncode == 0 for child in children) == 5
    assert user.json("dep", "cycles") == []


@pytest.mark.parametrize("seed", range(3))
def test_edge_rejected_only_if_cyclic(user, seed):
    rng = random.Random(seed)
    reachable = {f"{rig}-{n}": set() for rig in "abc" for n in range(3)}
    for rig, context in zip("abc", ("work", "work", "personal"), strict=True):
        user.add_rig(rig, *(bead(f"{rig}-{n}") for n in range(3)), context=context)
    for _ in range(25):
        source, target = rng.choices(list(reachable), k=2)
        is_cycle = source == target or source in reachable[target]
        assert user.run("dep", "add", source, target).code == is_cycle
        for name, reached in reachable.items():
            if not is_cycle and (name == source or source in reached):
                reached |= {target, *reachable[target]}
    assert get_ready_ids(user) == {name for name, reached in reachable.items() if not reached}


@pytest.mark.parametrize("target", ["blog-1", "bead://blog/blog-1", "external:blog:blog-1"])
def test_private_edge_blocks_without_leaking_names(user, stores, target):
    before = [store.read_bytes() for store in stores.values()]
    assert user.json("dep", "add", "api-1", target)["private"]
    assert [store.read_bytes() for store in stores.values()] == before
    assert get_ids(user.json("why", "api-1")["can_start"]) == ["blog-1"]

    user.env["AB_CONTEXT"] = "work"
    assert get_ready_ids(user) == {"api-2", "web-1"}
    for args in ("blocked", "show api-1", "why api-1", "dep tree api-1", "close api-1", "dep remove api-1 api-2"):
        for as_json in ([], ["--json"]):
            output = "".join(user.run(*args.split(), *as_json)[1:])
            assert not any(secret in output for secret in ("blog", "personal", "Secret"))
    assert user.run("dep", "remove", "api-1", "bead://blog/blog-1").code == 1

    user.env["AB_CONTEXT"] = "personal"
    assert (
        "api"
        not in user.run("show", "blog-1", "--json").out + user.run("dep", "tree", "blog-1", "--direction", "up").out
    )
    user.json("close", "blog-1")
    user.env["AB_CONTEXT"] = "work"
    assert "api-1" in get_ready_ids(user)


def test_other_context_name_not_written_to_store(user, stores):
    assert user.run("dep", "add", "api-1", "external:blog:some-capability").code == 1
    user.json("label", "add", "blog-1", "private-label")
    created = user.json("create", "New", "--rig", "api", "--parent", "blog-1", "--deps", "blocks:web-1")
    assert user.json("show", created["id"])["parent"] == "bead://blog/blog-1"
    assert read_edge_targets(stores["web"]) == [f"external:api:{created['id']}"]
    assert "blog" not in stores["api"].read_text()
    assert "private" not in stores["api"].read_text()


def test_private_edge_survives_target_deletion(user, stores):
    user.json("dep", "add", "api-1", "blog-1")
    assert "ab dep remove" in user.run("delete", "blog-1", "--force").err
    [edge] = user.json("show", "api-1")["dependencies"]
    assert (edge["unresolved"], "api-1" in get_ready_ids(user)) == (True, False)
    user.json("dep", "remove", "api-1", edge["uri"])
    assert "api-1" in get_ready_ids(user)


def test_update_parent(user, stores):
    for parent, expected in (
        ("api-2", "api-2"),
        ("web-1", "bead://web/web-1"),
        ("blog-1", "bead://blog/blog-1"),
        ("", None),
    ):
        moved = user.json("update", "api-1", "--parent", parent)
        assert (moved.get("parent"), len(moved["dependencies"])) == (expected, bool(parent))


def test_unresolved_edge_survives_edits(user):
    store = user.add_rig("aa", bead("aa-1", "zz-9", "external:zz:zz-9"), bead("aa-2"))
    for args in ("update aa-1 -p 0", "dep add aa-1 aa-2", "dep remove aa-1 aa-2", "close aa-1 -f", "reopen aa-1"):
        user.json(*args.split())
    assert read_edge_targets(store) == ["zz-9", "external:zz:zz-9"]


def test_mistyped_rig_does_not_leak_other_context_id(user, stores):
    for rig in ("blogg", "web"):
        assert "bead://blog/blog-1" in user.run("dep", "add", "api-1", f"external:{rig}:blog-1").err
    assert read_edge_targets(stores["api"]) == []


def test_hidden_child_prevents_closing_epic(user, stores):
    user.json("update", "api-1", "--type", "epic")
    user.json("dep", "add", "blog-1", "api-1", "--type", "parent-child")
    user.env["AB_CONTEXT"] = "work"
    result = user.run("close", "api-1")
    assert (result.code, "blog" in result.err) == (1, False)
