"""Converts issues to items, fetching the details that a search omits."""

import re
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime
from itertools import batched

import trio

from allbeads.errors import AbError
from allbeads.protocols.sources import Attachment, Item, Remark
from allbeads_jira.field_converter import MARKER_LABEL_PREFIX, FieldConverter, convert_to_markdown
from allbeads_jira.payloads import Comment, Issue, IssueFields, User
from allbeads_jira.project import JiraProject
from allbeads_jira.rest_client import MARKER_PROPERTY, JiraClient, get_account_id, quote_jql

_MAX_CONCURRENT_REQUESTS = 8
_MAX_COMMENT_IDS = 1000
_MARKER_ANCHOR = re.compile(r"\{anchor:allbeads-([^{}]+)\}")


class IssueReader:
    """Converts the issues of one connection, caching issue ids and project membership."""

    def __init__(self, client: JiraClient, converter: FieldConverter, project: JiraProject) -> None:
        self._client = client
        self._converter = converter
        self._project = project
        self._is_member: dict[str, bool] = {}
        self._ids_by_key: dict[str, str] = {}
        self.attachment_urls: dict[str, str] = {}
        """The download URL of each attachment that has been seen, by id."""

    async def convert_issues(self, issues: list[Issue]) -> list[Item]:
        """Return an item for each of `issues`, which are completed in place."""
        self._ids_by_key |= {issue["key"]: issue["id"] for issue in issues}
        await _run_concurrently(self._load_all_comments, filter(_has_incomplete_comments, issues))
        comments = [comment for issue in issues for comment in _get_public_comments(issue)]
        await self._load_comment_properties(comments)
        await self._load_epic_ids(issues)
        users = [issue["fields"].get("creator") for issue in issues]
        users += [user for comment in comments for user in _get_authors(comment)]
        new_account_ids = set(map(get_account_id, users)) - {"", self._client.account_id, *self._is_member}
        await _run_concurrently(self._load_membership, new_account_ids)
        return [self._convert_issue(issue) for issue in issues]

    async def _load_all_comments(self, issue: Issue) -> None:
        issue["fields"]["comment"] = {"comments": await self._client.fetch_comments(issue["id"])}

    async def _load_comment_properties(self, comments: list[Comment]) -> None:
        """Fetch the properties of this account's comments, in which Cloud stores the marker."""
        if not self._client.is_cloud:
            return
        comments_by_id = {
            comment["id"]: comment
            for comment in comments
            if self._is_current_user(comment.get("author")) and "properties" not in comment
        }
        for ids in batched(map(int, comments_by_id), _MAX_COMMENT_IDS, strict=False):
            page = await self._client.call_api(
                "POST", "comment/list", params={"expand": "properties"}, json={"ids": ids}, repeatable=True
            )
            for comment in page["values"]:
                comments_by_id[comment["id"]]["properties"] = comment.get("properties")

    async def _load_epic_ids(self, issues: list[Issue]) -> None:
        """Resolve the epics of `issues`, which Data Center gives by key alone."""
        if keys := {key for issue in issues if (key := self._get_epic_key(issue)) and key not in self._ids_by_key}:
            jql = f"key in ({', '.join(map(quote_jql, sorted(keys)))})"
            async for epics in self._client.search_issues(jql, ["summary"]):
                self._ids_by_key |= {epic["key"]: epic["id"] for epic in epics}

    def _get_epic_key(self, issue: Issue) -> str:
        field_id = (self._client.epic_fields or {}).get("link", "")
        return str(issue["fields"].get(field_id) or "")

    async def _load_membership(self, account_id: str) -> None:
        try:
            self._is_member[account_id] = await self._client.is_assignable(account_id, self._project.key)
        except AbError as error:
            if error.details.get("status") not in (400, 403, 404):
                raise
            self._is_member[account_id] = False

    def _is_current_user(self, user: User | None) -> bool:
        return get_account_id(user) == self._client.account_id

    def _is_trusted(self, user: User | None) -> bool:
        return self._is_current_user(user) or self._is_member.get(get_account_id(user), False)

    def _convert_issue(self, issue: Issue) -> Item:
        fields = issue["fields"]
        settings = self._project.settings
        files = fields.get("attachment") or []
        self.attachment_urls |= {file["id"]: file["content"] for file in files}
        project_key = issue["key"].rpartition("-")[0]
        parent = fields.get("parent")
        return Item(
            id=issue["id"],
            ref=f"jira:{issue['key']}",
            url=f"{settings['url']}/browse/{issue['key']}",
            fields=self._converter.convert_from_jira(fields),
            is_trusted=self._is_trusted(fields.get("creator")),
            parent=parent["id"] if parent else self._ids_by_key.get(self._get_epic_key(issue)),
            blocked_by=sorted(get_blocker_links(fields, settings["link_type"])),
            remarks=[self._convert_comment(comment) for comment in _get_public_comments(issue)],
            attachments=[Attachment(file["id"], file["filename"], file["size"]) for file in files],
            marker=_get_issue_marker(issue) if self._is_current_user(fields.get("creator")) else None,
            created_at=_convert_to_utc(fields["created"]),
            home=None if project_key == self._project.key else f"{self._project.site}/{project_key}",
        )

    def _convert_comment(self, comment: Comment) -> Remark:
        author = comment.get("author") or {}
        return Remark(
            id=comment["id"],
            author=author.get("displayName") or "Anonymous",
            text=convert_to_markdown(comment.get("body")),
            created_at=_convert_to_utc(comment["created"]),
            is_trusted=all(map(self._is_trusted, _get_authors(comment))),
            marker=_get_comment_marker(comment) if self._is_current_user(author) else None,
        )


