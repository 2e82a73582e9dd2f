"""Costs and limits, with scripted providers in the real sandbox."""

import json
import random
import sqlite3
import time
from pathlib import Path

import pytest

from allbeads.files import get_stat_signature
from allbeads.testing import bead
from allbeads_swarm.costs import limits
from allbeads_swarm.costs.database import CostDatabase
from allbeads_swarm.costs.totals import format_cost, get_bead_costs, get_context_costs
from allbeads_swarm.costs.turn_recorder import TurnCostRecorder
from tests.helpers import wait_until
from tests.relay.helpers import FIX_SCRIPT, SUCCESS_SCRIPT, build_failure_script, build_report_script
from tests.swarm.harness import EDIT_SCRIPT, build_epic, build_task

RESOURCES_DIR = "$AGENT_RELAY_RESOURCES_DIR"


def build_usage_script(**usage):
    return f"echo 'AB_USAGE {json.dumps(usage)}'"


def get_total_cost(user, *flags):
    return format_cost(user.json("swarm", "stats", *flags)["cost"])


def list_alert_subjects(user):
    return [message["subject"] for message in user.json("mail", "inbox") if message["from"].startswith("budget@")]


def find_violation(host, rig, bead_id, allowance_id):
    with CostDatabase(host) as database:
        return limits.find_budget_violation(host, database, rig, bead_id, allowance_id)


def count_unpriced_charges(host, bead_id):
    with CostDatabase(host) as database:
        return database.query_value("SELECT count(*) FROM charges WHERE bead = ? AND usd IS NULL", [bead_id])


def get_rig(user, context="work"):
    return user.host().contexts[context].rigs[0]


def add_charge(user, usd, bead_id="app-1", context="work", **fields):
    with CostDatabase(user.host()) as database:
        columns = {
            "context": context,
            "rig": get_rig(user, context).name,
            "bead": bead_id,
            "provider": f"{context}-bot",
        }
        database.save_charge({**columns, "at": time.time(), "usd": usd, **fields})


def test_manual_run_counted_in_all_groupings_and_price_backfilled(swarm, user):
    tokens = build_usage_script(
        model="Acme/Big-2026-10-01", input_tokens=1_000_000, cached_tokens=500_000, output_tokens=100_000
    )
    app = swarm.create_project(
        build_epic(),
        build_task("app-2"),
        build_task("app-1", parent="app-2"),
        coder=f"{build_usage_script(usd=0.42)}; {tokens}; {FIX_SCRIPT}",
    )
    assert get_total_cost(user) == "-"
    run = app.run_relay("run")
    stats = user.json("swarm", "stats")
    assert (format_cost(stats["cost"]), stats["unpriced"]) == ("$0.42 + unknown", ["Acme/Big-2026-10-01"])
    for name, value in {
        "context": "work",
        "provider": "first",
        "epic": "app/app-0",
        "bead": "app-1",
        "run": run["branch"],
    }.items():
        assert [(group[name], group["cost"]) for group in stats[f"by_{name}"]] == [(value, stats["cost"])]
    assert "$0.42 + unknown" in user.run("swarm", "stats").out
    config = Path(user.host().paths.config)
    config.write_text(config.read_text() + "\n[prices]\nbig = { input = 2, cached = 1, output = 10 }\n")
    assert get_total_cost(user) == "$2.92"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (SUCCESS_SCRIPT, "unknown"),
        (f"echo 'AB_USAGE nonsense'; {build_usage_script(usd=1)}; {SUCCESS_SCRIPT}", "$1.00 + unknown"),
        (f"{build_usage_script(usd=-3)}; {SUCCESS_SCRIPT}", "unknown"),
        (
            f"{build_usage_script(usd=1)}; {build_usage_script(input_tokens=5)}; "
            f"{build_report_script('success', usage={'usd': 3})}",
            "$3.00",
        ),
    ],
    ids=["silent", "garbled", "negative", "summed"],
)
def test_command_provider_usage_parsed(swarm, user, script, expected):
    swarm.create_project(coder=f"{EDIT_SCRIPT}; {script}").run_relay("run")
    assert get_total_cost(user) == expected


def test_rejected_turn_free_if_provider_reports_usage(swarm, user):
    app = swarm.create_project(coder=build_failure_script("quota"))
    add_charge(user, 1, "app-9", provider="first")
    app.run_relay("run", expected_exit_code=11)
    assert get_total_cost(user) == "$1.00"


