"""The Sheriff on 50 and 500 remote rigs, behind a fake ssh with a 50 ms delay. Requires Linux's /proc."""

import json
import os
import random
import shutil
import statistics
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from allbeads.testing import User, bead
from benchmarks.measurement import measure_medians, time_ab, time_command

_FAKE_SSH_SCRIPT = 'for last; do :; done\nsleep 0.05\neval "exec $last"'
_BEADS_PER_RIG = 200
_REPEAT_PLUGIN_SOURCE = """
from allbeads.hooks import hookimpl
from allbeads.protocols.sheriff import Phase

async def count(cycle):
    with open(cycle.host.paths.home + "/cycles", "a") as file:
        file.write("p" if cycle.polls else ".")
    cycle.again()

@hookimpl
def ab_sheriff_phases():
    return [Phase("count", 99, count)]
"""


class RemoteFleet:
    """Remote repositories for a Boss and its rigs, and a user who has no checkout of them."""

    def __init__(self, directory, rig_count, seed):
        self.user = user = User(directory / "home")
        self.remotes = directory / "remotes"
        self.rig_names = [f"r{number}" for number in range(rig_count)]
        ssh = _write_script(directory / "ssh", _FAKE_SSH_SCRIPT)
        user.env |= {"GIT_SSH_COMMAND": str(ssh), "GIT_SSH_VARIANT": "ssh", "AB_POSTMASTER__PORT": "0"}
        rng = random.Random(seed)
        beads = [bead(f"r-{number}", description=rng.randbytes(100).hex()) for number in range(_BEADS_PER_RIG)]
        self._create_remote("r0", ".beads/issues.jsonl", "".join(json.dumps(record) + "\n" for record in beads))
        for name in self.rig_names[1:]:
            shutil.copytree(self.remotes / "r0.git", self.remotes / f"{name}.git")
        projects = "".join(f'<project name="{name}.git"/>' for name in self.rig_names)
        head = '<remote name="origin" fetch="."/><default remote="origin" revision="main"/>'
        self._create_remote("boss", "manifests/default.xml", f"<manifest>{head}{projects}</manifest>")

    def _create_remote(self, name, path, text):
        remote = self.remotes / f"{name}.git"
        self.time_git(self.user.home, "init", "-q", "--bare", "--template=", "-b", "main", remote)
        self.time_git(remote, "config", "uploadpack.allowFilter", "true")
        commit = "commit refs/heads/main\ncommitter A <a@example.com> 0 +0000\ndata 0\n"
        self.time_git(remote, "fast-import", stdin=f"{commit}M 644 inline {path}\ndata {len(text)}\n{text}\n".encode())

    def time_git(self, directory, *arguments, stdin=b""):
        """Run git in `directory` and return its wall time in milliseconds."""
        return time_command(["git", *arguments], self.user.env, directory, stdin)

    def get_remote_url(self, name):
        """Return the ssh URL of the repository `name`."""
        return f"ssh://bench.invalid{self.remotes}/{name}.git"

    def join_boss(self):
        """Add the Boss as a context, run the first cycle, and return the time of `context add`."""
        elapsed = time_ab(self.user, "context", "add", self.get_remote_url("boss"), "--name", "work")
        assert len(self.user.json("rig", "list")) == len(self.rig_names) + 1
        assert self.user.json("sheriff", "once")["problems"] == []
        return elapsed

    def count_commits(self):
        """Count the commits in all remotes and managed clones."""
        return sum(
            int(subprocess.check_output(["git", "rev-list", "--all", "--count"], cwd=repository))
            for repository in [*self.remotes.iterdir(), *self.user.home.glob(".local/state/allbeads/clones/*/*")]
        )

    @contextmanager
    def run_daemon(self):
        """Start the Sheriff in the foreground and yield its pid."""
        with self.user.start("sheriff", "--foreground", "--json") as child:
            try:
                child.stdout.readline()
                yield child.pid
            finally:
                child.terminate()

    def get_last_cycle(self):
        """Return the last cycle as `sheriff status` reports it."""
        return self.user.json("sheriff", "status")["last_cycle"]

    def wait_until_idle(self):
        """Wait until a newly started daemon has finished its first cycles."""
        previous_cycle = self.get_last_cycle()
        _wait_until(lambda: self.get_last_cycle() != previous_cycle, interval=0.2)
        time.sleep(1.5)


def run_benchmark(directory, seed, report):
    fleet = RemoteFleet(directory / "50", 50, seed)
    report.add_value("Joining a Boss of 50 rigs", fleet.join_boss())
    _measure_idle_cycle(fleet, report)
    large_fleet = RemoteFleet(directory / "500", 500, seed)
    with fleet.run_daemon() as pid:
        fleet.wait_until_idle()
        # The daemon idles during the next measurements, so that the sample covers a full interval, with its poll.
        started, before = time.monotonic(), _get_cpu_seconds(pid)
        report.add_value("Joining a Boss of 500 rigs", large_fleet.join_boss() / 1000, "s")
        _measure_memory_growth(RemoteFleet(directory / "5", 5, seed), report)
        time.sleep(max(0, started + 63 - time.monotonic()))
        seconds = time.monotonic() - started
        daemon_percent, children_percent = (
            100 * (now - then) / seconds for then, now in zip(before, _get_cpu_seconds(pid), strict=True)
        )
        report.add_limit("The idle daemon, 50 rigs polled each minute", daemon_percent, 1, "% of a core")
        report.add_value("… its git processes and their servers", children_percent, "% of a core")
        report.add_limit("… its memory", _get_rss_megabytes(pid), 120, "MB")
        report.add_value("From a write to the cycle that follows it", _measure_write_latency(fleet))
    report.add_value(
        "`sheriff once`, 500 rigs, nothing changed", time_ab(large_fleet.user, "sheriff", "once") / 1000, "s"
    )
    with large_fleet.run_daemon() as pid:
        large_fleet.wait_until_idle()
        before = _get_cpu_seconds(pid)[0]
        time.sleep(4)
        report.add_value(
            "The daemon between polls, 500 rigs", 100 * (_get_cpu_seconds(pid)[0] - before) / 4, "% of a core"
        )
        report.add_value("… its memory", _get_rss_megabytes(pid), "MB")


