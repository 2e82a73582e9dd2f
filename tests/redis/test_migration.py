"""`ab mail move`."""

import itertools
import time
from datetime import datetime

import pytest

from allbeads.testing import User
from allbeads_ask.dispatch import escalation, queue
from allbeads_postmaster import bead_leases
from allbeads_postmaster.caller_session import CallerSession
from allbeads_postmaster.direct import run_operation
from allbeads_postmaster.mail.mailboxes import list_inbox
from allbeads_postmaster.mail.outbox import send_message
from allbeads_postmaster.migration import transfer
from allbeads_postmaster.migration.store_merge import StoreMerge
from allbeads_postmaster.storage.pool import MailStorePool
from allbeads_postmaster.storage.sqlite import SqliteMailStore
from allbeads_postmaster.storage.steps import write_transaction
from allbeads_postmaster.storage.transactions import build_sequence_key
from allbeads_redis.store import RedisStore
from allbeads_swarm.costs.mail_carrier import ab_mail_carriers
from tests.redis.server import RedisServer, configure_rigs


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path / "server") as running_server:
        yield running_server


@pytest.fixture
def other(tmp_path):
    return configure_rigs(User(tmp_path / "other"))


def populate_store(user, name):
    """Create a thread, an open request and a lock."""
    user.json(
        "mail", "send", "--as", f"{name}@api", "--to", "lee@api", "-s", f"From {name}", "--key", "k", "--critical"
    )
    user.json("mail", "reply", 1, "--as", "lee@api", "--body", f"To {name}")
    user.json("mail", "send", "--as", f"{name}@api", "--to", "human@localhost", "-t", "request", "-s", f"May {name}?")
    user.json("lock", "acquire", f"{name}.py", "--as", f"{name}@api")
    return user


def snapshot_mail(user):
    return [user.json("mail", "inbox", "--as", f"{name}@api") for name in ("ann", "lee")] + [
        user.json("mail", "requests"),
        user.json("lock", "list"),
    ]


def move_mail(user, *args):
    return user.run("mail", "move", *args, "--context", "work", "--json")


def get_mail_url(user):
    return user.host().context("work").settings["mail"]["url"]


def list_subjects(user, name="lee"):
    return sorted(message["subject"] for message in user.json("mail", "inbox", "--as", f"{name}@api"))


def test_round_trips_preserve_mail(user, server):
    populate_store(configure_rigs(user, "# my comment\n"), "ann")
    user.json("mail", "send", "--as", "me@blog", "--to", "you@blog", "-s", "Private")
    for number, url in enumerate([server.url, "sqlite:", server.url, server.url]):
        user.json("mail", "send", "--as", "ann@api", "--to", "lee@api", "-s", number)
        before = snapshot_mail(user)
        assert move_mail(user, url).json["to"] == get_mail_url(user) == url
        assert snapshot_mail(user) == before
    assert "Private" not in str(server.execute_command("HVALS", "allbeads:{work}:values"))
    assert "# my comment" in (user.home / ".config/allbeads/config.toml").read_text()


class SimulatedCrash(BaseException):
    pass


@pytest.mark.parametrize("is_leaving", [False, True])
def test_interrupted_move_completed_by_rerun(user, server, monkeypatch, is_leaving):
    populate_store(configure_rigs(user, server.render_config() if is_leaving else ""), "ann")
    before, url = snapshot_mail(user), "sqlite:" if is_leaving else server.url

    def wrap_write(original, countdown):
        def write_then_crash(store, work):
            result = original(store, work)
            if next(countdown) == 0:
                raise SimulatedCrash
            return result

        return write_then_crash

    for write_count in itertools.count():
        with monkeypatch.context() as patch:
            countdown = itertools.count(write_count, -1)
            for store_class in (SqliteMailStore, RedisStore):
                patch.setattr(store_class, "write", wrap_write(store_class.write, countdown))
            try:
                transfer.migrate_mail_store(user.host(), "work", {"url": url})
                break
            except SimulatedCrash:
                pass
        if write_count:  # sealed, so no lock is granted in a store that is being left
            error = user.run("lock", "acquire", "x", "--as", "x@api", "--json").json["error"]
            assert f"ab mail move {url}" in error["hint"]
    assert (write_count, get_mail_url(user), snapshot_mail(user)) == (3, url, before)


