"""Shadows, handing down, raising discoveries and rolling up statuses."""

import pytest

from allbeads.testing import bead
from tests.helpers import get_ids, get_ready_ids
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


def test_boss_init_creates_layout_without_overwriting(team):
    boss = team.home / "hq"
    assert all((boss / path).exists() for path in (".git", ".beads", ".boss/graph", "agents/personas", "beads/shadow"))
    (boss / ".boss/config.yaml").write_bytes(b"\xef\xbb\xbfPersona: generalist\r\n")
    assert team.json("boss", "init", "hq", "--context", "work")["created"] == []
    assert [(rig["name"], rig["persona"]) for rig in team.json("boss", "show")[0]["rigs"]] == [
        ("api", "generalist"),
        ("web", "generalist"),
    ]


def test_boss_init_manifest_lists_context_rigs(remotes):
    remotes.create_remote("api", bead("api-1"))
    ann = remotes.create_user("ann", "api", join_boss=False)
    ann.json("boss", "init", "boss", "--context", "work")
    run_git(ann, ann.home / "boss", "add", ".")
    run_git(ann, ann.home / "boss", "commit", "-m", "Start")
    run_git(ann, ann.home, "clone", "-q", "--bare", "boss", remotes.get_remote_path("boss"))
    assert get_ids(remotes.create_user("bo").json("ready")) == ["api-1"]


def test_dry_run_writes_nothing_and_original_is_never_ready(team):
    original = create_boss_bead(team, "Do it", "-l", "rig:API")
    assert get_ready_ids(team) == set()
    before = {path: path.read_bytes() for path in team.home.glob("*/.beads/*")}
    assert run_cycle(team, "--dry-run") == [("api", "handed-down")]
    assert {path: path.read_bytes() for path in team.home.glob("*/.beads/*")} == before
    run_cycle(team)
    assert get_ready_ids(team) == {find_bead_copy(team, original, "api")["id"]}
    assert run_git(team, team.home / "hq", "rev-list", "--all") == "", (
        "the Sheriff made a commit in the user's checkout"
    )


def test_wildcard_label_reaches_every_rig_and_closes_with_last_copy(team):
    mandate = create_boss_bead(team, "Rotate keys", "-l", "rig:*,security")
    after = create_boss_bead(team, "Announce", "-l", "rig:web", "--deps", mandate)
    run_cycle(team)
    team.add_rig("late")
    run_cycle(team)
    for rig in ("api", "web", "late"):
        assert (
            get_bead_status(team, mandate) != "closed",
            find_bead_copy(team, after, "web")["id"] in get_ready_ids(team),
        ) == (
            True,
            False,
        )
        assert "security" in team.json("close", find_bead_copy(team, mandate, rig)["id"])["labels"]
        run_cycle(team)
    assert (get_bead_status(team, mandate), get_ready_ids(team)) == (
        "closed",
        {find_bead_copy(team, after, "web")["id"]},
    )


def test_boss_edge_changes_propagate_and_local_edges_remain(team):
    first, second = create_boss_bead(team, "First", "-l", "rig:api"), create_boss_bead(team, "Second", "-l", "rig:api")
    run_cycle(team)
    dependent_id = find_bead_copy(team, second, "api")["id"]
    team.json("dep", "add", dependent_id, "api-old")
    for verb, is_ready in (("add", False), ("remove", True)):
        team.json("dep", verb, second, first)
        run_cycle(team)
        assert (dependent_id in get_ready_ids(team)) is is_ready
    assert "api-old" in get_ids(team.json("show", dependent_id)["dependencies"])


