"""An HTTP client for trackers, with time and size limits, rate-limit retries, and a token confined to one origin."""

import ssl
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
import trio

from allbeads.credentials import checked_url, is_loopback
from allbeads.errors import AbError, ConfigError
from allbeads.protocols.sources import RefusedError, UnavailableError

MAX_RESPONSE_BYTES = 64 << 20
_REQUEST_TIMEOUT = 120
_MAX_RATE_LIMIT_WAIT = 120  # seconds, summed over all attempts of one request
_MAX_ATTEMPTS = 5
_MAX_SERVER_ERROR_ATTEMPTS = 3
_MAX_REDIRECTS = 5
_RETRY_HINT = "Run it again later; it resumes where it stopped."


class TrackerHttpClient:
    """The client that `open_client` yields. A `RefusedError` from it means that a write was definitely not applied."""

    def __init__(self, http: httpx.AsyncClient, headers: Mapping[str, str], service: str) -> None:
        self._http = http
        self._headers = headers
        self._service = service

    async def request(self, method: str, url: str, *, repeatable: bool = False, **options: Any) -> httpx.Response:
        """Send a request, with httpx's `options`. `repeatable` marks a POST that only reads, and so can be retried.

        Raises:
            UnavailableError: The server is unreachable, the status is 401, or a rate limit lasts too long.
            AbError: The status is 5xx, or the response is incomplete or too large.
        """
        repeatable = repeatable or method in ("GET", "HEAD")
        total_delay = 0.0
        for attempt in range(1, _MAX_ATTEMPTS + 1):
            response = await self._send_with_redirects(method, url, repeatable, options)
            if (delay := _get_rate_limit_delay(response, attempt)) is not None:
                if total_delay + delay > _MAX_RATE_LIMIT_WAIT or attempt == _MAX_ATTEMPTS:
                    message = f"{self._service}'s rate limit asks for a wait of {delay:.0f} s."
                    raise UnavailableError(message, _RETRY_HINT)
            elif response.status_code >= 500 and repeatable and attempt < _MAX_SERVER_ERROR_ATTEMPTS:
                requested_delay = _parse_delay(response.headers.get("retry-after", ""))
                delay = min(requested_delay or 0.1 * attempt, _MAX_RATE_LIMIT_WAIT / 2)
            else:
                break
            total_delay += delay
            await trio.sleep(delay)
        if response.status_code == 401:
            message = f"{self._service} refused the token: authentication failed (401)."
            raise UnavailableError(message, "The token may have expired. Make a new one, and set its variable.")
        if response.status_code >= 500:
            raise AbError(self._describe_failure(response), _RETRY_HINT)
        return response

    async def json(self, method: str, url: str, **options: Any) -> Any:
        """Call `request`, then `parse`."""
        return self.parse(await self.request(method, url, **options))

    def parse(self, response: httpx.Response) -> Any:
        """Return the JSON body of a 2xx response, or None if it is empty. Raise RefusedError for any other status."""
        if not response.is_success:
            hint = "Check the settings, and the permissions of the token's account."
            raise RefusedError(self._describe_failure(response), hint, status=response.status_code)
        try:
            return response.json() if response.content else None
        except ValueError, RecursionError:
            hint = "Check `url`, and whether a proxy or a sign-in page intercepts the request."
            raise AbError(self._describe_failure(response), hint) from None

    async def _send_with_redirects(
        self, method: str, url: str, repeatable: bool, options: Mapping[str, Any]
    ) -> httpx.Response:
        options = dict(options)
        headers = {**self._headers, **options.pop("headers", {})}
        options.pop("follow_redirects", None)
        request = self._http.build_request(method, url, headers=headers, **options)
        if not self._is_same_origin(request.url):
            raise RefusedError(f"{self._service} named another host, {request.url.host}.", "Check `url`.")
        for _ in range(_MAX_REDIRECTS):
            response = await self._send_once(request, repeatable)
            redirect = response.next_request
            if redirect is None or redirect.method != method:  # httpx would turn a write into a GET
                return response
            if self._is_same_origin(redirect.url):
                request = redirect
            elif method == "GET" and self._is_safe_redirect_target(redirect.url):
                request = self._http.build_request("GET", redirect.url)  # without the token
            else:
                return response
        raise AbError(f"{self._service} redirected the request too many times.", "Check `url`.")

    def _is_same_origin(self, url: httpx.URL) -> bool:
        base_url = self._http.base_url
        return (url.scheme, url.host, url.port) == (base_url.scheme, base_url.host, base_url.port)

    def _is_safe_redirect_target(self, url: httpx.URL) -> bool:
        """Require HTTPS, and allow loopback only if the tracker itself is on loopback."""
        return is_loopback(self._http.base_url.host) if is_loopback(url.host) else url.scheme == "https"

    async def _send_once(self, request: httpx.Request, repeatable: bool) -> httpx.Response:
        server = f"{self._service} at {request.url.host}"
        try:
            with trio.fail_after(_REQUEST_TIMEOUT):
                return await self._read_response(await self._http.send(request, stream=True))
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            message = f"{server} can't be reached: {str(error) or 'timed out'}."
            raise UnavailableError(message, "Check `url` and the network.") from None
        except (httpx.HTTPError, httpx.InvalidURL, trio.TooSlowError) as error:
            message = f"{server} sent no complete response ({type(error).__name__})."
            if not repeatable:
                message += " The write may have been made; the next run checks before repeating it."
            raise AbError(message, _RETRY_HINT) from None

    async def _read_response(self, streamed: httpx.Response) -> httpx.Response:
        """Buffer a streamed response, applying the size limit to the decompressed body."""
        body = bytearray()
        try:
            async for chunk in streamed.aiter_bytes():
                body += chunk
                if len(body) > MAX_RESPONSE_BYTES:
                    message = f"{self._service} sent more than the limit of {MAX_RESPONSE_BYTES >> 20} MiB."
                    raise AbError(message, "Check `url`.")
        finally:
            await streamed.aclose()
        headers = [(name, value) for name, value in streamed.headers.raw if name.lower() != b"content-encoding"]
        response = httpx.Response(streamed.status_code, headers=headers, content=bytes(body), request=streamed.request)
        response.next_request = streamed.next_request
        return response

    def _describe_failure(self, response: httpx.Response) -> str:
        request = response.request
        summary = f"{self._service} answered {request.method} {request.url.path} with {response.status_code}"
        if "html" in response.headers.get("content-type", "") or response.content.lstrip().startswith(b"<"):
            return f"{summary} and an HTML page instead of JSON."
        try:
            return f"{summary}: {'; '.join(_extract_messages(response.json()))[:500] or response.reason_phrase}"
        except ValueError, RecursionError:
            return f"{summary} and no JSON."


