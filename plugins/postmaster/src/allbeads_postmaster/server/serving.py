"""Runs the server until it is cancelled."""

import os
import socket
from contextlib import ExitStack
from pathlib import Path

import trio

from allbeads.errors import HeldError, TimedOutError
from allbeads.files import file_lock
from allbeads.host import Host
from allbeads_postmaster.logs import create_server_logger
from allbeads_postmaster.server.discovery import SERVER_FILE_FORMAT, ServerInfo, get_server_status, get_state_path
from allbeads_postmaster.server.exchange import create_loopback_app
from allbeads_postmaster.server.http import create_http_handler
from allbeads_postmaster.server.listeners import accept_connections, open_loopback_listener, open_unix_listener
from allbeads_postmaster.server.socket_protocol import SocketRequestHandler
from allbeads_postmaster.server.web import WebApp
from allbeads_postmaster.session_cache import SessionCache
from allbeads_postmaster.storage.batching import open_operation_runner

_LOCK_TIMEOUT = 10


class AlreadyServingError(HeldError):
    """Another server is running. If it responds, `details` has its `url`, `socket` and `pid`."""


async def serve(
    host: Host, port: int | None = None, *, task_status: trio.TaskStatus[ServerInfo] = trio.TASK_STATUS_IGNORED
) -> None:
    """Serve the socket and HTTP until cancelled. Once listening, report `url`, `socket` and `pid` to `task_status`.

    Raises:
        AlreadyServingError: The user already has a server.
    """
    # The meaning of a caller's `NAME@RIG` must not depend on the directory in which the server was started.
    host = host.derive(cwd=os.sep if host.settings.contexts else host.cwd)
    logger = create_server_logger(host.screen)
    sessions = SessionCache(host)
    sessions.get_session()  # fail early on an invalid config or environment
    with ExitStack() as stack:
        await _acquire_server_lock(host, stack)
        if port is None:
            port = host.settings.values["postmaster"]["port"]
        http_listener = stack.enter_context(open_loopback_listener(port))
        unix_listener = stack.enter_context(open_unix_listener(get_state_path(host, "socket")))
        server_info: ServerInfo = {
            "url": f"http://127.0.0.1:{http_listener.getsockname()[1]}",
            "socket": unix_listener.getsockname(),
            "pid": os.getpid(),
        }
        server_file = get_state_path(host, "server.json")
        SERVER_FILE_FORMAT.write(server_file, server_info)
        stack.callback(Path(server_file).unlink, missing_ok=True)
        async with open_operation_runner(host) as runner, trio.open_nursery() as nursery:

            async def handle_socket(connection: socket.socket) -> None:
                await SocketRequestHandler(connection, runner, sessions, logger).serve_requests()

            app = create_loopback_app(WebApp(host, runner, sessions, nursery).route_request, host.screen)
            nursery.start_soon(accept_connections, unix_listener, handle_socket, host.screen)
            nursery.start_soon(accept_connections, http_listener, create_http_handler(app), host.screen)
            task_status.started(server_info)


async def _acquire_server_lock(host: Host, stack: ExitStack) -> None:
    lock_path = get_state_path(host, "server.lock")
    with trio.move_on_after(_LOCK_TIMEOUT):  # the lock's holder may be starting or stopping
        while True:
            try:
                stack.enter_context(file_lock(lock_path, 0))
                return
            except TimedOutError:
                status = await trio.to_thread.run_sync(get_server_status, host)
            if status["running"]:
                url, socket_path, pid = status["url"], status["socket"], status["pid"]
                message = f"A Postmaster is already serving at {url} and {socket_path} (process {pid})."
                raise AlreadyServingError(
                    message, "Use that one, or stop it first.", url=url, socket=socket_path, pid=pid
                )
            await trio.sleep(0.05)
    raise AlreadyServingError(f"A Postmaster holds {lock_path} but does not answer.", "Stop it.")
