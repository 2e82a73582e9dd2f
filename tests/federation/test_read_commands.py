import pytest

from allbeads.testing import bead
from tests.helpers import get_ids, make_parent_edge


@pytest.fixture
def fleet(user):
    user.add_rig(
        "api",
        bead("x-1", title="Fix the Login page", priority=1, issue_type="bug", labels=["ui", "auth"], custom={"a": 1}),
        bead("api-2", "x-1", description="The login fails for Straße\n100% of 用户", labels=["auth"], assignee="Ann"),
        bead(
            "api-3",
            make_parent_edge("api-2"),
            title="Old login",
            status="closed",
            comments=[{"author": "bo", "text": "zebra"}],
        ),
        bead("api-4", status="in_review", labels=["authors"]),
    )
    user.add_rig("blog", bead("x-1", title="Write", priority=3), context="personal")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], ["x-1", "api-2", "api-4", "x-1"]),
        (["--all", "--rig", "API"], ["x-1", "api-2", "api-3", "api-4"]),
        (["--context", "personal"], ["x-1"]),
        (["--status", "Closed,in-review"], ["api-3", "api-4"]),
        (["-p", "P1", "-p", "3"], ["x-1", "x-1"]),
        (["--type", "BUG"], ["x-1"]),
        (["-l", "auth"], ["x-1", "api-2"]),
        (["-l", "auth,ui"], ["x-1"]),
        (["--label-any", "ui,authors"], ["x-1", "api-4"]),
        (["--assignee", "ann"], ["api-2"]),
        (["--unassigned", "--context", "work"], ["x-1", "api-4"]),
        (["--all", "--parent", "api-2"], ["api-3"]),
        (["-l", "' OR 1=1 --"], []),
    ],
)
def test_list_filters(user, fleet, flags, expected):
    assert get_ids(user.json("list", *flags)) == expected


@pytest.mark.parametrize(
    ("flags", "code", "expected_text"),
    [
        (["--status", "opne"], 2, "`open`"),
        (["--priority", "high"], 2, "0 (highest) to 4"),
        (["--limit", "-1"], 2, "whole number"),
        (["--rig", "apj1"], 1, "ab rig list"),
        (["--rig", "blgo"], 1, "`blog`"),
        (["--context", "wrok"], 1, "`work`"),
    ],
)
def test_invalid_filter_is_error(user, fleet, flags, code, expected_text):
    result = user.run("list", *flags)
    assert (result.code, result.out) == (code, "")
    assert expected_text in result.err


def test_truncated_list_prints_footnote(user):
    user.add_rig("a", *(bead(f"a-{n}") for n in range(51)))
    truncated, complete = user.run("ready", "--json"), user.run("ready", "--json", "-n", "51")
    assert (len(truncated.json), "--limit 0" in truncated.err) == (50, True)
    assert (len(complete.json), complete.err) == (51, "")


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["LOGIN"], ["x-1", "api-3", "api-2"]),
        (["login", "-n", "1"], ["x-1"]),
        (["page ogin"], ["x-1"]),
        (["strasse", "用户"], ["api-2"]),
        (["100%"], ["api-2"]),
        (["zebra"], ["api-3"]),
        (["login", "--status", "closed"], ["api-3"]),
        (["api-4"], ["api-4"]),
        (["0"], ["api-2"]),
        (["description"], []),
        (["_"], []),
    ],
)
def test_search_matches(user, fleet, args, expected):
    assert get_ids(user.json("search", *args)) == expected


def test_search_reflects_store_changes(user, fleet):
    assert user.json("search", "giraffe") == []
    user.write_store("blog", bead("x-9", notes="A giraffe"))
    assert get_ids(user.json("search", "giraffe")) == ["x-9"]