def get_blocker_links(fields: IssueFields, link_type: str) -> dict[str, str]:
    """Return the link id for each blocker's id. A blocked issue shows its blocker as `inwardIssue`."""
    return {
        link["inwardIssue"]["id"]: link["id"]
        for link in fields.get("issuelinks") or ()
        if "inwardIssue" in link and link["type"]["name"].casefold() == link_type.casefold()
    }


def _convert_to_utc(timestamp: str) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def _has_incomplete_comments(issue: Issue) -> bool:
    """A search truncates long threads. In Data Center it also omits the property that marks a comment as internal."""
    page = issue["fields"].get("comment") or {"comments": []}
    project = issue["fields"].get("project") or {}
    is_service_desk = project.get("projectTypeKey") == "service_desk"
    if is_service_desk and any("jsdPublic" not in comment for comment in page["comments"]):
        return True
    return page.get("total", 0) > len(page["comments"])


def _get_public_comments(issue: Issue) -> list[Comment]:
    """Return the comments that every reader of the issue may see."""
    page = issue["fields"].get("comment") or {"comments": []}
    return [
        comment
        for comment in page["comments"]
        if not comment.get("visibility")
        and comment.get("jsdPublic") is not False
        and _get_property(comment, "sd.public.comment").get("internal") not in (True, "true")
    ]


def _get_authors(comment: Comment) -> list[User | None]:
    """Return the author of `comment` and its last editor."""
    return [comment.get("author"), comment.get("updateAuthor") or comment.get("author")]


def _get_property(comment: Comment, key: str) -> dict[str, object]:
    for entry in comment.get("properties") or ():
        if entry.get("key") == key and isinstance(value := entry.get("value"), dict):
            return value
    return {}


def _get_issue_marker(issue: Issue) -> str | None:
    if marker := _parse_marker_property((issue.get("properties") or {}).get(MARKER_PROPERTY)):
        return marker
    for label in issue["fields"].get("labels") or ():
        if label.startswith(MARKER_LABEL_PREFIX):
            return label.removeprefix(MARKER_LABEL_PREFIX)
    return None


def _get_comment_marker(comment: Comment) -> str | None:
    body = comment.get("body")
    if isinstance(body, str) and (match := _MARKER_ANCHOR.match(body)):
        return match[1]
    return _parse_marker_property(_get_property(comment, MARKER_PROPERTY))


def _parse_marker_property(value: object) -> str | None:
    return str(value["marker"]) if isinstance(value, dict) and "marker" in value else None


async def _run_concurrently[T](function: Callable[[T], Awaitable[None]], arguments: Iterable[T]) -> None:
    """Call `function` with each of `arguments` in a pool of tasks, and raise the first error."""
    shared_iterator = iter(list(arguments))

    async def run_worker() -> None:
        for argument in shared_iterator:
            await function(argument)

    try:
        async with trio.open_nursery() as nursery:
            for _ in range(_MAX_CONCURRENT_REQUESTS):
                nursery.start_soon(run_worker)
    except ExceptionGroup as group:
        raise group.exceptions[0] from None
