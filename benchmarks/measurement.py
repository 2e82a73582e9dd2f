"""Process timing, memory measurement and the Markdown report."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

AB_EXECUTABLE = str(Path(sys.executable).with_name("ab"))

# A child's peak RSS includes its parent's RSS at the fork, so a minimal interpreter spawns and measures the command.
_PEAK_RSS_SCRIPT = """
import os, sys
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_OPEN, 1, os.devnull, 1, 0)])
print(os.wait4(pid, 0)[2].ru_maxrss)
"""


def time_command(argv, env, cwd, stdin=b""):
    """Run `argv` and return its wall time in milliseconds. Raise RuntimeError if it fails."""
    started = time.perf_counter()
    result = subprocess.run(
        [str(argument) for argument in argv], env=env, cwd=cwd, input=stdin, capture_output=True, check=False
    )
    elapsed = (time.perf_counter() - started) * 1000
    if result.returncode:
        raise RuntimeError(f"{argv} failed: {result.stdout[:500]} {result.stderr[:500]}")
    return elapsed


def time_ab(user, *arguments):
    """Run `ab ARGUMENTS --json` as `user` and return its wall time in milliseconds."""
    return time_command([AB_EXECUTABLE, *arguments, "--json"], user.env, user.cwd)


def measure_peak_megabytes(user, *arguments):
    """Run `ab ARGUMENTS --json` as `user` and return the peak RSS of its largest process."""
    argv = [sys.executable, "-S", "-c", _PEAK_RSS_SCRIPT, AB_EXECUTABLE, *arguments, "--json"]
    return int(subprocess.run(argv, env=user.env, cwd=user.cwd, capture_output=True, check=True).stdout) / 1024


def measure_medians(cases, rounds):
    """Call each function in `cases` `rounds` times and return the median result for each name.

    The cases are interleaved, so that background load affects them equally. One extra warm-up round is discarded.
    """
    samples = {name: [] for name in cases}
    for _ in range(rounds + 1):
        for name, case in cases.items():
            samples[name].append(case())
    return {name: statistics.median(values[1:]) for name, values in samples.items()}


class Report:
    """A Markdown table that prints each row as it is added and counts the missed targets."""

    def __init__(self, title):
        self.missed_target_count = 0
        self._has_table = False
        print(f"\n## {title}")

    def start_table(self, headings):
        """Print a table header. Without this call, the first row prints the default header."""
        self._has_table = True
        print(f"\n| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")

    def add_timings(self, label, *milliseconds):
        """Add a row with one duration in each column."""
        self._print_row(label, *(_format_quantity(duration, "ms") for duration in milliseconds))

    def add_value(self, label, value, unit="ms"):
        """Add a measurement that has no target."""
        self._print_row(label, _format_quantity(value, unit), "", "", "", "")

    def add_limit(self, label, value, limit, unit="ms"):
        """Add a measurement whose target is `value <= limit`."""
        self._print_row(
            label,
            _format_quantity(value, unit),
            "",
            "",
            f"≤ {_format_quantity(limit, unit)}",
            self._record_verdict(value <= limit),
        )

    def add_ratio(self, label, value, baseline, *, max_ratio=None, min_ratio=None, unit="ms"):
        """Add a measurement and its baseline, with an optional bound on `value / baseline`."""
        ratio = value / baseline
        target = verdict = ""
        if max_ratio:
            target, verdict = f"≤ {max_ratio:g}", self._record_verdict(ratio <= max_ratio)
        elif min_ratio:
            target, verdict = f"≥ {min_ratio:g}", self._record_verdict(ratio >= min_ratio)
        self._print_row(
            label, _format_quantity(value, unit), _format_quantity(baseline, unit), f"{ratio:.2f}", target, verdict
        )

    def _record_verdict(self, is_met):
        if not is_met:
            self.missed_target_count += 1
        return "yes" if is_met else "**no**"

    def _print_row(self, *cells):
        if not self._has_table:
            self.start_table(["Case", "Measured", "Baseline", "Ratio", "Target", "Met"])
        print(f"| {' | '.join(cells)} |", flush=True)


def _format_quantity(value, unit):
    precision = 1 if value < 20 and isinstance(value, float) else 0
    return f"{value:,.{precision}f} {unit}"