def test_show_includes_fields_and_related_beads(user, fleet):
    displayed = user.json("show", "api-2")
    assert (displayed["state"], displayed["blocked_by"]) == ("blocked", ["x-1"])
    assert [(record["depends_on_id"], record["title"]) for record in displayed["dependencies"]] == [
        ("x-1", "Fix the Login page")
    ]
    assert [(record["id"], record["dependency_type"]) for record in displayed["dependents"]] == [
        ("api-3", "parent-child")
    ]
    assert user.json("show", "bead://api/x-1")["custom"] == {"a": 1}
    assert user.json("show", "API-3")["parent"] == "api-2"
    assert "zebra" in user.run("show", "api-3").out


def test_ambiguous_id_resolved_by_current_rig(user, fleet):
    error = user.run("show", "x-1", "--json").json["error"]
    assert (error["code"], error["choices"]) == ("ambiguous", ["bead://api/x-1", "bead://blog/x-1"])
    assert user.json("show", "x-1", "--rig", "api")["rig"] == "api"
    user.cwd = user.home / "blog" / ".beads"
    assert user.json("show", "x-1")["rig"] == "blog"


def test_unknown_id_suggests_similar_id(user, fleet):
    result = user.run("show", "pi-4")
    assert (result.code, "`api-4`" in result.err) == (1, True)


def test_dependency_tree_direction_and_depth(user):
    user.add_rig("a", bead("a-1", "a-2", "a-3"), bead("a-2", "a-4"), bead("a-3", "a-2"), bead("a-4"))
    assert user.run("dep", "tree", "a-1").out.splitlines() == [
        "bead://a/a-1  blocked  Title of a-1",
        "├─ a-2  blocked  Title of a-2",
        "│  └─ a-4  ready  Title of a-4",
        "└─ a-3  blocked  Title of a-3",
        "   └─ a-2  blocked (see above)  Title of a-2",
    ]
    assert get_ids(user.json("dep", "tree", "a-4", "--direction", "up")) == ["a-4", "a-2", "a-1", "a-3", "a-1"]
    assert [record.get("truncated") for record in user.json("dep", "tree", "a-1", "-d", "1")] == [None, True, True]


def test_stats_totals(user, fleet):
    summary = user.json("stats")["summary"]
    assert [summary[f"{name}_issues"] for name in ("total", "open", "closed", "blocked", "ready")] == [5, 3, 1, 1, 2]
    assert user.json("stats", "--context", "personal")["summary"]["ready_issues"] == 1


@pytest.mark.parametrize("as_json", [[], ["--json"]])
@pytest.mark.parametrize(
    "args",
    ["ready", "list", "blocked", "search evil", "show a-1", "show a-2", "why a-1", "dep tree a-1", "dep cycles"],
)
def test_escape_sequences_are_sanitized(user, args, as_json):
    evil = "evil\x1b]0;owned\x07\x9b2J\r\u202e"
    fields = {"title": evil, "description": evil, "assignee": evil, "labels": [evil], "comments": [{"text": evil}]}
    user.add_rig(
        "a", bead("a-1", "a-2", f"external:{evil}:x", **fields), bead("a-2", "a-1", **fields), bead(evil, **fields)
    )
    result = user.run(*args.split(), *as_json)
    assert "evil" in result.out
    assert not set(result.out + result.err) & set("\x1b\x07\x9b\r\u202e")


def test_demo_leaves_user_config_unchanged(user, tmp_path):
    assert "bead://auth/auth-k2f.2  ready" in user.run("demo", "--dir", tmp_path / "kept").out
    assert len(user.json("demo")["steps"]) > 1
    assert not (user.home / ".config").exists()
    user.env["XDG_CONFIG_HOME"] = str(tmp_path / "kept" / "config")
    assert get_ids(user.json("ready"))[0] == "api-c41"


def test_cross_rig_parent_and_case_insensitive_label_filters(user):
    user.add_rig("api", bead("api-e"))
    user.add_rig("web", bead("web-c", make_parent_edge("external:api:api-e"), labels=["Ärger"]), bead("web-d"))
    assert get_ids(user.json("list", "--rig", "web", "--parent", "api-e")) == ["web-c"]
    assert get_ids(user.json("list", "-l", "äRGER")) == ["web-c"]
