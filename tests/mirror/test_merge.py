"""Pulls and merges: baselines, conflicts, moves and attachments."""

import pytest

from allbeads.errors import AbError
from allbeads.protocols.sources import Attachment
from allbeads.testing import User, bead
from tests.mirror.fake_tracker import InMemorySource


def test_import_uses_one_request_per_page(mirror, site):
    for number in range(250):
        site.add_item(f"Item {number}", status="closed" if number % 2 else "open", labels=["ui"])
    assert len(mirror.run_sync()) == 250
    assert site.calls == ["page"] * 3
    assert sum(record["status"] == "closed" and record["labels"] == ["ui"] for record in mirror.read_beads()) == 125
    assert mirror.run_sync() == []
    assert site.calls == ["page"] * 4


def test_edits_to_different_fields_merge_without_echo(mirror, site, user):
    item = site.add_item("Old", labels=["a", "b"])
    mirror.run_sync()
    bead_id = mirror.find_bead(item)["id"]
    user.json("update", bead_id, "-p", 0, "-d", "*bold*", "--add-label", "two words", "--remove-label", "a", "--claim")
    site.edit_fields(item, title="New", labels=["a", "c"])
    mirror.run_sync()
    expected = {"title": "New", "priority": 0, "description": "bold", "status": "open", "labels": ["c", "two-words"]}
    assert site.items[item].fields == expected
    record = mirror.find_bead(item)
    assert (record["title"], record["description"], record["status"]) == ("New", "*bold*", "in_progress")
    assert sorted(record["labels"]) == ["c", "two words"]
    mirror.assert_sync_is_noop()
    mirror.delete_state()
    mirror.assert_sync_is_noop()
    assert mirror.get_status()["conflicts"] == []


def test_lost_state_overwrites_nothing(mirror, site, user):
    item = site.add_item("Old")
    site.add_comment(item, "Hello")
    mirror.run_sync()
    bead_id = mirror.find_bead(item)["id"]
    user.json("comments", "add", bead_id, "Hello back")
    mirror.run_sync()
    mirror.delete_state()
    site.edit_fields(item, title="Theirs")
    mirror.assert_sync_is_noop()
    assert "differ in title" in mirror.get_status()["conflicts"][0]["hint"]
    user.json("update", bead_id, "--title", "Ours")
    mirror.run_sync()
    assert site.items[item].fields["title"] == "Ours"
    assert "Theirs" in mirror.get_comment_text(item)
    assert mirror.get_status()["conflicts"] == []


def test_conflict_keeps_both_values_until_resolved(mirror, site, user):
    item = site.add_item("Old")
    mirror.run_sync()
    bead_id = mirror.find_bead(item)["id"]
    user.json("update", bead_id, "--title", "Ours")
    site.edit_fields(item, title="Theirs")
    assert "changed in" in mirror.try_sync(pull=False)["error"]["message"]
    mirror.run_sync(push=False)
    assert mirror.find_bead(item)["title"] == "Theirs"
    assert "Ours" in mirror.get_comment_text(item)
    mirror.assert_sync_is_noop()
    assert site.writes == []
    (conflict,) = mirror.get_status()["conflicts"]
    assert conflict["id"] == bead_id
    user.json(*conflict["hint"].split("`")[1].split()[1:])
    assert mirror.get_status()["conflicts"] == []


def test_stale_listing_does_not_undo_push(mirror, site, user):
    item = site.add_item("Old")
    mirror.run_sync()
    site.stale[item] = site.items[item]
    user.json("close", mirror.find_bead(item)["id"])
    mirror.run_sync()
    mirror.assert_sync_is_noop()


def test_stale_store_copy_is_not_pushed(mirror, site):
    item = site.add_item("Old")
    mirror.run_sync()
    before = mirror.get_store_path().read_bytes()
    site.edit_fields(item, title="New")
    mirror.run_sync()
    mirror.get_store_path().write_bytes(before)
    mirror.try_sync()
    mirror.run_sync()
    assert (site.writes, mirror.find_bead(item)["title"]) == ([], "New")


