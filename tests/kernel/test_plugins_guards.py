"""A gate or overseer that has disappeared stops runs until the user waives it."""

import shutil
from pathlib import Path

import pytest

from allbeads.errors import AbError, PluginError
from tests.relay.helpers import RelayHarness

SOURCE = "@hookimpl\ndef ab_gates(): return []\n@hookimpl\ndef ab_overseers(): return []\n"
WAIVE_COMMAND = "ab plugins waive guard"


def uninstall(module):
    shutil.rmtree(module.with_name(f"{module.stem}-1.0.dist-info"))


def collect_gates(user):
    host = user.host()
    return host.plugins.collect_strict("ab_gates", host=host)


@pytest.mark.parametrize("group", ["gates", "overseers"])
def test_missing_guard_stops_run(user, install, group):
    project = RelayHarness(user)
    module = install("guard", SOURCE, **{group: ["strict"]})
    user.json("plugins", "show", "guard")
    uninstall(module)
    result = user.run("relay", "run", project.bead_id, "--json")
    assert result.code
    assert "`strict`" in result.out and WAIVE_COMMAND in result.out
    user.json("plugins", "waive", "guard")
    assert user.run("relay", "run", project.bead_id).code == 0


@pytest.mark.parametrize("groups", [["gates"], ["overseers"], ["gates", "overseers"]])
def test_relay_doctor_reports_missing_guard_once(user, install, groups):
    RelayHarness(user)
    module = install("guard", SOURCE, **{group: ["strict"] for group in groups})
    user.json("plugins", "show", "guard")
    uninstall(module)
    result = user.run("relay", "doctor", "--rig", "app", "--json")
    assert result.code == 12
    assert result.out.count(WAIVE_COMMAND) == 1
    user.json("plugins", "waive", "guard")
    assert '"name": "plugins"' not in user.run("relay", "doctor", "--rig", "app", "--json").out


def test_missing_guard_is_reported_until_waived(user, install):
    module = install("guard", SOURCE, gates=["strict"], overseers=["cap"])
    collect_gates(user)
    uninstall(module)
    for command in (["doctor"], ["plugins", "list"], ["plugins", "show", "guard"]):
        result = user.run(*command)
        assert all(text in result.out + result.err for text in ("gate `strict`", "overseer `cap`", WAIVE_COMMAND))
    user.env["AB_AGENT"] = "coder"
    assert "Only the user" in user.run("plugins", "waive", "guard").err
    del user.env["AB_AGENT"]
    assert user.json("plugins", "waive", "guard")[0]["waived"] == ["the gate `strict`", "the overseer `cap`"]
    assert collect_gates(user)
    assert user.run("plugins", "waive", "guard").code == 1

    module = install("guard", SOURCE, gates=["strict"])
    collect_gates(user)
    uninstall(module)
    with pytest.raises(PluginError, match="strict"):
        collect_gates(user)


@pytest.mark.parametrize(
    ("name", "expected_hint"),
    [
        ("swarm", "To waive an installed one: ab plugins disable swarm --waive-guards"),
        ("sheriff", "`ab plugins list` names any that are."),
        ("unknown", "`ab plugins list` names any that are."),
        ("gaurd", "Did you mean `guard`?"),
    ],
)
def test_waive_suggests_disabling_only_a_plugin_with_guards(user, install, name, expected_hint):
    module = install("guard", SOURCE, gates=["strict"])
    collect_gates(user)
    uninstall(module)
    result = user.run("plugins", "waive", name)
    assert result.code == 1
    assert result.err.splitlines()[-1] == expected_hint


def test_upgrade_that_drops_a_gate_is_reported(user, install):
    install("guard", SOURCE, gates=["strict", "kept"])
    collect_gates(user)
    install("guard", SOURCE, gates=["kept"])
    plugin = user.json("plugins", "show", "guard")
    assert plugin["installed"] and "`strict`" in plugin["error"] and "`kept`" not in plugin["error"]


def test_guard_waived_in_config_can_be_uninstalled(user, install):
    module = install("guard", SOURCE, gates=["strict"])
    collect_gates(user)
    user.json("plugins", "disable", "guard", "--waive-guards")
    uninstall(module)
    assert collect_gates(user)


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"version": 1, "gua', "damaged"), ('{"version": 1, "guards": [1]}', "damaged"), ('{"version": 2}', "version 2")],
)
def test_unreadable_state_stops_runs(user, text, cause):
    collect_gates(user)
    path = Path(user.host().paths.state, "plugin-guards.json")
    path.write_text(text)
    with pytest.raises(AbError, match=cause):
        collect_gates(user)
    assert cause in user.json("plugins", "show", "kernel")["error"]
    assert path.read_text() == text
