"""Each change gives the same result on a JSONL store and on a real bd store."""

import json

import pytest

from allbeads.errors import UsageError
from allbeads.protocols.writing import Change
from allbeads.testing import bead
from allbeads_federation.api import create_bead, update_bead
from tests.helpers import get_ids, get_ready_ids, make_parent_edge

SPECIAL_CHARACTERS = "--force \"quoted\" 'single' $(touch pwned) `id`\nsecond line <é>"


def test_bead_lifecycle(user, make_rig):
    make_rig("api", bead("api-1", labels=["ui", "provides:x"], issue_type="epic"), bead("api-2"))
    flags = [
        "-t",
        "bug",
        "-p",
        "P0",
        "-l",
        'a"b,c d',
        "-d",
        "-",
        "--design",
        SPECIAL_CHARACTERS,
        "--defer",
        "2020-01-01T10:00Z",
    ]
    flags += ["--parent", "api-1", "--deps", "discovered-from:api-2", "--metadata", '{"k": [1]}', "--actor", "ann"]
    created = user.json("create", *flags, "--", SPECIAL_CHARACTERS)
    expected = {
        "id": "api-1.1",
        "title": SPECIAL_CHARACTERS,
        "description": "-",
        "design": SPECIAL_CHARACTERS,
        "issue_type": "bug",
    }
    expected |= {"priority": 0, "status": "open", "created_by": "ann", "parent": "api-1", "metadata": {"k": [1]}}
    expected |= {"defer_until": "2020-01-01T10:00:00Z", "uri": "bead://api/api-1.1", "context": "work"}
    displayed = user.json("show", "api-1.1")
    for record in (created, displayed):
        assert {field: record[field] for field in expected} == expected
        assert sorted(record["labels"]) == ['a"b', "c d", "ui"]
    assert {(edge["id"], edge["type"]) for edge in displayed["dependencies"]} == {
        ("api-1", "parent-child"),
        ("api-2", "discovered-from"),
    }

    user.json("update", "api-1.1", "--title", "-x", "-d", "", "--defer", "", "--notes", "one", "-a", "bo", "-e", "0")
    user.json("update", "api-1.1", "--append-notes", "two", "--remove-label", "ui", "--status", "In-Progress")
    user.json("label", "add", "api-1.1", "new")
    user.json("label", "remove", "api-1.1", 'a"b')
    user.json("comments", "add", "api-1.1", "--actor", "cy", "--", SPECIAL_CHARACTERS)
    displayed = user.json("show", "api-1.1")
    assert [
        displayed.get(field) for field in ("title", "description", "defer_until", "notes", "assignee", "status")
    ] == ["-x", None, None, "one\ntwo", "bo", "in_progress"]
    assert sorted(user.json("label", "list", "api-1.1")) == ["c d", "new"]
    assert [(comment["author"], comment["text"]) for comment in user.json("comments", "api-1.1")] == [
        ("cy", SPECIAL_CHARACTERS)
    ]

    closed = user.json("close", "api-1.1", "--reason", "-done")
    assert (closed["status"], closed["close_reason"], bool(closed["closed_at"])) == ("closed", "-done", True)
    assert user.json("close", "api-1.1")["closed_at"] == closed["closed_at"]
    assert get_ids(user.json("children", "api-1")) == ["api-1.1"]
    reopened = user.json("reopen", "api-1.1", "--reason", "Not yet")
    assert (reopened["status"], reopened.keys() & {"closed_at", "close_reason"}) == ("open", set())
    assert {comment["text"] for comment in user.json("comments", "api-1.1")} == {"Not yet", SPECIAL_CHARACTERS}

    assert user.run("delete", "api-1.1").code == 2
    assert user.json("delete", "api-1.1", "--force")["deleted"]
    assert user.run("show", "api-1.1").code == 1
    assert not list(user.home.rglob("pwned"))


def test_close_guards_apply_across_rigs(user, make_rig):
    make_rig("api", bead("api-epic", issue_type="epic"), bead("api-1"))
    user.add_rig("web", bead("web-1", make_parent_edge("external:api:api-epic")))
    user.json("dep", "add", "api-1", "web-1")
    for args in (["close", "api-1"], ["update", "api-1", "-s", "closed"], ["close", "api-epic"]):
        result = user.run(*args)
        assert (result.code, "bead://web/web-1" in result.err) == (1, True)
    assert get_ids(user.json("close", "api-1", "api-epic", "--force")) == ["api-1", "api-epic"]


