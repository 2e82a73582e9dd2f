"""The GraphQL documents for issues, and the types of their results."""

from collections.abc import Collection
from typing import NotRequired, TypedDict

_PAGE_INFO = "pageInfo { hasNextPage endCursor }"
_AUTHOR_FIELDS = "author { __typename login } viewerDidAuthor"
_COLLABORATOR_EDGES = "edges { permission node { login } }"
# The connections of an issue, with the fields that are read from each node.
_CONNECTION_FIELDS = frozendict(labels="name", comments=f"id body createdAt {_AUTHOR_FIELDS}", blockedBy="id")

REPOSITORY_INFO = f"""
query RepositoryInfo($owner: String!, $name: String!) {{
  viewer {{ login }}
  __type(name: "Issue") {{ fields {{ name }} }}
  repository(owner: $owner, name: $name) {{
    nameWithOwner hasIssuesEnabled collaborators(first: 100) {{ {_PAGE_INFO} {_COLLABORATOR_EDGES} }}
  }}
}}"""
CHANGED_ISSUES = f"""
query ChangedIssues($owner: String!, $name: String!, $since: DateTime, $after: String) {{
  repository(owner: $owner, name: $name) {{
    issues(first: 100, after: $after, filterBy: {{since: $since}}, orderBy: {{field: UPDATED_AT, direction: ASC}}) {{
      {_PAGE_INFO} nodes {{ ...IssueFields }}
    }}
  }}
}}"""
RECENT_ISSUES = f"""
query RecentIssues($owner: String!, $name: String!, $since: DateTime, $after: String) {{
  repository(owner: $owner, name: $name) {{
    issues(first: 100, after: $after, filterBy: {{since: $since}}, orderBy: {{field: CREATED_AT, direction: DESC}}) {{
      {_PAGE_INFO} nodes {{ id url body {_AUTHOR_FIELDS} }}
    }}
  }}
}}"""
ISSUE_BY_ID = "query IssueById($id: ID!) { node(id: $id) { ...IssueFields } }"

# Functional syntax, because a class body would mangle the name `__typename`.
Actor = TypedDict("Actor", {"__typename": str, "login": str})


class PageInfo(TypedDict):
    """The position of a page in its connection."""

    hasNextPage: bool
    endCursor: str | None


class Connection[Node](TypedDict):
    """One page of a list. A node that the token cannot see is null."""

    pageInfo: PageInfo
    nodes: list[Node | None]


class NodeRef(TypedDict):
    """A reference to another issue."""

    id: str


class LabelNode(TypedDict):
    """A label of an issue."""

    name: str


class PostNode(TypedDict):
    """The fields that issues and comments share. `author` is null for a deleted account."""

    id: str
    body: str
    author: Actor | None
    viewerDidAuthor: bool


class CommentNode(PostNode):
    """A comment on an issue."""

    createdAt: str


class IssueNode(PostNode):
    """The fragment `IssueFields`."""

    url: str
    title: str
    state: str
    stateReason: str | None
    createdAt: str
    parent: NotRequired[NodeRef | None]
    labels: NotRequired[Connection[LabelNode] | None]
    comments: NotRequired[Connection[CommentNode] | None]
    blockedBy: NotRequired[Connection[NodeRef] | None]


class CollaboratorEdge(TypedDict):
    """A collaborator and their permission."""

    permission: str
    node: Actor


class CollaboratorPage(TypedDict):
    """One page of a repository's collaborators."""

    pageInfo: PageInfo
    edges: list[CollaboratorEdge | None]


class RepositoryNode(TypedDict):
    """The repository in the result of `REPOSITORY_INFO`."""

    nameWithOwner: str
    hasIssuesEnabled: bool
    collaborators: CollaboratorPage | None


def get_nodes[Node](connection: Connection[Node] | None) -> list[Node]:
    """Return the nodes of `connection` that the token can see."""
    nodes = connection["nodes"] if connection else None
    return [node for node in nodes or () if node]


def build_issue_fragment(supported_fields: Collection[str]) -> str:
    """Return the fragment `IssueFields`. A field that an older Enterprise server lacks would fail the whole query."""
    connections = (
        f"{name}(first: 50) {{ {_PAGE_INFO} nodes {{ {fields} }} }}"
        for name, fields in _CONNECTION_FIELDS.items()
        if name in supported_fields
    )
    return f"""
    fragment IssueFields on Issue {{
      id url title body state stateReason createdAt {_AUTHOR_FIELDS}
      {"parent { id }" if "parent" in supported_fields else ""} {" ".join(connections)}
    }}"""


def build_next_page_query(connection_name: str) -> str:
    """Return the query for a further page of one of an issue's connections."""
    fields = _CONNECTION_FIELDS[connection_name]
    selection = f"{connection_name}(first: 100, after: $after) {{ {_PAGE_INFO} nodes {{ {fields} }} }}"
    return f"query NextPage($id: ID!, $after: String) {{ node(id: $id) {{ ... on Issue {{ {selection} }} }} }}"


def build_permissions_query(login_count: int) -> str:
    """Return the query for the permissions of the logins in the variables `$u0`, `$u1` and so on."""
    names = [f"u{index}" for index in range(login_count)]
    declarations = "".join(f", ${name}: String!" for name in names)
    selections = " ".join(
        f"{name}: collaborators(login: ${name}, first: 1) {{ {_COLLABORATOR_EDGES} }}" for name in names
    )
    repository = f"repository(owner: $owner, name: $name) {{ {selections} }}"
    return f"query Permissions($owner: String!, $name: String!{declarations}) {{ {repository} }}"


def build_mutation(name: str) -> str:
    """Return the document that calls the mutation `name` with the variable `$input`."""
    return f"mutation($input: {name[0].upper()}{name[1:]}Input!) {{ {name}(input: $input) {{ clientMutationId }} }}"
