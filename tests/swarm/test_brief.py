"""`ab brief` on real runs. The commands that it prints are executed by a shell."""

import json
import subprocess

import pytest

from allbeads.testing import bead
from allbeads_swarm.workers.model import Worker
from allbeads_swarm.workers.registry import WorkerRegistry
from tests.relay.helpers import SUCCESS_SCRIPT, build_failure_script, build_report_script
from tests.swarm.harness import EDIT_SCRIPT, build_epic, build_task

QUESTION_SCRIPT = (
    f"grep -q Blue ~/prompt || {{ {build_report_script('human-action-required', 'Which colour?')} exit; }}; "
    f"{EDIT_SCRIPT}; {SUCCESS_SCRIPT}"
)


def run_decision_command(user, command, text="Blue"):
    argv = ["sh", "-c", command.replace('"TEXT"', f'"{text}"')]
    result = subprocess.run(argv, env=user.env, cwd=user.home, capture_output=True, text=True, check=False)
    assert result.returncode in (0, 10), result


def list_decisions(user, *flags):
    return user.json("brief", "--peek", *flags)["decisions"]


def add_worker(user, name, state, reason="", context="work", rig="app"):
    with WorkerRegistry(user.host()) as registry:
        registry.transition_worker(registry.add_worker(Worker(context, rig, name, "A title")), state, reason)


def test_decisions_ranked_and_commands_resolve_them(swarm, user):
    coder = f"case $AB_BEAD in app-1) {EDIT_SCRIPT}; {SUCCESS_SCRIPT};; *) {QUESTION_SCRIPT};; esac"
    plan = build_task("app-4", labels=["risk:money-path"], description="Blue")
    swarm.create_project(
        build_epic(),
        build_task("app-2"),
        build_task("app-3"),
        build_task("app-1"),
        plan,
        bead("app-5", "app-2"),
        coder=coder,
    )
    user.add_rig("web", bead("web-1", "external:app:app-1"), bead("web-2", "web-1"))
    user.add_rig("api", bead("api-1", "external:web:web-2"))
    swarm.run_until_idle("--max-workers", 4)
    merge, question, plan = list_decisions(user)
    assert (merge["kind"], merge["frees"]) == ("merge", {"beads": 3, "rigs": 2})
    assert (question["evidence"], question["frees"]) == (["Which colour?"], {"beads": 1, "rigs": 1})
    assert sorted(item["id"] for item in question["beads"]) == ["app-2", "app-3"]
    assert 'ab swarm answer bead://app/app-2 "TEXT"' in question["command"]
    for decision in (merge, question, plan):
        run_decision_command(user, decision["command"])
    swarm.wait_for_states(app_2="delivered", app_3="delivered", app_4="delivered")
    first = user.json("brief")
    assert [item["id"] for item in first["landed"]] == ["app-1"]
    assert [decision["kind"] for decision in first["decisions"]] == ["merge"] * 3
    assert swarm.run_until_idle()["app-1"] == "landed"
    assert user.json("brief")["landed"] == []
    assert "app-1  Title of app-1" in user.run("brief", "--since", "1h").out


def test_manual_run_decisions_from_question_to_push(swarm, user):
    app = swarm.create_project(bead("app-1"), coder=QUESTION_SCRIPT)
    app.set_gates(tests=[{"name": "looks", "humanOnly": True, "reason": "By eye"}])
    app.run_git("clone", "-q", "--bare", ".", user.home / "app.git")
    app.run_git("remote", "add", "origin", user.home / "app.git")
    renamed_path = app.path.rename(user.home / "it's $HOME")
    user.json("config", "set", "contexts.work.rigs.app.path", renamed_path)
    app.path = renamed_path
    app.run_relay("run", expected_exit_code=10)
    for kind in ("question", "gate", "merge"):
        if kind == "merge":
            app.run_relay("review", expected_exit_code=10)
            app.run_git("switch", "-qc", "elsewhere")
        (decision,) = list_decisions(user)
        assert decision["kind"] == kind
        run_decision_command(user, decision["command"])
    after = user.json("brief")
    assert (after["decisions"], [item["id"] for item in after["landed"]]) == ([], ["app-1"])
    assert app.run_git("show", "main:app-1.txt", cwd=user.home / "app.git") == "1"


def test_manual_failure_reported_and_closed_bead_omitted(swarm, user):
    coder = f"case $AB_BEAD in app-1) {QUESTION_SCRIPT};; *) {build_failure_script('auth')};; esac"
    app = swarm.create_project(bead("app-1"), bead("app-2"), coder=coder)
    app.run_relay("run", expected_exit_code=10)
    assert user.run("relay", "run", "app-2").code == 11
    user.json("close", "app-1", "--force")
    brief = user.json("brief")
    assert brief["decisions"] == []
    assert [group["command"] for group in brief["failed"]] == ["ab relay resume bead://app/app-2"]


