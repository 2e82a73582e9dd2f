"""A gate or overseer that is broken or missing stops a run before any agent turn."""

import shutil

import pytest

from tests.kernel import conftest as kernel_fixtures

install = kernel_fixtures.install

WORKING_SOURCE = "@hookimpl\ndef ab_gates(): return []\n@hookimpl\ndef ab_overseers(): return []\n"


@pytest.fixture(params=["broken gates", "broken overseers", "missing gates", "missing overseers"])
def break_guard(request, user, install):
    """Return a function that makes the guard `strict` unusable."""
    failure, group = request.param.split()

    def break_guard():
        if failure == "broken":
            install("guard", "raise RuntimeError('The guard strict is broken')", **{group: ["strict"]})
            return
        module = install("guard", WORKING_SOURCE, **{group: ["strict"]})
        user.json("plugins", "show", "guard")
        shutil.rmtree(module.with_name("guard-1.0.dist-info"))

    return break_guard


@pytest.mark.parametrize("command", ["plan", "run"])
def test_new_run_stopped_before_claim(app, break_guard, command):
    break_guard()
    assert "strict" in app.run_relay(command, expected_exit_code=12)["reason"]
    assert (app.count_turns("planner", "first"), app.count_turns("coder", "first")) == (0, 0)
    assert app.bead["status"] == "open"


@pytest.mark.parametrize(
    ("previous_command", "command", "role"), [("plan", "run", "coder"), ("run", "review", "reviewer")]
)
def test_existing_run_stopped_before_next_turn(app, break_guard, previous_command, command, role):
    app.run_relay(previous_command)
    break_guard()
    assert "strict" in app.run_relay(command, expected_exit_code=12)["reason"]
    assert (app.count_turns(role, "first"), app.count_turns(role, "second")) == (0, 0)


def test_missing_delivery_program_stops_only_delivery(app):
    app.set_gates({"deliveryDefault": ["release"]}, release=[{"name": "package", "command": ["no-such-program"]}])
    assert app.run_relay("run")["phase"] == "reviewing"
    result = app.run_relay("review", expected_exit_code=12)
    assert (result["phase"], len(result["reviews"])) == ("delivering", 2)
