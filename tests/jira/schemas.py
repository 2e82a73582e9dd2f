"""Checks against Atlassian's OpenAPI description of JIRA Cloud, and against the ADF schema."""

import json
import os
import re
from functools import cache
from pathlib import Path

import pytest
from jsonschema import Draft4Validator

OPENAPI = Path(__file__).parents[3] / "shared" / "data" / "jira" / "jira-cloud-v3.json"
ADF = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "allbeads-test-adf" / "full.json"
# The shared copy of the description lacks this path. It is checked as the search that has the same reply.
EQUIVALENT_PATHS = {"/rest/api/3/user/assignable/multiProjectSearch": "/rest/api/3/user/search"}


def require_schemas():
    if not OPENAPI.exists():
        pytest.skip("JIRA's OpenAPI description is not beside this checkout")
    if not ADF.exists():
        pytest.skip("the ADF schema is missing: run tests/jira/install.sh")


@cache
def _load_json(path):
    return json.loads(path.read_text())


def find_adf_violations(document):
    return [f"ADF: {error.message[:300]}" for error in Draft4Validator(_load_json(ADF)).iter_errors(document)]


def _find_violations(part, value):
    schema = part.get("content", {}).get("application/json", {}).get("schema")
    if schema is None:
        return []
    validator = Draft4Validator({**schema, "components": _load_json(OPENAPI)["components"]})
    return [f"{error.json_path}: {error.message[:300]}" for error in validator.iter_errors(value)]


def exchange_faults(method, path, query, body, status, reply):
    paths = _load_json(OPENAPI)["paths"]
    template = next(
        (
            candidate
            for candidate in paths
            if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", candidate), EQUIVALENT_PATHS.get(path, path))
        ),
        None,
    )
    operation = paths.get(template, {}).get(method.lower())
    if operation is None:
        return [f"no such operation: {method} {path}"]
    parameter_names = {parameter["name"] for parameter in operation.get("parameters", ())}
    if path in EQUIVALENT_PATHS:
        parameter_names.add("projectKeys")
    violations = [f"{path} takes no `{name}`" for name in query if name not in parameter_names]
    if body is not None:
        violations += _find_violations(operation["requestBody"], body)
        fields = body.get("fields")
        description = fields.get("description") if isinstance(fields, dict) else None
        for document in filter(None, (body.get("body"), description)):
            violations += find_adf_violations(document)
    if str(status) not in operation["responses"]:
        violations.append(f"{method} {path} never answers {status}")
    elif status < 300 and reply is not None:
        violations += _find_violations(operation["responses"][str(status)], reply)
    return violations
