"""Run a program with a timeout. See `async_process` to stream its output, and `daemons` to detach it."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple
lazy import subprocess
lazy from tempfile import TemporaryFile

from allbeads.errors import NotFoundError, TimedOutError

GRACE_PERIOD = 1.0
"""Seconds between SIGTERM and SIGKILL, in which a program such as git can remove its lock files."""
POLL_INTERVAL = 0.015

type Redirect = IO[bytes] | int | None


class ProcessResult(NamedTuple):
    """The exit code, stdout and stderr of a program."""

    code: int
    out: bytes
    err: bytes

    @property
    def text(self) -> str:
        """stdout, decoded and stripped."""
        return self.out.decode(errors="replace").strip()

    @property
    def complaint(self) -> str:
        """The start of stderr, or of stdout if stderr is empty, as one line for an error message."""
        return " ".join((self.err.strip() or self.out)[:600].decode(errors="replace").split())


def get_allbeads_command() -> list[str]:
    """Return an argv that runs `allbeads` by its full path. A hook's PATH may lack it, and `ab` may be ApacheBench."""
    script = os.path.join(os.path.dirname(sys.executable), "allbeads")
    return [script] if os.access(script, os.X_OK) else [sys.executable, "-P", "-m", "allbeads"]


def run(
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    cwd: str,
    timeout: float,
    stdin: bytes = b"",
    checkpoint: Callable[[], None] = lambda: None,
) -> ProcessResult:
    """Run a program to completion, with no shell and no controlling terminal.

    `checkpoint` is called repeatedly while the program runs. If it raises, or `timeout` seconds pass, the program's
    process group is terminated.

    Raises:
        NotFoundError: The program is not installed.
        TimedOutError: The program did not exit within `timeout` seconds.
    """
    name = os.path.basename(argv[0])
    deadline = time.monotonic() + timeout
    # Files instead of pipes: a daemon that the program leaves behind would keep a pipe open.
    with create_input_file(stdin) as input_file, TemporaryFile() as stdout, TemporaryFile() as stderr:
        try:
            child = spawn_process(argv, env=env, cwd=cwd, stdin=input_file, stdout=stdout, stderr=stderr)
        except FileNotFoundError as error:
            if error.filename != argv[0]:
                raise
            raise NotFoundError(f"{name} is not installed.", f"Install {name}, or add its directory to PATH.") from None
        try:
            while child.poll() is None:
                if time.monotonic() > deadline:
                    raise TimedOutError(f"{name} did not finish within {round(timeout, 1):g} s.", "Try again.")
                checkpoint()
                with suppress(subprocess.TimeoutExpired):
                    child.wait(POLL_INTERVAL)
        except BaseException:
            _terminate_process_group(child)
            raise
        stdout.seek(0)
        stderr.seek(0)
        return ProcessResult(child.returncode, stdout.read(), stderr.read())


def spawn_process(
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    cwd: str,
    stdin: Redirect = None,
    stdout: Redirect = None,
    stderr: Redirect = None,
) -> subprocess.Popen[bytes]:
    """Start a program as the leader of a new session and process group. A stream that is None is /dev/null."""
    stdin, stdout, stderr = (subprocess.DEVNULL if stream is None else stream for stream in (stdin, stdout, stderr))
    return subprocess.Popen(argv, env=env, cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True)


@contextmanager
def create_input_file(data: bytes) -> Iterator[IO[bytes]]:
    """Yield an anonymous file that holds `data`. Unlike a pipe, it never blocks the writer."""
    with TemporaryFile() as file:
        file.write(data)
        file.seek(0)
        yield file


def signal_process_group(child: subprocess.Popen[bytes], signal_number: int) -> bool:
    """Send a signal to the process group that `child` leads. Return False if the group is empty."""
    child.poll()  # until it is reaped, an exited leader counts as a member
    try:
        os.killpg(child.pid, signal_number)
    except ProcessLookupError, PermissionError:  # macOS reports EPERM for a group of zombies
        return False
    return True


def _terminate_process_group(child: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + GRACE_PERIOD
    try:
        signal_process_group(child, signal.SIGTERM)
        while signal_process_group(child, 0) and time.monotonic() < deadline:
            time.sleep(POLL_INTERVAL)
    finally:
        signal_process_group(child, signal.SIGKILL)
        child.wait()