def test_bead_limit_stops_run_and_alerts_once_until_raised(swarm, user):
    first = f"echo begun > begun.txt; for n in 1 2 3 4 5; do {build_usage_script(usd=0.2)}; done; sleep 60"
    app = swarm.create_project(coder=f"if [ $TURN = 1 ]; then {first}; fi; {build_usage_script(usd=0.1)}; {FIX_SCRIPT}")
    user.json("swarm", "budget", "--per-bead", "$1")
    for _ in range(2):
        run = app.run_relay("run", expected_exit_code=10)
        assert run["error"]["over_budget"]
        assert (get_total_cost(user), app.count_turns("coder", "first"), len(list_alert_subjects(user))) == (
            "$1.00",
            1,
            1,
        )
    assert "limit of $1.00" in run["reason"]
    user.json("swarm", "budget", "app-1", "--per-bead", "5")
    assert Path(app.run_relay("run")["worktree"], "begun.txt").exists()
    assert [(row["bead"], row["used"]) for row in user.json("swarm", "budget")["limits"] if row["bead"]] == [
        ("app/app-1", 0.22)
    ]


def test_report_kept_when_last_call_reaches_limit(swarm, user):
    app = swarm.create_project(coder=f"{EDIT_SCRIPT}; {build_report_script('success', usage={'usd': 3})}")
    user.json("swarm", "budget", "--per-day", "1")
    assert app.run_relay("run")["phase"] == "reviewing"


def test_patrol_budget_stops_idle_workers_in_other_processes(swarm, user):
    spender = f'until [ -e "{RESOURCES_DIR}/go" ]; do sleep 0.05; done; {build_usage_script(usd=1)}'
    coder = f"{EDIT_SCRIPT}; {build_usage_script(usd=0.1)}; if [ $AB_BEAD = app-1 ]; then {spender}; fi; sleep 600"
    app = swarm.create_project(build_epic(), *(build_task(f"app-{n}") for n in (1, 2, 3)), coder=coder)
    patrol = swarm.start_patrol("--budget", 1, "--max-workers", 2, "--until-idle")
    wait_until(lambda: get_total_cost(user) == "$0.20")
    app.write_file(".resources/go", "")
    assert patrol.wait(60) == 0
    assert swarm.states == {"app-1": "over-budget", "app-2": "over-budget"}
    assert (get_total_cost(user), len(list_alert_subjects(user))) == ("$1.20", 1)
    assert user.json("swarm", "stats")["workers"] == {"over-budget": 2}


def test_live_run_survives_invalid_config_and_stops_at_lowered_limit(swarm, user):
    swarm.create_project(coder=f"{build_usage_script(usd=2)}; sleep 600")
    with user.start("relay", "run", "app-1") as process:
        try:
            wait_until(lambda: get_total_cost(user) == "$2.00")
            host = user.host()
            config = Path(host.paths.config)
            text = config.read_text()
            # The meter prices this charge after it has tried to reload the config.
            add_charge(user, None, "app-9", model="claude-opus-5", input_tokens=1, output_tokens=1)
            with config.open("a") as file:
                file.write("[half")
            wait_until(lambda: count_unpriced_charges(host, "app-9") == 0)
            config.write_text(text)
            assert process.poll() is None
            user.json("swarm", "budget", "--context", "WORK", "--per-week", "1.50")
            assert process.wait(30) == 10
        finally:
            process.kill()


def test_max_runs_limits_unpriced_runs(swarm):
    swarm.create_project(build_epic(), *(build_task(f"app-{n}") for n in (1, 2, 3)))
    states = swarm.run_until_idle("--max-runs", 2)
    assert list(states.values()).count("delivered") == 2


