"""Stores on a database server, written by the real bd."""

import pytest

from allbeads.model import Rig
from allbeads.testing import bead
from tests.bd import hide_bd
from tests.storage.helpers import get_rig_status, list_ids, write_beads_files


@pytest.fixture
def store(bd):
    return bd.create_store("api", bead("api-1"), bead("api-2", "api-1", labels=["ui"]), bead("api-3", priority=0))


def count_exports(bd):
    return sum("export" in args for args in bd.read_calls())


def test_unchanged_store_exported_once(user, bd, store):
    assert [record["id"] for record in user.json("ready")] == ["api-3", "api-1"]
    store.run("show", "api-1")
    assert user.json("show", "api-2")["labels"] == ["ui"]
    assert (get_rig_status(user)["layout"], get_rig_status(user)["stale"]) == ("dolt-server", None)
    assert bd.read_calls() == [["--readonly", "export", "--all"]]


def test_every_change_type_detected(user, bd, store):
    changes = [
        (("update", "api-1", "--title", "One"), "title", "One"),
        (("label", "add", "api-1", "new"), "labels", ["new"]),
        (("label", "remove", "api-1", "new"), "labels", None),
        (("dep", "add", "api-1", "api-3"), "state", "blocked"),
        (("dep", "remove", "api-1", "api-3"), "state", "ready"),
        (("comments", "add", "api-1", "Hello"), "comment_count", 1),
        (("delete", "api-2", "--force"), "dependents", []),
        (("close", "api-1"), "state", "closed"),
    ]
    for args, field, value in changes:
        store.run(*args)
        assert user.json("show", "api-1").get(field) == value, args
    assert list_ids(user) == ["api-1", "api-3"]
    assert count_exports(bd) == 1 + len(changes)


def test_updates_within_one_second_detected(user, store):
    for title in ("One", "Two"):
        store.run("update", "api-1", "--title", title)
        store.sql("UPDATE issues SET updated_at = '2026-03-01 10:00:00'")  # however slow this machine is
        assert user.json("show", "api-1")["title"] == title


def test_new_memory_detected(user, store):
    store.run("remember", "Use tabs", "--key", "style")
    user.json("list")
    host = user.host()
    assert host.plugins.open_store(host, Rig("work", "api", str(store.path))).read().memories == {"style": "Use tabs"}


def test_new_wisp_detected_without_warning(user, store):
    wisp = store.json("create", "Passing", "--ephemeral")["id"]
    assert user.run("list").err == ""
    assert wisp in list_ids(user) and wisp not in list_ids(user, "ready")


def test_gate_blocks_dependent(user, store):
    store.run("config", "set", "types.custom", "gate")
    store.run("create", "Approval", "--type", "gate", "--id", "api-gate")
    store.run("dep", "add", "api-3", "api-gate")
    assert list_ids(user, "ready") == [record["id"] for record in store.json("ready")] == ["api-1"]
    store.run("close", "api-gate", "--force")
    assert list_ids(user, "ready") == ["api-1", "api-3"]


def test_show_fetches_comments_missing_from_export(user, store):
    store.run("comments", "add", "api-1", "Looks good")
    assert [comment["text"] for comment in user.json("show", "api-1")["comments"]] == ["Looks good"]
    assert "Looks good" in user.run("show", "api-1").out


def test_stores_on_one_server_are_isolated(user, bd, store):
    bd.create_store("web", bead("web-1"))
    user.env["BEADS_DOLT_SERVER_DATABASE"] = store.database
    assert list_ids(user, "list", "--rig", "web") == ["web-1"]
    assert count_exports(bd) == 2


def test_port_read_from_port_file(user, bd, store):
    write_beads_files(user, "api", {"dolt-server.port": user.env.pop("BEADS_DOLT_SERVER_PORT") + "\r\n"})
    assert (get_rig_status(user)["stale"], count_exports(bd)) == (None, 1)


def test_dolt_hash_function_preferred(user, bd, store):
    store.sql("CREATE FUNCTION DOLT_HASHOF_DB() RETURNS TEXT RETURN (SELECT max(priority) FROM issues)")
    user.json("list")
    before = count_exports(bd)
    store.run("update", "api-1", "--title", "Not in this hash")
    user.json("list")
    assert count_exports(bd) == before
    store.run("update", "api-1", "--priority", "4")
    assert user.json("show", "api-1")["priority"] == 4


def test_changed_store_is_stale_without_bd(user, store):
    hide_bd(user)
    assert get_rig_status(user)["stale"] is None
    store.run("close", "api-3")
    result = user.run("--json", "show", "api-3")
    assert result.json["status"] == "open" and 0 <= result.json["stale"]["age_seconds"] < 600
    assert "work/api may be stale: its export is" in result.err and "bd is not installed" in result.err
