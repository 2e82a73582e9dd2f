"""Phases from community plugins."""

from pathlib import Path

import pytest

from allbeads import cycle as cycles
from tests.helpers import wait_until
from tests.kernel.conftest import install  # noqa: F401
from tests.sheriff.test_daemon import list_copies, running_daemon, team, wait_until_idle  # noqa: F401

PHASE_TEMPLATE = """
import trio
from allbeads.protocols.sheriff import Phase

async def fail():
    raise ValueError("oops")

async def run(cycle):
    {}

@hookimpl
def ab_sheriff_phases():
    return [Phase("extra", {}, run)]
"""
BACKGROUND_BODY = """if cycle.polls:
        async def later():
            await trio.sleep(0.1)
            cycle.memory["extra"] = "found"
            cycle.changed("work", "api", "late")
            cycle.again()
        cycle.nursery.start_soon(later)
        cycle.nursery.start_soon(fail)
    elif "extra" in cycle.memory:
        cycle.tell("work", "key", cycle.memory["extra"], "Body")"""


@pytest.fixture
def install_phase(request):
    user, install_plugin = (request.getfixturevalue(name) for name in ("team", "install"))

    def install_phase(body, order=15):
        install_plugin("extra_phase", PHASE_TEMPLATE.format(body, order), phases=["extra"])
        return user

    return install_phase


@pytest.mark.parametrize(
    ("body", "order", "cause"),
    [
        ("await fail()", 15, "`extra` failed. ValueError: oops"),
        ("sys.exit(3)", 15, "SystemExit"),
        ("await trio.sleep_forever()", 15, "did not finish"),
        ("cycle.nursery.start_soon(fail)", 15, "oops"),
        ("pass", "'soon'", "order"),
        ("(", 15, "`extra` of extra_phase failed"),
    ],
)
def test_failing_phase_does_not_stop_others(install_phase, monkeypatch, body, order, cause):
    monkeypatch.setattr(cycles, "_PHASE_TIMEOUT", 2)
    user = install_phase(body, order)
    user.json("create", "Work", "--rig", "hq", "-l", "rig:api")
    [problem] = user.run("sheriff", "once", "--json").json["problems"]
    assert (cause in problem["message"], len(list_copies(user))) == (True, 1)
    assert cause in user.run("sheriff", "status").out


@pytest.mark.parametrize("as_daemon", [False, True])
def test_background_work_reports_and_triggers_extra_cycle(install_phase, as_daemon):
    user = install_phase(BACKGROUND_BODY)
    if as_daemon:
        with running_daemon(user):
            wait_until(lambda: user.json("mail", "inbox"))
            wait_until_idle(user)
    else:
        assert user.run("sheriff", "once").code == 1
    assert [entry["subject"] for entry in user.json("mail", "inbox")] == ["found"]
    assert {"late", "problem"} <= {entry["event"] for entry in user.json("sheriff", "logs")}


def test_once_terminates_when_phase_always_requests_rerun(install_phase):
    user = install_phase("cycle.again(); cycle.changed('work', 'api', 'polled' if cycle.polls else 'extra')")
    assert [change["action"] for change in user.json("sheriff", "once")["changes"]] == ["polled", "extra"]


def test_documented_example_phase(request):
    user, install_plugin = (request.getfixturevalue(name) for name in ("team", "install"))
    page = (Path(__file__).parents[2] / "docs/sheriff.md").read_text()
    install_plugin("urgent_phase", page.split("```python")[1].split("```")[0], phases=["urgent"])
    user.json("create", "Fire", "--rig", "api", "-p", "0")
    for _ in range(2):
        assert user.json("sheriff", "once")["problems"] == []
    assert [message["subject"] for message in user.json("mail", "inbox")] == ["Urgent: Fire"]
