"""Real role servers, with scripted providers in the real sandbox."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.ask import queue_helpers
from tests.ask.helpers import build_failure_script, needs_sandbox
from tests.ask.queue_helpers import BLOCKING_SCRIPT
from tests.helpers import wait_until

harness = queue_helpers.harness
pytestmark = needs_sandbox


def wait_for_busy_server(user, excluded_pid=None):
    def get_busy_pid():
        status = user.json("ask", "status", "architect")
        if status["status"] == "busy" and status["processes"][0]["pid"] != excluded_pid:
            return status["processes"][0]["pid"]
        return None

    return wait_until(get_busy_pid)


def test_server_starts_on_demand_and_exits_when_idle(user, harness):
    harness.write_file("agents/architect/run.sh", f"#!/bin/sh\ntouch {user.home}/ran\n")
    completed = subprocess.run(
        ["ask", "architect"],
        input="Offline?\n",
        env=user.env,
        cwd=harness.path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (completed.returncode, completed.stdout) == (
        0,
        "ANSWER: yes\nRATIONALE: The contract says so.\nREFS: contracts/sync.md\n",
    )
    [answer] = harness.path.glob("agents/architect/outbox/*.json")
    assert json.loads(answer.read_text())["answer"] == "yes"
    assert not list(harness.path.glob("agents/architect/inbox/*.json"))
    assert sorted(event["type"] for event in user.json("ask", "log", "architect")) == ["answer", "question"]
    wait_until(lambda: not user.json("ask", "status", "architect")["processes"])
    assert not (user.home / "ran").exists()


def test_killed_turn_retried_then_reported(user, harness):
    harness.set_provider("first", BLOCKING_SCRIPT)
    with ThreadPoolExecutor() as pool:
        future = pool.submit(user.run, "ask", "architect", "Why?", "--retries", 1, "--json")
        os.kill(first := wait_for_busy_server(user), signal.SIGKILL)
        os.kill(wait_for_busy_server(user, excluded_pid=first), signal.SIGKILL)
        result = future.result()
    assert (result.code, result.json["attempts"]) == (4, 2)
    assert "Why?" in harness.read_file(f"agents/architect/inbox/{result.json['id']}.json")
    harness.write_file("contracts/go", "")
    assert user.json("ask", "retry", result.json["id"])["answer"] == "at last"


def test_server_lifecycle_with_timeout_and_run_script(user, harness):
    harness.set_provider("first", BLOCKING_SCRIPT)
    user.env["ASK_TIMEOUT"] = "0.1"
    timed_out = user.run("ask", "architect", "Why?", "--json")
    assert (timed_out.code, timed_out.json["status"]) == (3, "timeout")
    pid = wait_for_busy_server(user)
    assert user.json("ask", "up", "architect")["pid"] == pid
    assert user.json("ask", "down", "architect")["stopped"]
    assert [(question["status"], question["attempts"]) for question in user.json("ask", "peek")] == [("queued", 0)]
    harness.write_file("contracts/go", "")
    script = harness.path / "agents/architect/run.sh"
    with subprocess.Popen([script], env=user.env, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "architect is up" in process.stdout.readline()
            assert user.json("ask", "collect", timed_out.json["id"], "--timeout", 60)["answer"] == "at last"
            assert user.json("ask", "up", "architect") == {
                "agent": "architect",
                "pid": process.pid,
                "was_running": True,
            }

            harness.set_provider("first", build_failure_script("service"))
            refused = user.run("ask", "architect", "Again?", "--timeout", 60, "--retries", 1, "--json")
            assert (refused.code, refused.json["attempts"]) == (2, 2)

            harness.write_file("contracts/sync.md", "Retry twice.\n")
            wait_until(
                lambda: (
                    "contracts/sync.md was changed" in json.dumps(user.json("mail", "inbox", "--as", "engineer@app"))
                )
            )
            assert len(harness.read_events("answer")) == 1
        finally:
            process.terminate()
    assert process.returncode == 0
    assert user.json("ask", "status", "architect")["status"] == "down"


def test_waiting_or_collecting_does_not_undo_down(user, harness):
    harness.set_provider("first", BLOCKING_SCRIPT)
    with ThreadPoolExecutor() as pool:
        future = pool.submit(user.run, "ask", "architect", "Why?", "--json")
        wait_for_busy_server(user)
        user.json("ask", "down", "architect")
        result = future.result()
    assert (result.code, result.json["status"]) == (2, "unavailable")
    assert user.run("ask", "collect", result.json["id"], "--timeout", 0).code == 3
    assert user.json("ask", "status", "architect")["processes"] == []


def test_drop_question_to_unknown_role(user, harness):
    question_id = user.run("ask", "stauts", "architect", "--json").json["id"]
    assert [question["id"] for question in user.json("ask", "peek")] == [question_id]
    user.json("ask", "drop", question_id)
    assert user.json("ask", "peek") == []


def test_escalation_without_answer_text(user, harness):
    harness.set_provider("first", """echo '{"cannot_answer": true, "escalate_to": "human"}'""")
    for _ in range(2):
        assert user.run("ask", "architect", "When?", "--json").json["status"] == "escalated"
    [request] = user.json("mail", "requests")
    user.json("mail", "answer", request["ref"], "Monday")
    assert "decision" in [node["type"] for node in user.json("ask", "trace")["nodes"]]


def test_detached_server_logs_repeated_warning_once(user, harness):
    harness.set_role_settings("product", code="maybe")
    user.json("ask", "up", "architect")
    for text in ("First?", "Second?"):  # each question scans for changes, which loads every role
        assert user.json("ask", "architect", text)["answer"] == "yes"
    log_path = Path(harness.project.state_directory, "processes/architect.log.jsonl")
    [entry] = map(json.loads, log_path.read_text().splitlines())
    assert (entry["version"], entry["event"]) == (1, "warning")
    assert "`maybe` is not a permission" in entry["text"]
