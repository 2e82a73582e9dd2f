"""Receives webhooks on loopback. A signed request only triggers an early sync; its payload is never used."""

import os
import socket
from collections import deque
from collections.abc import Mapping, Sequence

import trio
lazy from starlette.middleware.body_limit import RequestBodyLimitMiddleware
lazy from starlette.requests import ClientDisconnect, Request
lazy from starlette.responses import Response
lazy from starlette.types import ASGIApp, Receive, Scope, Send

from allbeads.errors import AbError
from allbeads.protocols.sheriff import Cycle
from allbeads.protocols.sources import Source
lazy from allbeads_postmaster.api import accept_connections, create_http_handler

_MAX_BODY_BYTES = 25 << 20  # GitHub's own limit
_CONNECTION_TIMEOUT = 10  # seconds, including the wait for a free connection slot
_MAX_CONNECTIONS = 16
_MAX_REMEMBERED_DELIVERIES = 1000


class WebhookListener:
    """Serves the webhook port of each source, and records which sources have been notified."""

    def __init__(self) -> None:
        self._sources_by_port: dict[int, list[tuple[str, Source]]] = {}
        self._cancel_scopes: dict[int, trio.CancelScope] = {}
        self._notified_sources: dict[str, set[str]] = {}
        self._recent_deliveries: deque[tuple[str, str, str]] = deque(maxlen=_MAX_REMEMBERED_DELIVERIES)
        self._connection_limiter = trio.CapacityLimiter(_MAX_CONNECTIONS)

    def pop_notified_sources(self, context: str) -> set[str]:
        """Return the names of the sources of `context` that have sent a webhook since the last call."""
        return self._notified_sources.pop(context, set())

    def update_ports(self, cycle: Cycle, sources: Sequence[tuple[str, Source]]) -> None:
        """Start and stop servers to match `sources`, which pairs each source with its context's name."""
        self._sources_by_port = {}
        for context, source in sources:
            if isinstance(port := source.settings.get("webhook_port"), int):
                self._sources_by_port.setdefault(port, []).append((context, source))
        for port in self._cancel_scopes.keys() - self._sources_by_port.keys():
            self._cancel_scopes.pop(port).cancel()
        for port in self._sources_by_port.keys() - self._cancel_scopes.keys():
            try:
                listener = socket.create_server(("127.0.0.1", port))
            except OSError as error:
                context, _ = self._sources_by_port[port][0]
                message = f"Webhooks can't be received on port {port}: {os.strerror(error.errno or 0)}."
                cycle.failed(context, "", message, "Choose another `webhook_port`. Polling continues.")
                continue
            self._cancel_scopes[port] = trio.CancelScope()
            cycle.nursery.start_soon(self._serve_port, cycle, port, listener, self._cancel_scopes[port])

    async def _serve_port(self, cycle: Cycle, port: int, listener: socket.socket, scope: trio.CancelScope) -> None:
        serve_http = create_http_handler(self._create_app(cycle, port))

        async def handle_connection(connection: socket.socket) -> None:
            with trio.move_on_after(_CONNECTION_TIMEOUT):
                async with self._connection_limiter:
                    await serve_http(connection)

        with listener, scope:
            await accept_connections(listener, handle_connection, cycle.host.screen)

    def _create_app(self, cycle: Cycle, port: int) -> ASGIApp:
        """Return an app that accepts any method, path and `Host`, since requests arrive through a tunnel or proxy."""

        async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] != "http":
                await send({"type": "websocket.close"})
                return
            if scope["http_version"] == "2":  # its concurrent streams would bypass `_MAX_CONNECTIONS`
                await Response(status_code=505)(scope, receive, send)
                return
            request = Request(scope, receive)
            try:
                body = await request.body()
            except ClientDisconnect:
                return
            is_accepted = self._accept_delivery(cycle, port, dict(request.headers.items()), body)
            response = Response(status_code=202 if is_accepted else 401, headers={"connection": "close"})
            await response(scope, receive, send)

        return RequestBodyLimitMiddleware(handle_request, _MAX_BODY_BYTES)

    def _accept_delivery(self, cycle: Cycle, port: int, headers: Mapping[str, str], body: bytes) -> bool:
        """Return whether any source on `port` verifies the request, and schedule a sync unless it is a replay."""
        is_accepted = False
        for context, source in self._sources_by_port.get(port, ()):
            try:
                delivery_id = source.delivery_id(headers, body)
            except AbError as error:
                cycle.failed(context, source.rig, f"A webhook could not be checked. {error.message}", error.hint)
                continue
            if delivery_id is None:
                continue
            is_accepted = True
            delivery = (context, source.name, delivery_id)
            if not delivery_id or delivery not in self._recent_deliveries:
                self._recent_deliveries.append(delivery)
                self._notified_sources.setdefault(context, set()).add(source.name)
                cycle.again()
        return is_accepted
