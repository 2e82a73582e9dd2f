"""A worker whose socket is served in a background thread."""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from allbeads.protocols.sandboxes import Launch, Walls
from allbeads.testing import bead
from allbeads_agents.worker.server import serve_worker
from allbeads_agents.workplace import load_configured_sandbox
from tests.postmaster.test_mcp_kit import connect_mcp_client


class Worker:
    """The agent coder@api. Its programs run in Bubblewrap, with access to its socket only."""

    def __init__(self, user, propose=None):
        self.user, host = user, user.host()
        self._sandbox = load_configured_sandbox(host)
        self._stack = ExitStack()
        portal = self._stack.enter_context(start_blocking_portal("trio"))
        self._task, self.access = portal.start_task(partial(serve_worker, host, "coder@work/api", propose))

    def stop(self):
        self._task.cancel()
        self._stack.close()

    def build_launch(self, *argv):
        home = self.user.home / "worker"
        home.mkdir(exist_ok=True)
        env = {"PATH": os.defpath, "HOME": str(home), **self.access.env}
        walls = Walls(str(home), [], self.access.readable, [argv[0], self.access.mcp_command[0]], [str(self.user.home)])
        return self._sandbox.wrap(Launch(argv, env, str(home)), walls)

    def run_program(self, *argv, stdin=b""):
        launch = self.build_launch(*argv)
        return subprocess.run(
            launch.argv, env=launch.env, cwd=launch.cwd, input=stdin, capture_output=True, timeout=60, check=False
        )

    def call_tool(self, *arguments, stdin=b""):
        return self.run_program("sh", "-c", '"$AB_TOOL" "$@"', "sh", *arguments, stdin=stdin)

    @contextmanager
    def connect_tools(self, mode="auto"):
        (program, *arguments), env, cwd = self.build_launch(*self.access.mcp_command)
        client = Client(StdioServerParameters(command=program, args=arguments, env=dict(env), cwd=cwd), mode=mode)
        with connect_mcp_client(client, None) as tools:
            yield tools


@pytest.fixture
def start_worker(user):
    if not shutil.which("bwrap"):
        pytest.skip("Bubblewrap is not installed")
    user.add_rig("api", bead("api-1"))
    user.add_rig("web", bead("web-1", "external:api:api-1"))
    user.add_rig("blog", bead("blog-1", title="A private title"), context="personal")
    workers = []

    def start(propose=None):
        workers.append(Worker(user, propose))
        return workers[-1]

    yield start
    for worker in workers:
        worker.stop()


@pytest.fixture
def worker(start_worker):
    return start_worker()
