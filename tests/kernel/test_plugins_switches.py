"""API versions, and disabling plugins."""

import shutil
from pathlib import Path

import pytest

from allbeads.errors import PluginError
from allbeads.testing import bead, provided
from allbeads_agents.exit_statuses import CommandStoppedError
from allbeads_agents.workplace import load_configured_sandbox
from tests.kernel.test_imports import SLOW, imports
from tests.kernel.test_plugins import HELLO, find_plugin
from tests.relay.helpers import RelayHarness

EXITS_ON_IMPORT = "raise SystemExit('imported')"


def test_incompatible_api_rejected_without_import(user, install):
    install("later", EXITS_ON_IMPORT, commands=["hello"], api=["2", "3"])
    message = "later 1.0 was built for plugin API 2 and 3, but this AllBeads has API 1."
    assert user.run("hello", "--json").json["error"]["message"] == find_plugin(user, "later")["error"] == message
    assert message in user.run("plugins", "show", "later").out
    assert "still refused" in user.run("plugins", "enable", "later").err
    install("both", HELLO.replace("hello", "howdy"), commands=["howdy"], api=["1", "2"])
    assert user.json("howdy") == "hi"


@pytest.mark.parametrize(("group", "reason"), [("gates", "api"), ("overseers", "api"), ("gates", "disabled")])
def test_unusable_guard_stops_run(user, install, group, reason):
    project = RelayHarness(user)
    install("guard", EXITS_ON_IMPORT, **{group: ["guard"]}, api=["2" if reason == "api" else "1"])
    if reason == "disabled":
        user.json("config", "set", "plugins.disabled", '["guard"]')
    result = user.run("relay", "run", project.bead_id, "--json")
    assert result.code
    assert ("plugin API 2" if reason == "api" else "`guard` is disabled") in result.out


def test_disabled_command_suggests_enable_without_import(user, install):
    config = user.write_config("# mine\n[contexts.work]\n")
    install("greeter", EXITS_ON_IMPORT, commands=["hello.there"], settings=["greeter"])
    user.json("plugins", "disable", "Greeter")
    for args in (["hello", "there"], ["hello"], ["--help"]):
        result = user.run(*args)
        assert "ab plugins enable greeter" in result.out + result.err
    assert user.run("hello", "there").code == 1
    assert [find_plugin(user, "greeter")[key] for key in ("enabled", "error")] == [False, None]
    user.json("plugins", "enable", "greeter")
    assert "imported" in user.run("hello", "there").err
    assert config.read_text().startswith("# mine\n")


def test_hot_command_skips_disabled_plugin_without_slow_imports(user, install):
    user.add_rig("api", bead("api-1"))
    install("faulty", EXITS_ON_IMPORT, storage=["faulty"])
    assert "faulty" in user.run("ready").err
    user.json("plugins", "disable", "faulty")
    assert user.run("ready").err == ""
    imports(user, "ready")
    assert not imports(user, "ready") & {*SLOW, "tomllib", "faulty"}


@pytest.mark.parametrize("bom", ["", "\ufeff"])
def test_disabled_list_read_with_bom_and_crlf(user, bom):
    user.write_config(f"{bom}[plugins]\r\ndisabled = ['AllBeads_Jira']\r\n\r\n[contexts.work.jira]\r\nurl = 1\r\n")
    assert "ab plugins enable jira" in user.run("jira", "sync").err
    assert user.run("context", "list")[::2] == (0, "")


def test_unknown_table_distinguished_from_misspelling(user):
    user.write_config("[contexts.work.gitea]\nurl = 'https://example.com'\n")
    assert user.run("context", "list").code == 0
    user.write_config("[contexts.work.gitt]\nname = 'Ann'\n")
    assert "Did you mean `git`?" in user.run("context", "list").err


@pytest.mark.parametrize("variable", ["AB_CONTEXT", "AB_AGENT"])
@pytest.mark.parametrize("verb", ["enable", "disable"])
def test_agent_cannot_enable_or_disable(user, variable, verb):
    config = user.write_config("[contexts.work]")
    user.env |= {variable: "work", "AB_PLUGINS__DISABLED": '["jira"]'}
    assert "Only the user" in user.run("plugins", verb, "jira").err
    assert config.read_text() == "[contexts.work]"
    assert user.host().settings.values["plugins"]["disabled"] == []


def test_disabling_guard_requires_waiver(user, install):
    install("guard", EXITS_ON_IMPORT, gates=["strict"], overseers=["cap"])
    error_text = user.run("plugins", "disable", "guard").err
    assert all(phrase in error_text for phrase in ("gate `strict`", "overseer `cap`", "--waive-guards"))
    assert find_plugin(user, "guard")["enabled"]
    assert "Waived" in user.run("plugins", "disable", "guard", "--waive-guards").out
    assert "strict" not in [entry.name for entry in user.host().plugins.list_entries("allbeads.gates")]
    user.json("plugins", "enable", "guard")
    user.json("config", "set", "plugins.disabled", '["guard"]')
    with pytest.raises(PluginError, match="can't go on without its overseer"):
        provided(user.host(), "ab_overseers", "cap")


def test_disabled_sandbox_stops_agents(user):
    assert "No agent will start" in user.run("plugins", "disable", "sandbox").err
    with pytest.raises(CommandStoppedError, match="disabled") as raised:
        load_configured_sandbox(user.host())
    assert "none" not in raised.value.hint


def test_dependents_disabled_with_requirement(user):
    assert "ab plugins disable mirror github jira" in user.run("plugins", "disable", "mirror").err
    user.write_config("plugins.disabled = ['mirror', 'kernel']")
    assert "ab plugins enable mirror" in user.run("jira", "sync").err
    assert "ab plugins enable jira mirror" in user.run("plugins", "enable", "jira").err
    assert user.json("plugins", "show", "mirror")["needed_by"] == ["github", "jira"]


def test_disabled_storage_named_in_error(user):
    user.add_rig("api", bead("api-1"))
    user.json("config", "set", "plugins.disabled", '["storage"]')
    result = user.run("ready")
    assert "`storage`, which is disabled" in result.out + result.err


def test_names_validated_except_for_uninstalled_plugin(user, install):
    assert "Did you mean `jira`?" in user.run("plugins", "disable", "jirra").err
    assert user.run("plugins", "disable", "kernel").code == 1
    module = install("gone", HELLO, commands=["hello"])
    user.json("plugins", "disable", "gone")
    shutil.rmtree(module.with_name("gone-1.0.dist-info"))
    user.json("plugins", "enable", "gone")
    assert "gone" not in Path(user.host().paths.config).read_text()


@pytest.mark.parametrize("name", ["help", "dep", "ready"])
def test_new_plugin_rejects_existing_command_name(user, name):
    assert "already uses the name" in user.run("plugins", "new", name, "--kind", "command").err
