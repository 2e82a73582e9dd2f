"""Originals that are relabelled, cancelled or split after being handed down, and removed or unreadable rigs."""

import pytest

from allbeads.testing import bead
from tests.helpers import get_ready_ids
from tests.sheriff.remote_repositories import (
    build_manifest,
    create_boss_bead,
    find_bead_copy,
    format_jsonl,
    get_bead_status,
    run_cycle,
    run_failing_cycle,
    run_git,
)

SHADOWS = "beads/shadow/api.jsonl"


def relabel_and_sync(user, ref, old, new):
    user.json("update", ref, "--remove-label", f"rig:{old}", "--add-label", f"rig:{new}")
    run_cycle(user)
    assert run_cycle(user) == []


def test_relabel_moves_copy_between_rigs(team):
    original = create_boss_bead(team, "Do it", "-l", "rig:api")
    run_cycle(team)
    for old, new in (("api", "web"), ("web", "api"), ("api", "web")):
        relabel_and_sync(team, original, old, new)
        assert (get_ready_ids(team), get_bead_status(team, original)) == (
            {find_bead_copy(team, original, new)["id"]},
            "open",
        )
    team.json("close", find_bead_copy(team, original, "web")["id"])
    run_cycle(team)
    assert get_bead_status(team, original) == "closed"


def test_relabel_of_copy_in_progress_notifies_and_keeps_epic_open(team):
    epic = create_boss_bead(team, "Epic", "-t", "epic")
    original = create_boss_bead(team, "Do it", "--parent", epic, "-l", "rig:api")
    run_cycle(team)
    claimed_id = team.json("update", find_bead_copy(team, original, "api")["id"], "--claim")["id"]
    relabel_and_sync(team, original, "api", "web")
    team.json("close", find_bead_copy(team, original, "web")["id"])
    run_cycle(team)
    [message] = team.json("mail", "inbox")
    assert (claimed_id in message["subject"], get_bead_status(team, original), get_bead_status(team, epic)) == (
        True,
        *["in_progress"] * 2,
    )
    team.json("close", claimed_id)
    run_cycle(team)
    assert get_bead_status(team, epic) == "closed"


@pytest.mark.parametrize("arguments", [["close", "--reason", "cancelled"], ["delete", "--force"]])
def test_cancelled_original_withdraws_copies_once(team, arguments):
    original = create_boss_bead(team, "Do it", "-l", "rig:*")
    run_cycle(team)
    team.json(*arguments, original)
    assert (sorted(run_cycle(team)), get_ready_ids(team)) == ([("api", "withdrawn"), ("web", "withdrawn")], set())
    withdrawn_copy = find_bead_copy(team, original, "api")
    assert original in withdrawn_copy["close_reason"]
    team.json("reopen", withdrawn_copy["id"])
    assert (run_cycle(team), get_ready_ids(team)) == ([], {withdrawn_copy["id"]})


def test_reopened_original_reopens_copy_in_bd_store(team, bd):
    bd.create_store("db", bead("db-1", status="closed"))
    original = create_boss_bead(team, "Do it", "-l", "rig:db")
    run_cycle(team)
    for verb, expected in (("close", "closed"), ("reopen", "open")):
        team.json(verb, original)
        run_cycle(team)
        assert (find_bead_copy(team, original, "db")["status"], get_bead_status(team, original)) == (expected, expected)


def test_stale_boss_does_not_revert_relabel(remotes):
    remotes.create_remote("api", bead("api-1", status="closed"))
    remotes.create_remote("web", bead("web-1", status="closed"))
    remotes.create_boss(bead("hq-1", labels=["rig:api"]), projects=["api", "web"])
    bo = remotes.create_user("bo")
    run_cycle(bo)
    ann = remotes.create_user("ann", "boss")
    relabel_and_sync(ann, "hq-1", "api", "web")
    run_cycle(bo)
    assert get_ready_ids(bo) == {find_bead_copy(ann, "hq-1", "web")["id"]}


def test_original_stays_open_until_children_close(team):
    epic = create_boss_bead(team, "Epic", "-t", "epic", "-l", "rig:web")
    child = create_boss_bead(team, "Plain", "--parent", epic)
    after = create_boss_bead(team, "After", "-l", "rig:api", "--deps", epic)
    run_cycle(team)
    for ref, expected in ((find_bead_copy(team, epic, "web")["id"], "in_progress"), (child, "closed")):
        assert find_bead_copy(team, after, "api")["id"] not in get_ready_ids(team)
        team.json("close", ref)
        run_cycle(team)
        assert get_bead_status(team, epic) == expected


