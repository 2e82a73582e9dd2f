"""Detects whether a silent agent's tools are busy. An agent prints a command's output only after the command ends."""

import os
import sys
from contextlib import suppress
from typing import NamedTuple

import psutil

_MIN_CPU_FRACTION = 0.01
"""Of one core. An idle program still uses a little CPU for its timers."""
_MIN_CPU_SECONDS = 0.015
"""More than one tick of the system clock."""


class _Sample(NamedTuple):
    cpu_seconds: float = 0
    bytes_written: int = 0


class ActivityMonitor:
    """Samples the CPU time and the writes of a process tree."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._samples: dict[int, _Sample] = {}

    def is_busy(self, elapsed_seconds: float, *, tools_only: bool) -> bool:
        """Return whether the processes used the CPU or wrote anything in the `elapsed_seconds` since the last call.

        `tools_only` excludes the agent's own process groups.
        """
        previous_samples = self._samples
        self._samples = {}
        cpu_seconds = 0.0
        bytes_written = 0
        for process in self._list_processes(tools_only):
            with suppress(psutil.Error):
                sample = _Sample(sum(process.cpu_times()[:4]), _get_bytes_written(process))
                self._samples[process.pid] = sample
                previous = previous_samples.get(process.pid, _Sample())
                cpu_seconds += max(0, sample.cpu_seconds - previous.cpu_seconds)
                bytes_written += max(0, sample.bytes_written - previous.bytes_written)
        return bytes_written > 0 or cpu_seconds >= max(_MIN_CPU_SECONDS, _MIN_CPU_FRACTION * elapsed_seconds)

    def _list_processes(self, tools_only: bool) -> list[psutil.Process]:
        group_ids: dict[psutil.Process, int] = {}
        agent_group_ids = set()
        with suppress(psutil.Error):
            root = psutil.Process(self._pid)
            root_argv = root.cmdline()
            for process in (root, *root.children(recursive=True)):
                with suppress(psutil.Error, OSError):
                    group_ids[process] = os.getpgid(process.pid)
                    # A sandbox forks itself to start the agent in a new group.
                    if tools_only and process.cmdline() == root_argv:
                        agent_group_ids.add(group_ids[process])
        return [process for process, group_id in group_ids.items() if group_id not in agent_group_ids]


def _get_bytes_written(process: psutil.Process) -> int:
    with suppress(AttributeError, psutil.AccessDenied, ValueError):  # some kernels have no I/O accounting
        if sys.platform == "linux":
            return int(process.io_counters().write_chars)
    return 0
