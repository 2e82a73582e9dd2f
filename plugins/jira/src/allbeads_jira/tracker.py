"""Reads and writes the issues of one JIRA project."""

import json
import time
from collections.abc import AsyncIterator, Mapping
from datetime import datetime
from hashlib import blake2b
from urllib.parse import quote

import trio

from allbeads.errors import AbError
from allbeads.model import PARENT_CHILD
from allbeads.protocols.sources import Attachment, Item, ItemFields, Page, RefusedError
from allbeads_jira.field_converter import MARKER_LABEL_PREFIX, FieldConverter, sanitize_label
from allbeads_jira.issue_reader import IssueReader, get_blocker_links
from allbeads_jira.payloads import Issue, RequestBody
from allbeads_jira.project import JiraProject
from allbeads_jira.rest_client import MARKER_PROPERTY, JiraClient, quote_jql
from allbeads_jira.workflow import TransitionSelector

_CURSOR_VERSION = 1
_MAX_CLOSE_REASON_LENGTH = 15_000  # a comment is limited to 32,767 characters, including markup
# Each poll reads this period again, because the search index lags behind edits.
_OVERLAP_SECONDS = 300


class JiraTracker:
    """The `Tracker` for one project."""

    def __init__(self, client: JiraClient, project: JiraProject) -> None:
        self._client = client
        self._project = project
        self._converter = FieldConverter(project)
        self._reader = IssueReader(client, self._converter, project)
        self._transitions = TransitionSelector(client, self._converter, project)

    async def pages(self, cursor: str | None) -> AsyncIterator[Page]:
        """Yield the changed issues.

        The cursor holds the server's time and a digest of each issue in the overlap, so that none is yielded twice.
        A cursor with another version or filter restarts the scan.
        """
        since = await self._client.authenticate() - _OVERLAP_SECONDS
        if not self._project.key:  # the wizard has no project if a manifest names them
            return
        user_filter = self._project.settings["jql"]
        jql = f"project = {quote_jql(self._project.key)}"
        previous = json.loads(cursor or "{}")
        is_incremental = previous.get("version") == _CURSOR_VERSION and previous.get("jql") == user_filter
        seen_digests = set()
        if is_incremental:
            # The filter is omitted, because an edit may take a linked issue out of it. The time is in milliseconds,
            # because JIRA would read a date in the account's time zone.
            jql += f" AND updated >= {int(previous['since'] * 1000)}"
            self._client.epic_fields = previous["epic_fields"]
            seen_digests.update(previous["seen"])
        elif user_filter:
            jql += f" AND ({user_filter})"
        epic_fields = await self._client.load_epic_fields()
        next_cursor = {"version": _CURSOR_VERSION, "jql": user_filter, "since": since, "epic_fields": epic_fields}
        overlap_digests: list[str] = []
        async for issues in self._client.search_issues(jql):
            issues_by_digest = {_compute_digest(issue): issue for issue in issues}
            overlap_digests += (digest for digest, issue in issues_by_digest.items() if _get_updated_at(issue) >= since)
            new_issues = [issue for digest, issue in issues_by_digest.items() if digest not in seen_digests]
            items = await self._reader.convert_issues(new_issues)
            seen_digests.update(issues_by_digest)
            if is_incremental and user_filter and items:
                items = await self._apply_filter(items, user_filter)
            yield Page(items, json.dumps(next_cursor | {"seen": overlap_digests}))

    async def fetch(self, item_id: str, ref: str) -> Item | None:
        """Return an issue by its id or key. JIRA resolves the former key of a moved issue."""
        await self._client.load_epic_fields()  # outside the `try`, where a 403 would pass for a hidden issue
        try:
            issue = await self._client.fetch_issue(quote(item_id or self._project.parse_issue_key(ref), safe=""))
        except RefusedError as error:
            if error.details.get("status") in (403, 404):
                return None
            raise
        [item] = await self._reader.convert_issues([issue])
        return item

    async def find(self, marker: str, since: float) -> Item | None:
        """Search for `marker` among the issues that this account created."""
        if self._client.is_cloud:
            # A relative time, because the local clock may differ from the server's.
            minutes = int(max(time.time() - since, 0) + _OVERLAP_SECONDS) // 60
            jql = f"creator = currentUser() AND created >= -{minutes}m"
        else:
            jql = f"creator = currentUser() AND labels = {quote_jql(MARKER_LABEL_PREFIX + marker)}"
        async for issues in self._client.search_issues(jql, ["labels"]):
            for issue in issues:
                properties = issue.get("properties") or {}
                if not self._client.is_cloud or properties.get(MARKER_PROPERTY) == {"marker": marker}:
                    return await self.fetch(issue["id"], "")
        return None

    async def create(self, fields: ItemFields, marker: str) -> Item:
        """Create an issue. RefusedError is raised only if it was definitely not created."""
        try:
            epic_fields = await self._client.load_epic_fields()
        except RefusedError:
            raise
        except AbError as error:
            raise RefusedError(error.message, error.hint) from None
        fields = fields.copy()
        fields["issue_type"] = fields.get("issue_type") or "task"
        # Omit default values, because a project that lacks one of these fields rejects an issue that sets it.
        if fields.get("priority") in (None, 2):
            fields.pop("priority", None)
        if not fields.get("description"):
            fields.pop("description", None)
        jira_fields = self._converter.convert_to_jira(fields)
        jira_fields["project"] = {"key": self._project.key}
        labels = [sanitize_label(label) for label in fields.get("labels") or ()]
        if not self._client.is_cloud:
            labels.append(MARKER_LABEL_PREFIX + marker)
        if labels:
            jira_fields["labels"] = labels
        if fields["issue_type"] == "epic" and "name" in epic_fields:
            jira_fields[epic_fields["name"]] = jira_fields["summary"]
        body = {"fields": jira_fields, **self._build_marker_property(marker)}
        created = await self._client.call_api("POST", "issue", json=body)
        try:
            [item] = await self._reader.convert_issues([await self._client.fetch_issue(created["id"])])
        except RefusedError as error:
            raise AbError(f"{created['key']} was created, but can't be read. {error.message}", error.hint) from None
        return item

    async def update(self, item: Item, changes: ItemFields) -> None:
        """Edit the issue's fields, and transition it if `changes` has a status."""
        transition = None
        if "status" in changes:
            transition = await self._transitions.build_transition_request(item.id, changes["status"])
        if transition and changes.get("close_reason"):
            # First, because the transition is never repeated: a failure after it would lose the reason.
            await self._add_close_comment(item, changes["close_reason"])
        requests = [
            ("PUT", f"issue/{item.id}", self._build_edit_request(item, changes)),
            ("POST", f"issue/{item.id}/transitions", transition),
        ]
        if item.fields["status"] == "closed":
            requests.reverse()  # a workflow may forbid edits to a closed issue
        for method, path, body in requests:
            if body:
                await self._client.call_api(method, path, json=body)

    async def comment(self, item: Item, text: str, marker: str) -> None:
        """Add a comment, with `marker` in a property (Cloud) or in an invisible anchor (Data Center)."""
        rich_text = self._converter.convert_to_rich_text(text)
        if isinstance(rich_text, str):
            rich_text = f"{{anchor:allbeads-{marker}}}\n{rich_text}"
        body = {"body": rich_text, **self._build_marker_property(marker)}
        await self._client.call_api("POST", f"issue/{item.id}/comment", json=body)

    async def link(self, item: Item, other: Item, kind: str, *, present: bool) -> None:
        """Add or remove a parent or a blocker."""
        if kind == PARENT_CHILD:
            await self._update_parent(item, other, present=present)
            return
        link_type = self._project.settings["link_type"]
        issue: Issue = await self._client.fetch_json(f"issue/{item.id}", fields="issuelinks")
        link_ids = get_blocker_links(issue["fields"], link_type)
        if present and other.id not in link_ids:
            body = {"type": {"name": link_type}, "inwardIssue": {"id": other.id}, "outwardIssue": {"id": item.id}}
            await self._client.call_api("POST", "issueLink", json=body)
        elif not present and other.id in link_ids:
            await self._client.call_api("DELETE", f"issueLink/{link_ids[other.id]}")

    async def download(self, attachment: Attachment, path: str) -> None:
        """Save `attachment` at `path`, after checking its size."""
        if self._client.is_cloud:
            url = f"{self._client.base_path}attachment/content/{quote(attachment.id, safe='')}"
        else:
            url = self._reader.attachment_urls[attachment.id]
        response = await self._client.http.request("GET", url, headers={"Accept": "*/*"})
        if not response.is_success:
            self._client.http.parse(response)  # raises the error for this status
        if len(response.content) != attachment.size:
            message = f"JIRA sent {len(response.content)} bytes for an attachment of {attachment.size}."
            raise AbError(message, "Check whether a proxy or a sign-in page intercepts the request.")
        await trio.Path(path).write_bytes(response.content)

    async def _apply_filter(self, items: list[Item], user_filter: str) -> list[Item]:
        """Return `items` with `is_selected` set according to the JQL `user_filter`."""
        jql = f"id in ({', '.join(item.id for item in items)}) AND ({user_filter})"
        selected_ids = {issue["id"] async for page in self._client.search_issues(jql, ["updated"]) for issue in page}
        return [item._replace(is_selected=item.id in selected_ids) for item in items]

    def _build_marker_property(self, marker: str) -> RequestBody:
        return {"properties": [{"key": MARKER_PROPERTY, "value": {"marker": marker}}]} if self._client.is_cloud else {}

    def _build_edit_request(self, item: Item, changes: ItemFields) -> RequestBody:
        request: RequestBody = {}
        if jira_fields := self._converter.convert_to_jira(changes):
            request["fields"] = jira_fields
        if "labels" in changes:
            old_labels = set(item.fields["labels"])
            new_labels = set(map(sanitize_label, changes["labels"] or ()))
            operations = [{"add": label} for label in sorted(new_labels - old_labels)]
            operations += [{"remove": label} for label in sorted(old_labels - new_labels)]
            if operations:
                request["update"] = {"labels": operations}
        return request

    async def _add_close_comment(self, item: Item, reason: str) -> None:
        marker = f"closed{_compute_digest({'reason': reason})}"
        if all(remark.marker != marker for remark in item.remarks):
            await self.comment(item, f"Closed in beads: {reason[:_MAX_CLOSE_REASON_LENGTH]}", marker)

    async def _update_parent(self, item: Item, parent: Item, *, present: bool) -> None:
        if not present:
            current = await self.fetch(item.id, item.ref)
            if current is None or current.parent != parent.id:
                return
        if self._client.is_cloud:
            fields: RequestBody = {"parent": {"id": parent.id} if present else None}
        elif field_id := (await self._client.load_epic_fields()).get("link"):
            fields = {field_id: parent.ref.removeprefix("jira:") if present else None}
        else:
            message = f"This JIRA has no Epic Link field, so {item.ref} can't have a parent."
            raise RefusedError(message, "Remove the edge.")
        await self._client.call_api("PUT", f"issue/{item.id}", json={"fields": fields})


def _compute_digest(document: Mapping[str, object]) -> str:
    return blake2b(json.dumps(document, sort_keys=True).encode(), digest_size=6).hexdigest()


def _get_updated_at(issue: Issue) -> float:
    return datetime.fromisoformat(issue["fields"]["updated"]).timestamp()