def build_epic_with_closed_child(name, *edges):
    child = bead(f"{name}.1", *edges, status="closed")
    child["dependencies"] = [*child.get("dependencies", ()), build_parent_edge(child["id"], name)]
    return [bead(name, issue_type="epic"), child]


def build_parent_edge(child, parent):
    return {"issue_id": child, "depends_on_id": parent, "type": "parent-child"}


def test_unreadable_rig_postpones_only_related_beads(remotes):
    beads = [*build_epic_with_closed_child("hq-free"), *build_epic_with_closed_child("hq-tied", "external:far:far-1")]
    remotes.create_boss(*beads, bead("hq-for", labels=["rig:far"]), projects=["far"])
    ann = remotes.create_user("ann")
    assert any("holds back hq-for, hq-tied" in problem["message"] for problem in run_failing_cycle(ann))
    assert (get_bead_status(ann, "hq-free"), get_bead_status(ann, "hq-tied")) == ("closed", "open")
    [far] = [rig for rig in ann.json("sheriff", "status")["rigs"] if rig["rig"] == "far"]
    assert {problem["hint"].split()[0] for problem in far["problems"] if "holds back" in problem["message"]} == {
        "Repair"
    }

    remotes.create_remote(
        "far", bead("far-1") | {"dependencies": [build_parent_edge("far-1", "external:boss:hq-free")]}
    )
    run_cycle(ann)
    assert (get_bead_status(ann, "hq-free"), get_bead_status(ann, "hq-tied")) == ("in_progress", "closed")


@pytest.mark.parametrize("is_replaced", [False, True])
def test_removed_rig_stays_registered_until_published(remotes, is_replaced):
    remotes.create_remote("api", bead("api-1"))
    remotes.create_remote("web", bead("web-1"))
    remotes.create_boss(projects=["api", "web"])
    ann = remotes.create_user("ann")
    new = ann.json("create", "Unpushed", "--rig", "api")["id"]
    if is_replaced:
        run_git(ann, ann.home, "clone", "-q", remotes.get_remote_path("api"))
        ann.json("rig", "add", "api", "--context", "work")
    remotes.push_files("boss", {"manifests/default.xml": build_manifest("web")})
    moved_remote = remotes.get_remote_path("api").rename(remotes.directory / "away")
    assert any("not published" in problem["message"] for problem in run_failing_cycle(ann))
    assert is_replaced or new in get_ready_ids(ann)
    moved_remote.rename(remotes.get_remote_path("api"))
    assert (("api", "left") in run_cycle(ann), new in remotes.read_beads("api")) == (not is_replaced, True)


@pytest.mark.parametrize("checkouts", [[], ["boss"]])
def test_removed_rig_shadows_not_restored_by_stale_checkout(remotes, checkouts):
    remotes.create_remote("api", bead("api-e", issue_type="epic"))
    remotes.create_remote("web", bead("web-e", issue_type="epic"))
    remotes.create_boss(bead("hq-1"), projects=["api", "web"])
    run_cycle(remotes.create_user("cy"))
    bo = remotes.create_user("bo", "boss")
    remotes.push_files(
        "boss", {"manifests/default.xml": build_manifest("web"), ".beads/issues.jsonl": format_jsonl(bead("hq-1"))}
    )
    ann = remotes.create_user("ann", *checkouts)
    for user in (ann, bo):
        run_cycle(user)
        user.json("sync", "--rig", "boss")
        assert (remotes.read_rows("boss", SHADOWS), len(remotes.read_rows("boss", "beads/shadow/web.jsonl"))) == ([], 1)
    for user in [ann, bo] if checkouts else [bo]:
        run_git(user, user.home / "boss", "pull", "--ff-only")
        assert (run_git(user, user.home / "boss", "status", "-s"), (user.home / "boss" / SHADOWS).exists()) == (
            "",
            False,
        )


def test_removed_rig_shadows_deleted_without_remote(team):
    team.json("create", "Epic", "--rig", "api", "-t", "epic")
    run_cycle(team)
    team.json("rig", "remove", "api")
    assert (run_cycle(team), (team.home / "hq" / SHADOWS).exists()) == ([("hq", "removed")], False)


def test_missing_boss_reported(user):
    assert "No context has a Boss" in user.run("sheriff", "once").out
    assert "no repository at /path/typo.git" in user.run("context", "add", "/path/typo.git", "--name", "work").err
