"""Escalation to another role and to the user."""

import json
from concurrent.futures import ThreadPoolExecutor

from allbeads_ask.dispatch import escalation, operations
from tests.ask import queue_helpers
from tests.ask.helpers import build_answer_script, needs_sandbox
from tests.ask.queue_helpers import RemoteServer

harness = queue_helpers.harness


def test_identical_questions_share_request_and_decision(user, harness):
    architect, product, bot = (RemoteServer(harness, name) for name in ("architect", "product", "bot"))
    first = bot.ask_question("architect", "Do we ship  on Friday?", wait=False)
    second = user.json("ask", "--async", "product", "do we ship on friday")
    for role in (architect, product):
        role.claim_question()
        role.escalate_question()
    third = user.run("ask", "architect", "Do we ship on Friday?", "--json")
    assert (third.code, third.json["status"], architect.claim_question()) == (1, "escalated", None)
    [request] = user.json("mail", "requests")
    assert "Friday" in json.dumps(user.json("brief"))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(operations.collect_answer, user.host(), second["id"])
        user.json("mail", "answer", request["ref"], "On Monday.")
        assert waiting.result()["answer"] == "On Monday."
    [decision] = harness.read_events("decision")
    assert (decision["by"], set(decision["sources"])) == (
        "human@localhost",
        {first["id"], second["id"], third.json["id"]},
    )
    assert "On Monday." in harness.read_file(decision["path"])
    assert user.json("mail", "inbox", "--as", "bot@app")[0]["body"].startswith("On Monday.")
    assert user.json("ask", "peek") == []


def test_only_user_settles_and_missed_answer_delivered_later(user, harness, monkeypatch):
    architect = RemoteServer(harness, "architect")
    submitted = user.json("ask", "--async", "architect", "May I drop the table?")
    architect.claim_question()
    request = architect.escalate_question()["request"]
    user.json("mail", "reply", request, "--as", "architect@app", "--body", "Approved: yes")
    assert user.run("ask", "collect", submitted["id"], "--timeout", 0).code == 3
    with monkeypatch.context() as patch:  # the process that settles the request fails to deliver the answer
        patch.setattr(escalation, "deliver_user_answers", lambda *_: None)
        user.json("mail", "deny", request, "Keep it.")
    assert harness.read_events("decision") == []
    assert user.json("ask", "collect", submitted["id"])["answer"] == "Denied. Keep it."
    assert len(harness.read_events("decision")) == 1


@needs_sandbox
def test_escalation_loop_ends_at_user(user, harness):
    harness.set_provider("first", build_answer_script("Not mine.", cannot_answer=True))
    harness.set_role_settings("architect", escalates_to="englead")
    result = user.run("ask", "englead", "What is the price?", "--json")
    assert (result.code, result.json["to"]) == (1, "architect@app")
    assert [event["to"] for event in harness.read_events("escalation")] == ["architect@app", "human"]
    user.json("ask", "down", "--all")
    user.json("mail", "answer", result.json["request"], "Ten.")
    assert [event["decision"] for event in harness.read_events("decision")] == ["Ten."]
    collected = user.run("ask", "collect", result.json["id"])
    assert collected.out.startswith("ANSWER: Ten.\n")
    assert "ANSWERED_BY: human@localhost" in collected.out
    assert not list(harness.path.glob("agents/*/inbox/*.json"))
