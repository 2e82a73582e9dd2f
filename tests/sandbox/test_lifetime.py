"""Termination of a sandbox's processes. A survivor is detected because it keeps the stdout pipe open."""

import json
import os
import select
import subprocess
import sys
import time

import pytest

from tests.sandbox.environment import SandboxEnvironment

_SUPERVISOR_SCRIPT = (
    "import json, subprocess, sys; argv, env, cwd = json.loads(sys.argv[1]); subprocess.run(argv, env=env, cwd=cwd)"
)


@pytest.fixture(params=["bubblewrap", "none"])
def environment(user, request):
    return SandboxEnvironment(user, request.param)


def build_background_script(environment):
    setsid = "setsid" if environment.sandbox.isolates else ""
    return f"trap '' TERM HUP; {setsid} sleep 20 & echo up"


def is_stdout_closed(child):
    while select.select([child.stdout], [], [], 5)[0]:
        if not os.read(child.stdout.fileno(), 100):
            return True
    return False


def test_descendants_killed_when_program_exits(environment):
    with environment.start("sh", "-c", f"{build_background_script(environment)}; exit 7") as child:
        assert is_stdout_closed(child)
        assert child.wait() == 7


def test_descendants_killed_with_program(environment):
    with environment.start("sh", "-c", f"{build_background_script(environment)}; wait") as child:
        assert child.stdout.readline() == "up\n"
        child.kill()
        assert is_stdout_closed(child)


def test_descendants_killed_during_startup(environment):
    for delay in range(50):
        with environment.start("sleep", "20") as child:
            time.sleep(delay / 1000)
            child.kill()
            assert is_stdout_closed(child), delay


def test_descendants_killed_with_supervisor(environment):
    launch = environment.launch(["sh", "-c", f"{build_background_script(environment)}; wait"])
    with subprocess.Popen(
        [sys.executable, "-c", _SUPERVISOR_SCRIPT, json.dumps(launch)], stdout=subprocess.PIPE
    ) as supervisor:
        assert supervisor.stdout.readline() == b"up\n"
        supervisor.kill()
        supervisor.wait()
        assert is_stdout_closed(supervisor)


@pytest.mark.parametrize("options", ["", ", process_group=0"])
def test_controlling_terminal_inaccessible(environment, options):
    def succeeds_with_terminal(launch):
        script = f"import os; os.login_tty(os.openpty()[1]); {_SUPERVISOR_SCRIPT[:-1]}{options}, check=True)"
        return subprocess.call([sys.executable, "-c", script, json.dumps(launch)], timeout=30) == 0

    argv = ["sh", "-c", "exec 3< /dev/tty"]
    assert succeeds_with_terminal([argv, None, None])
    assert not succeeds_with_terminal(environment.launch(argv))
    assert succeeds_with_terminal(environment.launch(["true"]))
