"""The provider for OpenAI's Codex CLI."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime
from typing import override

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.model import Record
from allbeads.protocols.agents import Assignment, Failure, Provider
from allbeads_providers.api import (
    MCP_SERVER,
    Agent,
    SessionLogReader,
    Start,
    Transcript,
    failure_of_status,
    get_token_counts,
)

# `turn.failed` has no error code, only a message. The patterns match its start, which Codex itself writes.
_STATUS_PATTERN = re.compile(r"(?:unexpected status|exceeded retry limit, last status:) (\d{3})")
_FAILURE_PATTERNS: Mapping[Failure, str] = frozendict(
    {
        "quota": r"You.ve hit your usage limit|Quota exceeded",
        "auth": r"Missing environment variable|Your access token could not be refreshed",
        "service": r"We.re currently experiencing high demand|Selected model is at capacity",
        "network": r"Connection failed|stream disconnected|request timed out",
    }
)
_RESET_PATTERN = re.compile(r"[Tt]ry again at (?:(?P<day>\w{3} \d+)\w\w, (?P<year>\d{4}) )?(?P<time>\d+:\d\d [AP]M)")
_TOOL_INPUT_KEYS = frozendict(
    command_execution="command", file_change="changes", mcp_tool_call="tool", web_search="query"
)
"""For each type of item that is a tool call, the key that holds its input."""
_USAGE_KEYS = ("input_tokens", "output_tokens", "cached_input_tokens")
_TOKEN_VARIABLE = "AB_CODEX_KEY"
_DEFAULT_BASE_URL = "https://api.openai.com/v1"


class _Transcript(Transcript):
    """Parses the output of `codex exec --json`."""

    poll_interval = 0.1
    _rollout_log: SessionLogReader | None = None

    @override
    def poll_session_files(self) -> None:
        # stdout has token counts only at the end of a turn, but the rollout log has them after each call.
        if not self.conversation:
            return
        if self._rollout_log is None:
            pattern = f".codex/sessions/*/*/*/rollout-*-{self.conversation}.jsonl"
            self._rollout_log = SessionLogReader(self.home, pattern)
        totals = None
        for record in self._rollout_log.read_new_records(b"turn_context", b"token_count"):
            match record:
                case {"type": "turn_context", "payload": {"model": str(model)}}:
                    self.model = model
                case {"payload": {"type": "token_count", "info": {"total_token_usage": usage}}}:
                    totals = get_token_counts(usage, *_USAGE_KEYS)
        if totals:
            self.record_cumulative_usage(*totals)

    @override
    def read_event(self, event: Record) -> None:
        match event:
            case {"type": "thread.started"}:
                self.began(event["thread_id"])
            case {"type": "item.started", "item": {"type": item_type} as item} if item_type in _TOOL_INPUT_KEYS:
                self.poll_session_files()
                # Codex logs the usage of the call that requested a tool only after the tool has finished.
                self.used(item_type, item.get(_TOOL_INPUT_KEYS[item_type]), item.get("id"), uncounted=True)
            case {"type": "item.completed", "item": {"type": item_type} as item} if item_type in _TOOL_INPUT_KEYS:
                output = item.get("aggregated_output") or item.get("error") or item.get("result") or ""
                failed = bool(item.get("exit_code")) or item.get("status") == "failed"
                self.returned(item["id"], str(output), failed=failed)
            case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
                self.said(text)
            case {"type": "error", "message": message}:
                self.emit_error(message)  # a warning or a retry, which does not end the turn
            case {"type": "turn.completed"}:
                self.is_complete = True
                self.poll_session_files()
                self.record_cumulative_usage(*get_token_counts(event["usage"], *_USAGE_KEYS))
            case {"type": "turn.failed", "error": {"message": message}}:
                self.give_up(_classify_failure(message), message)
                self.resets_at = _parse_reset_time(message)


def _classify_failure(message: str) -> Failure:
    if match := _STATUS_PATTERN.match(message):
        return failure_of_status(int(match[1]))
    for failure, pattern in _FAILURE_PATTERNS.items():
        if re.match(pattern, message):
            return failure
    return "crash"


def _parse_reset_time(message: str) -> float | None:
    """Codex prints local time without seconds, so a minute is added. It omits the date if that is today."""
    if match := _RESET_PATTERN.search(message):
        day = f"{match['day']} {match['year']}" if match["day"] else date.today().strftime("%b %d %Y")
        with suppress(ValueError):
            return datetime.strptime(f"{day} {match['time']}", "%b %d %Y %I:%M %p").timestamp() + 60
    return None


class Codex(Agent):
    """Runs `codex exec`."""

    kind = "codex"
    transcript = _Transcript
    default_vendor = "openai"
    strong_by_default = True
    login_file = ".codex/auth.json"
    key_variables = frozendict(CODEX_API_KEY="api-key", OPENAI_API_KEY="api-key")
    url_variable = "OPENAI_BASE_URL"

    @override
    def start(self, assignment: Assignment, token: str | None) -> Start:
        args = ["exec", "resume"] if assignment.conversation else ["exec"]
        args += ["--json", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"]
        # Without the user config no project is trusted, so the worktree's `.codex` directory is not read.
        args.append("--ignore-user-config")
        for key, value in self._build_config(assignment, token).items():
            args.append(f"--config={key}={json.dumps(value, ensure_ascii=False)}")
        if self.account.model:
            args.append(f"--model={self.account.model}")
        if assignment.conversation:
            args.append(assignment.conversation)
        args.append("-")  # read the prompt from stdin
        return Start(args, {_TOKEN_VARIABLE: token} if token else {}, assignment.prompt)

    @override
    def build_login_command(self) -> Start:
        return Start(["login", '--config=cli_auth_credentials_store="file"'], {})

    def _build_config(self, assignment: Assignment, token: str | None) -> dict[str, object]:
        """Return the values for `--config`, by dotted key."""
        config: dict[str, object] = {
            "check_for_update_on_startup": False,
            "analytics.enabled": False,
            "features.plugins": False,
            "features.apps": False,
            "features.unbounded_connection_retries": False,
            "cli_auth_credentials_store": "file",
        }
        if token or self.account.base_url:
            model_provider = {
                "name": "allbeads",
                "base_url": self.account.base_url or _DEFAULT_BASE_URL,
                "wire_api": "responses",
                "request_max_retries": self.account.retries,
                "stream_max_retries": 0,
            }
            model_provider |= {"env_key": _TOKEN_VARIABLE} if token else {"requires_openai_auth": True}
            config["model_provider"] = "allbeads"
            config |= {f"model_providers.allbeads.{key}": value for key, value in model_provider.items()}
        if assignment.mcp:
            server_env = assignment.workplace.launch(assignment.mcp).env
            mcp_server = {
                "command": assignment.mcp[0],
                "args": assignment.mcp[1:],
                "startup_timeout_sec": 60,
                "required": True,
                # Codex passes a server only the variables that are listed.
                "env_vars": [name for name in server_env if name.startswith("AB_")],
            }
            config |= {f"mcp_servers.{MCP_SERVER}.{key}": value for key, value in mcp_server.items()}
        return config


@hookimpl
def ab_providers(host: Host) -> list[Provider]:
    """Register the providers of the kind `codex`."""
    return Codex.list_configured(host)
