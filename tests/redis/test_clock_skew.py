"""`ab mail move` converts the timestamps of every bundled plugin to the clock of the new store."""

import json
import re
import time
from functools import partial

import pytest

from allbeads.testing import bead
from allbeads_ask.dispatch import escalation, queue
from allbeads_postmaster.bead_leases import mark_lease_landed
from allbeads_postmaster.caller_session import CallerSession
from allbeads_postmaster.guards.hook import handle_hook_event
from allbeads_postmaster.lock_operations import acquire_locks
from allbeads_postmaster.mail.mailboxes import collect_reminders
from allbeads_postmaster.mcp.agents import ensure_project
from allbeads_postmaster.mcp.caller import McpCaller
from allbeads_postmaster.storage.pool import MailStorePool
from allbeads_postmaster.storage.transactions import MAX_KEY
from allbeads_relay.api import SharedStoreClient
from allbeads_relay.runs.lease_renewer import LeaseRenewer
from allbeads_swarm.costs.replication import sync_charges
from tests.ask.helpers import AskHarness
from tests.ask.queue_helpers import RemoteServer
from tests.redis.server import RedisServer
from tests.redis.test_budget import record_charge

CLOCK_SKEW = 86400
EXPECTED_FIELDS = {
    "message": {"sent"},
    "inbox": {"read", "last_read", "acknowledged"},
    "agent": {"since", "seen", "sending", "told"},
    "project": {"since"},
    "locks": {"locks.since", "locks.expires", "locks.edit.expires", "queue.expires"},
    "leases/open": {"since", "until"},
    "leases/finished": {"since", "until"},
    "ask/up": {"until"},
    "ask/turn": {"until", "waits"},
    "ask/question": {"not_before"},
    "ask/escalated": {"taken_until"},
    "spend/log": {"charges"},
}


def create_mail_and_locks(user):
    user.json("mail", "send", "--as", "ann@app", "--to", "bo@app", "-s", "Stop", "--critical")
    event = {"hook_event_name": "PreToolUse", "session_id": "1", "cwd": str(user.cwd), "tool_name": "Edit"}
    assert handle_hook_event(user.host(), "claude", event | {"tool_input": {"file_path": "a.py"}}) == {}
    session = CallerSession(user.host())
    with MailStorePool(user.host()) as stores:
        stores.run(collect_reminders(session, agent="bo@app"))
        stores.run(ensure_project(McpCaller(session, None), "app"))
        waiter = acquire_locks(session, agent="bo@app", paths=["a.py"], wait=60)
        _cancellation_step, enqueue_step = next(waiter), next(waiter)
        stores.write_batch("work", [enqueue_step.callback])
    user.json("mail", "ack", 1, "--as", "bo@app")


def create_questions(harness, monkeypatch):
    """Leave a turn that waits for a delayed question, and an escalation whose answer is being delivered."""
    architect, product = RemoteServer(harness, "architect"), RemoteServer(harness, "product")
    for text in ("Escalated?", "In progress?"):
        harness.user.json("ask", "--async", "architect", text)
    architect.claim_question()
    request_id = architect.escalate_question()["request"]

    def fail_to_record(*args, **kwargs):
        raise OSError("The disk is full.")

    monkeypatch.setattr(escalation, "record_decision", fail_to_record)
    harness.user.json("mail", "answer", request_id, "Yes")
    architect.claim_question()
    architect.ask_question("product", "Delayed?", timeout=0)
    question = product.claim_question()
    product.run_transaction(
        partial(queue.retry_or_abandon, question=question, final_status="failed", reason="", delay=30)
    )


def create_leases_and_charges(user):
    record_charge(user, 1)
    with SharedStoreClient(user.host(), "work") as client:
        for bead_id in ("app-1", "app-2"):
            LeaseRenewer(client, f"app/{bead_id}", bead(bead_id), dict).stop_renewal("waiting")
        client.run_write_transaction(mark_lease_landed, "app/app-2", "machine", "abc")
        sync_charges(user.host(), client)


def iter_timestamps(value, path):
    """Yield the path and the value of each number that is large enough to be a Unix time."""
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from iter_timestamps(member, (*path, key))
    elif isinstance(value, int | float) and value >= 1e9:
        yield path, value


def load_timestamps(user):
    with MailStorePool(user.host()) as stores:
        rows = stores.get_store("work").read(lambda entries: list(entries.scan("", MAX_KEY)))
    return dict(iter_timestamps({key: json.loads(text) for key, text in rows}, ()))


def test_every_stored_timestamp_shifted(user, tmp_path, monkeypatch):
    real_time = time.time
    monkeypatch.setattr(time, "time", lambda: real_time() - CLOCK_SKEW)
    harness = AskHarness(user)
    create_mail_and_locks(user)
    create_questions(harness, monkeypatch)
    create_leases_and_charges(user)
    before = load_timestamps(user)

    fields = {prefix: set() for prefix in EXPECTED_FIELDS}
    for key, *members in before:
        [prefix] = [prefix for prefix in EXPECTED_FIELDS if key.startswith(f"{prefix}/")]
        # List indexes and question ids are not field names.
        fields[prefix].add(".".join(name for name in members if re.fullmatch("[a-z_]+", str(name))))
    assert fields == EXPECTED_FIELDS

    with RedisServer(tmp_path / "server") as server:
        user.json("mail", "move", server.url)
        after = load_timestamps(user)
    shifts = {path: after[path] - timestamp for path, timestamp in before.items()}
    assert shifts == dict.fromkeys(before, pytest.approx(CLOCK_SKEW, abs=60))
