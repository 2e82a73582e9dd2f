"""Pushes: selection, lost responses, crashes and the state database."""

import json
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from allbeads.errors import AbError
from allbeads.protocols.sources import RefusedError, UnavailableError
from allbeads.protocols.writing import Author, Change
from allbeads.testing import bead
from allbeads_federation.stores import open_store
from allbeads_mirror.state import Link, SyncState, open_state
from tests.mirror.fake_tracker import WRITE_CALLS, SimulatedKill, apply_lossy_conversion, make_fault


def test_only_selected_beads_exported_and_dry_run_matches(mirror, site, user):
    exported = {"labels": ["export:mem"]}
    checkpoint = {"author": "relay-1", "text": json.dumps({"kind": "agent-relay-checkpoint"})}
    user.write_store(
        "app",
        bead("app-1", "app-2", comments=[checkpoint, {"author": "me", "text": "Note"}], **exported),
        bead("app-2", status="closed", **exported),
        bead("app-3"),
        bead("app-4", ephemeral=True, **exported),
        bead("app-5", external_ref="other:1", **exported),
        *(bead(f"app-{kind}", issue_type=kind, **exported) for kind in ("message", "agent", "molecule")),
    )
    site.add_item("Theirs")
    before = mirror.get_store_path().read_bytes()
    planned = mirror.run_sync(dry_run=True)
    assert (site.writes, mirror.get_store_path().read_bytes(), mirror.get_status()["cursor"]) == ([], before, None)
    assert [write["id"] for write in mirror.get_status()["waiting"]] == ["app-1", "app-2"]
    assert mirror.run_sync() == planned
    assert site.writes == ["create", "create", "comment", "link", "update"]
    assert len(site.writes) == sum(change["side"] == "tracker" for change in planned)
    assert not any(item.fields["labels"] for item in site.items.values())
    mirror.assert_sync_is_noop()
    mirror.sources[0].settings["export"] = "all"
    assert [change["id"] for change in mirror.run_sync()] == ["app-3"]


def test_closed_beads_converge_despite_failures(mirror, site, user):
    user.write_store("app", *(bead(f"app-{n}", status="closed", labels=["export:mem"]) for n in range(80)))
    site.fault = make_fault("update", "before", UnavailableError("Rate limit."))
    assert "80 bead(s) are unfinished" in mirror.try_sync(pull=False)["problems"][-1]["message"]
    site.fault = make_fault("update", "before", times=20)
    assert len(mirror.try_sync(pull=False)["problems"]) == len(mirror.get_status()["waiting"]) == 20
    site.fault = make_fault("update", "after", times=5)
    assert len(mirror.try_sync(pull=False)["problems"]) == 5
    mirror.run_sync(pull=False)
    assert [item.fields["status"] for item in site.items.values()] == ["closed"] * 80
    assert site.writes.count("update") == 80
    mirror.assert_sync_is_noop()


def test_lost_response_with_search_lag_creates_no_duplicate(mirror, site, user):
    user.write_store("app", bead("app-1", description="*a*", labels=["export:mem"]))
    site.fault, site.hidden = make_fault("create", "after"), {"1"}
    mirror.try_sync()
    assert "does not show the item yet" in mirror.try_sync()["error"]["message"]
    site.hidden = set()
    user.json("comments", "add", "app-1", "Ours")
    site.fault = make_fault("comment", "after")
    mirror.try_sync()
    site.add_comment("1", "By hand, from the same account")
    mirror.run_sync()
    assert site.writes == ["create", "comment"]
    assert len(mirror.read_beads()) == 1
    assert mirror.find_bead("1")["description"] == "*a*"
    assert (mirror.get_comment_text("1").count("Ours"), mirror.get_comment_text("1").count("By hand")) == (1, 1)
    mirror.assert_sync_is_noop()


def test_concurrent_syncs_are_serialized(mirror, site, user):
    user.write_store("app", *(bead(f"app-{n}", labels=["export:mem"]) for n in range(10)))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: mirror.run_sync(), range(3)))
    assert len(site.items) == len(mirror.read_beads()) == 10


