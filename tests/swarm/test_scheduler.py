"""The beads that a patrol selects, and its reasons for holding the others."""

import time
from argparse import ArgumentTypeError

import pytest

from allbeads.testing import bead
from allbeads_swarm.commands.time_arguments import parse_future_time
from tests.helpers import get_ids, make_parent_edge
from tests.swarm.harness import build_epic, build_task


def run_dry_patrol(swarm, *flags):
    result = swarm.user.json("swarm", "patrol", "--dry-run", *flags)
    return get_ids(result["would_start"]), {item["id"]: item["reason"] for item in result["held"]}


def test_candidates_ordered_by_priority_then_dependent_count(swarm):
    swarm.create_project(
        *(
            build_epic(),
            build_task("app-1"),
            build_task("app-2"),
            build_task("app-3", priority=0),
            build_task("app-4", "app-2"),
        ),
        *(build_task("app-5", assignee="ann"), build_task("app-6", labels=["needs-approval"]), bead("app-loose")),
        *(build_task("app-7"), build_task("app-8", parent="app-7", priority=3)),
        *(
            bead("app-inner", make_parent_edge("app-0"), issue_type="epic"),
            build_task("app-9", parent="app-inner", priority=0),
        ),
    )
    starting, held = run_dry_patrol(swarm)
    assert starting == ["app-3", "app-2", "app-1"]
    expected = {"app-4": "waits for app-2", "app-5": "ann", "app-6": "approved", "app-8": "slot"}
    assert held.keys() == expected.keys()
    assert all(word in held[name] for name, word in expected.items())
    assert swarm.workers == {}
    swarm.user.json("update", "app-0", "-s", "open")
    assert run_dry_patrol(swarm) == ([], {})


def test_cross_rig_epic_and_workspace_filter(swarm):
    swarm.user.add_rig("boss", build_epic("boss-0"))
    swarm.create_project(bead("app-1"))
    swarm.create_project(build_epic("web-0"), build_task("web-1", parent="web-0"), name="web")
    swarm.user.json("dep", "add", "app-1", "boss-0", "--type", "parent-child")
    assert run_dry_patrol(swarm)[0] == ["app-1", "web-1"]
    assert run_dry_patrol(swarm, "--workspace", "app")[0] == ["app-1"]


def test_overlapping_owned_paths_held(swarm):
    owned_paths = {"app-1": "src", "app-2": "./src/api/*.py", "app-3": "docs/"}
    swarm.create_project(
        build_epic(), *(build_task(name, labels=[f"owns:{path}"]) for name, path in owned_paths.items())
    )
    assert run_dry_patrol(swarm) == (["app-1", "app-3"], {"app-2": "Its paths overlap those of app-1."})


@pytest.mark.parametrize(
    ("arguments", "expected_reason"),
    [
        (["config", "set", "swarm.min_free_gb", "1000000"], "GB free"),
        (["config", "set", "contexts.work.providers", '["codex"]'], "does not allow"),
        (["swarm", "pause"], "paused"),
    ],
)
def test_failed_preflight_check_holds_bead(swarm, arguments, expected_reason):
    swarm.create_project(build_epic(), build_task("app-1"))
    swarm.user.json(*arguments)
    assert expected_reason in run_dry_patrol(swarm)[1]["app-1"]
    assert swarm.run_until_idle() == {}
    assert expected_reason in swarm.user.run("swarm", "spawn", "app-1").err


@pytest.mark.parametrize("text", ["07:30", "7am", "12 AM", "8h", "90m"])
def test_future_time_within_next_day(text):
    assert 0 < parse_future_time(text) - time.time() <= 25 * 3600


@pytest.mark.parametrize("text", ["7", "25:00", "7:75", "dawn", "nan", "-1h", "2001-01-01"])
def test_ambiguous_or_past_time_rejected(text):
    with pytest.raises(ArgumentTypeError):
        parse_future_time(text)
