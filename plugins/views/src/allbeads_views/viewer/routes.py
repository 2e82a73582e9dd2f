"""The viewer's routing table. Static files are public on loopback, and `/api/` requires the token."""

import hmac
from collections.abc import Callable, Mapping
from functools import partial
from importlib.resources import files
from pathlib import PurePath
from typing import NamedTuple

import trio
from starlette.responses import Response

from allbeads.errors import AbError, NotFoundError
from allbeads.host import Host
from allbeads.model import Record
from allbeads.screen import CapturingScreen
from allbeads_postmaster.api import (
    DEFAULT_RESPONSE_HEADERS,
    HttpExchange,
    UnauthorizedError,
    decode_request,
    get_bearer_token,
    require_method,
    validate_call_arguments,
)
from allbeads_views.viewer.change_events import ChangeNotifier
from allbeads_views.viewer.detail import get_detail
from allbeads_views.viewer.mutations import handle_add_edge, handle_create, handle_remove_edge, handle_set_status
from allbeads_views.viewer.queries import QueryHandler

_MEDIA_TYPES = frozendict({".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"})
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_STATIC_FILE_HEADERS = DEFAULT_RESPONSE_HEADERS | {
    "content-security-policy": _CONTENT_SECURITY_POLICY,
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}
_OPEN_URL_HINT = "Open the address that `ab view` printed."


class _Endpoint(NamedTuple):
    handler: Callable[..., Mapping[str, object]]
    """Takes a host, and the request's JSON object as keyword arguments."""
    is_mutation: bool = False


class Router:
    """Dispatches each request to a static file or to an API endpoint."""

    def __init__(self, host: Host, token: str, queries: QueryHandler, notifier: ChangeNotifier) -> None:
        self._host = host
        self._token = token.encode()
        self._notifier = notifier
        self._endpoints = frozendict(
            metadata=_Endpoint(queries.get_metadata),
            graph=_Endpoint(queries.get_graph),
            board=_Endpoint(queries.get_board),
            show=_Endpoint(get_detail),
            create=_Endpoint(handle_create, is_mutation=True),
            set_status=_Endpoint(handle_set_status, is_mutation=True),
            add_edge=_Endpoint(handle_add_edge, is_mutation=True),
            remove_edge=_Endpoint(handle_remove_edge, is_mutation=True),
        )
        self._static_files = {
            file.name: file.read_bytes()
            for file in (files("allbeads_views.viewer") / "page").iterdir()
            if PurePath(file.name).suffix in _MEDIA_TYPES
        }

    async def handle_request(self, exchange: HttpExchange) -> None:
        """Respond to one HTTP request."""
        path = exchange.request.scope["path"]
        if path.startswith("/api/"):
            await self._handle_api_request(exchange, path.removeprefix("/api/"))
            return
        name = path.removeprefix("/") or "index.html"
        if name not in self._static_files:
            raise NotFoundError("There is no such page.", _OPEN_URL_HINT)
        require_method(exchange.request, "GET")
        response = Response(self._static_files[name], 200, _STATIC_FILE_HEADERS, _MEDIA_TYPES[PurePath(name).suffix])
        await response(exchange.request.scope, exchange.receive, exchange.send)

    async def _handle_api_request(self, exchange: HttpExchange, name: str) -> None:
        if not hmac.compare_digest(get_bearer_token(exchange.request).encode(), self._token):
            raise UnauthorizedError("The token is missing or wrong.", _OPEN_URL_HINT)
        require_method(exchange.request, "POST")
        body = decode_request(await exchange.read_body() or b"{}", Record)
        if name == "wait":
            await exchange.run_until_disconnect(partial(self._send_next_change, exchange, body.get("last_version")))
            return
        endpoint = self._endpoints.get(name)
        if endpoint is None:
            raise NotFoundError("There is no such API endpoint.", "Reload the page.")
        call_endpoint = partial(self._call_endpoint, endpoint, validate_call_arguments(endpoint.handler, name, body))
        # On Ctrl-C, a write is allowed to finish and a read is abandoned.
        await exchange.send_json(
            await trio.to_thread.run_sync(call_endpoint, abandon_on_cancel=not endpoint.is_mutation)
        )

    async def _send_next_change(self, exchange: HttpExchange, last_version: int | None) -> None:
        await exchange.send_json(await self._notifier.wait_for_change(last_version))

    def _call_endpoint(self, endpoint: _Endpoint, arguments: Mapping[str, object]) -> Mapping[str, object]:
        """Return the handler's response, with the warnings that it raised."""
        screen = CapturingScreen(self._host.screen)
        try:
            response = endpoint.handler(self._host.derive(screen=screen), **arguments)
        except AbError as error:
            # An expected error has status 200, because browsers log every 4xx response as an error of the page.
            return error.as_json()
        return {**response, "warnings": screen.warnings}