def test_claim_conflicts(user, make_rig):
    make_rig("api", bead("api-1"), bead("api-2", assignee="bo"), bead("api-3", status="closed"), bead("api-4"))
    for _ in range(2):
        claimed = user.json("update", "api-1", "--claim", "--actor", "ann")
        assert (claimed["status"], claimed["assignee"]) == ("in_progress", "ann")
    rejected = user.run("update", "api-1", "--claim", "--actor", "bo", "--title", "Mine", "--json")
    assert (rejected.code, rejected.json["error"]["holder"], user.json("show", "api-1")["title"]) == (
        3,
        "ann",
        "Title of api-1",
    )
    assert [user.run("update", "api-2", "--claim", "--actor", name).code for name in ("ann", "bo")] == [3, 0]
    assert user.run("update", "api-3", "--claim").code == 1
    # Two agents that share the default author name are still different claimants.
    assert [user.run("update", "api-4", "--claim").code for _ in range(2)] == [0, 3]


def test_ready_claim_selects_highest_priority_leaf(user, make_rig):
    make_rig("api", bead("api-epic", priority=0), bead("api-1", make_parent_edge("api-epic"), priority=1))
    user.add_rig("web", bead("web-1"), bead("web-2", "web-1", priority=0), bead("web-3", assignee="bo", priority=0))
    assert [get_ids(user.json("ready", "--claim")) for _ in range(3)] == [["api-1"], ["web-1"], []]


def test_memory_lifecycle(user, make_rig):
    make_rig("api", bead("api-1"))
    same_start = "-v one two three four five six seven eight "
    keys = [user.json("remember", "--", same_start + end)["key"] for end in ("nine", "ten", "nine")]
    assert keys[0] == keys[2] != keys[1]
    user.json("remember", "Old", "--key", "tests")
    assert user.json("remember", "Run MAKE test", "--key", "tests")["action"] == "updated"
    assert [(memory["key"], memory["value"]) for memory in user.json("memories", "make")] == [
        ("tests", "Run MAKE test")
    ]
    user.json("forget", "tests")
    assert {memory["key"] for memory in user.json("memories")} == set(keys)
    assert user.run("forget", "tests").code == 1


def test_concurrent_creates_all_succeed(user, make_rig):
    make_rig("api", bead("api-1"))
    children = [
        user.start("create", f"Bead {n}", "--json", *(["--parent", "api-1"] if n % 4 == 0 else [])) for n in range(32)
    ]
    results = [child.communicate(timeout=300) for child in children]
    assert [child.returncode for child in children] == [0] * 32, results
    created = {json.loads(out)["id"]: f"Bead {n}" for n, (out, _) in enumerate(results)}
    assert len(created) == 32
    assert {record["id"]: record["title"] for record in user.json("list") if record["id"] != "api-1"} == created


def test_concurrent_claims_have_one_winner(user, make_rig):
    make_rig("api", bead("api-1"))
    children = [user.start("update", "api-1", "--claim", "--actor", f"agent-{n}") for n in range(32)]
    results = [child.communicate(timeout=300) for child in children]
    codes = [child.returncode for child in children]
    assert sorted(codes) == [0] + [3] * 31, results
    assert user.json("show", "api-1")["assignee"] == f"agent-{codes.index(0)}"


def test_concurrent_ready_claims_are_distinct(user, make_rig):
    make_rig("api", *(bead(f"api-{n}") for n in range(6)))
    children = [user.start("ready", "--claim", "--json") for _ in range(8)]
    claimed_ids = [bead_id for child in children for bead_id in get_ids(json.loads(child.communicate(timeout=300)[0]))]
    assert sorted(claimed_ids) == [f"api-{n}" for n in range(6)]


def test_close_unblocks_dependent_in_other_rig(user, make_rig):
    make_rig("api", bead("api-1"))
    make_rig("web", bead("web-1"))
    assert user.json("dep", "add", "web-1", "api-1")["depends_on_id"] == "external:api:api-1"
    assert get_ready_ids(user) == {"api-1"}
    user.json("close", "api-1")
    assert get_ready_ids(user) == {"web-1"}
    user.json("reopen", "api-1")
    user.json("dep", "remove", "web-1", "api-1")
    assert get_ready_ids(user) == {"api-1", "web-1"}


def test_bd_close_unblocks_dependent_in_other_rig(user, bd):
    store = bd.create_store("api", bead("api-1"))
    user.add_rig("web", bead("web-1", "external:api:api-1"))
    assert get_ready_ids(user) == {"api-1"}
    store.run("close", "api-1")
    assert get_ready_ids(user) == {"web-1"}


def test_dolt_export_not_written_without_bd(user, fake_bd):
    fake_bd.write_embedded_store("api", bead("api-1"))
    export = user.add_rig("api", bead("api-1"))
    before = export.read_bytes()
    fake_bd.set_behavior("api", bead("api-1"), fails="database is locked")
    assert "database is locked" in user.run("close", "api-1").err
    user.env["AB_STORAGE__BD"] = "no-such-bd"
    for args in (["create", "New"], ["ready", "--claim"]):
        assert user.run(*args).code == 1
    assert export.read_bytes() == before


