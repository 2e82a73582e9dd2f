"""The request and response types of the fake GitHub, and its HTTP handler."""

import json
import time
from contextlib import suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit


class FakeRequest(NamedTuple):
    method: str
    path: str
    """Without /api/v3."""
    query: dict
    json: Any
    headers: Any

    @property
    def graphql(self):
        return self.json["query"] if self.path == "/api/graphql" else ""

    @property
    def is_write(self):
        return self.graphql.lstrip().startswith("mutation") if self.graphql else self.method != "GET"


class FakeResponse(NamedTuple):
    status: int
    body: Any = None
    """Bytes are sent as an HTML page."""
    headers: dict | None = None


DROP = FakeResponse(0)
"""Closes the connection without a response."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _handle_request(self):
        fake, parts = self.server.fake, urlsplit(self.path)
        request_body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        path, query = parts.path.removeprefix("/api/v3"), dict(parse_qsl(parts.query))
        request = FakeRequest(
            self.command, path, query, json.loads(request_body) if request_body else None, self.headers
        )
        fake.requests.append(request)
        time.sleep(fake.delay)
        reply = fake.intercept(request, lambda: fake.handle_request(request))
        if reply is DROP:
            self.close_connection = True
            return
        is_html = isinstance(reply.body, bytes)
        body = b""
        if reply.body is not None:
            body = reply.body if is_html else json.dumps(reply.body).encode()
        headers = {"Content-Type": "text/html" if is_html else "application/json", "Content-Length": len(body)}
        self.send_response_only(reply.status)
        for name, value in (headers | {"Date": formatdate(fake.now, usegmt=True)} | (reply.headers or {})).items():
            self.send_header(name, str(value))
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _handle_request

    def log_message(self, *_):
        pass
