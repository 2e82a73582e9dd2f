"""The relay's overhead in a repository of 10,000 files, with agents and gates that return immediately."""

import json
import statistics
import subprocess
import time

from allbeads.testing import User, bead
from benchmarks.measurement import AB_EXECUTABLE, measure_medians, time_ab, time_command
from tests.relay.helpers import FIX_SCRIPT, RelayHarness, build_failure_script

ROUNDS = 5


def _create_project(directory, file_count):
    user = User(directory)
    del user.env["AB_DEBUG"]
    app = RelayHarness(user, *(bead(f"app-{number}") for number in range(2000)))
    for number in range(file_count):
        app.write_file(f"src/part{number // 100}/file{number}.py", f"value = {number}\n" * 40)
    app.run_git("add", "src")
    app.run_git("-c", "gc.autoDetach=false", "commit", "-qm", "The code")
    return app


def _measure_run_overhead(app, rounds):
    """Return the median time of `relay run` minus that of `git worktree add`, from git's trace2 log."""
    trace = app.user.home / "trace"
    app.run_git("config", "--global", "trace2.eventTarget", trace)
    overheads = []
    for number in range(rounds + 1):
        trace.write_text("")
        run_ms = time_ab(app.user, "relay", "run", f"app-{number}")
        events = [json.loads(line) for line in trace.read_text().splitlines()]
        (worktree_sid,) = {
            event["sid"] for event in events if event["event"] == "cmd_name" and event["name"] == "worktree"
        }
        worktree_exit = next(event for event in events if event["event"] == "exit" and event["sid"] == worktree_sid)
        overheads.append(run_ms - 1000 * worktree_exit["t_abs"])
        time.sleep(0.1)
    app.run_git("config", "--global", "--unset", "trace2.eventTarget")
    return statistics.median(overheads[1:])


def run_benchmark(directory, seed, report):
    app = _create_project(directory / "default", 10_000)
    user = app.user
    report.add_limit("`run`, excluding `git worktree add`", _measure_run_overhead(app, ROUNDS), 2000)

    def time_review(number):
        started = time.perf_counter()
        argv = [AB_EXECUTABLE, "relay", "review", f"app-{number}"]
        assert subprocess.run(argv, env=user.env, cwd=user.cwd, capture_output=True, check=False).returncode == 10
        return (time.perf_counter() - started) * 1000

    report.add_value("`review` by two vendors", statistics.median(map(time_review, range(ROUNDS))))
    timings = measure_medians(
        {
            "ready": lambda: time_ab(user, "ready"),
            "all": lambda: time_ab(user, "relay", "status"),
            "one": lambda: time_ab(user, "relay", "status", "app-1"),
        },
        rounds=21,
    )
    report.add_ratio("`status`, beside warm `ready`", timings["all"], timings["ready"], max_ratio=1.5)
    report.add_ratio("`status REF`, beside warm `ready`", timings["one"], timings["ready"], max_ratio=1.5)

    app.set_provider("first", f"echo 1 > begun.txt; date +%s%N > ~/at; {build_failure_script('quota')}")
    app.set_provider("second", f"date +%s%N > ~/at; {FIX_SCRIPT}")
    app.bead_id = "app-100"
    time_command([AB_EXECUTABLE, "relay", "run", app.bead_id], user.env, user.cwd)
    failed_ns, started_ns = (
        int((app.run_directory / f"homes/coder-{name}/at").read_text()) for name in ("first", "second")
    )
    report.add_limit("From a quota error to the next provider's start", (started_ns - failed_ns) / 1e6, 1000)
    report.add_value(
        "`run` with 100,000 files, excluding `git worktree add`",
        _measure_run_overhead(_create_project(directory / "large", 100_000), 1),
    )