def test_epic_close_reason_keeps_pull_request_urls(team):
    epic = create_boss_bead(team, "Epic", "-t", "epic")
    children = {
        rig: create_boss_bead(team, f"Move {rig}", "--parent", epic, "-l", f"rig:{rig}") for rig in ("api", "web")
    }
    run_cycle(team)
    for rig, child in children.items():
        reason = f"Landed. {'Much changed. ' * 300}\n\nPull request: https://example.com/{rig}/pull/7"
        team.json("close", find_bead_copy(team, child, rig)["id"], "--reason", reason)
    run_cycle(team)
    lines = sorted(team.json("show", epic)["close_reason"].splitlines()[2:])
    assert [(line[:10], line.split()[-1], len(line) <= 1000) for line in lines] == [
        (f"- Move {rig}", f"https://example.com/{rig}/pull/7", True) for rig in children
    ]


def test_epic_close_reason_includes_child_created_in_rig(team):
    epic = create_boss_bead(team, "Epic", "-t", "epic")
    child = team.json("create", "Own", "--rig", "api", "--parent", f"bead://hq/{epic}")["id"]
    team.json("close", child, "--rig", "api", "--reason", "Merged as 7")
    run_cycle(team)
    assert team.json("show", epic)["close_reason"].endswith("- Own: Merged as 7")


def test_annotation_key_attribute_is_only_advisory(remotes):
    remotes.create_remote("api", bead("api-1"))
    remotes.create_boss(projects=['<project name="api.git"><annotation key="allbeads.prefix" value="x"/></project>'])
    ann = remotes.create_user("ann")
    run_cycle(ann)
    assert "`name` in place of `key`" in ann.run("doctor").out


def test_deleted_copy_not_recreated(team):
    original = create_boss_bead(team, "Do it", "-l", "rig:api")
    run_cycle(team)
    team.json("delete", find_bead_copy(team, original, "api")["id"], "--force")
    run_cycle(team)
    assert (team.json("list", "--rig", "api"), get_bead_status(team, original)) == ([], "closed")


def test_manual_epic_status_preserved_and_reopened_copy_rolls_up(team):
    epic = create_boss_bead(team, "Epic", "-t", "epic")
    child = create_boss_bead(team, "Child", "--parent", epic, "-l", "rig:api")
    run_cycle(team)
    copy = find_bead_copy(team, child, "api")["id"]
    steps = [
        (["update", copy, "--claim"], "in_progress", "in_progress"),
        (["update", epic, "-s", "open"], "in_progress", "open"),
        (["close", copy], "closed", "closed"),
        (["reopen", copy], "open", "in_progress"),
        (["close", copy], "closed", "closed"),
        (["reopen", epic], "closed", "open"),
    ]
    for arguments, child_status, epic_status in steps:
        team.json(*arguments)
        run_cycle(team)
        assert (get_bead_status(team, child), get_bead_status(team, epic), run_cycle(team)) == (
            child_status,
            epic_status,
            [],
        ), arguments


def test_unknown_rig_label_reported_and_mailed_once(team):
    create_boss_bead(team, "Lost", "-l", "rig:webb")
    for _ in range(2):
        [problem] = run_failing_cycle(team)
        assert "`web`" in problem["hint"]
    assert len(team.json("mail", "inbox")) == 1


@pytest.mark.parametrize("command", ["mail", "boss"])
def test_denial_closes_both_beads_and_requires_user(team, command):
    discovery = team.json(
        "create", "Rewrite it all", "--rig", "api", "-l", "rig:web", "--deps", "discovered-from:api-old"
    )
    run_cycle(team)
    [raised] = team.json("list", "-l", "needs-approval")
    assert team.spawn("boss", "approve", "nothing").code == 1
    team.env["AB_CONTEXT"] = "work"
    assert "Only the user" in team.run("boss", "approve", raised["id"]).err
    del team.env["AB_CONTEXT"]
    team.json(
        *{
            "mail": ["mail", "deny", "1", "Too big"],
            "boss": ["boss", "approve", raised["id"], "--deny", "-r", "Too big"],
        }[command]
    )
    run_cycle(team)
    assert (team.json("list"), team.json("mail", "requests")) == ([], [])
    assert "Too big" in team.json("show", discovery["id"])["close_reason"]


