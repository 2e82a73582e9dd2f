"""Patrols on several machines that share a context."""

import signal
from types import SimpleNamespace

import pytest

from allbeads_swarm.dashboard.swarm_pane import SwarmPane
from tests.helpers import wait_until
from tests.redis.cluster import Cluster, run_failover_scenario
from tests.redis.server import RedisServer


@pytest.fixture
def cluster(tmp_path):
    with RedisServer(tmp_path / "server", password="open sesame") as server, Cluster(tmp_path, server) as cluster:
        yield cluster


def test_failover_completes_every_bead_once(cluster):
    assert run_failover_scenario(cluster, bead_count=8, timeout=120)["killed"] == 0


def test_dead_machine_run_taken_over_and_back(cluster):
    first, second = cluster.add_machine("one", lease=3), cluster.add_machine("two", lease=3)
    for machine in (first, second):
        machine.hold.touch()
    first.start("relay", "run", "app-1")
    wait_until(lambda: first.started)
    second.sync_from(first)
    assert second.user.run("relay", "run", "app-1").code == 3
    assert second.user.run("swarm", "release", "app-1").code == 3
    assert first.name in second.user.json("swarm", "patrol", "--dry-run")["held"][0]["reason"]
    first.signal_all(signal.SIGKILL)
    second.start_patrol()
    wait_until(lambda: second.started)
    second.signal_all(signal.SIGKILL)
    first.hold.unlink()
    wait_until(lambda: not first.get_leases()["app-1"]["is_held"])
    first.sync_from(second)
    first.user.json("config", "set", "relay.lease_seconds", "60")
    assert first.run_until_idle() == {"app-1": "delivered"}
    files = first.home.glob(".local/state/allbeads/relay/worktrees/work/app/*/app-1.txt")
    assert [path.read_text() for path in files] == ["one\n"] * 2


def test_landed_bead_skipped_until_reopened(cluster):
    first, second = cluster.add_machine("one"), cluster.add_machine("two")
    first.clone.run_relay("run")
    assert second.run_until_idle() == {"app-1": "stopped"}
    commit = first.clone.run_relay("review", expected_exit_code=10)["commit"]
    assert second.get_leases()["app-1"]["delivered"]
    first.clone.run_relay("merge", "--commit", commit)
    assert second.run_until_idle() == {"app-1": "landed"}
    assert second.user.run("relay", "run", "app-1").code == 3
    assert not second.started
    first.user.json("update", "app-1", "-s", "open", "-a", "")
    second.sync_from(first)
    assert second.run_until_idle() == {"app-1": "delivered"}


def test_released_bead_runs_elsewhere(cluster):
    first, second = cluster.add_machine("one"), cluster.add_machine("two")
    assert first.run_until_idle() == {"app-1": "delivered"}
    commit = first.clone.run_relay("status")["commit"]
    second.sync_from(first)
    assert first.name in second.user.json("swarm", "release", "app-1")["notes"][0]
    second.user.json("swarm", "spawn", "app-1")
    wait_until(lambda: second.states == {"app-1": "delivered"})
    assert second.started == ["app-1"]
    assert first.user.run("relay", "merge", "app-1", "--commit", commit).code == 3
    assert first.workers["app-1"]["machine"] == second.name
    first.run_until_idle()
    assert not first.user.json("brief")["decisions"]


def test_remote_worker_controlled(cluster):
    first, second = cluster.add_machine("one", lease=12), cluster.add_machine("two")
    first.hold.touch()
    first.start_patrol()
    wait_until(lambda: first.started)
    assert (second.workers["app-1"]["machine"], second.states) == (first.name, {"app-1": "running"})
    assert first.name in second.user.run("swarm", "list").out
    [item] = SwarmPane.load_items(SimpleNamespace(), second.user.host()).items
    assert first.name in SwarmPane.render_detail(None, item).plain
    for args in (["swarm", "logs", "app-1"], ["relay", "status", "app-1"], ["swarm", "answer", "app-1", "Yes"]):
        result = second.user.run(*args)
        assert (result.code, first.name in result.err) == (3, True)
    assert second.user.json("swarm", "stats")["workers"] == {"running": 1}
    second.user.json("swarm", "pause")
    wait_until(lambda: first.states == second.states == {"app-1": "paused"}, poll_interval=0.2)
    first.user.json("swarm", "resume")
    wait_until(lambda: len(first.started) == 2)
    second.user.json("swarm", "kill", "app-1")
    wait_until(lambda: first.states == second.states == {"app-1": "killed"}, poll_interval=0.2)
    first.hold.unlink()
    second.user.json("swarm", "resume", "app-1")
    wait_until(lambda: second.states == {"app-1": "delivered"}, poll_interval=0.2)


def test_worker_stops_and_resumes_around_outage(cluster):
    first = cluster.add_machine("one", beads=2, lease=3)
    first.hold.touch()
    first.start_patrol("--max-workers", 1)
    wait_until(lambda: first.started)
    cluster.server.kill()
    wait_until(lambda: first.states == {"app-1": "queued"} and "out of reach" in first.log, poll_interval=0.2)
    assert first.user.run("relay", "run", "app-2").code == 1
    assert first.user.json("show", "app-2")["status"] == "open"
    first.user.json("config", "set", "relay.lease_seconds", "60")
    first.hold.unlink()
    cluster.server.start()
    wait_until(lambda: first.states == {"app-1": "delivered", "app-2": "delivered"}, poll_interval=0.2)
    assert first.workers["app-1"]["restarts"] == 0


def test_shared_budget_stops_remote_worker(cluster):
    first, second = cluster.add_machine("one", beads=3), cluster.add_machine("two", beads=3)
    for machine in (first, second):
        machine.user.json("swarm", "budget", "--context", "work", "--per-day", "0.01")
    first.hold.touch()
    first.user.json("swarm", "spawn", "app-1")
    wait_until(lambda: first.started)
    second.run_until_idle("--max-workers", 1)
    wait_until(lambda: first.states == {"app-1": "over-budget", "app-2": "delivered"}, poll_interval=0.2)
    assert "is reached" in first.user.run("swarm", "spawn", "app-3").err


def test_undelivered_order_fails(cluster):
    first = cluster.add_machine("one")
    cluster.server.kill()
    for verb in ("pause", "resume"):
        result = first.user.run("swarm", verb)
        assert (result.code, "have not been told" in result.err) == (1, True)
