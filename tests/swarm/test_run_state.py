"""The state of an exited worker comes from its run, not from the worker registry."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from allbeads.testing import bead
from tests.helpers import wait_until
from tests.relay.helpers import SUCCESS_SCRIPT
from tests.swarm.harness import EDIT_SCRIPT, WAIT_SCRIPT


@pytest.fixture
def app(swarm):
    """A rig whose worker for app-1 has delivered its change and exited."""
    project = swarm.create_project(bead("app-1"))
    swarm.user.json("swarm", "spawn", "app-1")
    swarm.wait_for_states(app_1="delivered")
    wait_until(lambda: not swarm.list_processes())
    return project


def execute_registry_sql(user, *statements):
    path = Path(user.host().paths.state, "swarm", "roster.sqlite")
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return [connection.execute(statement).fetchall() for statement in statements][-1]


def test_registry_stores_no_run_state(app, swarm, user):
    assert execute_registry_sql(user, "SELECT state, reason, hint FROM workers") == [("waiting", "", "")]
    worker, run = swarm.workers["app-1"], app.run_relay("status")
    assert (worker["phase"], worker["branch"], worker["reason"]) == (run["phase"], run["branch"], run["reason"])
    assert worker["reason"]


@pytest.mark.parametrize("stored_state", ["waiting", "delivered"])
def test_state_stored_by_earlier_release_follows_run(app, swarm, user, stored_state):
    expected = swarm.workers
    execute_registry_sql(user, f"UPDATE workers SET state = '{stored_state}', reason = 'Outdated'")
    assert swarm.workers == expected
    assert [worker["id"] for worker in user.json("swarm", "answer", "app-1", "Again")["workers"]] == ["app-1"]
    wait_until(lambda: app.count_turns("coder", "first") == 2)


def test_registry_stays_readable_by_earlier_release(app, user):
    """A worker that outlives an upgrade opens the registry before each turn, and rejects a later version."""
    assert execute_registry_sql(user, "PRAGMA user_version") == [(1,)]


def test_worker_stays_delivered_during_manual_revision(app, swarm, user):
    app.set_provider("first", f"{EDIT_SCRIPT}; {WAIT_SCRIPT}; {SUCCESS_SCRIPT}")
    with user.start("relay", "revise", "app-1", "Again") as revision:
        try:
            wait_until(lambda: app.count_turns("coder", "first") == 2)
            assert swarm.states == {"app-1": "delivered"}
        finally:
            app.write_file(".resources/go", "")
            revision.communicate(timeout=60)


@pytest.mark.parametrize("content", [b"", b"\0\0garbage"])
def test_damaged_run_cache_rebuilt(app, swarm, user, content):
    expected = swarm.workers
    cache_paths = [
        *app.path.glob(".agents/agent-relay/state/*.jsonl"),
        *app.path.glob(".git/allbeads-ledgers/*/*.jsonl"),
    ]
    assert len(cache_paths) == 2
    for path in cache_paths:
        path.write_bytes(content)
    assert [decision["kind"] for decision in user.json("brief")["decisions"]] == ["merge"]
    for path in cache_paths:
        path.write_bytes(content)
    assert swarm.workers == expected
    assert swarm.run_until_idle() == {"app-1": "delivered"}


def test_abandoned_run_of_closed_bead_not_reported_as_landed(app, swarm, user):
    user.json("close", "app-1", "--force")
    run = app.run_relay("status")
    app.run_git("worktree", "remove", "--force", run["worktree"])
    app.run_git("branch", "-D", run["branch"])
    app.run_relay("cleanup")
    assert swarm.states == {"app-1": "closed"}
    assert user.json("brief")["landed"] == []
    assert swarm.run_until_idle() == {"app-1": "closed"}
