"""MCP over streamable HTTP. It is stateless, so a client loses nothing when the server restarts."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Literal

import msgspec
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from allbeads.host import Host
from allbeads_postmaster.mcp.caller import McpCaller
from allbeads_postmaster.mcp.server import ToolDispatcher, collect_tools, create_mcp_server
from allbeads_postmaster.storage.batching import AsyncOperationRunner

_FAST_PATH_VERSIONS = ("2025-06-18", "2025-11-25")
"""For these protocol versions the SDK creates a session around each request, which is a third of a call's cost."""


class _CallParams(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    arguments: dict[str, object] = {}
    meta: dict[str, object] = msgspec.field(default={}, name="_meta")


class _CallRequest(msgspec.Struct, forbid_unknown_fields=True):
    jsonrpc: Literal["2.0"]
    id: int | str
    method: Literal["tools/call"]
    params: _CallParams


@asynccontextmanager
async def open_mcp_app(host: Host, runner: AsyncOperationRunner) -> AsyncIterator[ASGIApp]:
    """Yield the app. Its caller checks the token, Host, Origin and size, and sets `request.state.caller_session`."""
    tools = collect_tools(host)
    dispatcher = ToolDispatcher(runner, tools, host.screen)
    server = create_mcp_server(runner, _get_caller, tools, screen=host.screen)
    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        body = await request.body()
        if call := _parse_fast_path_call(request, body):
            result = await dispatcher.call_tool(partial(_get_caller, request), call.params.name, call.params.arguments)
            content = msgspec.json.encode({"jsonrpc": "2.0", "id": call.id, "result": result})
            await Response(content, media_type="application/json")(scope, receive, send)
            return
        messages_to_replay = [{"type": "http.request", "body": body}]

        async def replay_body() -> Message:
            return messages_to_replay.pop() if messages_to_replay else await receive()

        await manager.handle_request(scope, replay_body, send)

    async with manager.run():
        yield handle_request


def _get_caller(request: Request) -> McpCaller:
    return McpCaller(request.state.caller_session, None)


def _parse_fast_path_call(request: Request, body: bytes) -> _CallRequest | None:
    """Return a well-formed tool call that can bypass the SDK, which handles all other requests and their errors."""
    headers = request.headers
    is_json = headers.get("content-type") == "application/json" and "application/json" in headers.get("accept", "")
    if request.method == "POST" and is_json and headers.get("mcp-protocol-version") in _FAST_PATH_VERSIONS:
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(body, type=_CallRequest)
    return None