@pytest.mark.parametrize(
    ("args", "expected_text"),
    [
        (["create", " "], "empty"),
        (["create", "é" * 251], "limit is 500"),
        (["create", "x", "-d", "y" * 70_000], "limit"),
        (["create", "x", "-t", "buug"], "`bug`"),
        (["create", "x", "--due", "01/02/2027"], "year first"),
        (["create", "x", "--deps", "blokcs:api-1"], "`blocks`"),
        (["create", "x", "--deps", "api-9"], "no bead"),
        (["create", "x", "--metadata", "[1]"], "object"),
        (["create", "x", "--body-file", "missing.md"], "missing.md"),
        (["create", "x", "--parent", "api-1", "--deps", "blocks:api-1"], "cycle"),
        (["update", "api-1", "--title", "x", "--parent", "api-9"], "no bead"),
        (["update", "api-1"], "nothing to change"),
        (["update", "api-1", "-s", "tombstone"], "no status"),
        (["update", "api-1", "-s", "done"], "status.custom"),
        (["update", "api-1", "--claim", "-a", "bo"], "--actor"),
        (["comments", "add", "api-1", ""], "empty"),
        (["edit", "api-1"], "terminal"),
    ],
)
def test_rejected_change_leaves_store_unchanged(user, args, expected_text):
    store = user.add_rig("api", bead("api-1"))
    before = store.read_bytes()
    result = user.run(*args)
    assert (bool(result.code), store.read_bytes()) == (True, before)
    assert expected_text in result.err


def test_create_selects_named_or_current_rig(user):
    user.add_rig("api")
    user.cwd = user.write_store("stranger").parents[1]
    assert user.run("create", "x").code == 2
    user.cwd = user.home
    assert user.json("create", "x")["rig"] == "api"
    user.add_rig("blog", context="personal")
    assert "api, blog" in user.run("create", "x").err
    user.cwd = user.home / "blog"
    assert [user.json("create", "x", *flags)["rig"] for flags in ([], ["--rig", "api"])] == ["blog", "api"]


def test_edit_conflict_preserves_draft(user):
    user.add_rig("api", bead("api-1", description="Old"))
    user.env["EDITOR"] = "sed -i s/Old/New/"
    assert user.spawn("edit", "api-1", "--json").json["description"] == "New"
    user.env["EDITOR"] = "ab update api-1 -d Theirs && sed -i s/New/Mine/"
    result = user.spawn("edit", "api-1")
    [draft] = user.home.rglob("description-*.md")
    assert (result.code, str(draft) in result.err, draft.read_text()) == (1, True, "Mine\n")
    assert user.json("show", "api-1")["description"] == "Theirs"


def test_rig_init_creates_only_store_files(user):
    repository = user.home / "My.Site"
    repository.mkdir()
    assert user.run("rig", "add", repository, "--init", "--context", "a/b").code == 2
    assert list(repository.iterdir()) == []
    for _ in range(2):
        user.json("rig", "add", repository, "--init", "--context", "work", "--prefix", "www")
        assert user.run("create", "First", "--silent").out.startswith("www-")
    assert sorted(path.name for path in repository.rglob("*")) == [".beads", "config.yaml", "issues.jsonl"]
    assert len(user.json("list")) == 2


def test_author_follows_git_config_includes(user):
    user.add_rig("api")
    included = user.home / "included"
    (user.home / ".gitconfig").write_text(f"[user]\nemail = me@example.com\n[include]\npath = {included}\n")
    for name in ("Ann", "Bo Brown"):
        included.write_text(f"[user]\nname = {name}\n")
        created = user.json("create", "New")
        assert (created["created_by"], created["owner"]) == (name, "me@example.com")
    user.env["BEADS_ACTOR"] = "bot"
    assert user.json("create", "New")["created_by"] == "bot"


def test_metadata_merge_and_notes_append(user, make_rig):
    make_rig("api", bead("api-1", metadata={"a": 1, "b": 1}))
    changed = user.json("update", "api-1", "--metadata", '{"b": 2}', "--notes", "one", "--append-notes", "two")
    assert (changed["metadata"], changed["notes"]) == ({"a": 1, "b": 2}, "one\ntwo")


def test_concurrent_memories_with_same_prefix_all_stored(user):
    user.add_rig("api")
    for child in [user.start("remember", f"a b c d e f g h {number}") for number in range(6)]:
        child.communicate(timeout=120)
    assert len(user.json("memories")) == 6


@pytest.mark.parametrize("field", ["title", "description", "status", "assignee", "due_at"])
@pytest.mark.parametrize("value", [7, True, ["text"], {"text": "x"}])
def test_non_string_text_field_rejected(user, field, value):
    store = user.add_rig("api", bead("api-1"))
    before = store.read_bytes()
    message = f"The {field.replace('_', ' ')} must be a string, not {type(value).__name__}"
    with pytest.raises(UsageError, match=message):
        create_bead(user.host(), {"title": "New", field: value})
    with pytest.raises(UsageError, match=message):
        update_bead(user.host(), "api-1", Change({field: value}))
    assert store.read_bytes() == before
