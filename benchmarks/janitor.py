"""The Janitor on 10,000 and 100,000 files, and its secret detection compared with `detect-secrets scan`."""

import random
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

from allbeads.testing import User
from benchmarks.measurement import measure_peak_megabytes, time_ab, time_command

_LINES_PER_FILE = 100


def _read_source_chunks():
    """Split the source of Python's standard library into chunks, as realistic file contents."""
    lines = [
        line
        for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
        for line in path.read_text(errors="replace").splitlines(keepends=True)
    ]
    return ["".join(lines[start : start + _LINES_PER_FILE]) for start in range(0, len(lines), _LINES_PER_FILE)]


def _create_repository(user, file_count, chunks, rng):
    root = user.home / f"files-{file_count}"
    for number in range(file_count):
        directory = root / ("tests" if number % 5 == 0 else "src") / f"part{number // 5000}" / f"unit{number // 100}"
        directory.mkdir(parents=True, exist_ok=True)
        todo = f"# TODO: finish step {number}\n" if rng.random() < 0.2 else ""
        (directory / f"module{number}.py").write_text(todo + rng.choice(chunks))
    subprocess.run(["git", "init", "-q", root], env=user.env, check=True)
    user.json("rig", "add", root, "--context", "work", "--init")
    return root


def run_benchmark(directory, seed, report):
    user, chunks, rng = User(directory / "home"), _read_source_chunks(), random.Random(seed)
    small_repository = _create_repository(user, 500, chunks, rng)
    baseline_argv = [sys.executable, "-m", "detect_secrets", "scan", "--no-verify", "--all-files", "."]
    janitor_ms = time_ab(user, "janitor", small_repository, "--dry-run")
    report.add_ratio(
        "500 files, beside `detect-secrets scan`",
        janitor_ms,
        time_command(baseline_argv, user.env, small_repository),
        max_ratio=0.5,
    )
    peaks = []
    for file_count in (10_000, 100_000):
        root = _create_repository(user, file_count, chunks, rng)
        started = time.perf_counter()
        peaks.append(measure_peak_megabytes(user, "janitor", root))
        report.add_value(f"{file_count:,} files", time.perf_counter() - started, "s")
        report.add_limit(
            f"{file_count:,} files: beads", len(user.json("list", "--rig", root.name, "--limit", 0)), 40, "beads"
        )
    report.add_ratio("Largest process at 100,000 files, beside 10,000", peaks[1], peaks[0], max_ratio=1.5, unit="MB")
