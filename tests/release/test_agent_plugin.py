"""The agent plugin, installed in the pinned Claude Code and Codex, and its hook commands run directly."""

import json
import re
import shutil
import subprocess

import pytest

from allbeads.testing import bead
from allbeads_postmaster.guards.agent_settings import _build_hook_groups
from tests.agents.clis import ClaudeCli, CodexCli
from tests.agents.model import Call, ScriptedModel
from tests.agents.repositories import start_repository
from tests.install.workspace import ROOT

PLUGIN = ROOT / "contrib/agent-plugin"
HOOK_FILES = {"claude": "hooks.json", "codex": "codex.json"}
SKILL = "allbeads:work"


def build_proxy_env(model):
    """Route requests for the vendor's plugin catalogue to the scripted server, which rejects them."""
    return {"https_proxy": model.url, "HTTPS_PROXY": model.url, "NO_PROXY": "127.0.0.1"}


class ClaudeWithPlugins(ClaudeCli):
    install_subcommand = "install"

    def build_arguments(self, mcp_servers):
        arguments = [argument for argument in super().build_arguments(mcp_servers) if argument != "--strict-mcp-config"]
        return [*arguments, "--allowedTools=Skill,mcp__plugin_allbeads_allbeads"]


class CodexWithPlugins(CodexCli):
    install_subcommand = "add"

    def prepare_environment(self, model, mcp_servers=None):
        config = self.home / ".codex/config.toml"
        existing_config = config.read_text()
        env = super().prepare_environment(model, mcp_servers)
        config.write_text(config.read_text().replace("plugins = false", "plugins = true") + existing_config)
        return env | build_proxy_env(model)


@pytest.fixture
def api(user):
    user.cwd = start_repository(user, "api", "src/a.py")
    user.add_rig("api", bead("api-1", title="Rotate the keys"))
    user.json("lock", "acquire", "src/held.py", "--as", "ann@api")
    return user.cwd


@pytest.fixture
def marketplace(tmp_path):
    for name in (".claude-plugin", "contrib/agent-plugin"):
        shutil.copytree(ROOT / name, tmp_path / "a market" / name)
    return tmp_path / "a market"


def link_programs(user, *programs):
    """Link `programs` into the only directory on an agent CLI's PATH, and return that directory."""
    directory = user.home / "tools"
    directory.mkdir(exist_ok=True)
    for program in programs:
        if not (directory / program).exists():
            (directory / program).symlink_to(shutil.which(program, path=user.env["PATH"]))
    return str(directory)