def test_running_process_follows_move(user, server):
    host = configure_rigs(user).host()
    with MailStorePool(host) as stores:
        stores.run(send_message(CallerSession(host), agent="ann@api", to=["lee@api"], subject="Before"))
        assert move_mail(user, server.url).code == 0
        stores.run(send_message(CallerSession(host), agent="ann@api", to=["lee@api"], subject="After"))
    assert list_subjects(user) == ["After", "Before"]


def test_second_machine_merges_its_mail(user, other, server):
    populate_store(other, "bob")
    move_mail(populate_store(configure_rigs(user), "ann"), server.url)
    first = user.json("mail", "inbox", "--as", "lee@api")[0]
    assert move_mail(other, server.url).json["renumbered"] == {"1": 4, "2": 5, "3": 6}
    assert list_subjects(user) == list_subjects(other) == ["From ann", "From bob"]
    thread = user.json("mail", "thread", 4)
    assert [(message["id"], message.get("reply_to")) for message in thread] == [(4, None), (5, 4)]
    assert [(lock["holder"], lock["fence"]) for lock in user.json("lock", "list")] == [("ann@api", 1), ("bob@api", 2)]
    assert user.json("mail", "approve", "work/6")["to"] == ["bob@api"]
    repeated_flags = ("--as", "bob@api", "--to", "lee@api", "-s", "From bob", "--key", "k", "--critical")
    assert other.json("mail", "send", *repeated_flags)["id"] == 4
    assert len({agent["id"] for agent in user.json("mail", "agents")}) == 3
    # Bob's message is older and has a later id. It must not hide Ann's from a reader that pages by time.
    since = datetime.fromisoformat(first["created_at"]).timestamp() - 0.002
    page = run_operation(user.host(), list_inbox, agent="lee@api", since=since)
    assert [message["subject"] for message in page] == ["From ann"]


def test_questions_follow_renumbered_messages(user, other, server):
    def create_escalation(body):
        def store_question(transaction):
            question = queue.create_question(transaction, to="architect@api", body=body) | {"id": f"ask-{body}"}
            question = queue.send_question(transaction, question | {"from": "ann@api"}, "ann@api", "architect@api")
            escalation.escalate_question(
                transaction, question | {"asked": "architect@api", "rig": "api", "line": "main"}, "Unknown"
            )

        return write_transaction("work", store_question)

    for machine, body in ((configure_rigs(user), "first"), (other, "second")):
        with MailStorePool(machine.host()) as stores:
            stores.run(create_escalation(body))
        assert move_mail(machine, server.url).code == 0
    with MailStorePool(user.host()) as stores:
        questions = stores.read("work", queue.list_open_questions)
        escalations = stores.read("work", lambda transaction: list(transaction.scan("ask/escalated/")))
    assert [(question["body"], question["message"]) for question in questions] == [("first", 1), ("second", 3)]
    requests = sorted((stored["request"], *stored["waiting"]) for stored in escalations)
    assert requests == [(2, "ask-first"), (4, "ask-second")]


def test_conflicting_locks_abort_merge(user, other, server):
    move_mail(populate_store(configure_rigs(user), "ann"), server.url)
    other.json("lock", "acquire", "*.py", "--as", "bob@api")
    result = move_mail(other, server.url)
    assert (result.code, get_mail_url(other)) == (3, "sqlite:")
    other.json("lock", "release", "--as", "bob@api")
    assert move_mail(other, server.url).code == 0


def test_leave_and_rejoin_without_duplicates(user, other, server):
    move_mail(populate_store(configure_rigs(user), "ann"), server.url)
    move_mail(populate_store(other, "bob"), server.url)
    assert move_mail(user, "sqlite:").code == 0
    assert other.run("lock", "list", "--json").json["error"]["code"] == "mail-moved"
    assert move_mail(other, "--reopen").json["reopened"]
    for machine, subject in ((user, "Away"), (other, "Meanwhile")):
        machine.json("mail", "send", "--as", "ann@api", "--to", "lee@api", "-s", subject)
    assert move_mail(user, server.url).json["messages"] == 1
    assert list_subjects(other) == ["Away", "From ann", "From bob", "Meanwhile"]
    assert len(other.json("lock", "list")) == len(other.json("mail", "requests")) == 2


