"""A migration across four rigs, from the Boss's plan to the automatic closing of its epic."""

import os
import random
import signal
import time

import pytest

from allbeads.testing import bead
from tests.helpers import get_ready_ids, make_parent_edge
from tests.sheriff.remote_repositories import find_bead_copy, run_cycle

RIGS = ("api", "scripts", "web", "analytics")
API = '<project name="api.git"><annotation key="allbeads.persona" name="allbeads.persona" value="backend"/></project>'


@pytest.fixture
def migration(remotes):
    for rig in RIGS:
        beads = [] if rig == "analytics" else [bead(f"{rig}-old", status="closed")]
        remotes.create_remote(rig, *beads)
    remotes.create_boss(
        bead("hq-mig", issue_type="epic"),
        bead("hq-mig.1", make_parent_edge("hq-mig"), labels=["rig:api"], priority=0, description="Use the new ids"),
        bead("hq-mig.2", make_parent_edge("hq-mig"), labels=["rig:scripts"]),
        bead("hq-mig.3", make_parent_edge("hq-mig"), "hq-mig.1", labels=["rig:web"]),
        projects=[API, *RIGS[1:]],
    )


def run_migration(remotes, ann, bo, synchronize):
    """Work through the migration. `synchronize` runs the Sheriffs until nothing changes."""
    synchronize()
    api, scripts, web = (find_bead_copy(ann, f"hq-mig.{n}", rig) for n, rig in enumerate(RIGS[:3], 1))
    assert (api["priority"], api["description"], api["parent"]) == (0, "Use the new ids", "bead://boss/hq-mig")
    assert "persona:backend" in api["labels"]
    assert get_ready_ids(bo, "--claimable") == {api["id"], scripts["id"]}

    ann.json("update", api["id"], "--claim", "--actor", "worker")
    discovery = ann.json(
        "create", "Update analytics", "--rig", "api", "-l", "rig:analytics", "--deps", f"discovered-from:{api['id']}"
    )
    assert discovery["id"] not in get_ready_ids(ann)
    synchronize()
    assert [remotes.read_beads("boss")[bead_id]["status"] for bead_id in ("hq-mig", "hq-mig.1", "hq-mig.2")] == [
        "in_progress",
        "in_progress",
        "open",
    ]
    assert remotes.read_beads("analytics") == {}

    for copy in (api, scripts):
        ann.json("close", copy["id"])
    assert web["id"] in get_ready_ids(ann)
    ann.json("close", web["id"])
    synchronize()
    assert remotes.read_beads("boss")["hq-mig"]["status"] == "in_progress", "the raised bead still awaits approval"

    [request] = bo.json("mail", "requests")
    assert "Update analytics" in request["subject"]
    bo.json("mail", "approve", request["ref"])
    synchronize()
    assert ann.json("mail", "requests") == []
    [analytics] = ann.json("ready", "--claimable")
    assert (analytics["rig"], analytics["parent"]) == ("analytics", "bead://boss/hq-mig")
    ann.json("close", analytics["id"])
    synchronize()

    final = {rig: remotes.read_beads(rig) for rig in ("boss", *RIGS)}
    assert {rig: len(beads) for rig, beads in final.items()} == {
        "boss": 5,
        "api": 3,
        "scripts": 2,
        "web": 2,
        "analytics": 1,
    }
    assert {record["status"] for beads in final.values() for record in beads.values()} == {"closed"}
    heads = remotes.read_refs()
    assert (run_cycle(ann), run_cycle(bo), remotes.read_refs()) == ([], [], heads)


def test_migration_with_one_sheriff(remotes, migration):
    ann = remotes.create_user("ann")
    run_migration(remotes, ann, ann, lambda: run_cycle(ann))


def test_migration_with_opted_in_checkouts(remotes, migration):
    ann = remotes.create_user("ann", "boss", "api", "web")
    ann.json("config", "set", "contexts.work.sheriff.publish", '["*"]')
    run_migration(remotes, ann, ann, lambda: run_cycle(ann))


@pytest.mark.parametrize("seed", [1, 2])
def test_migration_with_concurrent_sheriffs_and_kills(remotes, migration, seed):
    ann, bo = remotes.create_user("ann"), remotes.create_user("bo")
    rng = random.Random(seed)

    def synchronize():
        for _ in range(2):
            children = [user.start("sheriff", "once") for user in rng.sample([ann, bo], 2)]
            time.sleep(0.25 + rng.random() * 0.8)
            if children[0].poll() is None:
                os.kill(children[0].pid, signal.SIGKILL)
            for child in children:
                child.communicate(timeout=120)
        for _ in range(5):
            if not run_cycle(ann) + run_cycle(bo):
                return
        pytest.fail("the Sheriffs did not converge")

    run_migration(remotes, ann, bo, synchronize)
