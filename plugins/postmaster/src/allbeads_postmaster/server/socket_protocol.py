"""The protocol of the Unix socket: one JSON object per line, with responses in the order of the requests."""

import logging
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NotRequired, TypedDict

import msgspec
import trio

from allbeads_postmaster.logs import convert_exception
from allbeads_postmaster.server.health import check_health
from allbeads_postmaster.server.rpc import (
    MAX_REQUEST_BYTES,
    TooLargeError,
    convert_arguments,
    decode_request,
    dispatch_operation,
)
from allbeads_postmaster.session_cache import AccessScope, SessionCache
from allbeads_postmaster.storage.batching import AsyncOperationRunner


class _Request(msgspec.Struct, forbid_unknown_fields=True):
    op: str
    args: dict[str, object] = {}
    id: int | str | None = None


class _Response(TypedDict):
    id: int | str | None
    result: NotRequired[object]
    error: NotRequired[object]


class _Binding(msgspec.Struct, forbid_unknown_fields=True):
    """The arguments and the result of `bind`."""

    context: str | None = None
    agent: str | None = None


class LineConnection:
    """Reads lines from a non-blocking socket. A trio stream would add two scheduler round trips to each call."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._buffer = bytearray()
        self._is_at_eof = False

    async def read_line(self) -> bytearray | None:
        """Return the next line that is not blank, or None at the end of input. Raises `TooLargeError`."""
        while (line := await self._read_raw_line()) is not None:
            if line.strip():
                return line
        return None

    async def send_all(self, data: bytes) -> None:
        """Send all of `data`."""
        remaining = memoryview(data)
        while remaining:
            try:
                remaining = remaining[self._socket.send(remaining) :]
            except BlockingIOError:
                await trio.lowlevel.wait_writable(self._socket)

    async def wait_for_disconnect(self) -> None:
        """Return when the peer has closed the connection. Input that arrives meanwhile is buffered."""
        with suppress(ConnectionError):
            while not self._is_at_eof and len(self._buffer) <= MAX_REQUEST_BYTES:
                await self._fill_buffer()
            # `echo ... | nc` closes only its sending half. An empty send fails once both halves are closed.
            while True:
                self._socket.send(b"")
                await trio.sleep(0.05)

    async def _read_raw_line(self) -> bytearray | None:
        if self._buffer:
            await trio.lowlevel.checkpoint()  # buffered lines that fail at once must not starve other connections
        search_start = 0
        while (end := self._buffer.find(b"\n", search_start)) < 0 and len(self._buffer) <= MAX_REQUEST_BYTES:
            if self._is_at_eof:
                return None
            search_start = len(self._buffer)
            await self._fill_buffer()
        if not 0 <= end <= MAX_REQUEST_BYTES:
            raise TooLargeError
        line = self._buffer[:end]
        del self._buffer[: end + 1]
        return line

    async def _fill_buffer(self) -> None:
        await trio.lowlevel.wait_readable(self._socket)
        data = self._socket.recv(65536)
        self._is_at_eof = not data
        self._buffer += data or b"\n"  # the last line needs no terminator


class SocketRequestHandler:
    """Serves one connection, which acts as the user until a `bind` request narrows its scope."""

    def __init__(
        self, connection: socket.socket, runner: AsyncOperationRunner, sessions: SessionCache, logger: logging.Logger
    ) -> None:
        self._connection = LineConnection(connection)
        self._runner = runner
        self._sessions = sessions
        self._logger = logger
        self._scope = AccessScope()

    async def serve_requests(self) -> None:
        """Respond to requests until the client disconnects, or sends one that is too large."""
        with suppress(ConnectionError):
            try:
                while (line := await self._connection.read_line()) is not None:
                    await self._send_response(await self._handle_line(line))
            except TooLargeError as error:
                await self._send_response({"id": None, "error": error.as_json()["error"]})

    async def _send_response(self, response: _Response) -> None:
        await self._connection.send_all(msgspec.json.encode(response) + b"\n")

    async def _handle_line(self, line: bytearray) -> _Response:
        request_id = None
        try:
            request = decode_request(line, _Request)
            request_id = request.id
            return {"id": request_id, "result": await self._execute_request(request)}
        except Exception as error:
            return {"id": request_id, "error": convert_exception(error, self._logger).as_json()["error"]}

    async def _execute_request(self, request: _Request) -> object:
        if request.op == "bind":
            return self._bind_scope(convert_arguments("bind", request.args, _Binding))
        session = self._sessions.get_session(*self._scope)
        if request.op == "health":
            return await check_health(self._runner, session)
        run_steps = partial(self._runner.run, dispatch_operation(session, request.op, request.args))
        if request.args.get("wait"):
            return await self._run_until_disconnect(run_steps)
        return await run_steps()

    def _bind_scope(self, binding: _Binding) -> _Binding:
        self._scope = self._sessions.narrow_scope(self._scope, binding.context, binding.agent)
        session = self._sessions.get_session(*self._scope)
        return _Binding(session.host.confined_to, session.bound_address)

    async def _run_until_disconnect(self, run_steps: Callable[[], Awaitable[object]]) -> object:
        async def cancel_on_disconnect() -> None:
            await self._connection.wait_for_disconnect()
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(cancel_on_disconnect)
            result = await run_steps()
            nursery.cancel_scope.cancel()
            return result
        raise ConnectionResetError
