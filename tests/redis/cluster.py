"""Simulated machines, each with a home and a clone, that share a remote and a server. Stores sync only on request."""

import json
import os
import shutil
import signal
from collections import Counter
from contextlib import suppress
from pathlib import Path

from allbeads.testing import User
from allbeads_postmaster import bead_leases as leases
from allbeads_postmaster.machine import get_machine_name
from allbeads_relay.runs.shared_store import SharedStoreClient
from tests.helpers import wait_until
from tests.swarm.harness import SwarmHarness, build_epic, build_task

CALL_COST_USD = 0.01
CODER_SCRIPT = """
    echo {name} >> "$AB_BEAD.txt"; echo "$AB_BEAD" >> {home}/started
    while [ -e {home}/hold ]; do sleep 0.1; done
    echo '{{"status": "success", "summary": "Done", "usage": {{"usd": {usd}}}}}'"""


class Machine(SwarmHarness):
    def __init__(self, directory, name, server, beads, lease):
        super().__init__(User(directory / name))
        self.user.env["MAIL_PASSWORD"] = server.password or ""
        self.home, self.origin = self.user.home, directory / "app.git"
        self.clone = self.create_project(
            *beads, coder=CODER_SCRIPT.format(name=name, home=self.home, usd=CALL_COST_USD)
        )
        if not self.origin.exists():
            self.clone.run_git("clone", "-q", "--bare", ".", self.origin)
        self.clone.run_git("remote", "add", "origin", self.origin)
        self.clone.run_git("fetch", "-q", "origin")
        self.clone.run_git("reset", "-q", "--hard", "origin/main")
        with open(self.user.host().paths.config, "a") as config:
            config.write(f'{server.render_config()}[relay]\nsandbox = "none"\nlease_seconds = {lease}\n')
        self.user.json("config", "set", "swarm.tmux", "false")
        self.store, self.hold = self.clone.path / ".beads/issues.jsonl", self.home / "hold"
        self.name = get_machine_name(self.user.host())

    @property
    def started(self):
        return (self.home / "started").read_text().split() if (self.home / "started").exists() else []

    @property
    def deliveries(self):
        beads = map(json.loads, self.store.read_text().splitlines())
        notes = [(bead["id"], json.loads(note["text"])) for bead in beads for note in bead.get("comments", ())]
        return [name for name, note in notes if note.get("label") == "waiting: merge"]

    def start(self, *args):
        self.patrols.append(self.user.start(*args))

    def sync_from(self, other):
        shutil.copy(other.store, self.store)

    def get_leases(self):
        with SharedStoreClient(self.user.host(), "work") as shared:
            return {
                lease["name"].partition("/")[2]: lease
                for lease in shared.run_read_transaction(leases.list_leases, finished_too=True)
            }

    def signal_all(self, number):
        """Signal this machine's patrols, workers and their descendants, which are identified by HOME."""
        signalled_pids = set()
        while new_pids := set(self._iter_pids()) - signalled_pids:
            signalled_pids |= new_pids
            for pid in new_pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
            if number == signal.SIGCONT:
                return

    def _iter_pids(self):
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                variables = (process / "environ").read_bytes().split(b"\0")
                if any((variable + b"/").startswith(f"HOME={self.home}/".encode()) for variable in variables):
                    yield int(process.name)

    def stop_processes(self):
        self.signal_all(signal.SIGKILL)
        for patrol in self.patrols:
            patrol.communicate()


class Cluster:
    def __init__(self, directory, server):
        self.directory, self.server, self.machines = directory, server, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for machine in self.machines:
            machine.stop_processes()

    def add_machine(self, name, beads=1, lease=60):
        tasks = [build_task(f"app-{number + 1}") for number in range(beads)]
        self.machines.append(Machine(self.directory, name, self.server, [build_epic(), *tasks], lease))
        return self.machines[-1]


def run_failover_scenario(cluster, bead_count, timeout):
    """Kill one machine and suspend another mid-run, restart the server, and assert that each bead lands once."""
    killed, frozen, steady = (
        cluster.add_machine("killed", bead_count, 3),
        cluster.add_machine("frozen", bead_count, 3),
        cluster.add_machine("steady", bead_count),
    )
    flags = ["--max-workers", 1, "--max-awaiting-review", 500, "--max-runs", 10_000, "--poll-interval", "2s"]
    for machine in cluster.machines:
        machine.hold.touch()
        machine.start_patrol(*flags)
    wait_until(lambda: all(machine.started for machine in cluster.machines))
    killed.signal_all(signal.SIGKILL)
    frozen.signal_all(signal.SIGSTOP)
    abandoned, at_restart = {killed.started[-1], frozen.started[-1]}, steady.started[0]
    cluster.server.restart()
    frozen.hold.unlink()
    steady.hold.unlink()
    wait_until(lambda: abandoned <= set(steady.started), timeout)
    frozen.signal_all(signal.SIGCONT)  # its agent finishes at once, and then tries to deliver

    merger, merged = cluster.directory / "merger", set()
    steady.clone.run_git("clone", "-q", steady.origin, merger)
    by_name = {machine.name: machine for machine in cluster.machines}

    def run_merger_git(*args):
        steady.clone.run_git("-c", "user.name=Ann", "-c", "user.email=ann@example.com", *args, cwd=merger)

    def has_all_landed():
        current_leases = steady.get_leases()
        for name, lease in current_leases.items():
            if lease["state"] == "delivered" and name not in merged:
                merged.add(name)
                run_merger_git(
                    "pull",
                    "-q",
                    "--no-rebase",
                    "--no-edit",
                    by_name[lease["machine"]].clone.path,
                    lease["details"]["branch"],
                )
                run_merger_git("push", "-q")
        return Counter(lease["state"] for lease in current_leases.values()) == {"landed": bead_count}

    try:
        wait_until(has_all_landed, timeout, poll_interval=0.3)
    except AssertionError as error:
        raise AssertionError(f"{error}\n{steady.workers}\n{frozen.log[-3000:]}\n{steady.log[-3000:]}") from None
    expected_counts = Counter(f"app-{number + 1}" for number in range(bead_count))
    assert Counter(name for machine in cluster.machines for name in machine.deliveries) == expected_counts
    log = steady.clone.run_git("log", "--format=%B", "main", cwd=steady.origin)
    assert Counter(line.split()[1] for line in log.splitlines() if line.startswith("Bead: ")) == expected_counts
    assert all((merger / f"{name}.txt").read_text() == "steady\n" for name in abandoned)
    assert steady.started.count(at_restart) == 1
    [preserved_file] = Path(frozen.user.host().paths.state).glob(
        f"relay/worktrees/work/app/*/{(abandoned - {killed.started[-1]}).pop()}.txt"
    )
    assert "frozen" in preserved_file.read_text()
    assert not frozen.user.json("brief")["failed"]
    return {machine.home.name: len(machine.deliveries) for machine in cluster.machines}
