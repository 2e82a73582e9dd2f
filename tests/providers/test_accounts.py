"""Provider settings, accounts, stored limits and `ab relay login`."""

import json
import time
from pathlib import Path
from typing import get_args

import pytest

from allbeads.errors import ConfigError
from allbeads.protocols.agents import Failure, Outcome
from allbeads_providers.limits import record_provider_limit
from allbeads_providers.running.home_files import link_login
from allbeads_routing.router import is_retryable_outcome
from tests.agents.clis import CodexCli


def test_selection_keeps_order_and_explains_skipped_providers(harness):
    for name in ("one", "two", "disallowed"):
        harness.add_script("true", name=name, vendor=f"Maker-{name}")
    harness.add_script("true", {"token_env": "UNSET_KEY"}, name="keyless")
    harness.config["contexts"]["work"]["providers"] = ["ONE", "two", "keyless", "claude"]
    harness.write_config()
    usable, reasons = harness.select_usable_providers("Two", "disallowed", "one", "two", "keyless", "claude", "clade")
    assert [(name, provider.vendor) for name, provider in usable.items()] == [
        ("two", "maker-two"),
        ("one", "maker-one"),
    ]
    assert reasons == {
        "disallowed": "`contexts.work.providers` does not allow it",
        "keyless": "$UNSET_KEY is not set",
        "claude": "claude is not installed, or can't be run",
        "clade": "there is no such provider. Did you mean `claude`?",
    }


def test_opencode_requires_model_and_derives_vendor_from_it(harness):
    harness.add_provider("opencode", {"token_env": "WORK_KEY"}, program="sh")
    assert "no model" in harness.select_usable_providers("opencode")[1]["opencode"]
    harness.add_provider(
        "opencode", {"token_env": "WORK_KEY", "model": "github-copilot/claude-sonnet-4.5"}, program="sh"
    )
    assert harness.select_usable_providers("opencode")[0]["opencode"].vendor == "anthropic"


def test_inherited_key_used_only_if_context_is_unambiguous(harness):
    harness.user.env["ANTHROPIC_API_KEY"] = "from-the-shell"
    harness.add_provider("claude", program="sh")
    assert harness.select_usable_providers("claude")[0]
    harness.config["contexts"]["home"] = {}
    harness.write_config()
    assert not harness.select_usable_providers("claude")[0]
    harness.config["contexts"]["home"] = {"env": {"ANTHROPIC_API_KEY": "$ANTHROPIC_API_KEY"}}
    harness.write_config()
    assert harness.select_usable_providers("claude", context="home")[0]
    assert not harness.select_usable_providers("claude")[0]


def test_limit_stored_per_context_until_reset(harness):
    harness.config["contexts"]["home"] = {}
    resets_at = int(time.time()) + 3600
    harness.add_script(
        f"echo '{json.dumps({'status': 'provider-failure', 'reason': 'quota', 'resets_at': resets_at})}'"
    )
    host, provider = harness.user.host(), harness.select_usable_providers("bot")[0]["bot"]
    record_provider_limit(host, "work", provider, harness.run_turn())
    assert harness.select_usable_providers("bot")[1]["bot"].startswith("quota: its limit resets at")
    assert harness.select_usable_providers("bot", context="home")[0]
    path = Path(host.paths.state, "providers/work/bot/limit.json")
    assert json.loads(path.read_text()) == {"version": 1, "failure": "quota", "resets_at": resets_at}
    record_provider_limit(host, "work", provider, Outcome(None, "quota", resets_at=time.time() - 1))
    assert harness.select_usable_providers("bot")[0]
    path.write_text("[")
    assert harness.select_usable_providers("bot")[0]


