"""Real worker processes, with and without tmux."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from allbeads.testing import bead
from allbeads_swarm.processes import tmux
from tests.helpers import get_ids, wait_until
from tests.relay.helpers import SUCCESS_SCRIPT, build_report_script
from tests.swarm.harness import EDIT_SCRIPT, WAIT_SCRIPT, build_epic, build_task

BLOCKING_SCRIPT = f"{EDIT_SCRIPT}; {WAIT_SCRIPT}; {SUCCESS_SCRIPT}"


def run_tmux(swarm, *arguments):
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    argv = [*tmux.build_command(swarm.user.host(), "work"), *arguments]
    return subprocess.run(argv, env=swarm.user.env, capture_output=True, text=True, check=False).stdout


def test_kill_releases_worker_locks(swarm):
    swarm.create_project(bead("app-1"), coder=BLOCKING_SCRIPT)
    swarm.user.json("swarm", "spawn", "app-1")
    swarm.wait_for_states(app_1="running")
    for holder, path in (("relay-app-1@app", "auth.py"), ("ann@app", "other.py")):
        swarm.user.json("lock", "acquire", path, "--as", holder)
    swarm.user.json("swarm", "kill", "app-1")
    assert [lock["holder"] for lock in swarm.user.json("lock", "list")] == ["ann@app"]


def test_outcomes_detected_without_patrol(swarm):
    user, names = swarm.user, ("app-1", "app-2", "app-3")
    app = swarm.create_project(*map(bead, names))
    for name in names:
        user.json("swarm", "spawn", name)
    swarm.wait_for_states(app_1="delivered", app_2="delivered", app_3="delivered")
    wait_until(lambda: not swarm.list_processes())
    user.json("brief")
    app.run_git("merge", "-q", swarm.workers["app-1"]["branch"])
    user.json("relay", "status", "app-1")
    user.json("relay", "cleanup", "app-1")
    user.json("close", "app-2", "--force")
    assert swarm.states == {"app-1": "landed", "app-2": "closed", "app-3": "delivered"}
    assert [item["id"] for item in user.json("swarm", "list")] == ["app-3"]
    assert [[item["id"] for item in user.json("brief")["landed"]] for _ in range(2)] == [["app-1"], []]


def test_merge_removes_worktree_and_starts_dependent(swarm):
    app = swarm.create_project(build_epic(), build_task("app-1"), build_task("app-2", "app-1"), build_task("app-3"))
    swarm.start_patrol("--max-awaiting-review", 1)
    swarm.wait_for_states(app_1="delivered")
    assert list(swarm.workers) == ["app-1"]
    run = app.run_relay("status")
    swarm.user.json("update", "app-2", "-p", "0")
    app.run_git("merge", "-q", run["branch"])
    swarm.wait_for_states(app_1="landed", app_2="delivered")
    assert not Path(run["worktree"]).exists()
    assert app.run_git("show", f"{swarm.workers['app-2']['branch']}:app-1.txt") == "1"
    assert "already running" in swarm.user.run("swarm", "patrol", "--until-idle").err
    swarm.user.json("swarm", "stop")
    app.run_git("checkout", ".beads")
    held = swarm.user.json("swarm", "patrol", "--dry-run")["held"]
    assert "has landed" in next(item["reason"] for item in held if item["id"] == "app-1")


def test_tmux_workers_outlive_patrol_and_are_adopted(swarm):
    swarm.user.env["MY_TOKEN"] = "planted"
    app = swarm.create_project(
        build_epic(), build_task("app-1"), build_task("app-2"), coder=f"echo Thinking hard; {BLOCKING_SCRIPT}"
    )
    first = swarm.start_patrol()
    wait_until(lambda: "Thinking hard" in run_tmux(swarm, "capture-pane", "-p", "-t", "=app-app-0:=app-1"))
    swarm.wait_for_states(app_1="running", app_2="running")
    assert run_tmux(swarm, "list-windows", "-a", "-F", "#S #W").splitlines() == ["app-app-0 app-1", "app-app-0 app-2"]
    assert "planted" not in run_tmux(swarm, "show-environment", "-g")
    before = swarm.workers["app-1"]["pid"]
    first.kill()
    first.wait()
    run_tmux(swarm, "kill-window", "-t", "=app-app-0:=app-2")
    swarm.wait_for_states(app_2="dead")
    second = swarm.start_patrol("--until-idle")
    swarm.wait_for_states(app_2="running")
    assert swarm.workers["app-1"]["pid"] == before
    app.write_file(".resources/go", "")
    assert second.wait(60) == 0
    assert swarm.states == {"app-1": "delivered", "app-2": "delivered"}
    assert app.count_turns("coder", "first") == 1


def test_detached_worker_fails_after_max_restarts_with_work_kept(swarm):
    app = swarm.create_project(build_epic(), build_task("app-1"), coder=BLOCKING_SCRIPT)
    swarm.user.json("config", "set", "swarm.tmux", "false")
    swarm.user.json("config", "set", "swarm.max_restarts", "1")
    patrol = swarm.start_patrol("--until-idle")
    edits = Path(swarm.user.host().paths.state, "relay/worktrees/work/app/app-1/app-1.txt")
    for turn in (1, 2):
        wait_until(lambda: edits.exists() and len(edits.read_text().split()) == turn)  # noqa: B023
        assert not any(command.startswith("tmux") for command in swarm.list_processes())
        os.kill(swarm.workers["app-1"]["pid"], signal.SIGKILL)
    assert patrol.wait(60) == 0
    assert swarm.states == {"app-1": "failed"}
    app.write_file(".resources/go", "")
    swarm.user.json("swarm", "resume", "app-1")
    swarm.wait_for_states(app_1="delivered")
    assert edits.read_text().split() == ["1"] * 3


def test_worker_parked_until_quota_reset(swarm):
    quota_script = """echo '{"status": "provider-failure", "summary": "", "reason": "quota", "resets_at": '$AT'}'"""
    coder = (
        f"if [ $TURN = 1 ]; then AT=$(($(date +%s) + 3)); echo $AT > at; {quota_script}; "
        f"else date +%s >> at; {SUCCESS_SCRIPT}; fi"
    )
    app = swarm.create_project(build_epic(), build_task("app-1"), coder=coder)
    assert swarm.run_until_idle() == {"app-1": "delivered"}
    reset, resumed = app.run_git("show", f"{swarm.workers['app-1']['branch']}:at").split()
    assert int(reset) <= int(resumed)
    assert "parked" in swarm.log


def test_question_frees_slot_and_answer_resumes_run(swarm):
    question_script = build_report_script("human-action-required", "Which colour?")
    coder = (
        f"if [ $AB_BEAD = app-1 ] && ! grep -q Blue ~/prompt; then {question_script} "
        f"else {EDIT_SCRIPT}; {SUCCESS_SCRIPT}; fi"
    )
    swarm.create_project(build_epic(), build_task("app-1"), build_task("app-2"), coder=coder)
    swarm.start_patrol("--max-workers", 1)
    swarm.wait_for_states(app_1="waiting", app_2="delivered")
    assert swarm.workers["app-1"]["reason"] == "Which colour?"
    swarm.user.json("swarm", "answer", "app-1", "Blue")
    swarm.wait_for_states(app_1="delivered")


def test_approved_plan_resumes_worker(swarm):
    app = swarm.create_project(build_epic(), build_task("app-1", labels=["risk:money-path"]))
    swarm.start_patrol()
    swarm.wait_for_states(app_1="waiting")
    app.run_relay("approve")
    swarm.wait_for_states(app_1="delivered")


def test_pause_survives_restart_and_stop_ends_all_processes(swarm):
    app = swarm.create_project(build_epic(), build_task("app-1"), build_task("app-2"), coder=BLOCKING_SCRIPT)
    patrol = swarm.start_patrol("--max-workers", 1)
    swarm.wait_for_states(app_1="running")
    swarm.user.json("swarm", "pause", "--context", "work")
    patrol.kill()
    patrol.wait()
    assert swarm.run_until_idle() == {"app-1": "paused"}
    patrol = swarm.start_patrol("--max-workers", 1)
    swarm.user.json("swarm", "resume")
    swarm.wait_for_states(app_1="running")
    assert swarm.user.run("swarm", "kill").code == 2
    wait_until(lambda: swarm.log.count("started") == 3)
    swarm.user.json("swarm", "stop")
    assert patrol.wait(10) == 0
    wait_until(lambda: not swarm.list_processes(), 10)
    app.write_file(".resources/go", "")
    assert swarm.run_until_idle() == {"app-1": "delivered", "app-2": "delivered"}


def test_closed_bead_ends_worker(swarm):
    swarm.create_project(build_epic(), build_task("app-1"), coder=BLOCKING_SCRIPT)
    swarm.user.json("swarm", "spawn", "app-1")
    wait_until(lambda: swarm.workers["app-1"]["provider"])
    assert "already has a worker" in swarm.user.run("swarm", "spawn", "app-1").err
    swarm.user.json("close", "app-1", "--force")
    assert swarm.run_until_idle() == {"app-1": "closed"}


def test_sheriff_patrols_only_when_enabled(swarm):
    swarm.create_project(build_epic(), build_task("app-1"))
    swarm.user.json("sheriff", "once")
    assert swarm.workers == {}
    swarm.user.json("config", "set", "contexts.work.swarm.patrol", "true")
    swarm.user.json("sheriff", "once")
    swarm.wait_for_states(app_1="delivered")
    swarm.user.json("sheriff", "start")
    try:
        bead_id = swarm.user.json("create", "More", "--parent", "app-0")["id"]
        wait_until(lambda: swarm.states.get(bead_id) == "delivered")
    finally:
        swarm.user.json("sheriff", "stop")


def test_confined_caller_sees_one_context_and_cannot_control_workers(swarm):
    for name in ("zebra", "quail"):
        swarm.create_project(
            build_epic(f"{name}-0"), build_task(f"{name}-1", parent=f"{name}-0"), name=name, context=name
        )
    swarm.run_until_idle()
    swarm.user.env["AB_CONTEXT"] = "zebra"
    for arguments in (["list"], ["logs"], ["patrol", "--dry-run"]):
        output = swarm.user.run("--json", "swarm", *arguments).out
        assert "zebra-1" in output
        assert "quail" not in output
    for verb in ("spawn", "pause", "resume", "stop", "kill", "release", "logs", "attach"):
        assert swarm.user.run("swarm", verb, "quail-1").code != 0
    assert swarm.user.run("--json", "swarm", "release", "zebra-1").json["error"]["code"] == "forbidden"
    assert swarm.user.run("--json", "swarm", "patrol", "--until-idle").json["error"]["code"] == "forbidden"


def test_ended_patrol_budget_applies_to_answered_worker(swarm):
    swarm.create_project(
        build_epic(), build_task("app-1"), coder=build_report_script("human-action-required", usage={"usd": 3})
    )
    swarm.run_until_idle("--budget", 2)
    swarm.user.json("swarm", "pause")
    for arguments in (["resume"], ["answer", "app-1", "Blue"], ["resume", "app-1"]):
        swarm.user.json("swarm", *arguments)
        wait_until(lambda: swarm.states["app-1"] not in ("starting", "running"))
    assert swarm.workers["app-1"]["cost"]["usd"] == 3


def test_stopped_worker_held_while_bead_missing_or_blocked(swarm):
    app = swarm.create_project(build_epic(), build_task("app-1"), bead("app-2"), coder=BLOCKING_SCRIPT)
    swarm.user.json("swarm", "spawn", "app-1")
    wait_until(lambda: swarm.workers["app-1"]["provider"])
    swarm.user.json("swarm", "stop")
    assert get_ids(swarm.user.json("swarm", "patrol", "--dry-run")["would_start"]) == ["app-1"]
    store = app.path / ".beads/issues.jsonl"
    original_text = store.read_text()
    swarm.user.write_store("app", build_epic())
    assert swarm.run_until_idle() == {"app-1": "queued"}
    store.write_text(original_text)
    swarm.user.json("dep", "add", "app-1", "app-2")
    assert swarm.run_until_idle() == {"app-1": "queued"}
    swarm.user.json("swarm", "stop")
    swarm.user.json("swarm", "kill", "app-1")
    assert swarm.run_until_idle() == {"app-1": "killed"}