def test_failed_page_keeps_cursor_and_beads(mirror, site):
    for number in range(150):
        site.add_item(f"Item {number}")

    def fail_second_page(call, stage):
        if len(site.calls) == 2:
            raise AbError("An HTML page.")

    site.fault = fail_second_page
    assert mirror.try_sync()["error"]["message"] == "An HTML page."
    assert (mirror.read_beads(), mirror.get_status()["cursor"]) == ([], None)
    site.fault = lambda call, stage: None
    assert len(mirror.run_sync()) == 150


def test_teammates_import_same_beads_without_duplicates(mirror, create_mirror, site, user, tmp_path):
    site.add_item("Shared")
    bead_id = user.json("create", "Mine", "--rig", "app", "-l", "export:mem")["id"]
    user.json("comments", "add", bead_id, "A note")
    mirror.run_sync()
    other_user = User(tmp_path / "other")
    other_user.add_rig("app")
    teammate = create_mirror(other_user)
    teammate.run_sync()
    assert {record["id"] for record in teammate.read_beads()} == {record["id"] for record in mirror.read_beads()}
    teammate.get_store_path().write_bytes(mirror.get_store_path().read_bytes())
    for item in list(site.items.values()):  # a tracker may hide the markers of other accounts
        site.replace_attributes(item.id, remarks=[remark._replace(marker=None) for remark in item.remarks])
    teammate.delete_state()
    teammate.assert_sync_is_noop()


def test_edges_sync_both_ways_and_by_full_scan(mirror, site, user):
    epic, first, second = (site.add_item(title) for title in ("Epic", "First", "Second"))
    site.replace_attributes(first, parent=epic)
    mirror.run_sync()
    bead_ids = {item: mirror.find_bead(item)["id"] for item in site.items}
    user.json("dep", "add", bead_ids[second], bead_ids[first])
    mirror.run_sync()
    assert site.items[second].blocked_by == [first]
    assert [edge["depends_on_id"] for edge in mirror.find_bead(first)["dependencies"]] == [bead_ids[epic]]
    site.replace_attributes(first, parent=None, keep_timestamp=True)
    site.replace_attributes(epic, blocked_by=[second], keep_timestamp=True)
    site.replace_attributes(first, blocked_by=[second], keep_timestamp=True)  # a cycle, which no store allows
    assert mirror.run_sync() == []
    mirror.sources[0].settings["full_scan_hours"] = 1e-9
    assert sorted(change["action"] for change in mirror.run_sync()) == ["edge added", "edge removed"]
    assert "dependencies" not in mirror.find_bead(first)
    mirror.assert_sync_is_noop()


def test_transfer_round_trip_keeps_one_bead(mirror, site, user):
    user.add_rig("lib")
    mirror.sources.append(InMemorySource(site, "two", "lib"))
    item = site.add_item("Old")
    site.add_comment(item, "Once")
    mirror.run_sync()
    for project in ("two", "one"):
        item = site.transfer_item(item, project)
        site.edit_fields(item, title=f"In {project}")
        mirror.run_sync()
        assert len(mirror.read_beads()) == 1
        assert mirror.read_beads("lib") == []
        assert mirror.find_bead(item)["title"] == f"In {project}"
        user.json("update", mirror.find_bead(item)["id"], "-d", project)
        mirror.run_sync()
        assert site.items[item].fields["description"] == project
    assert mirror.get_comment_text(item).count("Once") == 1
    del site.items[item]
    mirror.assert_sync_is_noop()
    assert "can't be seen" in mirror.get_status()["problems"][0]["message"]


