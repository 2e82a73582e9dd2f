"""Serves one worker's MCP socket for the duration of its turn."""

import os
import shlex
import shutil
import socket
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

lazy import trio

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.protocols.tools import AgentTool
from allbeads_postmaster.api import AccessScope, MailStorePool, SessionCache, release_locks
lazy from allbeads_agents.worker.tools import ProposalHandler, create_worker_server
lazy from allbeads_postmaster.api import (
    accept_connections,
    open_operation_runner,
    open_unix_listener,
    serve_mcp_connection,
)

_MAX_CONNECTIONS = 32
"""Keeps a worker from exhausting the supervisor's file descriptors."""


class WorkerAccess(NamedTuple):
    """What a workplace needs so that a program in it can use the socket."""

    env: Mapping[str, str]
    readable: Sequence[str]
    mcp_command: Sequence[str]
    """The command line of an MCP server on stdio. Its program must be readable too."""


async def serve_worker(
    host: Host,
    agent: str,
    propose_bead: ProposalHandler | None,
    tools: Sequence[AgentTool] | None = None,
    *,
    task_status: trio.TaskStatus[WorkerAccess],
) -> None:
    """Serve the worker with the address `agent` until cancelled, then release its locks. Use `nursery.start`.

    `tools`, if given, replace mail, locks and the plugins' tools for workers.
    """
    host = host.derive()
    sessions = SessionCache(host)
    scope = sessions.narrow_scope(AccessScope(), None, agent)
    connection_slots = trio.Semaphore(_MAX_CONNECTIONS)

    async def handle_connection(connection: socket.socket) -> None:
        try:
            connection_slots.acquire_nowait()
        except trio.WouldBlock:
            return
        try:
            # Resolve the lazy import in a thread: the MCP library is slow to import, and many workers never connect.
            create_server = await trio.to_thread.run_sync(lambda: create_worker_server)
            await serve_mcp_connection(create_server(runner, sessions, scope, propose_bead, tools), connection)
        finally:
            connection_slots.release()

    with TemporaryDirectory(prefix="allbeads-worker-") as temporary_directory:
        directory = Path(temporary_directory).resolve()
        with open_unix_listener(str(directory / "socket")) as listener:
            try:
                async with open_operation_runner(host) as runner:
                    task_status.started(_install_bridge(directory, str(scope.agent)))
                    await accept_connections(listener, handle_connection, host.screen)
            finally:
                if tools is None:  # even if it never connected, since a killed worker may have had the same address
                    with trio.CancelScope(shield=True):
                        await trio.to_thread.run_sync(release_agent_locks, host, agent)


def release_agent_locks(host: Host, agent: str) -> None:
    """Release the file locks of an agent that has ended. A failure is only a warning."""
    sessions = SessionCache(host)
    try:
        with MailStorePool(host) as store_pool:
            store_pool.run(release_locks(sessions.get_session(*sessions.narrow_scope(AccessScope(), None, agent))))
    except AbError as error:
        host.screen.warn(f"The locks of {agent} stay until they expire. {error.message}")


def _install_bridge(directory: Path, agent: str) -> WorkerAccess:
    bridge_path = shutil.copyfile(Path(__file__).with_name("bridge.py"), directory / "bridge.py")
    # Not the virtual environment's Python, which may be in a rig that the sandbox hides.
    # `sys` has no public name for the base interpreter.
    python = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    argv = [python, "-I", "-S", "-X", "utf8", str(bridge_path)]
    tool_path = directory / "ab-tool"
    tool_path.write_text(f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n', "utf-8")
    tool_path.chmod(0o700)
    return WorkerAccess({"AB_AGENT": agent, "AB_TOOL": str(tool_path)}, [str(directory)], argv)