def _measure_idle_cycle(fleet, report):
    user = fleet.user
    checkouts = [user.home.parent / "checkouts" / name for name in fleet.rig_names]
    fleet.time_git(user.home, "clone", "-q", fleet.get_remote_url("r0"), checkouts[0])
    for checkout in checkouts[1:]:
        shutil.copytree(checkouts[0], checkout)
        fleet.time_git(checkout, "remote", "set-url", "origin", fleet.get_remote_url(checkout.name))
    cases = {
        "once": lambda: time_ab(user, "sheriff", "once"),
        "fetch": lambda: sum(fleet.time_git(checkout, "fetch") for checkout in checkouts),
    }
    timings = measure_medians(cases, rounds=2)
    report.add_ratio(
        "`git fetch` in 50 rigs in turn, beside `sheriff once`", timings["fetch"], timings["once"], min_ratio=2
    )

    # Add a Dolt store to count exports. Only the call count matters, so bd is a stub script.
    call_log, env = user.home / "calls", dict(user.env)
    _write_script(user.home / "bin/git", f'echo git >> {call_log}\nexec {shutil.which("git")} "$@"')
    _write_script(user.home / "bin/bd", f"echo bd >> {call_log}\necho '{json.dumps(bead('db-1'))}'")
    _write_file(user.home / "db/.beads/embeddeddolt/db/.dolt/noms/manifest", "5:__DOLT__")
    user.env["PATH"] = f"{user.home}/bin{os.pathsep}{env['PATH']}"
    user.json("rig", "add", "db", "--context", "work")
    time_ab(user, "sheriff", "once")
    assert "bd" in call_log.read_text()
    call_log.write_text("")
    commit_count = fleet.count_commits()
    time_ab(user, "sheriff", "once")
    report.add_limit("… commits made", fleet.count_commits() - commit_count, 0, "")
    report.add_limit("… bd exports", call_log.read_text().count("bd"), 0, "")
    report.add_limit("… git processes per rig", call_log.read_text().count("git") / (len(fleet.rig_names) + 1), 1, "")
    user.json("rig", "remove", "db")
    user.env = env


def _measure_memory_growth(fleet, report):
    """Measure RSS while a plugin phase requests cycles continuously and a poll is due every 0.5 s."""
    fleet.join_boss()
    site, cycles = fleet.user.home / "site", _write_file(fleet.user.home / "cycles", "")
    _write_file(site / "another.py", _REPEAT_PLUGIN_SOURCE)
    _write_file(site / "another-1.dist-info/METADATA", "Name: another\nVersion: 1\n")
    _write_file(site / "another-1.dist-info/entry_points.txt", "[allbeads.phases]\nanother = another\n")
    fleet.user.env |= {"PYTHONPATH": str(site), "AB_SHERIFF__INTERVAL": "0.5"}
    with fleet.run_daemon() as pid:
        _wait_until(lambda: cycles.stat().st_size >= 100)
        initial_megabytes = _get_rss_megabytes(pid)
        _wait_until(lambda: cycles.stat().st_size >= 1100)
        label = f"Memory after 1,000 more cycles ({cycles.read_text().count('p')} polls, 5 rigs), beside the 100th"
        report.add_ratio(label, _get_rss_megabytes(pid), initial_megabytes, max_ratio=1.05, unit="MB")


def _measure_write_latency(fleet):
    """Return the median time from creating an epic until its shadow bead is in the Boss."""
    samples = []
    for name in fleet.rig_names[:3]:
        time.sleep(2 + len(samples) / 10)
        fleet.user.json("create", "An epic", "-t", "epic", "--rig", name)
        started = time.perf_counter()
        _wait_until((fleet.user.home / f".local/state/allbeads/clones/work/boss/beads/shadow/{name}.jsonl").exists)
        samples.append((time.perf_counter() - started) * 1000)
    return statistics.median(samples)


def _wait_until(condition, interval=0.02):
    deadline = time.monotonic() + 300
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("The daemon made no progress.")
        time.sleep(interval)


def _get_cpu_seconds(pid):
    """Return the CPU time of the process, and that of its terminated children."""
    ticks = [int(field) for field in Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]]
    return [sum(pair) / os.sysconf("SC_CLK_TCK") for pair in (ticks[:2], ticks[2:])]


def _get_rss_megabytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def _write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def _write_script(path, text):
    _write_file(path, f"#!/bin/sh\n{text}\n").chmod(0o755)
    return path
