"""The cycle when one built-in phase is missing, and the other plugins when the Sheriff is disabled."""

from functools import partial
from pathlib import Path

import pytest
import trio

from allbeads.cycle import DaemonState, SheriffCycle, run_single_cycle
from allbeads.hooks import GROUPS
from allbeads.testing import bead
from tests.sheriff.remote_repositories import build_manifest, create_boss_bead, find_bead_copy, format_jsonl, run_cycle

BUILT_IN_PHASES = ("poll", "diff", "sync", "publish", "mail")


def get_phases_without(host, missing_phase):
    return [phase for phase in host.plugins.collect("ab_sheriff_phases", host=host) if phase.name != missing_phase]


def run_cycle_without(user, missing_phase):
    host = user.host()
    return trio.run(partial(run_single_cycle, host, phases=get_phases_without(host, missing_phase)))


def test_entry_point_returns_only_its_phase(user):
    host = user.host()
    entries = host.plugins.list_entries(GROUPS["ab_sheriff_phases"])
    assert {*BUILT_IN_PHASES, "landing", "pull-requests", "external", "patrol"} <= {entry.name for entry in entries}
    for entry in entries:
        assert [phase.name for phase in host.plugins.call_entry("ab_sheriff_phases", entry, host=host)] == [entry.name]


@pytest.mark.parametrize("missing_phase", BUILT_IN_PHASES)
def test_missing_phase_removes_only_its_own_effect(remotes, missing_phase):
    remotes.create_remote("api", bead("api-1"))
    remotes.create_remote("web", bead("web-1"))
    remotes.create_boss(bead("boss-1"), projects=["api", "web"])
    user = remotes.create_user("ann")
    run_cycle(user)
    original_id = user.json("create", "Work", "--rig", "boss", "-l", "rig:api")["id"]
    remotes.push_files("web", {".beads/issues.jsonl": format_jsonl(bead("web-1"), bead("web-2"))})

    assert run_cycle_without(user, missing_phase)["problems"] == []

    is_fetched = "web-2" in [row["id"] for row in user.json("list", "--rig", "web")]
    is_copied = bool(user.json("list", "--rig", "api", "--label", f"boss:{original_id}"))
    is_published = original_id in remotes.read_beads("boss")
    assert is_fetched == (missing_phase != "poll")
    assert is_copied == (missing_phase != "sync")
    assert is_published == (missing_phase != "publish")


@pytest.mark.parametrize("missing_phase", ["poll", "diff"])
def test_daemon_cycle_does_not_reuse_an_earlier_team(team, missing_phase):
    daemon_state = DaemonState(is_continuous=True)

    async def run_daemon_cycle():
        host = team.host()
        async with trio.open_nursery() as nursery:
            return await SheriffCycle(host, daemon_state, nursery).run_phases(get_phases_without(host, missing_phase))

    trio.run(run_daemon_cycle)
    (team.home / "hq/manifests/default.xml").write_text(build_manifest())
    team.add_rig("docs")
    original_id = create_boss_bead(team, "Work", "-l", "rig:docs")
    assert trio.run(run_daemon_cycle)["problems"] == []
    assert find_bead_copy(team, original_id, "docs")["title"] == "Work"


def test_once_warns_when_the_built_in_phases_are_disabled(team):
    assert "`sync` phase" not in team.run("sheriff", "once").err
    team.json("plugins", "disable", "sheriff-phases")
    result = team.run("sheriff", "once")
    assert result.code == 0
    assert "`sync` phase is disabled or not installed" in result.err


def test_disabling_the_sheriff_disables_only_it_and_its_phases(team):
    team.json("plugins", "disable", "sheriff")
    disabled_names = [plugin["name"] for plugin in team.json("plugins", "list") if not plugin["enabled"]]
    assert disabled_names == ["sheriff", "sheriff-phases"]
    assert team.json("boss", "show")[0]["rig"] == "hq"
    assert team.json("swarm", "list") == []


def test_released_disabled_list_loads_without_warnings(team):
    disabled = '["ask", "github", "jira", "relay", "sheriff", "swarm"]'
    config = Path(team.host().paths.config).read_text()
    team.write_config(f'{config}\n[sheriff]\ninterval = 5\n\n[plugins]\ndisabled = {disabled}\nwaived = ["swarm"]\n')
    result = team.run("ready", "--json")
    assert (result.code, result.err) == (0, "")
    assert "is disabled" in team.run("sheriff", "once").err
