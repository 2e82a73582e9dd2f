"""A patrol over 50 rigs of 2,000 beads, with 30 live workers in one additional rig."""

import statistics
import time

import psutil

from benchmarks.fleet import Fleet
from benchmarks.measurement import measure_medians, time_ab
from tests.helpers import wait_until
from tests.relay.helpers import SUCCESS_SCRIPT
from tests.swarm.harness import EDIT_SCRIPT, SwarmHarness, build_epic, build_task

WORKER_COUNT = 30
IDLE_SECONDS = 30


def run_benchmark(directory, seed, report):
    swarm = SwarmHarness(Fleet(directory, 50, seed).user)
    try:
        _measure_patrol(swarm, report)
    finally:
        swarm.stop_processes()


def _measure_patrol(swarm, report):
    user, bead_ids = swarm.user, [f"app-{number}" for number in range(1, WORKER_COUNT + 6)]
    tasks = [
        build_task(name, status="open" if number < WORKER_COUNT - 5 else "blocked")
        for number, name in enumerate(bead_ids)
    ]
    app = swarm.create_project(build_epic(), *tasks, coder=f"{EDIT_SCRIPT}; echo begun; sleep 500; {SUCCESS_SCRIPT}")
    user.json("ready")
    patrol = psutil.Process(swarm.start_patrol("--max-workers", WORKER_COUNT, "--max-awaiting-review", 100).pid)

    def wait_for_workers(count):
        wait_until(lambda: sum(worker["doing"] == "begun" for worker in swarm.workers.values()) == count, 120)
        time.sleep(1)

    def find_running_worker(name):
        worker = swarm.workers.get(name)
        return worker if worker and worker["pid"] else None

    def time_worker_start(name, *arguments):
        user.json(*arguments)
        started = time.time()
        time.sleep(1.5)
        worker = wait_until(lambda: find_running_worker(name))
        return (worker["since"] - started) * 1000

    wait_for_workers(WORKER_COUNT - 5)
    delays = [
        time_worker_start(name, "update", name, "-s", "open") for name in bead_ids[WORKER_COUNT - 5 : WORKER_COUNT]
    ]
    report.add_limit("From a newly ready bead to its worker", statistics.median(delays), 1000)
    for name in bead_ids[WORKER_COUNT:]:
        user.json("update", name, "-s", "open")
    wait_for_workers(WORKER_COUNT)
    delays = [
        time_worker_start(new, "swarm", "kill", old)
        for old, new in zip(bead_ids, bead_ids[WORKER_COUNT:], strict=False)
    ]
    report.add_limit("From a freed slot to the next worker", statistics.median(delays), 1000)
    wait_for_workers(WORKER_COUNT)

    workers = [psutil.Process(worker["pid"]) for worker in swarm.workers.values() if worker["pid"]]
    before = [process.cpu_times() for process in (patrol, *workers)]
    time.sleep(IDLE_SECONDS)
    after = [process.cpu_times() for process in (patrol, *workers)]
    cpu_percents = [100 * (sum(new[:2]) - sum(old[:2])) / IDLE_SECONDS for old, new in zip(before, after, strict=True)]
    report.add_limit("The idle patrol's share of a core", cpu_percents[0], 2, "%")
    report.add_limit("Time in processes that it started", 1000 * (sum(after[0][2:4]) - sum(before[0][2:4])), 0)
    report.add_limit("Its memory", patrol.memory_info().rss / 2**20, 150, "MB")
    report.add_value("All 30 supervisors' share of a core", sum(cpu_percents[1:]), "%")

    def measure_supervision_megabytes(worker):
        processes = [
            worker,
            *(process for process in worker.children(recursive=True) if process.name() not in ("sh", "sleep")),
        ]
        return sum(process.memory_full_info().pss for process in processes) / 2**20

    report.add_value(
        "Memory that each worker's supervision adds",
        statistics.median(map(measure_supervision_megabytes, workers)),
        "MB",
    )
    commands = {"ready": ["ready"], "`swarm list`": ["swarm", "list"], "`brief`": ["brief"]}
    timings = measure_medians(
        {name: lambda arguments=arguments: time_ab(user, *arguments) for name, arguments in commands.items()}, rounds=21
    )
    for name in list(commands)[1:]:
        report.add_ratio(f"{name}, beside warm `ready`", timings[name], timings["ready"], max_ratio=2)
    assert app.count_turns("coder", "first") == 1
