"""Serves an ASGI app on an accepted connection, using hypercorn's protocol implementation."""

import socket
import sys
from collections.abc import Awaitable, Callable
from typing import Any, override

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext


class _HttpConnection(TCPServer):
    """Ends at once when the client disconnects.

    Hypercorn would keep the descriptor until the keep-alive timeout, and has no public hook for the end of input.
    """

    @override
    async def _read_data(self) -> None:
        await super()._read_data()
        await self.context.terminated.set()


def create_http_handler(app: Any) -> Callable[[socket.socket], Awaitable[None]]:
    """Return a connection handler for `accept_connections`.

    `hypercorn.trio.serve` is not used, because an error in one connection ends it, and a client that stops reading
    prevents its shutdown.
    """
    config = Config()
    config.include_server_header = False
    config.keep_alive_timeout = 120
    config.keep_alive_max_requests = sys.maxsize
    # With a bounded queue, a body that was rejected unread would block its connection permanently.
    config.max_app_queue_size = sys.maxsize
    wrapped_app = ASGIWrapper(app)

    async def close_on_cancel(stream: trio.SocketStream) -> None:
        async with stream:  # closing also interrupts a send that hypercorn shields from cancellation
            await trio.sleep_forever()

    async def handle_connection(connection: socket.socket) -> None:
        stream: Any = trio.SocketStream(trio.socket.from_stdlib_socket(connection))
        lifespan_state: Any = {}
        async with trio.open_nursery() as nursery:
            nursery.start_soon(close_on_cancel, stream)
            await _HttpConnection(wrapped_app, config, WorkerContext(None), lifespan_state, stream)
            nursery.cancel_scope.cancel()

    return handle_connection
