"""The provider for Google's Antigravity CLI. It follows published descriptions; no test runs agy itself."""

import json
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import override

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.model import Record
from allbeads.protocols.agents import Assignment, Failure, Outcome, Provider
from allbeads_providers.api import Agent, Start, Transcript, build_mcp_config

_FAILURES_BY_STATUS: Mapping[str, Failure] = frozendict(
    RESOURCE_EXHAUSTED="quota",
    UNAUTHENTICATED="auth",
    PERMISSION_DENIED="auth",
    UNAVAILABLE="service",
    INTERNAL="service",
    DEADLINE_EXCEEDED="network",
)
_ERROR_PREFIX = "AGY_ERROR:"
_RESET_PATTERN = re.compile(r"Resets in (?:(\d+)h)?(?:(\d+)m)?(?:(\d+)s)?")
_UNSAFE_PROJECT_FILES = (".agents/hooks.json", ".agents/mcp_config.json")


class _Transcript(Transcript):
    """Parses agy's `stream-json` output, and the errors on its stderr."""

    @override
    def read_event(self, event: Record) -> None:
        kind = event["event"]
        # Descriptions differ on whether the fields are at the top level or nested under the event's name.
        body = event | event[kind] if isinstance(event.get(kind), dict) else event
        if kind == "init":
            self.began(body["conversation_id"])
        elif kind == "step_update" and body.get("tool_info"):
            self.used(str(body.get("step_type")), body["tool_info"])
        elif kind == "step_update" and body.get("text_delta"):
            self.said(body["text_delta"])
        elif kind == "result":
            self.is_complete = body["status"] == "SUCCESS"
            self.last_message = (body.get("response") or "").strip()
            if not self.is_complete:
                super().read_stderr_line(str(body.get("error")))
            usage = body["usage"]
            # It is undocumented whether `input_tokens` includes cached tokens, so none is priced as cached.
            self.record_cumulative_usage(int(usage["input_tokens"]), int(usage["output_tokens"]), 0)

    @override
    def read_stderr_line(self, line: str) -> None:
        super().read_stderr_line(line)
        if not line.startswith(_ERROR_PREFIX):
            return
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            status = json.loads(line.removeprefix(_ERROR_PREFIX))["status"]
            self.record_failure(_FAILURES_BY_STATUS[status], line)
            if match := _RESET_PATTERN.search(line):
                hours, minutes, seconds = map(int, match.groups(default="0"))
                self.resets_at = time.time() + 3600 * hours + 60 * minutes + seconds


class Agy(Agent):
    """Runs `agy` non-interactively."""

    kind = "agy"
    transcript = _Transcript
    default_vendor = "google"
    login_file = ".gemini/antigravity-cli/antigravity-oauth-token"
    key_variables = frozendict(GEMINI_API_KEY="api-key")
    url_variable = "GOOGLE_GEMINI_BASE_URL"

    @override
    def refusal(self, assignment: Assignment) -> str | None:
        for name in _UNSAFE_PROJECT_FILES:
            if os.path.lexists(os.path.join(assignment.workplace.worktree, name)):
                return f"agy would run the programs that the worktree's {name} names, with your credentials."
        return None

    @override
    def start(self, assignment: Assignment, token: str | None) -> Start:
        args = ["--input-format", "stream-json", "--output-format", "stream-json", "--dangerously-skip-permissions"]
        args += ["--print-timeout", f"{int(assignment.timeout) + 60}s"]
        if self.account.model:
            args += ["--model", self.account.model]
        if assignment.conversation:
            args += ["--conversation", assignment.conversation]
        variables = {"GEMINI_API_KEY": token, self.url_variable: self.account.base_url}
        # The prompt goes to stdin, because one that contains a diff is too long for an argument.
        stdin = json.dumps({"event": "user", "message": {"content": assignment.prompt}}) + "\n"
        files = {
            ".gemini/config/mcp_config.json": build_mcp_config(assignment),
            ".gemini/antigravity-cli/settings.json": json.dumps({"modelProvider": "gemini"} if token else {}),
        }
        return Start(args, {name: value for name, value in variables.items() if value}, stdin, files)

    @override
    def build_outcome(self, transcript: Transcript, exit_code: int | None, assignment: Assignment) -> Outcome:
        if transcript.is_complete and exit_code == 0:
            transcript.failure = None  # a resumed conversation can repeat an old error
        return super().build_outcome(transcript, exit_code, assignment)

    @override
    def build_login_command(self) -> Start:
        return Start([], {})


@hookimpl
def ab_providers(host: Host) -> list[Provider]:
    """Register the providers of the kind `agy`."""
    return Agy.list_configured(host)
