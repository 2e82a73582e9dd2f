"""Tests of the selection of beads for a picture."""

import pytest

from allbeads.errors import AbError
from allbeads.testing import bead
from allbeads_views.picture import selection
from allbeads_views.picture.selection import load_picture

CHILD = "parent-child"


@pytest.fixture
def fleet_user(user):
    user.add_rig(
        "api",
        bead("a-epic", issue_type="epic"),
        bead("a-1", (CHILD, "a-epic"), status="closed"),
        bead("a-2", (CHILD, "a-epic"), "a-1", ("relates-to", "a-loose")),
        bead("a-10", (CHILD, "a-2"), "external:web:w-1"),
        bead("a-loose"),
    )
    user.add_rig("web", bead("w-0"), bead("w-1", "w-0"), bead("w-2", "external:gone:g-1"))
    user.add_rig("blog", bead("b-1"), bead("b-2"), context="personal")
    user.json("dep", "add", "w-2", "b-1")
    return user


def list_ids(picture):
    return [node.id for node in picture.nodes]


def list_edges(picture):
    return {(picture.nodes[start].id, picture.nodes[end].id) for start, end, _ in picture.links}


def test_closed_beads_are_folded_and_counted(fleet_user):
    picture = load_picture(fleet_user.host(), rig="api")
    assert list_ids(picture) == ["a-2", "a-10", "a-epic", "a-loose"]
    assert list_edges(picture) == {("a-epic", "a-2"), ("a-2", "a-10")}
    assert (picture.folded, [node.folded for node in picture.nodes]) == (1, [0, 0, 1, 0])
    full_picture = load_picture(fleet_user.host(), rig="api", include_closed=True)
    assert ("a-1", "a-2") in list_edges(full_picture)
    assert full_picture.folded == sum(node.folded for node in full_picture.nodes) == 0


def test_ref_selects_descendants_and_optionally_blockers(fleet_user):
    assert list_ids(load_picture(fleet_user.host(), "a-2")) == ["a-2", "a-10"]
    assert list_ids(load_picture(fleet_user.host(), "a-2", include_blockers=True)) == [
        "a-2",
        "a-10",
        "a-epic",
        "w-0",
        "w-1",
    ]
    assert list_ids(load_picture(fleet_user.host(), "a-1")) == ["a-1"]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("blocked", {"a-10", "a-2", "a-epic", "w-0", "w-1", "w-2", "b-1", "bead://gone/g-1"}),
        ("cross-context", {"w-2", "b-1", "bead://gone/g-1"}),
        ("cross-rig", {"a-10", "w-1", "w-2", "b-1", "bead://gone/g-1"}),
    ],
)
def test_mode_selects_beads(fleet_user, mode, expected):
    assert set(list_ids(load_picture(fleet_user.host(), mode=mode))) == expected


@pytest.mark.parametrize("confined", [False, True])
@pytest.mark.parametrize("mode", ["all", "blocked", "cross-context"])
def test_blocker_in_other_context_is_anonymous(fleet_user, confined, mode):
    fleet_user.env |= {"AB_CONTEXT": "work"} if confined else {}
    picture = load_picture(fleet_user.host(), contexts=[] if confined else ["Work"], mode=mode, include_blockers=True)
    assert ("(another context)", "w-2") in list_edges(picture)
    assert not any(word in repr(picture) for word in ("b-1", "blog", "personal"))


def test_child_or_closed_blocker_in_other_context_is_omitted(fleet_user):
    fleet_user.json("close", "b-1")
    fleet_user.json("dep", "add", "b-2", "a-epic", "--type", CHILD)
    picture = load_picture(fleet_user.host(), contexts=["work"])
    assert "private" not in repr(picture)
    assert "b-2" not in repr(load_picture(fleet_user.host(), "a-epic", contexts=["work"]))


def test_closed_waits_for_target_is_included(user):
    user.add_rig("a", bead("a-1", status="closed"), bead("a-2", (CHILD, "a-1")), bead("a-3", ("waits-for", "a-1")))
    assert list_edges(load_picture(user.host())) == {("a-1", "a-2"), ("a-1", "a-3")}


def test_limit_selects_cycles_then_urgent_chains(user, monkeypatch):
    chains = [bead(f"a-{n}", *([f"a-{n - 1}"] if n % 2 else []), priority=0 if n == 41 else 3) for n in range(100)]
    user.add_rig("a", bead("a-loose", priority=0), *chains, bead("a-x", "a-y", priority=4), bead("a-y", "a-x"))
    picture = load_picture(user.host(), limit=4)
    assert (list_ids(picture), picture.cycles, picture.left_out) == (["a-40", "a-41", "a-x", "a-y"], [[2, 3]], 99)
    monkeypatch.setattr(selection, "MAX_BEADS", 100)
    for limit in (None, 102):
        with pytest.raises(AbError, match="beads, and the limit is 100"):
            load_picture(user.host(), limit=limit)


def test_limit_considers_only_highest_priority_candidates(user, monkeypatch):
    user.add_rig("api", *(bead(f"a-{n}", priority=n % 5) for n in range(20)), bead("a-x", "a-4", priority=4))
    monkeypatch.setattr(selection, "MAX_CANDIDATES", 8)
    picture = load_picture(user.host(), limit=4)
    assert (sorted(list_ids(picture)), picture.left_out) == (["a-0", "a-10", "a-15", "a-5"], 17)
