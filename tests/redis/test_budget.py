"""The replication of costs between machines."""

import time
from pathlib import Path

import pytest

from allbeads.testing import User, bead
from allbeads_swarm.costs.database import CostDatabase
from tests.redis.server import RedisServer


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path / "server") as server:
        yield server


@pytest.fixture
def machines(tmp_path, server):
    users = User(tmp_path / "one"), User(tmp_path / "two")
    for user in users:
        user.add_rig("app", bead("app-1"))
        user.add_rig("blog", bead("blog-1"), context="home")
        user.json("config", "set", "contexts.work.mail.url", server.url)
    return users


def record_charge(user, usd, **fields):
    labels = {"at": time.time(), "context": "work", "rig": "app", "bead": "app-1", "allowance": ""}
    with CostDatabase(user.host()) as database:
        return database.save_charge(labels | {"usd": usd} | fields)


def get_total_cost(user, *flags):
    return user.json("swarm", "stats", *flags)["cost"]["usd"]


def test_charges_replicated_once_and_corrected(machines):
    first, second = machines
    row = record_charge(first, 1)
    record_charge(first, 100, context="home", rig="blog", bead="blog-1")
    assert (get_total_cost(first), get_total_cost(second), get_total_cost(second)) == (101, 1, 1)
    record_charge(second, 2)
    record_charge(first, 4, id=row)
    assert (get_total_cost(first), get_total_cost(second), get_total_cost(first)) == (104, 6, 106)


def test_limits_apply_local_config_to_shared_costs(machines):
    first, second = machines
    record_charge(first, 3)
    record_charge(first, 5, at=time.time() - 40 * 86400)
    get_total_cost(first)
    amounts = ("--per-day", 6, "--per-week", 6, "--per-month", 6, "--total", 8)
    second.json("swarm", "budget", "--context", "work", *amounts)
    rows = second.json("swarm", "budget", "app-1", "--per-bead", 4)["limits"]
    used = {row["limit"]: row["used"] for row in rows if row["context"] == "work"}
    assert used == {"per_day": 0.5, "per_week": 0.5, "per_month": 0.5, "total": 1, "per_bead": 2}
    assert not [row for row in first.json("swarm", "budget")["limits"] if row["context"]]


def test_replication_survives_outage_flush_and_resend(machines, server):
    first, second = machines
    get_total_cost(first)
    server.kill()
    row = record_charge(first, 1)
    offline_result = first.run("--json", "swarm", "stats")
    assert (offline_result.json["cost"]["usd"], "left out" in offline_result.err) == (1, True)
    server.start()
    assert (get_total_cost(first), get_total_cost(second)) == (1, 1)
    with CostDatabase(first.host()) as database:
        database.execute_sql("INSERT INTO unsent (context, charge) VALUES ('work', ?)", [row])
    assert (get_total_cost(first), get_total_cost(second)) == (1, 1)
    server.execute_command("FLUSHALL")
    record_charge(first, 2)
    assert (get_total_cost(first), get_total_cost(second)) == (3, 3)
    for path in Path(first.host().paths.state, "swarm").glob("spend.sqlite*"):
        path.unlink()
    record_charge(first, 4)
    assert (get_total_cost(first), get_total_cost(second)) == (7, 7)
