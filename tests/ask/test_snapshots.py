"""Saving, comparing, restoring and deleting snapshots."""

import os
import random
import shutil

import pytest

from allbeads_ask.history import events
from allbeads_ask.snapshots import restore, store
from allbeads_ask.snapshots.diff import diff_snapshots
from allbeads_ask.snapshots.restore import restore_snapshot
from tests.ask.helpers import AskHarness

LOGS = ("agents/product/memory.log.md", "shared/messages/events.jsonl")


@pytest.fixture
def harness(user):
    return AskHarness(user)


def read_tree(harness, logs=False):
    paths = [path for directory in ("agents", "shared") for path in (harness.path / directory).rglob("*")]
    return {
        str(path.relative_to(harness.path)): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), os.access(path, os.X_OK))
        for path in paths
        if (path.is_symlink() or path.is_file()) and (logs or path.name not in ("memory.log.md", "events.jsonl"))
    }


@pytest.mark.parametrize("name", [".snapshots", ".snapshots/.branches"])
def test_symlinked_snapshot_directory_rejected(harness, name):
    (outside := harness.user.home / "outside").mkdir()
    (harness.path / name).parent.mkdir(exist_ok=True)
    (harness.path / name).symlink_to(outside)
    for arguments in (["save"], ["branch", "other"], ["list"]):
        assert "is a link" in harness.user.run("ask", "snapshot", *arguments).err
    assert not list(outside.iterdir())


def test_delete_removes_snapshot_and_state_but_no_link_target(harness, user):
    (harness.path / "shared/artifacts/code").symlink_to(harness.path / "src")
    for name in ("one", "damaged", "kept"):
        store.save_snapshot(harness.project, name)
    store.create_branch(harness.project, "other", "one")
    os.makedirs(state := harness.project.with_branch("other").state_directory)
    harness.write_file(".snapshots/damaged/snapshot.json", "{")
    (harness.path / ".snapshots/link").symlink_to(harness.path / "src")
    for name in ("ONE", "damaged", "link"):
        assert user.json("ask", "snapshot", "delete", name)["name"] == name.lower()
    assert [user.run("ask", "snapshot", "delete", name).code for name in ("one", "..", ".branches", "")] == [2] * 4
    user.env["ASK_BRANCH"] = "other"
    user.json("ask", "snapshot", "delete", "other")
    del user.env["ASK_BRANCH"]
    assert sorted(os.listdir(harness.path / ".snapshots")) == [".branches", ".gitignore", "kept"]
    assert (os.listdir(harness.project.branches_directory), os.path.exists(state)) == ([], False)
    assert harness.read_file("src/app.py") == "RETRIES = 3\n"
    assert harness.read_events("snapshot")[-1]["action"] == "delete"


def test_delete_rejected_while_role_is_up(harness, user):
    store.create_branch(harness.project, "other")
    user.env["ASK_BRANCH"] = "other"
    user.json("ask", "up", "product")
    refused = user.run("ask", "snapshot", "delete", "other")
    user.json("ask", "down", "--all")
    assert (refused.code, "up: product" in refused.err) == (4, True)
    user.json("ask", "snapshot", "delete", "other")


def change_random_path(harness, rng):
    path = harness.path / rng.choice(["shared/artifacts", "agents/product"]) / rng.choice(["a", "a/b", "é x", "c"])
    if path.parent.name == "a" and not path.parent.is_dir():
        path.parent.unlink(missing_ok=True)
    path.parent.mkdir(exist_ok=True)
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    kind = rng.choice(["file", "file", "link", "gone"])
    if kind == "file":
        path.write_bytes(rng.randbytes(rng.randrange(20)))
        path.chmod(rng.choice([0o644, 0o755]))
    elif kind == "link":
        path.symlink_to(rng.choice([harness.path / "README.md", "nowhere"]))


def test_restore_reproduces_any_state_and_logs_only_grow(harness):
    rng, project, states = random.Random(3), harness.project, {}
    readme = harness.read_file("README.md")
    for step in range(10):
        for _ in range(5):
            change_random_path(harness, rng)
        harness.write_file(LOGS[0], harness.read_file(LOGS[0]) + f"## {step}\n\nLearnt.\n\n")
        if step % 3 == 0:
            states[store.save_snapshot(project)["name"]] = read_tree(harness)
            continue
        name, current, logs = rng.choice([*states]), read_tree(harness), [harness.read_file(path) for path in LOGS]
        differing = {path for path in {*current, *states[name]} if current.get(path) != states[name].get(path)}
        assert {diff["path"] for diff in diff_snapshots(project, name)} - {*LOGS} == differing
        states[restore_snapshot(project, name)["backup"]] = current
        assert read_tree(harness) == states[name]
        assert harness.read_file(LOGS[0]) == logs[0]
        assert harness.read_file(LOGS[1]).startswith(logs[1])
    assert harness.read_file("README.md") == readme


def test_save_list_diff_and_undo(harness, user):
    user.json("ask", "snapshot", "save", "one", "-m", "At first")
    assert user.run("ask", "snapshot", "save", "ONE").code == user.run("ask", "snapshot", "save", "../x").code == 4
    assert ".snapshots" not in harness.run_git("status", "--short")
    user.json("ask", "init", "security")
    harness.write_file("agents/security/memory.log.md", "## Kept\n")
    harness.write_file("agents/product/memory.md", "Offline is required.\n")
    harness.write_file("shared/money.py", "The repository's own code.\n")
    assert "+Offline is required." in user.run("ask", "snapshot", "diff", "one").out
    current = read_tree(harness)
    backup = user.json("ask", "snapshot", "restore", "one")["backup"]
    assert harness.read_file("agents/product/memory.md") == ""
    assert os.listdir(harness.path / "agents/security/inbox") == []
    assert harness.read_file("agents/security/memory.log.md") == "## Kept\n"
    assert (harness.path / "shared/money.py").exists()
    user.json("ask", "snapshot", "restore", backup)
    assert read_tree(harness) == current
    assert [snapshot["name"] for snapshot in user.json("ask", "snapshot", "list")] == ["one", backup, f"{backup}-2"]
    assert "`one`" in user.run("ask", "snapshot", "restore", "onee").err


def test_restore_merges_missing_log_entries_once(harness):
    project = harness.project
    harness.write_file(LOGS[0], "## Monday\n\nSaid yes.\n\n")
    events.append_event(project, "note", {"text": "old"})
    store.save_snapshot(project, "one")
    shutil.rmtree(harness.path / "shared")
    harness.write_file(LOGS[0], "## Tuesday\n\nSaid yes.\n\n")
    for _ in range(2):
        restore_snapshot(project, "one")
    assert harness.read_file(LOGS[0]) == "## Tuesday\n\nSaid yes.\n\n## Monday\n\nSaid yes.\n\n"
    assert len(harness.read_events("note")) == 1


def test_write_during_restore_preserved(harness, monkeypatch):
    store.save_snapshot(harness.project, "one")
    harness.write_file("agents/product/memory.md", "Before.\n")

    def save_then_write(*arguments):
        snapshot = store.create_snapshot(*arguments)
        harness.write_file("agents/product/memory.md", "Meanwhile.\n")
        return snapshot

    monkeypatch.setattr(restore, "create_snapshot", save_then_write)
    assert restore_snapshot(harness.project, "one")["left"] == ["agents/product/memory.md"]
    assert harness.read_file("agents/product/memory.md") == "Meanwhile.\n"
