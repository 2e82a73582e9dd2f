"""The conversion of timestamps when mail moves to a store with another clock."""

import json
from collections.abc import Mapping, Sequence
from typing import NotRequired, TypedDict

import pytest

from allbeads.model import JsonValue
from allbeads.protocols.mail import MailCarrier, Timestamp
from allbeads_postmaster import bead_leases
from allbeads_postmaster.caller_session import CallerSession
from allbeads_postmaster.guards.hook import handle_hook_event
from allbeads_postmaster.lock_operations import acquire_locks
from allbeads_postmaster.mail.mailboxes import collect_reminders
from allbeads_postmaster.mcp.agents import ensure_project
from allbeads_postmaster.mcp.caller import McpCaller
from allbeads_postmaster.migration.store_merge import StoreMerge
from allbeads_postmaster.migration.timestamps import shift_timestamps
from allbeads_postmaster.storage.pool import MailStorePool
from allbeads_postmaster.storage.steps import WaitStep, write_transaction
from allbeads_postmaster.storage.transactions import MAX_KEY

NOW = 1.8e9
OFFSET = 7200


class Reminder(TypedDict):
    due: Timestamp
    size_bytes: float
    snoozed: NotRequired[Timestamp | None]


@pytest.mark.parametrize(
    ("entry_type", "value", "expected"),
    [
        (Timestamp, NOW, NOW + OFFSET),
        (Timestamp, int(NOW), NOW + OFFSET),
        (Timestamp, 0, 0),
        (float, NOW, NOW),
        (JsonValue, [NOW], [NOW]),
        (Sequence[Timestamp], [NOW, 0], [NOW + OFFSET, 0]),
        (tuple[Timestamp, ...], [NOW, NOW], [NOW + OFFSET] * 2),
        (tuple[float, Timestamp], [NOW, NOW, NOW], [NOW, NOW + OFFSET, NOW]),
        (Mapping[str, Timestamp], {"a": NOW}, {"a": NOW + OFFSET}),
        (Reminder, {"snoozed": NOW, "undeclared": NOW}, {"snoozed": NOW + OFFSET, "undeclared": NOW}),
        (list[Reminder], [{"due": NOW, "snoozed": None}], [{"due": NOW + OFFSET, "snoozed": None}]),
    ],
)
def test_only_declared_fields_shifted(entry_type, value, expected):
    entries = {"a/1": value, "b/1": value}
    assert shift_timestamps(entries, [("a/", entry_type)], OFFSET) == {"a/1": expected, "b/1": value}


def test_field_declared_twice_shifted_once():
    assert shift_timestamps({"a/1": NOW}, [("a/", Timestamp), ("a", Timestamp)], OFFSET) == {"a/1": NOW + OFFSET}


def test_carrier_declares_its_timestamps():
    carrier = MailCarrier("reminders", lambda merge: None, entry_types={"reminder/": Reminder})
    merge = StoreMerge({"reminder/1": {"due": NOW, "size_bytes": 5e9}}, {}, NOW, OFFSET).merge_entries([carrier])
    assert merge.changes == {"reminder/1": {"due": NOW + OFFSET, "size_bytes": 5e9}}


def iter_floats(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from iter_floats(item)
    elif isinstance(value, float):
        yield value


def test_every_postmaster_timestamp_declared(user, rigs, monkeypatch):
    monkeypatch.setattr("time.time", lambda: NOW)
    user.json("mail", "send", "--as", "ann@api", "--to", "bo@api", "-s", "Stop", "--critical")
    event = {"hook_event_name": "PreToolUse", "session_id": "1", "cwd": str(user.home / "api"), "tool_name": "Edit"}
    assert handle_hook_event(user.host(), "claude", event | {"tool_input": {"file_path": "a.py"}}) == {}
    session = CallerSession(user.host())
    holder = bead_leases.LeaseHolder("machine", "actor", 60)
    with MailStorePool(user.host()) as stores:
        stores.run(collect_reminders(session, agent="bo@api"))
        user.json("mail", "ack", 1, "--as", "bo@api")
        stores.run(ensure_project(McpCaller(session, None), "api"))
        stores.run(
            write_transaction("work", lambda txn: bead_leases.acquire_lease(txn, "api/1", holder, "", (), "running"))
        )
        waiter = acquire_locks(session, agent="bo@api", paths=["a.py"], wait=60)
        next(waiter)  # the cancellation step
        [(outcome, _)] = stores.write_batch("work", [next(waiter).callback])
        assert isinstance(waiter.send(outcome), WaitStep)
        rows = stores.get_store("work").read(lambda entries: list(entries.scan("", MAX_KEY)))
    source = {key: json.loads(text) for key, text in rows}
    # An offset that takes NOW to 1.0 leaves only undeclared timestamps above 1e9.
    changes = StoreMerge(source, {}, 0, 1 - NOW).merge_entries([]).changes
    assert sum(number >= NOW for number in iter_floats(source)) >= 18
    assert {key for key, value in changes.items() if any(number > 1e9 for number in iter_floats(value))} == set()
