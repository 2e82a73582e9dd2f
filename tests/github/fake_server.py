"""A stateful GitHub Enterprise on loopback. GraphQL calls are validated and run on GitHub's own schema.

To extend it, add to `routes` (REST), `root` (queries and mutations) or `repository_fields`, or subclass it.
"""

import json
import os
import re
import threading
import time
from dataclasses import dataclass, field
from functools import cache
from http.server import ThreadingHTTPServer
from itertools import count
from pathlib import Path
from urllib.parse import unquote

import graphql
import pytest

from tests.github.fake_http import FakeResponse, Handler

TOKEN = "fake-github-token"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
SCHEMA = CACHE / "allbeads-test-github/16.0.0/node_modules/@octokit/graphql-schema/schema.graphql"
REPO = r"/repos/([^/]+/[^/]+)"


@cache
def load_schema():
    if not SCHEMA.is_file():
        pytest.skip("GitHub's schema is not installed: run tests/github/install.sh")
    return graphql.build_schema(SCHEMA.read_text(), assume_valid=True, no_location=True)


@cache
def validate_query(query):
    document = graphql.parse(query)
    return document, graphql.validate(load_schema(), document)


class GraphQLApiError(Exception):
    """An error that GitHub reports inside a 200."""

    def __init__(self, kind, message):
        super().__init__(message)
        self.kind = kind


@dataclass(eq=False)
class Issue:
    id: str
    repo: str
    number: int
    title: str
    updated: float
    body: str = ""
    author: str | None = "maria"
    state: str = "OPEN"
    reason: str | None = None
    labels: list = field(default_factory=list)
    comments: list = field(default_factory=list)
    parent: Issue | None = None
    blocked_by: list = field(default_factory=list)
    created: float = field(default_factory=time.time)


