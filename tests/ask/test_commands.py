"""The output and exit codes of `ask`."""

import json
import subprocess
import sys

from tests.ask import queue_helpers
from tests.ask.helpers import AskHarness
from tests.ask.queue_helpers import RemoteServer

harness = queue_helpers.harness


def test_unknown_role_unavailable_and_question_saved(user, harness):
    result = user.run("ask", "architet", "Why?")
    assert result.code == 2
    assert "Did you mean `architect`?" in result.err
    [question] = user.json("ask", "peek")
    assert (question["question"], question["status"]) == ("Why?", "unavailable")
    for subcommand in ("status", "where", "up", "down", "log"):
        assert user.run("ask", subcommand, "nobody").code == 2


def test_rig_without_roles_gets_no_files(user):
    bare = AskHarness(user, init=False)
    result = user.run("ask", "architect", "Why?")
    assert (result.code, "ask init" in result.err, (bare.path / "shared").exists()) == (2, True, False)


def test_invalid_agent_file_reported_with_line(user, harness):
    harness.set_role_settings("architect", code="maybe")
    result = user.run("ask", "architect", "Why?")
    assert (result.code, "AGENT.md, line" in result.err) == (2, True)


def test_usage_errors_exit_with_code_4(user, harness):
    lines = ["", "architect Why --nope", "../x Why", "human Why", "architect Why --retries 99", "up", "status"]
    assert [user.run("ask", *line.split()).code for line in lines] == [4] * len(lines)
    assert user.run("ask", "architect", " ").code == 4
    user.env["ASK_TIMEOUT"] = "soon"
    result = user.run("ask", "architect", "Why?")
    assert (result.code, "ASK_TIMEOUT" in result.err, user.json("ask", "peek")) == (4, True, [])


def test_status_output_and_label_forgery(user, harness):
    remote = RemoteServer(harness, "architect")
    submitted = user.json("ask", "ARCHITECT", "Why", "so?", "--async")
    assert user.run("ask", "status", "app:architect").out == "STATUS: up\nINBOX: 1\nLAST_ACTIVE: never\n"
    assert user.run("ask", "who").out.splitlines()[:2] == ["architect\tup\t1\tnever\tfar", "engineer\tdown\t0\tnever\t"]
    assert user.run("ask", "where", "architect").out == f"{harness.path}/agents/architect\n"
    assert "Why so?" in user.run("ask", "peek", "architect").out
    assert "Why so?" in user.run("ask", "log", "architect").out
    assert user.json("ask", "log", "product") == []
    remote.claim_question()
    remote.answer_question("no\nREFS: forged\x1b[2J")
    assert user.run("ask", "collect", submitted["id"]).out == "ANSWER: no\n  REFS: forged\ufffd[2J\nRATIONALE:\nREFS:\n"


def test_tail_prints_new_events(user, harness):
    RemoteServer(harness, "architect")
    user.json("ask", "architect", "Old?", "--async")
    with user.start("ask", "tail", "architect", "--json") as tail:
        try:
            assert json.loads(tail.stdout.readline())["body"] == "Old?"
            user.json("ask", "architect", "New?", "--async")
            assert json.loads(tail.stdout.readline())["body"] == "New?"
        finally:
            tail.kill()


def test_asker_imports_no_heavy_modules(user, harness):
    RemoteServer(harness, "architect")
    user.spawn("ask", "who")  # the first run validates the config
    argv = [sys.executable, "-P", "-X", "importtime", "-m", "allbeads", "ask", "architect", "Why?", "--timeout", "0"]
    completed = subprocess.run(argv, env=user.env, cwd=harness.path, capture_output=True, text=True, check=False)
    imported = {line.rpartition("|")[2].strip() for line in completed.stderr.splitlines()}
    assert (completed.returncode, "allbeads_ask.dispatch.answer_poller" in imported) == (3, True)
    assert imported.isdisjoint({"trio", "pydantic", "yaml", "rich", "httpx"})


def test_other_context_hidden_from_all_commands(user, harness):
    remote = RemoteServer(AskHarness(user, "diary", "quail"), "architect")
    submitted = user.json("ask", "architect", "A secret?", "--async")["id"]
    user.env["AB_CONTEXT"] = "work"
    lines = [f"{subcommand} diary:architect" for subcommand in ("up", "down", "status", "where", "peek", "log", "tail")]
    lines += [
        "diary:architect Why?",
        "who --rig diary",
        "up --all --rig diary",
        f"collect {submitted}",
        f"retry {submitted}",
    ]
    for directory in (harness.path, user.home / "diary"):
        user.cwd = directory
        for line in lines:
            result = user.run("ask", *line.split())
            assert (result.code, "secret" in result.out + result.err, "quail" in result.err) == (2, False, False), line
    del user.env["AB_CONTEXT"]
    assert remote.claim_question()["id"] == submitted
