"""The daemon as a real process, and the commands that control it."""

import json
import os
import plistlib
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from allbeads.testing import bead
from allbeads_boss.api import LocalChangeWatcher
from allbeads_sheriff.daemon import state_files
from tests.helpers import make_parent_edge, wait_until
from tests.sheriff import probed_daemon
from tests.sheriff.remote_repositories import build_manifest


@contextmanager
def running_daemon(user, signal_name="SIGTERM"):
    user.env.setdefault("AB_POSTMASTER__PORT", "0")
    argv = [sys.executable, "-P", probed_daemon.__file__, "sheriff", "--foreground", "--json"]
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, env=user.env, cwd=user.cwd, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as child:
        try:
            yield json.loads(child.stdout.readline())
            child.send_signal(number := signal.Signals[signal_name])
            assert child.wait(20) == (-9 if number == signal.SIGKILL else 0), child.stderr.read()
        finally:
            child.kill()


def get_rig_statuses(user):
    return {status["rig"]: status for status in user.json("sheriff", "status")["rigs"]}


def get_last_cycle(user):
    return user.json("sheriff", "status")["last_cycle"]


def wait_until_idle(user):
    """Return the last cycle, once the daemon of `running_daemon` has polled for changes and detected none."""
    probe = user.home / probed_daemon.PROBE_NAME
    probe.touch()
    wait_until(lambda: not probe.exists())
    return get_last_cycle(user)


def list_copies(user, rig="api"):
    return [
        record
        for record in user.json("list", "--rig", rig)
        if any("boss:" in label for label in record.get("labels", ()))
    ]


@pytest.fixture
def team(user):
    user.env |= {"AB_POSTMASTER__PORT": "0", "AB_SHERIFF__INTERVAL": "3600"}
    user.add_rig("api", bead("api-1"))
    user.add_rig("web")
    user.json("boss", "init", "hq", "--context", "work")
    yield user
    user.env.pop("AB_CONTEXT", None)
    user.json("sheriff", "stop")


def test_single_instance_across_start_kill_and_stop(team):
    assert (team.json("sheriff", "status")["running"], team.json("sheriff", "stop")["stopped"]) == (False, False)
    processes = [team.start("sheriff", "start", "--json") for _ in range(2)]
    first, second = (json.loads(process.communicate(timeout=60)[0]) for process in processes)
    assert (first["pid"], first["was_running"]) == (second["pid"], not second["was_running"])
    assert team.spawn("sheriff", "--foreground").code == 3
    assert team.json("postmaster", "status")["pid"] == first["pid"]

    os.kill(first["pid"], signal.SIGKILL)
    wait_until(lambda: not team.json("sheriff", "status")["running"])
    restarted = team.json("sheriff", "start")
    wait_until(lambda: get_last_cycle(team))
    assert f"as process {restarted['pid']}" in team.run("sheriff", "status").out
    assert team.json("sheriff", "stop") == {"stopped": True, "pid": restarted["pid"]}
    assert team.json("sheriff", "logs")[-1]["event"] == "stopped"
    assert not team.run("postmaster", "status", "--json").json["running"]


def test_local_changes_trigger_cycle_and_locks_do_not(team):
    with running_daemon(team):
        wait_until_idle(team)
        team.json("create", "Everywhere", "--rig", "hq", "-l", "rig:*")
        wait_until(lambda: list_copies(team))
        team.json("create", "Found", "--rig", "api", "-l", "rig:web")
        [request] = wait_until(lambda: team.json("mail", "requests"))
        idle_cycle = wait_until_idle(team)
        team.json("lock", "acquire", team.home / "api/file", "--as", "ann@api")
        assert wait_until_idle(team) == idle_cycle
        team.json("mail", "approve", request["ref"])
        wait_until(lambda: len(list_copies(team, "web")) == 2)
        team.add_rig("late")
        wait_until(lambda: list_copies(team, "late"))
        wait_until_idle(team)
        (team.home / "hq/manifests/default.xml").write_text(build_manifest("<project"))
        wait_until(lambda: "default.xml" in team.run("sheriff", "status").out)