def test_hand_down_and_roll_up_with_bd_store(team, bd):
    store = bd.create_store("db", bead("db-1"))
    first, second = create_boss_bead(team, "First", "-l", "rig:api"), create_boss_bead(team, "Second", "-l", "rig:db")
    team.json("dep", "add", second, first)
    run_cycle(team)
    call_count = len(bd.read_calls())
    assert (run_cycle(team), len(bd.read_calls())) == ([], call_count)
    copy = find_bead_copy(team, second, "db")["id"]
    assert (copy.startswith("db-"), copy in get_ready_ids(team)) == (True, False)
    store.run("close", "--force", copy)
    run_cycle(team)
    assert get_bead_status(team, second) == "closed"

    third = create_boss_bead(team, "Third", "-l", "rig:db")
    run_cycle(team)
    store.run("delete", "--force", find_bead_copy(team, third, "db")["id"])
    run_cycle(team)
    assert get_ids(team.json("list", "--rig", "db")) == ["db-1"]


def test_shadows_keep_newest_version_and_are_not_beads(remotes):
    epic = bead("api-e", "external:web:web-1", "api-1", issue_type="epic", title="Tokens")
    remotes.create_remote("api", epic, bead("api-1"))
    remotes.create_boss(projects=["api"])
    ann, bo = remotes.create_user("ann", "api"), remotes.create_user("bo", "api")
    ann.json("create", "Home", "--rig", "api", "-t", "bug")
    run_cycle(ann)
    [shadow] = remotes.read_rows("boss", SHADOWS)
    assert (shadow["summary"], shadow["status"], shadow["uri"]) == ("Tokens", "open", "bead://api/api-e")
    assert (shadow["dependencies"], len(ann.json("list", "--all"))) == (
        [{"type": "blocks", "uri": "bead://web/web-1"}],
        3,
    )

    remotes.push_files(
        "api",
        {".beads/issues.jsonl": format_jsonl(epic | {"title": "Remote", "updated_at": "2026-01-01T00:30:00-01:00"})},
    )
    run_cycle(ann)
    assert remotes.read_rows("boss", SHADOWS)[0]["summary"] == "Remote"
    ann.json("update", "api-e", "--title", "Checkout")
    for sheriff in (ann, bo, ann):
        run_cycle(sheriff)
        assert remotes.read_rows("boss", SHADOWS)[0]["summary"] == "Checkout"
    ann.json("delete", "api-e", "--force")
    for sheriff in (ann, bo):
        run_cycle(sheriff)
        assert sheriff.json("boss", "show")[0]["rigs"][0]["epics"] == []


def test_managed_clone_is_partial_sparse_untrusted_and_follows_manifest(remotes):
    remotes.create_remote("api", bead("api-1"), files={".beads/hooks/post-merge": "x", ".beads/.env": "X=1"})
    remotes.create_remote("web", bead("web-1"))
    remotes.create_boss(projects=["api"])
    ann = remotes.create_user("ann")
    [api] = ann.json("rig", "list", "--rig", "api")
    clone = ann.home / api["path"]
    assert (
        api["trust"],
        [path.name for path in clone.glob("[!.]*")],
        [path.name for path in clone.glob(".beads/*")],
    ) == ("untrusted", [], ["issues.jsonl"])
    assert "?" in run_git(ann, clone, "rev-list", "--objects", "--missing=print", "HEAD")
    assert run_git(ann, clone, "status", "--porcelain", "--", "src") == ""

    remotes.push_files("boss", {"manifests/default.xml": build_manifest("web")})
    assert {("web", "joined"), ("api", "left")} <= set(run_cycle(ann))
    assert (get_ready_ids(ann), clone.exists()) == ({"web-1"}, True)

    ann.json("close", "web-1")
    run_git(ann, ann.home, "clone", "-q", remotes.get_remote_path("web"))
    ann.json("rig", "add", "web", "--context", "work")
    run_cycle(ann)
    assert remotes.read_beads("web")["web-1"]["status"] == "closed", (
        "changes left in the managed clone were not published"
    )