@pytest.mark.parametrize("skew", [-7200, 7200])
def test_lock_keeps_remaining_time(user, server, monkeypatch, skew):
    original = time.time
    monkeypatch.setattr(time, "time", lambda: original() + skew)
    move_mail(populate_store(configure_rigs(user), "ann"), server.url)
    [lock] = user.json("lock", "list")
    assert 3400 < datetime.fromisoformat(lock["expires_at"]).timestamp() - original() < 3700


def test_mail_moved_after_manual_config_edit(user, server):
    configure_rigs(populate_store(configure_rigs(user), "ann"), server.render_config())
    assert move_mail(user, server.url).json["messages"] == 3


def test_alias_of_same_server_moves_nothing(user, server):
    before = snapshot_mail(populate_store(configure_rigs(user, server.render_config()), "ann"))
    assert move_mail(user, server.url.removesuffix("/0")).json["entries"] == 0
    assert snapshot_mail(user) == before


def test_credentials_saved_and_dropped_with_server(user, tmp_path):
    configure_rigs(user).env["MAIL_PASSWORD"] = "correct horse"
    with RedisServer(tmp_path / "server", password="correct horse", tls=True) as server:
        assert move_mail(user, server.url, "--token-env", "MAIL_PASSWORD", "--ca-file", server.ca_file).code == 0
        assert user.json("lock", "list") == []
        assert move_mail(user, "sqlite:").code == 0
    assert user.host().context("work").settings["mail"]["token_env"] is None


def test_rejected_move_changes_nothing(user, tmp_path):
    before = snapshot_mail(populate_store(configure_rigs(user), "ann"))
    with RedisServer(tmp_path / "server", "--appendonly", "no") as server:
        assert "--force" in move_mail(user, server.url).json["error"]["hint"]
    assert move_mail(user, server.url).json["error"]["code"] == "mail-unavailable"
    assert (get_mail_url(user), snapshot_mail(user)) == ("sqlite:", before)
    user.env["AB_CONTEXT"] = "work"
    assert "Only the user" in move_mail(user, server.url).out


def test_incomplete_copy_not_activated(user, server, monkeypatch):
    before, original = snapshot_mail(populate_store(configure_rigs(user), "ann")), transfer._import_entries

    def import_with_loss(*args):
        merge, changes = original(*args)
        return merge, {key: value for key, value in changes.items() if key != "message/000000000000002"}

    monkeypatch.setattr(transfer, "_import_entries", import_with_loss)
    assert "lacks 2 of the entries" in move_mail(user, server.url).json["error"]["message"]
    move_mail(user, "--reopen")
    assert (get_mail_url(user), snapshot_mail(user)) == ("sqlite:", before)


@pytest.mark.parametrize(("origin", "expected"), [("theirs", []), ("ours", [2])])
def test_charges_appended_to_target_log_once(origin, expected):
    def build_log(log_origin):
        return {
            "counter/spend": 1,
            build_sequence_key("spend/log/", 1): {"number": 1, "origin": log_origin, "charges": [[7, 0.5]]},
        }

    merge = StoreMerge(build_log(origin), build_log("theirs"), 0, 0).merge_entries(ab_mail_carriers())
    assert [value["number"] for key, value in merge.changes.items() if key.startswith("spend/")] == expected
    assert merge.changes["counter/spend"] == 1 + len(expected)


def test_large_float_that_is_not_a_timestamp_survives_move(user, server, monkeypatch):
    real_time = time.time
    monkeypatch.setattr(time, "time", lambda: real_time() - 7200)
    configure_rigs(user)
    holder = bead_leases.LeaseHolder("machine", "actor", 60)

    def store_values(transaction):
        transaction.put("plugin/size", {"bytes": 5e9})
        lease = bead_leases.acquire_lease(transaction, "api/api-1", holder, "Title", (), "running")
        bead_leases.renew_lease(transaction, "api/api-1", lease["token"], 60, {"tokens": 2e9})

    with MailStorePool(user.host()) as stores:
        stores.run(write_transaction("work", store_values))
    assert move_mail(user, server.url).json["clock_gap"] == pytest.approx(7200, abs=30)
    with MailStorePool(user.host()) as stores:
        assert stores.read("work", lambda transaction: transaction.get("plugin/size")) == {"bytes": 5e9}
        [lease] = stores.read("work", bead_leases.list_leases)
    assert lease["details"] == {"tokens": 2e9}
    assert lease["until"] == pytest.approx(real_time() + 60, abs=30)
