"""A soak test with killed processes, hangs and quota errors, in which every delivered change is merged."""

import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress

from tests.helpers import wait_until
from tests.swarm.harness import build_epic, build_task

CALL = 0.01
CODER = f"""
    NOW=$(date +%s.%N); echo $NOW >> "$AB_BEAD.txt"; echo "edited $NOW"
    FATE=$(cat "$AGENT_RELAY_RESOURCES_DIR/$AB_BEAD"); USAGE='"usage": {{"usd": {CALL}}}'
    case $NAME-$TURN-$FATE in
        first-1-hang) sleep 600 ;;
        *-1-quota) RESET=$(($(date +%s) + 2))
            echo '{{"status": "provider-failure", "summary": "", "reason": "quota", "resets_at": '$RESET'}}' ;;
        *) sleep 0.5; echo '{{"status": "success", "summary": "Done", '"$USAGE"'}}' ;;
    esac"""


class SoakScenario:
    def __init__(self, swarm, *, bead_count, rig_count, worker_count, seed, turn_timeout):
        self.swarm, self.worker_count, self.rng = swarm, worker_count, random.Random(seed)
        self.rig_by_bead = {
            f"r{number % rig_count}-{number + 1}": f"r{number % rig_count}" for number in range(bead_count)
        }
        names = list(self.rig_by_bead)
        self.blockers = {
            name: self.rng.sample(names[:number], 1) if number >= worker_count and self.rng.random() < 0.5 else []
            for number, name in enumerate(names)
        }
        self.projects = {
            rig: self._create_project(rig, turn_timeout) for rig in dict.fromkeys(self.rig_by_bead.values())
        }
        self.merged_at = {}
        self.kills = Counter()

    def _create_project(self, rig, turn_timeout):
        bead_ids = [name for name in self.rig_by_bead if self.rig_by_bead[name] == rig]

        def get_edges(name):
            return [
                blocker if blocker in bead_ids else f"external:{self.rig_by_bead[blocker]}:{blocker}"
                for blocker in self.blockers[name]
            ]

        tasks = [build_task(name, *get_edges(name), parent=f"{rig}-0") for name in bead_ids]
        project = self.swarm.create_project(build_epic(f"{rig}-0"), *tasks, name=rig, coder=CODER)
        project.set_provider("second", CODER)
        capabilities = {"first": {"timeoutMs": turn_timeout * 1000}}
        project.adapter["providers"] = {"providerOrder": ["first", "second"], "capabilities": capabilities}
        project.write_adapter()
        for name in bead_ids:
            project.write_file(f".resources/{name}", self.rng.choice(["hang", "quota", *["fine"] * 6]))
        return project

    def run_scenario(self, budget_usd, timeout, kill_interval):
        """Run until every bead has landed, failed or is blocked by a failure, or until the budget is spent."""
        flags = [
            "--max-workers",
            self.worker_count,
            "--max-awaiting-review",
            500,
            "--budget",
            budget_usd,
            "--max-runs",
            10_000,
        ]
        patrol, deadline, next_kill = self.swarm.start_patrol(*flags), time.monotonic() + timeout, 0
        while not self._is_finished(workers := self.swarm.workers, budget_usd):
            assert time.monotonic() < deadline, (workers, self.swarm.log[-3000:])
            assert patrol.poll() is None, self.swarm.log[-3000:]
            for name, worker in workers.items():
                if worker["state"] == "delivered" and name not in self.merged_at:
                    self.merged_at[name] = time.time()
                    self.projects[worker["rig"]].run_git("merge", "-q", "--no-edit", worker["branch"])
            if time.monotonic() > next_kill and (
                pids := [worker["pid"] for worker in workers.values() if worker["pid"]]
            ):
                next_kill = time.monotonic() + kill_interval
                target = "patrol" if self.kills.total() % 3 == 1 else "worker"
                self.kills[target] += 1
                with suppress(ProcessLookupError):
                    os.kill(patrol.pid if target == "patrol" else self.rng.choice(pids), signal.SIGKILL)
                if target == "patrol":
                    patrol.wait()
                    patrol = self.swarm.start_patrol(*flags)
            time.sleep(0.3)
        patrol.terminate()
        patrol.wait()

    @property
    def spent_usd(self):
        return sum(worker["cost"]["usd"] or 0 for worker in self.swarm.workers.values())

    def _is_finished(self, workers, budget):
        if any(worker["state"] in ("starting", "running", "dead") for worker in workers.values()):
            return False
        return self.spent_usd >= budget - 1e-9 or all(self._has_ended(name, workers) for name in self.rig_by_bead)

    def _has_ended(self, name, workers):
        if name in workers:
            return workers[name]["state"] in ("landed", "failed")
        return any(
            self._has_ended(blocker, workers) and blocker not in self.merged_at for blocker in self.blockers[name]
        )

    def verify_results(self):
        """Check that no work was lost or duplicated, and return the number of beads in each final state."""
        wait_until(lambda: not self.swarm.list_processes(), 10)
        workers, brief = self.swarm.workers, self.swarm.user.run("--json", "brief").out
        for name, worker in workers.items():
            project = self.projects[worker["rig"]]
            if worker["state"] != "landed":
                assert name in brief
                continue
            edits = project.run_git("show", f"main:{name}.txt").split()
            event_texts = [event["text"] for event in self.swarm.user.json("relay", "logs", name, "-n", 0)]
            logged_edits = {text.split()[1] for text in event_texts if text.startswith("edited ")}
            assert logged_edits
            assert logged_edits <= set(edits)
            assert all(self.merged_at[blocker] < float(edits[0]) for blocker in self.blockers[name])
            assert len(project.run_git("log", "--format=%H", "-F", f"--grep=Bead: {name} (", "main").split()) == 1
            assert self.swarm.user.json("show", name)["status"] == "closed"
        return Counter(workers[name]["state"] if name in workers else "blocked" for name in self.rig_by_bead)
