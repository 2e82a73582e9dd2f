"""The REST and GraphQL client for github.com and GitHub Enterprise."""

import time
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx
import trio

from allbeads.credentials import secret
from allbeads.errors import AbError, ConfigError
from allbeads.host import Host
from allbeads.protocols.sources import RefusedError
from allbeads_github.repositories import get_github_settings
from allbeads_mirror.api import TrackerHttpClient, open_client

_REFUSAL_TYPES = ("NOT_FOUND", "FORBIDDEN", "UNPROCESSABLE", "INSUFFICIENT_SCOPES")


class ApiEndpoints(NamedTuple):
    """The URLs of a site's two APIs."""

    rest: str
    graphql: str


def get_api_endpoints(site: str) -> ApiEndpoints:
    """Return the API URLs of `site`. GitHub Enterprise Server has them under a path, not on a subdomain."""
    hostname = urlsplit(site).netloc
    if hostname == "github.com" or hostname.endswith(".ghe.com"):
        return ApiEndpoints(f"https://api.{hostname}", f"https://api.{hostname}/graphql")
    return ApiEndpoints(f"{site}/api/v3", f"{site}/api/graphql")


class GitHubClient:
    """An authenticated client that spaces its writes by the `write_interval` setting."""

    def __init__(self, http: TrackerHttpClient, site: str, write_interval: float) -> None:
        self.site = site
        self.last_response_date = ""
        """The `Date` header of the last GraphQL response."""
        self._http = http
        self._graphql_url = get_api_endpoints(site).graphql
        self._write_interval = write_interval
        self._next_write_time = 0.0

    async def send_request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Send a REST request to a path such as `/repos/OWNER/NAME`. The caller handles a 3xx or 4xx response."""
        if method != "GET":
            await self._throttle_write()
        return await self._http.request(method, path, **options)

    def parse_response(self, response: httpx.Response) -> Any:
        """Return the JSON body. For a 3xx or 4xx, raise a RefusedError with `status` in its details."""
        return self._http.parse(response)

    async def call_rest(self, method: str, path: str, **options: Any) -> Any:
        """Send a REST request and parse its response."""
        return self.parse_response(await self.send_request(method, path, **options))

    async def call_graphql(
        self, query: str, variables: Mapping[str, object] | None = None, *, ignored_errors: Collection[str] = ()
    ) -> Any:
        """Run a query or mutation and return the response's `data` object.

        An error in the response is raised unless its type is in `ignored_errors`, which leaves a null in the data.
        """
        is_mutation = query.lstrip().startswith("mutation")
        if is_mutation:
            await self._throttle_write()
        request_body = {"query": query, "variables": variables or {}}
        response = await self._http.request("POST", self._graphql_url, json=request_body, repeatable=not is_mutation)
        body = self.parse_response(response)
        self.last_response_date = response.headers.get("date", "")
        if not isinstance(body, dict):
            body = {}
        errors = [error if isinstance(error, dict) else {"message": error} for error in body.get("errors") or ()]
        if errors := [error for error in errors if error.get("type") not in ignored_errors]:
            messages = "; ".join(dict.fromkeys(str(error.get("message")) for error in errors))[:500]
            types = [error.get("type") for error in errors]
            if all(error_type in _REFUSAL_TYPES for error_type in types):
                hint = "Check the repository's name and the token's permissions."
                raise RefusedError(f"GitHub refused: {messages}", hint, types=types)
            raise AbError(f"GitHub answered with an error: {messages}", "Run it again later.", types=types)
        if not isinstance(body.get("data"), dict):
            raise AbError(f"{self._graphql_url} answered with no data.", "Check that `url` is a GitHub server.")
        return body["data"]

    async def _throttle_write(self) -> None:
        now = time.monotonic()
        write_time = max(now, self._next_write_time)
        self._next_write_time = write_time + self._write_interval
        await trio.sleep(write_time - now)


@asynccontextmanager
async def connect_to_github(
    host: Host, context: str, settings: Mapping[str, Any] | None = None
) -> AsyncIterator[GitHubClient]:
    """Open a client with the credentials of `context`. `settings` replaces the context's `github` table."""
    settings = settings or get_github_settings(host, context)
    if not settings:
        raise ConfigError(f"The context `{context}` has no `github` table.", "Run `ab init` to add one.")
    headers = {
        "Authorization": f"Bearer {_resolve_token(host, context, settings)}",
        "Accept": "application/vnd.github+json",
        "User-Agent": "allbeads",
        "X-GitHub-Api-Version": "2022-11-28",
    }
    async with open_client(get_api_endpoints(settings["url"]).rest, headers, "GitHub") as http:
        yield GitHubClient(http, settings["url"], settings["write_interval"])


def _resolve_token(host: Host, context: str, settings: Mapping[str, Any]) -> str:
    """Return the token that `settings` names, or else the context's git token if that is for the same host."""
    if settings.get("token_env") or settings.get("token_command"):
        return secret(host, context, settings)
    auth = host.context(context).settings.get("auth") or {}
    if auth.get("host") == urlsplit(settings["url"]).netloc:
        return secret(host, context, auth)
    message = f"{host.paths.config}: the context `{context}` names no token for {settings['url']}."
    raise ConfigError(message, f"Set `token_env` or `token_command` in [contexts.{context}.github].")
