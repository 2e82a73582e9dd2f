"""The provider for any program that reads the prompt from stdin and prints a JSON report as its last line."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import override

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.model import JsonValue
from allbeads.protocols.agents import Assignment, Failure, Outcome, Provider, Usage
from allbeads_providers.api import (
    Agent,
    Start,
    Transcript,
    build_crash_outcome,
    parse_agent_report,
    parse_trailing_object,
)

_FAILURE_REASONS: tuple[Failure, ...] = ("quota", "rate-limit", "auth", "service", "network")
_USAGE_PREFIX = "AB_USAGE "
_MAX_AMOUNT = 1e15
_MAX_PROMPT_LENGTH = 300
_MAX_DETAIL_LENGTH = 500


class _Transcript(Transcript):
    """Treats each line of stdout as a message, apart from `AB_USAGE` lines."""

    tools_use_process_groups = False

    @override
    def handle_partial_line(self, line: bytearray) -> None:
        self.emit_event({"event": "prompt", "text": self.decoded(line)[-_MAX_PROMPT_LENGTH:]})

    @override
    def read_line(self, line: str) -> None:
        if not line.startswith(_USAGE_PREFIX):
            self.said(line)
            return
        fields = None
        with suppress(ValueError, RecursionError):
            fields = json.loads(line.removeprefix(_USAGE_PREFIX))
        if not isinstance(fields, dict):
            self.emit_error(f"This call's cost is unknown, as its line holds no JSON object: {line}")
            fields = {}
        self.spent(*_read_usage(self, fields))

    @override
    def read_stderr_line(self, line: str) -> None:
        super().read_stderr_line(line)
        self.emit_error(line)


class Command(Agent):
    """Runs the `argv` of a `[providers.NAME]` table."""

    kind = "command"
    requires_config = True
    transcript = _Transcript

    @override
    def start(self, assignment: Assignment, token: str | None) -> Start:
        account = self.account
        variables = {
            "AB_MCP": json.dumps(list(assignment.mcp)) if assignment.mcp else None,
            "AB_MODEL": account.model,
            "AB_BASE_URL": account.base_url,
            "AB_TOKEN": token,
            "AB_LOGIN_DIR": account.login_directory,
        }
        env = {name: value for name, value in variables.items() if value}
        return Start((account.argv or [])[1:], env, assignment.prompt)

    @override
    def build_outcome(self, transcript: Transcript, exit_code: int | None, assignment: Assignment) -> Outcome:
        if transcript.failure:
            return super().build_outcome(transcript, exit_code, assignment)
        report = parse_trailing_object(transcript.last_message) or {}
        if isinstance(usage := report.get("usage"), dict):
            transcript.record_turn_usage(*_read_usage(transcript, usage))
        if report.get("status") == "provider-failure":
            return _parse_failure_report(report)
        outcome = parse_agent_report(transcript.last_message, assignment.role)
        if exit_code and (outcome.report is None or outcome.report["status"] == "success"):
            return build_crash_outcome(transcript, exit_code)
        return outcome


def _parse_failure_report(report: Mapping[str, JsonValue]) -> Outcome:
    for reason in _FAILURE_REASONS:
        if report.get("reason") == reason:
            detail = str(report.get("summary") or "")[:_MAX_DETAIL_LENGTH]
            return Outcome(None, reason, detail, resets_at=_parse_amount(report.get("resets_at")))
    return Outcome(None, "bad-report", f"The report's `reason` is not one of {', '.join(_FAILURE_REASONS)}.")


def _read_usage(transcript: Transcript, fields: Mapping[str, JsonValue]) -> tuple[Usage, int | None, int | None]:
    """Return the arguments for `Transcript.spent`, and set `transcript.model` if `fields` names one."""

    def get_token_count(key: str) -> int | None:
        amount = _parse_amount(fields.get(key))
        return None if amount is None else int(amount)

    if isinstance(model := fields.get("model"), str):
        transcript.model = model
    usage = Usage(get_token_count("input_tokens"), get_token_count("output_tokens"), _parse_amount(fields.get("usd")))
    return usage, get_token_count("cached_tokens"), get_token_count("cache_write_tokens")


def _parse_amount(value: JsonValue) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < _MAX_AMOUNT:
        return value
    return None


@hookimpl
def ab_providers(host: Host) -> list[Provider]:
    """Register the providers of the kind `command`."""
    return Command.list_configured(host)
