"""A stateful JIRA on loopback. As Cloud, each exchange is checked against Atlassian's schemas."""

import json
import re
import threading
import time
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from tests.jira.fake_state import EPIC_LINK, EPIC_NAME, TYPES, FakeJiraState, JiraApiError

EMAIL, TOKEN = "me@example.com", "a-token"
DROP = object()
"""A reply that closes the connection without a response."""


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    body: dict | None
    authorization: str | None

    @property
    def is_write(self):
        return self.method != "GET" and not re.search("/search|/comment/list", self.path)


class FakeJira(FakeJiraState):
    def __init__(self, is_cloud=True, find_violations=None, delay=0):
        super().__init__(is_cloud)
        self.find_violations = find_violations
        self.delay = delay
        self.requests, self.schema_violations = [], []
        self.page_sizes = [100]
        """The size of each search page. The last size applies to all further pages."""
        self.is_expired = self.gives_total = False
        self.attachment_origin = None
        self.before = self.after = lambda request: None
        """Either hook may return a replacement reply. `after` runs once the request has been applied."""
        self._lock = threading.Lock()

    @property
    def write_requests(self):
        return [request for request in self.requests if request.is_write]

    def handle_request(self, request):
        self.requests.append(request)
        time.sleep(self.delay)
        if reply := self.before(request):
            return reply
        with self._lock:
            try:
                status, body, *headers = self._route_request(request)
            except JiraApiError as error:
                status, body, headers = error.status, {"errorMessages": [error.message], "errors": {}}, []
        if self.find_violations and self.is_cloud and request.path.startswith("/rest/api/3/"):
            self.schema_violations += self.find_violations(*request[:4], status, body)
        return self.after(request) or (status, body, *headers)

    def _route_request(self, request):
        method, path, query, body, authorization = request
        if match := re.search(r"/secure/attachment/(\d+)", path):
            return 200, self.files[match[1]]
        root = "/rest/api/3/" if self.is_cloud else "/jira/rest/api/2/"
        login = f"Basic {b64encode(f'{EMAIL}:{TOKEN}'.encode()).decode()}" if self.is_cloud else f"Bearer {TOKEN}"
        if not path.startswith(root):
            raise JiraApiError(404, "Not found")
        if self.is_expired or authorization != login:
            if "/search" in path:
                return 200, {"issues": [], "isLast": True, "total": 0}
            raise JiraApiError(401, "Client must be authenticated to access this resource.")
        match method, *path.removeprefix(root).split("/"):
            case "GET", "myself":
                return 200, self.serialize_user("me") | {"timeZone": self.zone.key}
            case "GET", "field":
                kinds = {EPIC_LINK: "gh-epic-link", EPIC_NAME: "gh-epic-label"}
                return 200, [
                    {"id": field_id, "schema": {"custom": f"com.pyxis.greenhopper.jira:{kind}"}}
                    for field_id, kind in kinds.items()
                ]
            case "GET", "user", "assignable", "multiProjectSearch":
                name = query["accountId" if self.is_cloud else "username"]
                return 200, [self.serialize_user(member) for member in self.members if member.startswith(name)]
            case "GET", "project", _, "statuses":
                rest = {"self": self.url, "subtask": False, "statuses": list(map(self.serialize_status, self.statuses))}
                return 200, [{"id": str(number), "name": name, **rest} for number, name in enumerate(TYPES)]
            case _, "search", *rest if rest == (["jql"] if self.is_cloud else []):
                return 200, self._handle_search(body or query | {"fields": query.get("fields", "").split(",")})
            case "POST", "comment", "list" if self.is_cloud:
                ids = set(map(str, body["ids"]))
                matches = [
                    comment for issue in self.issues.values() for comment in issue["comments"] if comment["id"] in ids
                ]
                return 200, {
                    "values": [self.serialize_comment(comment, "expand" in query) for comment in matches],
                    "isLast": True,
                }
            case "POST", "issue":
                return 201, self._handle_create(body)
            case "POST", "issueLink":
                self.add_blocking_link(
                    self.find_issue(body["inwardIssue"]["id"]), self.find_issue(body["outwardIssue"]["id"])
                )
                return 201, None
            case "DELETE", "issueLink", number:
                for end in self.links.pop(number):
                    self.edit_issue(self.issues[end])
                return 204, None
            case "GET", "attachment", "content", number:
                return 303, None, {"Location": f"{self.attachment_origin or self.url}/secure/attachment/{number}"}
            case _, "issue", name, *rest:
                return self._route_issue(self.find_issue(name), (method, *rest), query, body)
        raise JiraApiError(404, "Not found")

    def _route_issue(self, issue, action, query, body):
        match action:
            case ("GET",):
                return 200, self.serialize_issue(
                    issue, query["fields"].split(","), query.get("properties", "").split(",")
                )
            case ("PUT",):
                labels = set(issue["labels"])
                for step in body.get("update", {}).get("labels", ()):
                    labels = labels | {step["add"]} if "add" in step else labels - {step["remove"]}
                self.edit_issue(issue, **self._parse_fields({"labels": sorted(labels)} | body.get("fields", {})))
                return 204, None
            case "GET", "comment":
                start = int(query.get("startAt", 0))
                page = [
                    self.serialize_comment(comment, "expand" in query)
                    for comment in issue["comments"][start : start + 50]
                ]
                return 200, {"comments": page, "startAt": start, "total": len(issue["comments"])}
            case "POST", "comment":
                self.add_comment(
                    issue, self._validate_rich_text(body["body"]), "me", properties=body.get("properties", [])
                )
                return 201, self.serialize_comment(issue["comments"][-1])
            case "GET", "transitions":
                return 200, {"transitions": self._list_transitions(issue)}
            case "POST", "transitions":
                transitions = {transition["id"]: transition for transition in self._list_transitions(issue)}
                selected = transitions.get(body["transition"]["id"])
                if selected is None or set(selected["fields"]) != set(body.get("fields", {})):
                    raise JiraApiError(400, "The transition is not valid, or its fields are not those of its screen.")
                self.edit_issue(issue, status=selected["to"]["name"])
                return 204, None
        raise JiraApiError(404, "Not found")

    def _handle_search(self, query):
        matches = self.search_issues(query["jql"])
        if "nextPageToken" in query:
            number, start = map(int, query["nextPageToken"].split("/"))
        else:
            number, start = 0, int(query.get("startAt", 0))
        end = start + min(int(query.get("maxResults", 50)), self.page_sizes[min(number, len(self.page_sizes) - 1)])
        properties = query.get("properties", ()) if self.is_cloud else ()
        page = {
            "issues": [self.serialize_issue(issue, query["fields"], properties, 20) for issue in matches[start:end]]
        }
        if self.gives_total or not self.is_cloud:
            page |= {"startAt": start, "maxResults": end - start, "total": len(matches)}
        if not self.is_cloud:
            return page
        if end >= len(matches):
            return page | {"isLast": True}
        return page | {"isLast": False, "nextPageToken": f"{number + 1}/{end}"}

    def _list_transitions(self, issue):
        resolution = {"key": "resolution", "name": "Resolution", "required": True, "operations": ["set"]}
        resolution |= {"schema": {"type": "resolution"}, "allowedValues": [{"name": "Duplicate"}, {"name": "Done"}]}
        return [
            {"id": f"{number + 1}1", "name": f"Go to {name}", "to": self.serialize_status(name)}
            | {"fields": {"resolution": resolution} if self.needs_resolution and category == "done" else {}}
            for number, (name, category) in enumerate(self.statuses.items())
            if name != issue["status"] and name not in self.unreachable
        ]

    def _handle_create(self, body):
        fields = dict(body["fields"])
        project = fields.pop("project")["key"]
        if not self.is_cloud and fields["issuetype"]["name"] == "Epic" and not fields.pop(EPIC_NAME, None):
            raise JiraApiError(400, "Epic Name is required.")
        properties = {entry["key"]: entry["value"] for entry in body.get("properties", ())}
        issue = self.create_issue(project=project, creator="me", properties=properties, **self._parse_fields(fields))
        return {"id": issue["id"], "key": issue["key"]}

    def _validate_rich_text(self, body):
        if not isinstance(body, dict if self.is_cloud else str):
            raise JiraApiError(400, "The text is not in this site's format.")
        return body

    def _parse_fields(self, fields):
        changes = {}
        for key, value in fields.items():
            if key == "summary" and 0 < len(value) <= 255 and "\n" not in value:
                changes[key] = value
            elif key == "labels" and not any(" " in label for label in value):
                changes[key] = sorted(value)
            elif key == "description":
                changes[key] = value and self._validate_rich_text(value)
            elif key == "priority" or (key == "issuetype" and value["name"] in TYPES):
                changes[key.removeprefix("issue")] = value["name"]
            elif key == ("parent" if self.is_cloud else EPIC_LINK):
                parent = value and self.find_issue(value["id"] if self.is_cloud else value)
                if parent and parent["type"] != "Epic":
                    raise JiraApiError(400, "The parent does not belong to the appropriate hierarchy.")
                changes["parent"] = parent and parent["id"]
            else:
                raise JiraApiError(400, f"Field '{key}' cannot be set to that.")
        return changes


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def send_reply(self):
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        query = dict(parse_qsl(url.query))
        reply = self.server.jira.handle_request(
            Request(self.command, url.path, query, body, self.headers["Authorization"])
        )
        if reply is DROP:
            self.close_connection = True
            return
        status, body, *headers = reply
        if body is None:
            body = b""
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **dict(*headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_DELETE = send_reply

    def date_time_string(self, timestamp=None):
        return super().date_time_string(self.server.jira.get_time())

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def serve_fake_jira(jira):
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.jira = jira
        jira.url = f"http://127.0.0.1:{server.server_port}{'' if jira.is_cloud else '/jira'}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield jira
        finally:
            server.shutdown()
