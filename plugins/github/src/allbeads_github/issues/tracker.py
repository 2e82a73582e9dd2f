"""Reads and writes the issues of one repository."""

import time
from collections.abc import AsyncIterator, Callable, Collection
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote

from allbeads.errors import AbError, ConfigError
from allbeads.model import PARENT_CHILD
from allbeads.protocols.sources import Attachment, Item, ItemFields, Page, RefusedError
from allbeads_github.client import GitHubClient
from allbeads_github.issues import queries
from allbeads_github.issues.field_converter import (
    build_source_name,
    convert_issue,
    extract_note,
    format_body,
    format_title,
    infer_state_reason,
    parse_body,
    parse_issue_url,
)
from allbeads_github.issues.queries import Connection, IssueNode, PageInfo, PostNode, RepositoryNode, get_nodes
from allbeads_github.issues.write_access import WriteAccessCache

# Each poll reads this period again, because a write can become visible later than its timestamp.
_OVERLAP_SECONDS = 120


async def open_issue_tracker(client: GitHubClient, repository: str, build_note: Callable[[str], str]) -> IssueTracker:
    """Verify that the token can read the issues of `repository`, and return a tracker for them.

    `build_note` takes a bead's id and returns the note with which its new issue starts.
    """
    owner, name = repository.split("/")
    variables = {"owner": owner, "name": name}
    data = await client.call_graphql(queries.REPOSITORY_INFO, variables, ignored_errors=("NOT_FOUND", "FORBIDDEN"))
    node: RepositoryNode | None = data["repository"]
    if not node:
        hint = "Check its name, and that the token is allowed to read it and authorised for single sign-on."
        raise ConfigError(f"{client.site} has no repository {repository} that this token can see.", hint)
    if not node["hasIssuesEnabled"]:
        raise ConfigError(f"{repository} has issues turned off.", "Turn them on, or remove the rig from `issues`.")
    supported_fields = {field["name"] for field in data["__type"]["fields"]}
    return IssueTracker(client, variables, node, supported_fields, build_note)