def test_newer_state_version_rejected(mirror, user):
    mirror.run_sync()
    with closing(sqlite3.connect(user.home / ".local/state/allbeads/mirror/work/state.db")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(AbError, match="has format version 99; this build reads up to 1"):
        mirror.run_sync()


@pytest.mark.parametrize("seed", range(8))
def test_random_edits_converge_despite_faults(mirror, site, user, seed, monkeypatch):
    rng = random.Random(seed)
    host = user.host()
    save_links = SyncState.save_links
    store = open_store(host, host.contexts["work"].rigs[0])
    mirror.sources[0].settings |= {"export": "all", "search_lag_seconds": 0}
    comment_texts = []
    last_titles = {}
    created_count = 0
    fault_probability = 0.12

    def inject_fault(call, stage):
        if rng.random() < fault_probability * (1 if call in WRITE_CALLS else 0.3):
            errors = [SimulatedKill(), AbError("Dropped.")]
            if stage == "before":
                errors.append(RefusedError("No."))
            raise rng.choice(errors)

    def save_or_kill(state, links):
        if rng.random() < fault_probability / 3:
            raise SimulatedKill
        save_links(state, links)

    site.fault = inject_fault
    monkeypatch.setattr(SyncState, "save_links", save_or_kill)
    for step in range(60):
        values = {"title": f"T{step}.", "description": f"*D{step}*", "priority": rng.randrange(5)}
        values |= {"status": rng.choice(["open", "closed", "blocked"]), "labels": rng.sample("abc", 2)}
        field, beads, roll = rng.choice(list(values)), mirror.read_beads(), rng.random()
        with store.writing(Author("me")) as writer:
            if roll < 0.1 or not (beads or site.items):
                created_count += 1
                if step % 2:
                    site.add_item(f"N{step}")
                else:
                    writer.create({"title": f"N{step}", "priority": 2}, None, [])
            elif roll < 0.35 and beads:
                bead_id = rng.choice(beads)["id"]
                writer.update(bead_id, Change({field: values[field]}))
                if field == "title":
                    last_titles[bead_id] = values[field]
            elif roll < 0.6 and site.items:
                site.edit_fields(rng.choice(list(site.items)), **apply_lossy_conversion({field: values[field]}))
            elif roll < 0.7 and beads and site.items:
                text = f"C{step}."
                comment_texts.append(text)
                if step % 2:
                    site.add_comment(rng.choice(list(site.items)), text)
                else:
                    writer.comment(beads[-1]["id"], text)
        if roll >= 0.7:
            with suppress(SimulatedKill):
                mirror.try_sync(**rng.choice([{}, {}, {"pull": False}, {"push": False}]))
    fault_probability = 0
    mirror.try_sync()
    mirror.run_sync()
    mirror.assert_sync_is_noop()
    assert len(site.items) == len(mirror.read_beads()) == created_count
    for item in site.items.values():
        record = {"description": "", "labels": []} | mirror.find_bead(item.id)
        record["labels"] = [label for label in record["labels"] if label != "sync-conflict"]
        assert apply_lossy_conversion({name: record[name] for name in item.fields}) == item.fields
        title = last_titles.get(record["id"], record["title"])
        assert title in (record["title"], *site.titles) or title in mirror.get_comment_text(item.id)
    remarks = " ".join(remark.text for item in site.items.values() for remark in item.remarks)
    assert all(remarks.count(text) == mirror.get_store_path().read_text().count(text) == 1 for text in comment_texts)


def test_links_saved_atomically(user):
    with open_state(user.host(), "work"):
        pass
    with closing(sqlite3.connect(user.home / ".local/state/allbeads/mirror/work/state.db")) as database:
        database.execute(
            "CREATE TRIGGER reject BEFORE INSERT ON links WHEN NEW.bead = 'app-2' BEGIN SELECT RAISE(ABORT, 'No'); END"
        )
    with pytest.raises(AbError, match=r"state\.db can't be used"), open_state(user.host(), "work") as state:
        state.save_links([Link("app", bead_id, "one", "memory") for bead_id in ("app-1", "app-2")])
    with open_state(user.host(), "work") as state:
        assert state.links == {}
