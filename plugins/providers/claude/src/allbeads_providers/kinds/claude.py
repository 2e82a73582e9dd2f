"""The provider for Claude Code."""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple, override

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.model import Record
from allbeads.protocols.agents import Assignment, Failure, Provider, Usage
from allbeads_providers.api import (
    Agent,
    SessionLogReader,
    Start,
    Transcript,
    build_mcp_config,
    failure_of_status,
    get_token_counts,
)

_FAILURES_BY_ERROR: Mapping[str, Failure] = frozendict(
    authentication_failed="auth", billing_error="quota", rate_limit="rate-limit"
)
_USAGE_KEYS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class _InputTokens(NamedTuple):
    """The input of the current model call. It is reported at the start of a message, and the output at its end."""

    total: int = 0
    cache_read: int | None = None
    cache_write: int | None = None


class _Transcript(Transcript):
    """Parses Claude Code's `stream-json` output."""

    poll_interval = 0.1
    _subagent_logs: SessionLogReader | None = None
    _error_code = ""
    _is_quota_exhausted = False
    _input_tokens = _InputTokens()

    @cached_property
    def _subagent_counts(self) -> dict[str, list[int]]:
        """The token counts recorded so far, by message id. A message has a log line for each of its blocks."""
        return {}

    @override
    def poll_session_files(self) -> None:
        # The usage of a subagent's calls is missing from stdout, and appears only in the subagent's log.
        if self._subagent_logs is None:
            return
        for record in self._subagent_logs.read_new_records(b'"usage"'):
            match record:
                case {"type": "assistant", "message": {"id": str(message_id), "model": str(model), "usage": usage}}:
                    self._record_subagent_usage(message_id, model, get_token_counts(usage, *_USAGE_KEYS))

    @override
    def read_event(self, event: Record) -> None:
        match event:
            case {"type": "system", "subtype": "init"}:
                self.began(event["session_id"])
                pattern = f".claude/projects/*/{self.conversation}/subagents/*.jsonl"
                self._subagent_logs = SessionLogReader(self.home, pattern)
                self._subagent_logs.skip_to_end()
            case {"type": "system", "subtype": "api_retry"}:
                self._handle_retry(event)
            case {"type": "rate_limit_event", "rate_limit_info": limit}:
                self._is_quota_exhausted = limit["status"] == "rejected" and not limit.get("isUsingOverage")
                self.resets_at = float(limit["resetsAt"]) if self._is_quota_exhausted else None
            case {"type": "stream_event", "event": {"type": "message_start", "message": {"usage": usage} as message}}:
                self._input_tokens = _InputTokens(
                    total=sum(count or 0 for key, count in usage.items() if key.endswith("input_tokens")),
                    cache_read=usage.get("cache_read_input_tokens"),
                    cache_write=usage.get("cache_creation_input_tokens"),
                )
                self.model = message.get("model")
            case {"type": "stream_event", "event": {"type": "message_delta", "usage": usage}}:
                tokens = self._input_tokens
                self.spent(Usage(tokens.total, int(usage["output_tokens"])), tokens.cache_read, tokens.cache_write)
            case {"type": "assistant", "error": str(error_code)}:
                self._error_code = error_code
            case {"type": "assistant", "message": {"content": blocks}}:
                for block in blocks:
                    if block["type"] == "text":
                        self.said(block["text"])
                    elif block["type"] == "tool_use":
                        self.used(block["name"], block["input"], block.get("id"))
            case {"type": "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    if block["type"] == "tool_result":
                        self._handle_tool_result(block)
            case {"type": "result"}:
                self.poll_session_files()
                self._subagent_logs = None  # the result's total includes whatever is logged later
                self._handle_result(event)

    def _record_subagent_usage(self, message_id: str, model: str, counts: list[int]) -> None:
        previous_counts = self._subagent_counts.get(message_id, [0] * len(counts))
        self._subagent_counts[message_id] = list(map(max, previous_counts, counts, strict=True))
        deltas = [max(0, count - previous) for count, previous in zip(counts, previous_counts, strict=True)]
        if any(deltas):
            uncached, output_tokens, cache_read, cache_write = deltas
            main_model = self.model
            self.model = model
            self.spent(Usage(uncached + cache_read + cache_write, output_tokens), cache_read, cache_write)
            self.model = main_model

    def _handle_tool_result(self, block: Record) -> None:
        content = block.get("content") or ""
        text = content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
        self.returned(block["tool_use_id"], text, failed=bool(block.get("is_error")))

    def _handle_retry(self, event: Record) -> None:
        status = event.get("error_status")
        detail = f"The request failed: {event.get('error')}" + (f" (HTTP {status})." if status else ".")
        failure = failure_of_status(status)
        # A retry may refresh a login's token, but cannot fix an invalid configured token.
        if failure == "rate-limit" or (failure == "auth" and self.account.has_token):
            self.give_up("quota" if self._is_quota_exhausted else failure, detail)
        else:
            self.emit_error(detail)

    def _handle_result(self, result: Record) -> None:
        self.is_complete = not result["is_error"]
        if self.is_complete:
            self.last_message = (result.get("result") or "").strip()
        elif result.get("terminal_reason") == "api_error":
            failure = _FAILURES_BY_ERROR.get(self._error_code) or failure_of_status(result.get("api_error_status"))
            self.record_failure("quota" if self._is_quota_exhausted else failure, str(result.get("result")))
        else:
            self.record_failure("crash", " ".join(result.get("errors") or [str(result.get("subtype"))]))
        # This includes subagents and, unlike `total_cost_usd`, excludes the earlier turns of a resumed conversation.
        usages = result["model_usage_since_last_result"].values()
        input_keys = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
        total = Usage(
            input_tokens=sum(usage[key] for usage in usages for key in input_keys),
            output_tokens=sum(usage["outputTokens"] for usage in usages),
            usd=sum(usage["costUSD"] for usage in usages),
        )
        self.record_turn_usage(total)


class Claude(Agent):
    """Runs `claude` in print mode."""

    kind = "claude"
    transcript = _Transcript
    default_vendor = "anthropic"
    strong_by_default = True
    login_file = ".claude/.credentials.json"
    links_login = False  # Claude Code would replace the link when it refreshes the token
    key_variables = frozendict(ANTHROPIC_API_KEY="api-key", CLAUDE_CODE_OAUTH_TOKEN="subscription")
    url_variable = "ANTHROPIC_BASE_URL"

    @override
    def start(self, assignment: Assignment, token: str | None) -> Start:
        account = self.account
        args = ["-p", "--output-format=stream-json", "--verbose", "--include-partial-messages"]
        args += ["--dangerously-skip-permissions", "--strict-mcp-config"]
        args += [f"--mcp-config={build_mcp_config(assignment)}"]
        # A settings file could name another server or a hook, so none is loaded. --add-dir still loads CLAUDE.md.
        args += ["--setting-sources=", f"--add-dir={assignment.workplace.worktree}"]
        if account.model:
            args.append(f"--model={account.model}")
        if assignment.conversation:
            args.append(f"--resume={assignment.conversation}")
        env = {
            "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": str(account.retries),
            "IS_SANDBOX": "1",  # otherwise it refuses to run unattended as root
        }
        if token is None:
            env["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = os.path.dirname(self.get_login_path(account))
        elif account.token_kind == "subscription":
            env["CLAUDE_CODE_OAUTH_TOKEN"] = token
        else:
            env["ANTHROPIC_API_KEY"] = token
        if account.base_url:
            env[self.url_variable] = account.base_url
        return Start(args, env, assignment.prompt)

    @override
    def build_login_command(self) -> Start:
        return Start(["auth", "login"], {})


@hookimpl
def ab_providers(host: Host) -> list[Provider]:
    """Register the providers of the kind `claude`."""
    return Claude.list_configured(host)
