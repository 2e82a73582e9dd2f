"""`ab brief` on 50 rigs of 2,000 beads, with no decisions and with 30 runs that await a merge."""

import json

from benchmarks.fleet import Fleet
from benchmarks.measurement import AB_EXECUTABLE, measure_medians, time_ab, time_command
from tests.relay.helpers import SUCCESS_SCRIPT, RelayHarness

RUN_COUNT = 30


def _compare_with_ready(user, report, label):
    cases = {"ready": lambda: time_ab(user, "ready"), "brief": lambda: time_ab(user, "brief", "--peek")}
    timings = measure_medians(cases, rounds=21)
    report.add_ratio(f"`brief` {label}, beside warm `ready`", timings["brief"], timings["ready"], max_ratio=2)


def run_benchmark(directory, seed, report):
    fleet = Fleet(directory, 50, seed)
    user = fleet.user
    _compare_with_ready(user, report, "with no runs")
    # The beads that block the most work are the most expensive to rank.
    beads = user.json("ready", "--claimable", "--sort", "impact", "--limit", RUN_COUNT, "-t", "task")
    for rig in {bead["rig"] for bead in beads}:
        project = RelayHarness(user, *map(json.loads, fleet.get_store_path(rig[1:]).read_text().splitlines()), name=rig)
        project.adapter["riskClasses"] = {"normal-code": {"reviewVendors": 0}}
        project.set_gates(tests=[])
    project.set_provider("first", f"echo 1 > new.txt; {SUCCESS_SCRIPT}")
    for bead in beads:
        time_command([AB_EXECUTABLE, "relay", "run", bead["uri"]], user.env, user.cwd)
        user.run("relay", "review", bead["uri"])
    assert len(user.json("brief", "--peek")["decisions"]) == RUN_COUNT
    _compare_with_ready(user, report, f"with {RUN_COUNT} merges to rank")