def test_dolt_change_triggers_cycle_and_failing_export_does_not_loop(team, fake_bd):
    fake_bd.write_embedded_store("db", bead("db-1"))
    team.json("rig", "add", "db", "--context", "work")
    with running_daemon(team):
        wait_until_idle(team)
        fake_bd.write_embedded_store("db", bead("db-1", issue_type="epic"))
        wait_until((team.home / "hq/beads/shadow/db.jsonl").exists)
        fake_bd.write_embedded_store("db", fails="broken")
        wait_until_idle(team)


def test_daemon_survives_invalid_config(team):
    config = Path(team.host().paths.config)
    valid_config = config.read_text()
    config.write_text("[broken")
    assert team.run("sheriff", "start").code == 1
    with running_daemon(team) as daemon:
        for _ in range(2):
            config.write_text("[broken")
            wait_until(lambda: team.json("sheriff", "logs")[-1]["event"] == "problem")
            assert "config.toml" in team.json("sheriff", "status")["problems"][0]["message"]
            config.write_text(valid_config)
            wait_until(lambda: not team.json("sheriff", "status")["problems"])
            wait_until_idle(team)
        assert team.json("postmaster", "status")["pid"] == daemon["pid"]


def test_daemon_takes_over_from_external_postmaster(team):
    team.env["AB_SHERIFF__INTERVAL"] = "0.2"
    with team.start("postmaster", "serve", "--json") as other:
        try:
            other.stdout.readline()
            with running_daemon(team) as daemon:
                assert daemon["postmaster"]["pid"] == other.pid
                other.terminate()
                wait_until(lambda: team.run("postmaster", "status", "--json").json.get("pid") == daemon["pid"])
        finally:
            other.kill()


def test_port_conflict_reported_without_stopping_cycles(team):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        team.env["AB_POSTMASTER__PORT"] = str(listener.getsockname()[1])
        with running_daemon(team):
            wait_until(lambda: get_last_cycle(team))
            assert "can't be used" in team.run("sheriff", "status").out


def test_concurrent_once_creates_no_duplicates(team):
    team.env["AB_SHERIFF__INTERVAL"] = "0.1"
    with running_daemon(team):
        processes = [team.start("sheriff", "once", "--json") for _ in range(2)]
        discoveries = [bead(f"web-{number}", labels=["rig:api"]) for number in range(20)]
        originals = [bead(f"hq-e.{number}", make_parent_edge("hq-e"), labels=["rig:api"]) for number in range(20)]
        team.write_store("web", *discoveries)
        team.write_store("hq", bead("hq-e", issue_type="epic"), *originals)
        assert [json.loads(process.communicate(timeout=60)[0])["problems"] for process in processes] == [[], []]
        team.json("sheriff", "once")
    assert (len(list_copies(team)), len(team.json("mail", "requests"))) == (20, 20)


def test_confined_agent_cannot_see_other_contexts_or_control_daemon(team):
    team.add_rig("diary", context="private")
    team.json("boss", "init", "den", "--context", "private")
    for boss in ("hq", "den"):
        team.json("create", "Lost", "--rig", boss, "-l", f"rig:{boss}-nowhere")
    team.run("sheriff", "once")
    team.env["AB_CONTEXT"] = "work"
    for _ in range(2):
        for verb in ("status", "logs"):
            output = team.run("sheriff", verb, "--json").out
            assert ("hq-nowhere" in output, "den-" in output, "private" in output) == (True, False, False)
        team.run("sheriff", "once")
    for arguments in (["start"], ["stop"], ["install"], ["install", "--remove"], ["--foreground"]):
        assert "AB_CONTEXT" in team.spawn("sheriff", *arguments).err
    del team.env["AB_CONTEXT"]
    assert "den-nowhere" in team.run("sheriff", "status").out
    assert "den-nowhere" in team.run("doctor").out
    assert [entry["event"] for entry in team.json("sheriff", "logs")] == ["problem", "problem"]


