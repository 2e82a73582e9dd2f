"""The pinned agent CLIs, each run with an isolated HOME, a dummy key and a scripted model.

Use `program` and `prepare_environment` when the product starts the CLI, and `run_turn` to start it directly. Each
`build_*_call` method returns the model step that makes this CLI perform that action.
"""

import json
import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from allbeads.process import run
from tests.agents.model import Call

_CACHE_DIRECTORY = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CLI_DIRECTORY = Path(os.environ.get("AB_AGENT_CLIS") or _CACHE_DIRECTORY / "allbeads-test-agents")
DUMMY_KEY = "dummy-key-for-a-scripted-model"


class CliResult(NamedTuple):
    """The result of `AgentCli.run_turn`. `events` holds the decoded lines of stdout."""

    exit_code: int
    events: list
    stderr: str


class AgentCli:
    """Base class of the pinned CLIs. Creating one skips the test if they are not installed."""

    name: str

    def __init__(self, home):
        installed_pins = CLI_DIRECTORY / "installed.txt"
        if (
            not installed_pins.exists()
            or installed_pins.read_text() != Path(__file__).with_name("pins.txt").read_text()
        ):
            pytest.skip("the pinned agent CLIs are not installed; run tests/agents/install.sh")
        self.home = Path(home)
        self.program = CLI_DIRECTORY / "node_modules" / ".bin" / self.name

    def run_turn(self, model, cwd, *flags, prompt="Do the task.", env=None, mcp_servers=None, timeout=120):
        """Run one unattended turn. `mcp_servers` maps each server's name to its argv."""
        # PATH holds only these programs, so that an agent CLI installed on the machine can never be started by name.
        bin_directory = self.home / "tools"
        bin_directory.mkdir(exist_ok=True)
        for name in ("node", "git", "sh", "bash", "env", "cat", "dirname", "grep", "tail"):
            if not (bin_directory / name).exists():
                (bin_directory / name).symlink_to(shutil.which(name))
        base_env = {"HOME": str(self.home), "TMPDIR": str(self.home), "PATH": str(bin_directory), "LANG": "C.UTF-8"}
        env = base_env | self.prepare_environment(model, mcp_servers or {}) | (env or {})
        argv = [str(self.program), *self.build_arguments(mcp_servers or {}), *flags]
        result = run(argv, env=env, cwd=str(cwd), timeout=timeout, stdin=prompt.encode())
        return CliResult(result.code, list(map(json.loads, result.out.splitlines())), result.err.decode())


class ClaudeCli(AgentCli):
    name = "claude"

    def prepare_environment(self, model, mcp_servers=None):
        """Write any config that the CLI needs into HOME, and return the variables that point it at `model`."""
        return {
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
        }

    def build_arguments(self, mcp_servers):
        servers = {name: {"command": str(argv[0]), "args": argv[1:]} for name, argv in mcp_servers.items()}
        return [
            *("-p", "--output-format=stream-json", "--verbose", "--permission-mode=acceptEdits"),
            "--allowedTools=" + ",".join(["Bash", *(f"mcp__{name}" for name in mcp_servers)]),
            *(f"--mcp-config={json.dumps({'mcpServers': servers})}", "--strict-mcp-config"),
        ]

    def build_write_call(self, path, line):
        return Call("Write", {"file_path": str(path), "content": line + "\n"})

    def build_shell_call(self, command):
        return Call("Bash", {"command": command})

    def build_mcp_call(self, server, tool, /, **arguments):
        return Call(f"mcp__{server}__{tool}", arguments)


class CodexCli(AgentCli):
    name = "codex"

    def prepare_environment(self, model, mcp_servers=None):
        lines = [
            'model_provider = "scripted"',
            "check_for_update_on_startup = false",
            "analytics.enabled = false",
            "features = { plugins = false, apps = false, unbounded_connection_retries = false }",
            "[model_providers.scripted]",
            'name = "scripted"',
            f'base_url = "{model.url}/v1"',
            'wire_api = "responses"',
            'env_key = "SCRIPTED_API_KEY"',
            "request_max_retries = 0",
            "stream_max_retries = 0",
        ]
        for name, argv in (mcp_servers or {}).items():
            lines += [f"[mcp_servers.{name}]", f"command = {json.dumps(str(argv[0]))}"]
            lines += [f"args = {json.dumps(argv[1:])}", "required = true", "startup_timeout_sec = 60"]
        (self.home / ".codex").mkdir(exist_ok=True)
        (self.home / ".codex" / "config.toml").write_text("\n".join(lines) + "\n")
        return {"SCRIPTED_API_KEY": DUMMY_KEY}

    def build_arguments(self, mcp_servers):
        unattended_flags = ("--dangerously-bypass-approvals-and-sandbox", "--dangerously-bypass-hook-trust", "--trust")
        return ["exec", "--json", *unattended_flags]

    def build_write_call(self, path, line):
        return Call("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch\n")

    def build_shell_call(self, command):
        return Call("exec_command", {"cmd": command, "login": False, "yield_time_ms": 30_000})

    def build_mcp_call(self, server, tool, /, **arguments):
        return Call(tool, arguments, f"mcp__{server}")


class OpencodeCli(AgentCli):
    name = "opencode"

    def prepare_environment(self, model, mcp_servers=None):
        config = {
            "model": "anthropic/claude-sonnet-4-5",
            "provider": {"anthropic": {"options": {"baseURL": f"{model.url}/v1", "apiKey": DUMMY_KEY}}},
            "mcp": {
                name: {"type": "local", "command": list(map(str, argv))} for name, argv in (mcp_servers or {}).items()
            },
        }
        disabled_features = ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        return {
            "OPENCODE_CONFIG_CONTENT": json.dumps(config),
            **{f"OPENCODE_DISABLE_{name}": "1" for name in disabled_features},
            "npm_config_offline": "true",
            "npm_config_fetch_retries": "0",
        }

    def build_arguments(self, mcp_servers):
        return ["run", "--format=json", "--auto", "--title=scripted"]

    def build_write_call(self, path, line):
        return Call("write", {"filePath": str(path), "content": line + "\n"})

    def build_shell_call(self, command):
        return Call("bash", {"command": command, "description": "Run a command"})

    def build_mcp_call(self, server, tool, /, **arguments):
        return Call(f"{server}_{tool}", arguments)
