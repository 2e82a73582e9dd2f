import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
import trio

from allbeads.async_process import open_process, stream_output
from allbeads.daemons import start_background_process, start_detached_process, terminate_processes
from allbeads.errors import TimedOutError
from allbeads.process import run


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def options(user):
    return {"env": user.env, "cwd": str(user.home)}


def collect_output(argv, options, timeout=60, max_bytes=1 << 20):
    chunks = []
    code = trio.run(
        lambda: stream_output(argv, timeout=timeout, max_bytes=max_bytes, on_output=chunks.append, **options)
    )
    return code, b"".join(chunks)


def test_timeout_lets_a_grandchild_clean_up_after_the_leader_exits(user, options):
    script = "(trap 'sleep 0.1; touch cleaned; exit' TERM; touch ready; sleep 60 & wait) & wait"
    with pytest.raises(TimedOutError):
        run(["sh", "-c", script], timeout=0.5, checkpoint=lambda: wait_until((user.home / "ready").exists), **options)
    assert (user.home / "cleaned").exists()


def test_stream_merges_output_and_returns_the_exit_code(options):
    assert collect_output(["sh", "-c", "cat; echo out; echo err >&2; exit 3"], options) == (3, b"out\nerr\n")


def test_stream_limits(options):
    assert collect_output(["sleep", "60"], options, timeout=0.1) == (None, b"")
    code, output = collect_output(["yes"], options, max_bytes=1000)
    assert code is None
    assert len(output) > 1000


def test_stream_kills_a_leftover_process_that_holds_the_pipe(options):
    code, output = collect_output(["sh", "-c", "sleep 600 & echo $!"], options, timeout=600)
    assert code == 0
    wait_until(lambda: has_exited(int(output)))


def test_stdin_is_a_file_or_a_pipe(options):
    async def main():
        async with open_process(["sh", "-c", "cat >&2"], stdin=b"file", **options) as process:
            assert await process.stderr.receive_some() == b"file"
        async with open_process(["cat"], stdin=None, **options) as process:
            await process.stdin.send_all(b"pipe")
            assert await process.stdout.receive_some() == b"pipe"
            assert process.poll() is None
            await process.stdin.aclose()
            assert await process.wait() == 0

    trio.run(main)


def test_cancellation_sends_sigterm_then_sigkill_to_other_sessions(user, options):
    script = """
import os, signal, time
if os.fork() == 0:
    os.setsid()
    signal.signal(signal.SIGTERM, lambda *_: open("terminated", "w").close())
    os.write(1, b"%d" % os.getpid())
time.sleep(600)
"""

    async def main():
        with trio.CancelScope() as scope:
            async with open_process([sys.executable, "-S", "-c", script], **options) as process:
                pid = int(await process.stdout.receive_some())
                scope.cancel()
                await trio.sleep_forever()
        return pid, process.poll()

    pid, code = trio.run(main)
    assert code == -signal.SIGTERM
    assert (user.home / "terminated").exists()
    wait_until(lambda: has_exited(pid))


@pytest.mark.skipif(not shutil.which("bwrap"), reason="Bubblewrap is not installed")
def test_stream_runs_a_sandbox_that_dies_with_its_parent(options):
    argv = ["bwrap", "--die-with-parent", "--ro-bind", "/", "/", "sh", "-c", "echo inside"]
    if run(argv, timeout=60, **options).code:
        pytest.skip("Bubblewrap cannot create a sandbox here")
    assert collect_output(argv, options) == (0, b"inside\n")


@pytest.mark.parametrize(
    ("handler", "force", "expected"),
    [("-", False, signal.SIGTERM), ("''", False, signal.SIGKILL), ("-", True, signal.SIGKILL)],
)
def test_terminate_processes(handler, force, expected):
    with subprocess.Popen(["sh", "-c", f"trap {handler} TERM; echo; exec sleep 60"], stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        assert terminate_processes([(child.pid, lambda: child.poll() is None)], force=force, grace_period=1) == []
        assert child.returncode == -expected


def test_terminate_processes_does_not_signal_a_reused_pid():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as unrelated:
        assert terminate_processes([(unrelated.pid, lambda: False)]) == []
    assert unrelated.returncode == 0


def test_background_process_reports_only_an_early_exit(user, options):
    result = start_background_process(["sh", "-c", "echo failed; exit 2"], wait=30, **options)
    assert (result.code, result.text) == (2, "failed")
    script = "until [ -e proceed ]; do sleep 0.01; done; echo output; touch finished"
    assert start_background_process(["sh", "-c", script], **options) is None
    (user.home / "proceed").touch()
    wait_until((user.home / "finished").exists)


def test_detach_returns_the_first_line(user):
    assert start_detached_process(["echo", '{"started": true}'], user.env) == {"started": True}
