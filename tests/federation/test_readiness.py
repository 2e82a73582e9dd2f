"""The readiness rules: bd's within a store, and their extension across stores."""

import json
import random
import time
from datetime import UTC, datetime, timedelta

import pytest

from allbeads.testing import bead
from tests.helpers import get_ids, get_ready_ids, make_parent_edge

FUTURE = "2999-01-01T00:00:00Z"


@pytest.mark.parametrize(
    ("status", "blocks"),
    [("open", True), ("in_progress", True), ("deferred", True), ("done", True), ("closed", False), ("pinned", False)],
)
@pytest.mark.parametrize("kind", ["blocks", "conditional-blocks"])
def test_only_live_blocker_blocks(user, kind, status, blocks):
    user.add_rig("a", bead("a-1", (kind, "a-2")), bead("a-2", status=status))
    assert ("a-1" not in get_ready_ids(user)) is blocks


@pytest.mark.parametrize("kind", ["related", "discovered-from", "tracks", "blocked-by", "parent_child", "parent-child"])
def test_nonblocking_edge_types(user, kind):
    user.add_rig("a", bead("a-1", (kind, "a-2"), (kind, "external:nowhere:x")), bead("a-2"))
    assert get_ready_ids(user) == {"a-1", "a-2"}


def test_blocking_propagates_to_descendants_until_closed(user):
    user.add_rig(
        "a",
        bead("a-wall"),
        bead("a-epic", "a-wall"),
        bead("a-child", make_parent_edge("a-epic")),
        bead("a-grandchild", make_parent_edge("a-child")),
        bead("a-done", make_parent_edge("a-epic"), status="closed"),
        bead("a-free", make_parent_edge("a-done")),
    )
    assert get_ready_ids(user) == {"a-wall", "a-free"}
    assert {record["id"]: record["blocked_by"] for record in user.json("blocked")} == {
        "a-epic": ["a-wall"],
        "a-child": ["a-epic"],
        "a-grandchild": ["a-child"],
    }


def test_waits_for_depends_on_target_children(user):
    eager = bead("a-eager", ("waits-for", "a-fan"))
    eager["dependencies"][0]["metadata"] = json.dumps({"gate": "any-children"})
    others = [bead("a-fan"), bead("a-all", ("waits-for", "a-fan")), bead("a-lone", ("waits-for", "a-all")), eager]
    user.add_rig("a", *others, bead("a-1", make_parent_edge("a-fan")), bead("a-2", make_parent_edge("a-fan")))
    assert get_ready_ids(user) == {"a-fan", "a-lone", "a-1", "a-2"}

    user.write_store(
        "a", *others, bead("a-1", make_parent_edge("a-fan"), status="closed"), bead("a-2", make_parent_edge("a-fan"))
    )
    assert get_ready_ids(user) == {"a-fan", "a-lone", "a-2", "a-eager"}


def test_open_unblocked_beads_excluded_from_ready(user):
    user.add_rig(
        "a",
        bead("a-pinned", pinned=True),
        bead("a-wisp", ephemeral=True),
        bead("a-gate", issue_type="gate"),
        bead("a-later", defer_until=FUTURE),
        bead("a-later.1", make_parent_edge("a-later")),
        bead("a-later.1.1", make_parent_edge("a-later.1")),
        bead("a-due", defer_until="2020-01-01T00:00:00Z"),
        bead("a-marked", status="blocked"),
    )
    assert get_ready_ids(user) == {"a-later.1.1", "a-due"}
    assert get_ready_ids(user, "--type", "gate") == {"a-gate"}
    assert user.json("blocked") == []


def test_deferral_expires_without_store_change(user, monkeypatch):
    user.add_rig("a", bead("a-1", defer_until=(datetime.now(UTC) + timedelta(hours=1)).isoformat()))
    assert get_ready_ids(user) == set()
    later = time.time() + 7200
    monkeypatch.setattr(time, "time", lambda: later)
    assert get_ready_ids(user) == {"a-1"}


def test_claimable_selects_unassigned_leaves(user):
    user.add_rig(
        "a", bead("a-epic"), bead("a-1", make_parent_edge("a-epic")), bead("a-2", assignee="bot"), bead("a-remote")
    )
    user.add_rig("b", bead("b-1", make_parent_edge("external:a:a-remote")))
    assert get_ready_ids(user, "--claimable") == {"a-1", "b-1"}


def test_ready_sorted_by_priority_across_rigs(user):
    user.add_rig("a", bead("a-old"), bead("a-new", created_at="2026-01-01T00:30:00-01:00"))
    user.add_rig("b", bead("b-1", created_at="2026-01-01T02:00:00+01:00"))
    user.add_rig("c", bead("c-1", priority=0))
    ready = user.json("ready")
    assert get_ids(ready) == ["c-1", "a-new", "b-1", "a-old"]
    assert (ready[0]["rig"], ready[0]["context"], ready[0]["uri"]) == ("c", "work", "bead://c/c-1")
    assert get_ids(user.json("ready", "--sort", "oldest")) == ["a-old", "c-1", "b-1", "a-new"]


