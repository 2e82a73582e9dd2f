"""The routes and the authentication of the HTTP server."""

from contextlib import AbstractAsyncContextManager
from functools import partial

import trio
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp

from allbeads.errors import AbError, NotFoundError
from allbeads.host import Host
from allbeads_postmaster.caller_session import CallerSession
from allbeads_postmaster.server.event_stream import EventStream
from allbeads_postmaster.server.exchange import DEFAULT_RESPONSE_HEADERS, HttpExchange, get_bearer_token, require_method
from allbeads_postmaster.server.health import check_health
from allbeads_postmaster.server.rpc import decode_request, dispatch_operation
from allbeads_postmaster.server.tokens import TokenSigner
from allbeads_postmaster.session_cache import SessionCache
from allbeads_postmaster.storage.batching import AsyncOperationRunner
from allbeads_postmaster.storage.steps import OperationSteps
lazy from allbeads_postmaster.mcp.http import open_mcp_app


class WebApp:
    """Serves `/health`, `/api/OPERATION`, `/events` and `/mcp`. `nursery` hosts the MCP app once it is loaded."""

    def __init__(self, host: Host, runner: AsyncOperationRunner, sessions: SessionCache, nursery: trio.Nursery) -> None:
        self._host = host
        self._runner = runner
        self._sessions = sessions
        self._nursery = nursery
        self._signer = TokenSigner(host)
        self._mcp_app: ASGIApp | None = None
        self._mcp_lock = trio.Lock()

    async def route_request(self, exchange: HttpExchange) -> None:
        """Authenticate a request, and respond to it."""
        request = exchange.request
        path = request.scope["path"].removesuffix("/")
        if path == "/health":
            # This needs no token, so it reveals nothing about contexts or files.
            is_healthy = await self._is_healthy()
            await exchange.send_json({"healthy": is_healthy}, 200 if is_healthy else 503)
            return
        session = self._authenticate_request(request)
        body = await exchange.read_body()
        if path == "/mcp":
            request.state.caller_session = session
            mcp_app = self._mcp_app or await self._load_mcp_app()
            await exchange.run_until_disconnect(partial(mcp_app, request.scope, exchange.receive, exchange.send))
        elif path == "/events":
            require_method(request, "GET")
            await exchange.run_until_disconnect(partial(self._send_events, exchange))
        elif path.startswith("/api/"):
            require_method(request, "POST")
            arguments = decode_request(body or b"{}", dict[str, object])
            steps = dispatch_operation(session, path.removeprefix("/api/"), arguments)
            await exchange.run_until_disconnect(partial(self._send_result, exchange, steps))
        else:
            raise NotFoundError("There is no such page.", "There are /api/OPERATION, /events, /health and /mcp.")

    def _authenticate_request(self, request: Request) -> CallerSession:
        if not request.headers.get("authorization"):
            session = self._sessions.get_session()
            if not session.host.settings.values["postmaster"]["require_token"]:
                return session
        return self._sessions.get_session(*self._signer.verify_token(get_bearer_token(request)))

    async def _is_healthy(self) -> bool:
        try:
            report = await check_health(self._runner, self._sessions.get_session())
        except AbError:
            return False
        return report["healthy"]

    async def _send_result(self, exchange: HttpExchange, steps: OperationSteps[object]) -> None:
        await exchange.send_json(await self._runner.run(steps))

    async def _send_events(self, exchange: HttpExchange) -> None:
        async def send_frames(frames: bytes) -> None:
            if not exchange.response_started:
                headers = Headers(DEFAULT_RESPONSE_HEADERS | {"content-type": "text/event-stream"}).raw
                await exchange.send({"type": "http.response.start", "status": 200, "headers": headers})
            await exchange.send({"type": "http.response.body", "body": frames, "more_body": True})

        stream = EventStream(exchange.request.headers.get("last-event-id", ""))
        await stream.stream_events(self._runner, partial(self._authenticate_request, exchange.request), send_frames)

    async def _load_mcp_app(self) -> ASGIApp:
        async with self._mcp_lock:
            app: ASGIApp = self._mcp_app or await self._nursery.start(self._run_mcp_app)
            self._mcp_app = app
        return app

    async def _run_mcp_app(self, task_status: trio.TaskStatus[ASGIApp]) -> None:
        app_manager = await trio.to_thread.run_sync(self._import_mcp_app)
        async with app_manager as app:
            task_status.started(app)
            await trio.sleep_forever()

    def _import_mcp_app(self) -> AbstractAsyncContextManager[ASGIApp]:
        """The SDK takes a second to import and most of the server's memory, so a thread loads it on first use."""
        return open_mcp_app(self._host, self._runner)
