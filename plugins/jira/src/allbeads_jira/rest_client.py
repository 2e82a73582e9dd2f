"""The REST client, which hides how Cloud and Data Center differ in versions, paging, accounts and custom fields."""

import time
from collections.abc import AsyncIterator
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from allbeads.errors import AbError
from allbeads.protocols.sources import UnavailableError
from allbeads_jira.payloads import Comment, Issue, RequestBody, User
from allbeads_mirror.api import TrackerHttpClient

# The entity property in which Cloud stores the marker of an issue or a comment.
MARKER_PROPERTY = "allbeads"
_PAGE_SIZE = 250
_ISSUE_FIELDS = (
    "summary description status priority issuetype labels project "
    "parent issuelinks comment attachment creator created updated"
)
_EPIC_FIELD_TYPES = frozendict(
    link="com.pyxis.greenhopper.jira:gh-epic-link", name="com.pyxis.greenhopper.jira:gh-epic-label"
)
_RETRY_HINT = "Nothing was skipped. Run it again."


def quote_jql(text: str) -> str:
    """Return `text` as a JQL string literal."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def get_account_id(user: User | None) -> str:
    """Return the id of `user` in either deployment, or "" for an anonymous user."""
    if not user:
        return ""
    return user.get("accountId") or user.get("name") or ""


class JiraClient:
    """A connection to one JIRA site."""

    def __init__(self, http: TrackerHttpClient, *, is_cloud: bool) -> None:
        self.http = http
        self.is_cloud = is_cloud
        self.base_path = f"/rest/api/{3 if is_cloud else 2}/"
        self.account_id = ""
        """The token's account. Empty until `authenticate` has run."""
        self.epic_fields: dict[str, str] | None = {} if is_cloud else None
        """In Data Center, the ids of the custom fields for an issue's epic (`link`) and for an epic's `name`."""

    async def call_api(self, method: str, path: str, **options: Any) -> Any:
        """Send a request to `path`, which is relative to `base_path`, and return the JSON response."""
        return self._parse_response(await self.http.request(method, self.base_path + path, **options))

    async def fetch_json(self, path: str, **params: str | int) -> Any:
        """Send a GET request with the query `params`."""
        return await self.call_api("GET", path, params=params)

    async def authenticate(self) -> float:
        """Verify the token, and return the server's time."""
        response = await self.http.request("GET", self.base_path + "myself")
        if response.status_code == 404 or response.is_redirect:
            deployment = "Cloud" if self.is_cloud else "Data Center"
            message = f"There is no JIRA {deployment} at this address: {response.url.path} gave {response.status_code}."
            hint = "Check `url` and `deployment`, and whether a sign-in page intercepts the request."
            raise UnavailableError(message, hint)
        self.account_id = get_account_id(self._parse_response(response))
        if not self.account_id:
            raise UnavailableError("JIRA named no account for the token: authentication failed.", "Check `url`.")
        date = response.headers.get("date")
        return parsedate_to_datetime(date).timestamp() if date else time.time()

    async def load_epic_fields(self) -> dict[str, str]:
        """Return `epic_fields`, after authenticating and fetching them if necessary."""
        if not self.account_id:
            await self.authenticate()
        if self.epic_fields is None:
            fields = await self.fetch_json("field")
            ids_by_type = {(field.get("schema") or {}).get("custom"): field["id"] for field in fields}
            self.epic_fields = {
                role: ids_by_type[field_type]
                for role, field_type in _EPIC_FIELD_TYPES.items()
                if field_type in ids_by_type
            }
        return self.epic_fields

    async def fetch_issue(self, id_or_key: str) -> Issue:
        """Return an issue with all the fields that are mirrored."""
        fields = ",".join(await self._list_mirrored_fields())
        issue: Issue = await self.fetch_json(f"issue/{id_or_key}", fields=fields, properties=MARKER_PROPERTY)
        return issue

    async def search_issues(self, jql: str, fields: list[str] | None = None) -> AsyncIterator[list[Issue]]:
        """Yield pages of results, ordered by id so that an edit during the search cannot reorder them."""
        query: RequestBody = {
            "fields": fields or await self._list_mirrored_fields(),
            "maxResults": _PAGE_SIZE,
            "jql": f"{jql} ORDER BY id ASC",
        }
        if self.is_cloud:
            query["properties"] = [MARKER_PROPERTY]
        seen_tokens = set()
        while True:
            page = await self.call_api("POST", "search/jql" if self.is_cloud else "search", json=query, repeatable=True)
            if not isinstance(page, dict) or not isinstance(issues := page.get("issues"), list):
                raise AbError("JIRA's response to a search has no list of issues.", "Check `url`.")
            if self.is_cloud:
                next_token = query["nextPageToken"] = page.get("nextPageToken")
            else:
                next_token = issues[-1]["id"] if issues and page["total"] > len(issues) else None
                query["jql"] = f"{jql} AND id > {int(next_token or 0)} ORDER BY id ASC"
            if next_token in seen_tokens:
                raise AbError("JIRA repeated a page token, so its search would never end.", _RETRY_HINT)
            if not next_token and page.get("isLast") is False:
                raise AbError("JIRA said that more issues follow, but gave no page token.", _RETRY_HINT)
            yield issues
            if not next_token:
                return
            seen_tokens.add(next_token)

    async def fetch_comments(self, issue_id: str) -> list[Comment]:
        """Return all comments of an issue, with their properties."""
        comments: dict[str, Comment] = {}
        while True:
            offset = len(comments)
            page = await self.fetch_json(
                f"issue/{issue_id}/comment", startAt=offset, maxResults=100, expand="properties"
            )
            comments |= {comment["id"]: comment for comment in page["comments"]}
            if len(comments) >= page["total"] or len(comments) == offset:
                return list(comments.values())

    async def is_assignable(self, account_id: str, project_key: str) -> bool:
        """Approximate write access, since only administrators may query another user's permissions."""
        user_filter = {"accountId" if self.is_cloud else "username": account_id}
        users = await self.fetch_json("user/assignable/multiProjectSearch", projectKeys=project_key, **user_filter)
        return account_id in map(get_account_id, users)

    async def _list_mirrored_fields(self) -> list[str]:
        return [*_ISSUE_FIELDS.split(), *(await self.load_epic_fields()).values()]

    def _parse_response(self, response: httpx.Response) -> Any:
        # With an expired token, JIRA may respond as it would to an anonymous user, and say so only in this header.
        login_reason = response.headers.get("x-seraph-loginreason", "")
        if login_reason.startswith(("AUTHENTICATED_FAILED", "AUTHENTICATION_DENIED")):
            hint = "The token may have expired. Make a new one, and set its variable."
            raise UnavailableError("JIRA refused the token: authentication failed.", hint)
        body = self.http.parse(response)
        if isinstance(body, dict) and (errors := body.get("errorMessages") or body.get("errors")):
            raise AbError(f"JIRA answered {response.url.path} with an error: {str(errors)[:500]}", _RETRY_HINT)
        return body
