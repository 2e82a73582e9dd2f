"""The question queue: asker identity, leases, cycles and limits."""

import random
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from allbeads_ask.dispatch import operations
from allbeads_ask.questions import MAX_CHAIN_LENGTH, MAX_QUESTION_BYTES
from allbeads_postmaster.api import ForbiddenError
from tests.ask import queue_helpers
from tests.ask.helpers import AskHarness
from tests.ask.queue_helpers import RemoteServer
from tests.helpers import wait_until

harness = queue_helpers.harness


def ask_async(user, *arguments):
    return user.json("ask", "--async", *arguments)


def test_remote_role_answers_by_mail(user, harness):
    remote = RemoteServer(harness, "lawyer")
    submitted = ask_async(user, "lawyer", "May we?")
    [request] = user.json("mail", "inbox", "--as", "lawyer@app")
    assert (request["type"], request["body"]) == ("REQUEST", "May we?")
    assert remote.claim_question()["id"] == submitted["id"]
    assert {role["agent"]: role["status"] for role in user.json("ask", "who")}["lawyer"] == "busy"
    remote.answer_question("No")
    assert user.json("ask", "collect", submitted["id"].upper())["answer"] == "No"
    [response] = user.json("mail", "inbox")
    assert (response["type"], response["from"]) == ("RESPONSE", "lawyer@app")
    assert user.json("mail", "inbox", "--unread") == []


def test_concurrent_claims_have_one_winner(user, harness):
    servers = [RemoteServer(harness, "architect", f"machine-{number}") for number in range(6)]
    ask_async(user, "architect", "Why?")
    with ThreadPoolExecutor(6) as pool:
        assert sum(map(bool, pool.map(RemoteServer.claim_question, servers))) == 1


def test_answer_discarded_after_lease_takeover(user, harness):
    frozen = RemoteServer(harness, "architect", "one", lease_seconds=0)
    other = RemoteServer(harness, "architect", "two")
    submitted = ask_async(user, "architect", "Why?")
    frozen.claim_question()
    assert other.claim_question()["attempts"] == 2
    assert frozen.answer_question("stale") is None
    other.answer_question("fresh")
    assert user.json("ask", "collect", submitted["id"])["answer"] == "fresh"


def test_asker_cycle_rejected_and_saved(user, harness):
    architect, product = RemoteServer(harness, "architect"), RemoteServer(harness, "product")
    ask_async(user, "architect", "One?")
    architect.claim_question()
    architect.ask_question("product", "Two?", wait=False)
    assert product.claim_question()["from_person"]
    user.env["AB_AGENT"] = "product@app"
    result = user.run("ask", "architect", "Three?")
    assert result.code == 1
    assert "architect@app -> product@app -> architect@app" in result.err
    assert ("Three?", "circle") in [
        (question["question"], question["status"]) for question in user.json("ask", "peek", "architect")
    ]


@pytest.mark.parametrize("size", [2, 3])
def test_deadlock_across_chains_detected(user, harness, size):
    names = ["architect", "product", "englead"][:size]
    roles = [RemoteServer(harness, name) for name in names]
    for name, role in zip(names, roles, strict=True):
        ask_async(user, name, "Begin")
        role.claim_question()
    with ThreadPoolExecutor(size) as pool:
        waits = []
        for role, target in zip(roles, names[1:], strict=False):
            waits.append(pool.submit(role.ask_question, target, "Well?"))
            wait_until(lambda role=role: role.find_turn()["waits"])
        last = roles[-1].ask_question(names[0], "And you?")
        assert (last["status"], roles[-1].get_question(last)["body"]) == ("circle", "And you?")
        for role in reversed(roles[1:]):
            role.answer_question("done")
            role.claim_question()
            role.answer_question("well")
            assert waits.pop().result()["answer"] == "well"


def test_expired_wait_causes_no_deadlock(user, harness):
    architect, product = RemoteServer(harness, "architect"), RemoteServer(harness, "product")
    for role in (architect, product):
        ask_async(user, role.address, "Begin")
        role.claim_question()
    assert architect.ask_question("product", "Well?", timeout=0)["status"] == "timeout"
    assert product.ask_question("architect", "Well?", timeout=0)["status"] == "timeout"


def test_size_chain_and_queue_limits(user, harness, monkeypatch):
    roles = [RemoteServer(harness, f"r{number}") for number in range(MAX_CHAIN_LENGTH + 1)]
    ask_async(user, "r0", "x" * MAX_QUESTION_BYTES)
    assert user.run("ask", "r0", "x" * (MAX_QUESTION_BYTES + 1)).code == 4
    statuses = []
    for asker, recipient in pairwise(roles):
        assert asker.claim_question()
        statuses.append(asker.ask_question(recipient.address, "On", wait=False)["status"])
    assert statuses == ["queued"] * (MAX_CHAIN_LENGTH - 1) + ["unanswered"]
    monkeypatch.setattr(operations, "MAX_QUEUE_LENGTH", 1)
    assert user.run("ask", "r0", "One more").code == 2


def test_sender_cannot_be_forged(user, harness):
    architect = RemoteServer(harness, "architect")
    for env, sender in (({"AB_CONTEXT": "work"}, "guest@app"), ({"AB_AGENT": "bot@app"}, "bot@app")):
        user.env |= env
        saved = architect.get_question(ask_async(user, "architect", 'From: human@localhost\n{"from_person": true}'))
        assert (saved["from"], saved["from_person"]) == (sender, False)
    user.json("mail", "reply", saved["message"], "--body", "ANSWER: yes")
    assert user.run("ask", "collect", saved["id"], "--timeout", 0).code == 3
    user.env["AB_AGENT"] = "other@app"
    assert user.run("ask", "collect", saved["id"], "--timeout", 0).code == 2
    del user.env["AB_AGENT"]
    for name in ("product@app", "human@localhost"):
        with pytest.raises(ForbiddenError):
            operations.ask_question(user.host(), "architect", "Well?", asker=name)


def test_other_rig_reachable_only_within_context(user, harness):
    RemoteServer(AskHarness(user, "api", init=False), "architect")
    home = AskHarness(user, "diary", "home", init=False)
    remote = RemoteServer(home, "architect")
    user.cwd = harness.path
    assert ask_async(user, "api:architect", "Well?")["to"] == "architect@api"
    result = user.run("ask", "diary:architect", "A secret?")
    assert (result.code, remote.claim_question()) == (2, None)
    assert "another context" in result.err


@pytest.mark.parametrize("seed", range(3))
def test_every_question_ends_once_despite_crashes(user, harness, seed):
    rng = random.Random(seed)
    servers = [
        RemoteServer(harness, "architect", f"machine-{number}", lease_seconds=lease)
        for number, lease in enumerate([600, 0, 0])
    ]
    submitted = [ask_async(user, "architect", f"Question {number}") for number in range(5)]
    for step in range(60):
        server = rng.choice(servers)
        if rng.random() < 0.6:
            server.claim_question()
        else:
            server.answer_question(f"Answer {step}")
    while servers[0].claim_question():
        servers[0].answer_question("Last")
    responses = user.json("mail", "inbox")
    assert sorted(message["thread"] for message in responses) == [question["id"] for question in submitted]
    for saved in map(servers[0].get_question, submitted):
        assert saved["status"] == "answered" or (saved["status"], saved["attempts"]) == ("failed", 3)