def test_log_rotated_and_followed(user, monkeypatch):
    monkeypatch.setattr(state_files, "MAX_LOG_BYTES", 2000)
    host = user.host()
    state_files.append_log(host, [state_files.build_log_entry("note", "first\x1b[2J")])
    with user.start("sheriff", "logs", "--follow") as follower:
        try:
            assert follower.stdout.readline().endswith("first\ufffd[2J\n")
            for batch in range(6):
                texts = [f"{batch}.{number}" for number in range(10)]
                state_files.append_log(host, [state_files.build_log_entry("note", text) for text in texts])
                assert [follower.stdout.readline().split()[-1] for _ in texts] == texts
        finally:
            follower.kill()
    assert sum(path.stat().st_size for path in Path(host.paths.state).glob("sheriff/log*")) <= 4000
    assert [entry["text"] for entry in user.json("sheriff", "logs", "-n", "2")] == ["5.8", "5.9"]


@pytest.fixture
def user_with_token(user):
    user.write_config("[contexts.work]\nenv.GITHUB_TOKEN = '$WORK_TOKEN'")
    user.env |= {"WORK_TOKEN": "s3cr3t-0123456789", "XDG_STATE_HOME": f'{user.home}/100% "odd" \\ $state'}
    return user


def test_systemd_unit_is_valid_and_secret_free(user_with_token, tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    result = user_with_token.json("sheriff", "install", "--manager", "systemd")
    unit = Path(result["file"])
    assert (result["missing_variables"], "s3cr3t" in unit.read_text()) == (["WORK_TOKEN"], False)
    assert '/allbeads" "sheriff" "--foreground"' in unit.read_text()
    env = user_with_token.env | {"XDG_RUNTIME_DIR": str(tmp_path)}
    verification = subprocess.run(
        ["systemd-analyze", "verify", "--user", unit], env=env, capture_output=True, check=False
    )
    assert (verification.returncode, b"allbeads" in verification.stderr) == (0, False), verification.stderr
    actions = [
        user_with_token.json("sheriff", "install", "--manager", "systemd", "--remove")["action"] for _ in range(2)
    ]
    assert (actions, unit.exists()) == (["removed", "absent"], False)


def test_launchd_job_runs_and_is_secret_free(user_with_token):
    text = Path(user_with_token.json("sheriff", "install", "--manager", "launchd")["file"]).read_bytes()
    job = plistlib.loads(text)
    assert (b"s3cr3t" in text, os.path.isabs(job["ProgramArguments"][0])) == (False, True)
    env = job["EnvironmentVariables"] | {"HOME": str(user_with_token.home), "AB_POSTMASTER__PORT": "0"}
    with subprocess.Popen(job["ProgramArguments"], env=env, cwd="/", stdout=subprocess.DEVNULL) as service:
        try:
            wait_until(lambda: get_last_cycle(user_with_token))
            assert (user_with_token.json("sheriff", "stop")["pid"], service.wait(20)) == (service.pid, 0)
        finally:
            service.kill()


@pytest.mark.parametrize(("action", "is_change"), [("lock", False), ("approve", True)])
def test_watcher_detects_decisions_and_ignores_locks(team, action, is_change):
    team.json("create", "Found", "--rig", "api", "-l", "rig:web")
    team.json("sheriff", "once")
    [request] = team.json("mail", "requests")
    commands = {
        "lock": ["lock", "acquire", team.home / "api/file", "--as", "ann@api"],
        "approve": ["mail", "approve", request["ref"]],
    }
    watcher = LocalChangeWatcher(team.host())
    watcher.reset_baseline(team.host())
    wake_event = threading.Event()
    watcher.wait_for_change(time.monotonic(), wake_event, lambda: None)  # records the open request
    poll_count = 0

    def before_poll():
        """Run the command before the first poll. A second call shows that the first poll detected nothing."""
        nonlocal poll_count
        poll_count += 1
        if poll_count == 1:
            team.json(*commands[action])
        else:
            wake_event.set()

    watcher.wait_for_change(time.monotonic() + 120, wake_event, before_poll)
    assert poll_count == (1 if is_change else 2)
