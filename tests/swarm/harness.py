"""Runs a test user's patrols and workers, and terminates them afterwards."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from allbeads.testing import bead
from tests.helpers import make_parent_edge, wait_until
from tests.relay.helpers import SUCCESS_SCRIPT, RelayHarness

EDIT_SCRIPT = 'echo 1 >> "$AB_BEAD.txt"'
WAIT_SCRIPT = 'until [ -e "$AGENT_RELAY_RESOURCES_DIR/go" ]; do sleep 0.1; done'


def build_epic(name="app-0", status="in_progress"):
    return bead(name, issue_type="epic", status=status)


def build_task(name, *edges, parent="app-0", **fields):
    return bead(name, make_parent_edge(parent), *edges, **fields)


class SwarmHarness:
    def __init__(self, user):
        self.user = user
        self.patrols = []

    def create_project(self, *beads, coder=f"{EDIT_SCRIPT}; {SUCCESS_SCRIPT}", **options):
        """Create a rig with one coding provider and no reviewers."""
        project = RelayHarness(self.user, *beads, **options)
        project.adapter["providers"]["providerOrder"] = ["first"]
        project.adapter["riskClasses"] = {"normal-code": {"reviewVendors": 0}, "money-path": {"reviewVendors": 0}}
        project.set_gates(tests=[])
        project.set_provider("first", coder)
        self.user.json("config", "set", "swarm.min_free_gb", "0")
        return project

    def start_patrol(self, *flags):
        argv = [sys.executable, "-P", "-m", "allbeads", "swarm", "patrol", *map(str, flags)]
        with open(self.user.home / "patrol.log", "a") as log:
            self.patrols.append(subprocess.Popen(argv, env=self.user.env, cwd=self.user.cwd, stdout=log, stderr=log))
        return self.patrols[-1]

    def run_until_idle(self, *flags):
        assert self.start_patrol("--until-idle", *flags).wait(120) == 0, self.log
        return self.states

    @property
    def log(self):
        return (self.user.home / "patrol.log").read_text()

    @property
    def workers(self):
        return {worker["id"]: worker for worker in self.user.json("swarm", "list", "--all")}

    @property
    def states(self):
        return {name: worker["state"] for name, worker in self.workers.items()}

    def wait_for_states(self, **expected):
        expected = {name.replace("_", "-"): state for name, state in expected.items()}
        try:
            wait_until(lambda: expected.items() <= self.states.items())
        except AssertionError:
            raise AssertionError(f"{self.workers}\n{self.log}") from None

    def list_processes(self):
        """Return the command lines of this user's workers, patrols and their descendants."""
        command_lines = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if f"HOME={self.user.home}".encode() in (process / "environ").read_bytes():
                    command_lines.append((process / "cmdline").read_bytes().replace(b"\0", b" ").decode())
        return command_lines

    def stop_processes(self):
        for patrol in self.patrols:
            patrol.kill()
            patrol.wait()
        self.user.env.pop("AB_CONTEXT", None)
        self.user.json("swarm", "kill", "--all")
        wait_until(lambda: not self.list_processes(), 30)
