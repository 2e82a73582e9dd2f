"""The synchronous process runner."""

import os
import select
import signal

import pytest

from allbeads.errors import NotFoundError, TimedOutError
from allbeads.process import run


def run_shell(user, script, timeout=60, **options):
    return run(["sh", "-c", script], env=user.env, cwd=str(user.home), timeout=timeout, **options)


def test_streams_exit_code_cwd_and_env(user, monkeypatch):
    monkeypatch.setenv("OURS", "leaked")
    result = run_shell(user, 'cat; pwd; echo "$USER$OURS"; printf "bad\\n  \\377" >&2; exit 4', stdin=b"given\n")
    assert (result.code, result.text, result.complaint) == (4, f"given\n{user.home}\ntester", "bad \ufffd")


def test_large_input_and_output_do_not_block(user):
    assert run_shell(user, "cat", stdin=b"x" * 5_000_000).out == b"x" * 5_000_000


def test_missing_program_distinguished_from_missing_cwd(user):
    with pytest.raises(NotFoundError, match="no-such-program is not installed"):
        run(["no-such-program"], env=user.env, cwd=str(user.home), timeout=5)
    with pytest.raises(FileNotFoundError):
        run(["sh"], env=user.env, cwd=str(user.home / "gone"), timeout=5)


@pytest.mark.parametrize("exception_type", [TimedOutError, KeyboardInterrupt])
def test_timeout_and_interrupt_kill_process_group(user, exception_type):
    # The pipe reaches end-of-file only once the grandchild that writes to it has exited.
    os.mkfifo(user.home / "pipe")
    pipe = os.open(user.home / "pipe", os.O_RDONLY | os.O_NONBLOCK)

    def checkpoint():
        assert select.select([pipe], [], [], 30)[0]
        if exception_type is KeyboardInterrupt:
            raise exception_type

    with pytest.raises(exception_type):
        run_shell(user, "trap '' TERM; (echo up; exec sleep 60) > pipe & wait", timeout=0.5, checkpoint=checkpoint)
    assert os.read(pipe, 10) == b"up\n"
    assert select.select([pipe], [], [], 10)[0]
    assert os.read(pipe, 10) == b""
    os.close(pipe)


def test_background_daemon_survives(user):
    daemon = int(run_shell(user, "sleep 60 & echo $!", timeout=20).text)
    assert os.getpgid(daemon) != os.getpgid(0)
    os.kill(daemon, signal.SIGKILL)
