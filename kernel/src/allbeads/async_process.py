"""Stream a program's output under trio, and terminate the program together with its descendants."""

import os
import signal
import subprocess
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import IO

import psutil
import trio
from trio.lowlevel import FdStream

from allbeads.process import GRACE_PERIOD, POLL_INTERVAL, create_input_file, signal_process_group, spawn_process

_DRAIN_TIMEOUT = 1.0
"""Seconds to keep reading after the program has exited. A daemon that it started may hold the pipe open forever."""


class AsyncProcess:
    """A running program. `stdin` and `stderr` are None unless they are pipes."""

    def __init__(
        self, child: subprocess.Popen[bytes], stdin: FdStream | None, stdout: FdStream, stderr: FdStream | None
    ) -> None:
        self._child = child
        self.pid = child.pid
        self.stdin = stdin
        self.stdout = stdout
        self.stderr = stderr

    def poll(self) -> int | None:
        """Return the exit code, or None while the program runs."""
        return self._child.poll()

    async def wait(self) -> int:
        """Wait for the program to exit, and return its exit code."""
        # A limiter of its own, so that long-running programs do not exhaust trio's default thread pool.
        return await trio.to_thread.run_sync(self._child.wait, abandon_on_cancel=True, limiter=trio.CapacityLimiter(1))

    async def terminate(self) -> None:
        """Send SIGTERM to the program and its descendants, then SIGKILL. Cancellation does not interrupt this.

        If the program has already exited, what remains of its process group is killed immediately.
        """
        await _terminate_process_tree(self._child)


@asynccontextmanager
async def open_process(
    argv: Sequence[str], *, env: Mapping[str, str], cwd: str, stdin: bytes | None = b"", merge_stderr: bool = False
) -> AsyncIterator[AsyncProcess]:
    """Start a program, and terminate it when the block exits. Raise OSError if it cannot be started.

    The program reads `stdin` followed by end-of-file. With None, it reads from the pipe `AsyncProcess.stdin`.
    """
    stderr = subprocess.STDOUT if merge_stderr else subprocess.PIPE
    with create_input_file(stdin or b"") as input_file:
        # trio.lowlevel.open_process forks from a short-lived worker thread, and a sandbox dies with its parent thread.
        source = subprocess.PIPE if stdin is None else input_file
        child = spawn_process(argv, env=env, cwd=cwd, stdin=source, stdout=subprocess.PIPE, stderr=stderr)
    async with AsyncExitStack() as streams:

        def wrap_pipe(pipe: IO[bytes]) -> FdStream:
            with pipe:
                stream = FdStream(os.dup(pipe.fileno()))
            streams.callback(stream.close)
            return stream

        try:
            assert child.stdout
            yield AsyncProcess(
                child,
                wrap_pipe(child.stdin) if child.stdin else None,
                wrap_pipe(child.stdout),
                wrap_pipe(child.stderr) if child.stderr else None,
            )
        finally:
            await _terminate_process_tree(child)


async def stream_output(
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    cwd: str,
    timeout: float,
    max_bytes: int,
    on_output: Callable[[bytes], object],
) -> int | None:
    """Run a program, and pass each chunk of its merged stdout and stderr to `on_output`.

    Return its exit code, or None if it was terminated for exceeding `timeout` seconds or `max_bytes` of output.
    """
    async with open_process(argv, env=env, cwd=cwd, merge_stderr=True) as process:
        async with trio.open_nursery() as nursery:
            scope = nursery.cancel_scope
            scope.relative_deadline = timeout

            async def limit_drain_time() -> None:
                await process.wait()
                scope.relative_deadline = _DRAIN_TIMEOUT

            nursery.start_soon(limit_drain_time)
            byte_count = 0
            async for chunk in process.stdout:
                on_output(bytes(chunk))
                byte_count += len(chunk)
                if byte_count > max_bytes:
                    scope.cancel()
        return process.poll()


async def _terminate_process_tree(child: subprocess.Popen[bytes]) -> None:
    # Agents run each shell command in its own process group, so signalling the child's group is not enough.
    descendants = _list_descendants(child)
    try:
        if child.poll() is None:
            _signal_process_tree(child, descendants, signal.SIGTERM)
            with trio.move_on_after(GRACE_PERIOD, shield=True):
                while child.poll() is None or any(map(_is_alive, descendants)):
                    await trio.sleep(POLL_INTERVAL)
    finally:
        _signal_process_tree(child, descendants + _list_descendants(child), signal.SIGKILL)
        child.wait()


def _list_descendants(child: subprocess.Popen[bytes]) -> list[psutil.Process]:
    if child.poll() is None:  # after it is reaped, its PID may belong to another process
        with suppress(psutil.Error):
            return psutil.Process(child.pid).children(recursive=True)
    return []


def _signal_process_tree(
    child: subprocess.Popen[bytes], descendants: Sequence[psutil.Process], signal_number: int
) -> None:
    signal_process_group(child, signal_number)
    for descendant in descendants:
        with suppress(psutil.Error, ProcessLookupError, PermissionError):
            if os.getpgid(descendant.pid) != child.pid:  # many programs take a second SIGTERM as "skip cleanup"
                descendant.send_signal(signal_number)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False
