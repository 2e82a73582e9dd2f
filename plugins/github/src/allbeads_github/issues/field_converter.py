"""Converts between GitHub issues and the mirror's items."""

import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import quote, unquote

from allbeads.protocols.sources import Item, ItemFields, RefusedError, Remark
from allbeads_github.issues.queries import CommentNode, IssueNode, PostNode, get_nodes
from allbeads_github.mentions import escape_mentions, unescape_mentions
from allbeads_github.repositories import REPOSITORY_PATTERN

_MAX_TITLE_LENGTH = 256
_MAX_BODY_LENGTH = 65536
_MARKER = re.compile(r"^<!-- allbeads:(\S+) -->$(?:\n(?s:(.{1,2000}?))\n\n<!-- allbeads-note-ends -->$)?", re.MULTILINE)
_ISSUE_URL = re.compile(rf"(https?://[^/]+)/({REPOSITORY_PATTERN})/issues/(\d{{1,10}})/?(?:[#?].*)?", re.IGNORECASE)
_CLOSE_REASONS = frozendict(COMPLETED="Completed", NOT_PLANNED="Not planned", DUPLICATE="Duplicate")
_NOT_PLANNED = r"not[ _-]planned|won\W?t[ _-]?(fix|do)|obsolete|invalid|cancell?ed|abandoned|superseded|out of scope"


class IssueLocation(NamedTuple):
    """The parts of an issue's URL."""

    repository: str
    number: str

    @property
    def api_path(self) -> str:
        """The issue's path in the REST API."""
        return f"/repos/{self.repository}/issues/{self.number}"


def parse_issue_url(site: str, url: str) -> IssueLocation | None:
    """Return the location of the issue at `url`, or None if that is not an issue on `site`."""
    match = _ISSUE_URL.fullmatch(url.strip())
    return IssueLocation(match[2], match[3]) if match and match[1].lower() == site else None


def build_source_name(site: str, repository: str) -> str:
    """Return the `Source.name` of a repository."""
    return f"{site.partition('://')[2]}/{repository}".lower()


def infer_state_reason(close_reason: str) -> str:
    """Return GitHub's state reason from the first words alone: "Fixed the duplicate rows" is completed work."""
    if re.match(r"\s*(duplicate|dup)( of\b|\s*(:|\.?$))", close_reason, re.IGNORECASE):
        return "DUPLICATE"
    if re.match(rf"\s*({_NOT_PLANNED})( by\b|\s*([:,.;(-]|$))", close_reason, re.IGNORECASE):
        return "NOT_PLANNED"
    return "COMPLETED"


def format_title(title: str) -> str:
    """Return `title` with its mentions escaped, or raise RefusedError if it is too long."""
    return _check_length(escape_mentions(title), _MAX_TITLE_LENGTH, "title")


def format_body(text: str, marker: str | None, note: str = "") -> str:
    """Return the body of an issue or comment, or raise RefusedError if it is too long.

    `marker` and `note` come first, where an unclosed code fence in `text` cannot enclose them.
    """
    header = f"<!-- allbeads:{quote(marker, safe=':')} -->\n" if marker else ""
    if note:
        header += f"{note}\n\n<!-- allbeads-note-ends -->\n"
    return _check_length(header + escape_mentions(text), _MAX_BODY_LENGTH, "text")


def parse_body(body: str, *, is_trusted: bool) -> tuple[str, str | None]:
    """Return the text and the marker of a body. Anyone can copy a marker, so an untrusted author's is plain text."""
    body = body.replace("\r\n", "\n")
    match = _MARKER.search(body) if is_trusted else None
    if match is None:
        return unescape_mentions(body), None
    return unescape_mentions(body[: match.start()] + body[match.end() + 1 :]), unquote(match[1])


def extract_note(body: str) -> str:
    """Return the `note` that was passed to `format_body`."""
    match = _MARKER.search(body.replace("\r\n", "\n"))
    return match[2] if match and match[2] else ""


def convert_issue(issue: IssueNode, has_trusted_author: Callable[[PostNode], bool]) -> Item:
    """Return the item for `issue`."""
    is_trusted = has_trusted_author(issue)
    description, marker = parse_body(issue["body"], is_trusted=is_trusted)
    fields: ItemFields = {
        "title": unescape_mentions(issue["title"]),
        "description": description,
        "status": issue["state"].lower(),
        "labels": sorted(label["name"] for label in get_nodes(issue.get("labels"))),
    }
    if issue["state"] == "CLOSED":
        fields["close_reason"] = _CLOSE_REASONS.get(issue["stateReason"] or "", "Completed")
    parent = issue.get("parent")
    comments = get_nodes(issue.get("comments"))
    return Item(
        id=issue["id"],
        ref=issue["url"],
        url=issue["url"],
        fields=fields,
        is_trusted=is_trusted,
        parent=parent["id"] if parent else None,
        blocked_by=[blocker["id"] for blocker in get_nodes(issue.get("blockedBy"))],
        remarks=[_convert_comment(comment, is_trusted=has_trusted_author(comment)) for comment in comments],
        marker=marker,
        created_at=issue["createdAt"],
    )


def _convert_comment(comment: CommentNode, *, is_trusted: bool) -> Remark:
    author = comment["author"]["login"] if comment["author"] else "ghost"
    text, marker = parse_body(comment["body"], is_trusted=is_trusted)
    return Remark(comment["id"], author, text, comment["createdAt"], is_trusted, marker)


def _check_length(text: str, limit: int, field_name: str) -> str:
    if len(text) > limit:
        message = f"The {field_name} has {len(text):,} characters, and GitHub's limit is {limit:,}."
        raise RefusedError(message, "Shorten it.")
    return text
