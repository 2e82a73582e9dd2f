"""Opens listening sockets, and runs a task for each connection."""

import errno
import os
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import trio

from allbeads.errors import AbError, HeldError
from allbeads.screen import Screen
from allbeads_postmaster.logs import convert_exception, create_server_logger

_MAX_ADDRESS_BYTES = 103  # the limit of macOS; Linux allows 107
_BACKLOG = 1024
_RESOURCE_ERRNOS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)


@contextmanager
def open_unix_listener(path: str) -> Iterator[socket.socket]:
    """Listen at `path`, for the user only, replacing a stale socket. A long path is bound through a temporary link.

    Raises:
        HeldError: Another process listens there.
    """
    with ExitStack() as stack:
        socket_file = Path(path).absolute()
        address = str(socket_file)
        if len(os.fsencode(address)) > _MAX_ADDRESS_BYTES:
            link = Path(stack.enter_context(TemporaryDirectory(prefix="allbeads-", dir="/tmp")), "to")
            link.symlink_to(socket_file.parent)
            address = str(link / socket_file.name)
        if socket_file.is_socket():
            with socket.socket(socket.AF_UNIX) as probe:
                probe.setblocking(False)
                if probe.connect_ex(address) != errno.ECONNREFUSED:
                    raise HeldError(f"Something already listens at {path}.", "Stop it, or choose another path.")
            socket_file.unlink()
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        try:
            listener.bind(address)
        except OSError as error:
            hint = "Its directory must exist, be writable, and contain no other file of that name."
            raise AbError(f"No socket can be made at {path}: {error.strerror or error}.", hint) from None
        stack.callback(socket_file.unlink, missing_ok=True)
        socket_file.chmod(0o600)  # there is no race, since nobody can connect before `listen`
        listener.listen(_BACKLOG)
        yield listener


def open_loopback_listener(port: int, option_name: str = "--port or `[postmaster] port`") -> socket.socket:
    """Listen on 127.0.0.1. An error names `option_name` as the way to choose another port."""
    try:
        return socket.create_server(("127.0.0.1", port), backlog=_BACKLOG)
    except OSError as error:
        hint = f"Choose another with {option_name}; 0 picks a free one."
        raise AbError(f"Port {port} can't be used: {os.strerror(error.errno or 0)}.", hint) from None


async def accept_connections(
    listener: socket.socket, handle: Callable[[socket.socket], Awaitable[None]], screen: Screen
) -> None:
    """Call `handle` for each connection until cancelled. An error ends only its own connection."""
    logger = create_server_logger(screen)

    async def serve_connection(connection: socket.socket) -> None:
        with connection:
            try:
                connection.setblocking(False)
                await handle(connection)
            except Exception as error:
                convert_exception(error, logger)  # logs it if it is unexpected

    listener.setblocking(False)
    async with trio.open_nursery() as nursery:
        while True:
            await trio.lowlevel.wait_readable(listener)
            try:
                with suppress(BlockingIOError, ConnectionError):
                    while True:
                        connection, _address = listener.accept()
                        nursery.start_soon(serve_connection, connection)
            except OSError as error:
                if error.errno not in _RESOURCE_ERRNOS:
                    raise
                logger.warning("New connections must wait: %s.", error.strerror)
                await trio.sleep(0.1)
