"""The provider for opencode."""

import json
import os
import re
import time
from typing import override

from allbeads.errors import AbError
from allbeads.files import read_file
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.model import Record
from allbeads.protocols.agents import Assignment, Provider, Usage
from allbeads_providers.api import MCP_SERVER, Agent, Start, Transcript, failure_of_status

# opencode retries for over a minute, or for as long as the server asks, and reports that only in its log.
_STREAM_ERROR_PATTERN = re.compile(r'timestamp=\S+ level=ERROR run=\S+ message="stream error" .*?error\.error=(.*)')
_MAX_BACKOFF_SECONDS = 60
_QUOTA_PATTERN = re.compile(r"Your credit balance is too low|You exceeded your current quota|Quota exceeded")
# opencode loads the plugins from these paths even if the project's config is disabled.
_PLUGIN_DIRECTORIES = (".opencode/plugin", ".opencode/plugins")
_CONFIG_FILES = ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc")
_PLUGIN_KEY_PATTERN = re.compile(rb'"plugins?"|\\u00[67]')  # a JSON escape could spell the key
_VENDORS_BY_MODEL_FAMILY = frozendict(claude="anthropic", gpt="openai", gemini="google")
_TOKEN_VARIABLE = "AB_OPENCODE_KEY"


class _Transcript(Transcript):
    """Parses the output of `opencode run --format=json`, and the log on its stderr."""

    _stream_error_count = 0
    """The number of failed requests since the last event."""

    @override
    def read_event(self, event: Record) -> None:
        self.began(event["sessionID"])
        self._stream_error_count = 0
        self.idle_timeout = self.default_idle_timeout
        match event:
            case {"type": "text", "part": part}:
                self.said(part["text"])
            case {"type": "tool_use", "part": part}:
                state = part["state"]  # a tool call is reported only after it has finished
                self.used(part["tool"], state.get("input"), part.get("callID"))
                failed = state["status"] == "error" or bool((state.get("metadata") or {}).get("exit"))
                self.returned(part["callID"], str(state.get("error") or state.get("output") or ""), failed=failed)
            case {"type": "step_finish", "part": {"tokens": tokens} as part}:
                self.is_complete = part["reason"] == "stop"
                usage = Usage(
                    input_tokens=tokens["input"] + sum(tokens["cache"].values()),
                    output_tokens=tokens["output"] + tokens["reasoning"],
                    usd=float(part["cost"]) or None,  # 0 can mean a free model or an unknown price
                )
                self.spent(usage, tokens["cache"].get("read"), tokens["cache"].get("write"))
            case {"type": "error", "error": error}:
                self._handle_error(error["name"], error.get("data") or {})

    @override
    def read_stderr_line(self, line: str) -> None:
        super().read_stderr_line(line)
        if match := _STREAM_ERROR_PATTERN.match(line):
            self._stream_error_count += 1
            self.idle_timeout = min(self.idle_timeout, _MAX_BACKOFF_SECONDS)
            self.emit_error(match[1])
            # Never stop at the first error: if it is not retryable, an event with its status follows.
            if self._stream_error_count > max(1, self.account.retries):
                self.give_up("service", match[1])

    @override
    def handle_idle_timeout(self) -> None:
        if self._stream_error_count:
            self.give_up("rate-limit", "The server rejected a request, and opencode is waiting to retry it.")
        super().handle_idle_timeout()

    def _handle_error(self, name: str, data: Record) -> None:
        message = str(data.get("message") or name)
        if name != "APIError":
            self.give_up("auth" if name == "ProviderAuthError" else "crash", message)
            return
        self.give_up("quota" if _QUOTA_PATTERN.match(message) else failure_of_status(data.get("statusCode")), message)
        self.resets_at = time.time() + int(data["responseHeaders"]["retry-after"])


class Opencode(Agent):
    """Runs `opencode run`. The account's `model` has the form SERVICE/MODEL, and determines the vendor."""

    kind = "opencode"
    transcript = _Transcript
    login_file = ".local/share/opencode/auth.json"

    @property
    @override
    def vendor(self) -> str:
        if self.account.vendor:
            return self.account.vendor.lower()
        service, _, model = (self.account.model or self.kind).lower().partition("/")
        for family, vendor in _VENDORS_BY_MODEL_FAMILY.items():
            if family in model:
                return vendor
        return service

    @override
    def find_account_problem(self) -> str | None:
        if problem := super().find_account_problem():
            return problem
        # Without a model, opencode falls back to a free hosted one, which the user has not allowed to see the code.
        if "/" not in (self.account.model or ""):
            return f'it has no model; set `providers.{self.name}.model`, such as "anthropic/claude-sonnet-4-5"'
        return None

    @override
    def refusal(self, assignment: Assignment) -> str | None:
        for name in (*_PLUGIN_DIRECTORIES, *_CONFIG_FILES):
            path = os.path.join(assignment.workplace.worktree, name)
            if os.path.lexists(path) and (name in _PLUGIN_DIRECTORIES or _may_declare_plugins(path)):
                return f"opencode would run the plugins in the worktree's {name}, with your credentials."
        return None

    @override
    def start(self, assignment: Assignment, token: str | None) -> Start:
        account = self.account
        env = {
            "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
            "OPENCODE_PURE": "1",
        }
        options = {}
        if token:
            options["apiKey"] = f"{{env:{_TOKEN_VARIABLE}}}"
            env[_TOKEN_VARIABLE] = token
            env["OPENCODE_DISABLE_DEFAULT_PLUGINS"] = "1"  # only subscription logins need them
        if account.base_url:
            options["baseURL"] = account.base_url
            env["OPENCODE_DISABLE_MODELS_FETCH"] = "1"
        service, _, model = (account.model or "").partition("/")
        config = {
            "model": account.model,
            "small_model": account.model,
            "enabled_providers": [service],
            "provider": {service: {"options": options, "models": {model: {}}}},
            "share": "disabled",
            "snapshot": False,
            "instructions": [os.path.join(assignment.workplace.worktree, "AGENTS.md")],
            "mcp": {MCP_SERVER: {"type": "local", "command": assignment.mcp}} if assignment.mcp else {},
        }
        env["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
        args = ["run", "--format=json", "--auto", f"--title={assignment.bead}", "--print-logs", "--log-level=ERROR"]
        if assignment.conversation:
            args.append(f"--session={assignment.conversation}")
        return Start(args, env, assignment.prompt)

    @override
    def build_login_command(self) -> Start:
        return Start(["auth", "login"], {})


def _may_declare_plugins(config_path: str) -> bool:
    try:
        return _PLUGIN_KEY_PATTERN.search(read_file(config_path)) is not None
    except OSError, AbError:
        return True


@hookimpl
def ab_providers(host: Host) -> list[Provider]:
    """Register the providers of the kind `opencode`."""
    return Opencode.list_configured(host)