def test_only_service_and_network_failures_are_retryable():
    retryable = [failure for failure in get_args(Failure) if is_retryable_outcome(Outcome(None, failure))]
    assert retryable == ["service", "network"]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("[providers.bot]\nvendor = 'x'", "`bot` needs a `kind`"),
        ("[providers.command]\nvendor = 'x'", "`command` needs a `kind`"),
        ("[providers.Command]", "`Command` needs a `kind`"),
        ("[providers.bot]\nkind = 'command'", "needs `argv`"),
        ("[providers.bot]\nkind = 'comand'", "Did you mean `command`"),
        ("[providers.claude]\nmodle = 'x'", "Did you mean `model`"),
        ("[providers]\nclaude = 1", "must be a table"),
        ("[contexts.work.accounts.claude]\nbase_url = 'http://example.com'", "not encrypted"),
        ("[contexts.work.accounts.claude]\ntoken_env = 'sk-ant-0123456789abcdefgh'", "not its value"),
    ],
)
def test_invalid_setting_raises_config_error(harness, text, expected_message):
    path = harness.user.write_config(text)
    with pytest.raises(ConfigError) as exc_info:
        harness.select_usable_providers("claude")
    assert str(path) in exc_info.value.message
    assert expected_message in exc_info.value.message + exc_info.value.hint


def test_provider_named_command_works_with_explicit_kind(harness):
    harness.add_script("true", name="command")
    assert list(harness.select_usable_providers("command")[0]) == ["command"]


def test_table_of_disabled_kind_does_not_block_other_providers(harness):
    harness.add_provider("claude", program="sh")
    harness.add_script("true")
    harness.user.json("plugins", "disable", "provider:claude")
    usable, reasons = harness.select_usable_providers("claude", "bot")
    assert list(usable) == ["bot"]
    assert "ab plugins enable claude" in reasons["claude"]


def test_config_set_updates_provider_setting(user):
    user.json("config", "set", "providers.claude.retries", "1")
    assert user.host().settings.values["providers"]["claude"]["retries"] == 1


def test_symlink_in_agent_home_not_followed(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/auth.json").write_text("mine")
    (tmp_path / "home").mkdir()
    (tmp_path / "home/.codex").symlink_to(tmp_path / "real")
    with pytest.raises(OSError, match=r"\.codex"):
        link_login(str(tmp_path / "home"), ".codex/auth.json", None)
    assert (tmp_path / "real/auth.json").read_text() == "mine"


def test_login_stored_for_one_context(harness):
    harness.config["contexts"]["home"] = {}
    harness.add_provider("codex", program=str(CodexCli(harness.home).program))
    args = ("--json", "relay", "login", "codex", "--context", "work", "--", "--with-api-key")
    result = harness.user.spawn(*args, stdin="a-dummy-key")
    assert result.code == 0, result
    directory = Path(result.json["folder"])
    assert "a-dummy-key" in (directory / ".codex/auth.json").read_text()
    assert directory.stat().st_mode & 0o077 == 0
    assert not (harness.user.home / ".codex").exists()
    assert harness.select_usable_providers("codex")[0]
    assert not harness.select_usable_providers("codex", context="home")[0]


def test_login_errors_name_cause(harness):
    harness.config["contexts"]["private"] = {}
    harness.add_provider("claude", program="sh")
    harness.add_script("true")

    def get_login_error(*args):
        result = harness.user.run("relay", "login", *args)
        assert result.code
        return result.err

    assert "--context" in get_login_error("claude")
    harness.user.env["AB_CONTEXT"] = "work"
    assert "no context" in get_login_error("claude", "--context", "private")
    assert "needs a terminal" in get_login_error("claude")
    assert "has no login" in get_login_error("bot")
    assert "not installed" in get_login_error("agy")
    assert "Did you mean `codex`" in get_login_error("codx")
    assert "exited with" in get_login_error("claude", "--", "x")


@pytest.mark.parametrize(
    ("name", "file", "text"),
    [
        ("agy", ".agents/hooks.json", "{}"),
        ("opencode", ".opencode/plugins/planted.js", ""),
        ("opencode", "opencode.jsonc", '{"plugin": ["./planted.js"]}'),
    ],
)
def test_agent_not_started_if_worktree_defines_hooks_or_plugins(harness, name, file, text):
    harness.add_provider(name, {"token_env": "WORK_KEY"}, program="sh", model="anthropic/claude")
    (harness.worktree / file).parent.mkdir(parents=True, exist_ok=True)
    (harness.worktree / file).write_text(text)
    assert f"the worktree's {file.removesuffix('/planted.js')}" in harness.run_turn().detail
