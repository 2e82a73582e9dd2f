"""Pull requests for the fake, on a real bare repository. All traffic is checked against GitHub's OpenAPI schema."""

import json
import re
import subprocess
from functools import cache, partial
from itertools import count

import pytest
from jsonschema import Draft4Validator

from allbeads.files import compute_short_hash
from tests.github.fake_server import CACHE, FakeGitHub, FakeResponse, format_timestamp

OPENAPI_PATH = CACHE / "allbeads-test-github/openapi-24.0.0/api.github.com.json"
ROOT = "/repos/{owner}/{repo}"
METHODS = {"merge": "merge_commit", "squash": "squash_merge", "rebase": "rebase_merge"}
BLANKS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}


@cache
def load_openapi():
    if not OPENAPI_PATH.is_file():
        pytest.skip("GitHub's OpenAPI description is not installed: run tests/github/install-openapi.sh")

    def as_json_schema(node):
        if node.get("nullable") is True and isinstance(node.get("type"), str):
            node["type"] = [node["type"], "null"]
            node.get("enum", []).append(None)
        return node

    return json.loads(OPENAPI_PATH.read_text(), object_hook=as_json_schema)


def resolve_ref(node):
    if "$ref" not in node:
        return node
    kind, name = node["$ref"].split("/")[2:]
    return resolve_ref(load_openapi()["components"][kind][name])


def fill_required_fields(schema, value):
    """Add blank values for the required fields that `value` omits. A field that the schema lacks is an error."""
    schema = resolve_ref(schema)
    if isinstance(value, list):
        return [fill_required_fields(schema["items"], element) for element in value]
    if not isinstance(value, dict):
        return value
    fields = schema.get("properties", {})
    blanks = {name: build_blank_value(fields[name]) for name in schema.get("required", ()) if name not in value}
    return blanks | {name: fill_required_fields(fields[name], child) for name, child in value.items()}


def build_blank_value(schema):
    schema = resolve_ref(schema)
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        return build_blank_value(choices[0])
    kind = schema.get("type", "object")
    if isinstance(kind, list):
        return None
    if "enum" in schema:
        return schema["enum"][0]
    return fill_required_fields(schema, {}) if kind == "object" else BLANKS[kind]


