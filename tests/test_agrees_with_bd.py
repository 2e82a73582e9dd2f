"""Differential tests of `ab ready` and `ab blocked` against the real bd, on random graphs."""

import json
import random

import pytest

from allbeads.testing import bead

SIZE = 120
STATUSES = ["open"] * 12 + ["closed"] * 4 + ["in_progress", "blocked", "deferred", "pinned", "hooked", "review"]
INFRASTRUCTURE = ["merge-request", "gate", "molecule", "message", "agent", "role", "rig"]
TYPES = ["task", "bug", "feature", "epic", "chore", "decision", "pm"] * 6 + INFRASTRUCTURE
EDGES = ["blocks", "conditional-blocks", "waits-for", "waits-for", *["parent-child"] * 4]
EDGES += ["related", "discovered-from", "tracks", "blocked-by"]
RARE_FIELDS = [
    {"pinned": True},
    {"ephemeral": True},
    {"is_template": True},
    {"assignee": "ada"},
    {"defer_until": "2099-01-01T00:00:00Z"},
    {"defer_until": "2020-01-01T00:00:00Z"},
]


def generate_graph(seed):
    """Edges lead only to earlier beads, since bd rejects cycles. Targets are skewed, so some have many children."""
    rng = random.Random(seed)
    beads = []
    for number in range(SIZE):
        targets = {int(number * rng.random() ** 2) for _ in range(rng.choice([0, 1, 1, 2]) if number else 0)}
        fields = {"status": rng.choice(STATUSES), "issue_type": rng.choice(TYPES)}
        fields |= {"priority": rng.randrange(5), "created_at": f"2025-01-01T{number // 60:02}:{number % 60:02}:00Z"}
        for rare in RARE_FIELDS:
            fields |= rare if rng.random() < 0.05 else {}
        beads.append(bead(f"g-{number}", *((rng.choice(EDGES), f"g-{item}") for item in sorted(targets)), **fields))
        for edge in beads[-1].get("dependencies", ()):
            if edge["type"] == "waits-for":
                edge["metadata"] = json.dumps({"gate": rng.choice(["all-children", "any-children"])})
    return beads


def get_edge_targets(record, edge_type):
    return {edge["depends_on_id"] for edge in record.get("dependencies", ()) if edge["type"] == edge_type}


def load_without_import_losses(store, beads):
    """`bd import` drops the metadata of edges, and the edges of whatever it files as a wisp. So set those in SQL."""
    store.run("config", "set", "status.custom", "review")
    store.load([item | {"issue_type": "task", "ephemeral": False} for item in beads])
    for edge_type in set(TYPES):
        if matching_ids := [item["id"] for item in beads if item["issue_type"] == edge_type]:
            store.sql("UPDATE issues SET issue_type = %s WHERE id IN %s", edge_type, matching_ids)
    store.sql("UPDATE issues SET ephemeral = 1 WHERE id IN %s", ["", *(b["id"] for b in beads if b.get("ephemeral"))])
    for edge in (edge for item in beads for edge in item.get("dependencies", ()) if "metadata" in edge):
        values = edge["metadata"], edge["issue_id"], edge["depends_on_id"]
        store.sql("UPDATE dependencies SET metadata = %s WHERE issue_id = %s AND depends_on_id = %s", *values)


def get_ids(beads):
    return [item["id"] for item in beads]


@pytest.mark.parametrize("seed", range(6))
def test_ready_and_blocked_agree_with_bd(user, bd, seed):
    beads = generate_graph(seed)
    store = bd.create_store("g", context=None)
    load_without_import_losses(store, beads)
    user.json("rig", "add", store.path, "--context", "work")
    user.add_rig("file", *beads, context="personal")
    bd_ready, bd_blocked = get_ids(store.json("ready", "--limit", 0)), store.json("blocked")
    live = {item["id"] for item in beads if item["status"] not in ("closed", "pinned")}

    # bd 0.62 passes blocking down one level, where 1.0.5 recurses. So propagate its result to all descendants.
    inherited = set()
    for item in beads:
        if item["id"] in live and get_edge_targets(item, "parent-child") & {*get_ids(bd_blocked), *inherited}:
            inherited.add(item["id"])
    # bd 0.62's `blocked` leaves out a bead that waits for the children of a bead that is not live, although its
    # `ready` excludes it: GetBlockedIssues lists only beads for which it can name a live target.
    unlisted = {item["id"] for item in beads if get_edge_targets(item, "waits-for") - live}
    # Its `blocked_by` names the target of `waits-for`, where ours names the children that must close, and only one
    # of several blocked parents.
    comparable = {
        b["id"] for b in beads if not get_edge_targets(b, "waits-for") and len(get_edge_targets(b, "parent-child")) < 2
    }

    assert len(bd_ready) > 10 and len(bd_blocked) > 5
    for rig in ("g", "file"):
        ready, blocked = (user.json(command, "--rig", rig, "--limit", 0) for command in ("ready", "blocked"))
        assert get_ids(ready) == [item for item in bd_ready if item not in inherited]
        assert set(get_ids(blocked)) - unlisted == {*get_ids(bd_blocked), *inherited} - unlisted
        assert [item for item in get_ids(blocked) if item in get_ids(bd_blocked)] == get_ids(bd_blocked)
        blockers_by_id = {item["id"]: sorted(item["blocked_by"]) for item in blocked}
        for item in bd_blocked:
            assert item["id"] not in comparable or blockers_by_id[item["id"]] == sorted(item["blocked_by"])
