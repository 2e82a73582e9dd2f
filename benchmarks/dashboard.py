"""`ab tui` on 50 rigs of 2,000 beads, in a pseudo-terminal of 120 by 40.

Key latency is the time from writing the key to the last output byte before `_QUIET_SECONDS` of silence.
"""

import fcntl
import os
import random
import select
import signal
import statistics
import struct
import subprocess
import termios
import time

import psutil

from benchmarks.fleet import Fleet, make_bead_id
from benchmarks.measurement import AB_EXECUTABLE, time_ab

_QUIET_SECONDS = 0.04
_IDLE_SECONDS = 15


class DashboardTerminal:
    """An `ab tui` process in a pseudo-terminal. The constructor waits for the first card."""

    def __init__(self, user):
        self._master_fd, slave_fd = os.openpty()
        fcntl.ioctl(slave_fd, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
        env = user.env | {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
        started = time.perf_counter()
        self.process = psutil.Popen(
            [AB_EXECUTABLE, "tui"], env=env, cwd=user.cwd, stdin=slave_fd, stdout=slave_fd, stderr=slave_fd
        )
        os.close(slave_fd)
        self.first_paint_ms = self.wait_for_text("▎", started)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master_fd)

    def wait_for_text(self, text, started):
        """Read output until `text` appears, and return the milliseconds elapsed since `started`."""
        output = b""
        while text.encode() not in output:
            if not select.select([self._master_fd], [], [], 60)[0]:
                raise RuntimeError(f"The dashboard never showed {text}: {output[-2000:]!r}")
            output = output[-2000:] + os.read(self._master_fd, 1 << 20)
        return (time.perf_counter() - started) * 1000

    def drain_output(self, quiet_seconds):
        """Read until there is no output for `quiet_seconds`, and return the time of the last byte."""
        last_output_time = time.perf_counter()
        while select.select([self._master_fd], [], [], quiet_seconds)[0]:
            os.read(self._master_fd, 1 << 20)
            last_output_time = time.perf_counter()
        return last_output_time

    def time_key(self, key):
        """Send `key` and return its latency in milliseconds."""
        started = time.perf_counter()
        os.write(self._master_fd, key.encode())
        if not select.select([self._master_fd], [], [], 10)[0]:
            raise RuntimeError(f"The key {key!r} changed nothing.")
        return (self.drain_output(_QUIET_SECONDS) - started) * 1000

    def send_keys(self, keys):
        """Send `keys` without timing them, and wait until the dashboard is idle."""
        os.write(self._master_fd, keys.encode())
        self.wait_until_idle()

    def wait_until_idle(self):
        """Wait until the background work that follows start-up or a search has finished."""
        while True:
            cpu_before = self.get_cpu_seconds()
            self.drain_output(0.5)
            if self.get_cpu_seconds() - cpu_before < 0.02:
                return

    def get_cpu_seconds(self):
        """Return the CPU time of the process and its terminated children."""
        return sum(self.process.cpu_times()[:4])

    def get_peak_megabytes(self):
        """Return the peak RSS of the process."""
        with open(f"/proc/{self.process.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def _time_navigation_keys(terminal, rounds):
    return [terminal.time_key(key) for key in ("jjjjjjjjjjkljjjGkkkgljljjjjjjjjjGkghhh" * rounds)]


def _time_filter_keys(terminal, fleet, seed):
    words = random.Random(seed).sample(fleet.words[:2000], 8)
    prefixes = ["@work #p1 /", "#bug ", "@agent-3 #p2 #p0 ", "@r7 ", "", "/", "#closed e ", f"{make_bead_id(3, 9)} "]
    latencies = []
    for prefix, word in zip(prefixes, words, strict=True):
        latencies += [terminal.time_key(key) for key in f"/{prefix}{word}" + "\x7f" * len(prefix + word) + "\r"]
        terminal.wait_until_idle()
    return latencies


def _report_key_latency(report, label, latencies):
    report.add_value(f"{label}, median of {len(latencies)}", statistics.median(latencies))
    report.add_limit(f"{label}, p99", statistics.quantiles(latencies, n=100, method="inclusive")[98], 25)


def run_benchmark(directory, seed, report):
    fleet = Fleet(directory, 50, seed)
    time_ab(fleet.user, "ready")
    _measure_dashboard(fleet, seed, report)


def _measure_dashboard(fleet, seed, report):
    user, paint_times = fleet.user, []
    for _ in range(5):
        with DashboardTerminal(user) as terminal:
            paint_times.append(terminal.first_paint_ms)
    report.add_limit("First paint with cards, median of 5", statistics.median(paint_times), 1000)
    with DashboardTerminal(user) as terminal:
        terminal.wait_until_idle()
        _report_key_latency(report, "A key on the board", _time_navigation_keys(terminal, 6))
        _report_key_latency(report, "A key in the filter", _time_filter_keys(terminal, fleet, seed))
        cpu_before, started = terminal.get_cpu_seconds(), time.monotonic()
        terminal.drain_output(_IDLE_SECONDS)
        cpu_percent = 100 * (terminal.get_cpu_seconds() - cpu_before) / (time.monotonic() - started)
        report.add_limit("Idle, share of a core", cpu_percent, 1, "%")
        # The selected card keeps its screen row, so a new card above it would be hidden. Select the second column.
        terminal.send_keys("hhhl")
        time_ab(user, "create", "Brandnew", "--rig", "r1", "-p", "0")
        report.add_value(
            "A bead created by another process appears", terminal.wait_for_text("Brandnew", time.perf_counter())
        )
        terminal.send_keys("h")
        loop = f"while :; do {AB_EXECUTABLE} update {make_bead_id(2, 1)} --title $(date +%N); sleep 1; done"
        with subprocess.Popen(["sh", "-c", loop], env=user.env, stdout=subprocess.DEVNULL, process_group=0) as writer:
            latencies = _time_navigation_keys(terminal, 3)
            os.killpg(writer.pid, signal.SIGKILL)
        report.add_value("A key while a store changes each second, median", statistics.median(latencies))
        report.add_limit("Peak memory", terminal.get_peak_megabytes(), 200, "MB")