class FakePulls(FakeGitHub):
    def __init__(self, repo, bare):
        super().__init__(repo)
        self.repo, self.bare = repo, bare
        self.pulls, self.checks, self.statuses, self.logs = [], [], [], {}
        self.reviews, self.line_comments, self.issue_comments = [], [], []
        self.methods = ["merge", "squash"]
        """The allowed merge methods. If there are none, every merge is rejected."""
        self.billed_request_count = 0
        """The number of requests that count against the rate limit."""
        self._entry_ids = count(1)
        for method, path, handler in (
            ("GET", "", lambda _: {f"allow_{rule}": name in self.methods for name, rule in METHODS.items()}),
            ("GET", "/pulls", self._handle_list),
            ("PUT", "/pulls/{pull_number}/merge", self._handle_merge),
            ("POST", "/pulls", self._handle_create_pull),
            (
                "GET",
                "/pulls/{pull_number}",
                lambda _, number: self._serialize_pull(self._find_pull(number), detailed=True),
            ),
            ("PATCH", "/pulls/{pull_number}", self._handle_update),
            ("GET", "/pulls/{pull_number}/reviews", lambda request, _: get_page(request, self.reviews)),
            ("GET", "/pulls/{pull_number}/comments", lambda request, _: get_page(request, self.line_comments)),
            ("GET", "/issues/{issue_number}/comments", lambda request, _: get_page(request, self.issue_comments)),
            (
                "GET",
                "/commits/{ref}/check-runs",
                lambda request, sha: {"check_runs": get_page(request, self.checks, sha)},
            ),
            ("GET", "/commits/{ref}/status", lambda request, sha: {"statuses": get_page(request, self.statuses, sha)}),
            ("GET", "/collaborators/{username}/permission", self._handle_permission),
            ("GET", "/actions/jobs/{job_id}/logs", self._handle_log),
        ):
            operation = load_openapi()["paths"][ROOT + path][method.lower()]
            pattern = f"/repos/{repo}" + re.sub(r"\{\w+\}", "([^/]+)", path)
            self.routes.append((method, pattern, partial(self._handle_validated, operation, handler)))
        self.routes.append(("GET", r"/logs/(\d+)", lambda _, job: FakeResponse(200, self.logs[int(job)].encode())))

    def tip(self, branch):
        argv = ["git", "--git-dir", self.bare, "rev-parse", "-q", "--verify", f"refs/heads/{branch}"]
        return subprocess.run(argv, capture_output=True, text=True, check=False).stdout.strip()

    # Actions of users and CI. Comments and checks apply to the latest pull request.

    def add_review(self, author, state, body="", lines=()):
        self.reviews.append(review := self._build_comment(author, body) | {"state": state})
        for path, line, text in lines:
            location = {"path": path, "line": line, "pull_request_review_id": review["id"]}
            self.line_comments.append(self._build_comment(author, text) | location)

    def add_pull_comment(self, author, body):
        self.issue_comments.append(self._build_comment(author, body))

    def add_check_run(self, name, conclusion, summary=None, log=None):
        check = {"id": next(self._entry_ids), "name": name, "conclusion": conclusion, "output": {"summary": summary}}
        self.logs[check["id"]] = log
        self.checks.append((self._get_head_commit(), check | {"app": {"slug": "github-actions" if log else "other"}}))

    def add_commit_status(self, name, state, text):
        self.statuses.append((self._get_head_commit(), {"context": name, "state": state, "description": text}))

    def close_pull(self, merged_as=None):
        self.pulls[-1].update(state="closed", sha=self._get_head_commit(), merged_as=merged_as)

    def _get_head_commit(self):
        return self.pulls[-1].get("sha") or self.tip(self.pulls[-1]["head"])

    def _build_comment(self, author, body):
        user = author and {"login": author, "type": "Bot" if author.endswith("[bot]") else "User"}
        association = self.build_author_fields(author)["authorAssociation"]
        return {"id": next(self._entry_ids), "user": user, "body": body, "author_association": association}

    # REST.

    def _handle_validated(self, operation, handler, request, *groups):
        parameter_names = {resolve_ref(parameter)["name"] for parameter in operation.get("parameters", ())}
        self.schema_violations += [f"unknown parameter {name}" for name in request.query if name not in parameter_names]
        if request.json is not None:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            self.schema_violations += [
                f"unknown field {name}" for name in request.json if name not in schema["properties"]
            ]
            self._validate_json(schema, request.json)
        reply = handler(request, *groups)
        reply = reply if isinstance(reply, FakeResponse) else FakeResponse(200, reply)
        content = resolve_ref(operation["responses"][str(reply.status)]).get("content")
        if content:
            reply = reply._replace(body=fill_required_fields(content["application/json"]["schema"], reply.body))
            self._validate_json(content["application/json"]["schema"], reply.body)
        tag = f'"{compute_short_hash(json.dumps(reply.body))}"'
        if request.headers.get("If-None-Match") == tag:
            return FakeResponse(304)
        self.billed_request_count += 1
        return reply._replace(headers={"ETag": tag} | (reply.headers or {}))

    def _validate_json(self, schema, value):
        validator = Draft4Validator(schema | {"components": load_openapi()["components"]})
        self.schema_violations += [error.message for error in validator.iter_errors(value)]

    def _find_pull(self, number):
        return next(pull for pull in self.pulls if pull["number"] == int(number))

    def _serialize_pull(self, pull, detailed=False):
        merge = pull.get("merged_as")
        return {
            **{key: pull[key] for key in ("number", "title", "body", "state")},
            **({"merged": bool(merge)} if detailed else {}),
            "html_url": f"{self.url}/{self.repo}/pull/{pull['number']}",
            "head": {"ref": pull["head"], "sha": pull.get("sha") or self.tip(pull["head"])},
            "base": {"ref": pull["base"]},
            "merged_at": merge and format_timestamp(0),
            "merge_commit_sha": merge or "e" * 40,  # before the merge, a test merge commit
        }

    def _handle_list(self, request):
        head, state = request.query["head"], request.query.get("state", "open")
        rows = [pull for pull in self.pulls if pull["label"] == head and state in ("all", pull["state"])]
        return [self._serialize_pull(pull) for pull in reversed(rows)]

    def _handle_create_pull(self, request):
        payload = request.json
        branch = payload["head"].rpartition(":")[2]
        is_duplicate = any(pull["head"] == branch and pull["state"] == "open" for pull in self.pulls)
        if is_duplicate or not self.tip(branch) or len(payload["title"]) > 256 or len(payload["body"]) > 65536:
            text = "A pull request already exists" if is_duplicate else "Invalid"
            return FakeResponse(422, {"message": "Validation Failed", "errors": [{"code": "custom", "message": text}]})
        pull = payload | {
            "number": self.allocate_number(self.repo),
            "state": "open",
            "head": branch,
            "label": payload["head"],
        }
        self.pulls.append(pull)
        return FakeResponse(201, self._serialize_pull(pull, detailed=True))

    def _handle_update(self, request, number):
        self._find_pull(number).update(request.json)
        return self._serialize_pull(self._find_pull(number), detailed=True)

    def _handle_merge(self, request, number):
        pull, method = self._find_pull(number), request.json.get("merge_method", "merge")
        base, head = self.tip(pull["base"]), self.tip(pull["head"])
        if request.json.get("sha", head) != head:
            return FakeResponse(409, {"message": "Head branch was modified. Review and try the merge again."})
        if method not in self.methods or pull["state"] != "open":
            return FakeResponse(405, {"message": "Pull Request is not mergeable"})

        def run_git(*arguments):
            identity = ["-c", "user.name=GitHub", "-c", "user.email=no@example.com"]
            argv = ["git", *identity, "--git-dir", self.bare, *arguments]
            return subprocess.run(argv, capture_output=True, text=True, check=True).stdout.strip()

        parents = ["-p", base, "-p", head] if method == "merge" else ["-p", base]
        merged = run_git(
            "commit-tree", run_git("merge-tree", "--write-tree", base, head), *parents, "-m", pull["title"]
        )
        run_git("update-ref", f"refs/heads/{pull['base']}", merged)
        pull.update(state="closed", sha=head, merged_as=merged)
        return {"sha": merged, "merged": True, "message": "Pull Request successfully merged"}

    def _handle_permission(self, _, login):
        if login not in self.permissions:
            return FakeResponse(404, {"message": "Not Found"})
        role = self.permissions[login].lower()
        return {"permission": {"triage": "read", "maintain": "write"}.get(role, role), "role_name": role}

    def _handle_log(self, _, job):
        return FakeResponse(302, None, {"Location": f"{self.url}/logs/{job}"})


def get_page(request, rows, commit=None):
    rows = [row for sha, row in rows if sha == commit] if commit else rows
    size, number = int(request.query.get("per_page", 30)), int(request.query.get("page", 1))
    return rows[size * (number - 1) : size * number]
