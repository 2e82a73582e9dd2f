"""HTTP handling for a loopback server: it rejects cross-site requests, limits the body, and reports errors as JSON."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec
import trio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from allbeads.errors import AbError
from allbeads.screen import Screen
from allbeads_postmaster.caller_session import ForbiddenError
from allbeads_postmaster.logs import convert_exception, create_server_logger
from allbeads_postmaster.server.rpc import MAX_REQUEST_BYTES, TooLargeError

# BusyResourceError occurs while hypercorn is closing the stream.
_DISCONNECT_ERRORS = (ClientDisconnect, trio.ClosedResourceError, trio.BrokenResourceError, trio.BusyResourceError)
_STATUS_BY_ERROR_CODE = frozendict(
    {
        "usage": 400,
        "ambiguous": 400,
        "unauthorized": 401,
        "forbidden": 403,
        "not-found": 404,
        "method": 405,
        "held": 409,
        "deadlock": 409,
        "too-large": 413,
        "rate-limit": 429,
    }
)
DEFAULT_RESPONSE_HEADERS = frozendict({"cache-control": "no-store", "x-content-type-options": "nosniff"})


class MethodError(AbError):
    """The path does not accept the request's method."""

    code = "method"


class HttpExchange:
    """One request and the progress of its response."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.request = Request(scope, receive)
        self.response_started = False
        self.is_body_read = False
        self._is_response_complete = False
        self._send = send
        self._messages_to_replay: list[Message] = []
        self._disconnected = trio.Event()

    async def read_body(self) -> bytes:
        """Return the request's body, or raise `TooLargeError`."""
        body = bytearray()
        async for chunk in self.request.stream():
            body += chunk
            if len(body) > MAX_REQUEST_BYTES:
                raise TooLargeError
        self.is_body_read = True
        self._messages_to_replay.append({"type": "http.request", "body": bytes(body)})
        return bytes(body)

    async def receive(self) -> Message:
        """The ASGI `receive` for a mounted app: it replays the body, then waits for the disconnection."""
        if self._messages_to_replay:
            return self._messages_to_replay.pop()
        await self._disconnected.wait()
        return {"type": "http.disconnect"}

    async def send(self, message: Message) -> None:
        """The ASGI `send`."""
        self.response_started = True
        self._is_response_complete = message["type"] == "http.response.body" and not message.get("more_body")
        await self._send(message)

    async def send_json(self, value: object, status: int = 200, **headers: str) -> None:
        """Send a complete response."""
        response = Response(msgspec.json.encode(value), status, DEFAULT_RESPONSE_HEADERS | headers, "application/json")
        await response(self.request.scope, self.receive, self.send)

    async def run_until_disconnect(self, handler: Callable[[], Awaitable[None]]) -> None:
        """Run `handler`, and cancel it if the client disconnects before the response is complete."""

        async def watch_connection() -> None:
            await self.request.receive()
            self._disconnected.set()
            if not self._is_response_complete:
                nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(watch_connection)
            await handler()
            nursery.cancel_scope.cancel()


def create_loopback_app(route: Callable[[HttpExchange], Awaitable[None]], screen: Screen) -> ASGIApp:
    """Return an app that passes each same-origin request to `route`, and logs unexpected errors to `screen`."""
    logger = create_server_logger(screen)

    async def handle_exchange(exchange: HttpExchange) -> None:
        try:
            _reject_cross_site_request(exchange.request)
            await route(exchange)
        except _DISCONNECT_ERRORS:
            pass
        except Exception as error:
            await _send_error(exchange, convert_exception(error, logger))

    async def run_app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await send({"type": "websocket.close"})
            return
        with suppress(*_DISCONNECT_ERRORS):  # the client may also disconnect while an error is being sent
            await handle_exchange(HttpExchange(scope, receive, send))

    return run_app


def get_bearer_token(request: Request) -> str:
    """Return the token of the Authorization header, or ""."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def require_method(request: Request, method: str) -> None:
    """Raise `MethodError` unless the request uses `method`."""
    if request.method != method:
        raise MethodError(f"This path takes {method} only.", f"Use {method}.")


async def _send_error(exchange: HttpExchange, error: AbError) -> None:
    if exchange.response_started:
        await exchange.send({"type": "http.response.body"})
        return
    headers = {"www-authenticate": "Bearer"} if error.code == "unauthorized" else {}
    if not exchange.is_body_read:  # hypercorn may then close the connection, so the client must not reuse it
        headers["connection"] = "close"
    await exchange.send_json(error.as_json(), _STATUS_BY_ERROR_CODE.get(error.code, 500), **headers)


def _reject_cross_site_request(request: Request) -> None:
    """A web page can reach loopback, either directly or by DNS rebinding."""
    host = request.headers.get("host", "").lower()
    hostname, _, port = host.partition(":")
    if hostname not in ("127.0.0.1", "localhost") or not (port or "80").isdecimal():
        raise ForbiddenError("The Host header does not name this machine.", "Use 127.0.0.1 or localhost.")
    if request.headers.get("origin", f"http://{host}").lower() != f"http://{host}":
        raise ForbiddenError("Requests from web pages are refused.", "Send no Origin header.")