def run_plugin_command(user, cli, *arguments):
    env = {
        "HOME": str(user.home),
        "PATH": link_programs(user, "node", "git"),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    argv = [cli.program, "plugin", *arguments]
    with ScriptedModel() as model:
        env |= build_proxy_env(model)
        result = subprocess.run(argv, env=env, cwd=user.home, input="", capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def install_plugin(user, cli_class, marketplace):
    cli = cli_class(user.home)
    run_plugin_command(user, cli, "marketplace", "add", marketplace)
    run_plugin_command(user, cli, cli.install_subcommand, "allbeads@allbeads")
    link_programs(user, "allbeads")
    return cli


def run_hooks(user, cli, event="SessionStart", path=None, **fields):
    """Run the plugin's hooks for `event` and return their outputs. A non-zero exit code raises."""
    env = user.env | {"CLAUDE_PLUGIN_ROOT": str(PLUGIN), "PATH": path or user.env["PATH"]}
    payload = json.dumps({"hook_event_name": event, "session_id": "s1", "cwd": str(user.cwd), **fields})
    groups = json.loads((PLUGIN / "hooks" / HOOK_FILES[cli]).read_text())["hooks"][event]
    commands = [group["hooks"][0]["command"] for group in groups if re.search(group.get("matcher", ""), "Write")]
    return [
        subprocess.check_output(command, shell=True, env=env, cwd=user.cwd, input=payload, text=True)
        for command in commands
    ]


def build_write_event(path):
    return {"event": "PreToolUse", "tool_name": "Write", "tool_input": {"file_path": str(path)}}


def test_claude_code_validates_plugin(user, marketplace):
    for directory in (marketplace, marketplace / "contrib/agent-plugin"):
        run_plugin_command(user, ClaudeCli(user.home), "validate", "--strict", directory)


def test_claude_code_loads_skill_briefing_guard_and_tools(user, api, marketplace):
    claude = install_plugin(user, ClaudeWithPlugins, marketplace)
    steps = [Call("Skill", {"skill": "allbeads:work"}), claude.build_write_call(api / "src/held.py", "mine")]
    with ScriptedModel(*steps, claude.build_mcp_call("plugin_allbeads_allbeads", "ready")) as model:
        assert claude.run_turn(model, api).exit_code == 0
    first, last = model.requests[0], model.requests[-1]
    assert [first.text.count(text) for text in (SKILL, '"Rotate the keys"', "AllBeads knows you as")] == [1, 1, 1]
    assert "# Work on a bead" in last.text
    assert "ann@api" in last.tool_results[1] and not (api / "src/held.py").exists()
    assert "Rotate the keys" in last.tool_results[2]


def test_codex_loads_skill_briefing_guard_and_tools(user, api, marketplace):
    # Codex does not wait for an optional MCP server, so on a busy machine the scripted call would precede its start.
    mcp_config_path = marketplace / "contrib/agent-plugin/codex-mcp.json"
    mcp_config = json.loads(mcp_config_path.read_text())
    mcp_config["mcpServers"]["allbeads"]["required"] = True
    mcp_config_path.write_text(json.dumps(mcp_config))
    codex = install_plugin(user, CodexWithPlugins, marketplace)
    with ScriptedModel(
        codex.build_write_call(api / "src/held.py", "mine"), codex.build_mcp_call("allbeads", "ready")
    ) as model:
        assert codex.run_turn(model, api).exit_code == 0
    first, last = model.requests[0], model.requests[-1]
    assert [first.text.count(text) for text in (SKILL, '"Rotate the keys"', "knows you as codex-")] == [1, 1, 1]
    assert "ann@api" in last.tool_results[0] and not (api / "src/held.py").exists()
    assert "Rotate the keys" in last.tool_results[1]


@pytest.mark.parametrize("cli", HOOK_FILES)
def test_plugin_hooks_match_and_defer_to_installed_guard(user, api, cli):
    hooks = json.loads((PLUGIN / "hooks" / HOOK_FILES[cli]).read_text())["hooks"]
    guard_groups = [
        (event, group) for event, groups in hooks.items() for group in groups if f"guard hook {cli}" in str(group)
    ]

    def summarize_groups(groups):
        return {(event, group.get("matcher"), group["hooks"][0]["timeout"]) for event, group in groups}

    assert summarize_groups(guard_groups) == summarize_groups(_build_hook_groups(cli, ""))
    user.json("guard", "install", cli)
    briefing, guard = run_hooks(user, cli)
    assert ("Rotate the keys" in briefing, guard) == (True, "")


def test_hooks_outside_rig_only_deny_locked_files(user, api):
    user.cwd = start_repository(user, "other", "b.py")
    assert run_hooks(user, "claude") == ["", ""]
    assert run_hooks(user, "claude", **build_write_event("b.py")) == [""]
    assert '"deny"' in run_hooks(user, "claude", **build_write_event(api / "src/held.py"))[0]


def test_invalid_config_denies_edits_only_in_repository_with_store(user, api):
    user.write_config("[broken")
    assert '"deny"' in run_hooks(user, "claude", **build_write_event("b.py"))[0]
    user.cwd = start_repository(user, "other", "b.py")
    assert run_hooks(user, "claude", **build_write_event("b.py")) == [""]


def test_hooks_are_silent_without_allbeads_on_path(user, api):
    path = link_programs(user, "sh")
    assert run_hooks(user, "claude", path=path) == ["", ""]
    assert run_hooks(user, "claude", path=path, **build_write_event("src/held.py")) == [""]


def test_skills_reference_existing_commands_and_flags(user):
    text = "".join(path.read_text() for path in PLUGIN.glob("skills/*/SKILL.md"))
    commands = re.findall(r"`allbeads ((?:[a-z]+\b ?)+)([^`]*)`", text)
    assert len(commands) > 10
    for arguments, options in commands:
        result = user.run(*arguments.split(), "--help")
        assert result.code == 0 and all(flag in result.out for flag in re.findall(r"--[a-z-]+", options)), arguments