def format_timestamp(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def make_connection_resolver(rows, node=lambda row: row, key=None):
    """A resolver that pages as GitHub does. Rows are in the order of `key`, which makes the cursors."""

    def resolve(info, first=None, last=None, after=None, **_):
        if not 1 <= (first or last or 0) <= 100:
            raise GraphQLApiError(
                "MISSING_PAGINATION_BOUNDARIES", f"{info.field_name} needs `first` or `last`, 1 to 100."
            )
        keyed = [(key(row) if key else [index], row) for index, row in enumerate(rows)]
        start = json.loads(after) if after else []
        rest = [pair for pair in keyed if pair[0] > start]
        page_rows = rest[:first] if first else rest[-last:]
        nodes = [node(row) for _, row in page_rows]
        end = json.dumps(page_rows[-1][0]) if page_rows else None
        page = {"hasNextPage": bool(first) and len(rest) > first, "endCursor": end}
        return {"nodes": nodes, "edges": nodes, "totalCount": len(rows), "pageInfo": page}

    return resolve


class FakeGitHub:
    """A context manager. Put `url` in the config, and TOKEN in the token's variable."""

    def __init__(self, *repos):
        load_schema()
        self.repos = {name: [] for name in repos}
        self.hidden = set()
        """Repositories that the token can't read."""
        self.viewer = "me"
        self.permissions = {"me": "ADMIN", "maria": "WRITE", "reader": "READ", "triager": "TRIAGE"}
        self.unsupported_fields = set()
        """Fields of Issue that an older Enterprise does not have."""
        self.requests, self.schema_violations = [], []
        """Any schema violation fails the test at the end of the `with` block."""
        self.intercept = lambda request, proceed: proceed()
        self.delay = self.clock_skew = 0
        self.by_id, self.moved = {}, {}
        self.lock = threading.RLock()
        self._ids, self._numbers = count(1), {}
        self.routes = [
            ("POST", rf"{REPO}/issues", self._handle_create),
            ("GET", rf"{REPO}/issues/(\d+)", self._handle_read),
            ("POST", rf"{REPO}/issues/(\d+)/labels", self._handle_label),
            ("DELETE", rf"{REPO}/issues/(\d+)/labels/([^/]+)", self._handle_label),
        ]
        """Each is a method, a pattern and `handler(request, *groups) -> FakeResponse`."""
        self.repository_fields = {}
        """Each is `resolver(repo, info, **arguments)`."""
        self.root = {
            "viewer": lambda info: self.build_actor_node(self.viewer),
            "repository": lambda info, owner, name, **_: self.build_repository_node(f"{owner}/{name}"),
            "node": lambda info, id: self.build_issue_node(self._get_issue(id)),
            "updateIssue": self._make_mutation("id", self._update_issue),
            "closeIssue": self._make_mutation(
                "issueId",
                lambda issue, inputs: self.edit_issue(issue, state="CLOSED", reason=inputs.get("stateReason")),
            ),
            "reopenIssue": self._make_mutation(
                "issueId", lambda issue, _: self.edit_issue(issue, state="OPEN", reason="REOPENED")
            ),
            "addComment": self._make_mutation(
                "subjectId", lambda issue, inputs: self.add_comment(issue, inputs["body"], self.viewer)
            ),
        }
        for name in ("addSubIssue", "removeSubIssue", "addBlockedBy", "removeBlockedBy"):
            self.root[name] = self._make_mutation(
                "issueId", lambda issue, inputs, name=name: self._update_link(name, issue, inputs)
            )

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.fake = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        assert not self.schema_violations, self.schema_violations

    @property
    def now(self):
        return time.time() + self.clock_skew

    @property
    def write_requests(self):
        return [request for request in self.requests if request.is_write]

    # Actions of users.

    def allocate_number(self, repo):
        """Issues and pull requests share their numbers."""
        return next(self._numbers.setdefault(repo, count(1)))

    def create_issue(self, repo, title, **fields):
        issue = Issue(
            f"I_{next(self._ids)}", repo, self.allocate_number(repo), title, **{"updated": self.now, **fields}
        )
        self.repos[repo].append(issue)
        self.by_id[issue.id] = issue
        return issue

    def edit_issue(self, issue, **fields):
        vars(issue).update(fields, updated=self.now)

    def add_comment(self, issue, body, author="maria"):
        issue.comments.append({"id": f"IC_{next(self._ids)}", "body": body, "author": author, "created_at": self.now})
        self.edit_issue(issue)

    def transfer_issue(self, issue, repo):
        """The issue and its comments get new ids, and the old URL redirects."""
        self.moved[issue.repo, issue.number] = issue
        self.delete_issue(issue)
        self.edit_issue(issue, id=f"I_{next(self._ids)}", repo=repo, number=self.allocate_number(repo))
        for comment in issue.comments:
            comment["id"] = f"IC_{next(self._ids)}"
        self.repos[repo].append(issue)
        self.by_id[issue.id] = issue

    def delete_issue(self, issue):
        self.repos[issue.repo].remove(self.by_id.pop(issue.id))

    def get_issue_url(self, issue):
        return f"{self.url}/{issue.repo}/issues/{issue.number}"

    # GraphQL.

    def build_actor_node(self, login):
        kind = "Bot" if login and login.endswith("[bot]") else "User"
        return login and {"__typename": kind, "login": login.removesuffix("[bot]")}

    def build_author_fields(self, login):
        association = "MEMBER" if login in self.permissions else "NONE"
        return {
            "author": self.build_actor_node(login),
            "authorAssociation": association,
            "viewerDidAuthor": login == self.viewer,
        }

    def build_repository_node(self, full_name):
        repo = next((name for name in self.repos if name.lower() == full_name.lower()), None)
        if repo is None or repo in self.hidden:
            raise GraphQLApiError("NOT_FOUND", f"Could not resolve to a Repository with the name '{full_name}'.")

        def resolve_issues(info, orderBy, filterBy=None, **page):
            since, author = (filterBy or {}).get("since") or "", (filterBy or {}).get("createdBy")
            rows = [issue for issue in self.repos[repo] if author in (None, issue.author)]
            rows = [issue for issue in rows if format_timestamp(issue.updated) >= since] if since else rows
            sign = 1 if orderBy["direction"] == "ASC" else -1

            def get_sort_key(issue):
                return [sign * int(issue.updated) * (orderBy["field"] == "UPDATED_AT"), sign * issue.number]

            return make_connection_resolver(sorted(rows, key=get_sort_key), self.build_issue_node, get_sort_key)(
                info, **page
            )

        def resolve_collaborators(info, login=None, **page):
            if self.permissions.get(self.viewer) not in ("ADMIN", "MAINTAIN", "WRITE"):
                raise GraphQLApiError("FORBIDDEN", "Must have push access to view repository collaborators.")
            rows = [name for name in self.permissions if login in (None, name)]
            edges = [{"permission": self.permissions[name], "node": self.build_actor_node(name)} for name in rows]
            return make_connection_resolver(edges)(info, **page)

        extra_fields = {
            name: lambda info, resolve=resolve, **arguments: resolve(repo, info, **arguments)
            for name, resolve in self.repository_fields.items()
        }
        base_fields = {"id": f"R_{repo}", "nameWithOwner": repo, "hasIssuesEnabled": True}
        return {
            "__typename": "Repository",
            **base_fields,
            "issues": resolve_issues,
            "collaborators": resolve_collaborators,
            **extra_fields,
        }

    def build_issue_node(self, issue):
        def build_comment_node(comment):
            return {
                "id": comment["id"],
                "body": comment["body"],
                "createdAt": format_timestamp(comment["created_at"]),
                **self.build_author_fields(comment["author"]),
            }

        return {
            "__typename": "Issue",
            **{key: getattr(issue, key) for key in ("id", "number", "title", "body", "state")},
            **self.build_author_fields(issue.author),
            "url": self.get_issue_url(issue),
            "stateReason": issue.reason,
            "createdAt": format_timestamp(issue.created),
            "updatedAt": format_timestamp(issue.updated),
            "repository": lambda info: self.build_repository_node(issue.repo),
            "parent": lambda info: issue.parent and self.build_issue_node(issue.parent),
            "blockedBy": make_connection_resolver(issue.blocked_by, self.build_issue_node),
            "labels": make_connection_resolver(issue.labels, lambda name: {"name": name}),
            "comments": make_connection_resolver(issue.comments, build_comment_node),
        }

    def _get_issue(self, node_id):
        if node_id not in self.by_id or self.by_id[node_id].repo in self.hidden:
            raise GraphQLApiError("NOT_FOUND", f"Could not resolve to a node with the global id of '{node_id}'")
        return self.by_id[node_id]

    def _make_mutation(self, key, change):
        def resolve(info, input):
            if len(input.get("body", "")) > 65536 or len(input.get("title", "")) > 256:
                raise GraphQLApiError("UNPROCESSABLE", "The text is too long.")
            change(self._get_issue(input[key]), input)
            return {"clientMutationId": None}

        return resolve

    def _update_issue(self, issue, inputs):
        self.edit_issue(issue, **{key: inputs[key] for key in ("title", "body") if key in inputs})

    def _update_link(self, name, issue, inputs):
        """Like GitHub, change no timestamp, and reject a redundant change."""
        other = self._get_issue(inputs.get("subIssueId") or inputs["blockingIssueId"])
        is_present = other.parent is issue if "Sub" in name else other in issue.blocked_by
        if is_present == name.startswith("add") or (
            name == "addSubIssue" and other.parent and not inputs["replaceParent"]
        ):
            raise GraphQLApiError("UNPROCESSABLE", "The link is already in that state.")
        if "Sub" in name:
            other.parent = None if is_present else issue
        elif is_present:
            issue.blocked_by.remove(other)
        else:
            issue.blocked_by.append(other)

    def _handle_graphql(self, request):
        document, errors = validate_query(request.graphql)
        self.schema_violations += errors
        unknown = [
            f"Field '{name}' doesn't exist"
            for name in self.unsupported_fields
            if re.search(rf"\b{name}\b", request.graphql)
        ]
        if errors or unknown:
            return FakeResponse(200, {"errors": [{"message": str(error)} for error in errors or unknown]})
        result = graphql.execute_sync(load_schema(), document, self.root, variable_values=request.json.get("variables"))
        body = {"data": result.data}
        if result.data and (kind := result.data.get("__type")):
            kind["fields"] = [
                type_field for type_field in kind["fields"] if type_field["name"] not in self.unsupported_fields
            ]
        for error in result.errors or ():
            kind = getattr(error.original_error, "kind", None)
            if kind in (None, "MISSING_PAGINATION_BOUNDARIES"):
                self.schema_violations.append(error)
            body.setdefault("errors", []).append({"type": kind, "message": error.message, "path": error.path})
        return FakeResponse(200, body)

    # REST.

    def build_rest_issue(self, issue):
        return {
            "node_id": issue.id,
            "number": issue.number,
            "html_url": self.get_issue_url(issue),
            "title": issue.title,
            "body": issue.body or None,
            "state": issue.state.lower(),
            "user": {"login": issue.author},
            "created_at": format_timestamp(issue.created),
            "labels": [{"name": name} for name in issue.labels],
        }

    def _handle_create(self, request, repo):
        inputs = request.json
        if repo not in self.repos or repo in self.hidden:
            return FakeResponse(404, {"message": "Not Found"})
        if (
            set(inputs) - {"title", "body", "labels"}
            or not 0 < len(inputs["title"]) <= 256
            or len(inputs["body"]) > 65536
        ):
            return FakeResponse(422, {"message": "Validation Failed"})
        issue = self.create_issue(
            repo, inputs["title"], body=inputs["body"], labels=inputs.get("labels", []), author=self.viewer
        )
        return FakeResponse(201, self.build_rest_issue(issue))

    def _find_by_number(self, repo, number):
        return next((issue for issue in self.repos.get(repo, ()) if issue.number == int(number)), None)

    def _handle_read(self, request, repo, number):
        moved = self.moved.get((repo, int(number)))
        issue = moved or self._find_by_number(repo, number)
        if not issue or issue.repo in self.hidden:
            return FakeResponse(404 if issue else 410, {"message": "Not Found"})
        if moved:
            location = f"{self.url}/api/v3/repos/{issue.repo}/issues/{issue.number}"
            return FakeResponse(301, {"message": "Moved Permanently"}, {"Location": location})
        return FakeResponse(200, self.build_rest_issue(issue))

    def _handle_label(self, request, repo, number, name=None):
        issue = self._find_by_number(repo, number)
        if not issue or (name and name not in issue.labels):
            return FakeResponse(404, {"message": "Not Found"})
        remaining = [label for label in issue.labels if label != name]
        self.edit_issue(issue, labels=remaining if name else list(dict.fromkeys(remaining + request.json["labels"])))
        return FakeResponse(200, self.build_rest_issue(issue)["labels"])

    def handle_request(self, request):
        if request.headers.get("Authorization", "").split()[-1:] != [TOKEN]:
            return FakeResponse(401, {"message": "Bad credentials"})
        with self.lock:
            if request.graphql:
                return self._handle_graphql(request)
            for method, pattern, handler in self.routes:
                if method == request.method and (match := re.fullmatch(pattern, request.path)):
                    return handler(request, *map(unquote, match.groups()))
        return FakeResponse(404, {"message": "Not Found"})