def test_reads_are_repeatable_and_leave_stores_unchanged(user):
    sizes = {"hub": 300, "repoA": 1, "repoB": 39}
    stores = [user.add_rig(name, *(bead(f"{name}-{n}") for n in range(size))) for name, size in sizes.items()]
    before = [(sorted(store.parent.iterdir()), store.read_bytes()) for store in stores]
    assert [len(user.json("list", "--limit", "0")) for _ in range(2)] == [340, 340]
    assert [(sorted(store.parent.iterdir()), store.read_bytes()) for store in stores] == before


def test_results_independent_of_line_and_rig_order(user):
    stores = {
        "a": [bead("x-1", "x-5", "external:b:x-2"), bead("x-2"), bead("x-3", make_parent_edge("x-1")), bead("x-5")],
        "b": [bead("x-2", "external:a:x-5"), bead("x-5", issue_type="pm")],
    }
    results = []
    for seed in range(4):
        rng = random.Random(seed)
        for name in rng.sample(list(stores), 2):
            user.add_rig(name, *rng.sample(stores[name], len(stores[name])))
        results.append([user.json(*args) for args in (["ready"], ["blocked"], ["why", "x-3"], ["list"])])
        user.json("context", "remove", "work", "--force")
    assert all(result == results[0] for result in results)
    assert [record["uri"] for record in results[0][0]] == ["bead://a/x-2", "bead://a/x-5", "bead://b/x-5"]


@pytest.mark.parametrize("target", ["bb-2", "external:bb:bb-2", "external:BB:bb-2", "bead://bb/bb-2"])
def test_cross_rig_edge_blocks_until_target_closes(user, target):
    user.add_rig("aa", bead("aa-1", target))
    user.add_rig("bb", bead("bb-2"))
    displayed = user.json("show", "aa-1")
    assert get_ready_ids(user) == {"bb-2"}
    assert (displayed["dependency_count"], [record["uri"] for record in displayed["dependencies"]]) == (
        1,
        ["bead://bb/bb-2"],
    )
    assert get_ids(user.json("show", "bb-2")["dependents"]) == ["aa-1"]

    user.write_store("bb", bead("bb-2", status="closed"))
    assert get_ready_ids(user) == {"aa-1"}


def test_closed_provider_satisfies_capability(user):
    user.add_rig("aa", bead("aa-1", "external:api:auth"))
    assert user.json("why", "aa-1")["chain"][0]["unresolved"]
    assert "bead://api/auth was not found" in user.run("why", "aa-1").out

    user.add_rig(
        "api", bead("api-1", labels=["provides:auth"]), bead("api-2", labels=["provides:other"], status="closed")
    )
    assert get_ids(user.json("why", "aa-1")["can_start"]) == ["api-1"]

    user.write_store(
        "api", bead("api-1", labels=["provides:auth"]), bead("api-3", labels=["provides:auth"], status="closed")
    )
    assert "aa-1" in get_ready_ids(user)


def test_unknown_target_blocks_only_if_external(user):
    user.add_rig("aa", bead("aa-1", "zz-9"), bead("aa-2", "external:zz:zz-9"), bead("aa-3", "aa-404"))
    assert get_ready_ids(user) == {"aa-1", "aa-3"}
    assert all(user.json("show", f"aa-{n}")["dependencies"][0]["unresolved"] for n in (1, 2, 3))


def test_bare_id_with_local_prefix_stays_local(user):
    user.add_rig("one", bead("bd-1", "bd-2"), bead("app-web-1", "app-api-2"))
    user.add_rig("two", bead("bd-2"), bead("app-api-2"))
    assert get_ready_ids(user, "--rig", "one") == {"bd-1"}


def test_edge_does_not_resolve_in_other_context(user):
    user.add_rig("api", bead("api-1", "external:lib:lib-1"), bead("api-2", "lib-2"))
    user.add_rig("lib", bead("lib-1", status="closed"), bead("lib-2"), context="personal")
    assert get_ready_ids(user, "--context", "work") == {"api-2"}


def test_impact_counts_dependents_once(user):
    user.add_rig(
        "a",
        bead("a-urgent", priority=0),
        bead("a-small", priority=1),
        bead("a-root", priority=4),
        bead("a-left", "a-root"),
        bead("a-right", "a-root"),
        bead("a-join", "a-left", "a-right", "a-small"),
    )
    user.add_rig("b", bead("b-epic", "external:a:a-join"), bead("b-epic.1", make_parent_edge("b-epic")))
    ranked = user.json("ready", "--sort", "impact")
    assert [(record["id"], record["unblocks"]) for record in ranked] == [("a-root", 5), ("a-small", 3), ("a-urgent", 0)]
