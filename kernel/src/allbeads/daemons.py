"""Starts, locks and stops processes that outlive their parent."""

import json
import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
lazy import subprocess
lazy from tempfile import TemporaryFile
lazy from threading import Thread

from allbeads.errors import AbError, TimedOutError
from allbeads.files import file_lock
from allbeads.model import Record
from allbeads.process import POLL_INTERVAL, ProcessResult, spawn_process

_TIMEOUT = 10


def start_detached_process(
    argv: Sequence[str], env: Mapping[str, str], cwd: str = os.sep, *, reports: bool = True
) -> Record:
    """Start a program in a new session, reparented to init.

    If `reports` is true, wait for the first line of its stdout, and return it parsed as JSON. Otherwise, or if the
    program prints nothing, return an empty dict.
    """
    shell_argv = ["/bin/sh", "-c", '"$@" &', "sh", *argv]  # the shell exits immediately
    with spawn_process(shell_argv, env=env, cwd=cwd, stdout=subprocess.PIPE if reports else None) as shell:
        report: Record = json.loads((shell.stdout and shell.stdout.readline()) or "{}")
    return report


def start_background_process(
    argv: Sequence[str], *, env: Mapping[str, str], cwd: str, wait: float = 0
) -> ProcessResult | None:
    """Start a program that may outlive this process. Return its result if it exits within `wait` seconds.

    The program remains a child of this process, so an early failure can be reported. Its stderr is discarded.
    """
    with TemporaryFile() as stdout:
        child = spawn_process(argv, env=env, cwd=cwd, stdout=stdout)
        reaper = Thread(target=child.wait, daemon=True)
        reaper.start()
        reaper.join(wait)
        if child.returncode is None:
            return None
        stdout.seek(0)
        return ProcessResult(child.returncode, stdout.read(), b"")


@contextmanager
def hold_instance_lock(
    exclusion_lock: str,
    liveness_lock: str,
    record_process: Callable[[], object],
    build_error: Callable[[], AbError],
    wait: float = 0.5,
) -> Iterator[None]:
    """Ensure that only one instance of a daemon runs during the block.

    Args:
        exclusion_lock: The path of the lock that excludes other instances.
        liveness_lock: The path of the lock that other processes test. It is acquired after `record_process` has
            returned, so they never signal the PID of an earlier instance.
        record_process: Saves this process's PID.
        build_error: Returns the error to raise if another instance is running.
        wait: Seconds to wait for `exclusion_lock`.
    """
    with ExitStack() as locks:
        try:
            locks.enter_context(file_lock(exclusion_lock, wait))
        except TimedOutError:
            raise build_error() from None
        record_process()
        locks.enter_context(file_lock(liveness_lock, _TIMEOUT))
        yield


def stop_process(name: str, pid: int, is_running: Callable[[], bool]) -> None:
    """Call `terminate_processes` for one process. Raise a TimedOutError that mentions `name` if it survives."""
    if terminate_processes([(pid, is_running)]):
        raise TimedOutError(f"{name} (process {pid}) did not end.", "See what it waits for with `ps`.")


def terminate_processes(
    processes: Iterable[tuple[int, Callable[[], bool]]], *, force: bool = False, grace_period: float = _TIMEOUT
) -> list[int]:
    """Send SIGTERM to processes that are not our children, and SIGKILL to those left after `grace_period` seconds.

    Each process is a PID and a function that tells whether it still runs, typically by testing a lock. That function
    is called before each signal, because a PID can be reused. `force` skips SIGTERM. Return the PIDs that survived.
    """
    running = list(processes)
    for signal_number in [signal.SIGKILL] if force else [signal.SIGTERM, signal.SIGKILL]:
        deadline = time.monotonic() + grace_period
        running = _signal_running(running, signal_number)
        while running and time.monotonic() < deadline:
            time.sleep(POLL_INTERVAL)
            running = _signal_running(running, 0)
    return [pid for pid, _ in running]


def _signal_running(
    processes: Iterable[tuple[int, Callable[[], bool]]], signal_number: int
) -> list[tuple[int, Callable[[], bool]]]:
    signalled = []
    for pid, is_running in processes:
        with suppress(ProcessLookupError):
            if pid > 0 and is_running():  # kill(2) takes any other PID for a process group
                os.kill(pid, signal_number)
                signalled.append((pid, is_running))
    return signalled
