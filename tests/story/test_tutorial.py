"""Runs every command of docs/tutorial.md in order. With `-s`, prints each command's output."""

import re
import shutil

import pytest

from tests.sheriff.remote_repositories import run_git
from tests.story.tutorial_harness import RIGS, mask_ids, open_tutorial_harness, read_code_blocks
from tests.views.dashboard_driver import run_dashboard_scenario


@pytest.fixture
def tutorial(swarm, user, tmp_path):
    if not (shutil.which("bwrap") and shutil.which("make")):
        pytest.skip("Bubblewrap or make is not installed")
    with open_tutorial_harness(user, tmp_path) as tutorial:
        yield tutorial
        print("".join(f"$ {command}\n{output}" for command, output in tutorial.transcript))


def test_tutorial_end_to_end(tutorial, swarm, user):
    remotes, run_command = tutorial.remotes, tutorial.run_command

    def get_worker_states():
        return {worker["rig"]: worker["state"] for worker in swarm.workers.values()}

    run_command("ab init --yes --scan ~/work --context work")
    run_command("ab context add ~/work/boss --name work")
    tutorial.configure()
    for rig in RIGS:
        run_command(f"ab relay init --rig {rig}")
        run_command(f"ab relay setup --rig {rig}")

    # The epic is imported and planned.
    issue = tutorial.jira.create_issue(
        "Migrate users to DynamoDB", type="Epic", description=tutorial.jira.build_rich_text("SQL is full.")
    )
    run_command("ab jira sync")
    [epic] = (bead["id"] for bead in user.json("list", "--rig", "boss"))
    approve_command = re.search("ab boss approve .*", run_command(f"ab boss plan {epic}"))[0]
    user.json("sheriff", "once")
    assert [bead["id"] for bead in user.json("list")] == [epic], "no child is created before the approval"
    assert [decision["kind"] for decision in user.json("brief", "--peek")["decisions"]] == ["epic-plan"]
    run_command(approve_command)

    # The Sheriff copies the children to their rigs, and the swarm runs the unblocked ones.
    run_command(f"ab update {epic} -s in_progress")
    run_command("ab sheriff once")
    assert issue["status"] == "In Progress"
    assert [len(tutorial.get_published_statuses(rig)) for rig in RIGS] == [1, 1, 1, 0]
    assert "Accept the new ids" in run_command("ab blocked --rig web")
    run_command("ab swarm patrol --until-idle")
    assert get_worker_states() == {"api": "delivered", "scripts": "delivered"}
    assert tutorial.pull_requests == {"api": "open", "scripts": "open"}

    # A bead that an agent proposed reaches the Boss and is approved in the dashboard.
    run_command("ab sheriff once")
    assert "Scope: Parse the new user ids" in run_command("ab brief")
    assert tutorial.get_published_statuses("analytics") == []

    async def approve(driver):
        await driver.wait_for_text("Parse the new user ids")
        await driver.click_text("Parse the new user ids")
        await driver.wait_for_text("casts ids to int")
        await driver.press_keys("a")
        await driver.wait_for_notification("Approved")

    run_dashboard_scenario(user, approve, tab="brief")
    run_command("ab sheriff once")
    run_command("ab swarm patrol --until-idle")
    assert get_worker_states() == dict.fromkeys(("api", "scripts", "analytics"), "delivered"), "web waits for the merge"

    # The web bead starts only after its blocker's pull request is merged.
    merges = [decision for decision in user.json("brief", "--peek")["decisions"] if decision["kind"] == "merge"]
    assert merges[0]["beads"][0]["rig"] == "api", "the merge that unblocks the most beads ranks first"
    run_command(merges[0]["command"])
    tutorial.merge_on_github("scripts")
    tutorial.merge_on_github("analytics")
    run_command("ab sheriff once")
    run_command("ab swarm patrol --until-idle")
    assert get_worker_states() == dict.fromkeys(RIGS, "landed") | {"web": "delivered"}
    assert issue["status"] == "In Progress"

    tutorial.merge_on_github("web")
    run_command("ab sheriff once")
    assert issue["status"] == "Done"
    assert str(issue["comments"]).count("Pull request: ") == len(RIGS)
    run_command(f"ab children {epic}")

    assert (len(tutorial.jira.issues), tutorial.pull_requests) == (1, dict.fromkeys(RIGS, "closed"))
    statuses = {name: tutorial.get_published_statuses(name) for name in ("boss", *RIGS)}
    bead_counts = {"boss": 5, "api": 2, "scripts": 1, "web": 1, "analytics": 1}
    assert statuses == {name: ["closed"] * count for name, count in bead_counts.items()}
    assert {run_git(user, remotes.get_remote_path(rig), "show", "main:backend.txt") for rig in RIGS} == {"dynamodb"}
    assert (user.json("sheriff", "once")["changes"], user.json("brief")["decisions"]) == ([], [])

    documented_commands = [
        line[2:] for block in read_code_blocks("console") for line in block.splitlines() if line.startswith("$ ")
    ]
    assert list(map(mask_ids, documented_commands)) == [mask_ids(command) for command, _ in tutorial.transcript]
