"""Extracts and validates the JSON report at the end of an agent's last message."""

import json
from contextlib import suppress
from typing import cast

from allbeads.model import JsonValue
from allbeads.protocols.agents import Outcome, Role
from allbeads.records import AgentReport

_STATUSES = ("success", "needs-fix", "human-action-required")
_MAX_REPORT_LENGTH = 1 << 20
_MAX_PARSE_ATTEMPTS = 50


def parse_trailing_object(text: str) -> dict[str, JsonValue] | None:
    """Return the JSON object that starts a line and ends `text`, or None.

    The object may span several lines, and may be inside a Markdown code fence.
    """
    lines = text[-_MAX_REPORT_LENGTH:].rstrip("` \t\r\n").split("\n")
    start_indexes = [index for index, line in enumerate(lines) if line.lstrip("` \t").startswith("{")]
    # An indented brace usually opens a nested object, so unindented lines are tried first, from the last one back.
    start_indexes.sort(key=lambda index: (lines[index][0].isspace(), -index))
    for index in start_indexes[:_MAX_PARSE_ATTEMPTS]:
        with suppress(ValueError, RecursionError):
            value = json.loads("\n".join(lines[index:]).lstrip("` \t"), parse_constant=lambda _: None)
            # A JSON escape can produce a lone surrogate, which cannot be written as UTF-8.
            sanitized: dict[str, JsonValue] = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
            return sanitized
    return None


def parse_agent_report(text: str, role: Role) -> Outcome:
    """Return an outcome with the report that ends `text`, or with the failure `no-report` or `bad-report`."""
    report = parse_trailing_object(text)
    if report is None:
        if text.rpartition("\n")[2].lstrip().startswith("{"):
            detail = f"The agent's last line is not a JSON object of at most {_MAX_REPORT_LENGTH >> 20} MiB."
            return Outcome(None, "bad-report", detail)
        return Outcome(None, "no-report", "The agent did not end with a JSON report.")
    if role == "ask":
        if report.get("cannot_answer") and report.get("answer") is None:
            report["answer"] = ""
        if not isinstance(report.get("answer"), str):
            return Outcome(None, "bad-report", "The agent's report has no `answer`.")
        report = {"status": "success", "summary": report["answer"], **report}
    status = str(report.get("status")).strip().lower().replace("_", "-")
    if status not in _STATUSES:
        return Outcome(None, "bad-report", f"The report's `status` is not one of {', '.join(_STATUSES)}.")
    if not isinstance(report.get("summary"), str):
        return Outcome(None, "bad-report", "The agent's report has no `summary`.")
    return Outcome(cast("AgentReport", report | {"status": status}))
