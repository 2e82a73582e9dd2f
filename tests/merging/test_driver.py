import os
import shutil

import pytest

from allbeads.testing import bead
from tests.helpers import make_parent_edge
from tests.merging.helpers import (
    Repository,
    encode_jsonl,
    format_time,
    get_comment_texts,
    get_edge_targets,
    make_comment,
)

START = bead("a-1")
CLOSED = bead("a-1", status="closed", updated_at=format_time(1))
RETITLED = bead("a-1", title="New", updated_at=format_time(2))


def create_diverged_repository(user, name="api", **options):
    repository = Repository(user, name, START, **options)
    repository.commit(CLOSED, bead("a-2"), on="side")
    repository.commit(RETITLED, bead("a-3"), on="main")
    return repository


def assert_merged(repository):
    beads = repository.beads
    assert (sorted(beads), beads["a-1"]["status"], beads["a-1"]["title"]) == (["a-1", "a-2", "a-3"], "closed", "New")


@pytest.mark.parametrize("args", [("merge", "--no-edit", "side"), ("rebase", "side"), ("cherry-pick", "side")])
def test_driver_works_with_minimal_path_and_broken_config(user, args):
    repository = create_diverged_repository(user)
    user.json("rig", "add", repository.path)
    assert user.json("merge-driver", "install", "--rig", "api")["installed"]
    assert repository.git("status", "--porcelain").stdout == ""
    user.env["PATH"] = os.path.dirname(shutil.which("git"))
    user.write_config("broken [")
    repository.git(*args)
    assert_merged(repository)


@pytest.mark.parametrize("existing_driver", ["beads", "union"])
def test_existing_merge_attribute_overridden_and_restored(user, existing_driver):
    repository = create_diverged_repository(user)
    user.cwd = repository.path
    (repository.path / ".gitattributes").write_text(f".beads/issues.jsonl merge={existing_driver}\n")
    attributes_file = repository.path / ".git/info/attributes"
    attributes_file.write_bytes(b"*.png binary\r\n")
    config = (repository.path / ".git/config").read_text()
    assert f"overrides `merge={existing_driver}`" in user.run("merge-driver", "install").out
    user.json("merge-driver", "install")
    assert attributes_file.read_text().count("allbeads") == 1
    repository.git("merge", "--no-edit", "side")
    assert_merged(repository)
    for _ in range(2):
        removed = user.json("merge-driver", "remove")
        assert (removed["installed"], removed["other_driver"]) == (False, existing_driver)
    assert (attributes_file.read_bytes(), (repository.path / ".git/config").read_text()) == (
        b"*.png binary\r\n",
        config,
    )


def test_store_path_with_special_characters(user):
    repository = create_diverged_repository(user, "it's mine", within='a [b] "é"')
    assert user.json("merge-driver", "install", repository.file)["installed"]
    repository.git("merge", "--no-edit", "side")
    assert_merged(repository)


def test_install_from_worktree_applies_to_repository(user):
    repository = create_diverged_repository(user)
    repository.git("worktree", "add", "-q", "../tree", "side")
    user.json("merge-driver", "install", user.home / "tree")
    repository.git("merge", "--no-edit", "side")
    assert_merged(repository)


def test_missing_driver_leaves_conflict_markers(user):
    repository = create_diverged_repository(user)
    user.json("merge-driver", "install", repository.path)
    command = repository.git("config", "merge.allbeads.driver").stdout.strip()
    repository.git("config", "merge.allbeads.driver", f"{user.home}/gone{command}")
    assert repository.git("merge", "side", check=False).returncode
    assert b'"a-2"' in repository.file.read_bytes()
    user.json("repair", repository.path)
    assert_merged(repository)


def test_colliding_children_survive_rebase(user):
    repository = Repository(user, "api", bead("a-x", issue_type="epic"))
    user.json("rig", "add", repository.path)
    user.json("merge-driver", "install", "--rig", "api")
    user.cwd = repository.path
    for branch, args in [
        ("main", ["create", "Ann's", "--parent", "a-x"]),
        ("side", ["create", "Bob's", "--parent", "a-x"]),
        ("side", ["create", "Bob's second", "--parent", "a-x"]),
        ("side", ["dep", "add", "a-x.2", "a-x.1"]),
        ("side", ["close", "a-x.1"]),
    ]:
        repository.git("switch", "-q", branch)
        user.json(*args)
        repository.git("commit", "-qam", "Change beads")
    repository.git("rebase", "main")
    beads = repository.beads
    assert [(beads[f"a-x.{n}"]["title"], beads[f"a-x.{n}"]["status"]) for n in (1, 2, 3)] == [
        ("Ann's", "open"),
        ("Bob's", "closed"),
        ("Bob's second", "open"),
    ]
    assert get_edge_targets(beads["a-x.3"]) == {"a-x", "a-x.2"}


def test_invalid_input_changes_nothing(user, fake_bd):
    fake_bd.write_embedded_store("dolt")
    user.write_store("plain")
    (user.home / "ours").write_bytes(encode_jsonl(START))
    for args, cause in [
        (["merge-driver", "install", "dolt"], "Dolt store"),
        (["merge-driver", "install", "plain"], "not a git repository"),
        (["merge-driver", "install"], "no Beads store"),
        (["merge-driver", "install", "--rig", "nope"], "no rig `nope`"),
        (["merge", os.devnull, "ours", "missing"], "missing: No such file"),
    ]:
        result = user.run(*args)
        assert (result.code, cause in result.err) == (1, True), result
    assert (user.home / "ours").read_bytes() == encode_jsonl(START)


def test_bd_imports_merge_result_over_either_side(user, bd):
    def make_side(name, minute, **fields):
        created = {"title": name, "created_at": format_time(minute), "updated_at": format_time(minute)}
        epic = bead("api-x", title=name, labels=[name], updated_at=format_time(minute), **fields)
        return [epic, bead("api-x.1", make_parent_edge("api-x"), **created)]

    sides = [make_side("ann", 1, comments=[make_comment("hello", id="c-1")]), make_side("bob", 2, priority=0)]
    for name, lines in zip(("base", "ours", "theirs"), [[bead("api-x")], *sides], strict=True):
        (user.home / name).write_bytes(encode_jsonl(*lines))
    user.json("merge", "base", "ours", "theirs")
    for number, lines in enumerate(sides):
        store = bd.create_store(f"api{number}", *lines, prefix="api", context=None)
        store.run("import", user.home / "ours")
        epic = store.json("show", "api-x")[0]
        assert (epic["title"], epic["priority"], sorted(epic["labels"])) == ("bob", 0, ["ann", "bob"])
        assert [store.json("show", f"api-x.{n}")[0]["title"] for n in (1, 2)] == ["ann", "bob"]
        assert get_comment_texts({"comments": store.json("comments", "api-x")}) == [
            "hello",
            "A merge replaced this title:\n\nann",
        ]
        assert len(store.json("comments", "api-x.2")) == 1
