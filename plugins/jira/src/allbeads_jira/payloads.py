"""The fields that are read from the objects of JIRA's REST API."""

from typing import NotRequired, Required, TypedDict

from allbeads_jira.markup.adf import AdfNode

# ADF in Cloud, and wiki markup in Data Center.
type RichText = AdfNode | str
# The body of a request, or its `fields` object, whose keys include the ids of custom fields.
type RequestBody = dict[str, object]


class User(TypedDict, total=False):
    """An account, identified by `accountId` in Cloud and by `name` in Data Center."""

    accountId: str
    name: str
    displayName: str


class NamedObject(TypedDict):
    """An issue type, a priority, a resolution or a link type."""

    id: NotRequired[str]
    name: str


class StatusCategory(TypedDict, total=False):
    """The category of a status: new, indeterminate or done."""

    key: str


class Status(TypedDict):
    """A status in a workflow."""

    name: str
    statusCategory: NotRequired[StatusCategory | None]


class IssueTypeStatuses(TypedDict):
    """The statuses in the workflow of one issue type."""

    id: str
    statuses: list[Status]


class EntityProperty(TypedDict, total=False):
    """A JSON value that is attached to a comment."""

    key: str
    value: object


class Comment(TypedDict, total=False):
    """A comment on an issue."""

    id: Required[str]
    created: Required[str]
    body: RichText | None
    author: User | None
    updateAuthor: User | None
    visibility: object
    jsdPublic: bool
    properties: list[EntityProperty] | None


class CommentPage(TypedDict):
    """Some of an issue's comments."""

    comments: list[Comment]
    total: NotRequired[int]


class IssueRef(TypedDict):
    """A reference to another issue."""

    id: str


class IssueLink(TypedDict):
    """A link, as one of its two issues shows it."""

    id: str
    type: NamedObject
    inwardIssue: NotRequired[IssueRef]


class FileAttachment(TypedDict):
    """An attachment. `content` is its download URL."""

    id: str
    filename: str
    size: int
    content: str


class ProjectInfo(TypedDict, total=False):
    """The project of an issue."""

    projectTypeKey: str


class IssueFields(TypedDict, total=False):
    """The fields that a request asked for."""

    summary: str
    description: RichText | None
    status: Status
    priority: NamedObject | None
    issuetype: NamedObject
    labels: list[str] | None
    project: ProjectInfo | None
    parent: IssueRef | None
    issuelinks: list[IssueLink] | None
    comment: CommentPage | None
    attachment: list[FileAttachment] | None
    creator: User | None
    created: str
    updated: str


class Issue(TypedDict):
    """An issue."""

    id: str
    key: str
    fields: IssueFields
    properties: NotRequired[dict[str, object] | None]


class ScreenField(TypedDict, total=False):
    """A field on the screen of a transition."""

    name: str
    required: bool
    hasDefaultValue: bool
    allowedValues: list[NamedObject] | None


class Transition(TypedDict):
    """A transition that is available from an issue's current status."""

    id: str
    to: Status
    fields: NotRequired[dict[str, ScreenField] | None]