def test_allowance_survives_kill_and_daily_allowance_rolls(user):
    user.add_rig("app", bead("app-1"))
    host, rig = user.host(), get_rig(user)

    def open_allowance(daily=False):
        return limits.open_allowance(host, "scope", None, 1, is_daily=daily)[0]

    first = open_allowance()
    add_charge(user, None, allowance=first)
    assert find_violation(host, rig, "app-1", first) is None
    assert "runs of unknown cost" in find_violation(host, rig, "app-2", first)
    before = get_stat_signature([host.paths.config])
    add_charge(user, 50, allowance=first)
    assert (open_allowance(), get_stat_signature([host.paths.config])) == (first, before)
    limits.close_allowance(host, first)
    assert "budget is reached" in find_violation(host, rig, "app-1", first)
    assert find_violation(host, rig, "app-1", open_allowance()) is None

    daily = open_allowance(daily=True)
    add_charge(user, 50, allowance=daily, at=time.time() - 86500)
    assert find_violation(host, rig, "app-1", daily) is None
    add_charge(user, 50, allowance=daily, at=time.time() - 86300)
    limits.close_allowance(host, daily)
    assert find_violation(host, rig, "app-1", open_allowance(daily=True))
    user.json("swarm", "budget", "--per-patrol", 60)
    assert get_stat_signature([host.paths.config]) != before
    assert find_violation(user.host(), rig, "app-1", daily) is None


def test_limits_scoped_to_period_and_context(user):
    user.add_rig("app", bead("app-1"))
    user.add_rig("blog", bead("blog-1"), context="home")
    add_charge(user, 7, at=limits.get_period_start("per_day") - 1)
    add_charge(user, 77.77, "blog-1", "home")
    user.json("swarm", "budget", "--context", "work", "--per-day", 5)
    assert find_violation(user.host(), get_rig(user), "app-1", None) is None
    assert (get_total_cost(user), get_total_cost(user, "--period", "day"), get_total_cost(user, "--rig", "app")) == (
        "$84.77",
        "$77.77",
        "$7.00",
    )
    assert format_cost(get_context_costs(user.host(), {"work": 0})["work"]) == "$7.00"
    user.json("swarm", "budget", "--total", 80)
    assert not any(map(str.isdigit, find_violation(user.host(), get_rig(user), "app-1", None)))

    user.env["AB_CONTEXT"] = "work"
    outputs = [user.json("swarm", "stats"), user.json("swarm", "budget")["limits"]]
    assert [word for word in ("home", "blog", "77", "84", "80") if word in json.dumps(outputs)] == []
    assert user.run("swarm", "stats", "--context", "home").code == 1
    assert user.run("--json", "swarm", "budget", "--total", "none").json["error"]["code"] == "forbidden"
    del user.env["AB_CONTEXT"]
    user.json("swarm", "budget", "--total", "none")
    assert find_violation(user.host(), get_rig(user), "app-1", None) is None


@pytest.mark.parametrize(
    "arguments", ["--per-day -1", "--per-day nan", "app-1 --per-day 1", "--context work --per-patrol 1"]
)
def test_invalid_limit_rejected(user, arguments):
    user.add_rig("app", bead("app-1"))
    assert user.run("swarm", "budget", *arguments.split()).code == 2


def test_provider_total_replaces_covered_estimates(user):
    user.add_rig("app", bead("app-1"))
    host, rng, total = user.host(), random.Random(7), 0
    with CostDatabase(host) as database:
        recorder = TurnCostRecorder(host, database, get_rig(user), "app-1", "claude")
        for _ in range(60):
            calls, is_killed, usd = rng.randrange(4), rng.random() < 0.4, rng.random()
            for _ in range(calls):
                recorder.record_usage({"model": "claude-opus-5", "input_tokens": 1000, "output_tokens": 200})
            if not is_killed:
                recorder.record_usage(
                    {"covers": calls, "usd": usd, "input_tokens": rng.choice([0, 90]), "output_tokens": 0}
                )
            total += calls * 0.01 if is_killed else usd
    (cost,) = get_bead_costs(host, [("work", "app", "app-1")]).values()
    assert (cost["usd"], cost["unknown"]) == (pytest.approx(total), False)


def test_damaged_or_newer_cost_database_blocks_turns(swarm, user):
    app = swarm.create_project()
    add_charge(user, 1)
    path = Path(user.host().paths.state, "swarm", "spend.sqlite")
    database = sqlite3.connect(path)
    database.execute("PRAGMA user_version = 99")
    database.close()
    assert "has format version 99" in user.run("swarm", "stats").err
    path.write_text("no database " * 100)
    assert "spend.sqlite can't be used" in user.run("relay", "run", "app-1").err
    assert app.count_turns("coder", "first") == 0
    assert format_cost(get_context_costs(user.host(), {"work": 0})["work"]) == "unknown"


def test_unquoted_model_name_explained(user):
    user.write_config("[prices]\ngpt-6.3 = { input = 1, output = 2 }\n")
    assert "needs quotes" in user.run("swarm", "stats").err