@asynccontextmanager
async def open_client(base_url: str, headers: Mapping[str, str], service: str) -> AsyncIterator[TrackerHttpClient]:
    """Open a client that sends `headers` only to the origin of `base_url`. `service` names the tracker in errors."""
    if not all(value.isascii() for value in headers.values()):
        raise ConfigError(f"The token for {service} holds a character that is not ASCII.", "Copy the token again.")
    url = httpx.URL(checked_url(base_url))
    # For plain HTTP on loopback, skip the slow loading of CA certificates, and keep the token away from any proxy.
    is_local = is_loopback(url.host) and url.scheme == "http"
    verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_local else True
    async with httpx.AsyncClient(base_url=url, timeout=60, verify=verify, trust_env=not is_local) as http:
        yield TrackerHttpClient(http, headers, service)


def _extract_messages(body: object) -> list[str]:
    """Return the messages in an error body from JIRA or GitHub."""
    if isinstance(body, list):
        return [message for element in body for message in _extract_messages(element)]
    if not isinstance(body, dict):
        return [str(body)] if body else []
    if nested := [body[key] for key in ("message", "errorMessages", "errors") if key in body]:
        return _extract_messages(nested)
    return [f"{key}: {value}" for key, value in body.items()]


def _get_rate_limit_delay(response: httpx.Response, attempt: int) -> float | None:
    """Return the seconds to wait if a rate limit rejected the request, or else None."""
    headers, status = response.headers, response.status_code
    is_quota_exhausted = headers.get("x-ratelimit-remaining") == "0"
    if status == 403:
        is_limited = is_quota_exhausted or "retry-after" in headers or b"rate limit" in response.content.lower()
    else:
        is_limited = status == 429 or (status == 200 and _is_graphql_rate_limit(response))
    if not is_limited:
        return None
    delay = _parse_delay(headers.get("retry-after", ""))
    if delay is None and (is_quota_exhausted or status == 429):
        delay = _parse_delay(headers.get("x-ratelimit-reset", ""))
    if delay is not None:
        return delay
    return 2.0**attempt if status == 429 else 60


def _is_graphql_rate_limit(response: httpx.Response) -> bool:
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        if b'"RATE_LIMIT' in response.content and not (body := response.json()).get("data"):
            return any(str(error.get("type")).startswith("RATE_LIMIT") for error in body["errors"])
    return False


def _parse_delay(header: str) -> float | None:
    """Return the seconds to wait, given a number of seconds, a Unix time, an ISO 8601 time or an HTTP date."""
    if header.replace(".", "", 1).isdecimal():
        seconds = float(header)
        return max(seconds - time.time(), 0) if seconds > 1e9 else seconds
    for parse_time in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError):
            return max(parse_time(header).timestamp() - time.time(), 0)
    return None
