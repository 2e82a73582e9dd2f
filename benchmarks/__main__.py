"""`python -m benchmarks [SUITE...]` prints a Markdown table for each suite, and fails if a target is missed."""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

from benchmarks import SUITES
from benchmarks.measurement import Report


def main():
    """Run the selected suites, each in a temporary directory, and return the exit code."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", choices=SUITES, metavar="SUITE", help="any of %(choices)s; default all")
    parser.add_argument("--seed", type=int, default=1, help="seed for the generated repositories")
    arguments = parser.parse_args()
    missed_target_count = 0
    for name in arguments.suites or SUITES:
        suite = importlib.import_module(f"benchmarks.{name}")
        report = Report(name)
        with tempfile.TemporaryDirectory(prefix="ab-bench-") as directory:
            suite.run_benchmark(Path(directory), arguments.seed, report)
        missed_target_count += report.missed_target_count
    return 1 if missed_target_count else 0


if __name__ == "__main__":
    sys.exit(main())
