import json

import pytest

from tests.helpers import get_ready_ids


@pytest.fixture
def expected(real_stores):
    return json.loads((real_stores / "expected.json").read_text())


def test_real_stores_match_expected_counts_and_ready_ids(user, real_stores, expected):
    for name in expected:
        user.json("rig", "add", real_stores / name, "--context", "work")

    everything = user.json("list", "--all", "--limit", "0")
    ready = user.json("ready", "--limit", "0")

    assert len(expected) == 12
    for name, expected_store in expected.items():
        assert sum(bead["rig"] == name for bead in everything) == expected_store["beads"], name
        assert sorted(bead["id"] for bead in ready if bead["rig"] == name) == sorted(expected_store["ready"]), name
    counted = {rig["rig"]: (rig["total_issues"], rig["ready_issues"]) for rig in user.json("stats")["rigs"]}
    assert counted == {
        name: (expected_store["beads"], len(expected_store["ready"])) for name, expected_store in expected.items()
    }


def test_real_stores_discovered_without_registration(user, real_stores, expected):
    user.cwd = real_stores
    assert len(user.json("ready", "--limit", "0")) == sum(
        len(expected_store["ready"]) for expected_store in expected.values()
    )
    user.cwd = real_stores / "cull"
    assert get_ready_ids(user) == set(expected["cull"]["ready"])


def test_commands_render_real_stores(user, real_stores):
    user.cwd = real_stores
    blocked_beads = user.json("blocked", "--limit", "0")
    assert blocked_beads
    for bead in blocked_beads[::5]:
        for command in (["show"], ["why"], ["dep", "tree"], ["dep", "tree", "--direction", "up"]):
            result = user.run(*command, bead["uri"])
            assert (result.code, bead["id"] in result.out) == (0, True)
    assert user.json("dep", "cycles") == []
    assert "daemon" in user.run("search", "DAEMON").out.lower()
