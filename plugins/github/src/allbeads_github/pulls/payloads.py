"""The fields that are read from the REST API's objects for pull requests."""

from typing import NotRequired, TypedDict


class BranchRef(TypedDict):
    """The head or the base of a pull request."""

    ref: str
    sha: str


class PullRequest(TypedDict):
    """A pull request."""

    number: int
    html_url: str
    title: str
    body: str | None
    state: str
    head: BranchRef
    base: BranchRef
    merged: NotRequired[bool]
    """Absent from the entries of a list."""
    merged_at: str | None
    merge_commit_sha: str | None
    """Before the merge, this is the commit of a test merge."""


class User(TypedDict):
    """The author of a comment."""

    login: str
    type: str


class Comment(TypedDict):
    """A review, a comment on a line, or a comment in the conversation."""

    id: int
    user: User | None
    body: NotRequired[str | None]
    state: NotRequired[str]
    """Only in a review. The other optional keys are only in a comment on a line."""
    pull_request_review_id: NotRequired[int | None]
    path: NotRequired[str]
    line: NotRequired[int | None]
    original_line: NotRequired[int | None]


class CheckOutput(TypedDict):
    """The text that a check reports."""

    title: str | None
    summary: str | None
    text: str | None


class CheckApp(TypedDict, total=False):
    """The GitHub App that ran a check."""

    slug: str


class CheckRun(TypedDict):
    """One check of a commit."""

    id: int
    name: str
    conclusion: str | None
    output: CheckOutput
    app: CheckApp | None


class CommitStatus(TypedDict):
    """A result that external CI reported through the commit status API."""

    context: str
    state: str
    description: str | None
