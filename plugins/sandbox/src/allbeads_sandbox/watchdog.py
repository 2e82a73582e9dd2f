"""A stand-alone script that executes a program, and kills its process group when it or its supervisor exits.

Bubblewrap needs this too: if it is killed in the milliseconds before its set-up completes, its child keeps running.
"""

import fcntl
import os
import signal
import sys
import termios
import time

_POLL_INTERVAL = 0.05


def wrap_with_watchdog(argv: list[str]) -> list[str]:
    """Return the command that runs `argv` through this script, with the current process as its supervisor."""
    return [sys.executable, "-I", "-S", __file__, str(os.getpid()), *argv]


def _detach_from_terminal() -> None:
    # A program can inject input into its controlling terminal.
    if os.getpgrp() != os.getpid():
        os.setsid()
        return
    # A process group leader cannot call setsid.
    try:
        terminal = os.open("/dev/tty", os.O_RDONLY)
    except OSError:
        return
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    fcntl.ioctl(terminal, termios.TIOCNOTTY)


def _watch_processes(program_pid: int, supervisor_pids: set[int]) -> None:
    """Wait for the program or a supervisor to exit, then kill the process group, which includes this process."""
    try:
        os.closerange(0, 3)
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(signal_number, signal.SIG_IGN)
        while os.getppid() == program_pid:
            for pid in supervisor_pids:
                os.kill(pid, 0)  # raises if the process has exited
            time.sleep(_POLL_INTERVAL)
    finally:
        os.killpg(program_pid, signal.SIGKILL)


def _execute_program(supervisor_pid: int, argv: list[str]) -> None:
    program_pid = os.getpid()
    supervisor_pids = {supervisor_pid, os.getppid()}
    _detach_from_terminal()
    if os.fork() == 0:
        _watch_processes(program_pid, supervisor_pids)
    for signal_number in (signal.SIGHUP, signal.SIGPIPE, signal.SIGXFSZ):  # an ignored signal stays ignored after exec
        signal.signal(signal_number, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        sys.exit(f"ab-sandbox: {argv[0]}: {error.strerror}")


if __name__ == "__main__":
    _execute_program(int(sys.argv[1]), sys.argv[2:])