def test_moved_item_keeps_bead_and_deleted_bead_stays_deleted(mirror, site, user):
    moved, deleted = site.add_item("Moved"), site.add_item("Dropped")
    mirror.run_sync()
    bead_id = mirror.find_bead(moved)["id"]
    user.json("delete", mirror.find_bead(deleted)["id"], "--force")
    site.replace_attributes(moved, ref="mem:elsewhere-7")
    mirror.run_sync(full=True)
    assert (mirror.find_bead(moved)["id"], mirror.find_bead(moved)["status"], site.writes) == (bead_id, "open", [])
    mirror.delete_state()
    mirror.assert_sync_is_noop()


@pytest.mark.parametrize("filename", ["../../../x", "/etc/x", "..", "a\0b\n", "é" * 400])
def test_attachment_path_confined_to_directory(mirror, site, user, filename):
    item = site.add_item("Files")
    site.replace_attributes(item, attachments=[Attachment("../1", filename, 4), Attachment("2", "big", 1 << 30)])
    mirror.run_sync()
    (file,) = (user.home / ".local/state/allbeads/mirror/work/attachments/app" / mirror.find_bead(item)["id"]).iterdir()
    assert file.read_text() == "../1"
    assert file.name in mirror.get_comment_text(item)
    mirror.assert_sync_is_noop()


def test_manually_linked_bead_not_reimported(mirror, site, user):
    item = site.add_item("Title of app-1")
    user.write_store("app", bead("app-1", external_ref=site.items[item].ref))
    mirror.assert_sync_is_noop()
    site.edit_fields(item, status="closed")
    mirror.run_sync()
    assert [record["status"] for record in mirror.read_beads()] == ["closed"]


def test_dolt_store_synced_through_bd(user, bd, create_mirror, site):
    bd.create_store("app")
    mirror = create_mirror(user)
    first, second = site.add_item("First", status="closed"), site.add_item("Second", description="Text", labels=["ui"])
    site.replace_attributes(second, blocked_by=[first])
    site.add_comment(second, "Hello")
    mirror.run_sync()
    (record,) = user.json("list")
    user.json("comments", "add", record["id"], "Hello back")
    site.edit_fields(second, title="Renamed")
    mirror.run_sync()
    shown = user.json("show", record["id"])
    assert (shown["title"], len(shown["comments"]), len(shown["dependencies"])) == ("Renamed", 2, 1)
    assert mirror.run_sync(full=True) == []
    assert site.writes == ["comment"]


def test_edited_stale_store_copy_is_not_pushed(mirror, site, user):
    item = site.add_item("Old")
    mirror.run_sync()
    before, bead_id = mirror.get_store_path().read_bytes(), mirror.find_bead(item)["id"]
    site.edit_fields(item, title="New")
    mirror.run_sync()
    mirror.get_store_path().write_bytes(before)
    user.json("update", bead_id, "--notes", "Touched")
    mirror.try_sync()
    mirror.run_sync()
    assert (site.writes, mirror.find_bead(item)["title"]) == ([], "New")
    user.json("update", bead_id, "--title", "Old")
    mirror.run_sync()
    assert site.items[item].fields["title"] == "Old"


def test_conflict_preserves_operators_and_close_reason(mirror, site, user):
    item = site.add_item("Rule")
    mirror.run_sync()
    user.json("update", mirror.find_bead(item)["id"], "-d", "Reject if balance < -100")
    user.json("close", mirror.find_bead(item)["id"], "--reason", "Landed in PR 5")
    site.edit_fields(item, description="Reject if balance >= 100", status="in_progress")
    mirror.run_sync()
    assert mirror.find_bead(item)["description"] == "Reject if balance >= 100"
    assert all(text in mirror.get_comment_text(item) for text in ("< -100", "Landed in PR 5"))


def test_renamed_rig_keeps_links(mirror, site, user):
    item = site.add_item("Old")
    mirror.run_sync()
    user.json("rig", "remove", "app")
    user.json("rig", "add", user.home / "app", "--context", "work", "--name", "login")
    mirror.sources[0].rig = "login"
    site.edit_fields(item, title="New")
    mirror.run_sync()
    assert [record["title"] for record in mirror.read_beads()] == ["New"]