@pytest.mark.parametrize("limit", ["bead", "context", "patrol"])
def test_budget_decision_command_raises_limit(swarm, user, limit):
    coder = f"{EDIT_SCRIPT}; {build_report_script('success', usage={'usd': 2})}"
    swarm.create_project(
        build_epic(), build_task("app-1", priority=0), build_task("app-2"), bead("app-3", "app-2"), coder=coder
    )
    arguments = {"bead": ["app-2", "--per-bead", 0], "context": ["--context", "work", "--per-day", 1]}
    if limit in arguments:
        user.json("swarm", "budget", *arguments[limit])
    swarm.run_until_idle("--max-workers", 1, *(["--budget", 1] if limit == "patrol" else []))
    (budget,) = (decision for decision in list_decisions(user) if decision["kind"] == "budget")
    assert "app-2" in [item["id"] for item in budget["beads"]]
    assert budget["frees"]["beads"] >= 2
    assert user.json("brief")["cost"]["work"]["usd"] == 2
    assert user.json("brief")["cost"]["work"]["usd"] is None
    run_decision_command(user, budget["command"] + (" --until-idle" if limit == "patrol" else ""))
    if limit != "patrol":
        assert "budget" not in [decision["kind"] for decision in list_decisions(user)]
        swarm.run_until_idle()
    assert swarm.states["app-2"] == "delivered"


def test_lock_steal_request_and_scope_decisions(user):
    raised = bead("boss-1", ("discovered-from", "external:app:app-1"), labels=["needs-approval", "rig:web"])
    user.add_rig("app", bead("app-1", labels=["rig:web"]), bead("app-2", "app-1"))
    user.add_rig("boss", raised, bead("boss-2", labels=["needs-approval"], status="closed"))
    user.json("config", "set", "contexts.work.boss", user.home / "boss")
    user.json("lock", "acquire", "a.py", "--as", "ann@app")
    user.run("lock", "acquire", "a.py", "--as", "bob@app", "--steal")
    request_arguments = ["mail", "send", "--to", "human@localhost", "-t", "request", "-s"]
    for _ in range(2):
        user.json(*request_arguments, "May I?\x1b[2J", "-b", "$ rm -rf x", "--as", "ann@app")
    user.json(*request_arguments, "New work", "--thread", "scope:boss-1", "--as", "sheriff@boss")
    decisions = list_decisions(user)
    assert [(decision["kind"], decision["frees"]["beads"]) for decision in decisions] == [
        ("scope", 1),
        ("lock-steal", 0),
        ("request", 0),
    ]
    screen = user.run("brief").out
    assert "\x1b" not in screen
    assert "│ $ rm -rf x" in screen
    user.env["AB_AGENT"] = "bob@app"
    assert [decision["kind"] for decision in list_decisions(user)] == ["scope"]
    del user.env["AB_AGENT"]
    for decision in decisions:
        run_decision_command(user, decision["command"])
    assert list_decisions(user) == []
    assert [lock["holder"] for lock in user.json("lock", "list")] == ["bob@app"]


def test_single_failure_keeps_bead_id(user):
    user.add_rig("app", bead("app-1"))
    add_worker(user, "app-1", "failed", "The branch of app-1 is gone.")
    assert user.json("brief")["failed"][0]["cause"] == "The branch of app-1 is gone."


def test_last_viewed_updated_only_by_user_per_context(user):
    user.add_rig("app", bead("app-1"), bead("app-2"))
    user.add_rig("blog", bead("blog-1"), context="home")
    for name in ("app-1", "app-2"):
        add_worker(user, name, "failed", f"The branch of {name} is gone.")
    add_worker(user, "blog-1", "landed", context="home", rig="blog")
    user.json("brief", "--peek")
    user.json("brief", "--since", "1d")
    for name, value in (("AB_AGENT", "ann@app"), ("AB_CONTEXT", "work")):
        user.env[name] = value
        output = json.dumps(user.json("brief"))
        assert "blog" not in output
        assert "home" not in output
        del user.env[name]
    (group,) = user.json("brief", "--context", "work")["failed"]
    assert (group["cause"], len(group["beads"])) == ("The branch of REF is gone.", 2)
    later = user.json("brief")
    assert (later["failed"], [item["id"] for item in later["landed"]]) == ([], ["blog-1"])
    assert ("Workers are failed.", 2) in [(cause["reason"], cause["count"]) for cause in later["not_running"]]


def test_idle_reasons_listed(swarm, user):
    user.add_rig("app", build_epic(status="open"), build_task("app-1"))

    def get_idle_reasons():
        return " ".join(cause["reason"] for cause in user.json("brief", "--peek")["not_running"])

    assert "No epic is in progress" in get_idle_reasons()
    user.json("update", "app-0", "-s", "in_progress")
    assert get_idle_reasons() == "No patrol is running."
    swarm.run_until_idle()
    assert "ab relay init" in get_idle_reasons()
    user.json("swarm", "pause")
    assert "It is paused." in get_idle_reasons()


@pytest.mark.parametrize("text", ["soon", "25:00", "-3h", "nan", "12", "9999-01-01", ""])
def test_invalid_since_rejected(user, text):
    result = user.run("brief", "--since", text)
    assert (result.code, "is not a past time" in result.err) == (2, True)


@pytest.mark.parametrize("damage", ["", "[]", '{"version": 1, "value": "x"}', "\xff"])
def test_damaged_last_viewed_file_ignored(user, damage):
    user.add_rig("app", bead("app-1"))
    user.json("brief")
    (user.home / ".local/state/allbeads/swarm/brief/work.look.json").write_text(damage, encoding="latin-1")
    assert user.json("brief")["since"] == {"work": None}
    assert user.json("brief")["since"]["work"]