class IssueTracker:
    """The `Tracker` for one repository."""

    def __init__(
        self,
        client: GitHubClient,
        repository_variables: dict[str, str],
        repository: RepositoryNode,
        supported_fields: Collection[str],
        build_note: Callable[[str], str],
    ) -> None:
        self._client = client
        self._repository_variables = repository_variables
        self._repository_name = repository["nameWithOwner"]  # differs from the configured name after a rename
        self._supported_fields = supported_fields
        self._fragment = queries.build_issue_fragment(supported_fields)
        self._write_access = WriteAccessCache(client, repository_variables, repository["collaborators"])
        self._build_note = build_note
        self._notes_by_issue: dict[str, str] = {}
        self._server_clock_offset = 0.0
        if client.last_response_date:
            self._server_clock_offset = parsedate_to_datetime(client.last_response_date).timestamp() - time.time()

    async def pages(self, cursor: str | None) -> AsyncIterator[Page]:
        """Yield the issues that changed since `cursor`, which is the server time at which the last poll started."""
        started_at = _format_timestamp(time.time() + self._server_clock_offset)
        since = _format_timestamp(datetime.fromisoformat(cursor).timestamp() - _OVERLAP_SECONDS) if cursor else None
        seen_cursors: set[str] = set()
        after = None
        while True:
            page: Connection[IssueNode] = await self._fetch_page(queries.CHANGED_ISSUES + self._fragment, since, after)
            after = _get_next_cursor(page["pageInfo"], seen_cursors)
            yield Page(await self._convert_issues(get_nodes(page)), started_at)
            if after is None:
                return

    async def fetch(self, item_id: str, ref: str) -> Item | None:
        """Return an issue by its id or, failing that, by its URL."""
        if item_id and (item := await self._fetch_by_id(item_id)):
            return item
        location = parse_issue_url(self._client.site, ref)
        if location is None:
            return None
        # Only the REST API follows a transfer.
        response = await self._client.send_request("GET", location.api_path)
        if response.status_code in (404, 410):
            return None
        issue = self._client.parse_response(response)
        return None if "pull_request" in issue else await self._fetch_by_id(issue["node_id"])

    async def find(self, marker: str, since: float) -> Item | None:
        """Find `marker` in the list of recent issues, which does not lag as the search index does."""
        server_since = _format_timestamp(since + self._server_clock_offset - _OVERLAP_SECONDS)
        seen_cursors: set[str] = set()
        after = None
        while True:
            page: Connection[PostNode] = await self._fetch_page(queries.RECENT_ISSUES, server_since, after)
            after = _get_next_cursor(page["pageInfo"], seen_cursors)
            marked = [issue for issue in get_nodes(page) if parse_body(issue["body"], is_trusted=True)[1] == marker]
            await self._write_access.load_authors(marked)
            for issue in marked:
                if self._write_access.has_trusted_author(issue):
                    return await self._fetch_by_id(issue["id"])
            if after is None:
                return None

    async def create(self, fields: ItemFields, marker: str) -> Item:
        """Create an issue through the REST API, which accepts labels by name and creates the missing ones."""
        body = format_body(fields.get("description") or "", marker, self._build_note(fields["id"]))
        payload = {"title": format_title(fields["title"]), "body": body, "labels": fields.get("labels") or []}
        created = await self._client.call_rest("POST", f"/repos/{self._repository_name}/issues", json=payload)
        self._notes_by_issue[created["node_id"]] = extract_note(body)
        issue: IssueNode = {
            "id": created["node_id"],
            "url": created["html_url"],
            "title": created["title"],
            "body": created["body"],
            "state": "OPEN",
            "stateReason": None,
            "createdAt": created["created_at"],
            "author": None,
            "viewerDidAuthor": True,
            "labels": {"pageInfo": {"hasNextPage": False, "endCursor": None}, "nodes": created["labels"]},
        }
        return convert_issue(issue, self._write_access.has_trusted_author)

    async def update(self, item: Item, changes: ItemFields) -> None:
        """Write the text, the labels and the state, each in its own request."""
        text_fields = {}
        if "title" in changes:
            text_fields["title"] = format_title(changes["title"])
        if "description" in changes:
            note = self._notes_by_issue.get(item.id, "")
            text_fields["body"] = format_body(changes["description"] or "", item.marker, note)
        if text_fields:
            await self._run_mutation("updateIssue", id=item.id, **text_fields)
        if "labels" in changes:
            await self._update_labels(item, changes["labels"] or [])
        if "status" not in changes:
            return
        is_closed = item.fields["status"] == "closed"
        if changes["status"] == "closed" and not is_closed:
            reason = infer_state_reason(changes.get("close_reason") or "")
            await self._run_mutation("closeIssue", issueId=item.id, stateReason=reason)
        elif changes["status"] != "closed" and is_closed:
            await self._run_mutation("reopenIssue", issueId=item.id)

    async def comment(self, item: Item, text: str, marker: str) -> None:
        """Add a comment that starts with `marker`."""
        await self._run_mutation("addComment", subjectId=item.id, body=format_body(text, marker))

    async def link(self, item: Item, other: Item, kind: str, *, present: bool) -> None:
        """Add or remove a sub-issue or blocker link. Do nothing on a server that has no such links."""
        is_parent = kind == PARENT_CHILD
        if ("parent" if is_parent else "blockedBy") not in self._supported_fields:
            return
        verb = "add" if present else "remove"
        try:
            if is_parent:
                options = {"replaceParent": True} if present else {}
                await self._run_mutation(f"{verb}SubIssue", issueId=other.id, subIssueId=item.id, **options)
            else:
                await self._run_mutation(f"{verb}BlockedBy", issueId=item.id, blockingIssueId=other.id)
        except RefusedError as error:
            # GitHub rejects a redundant change with an undocumented message, so check the current state instead.
            current = await self._fetch_by_id(item.id) if "types" in error.details else None
            if current is None:
                raise
            is_linked = other.id == current.parent if is_parent else other.id in current.blocked_by
            if is_linked != present:
                raise

    async def download(self, attachment: Attachment, path: str) -> None:
        """Raise RefusedError, since GitHub issues have no attachments."""
        raise RefusedError("An issue on GitHub has no attachments, only links in its text.", "Open the link.")

    async def _update_labels(self, item: Item, labels: list[str]) -> None:
        """Add and remove labels individually. Replacing the set would drop one that a user has just added."""
        location = parse_issue_url(self._client.site, item.url)
        if location is None:
            raise RefusedError(f"{item.url} is not an issue on {self._client.site}.", "Check `url`.")
        path = f"{location.api_path}/labels"
        old_labels = {name.lower(): name for name in item.fields["labels"]}
        new_labels = {name.lower(): name for name in labels}
        if added := [name for key, name in new_labels.items() if key not in old_labels]:
            await self._client.call_rest("POST", path, json={"labels": added})
        for key in old_labels.keys() - new_labels.keys():
            segment = quote(old_labels[key], safe="").replace(".", "%2E")  # a label may be named `..`
            response = await self._client.send_request("DELETE", f"{path}/{segment}")
            if response.status_code != 404:
                self._client.parse_response(response)

    async def _run_mutation(self, name: str, **inputs: object) -> None:
        await self._client.call_graphql(queries.build_mutation(name), {"input": inputs})

    async def _fetch_page[Node](self, query: str, since: str | None, after: str | None) -> Connection[Node]:
        data = await self._client.call_graphql(query, {**self._repository_variables, "since": since, "after": after})
        page: Connection[Node] = data["repository"]["issues"]
        return page

    async def _fetch_by_id(self, item_id: str) -> Item | None:
        try:
            data = await self._client.call_graphql(queries.ISSUE_BY_ID + self._fragment, {"id": item_id})
        except RefusedError as error:
            if error.details.get("types") == ["NOT_FOUND"]:
                return None
            raise
        if not data["node"]:
            return None
        [item] = await self._convert_issues([data["node"]])
        location = parse_issue_url(self._client.site, item.url)
        if location is None or location.repository.lower() == self._repository_name.lower():
            return item
        return item._replace(home=build_source_name(self._client.site, location.repository))

    async def _convert_issues(self, issues: list[IssueNode]) -> list[Item]:
        posts: list[PostNode] = []
        for issue in issues:
            await self._fetch_remaining_nodes(issue["id"], "labels", issue.get("labels"))
            await self._fetch_remaining_nodes(issue["id"], "comments", issue.get("comments"))
            await self._fetch_remaining_nodes(issue["id"], "blockedBy", issue.get("blockedBy"))
            posts += [issue, *get_nodes(issue.get("comments"))]
        await self._write_access.load_authors(posts)
        for issue in filter(self._write_access.has_trusted_author, issues):
            self._notes_by_issue[issue["id"]] = extract_note(issue["body"])
        return [convert_issue(issue, self._write_access.has_trusted_author) for issue in issues]

    async def _fetch_remaining_nodes(self, issue_id: str, name: str, connection: Connection[Any] | None) -> None:
        """Append the nodes of all later pages to `connection`, which is the issue's field `name`."""
        if not connection:
            return
        page = connection
        seen_cursors: set[str] = set()
        while after := _get_next_cursor(page["pageInfo"], seen_cursors):
            data = await self._client.call_graphql(
                queries.build_next_page_query(name), {"id": issue_id, "after": after}
            )
            page = data["node"][name]
            connection["nodes"] += page["nodes"]


def _format_timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _get_next_cursor(page_info: PageInfo, seen_cursors: set[str]) -> str | None:
    """Return the next page's cursor and add it to `seen_cursors`, or return None after the last page."""
    if not page_info["hasNextPage"]:
        return None
    cursor = page_info["endCursor"]
    if not cursor or cursor in seen_cursors:
        raise AbError("GitHub repeated a page token, so some issues may be unread.", "Run it again later.")
    seen_cursors.add(cursor)
    return cursor
