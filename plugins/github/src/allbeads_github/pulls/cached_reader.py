"""Conditional REST reads, which do not count against the rate limit while nothing changes."""

from typing import Any, NamedTuple

from allbeads.errors import AbError
from allbeads_github.client import GitHubClient

_PAGE_SIZE = 100
_MAX_PAGES = 30


class CachedResponse(NamedTuple):
    """A parsed response body and its ETag."""

    etag: str
    body: Any


class CachedReader:
    """Reads one repository during one poll.

    `previous_responses` is the `responses` of the last poll, so a path that is no longer read drops out of the cache.
    """

    def __init__(self, client: GitHubClient, repository: str, previous_responses: dict[str, CachedResponse]) -> None:
        self.client = client
        self.base_path = f"/repos/{repository}"
        self.responses: dict[str, CachedResponse] = {}
        self._previous_responses = previous_responses

    async def fetch_json(self, path: str) -> Any:
        """Return the JSON at `path`, which is relative to the repository."""
        if path not in self.responses:
            cached = self._previous_responses.get(path, CachedResponse("", None))
            headers = {"If-None-Match": cached.etag} if cached.etag else {}
            response = await self.client.send_request("GET", self.base_path + path, headers=headers)
            if response.status_code != 304:
                cached = CachedResponse(response.headers.get("etag", ""), self.client.parse_response(response))
            self.responses[path] = cached
        return self.responses[path].body

    async def fetch_list(self, path: str, key: str | None = None) -> list[Any]:
        """Return the entries of all pages. `key` names the list if each page is an object."""
        entries = []
        for page_number in range(1, _MAX_PAGES + 1):
            body = await self.fetch_json(f"{path}?per_page={_PAGE_SIZE}&page={page_number}")
            page = body[key] if key else body
            entries += page
            if len(page) < _PAGE_SIZE:
                return entries
        raise AbError(
            f"{self.base_path}{path} has over {len(entries)} entries.", "Give feedback with `ab relay revise`."
        )
