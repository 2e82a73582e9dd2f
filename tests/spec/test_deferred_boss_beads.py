"""Deferring or blocking a Boss bead also holds its copies in the rigs."""

import pytest

from allbeads.testing import bead
from tests.helpers import get_ready_ids
from tests.sheriff.remote_repositories import create_boss_bead, find_bead_copy, get_bead_status, run_cycle

HOLD_CASES = [("-s", "deferred", "open"), ("-s", "blocked", "open"), ("--defer", "+30d", "")]


@pytest.fixture
def boss_user(user):
    user.add_rig("api", bead("api-old", status="closed"))
    user.json("boss", "init", "hq", "--context", "work")
    return user


def get_ready_after(boss_user, *arguments):
    """Run `ab ARGUMENTS` and a Sheriff cycle, assert that a second cycle is a no-op, and return the ready ids."""
    boss_user.json(*arguments)
    run_cycle(boss_user)
    assert run_cycle(boss_user) == []
    return get_ready_ids(boss_user)


@pytest.mark.parametrize("is_copied", [True, False])
@pytest.mark.parametrize(("flag", "hold_value", "release_value"), HOLD_CASES)
def test_copy_held_and_released_with_original(boss_user, flag, hold_value, release_value, is_copied):
    original = create_boss_bead(boss_user, "Do it", "-l", "rig:api")
    if is_copied:
        run_cycle(boss_user)
    assert get_ready_after(boss_user, "update", original, flag, hold_value) == set()
    [copy] = get_ready_after(boss_user, "update", original, flag, release_value)
    assert copy == find_bead_copy(boss_user, original, "api")["id"]
    assert get_ready_after(boss_user, "update", original, flag, hold_value) == set()
    assert get_ready_after(boss_user, "update", copy, flag, release_value) == {copy}


def test_in_progress_copy_continues_and_user_notified(boss_user):
    original = create_boss_bead(boss_user, "Do it", "-l", "rig:api")
    run_cycle(boss_user)
    copy = boss_user.json("update", find_bead_copy(boss_user, original, "api")["id"], "--claim")["id"]
    get_ready_after(boss_user, "update", original, "-s", "deferred")
    [message] = boss_user.json("mail", "inbox")
    assert (get_bead_status(boss_user, copy), "is deferred" in message["body"]) == ("in_progress", True)


def test_copy_held_in_bd_store(boss_user, bd):
    bd.create_store("db", bead("db-1", status="closed"))
    original = create_boss_bead(boss_user, "Do it", "-l", "rig:db")
    run_cycle(boss_user)
    assert get_ready_after(boss_user, "update", original, "-s", "deferred", "--defer", "+30d") == set()
    assert len(get_ready_after(boss_user, "update", original, "-s", "open", "--defer", "")) == 1
