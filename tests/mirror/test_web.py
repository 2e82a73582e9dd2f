"""The HTTP client for trackers."""

import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trio

from allbeads.errors import AbError
from allbeads.protocols.sources import RefusedError
from allbeads_mirror import web

OK = (200, {}, b"{}")


@pytest.fixture
def start_server():
    """Yield a function that starts a server with a list of responses, in which None drops the connection."""
    servers = []

    def start_with_responses(*responses):
        remaining, tokens = list(responses), []

        class Handler(BaseHTTPRequestHandler):
            def send_next_response(self):
                tokens.append(self.headers["Authorization"])
                if response := remaining.pop(0):
                    status, headers, body = response
                    self.send_response_only(status)
                    for name, value in headers.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(body)

        Handler.do_GET = Handler.do_POST = Handler.send_next_response
        servers.append(server := HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        return f"http://127.0.0.1:{server.server_port}", tokens

    yield start_with_responses
    for server in servers:
        server.shutdown()
        server.server_close()


def fetch_json(url, method="GET"):
    async def send_request():
        async with web.open_client(url, {"Authorization": "token"}, "Tracker") as client:
            return await client.json(method, "/x")

    return trio.run(send_request)


@pytest.mark.parametrize(
    ("response", "message", "is_refused"),
    [
        ((401, {}, b""), "authentication", True),
        ((200, {}, b"<html>Sign in"), "HTML page", False),
        ((502, {}, b"<html>"), "HTML page", False),
        ((400, {}, b'{"errorMessages": [], "errors": {"summary": "Too long"}}'), "summary: Too long", True),
        ((301, {"Location": "/y"}, b""), "301", True),
        ((429, {"Retry-After": "9999"}, b""), "rate limit", True),
        ((429, {"X-RateLimit-Reset": "2999-01-01T00:00Z"}, b""), "rate limit", True),
        (None, "may have been made", False),
    ],
)
def test_failed_write_reported_and_not_retried(start_server, response, message, is_refused):
    url, tokens = start_server(response)
    with pytest.raises(AbError, match=message) as error_info:
        fetch_json(url, "POST")
    assert (isinstance(error_info.value, RefusedError), len(tokens)) == (is_refused, 1)


def test_rate_limited_request_retried_after_delay(start_server):
    exhausted = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()))}
    query = (200, exhausted, b'{"errors": [{"type": "RATE_LIMITED"}]}')
    url, tokens = start_server((429, {"Retry-After": "0.2"}, b""), (403, exhausted, b""), query, OK)
    started = time.monotonic()
    assert (fetch_json(url, "POST"), len(tokens)) == ({}, 4)
    assert time.monotonic() - started >= 0.2


def test_token_dropped_on_cross_origin_redirect(start_server):
    other, other_tokens = start_server(OK)
    url, origin_tokens = start_server((302, {"Location": "/y"}, b""), (303, {"Location": other}, b""))
    assert (fetch_json(url), origin_tokens, other_tokens) == ({}, ["token", "token"], [None])


def test_oversized_response_rejected(start_server, monkeypatch):
    monkeypatch.setattr(web, "MAX_RESPONSE_BYTES", 1)
    with pytest.raises(AbError, match="more than the limit"):
        fetch_json(start_server(OK)[0])
