"""The log that patrols and workers write."""

import json
from pathlib import Path
from threading import Event

import pytest

from allbeads.testing import bead
from allbeads_swarm.api import PatrolOptions, run_patrol
from tests.helpers import wait_until
from tests.swarm.harness import build_epic, build_task

# Python imports this module at start-up. In a worker process, it makes the import of `module` fail.
SITE_CUSTOMIZE = """
import sys
if "allbeads_swarm.processes.main" in sys.orig_argv:
    sys.modules[{module!r}] = None
"""


def read_log(user, event=None):
    path = Path(user.host().paths.state, "swarm", "log.jsonl")
    entries = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    return [entry for entry in entries if event in (None, entry["event"])]


def test_patrol_events_logged(swarm, user):
    swarm.create_project(build_epic(), build_task("app-1"))
    swarm.run_until_idle()
    events = [(entry["id"], entry["event"]) for entry in read_log(user)]
    assert events == [("", "started"), ("app-1", "running"), ("app-1", "delivered"), ("", "ended")]


def test_unexpected_patrol_error_logged_with_traceback(user):
    user.add_rig("app", bead("app-1"))

    def raise_error(_event):
        raise RuntimeError("planted")

    with pytest.raises(RuntimeError):
        run_patrol(user.host(), PatrolOptions(until_idle=True), raise_error, Event())
    [entry] = read_log(user, "error")
    assert "in raise_error" in entry["text"]
    assert "RuntimeError: planted" in entry["text"]


def test_detached_worker_crash_logged_with_traceback(swarm, user, tmp_path):
    swarm.create_project(bead("app-1"))
    user.json("config", "set", "swarm.tmux", "false")
    (tmp_path / "sitecustomize.py").write_text(SITE_CUSTOMIZE.format(module="trio"))
    user.env["PYTHONPATH"] = str(tmp_path)
    user.json("swarm", "spawn", "app-1")
    wait_until(lambda: read_log(user, "error"))
    [entry] = read_log(user, "error")
    assert (entry["context"], entry["rig"], entry["id"]) == ("work", "app", "app-1")
    assert "Traceback" in entry["text"]
    assert "trio" in entry["text"]
