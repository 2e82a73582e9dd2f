"""MCP over standard input and output."""

import signal

import trio
from mcp.server.stdio import stdio_server

from allbeads.host import Host
from allbeads_postmaster.mcp.caller import McpCaller
from allbeads_postmaster.mcp.server import collect_tools, create_mcp_server
from allbeads_postmaster.session_cache import AccessScope, SessionCache
from allbeads_postmaster.storage.batching import open_operation_runner


def serve_stdio(host: Host, scope: AccessScope) -> None:
    """Serve one client within `scope`, until its input ends."""
    # The thread that reads standard input cannot be interrupted, and every acknowledged write is already on disk.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    trio.run(_run_session, host, scope)


async def _run_session(host: Host, scope: AccessScope) -> None:
    sessions = SessionCache(host)

    def get_caller(_request: object) -> McpCaller:
        return McpCaller(sessions.get_session(*scope), host.cwd)

    async with open_operation_runner(host) as runner, stdio_server() as (read_stream, write_stream):
        server = create_mcp_server(runner, get_caller, collect_tools(host))
        await server.run(read_stream, write_stream, server.create_initialization_options())
