"""MCP over a socket connection, with the framing of the stdio transport."""

import json
import socket
from contextlib import suppress
from typing import Any, Self

import trio
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.types import INVALID_REQUEST

from allbeads_postmaster.server.rpc import TooLargeError
from allbeads_postmaster.server.socket_protocol import LineConnection


class _SocketTextFile:
    """The part of an async text file that the SDK uses. After a disconnection, reads end and writes are dropped."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = LineConnection(connection)
        self._write_lock = trio.Lock()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str:
        try:
            with suppress(ConnectionError):
                if (line := await self._connection.read_line()) is not None:
                    return line.decode("utf-8-sig", "replace")
        except TooLargeError as error:
            rpc_error = {"code": INVALID_REQUEST, "message": f"{error.message} {error.hint}"}
            await self.write(json.dumps({"jsonrpc": "2.0", "id": None, "error": rpc_error}) + "\n")
        raise StopAsyncIteration

    async def write(self, text: str) -> None:
        with suppress(ConnectionError):
            async with self._write_lock:
                await self._connection.send_all(text.encode())

    async def flush(self) -> None:
        """Do nothing, since writes are not buffered."""


async def serve_mcp_connection(server: Server[Any], connection: socket.socket) -> None:
    """Run one MCP session until the client disconnects."""
    text_file: Any = _SocketTextFile(connection)
    async with stdio_server(text_file, text_file) as (read_stream, write_stream):
        await server.run(read_stream, write_stream, server.create_initialization_options())
