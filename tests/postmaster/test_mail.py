"""`ab mail`."""

import json
import sqlite3
import stat

import pytest

from allbeads_postmaster import limits
from allbeads_postmaster.direct import run_operation
from allbeads_postmaster.mail import mailboxes, outbox

pytestmark = pytest.mark.usefixtures("rigs")
HUMAN_ADDRESS = "human@localhost"


def send_mail(user, sender, to, subject="Hello", *flags):
    return user.json("mail", "send", "--as", sender, "--to", to, "--subject", subject, *flags)


def list_subjects(user, reader, *flags):
    return [message["subject"] for message in user.json("mail", "inbox", "--as", reader, *flags)]


def test_mail_crosses_rigs_and_is_escaped(user):
    body = "-- \x1b[2J [bold]é\n'\"; DROP TABLE entries"
    sent = send_mail(user, "ann@api", "Bo@WEB", "-Hi\x1b[2J", "--body", body)
    [received] = user.json("mail", "inbox", "--as", "bo@web")
    assert (received["id"], received["from"]) == (sent["id"], "ann@api")
    assert (received["body"], received["read_at"]) == (body, None)
    assert sent["not_seen_yet"] == ["bo@web"]
    for args in (["inbox"], ["read", 1]):
        assert "\x1b" not in user.run("mail", *args, "--as", "bo@web").out
    assert (list_subjects(user, "bo@web", "--unread"), list_subjects(user, "bo@api")) == ([], [])
    mail = user.home / ".local/state/allbeads/mail"
    assert {stat.S_IMODE(path.stat().st_mode) for path in (mail, *mail.iterdir())} == {0o700, 0o600}


@pytest.mark.parametrize(
    ("flags", "code", "expected_text"),
    [
        (["--to", "bo@wbe"], "not-found", "wbe"),
        (["--to", "bo@blog"], "forbidden", "another context"),
        (["--to", "bo@web", "--bcc", "cy@personal/blog"], "forbidden", "another context"),
        (["--to", "b o@web"], "usage", "not an address"),
        ([], "usage", "recipients"),
        (["--to", "bo@web", "--body", "x" * 300_000], "usage", "limit"),
        (["--to", "bo@web", "--type", "response"], "usage", "reply"),
        (["--to", "bo@web", "--type", "reqest"], "usage", "REQUEST"),
    ],
)
def test_rejected_mail_not_delivered(user, flags, code, expected_text):
    error = user.run("mail", "send", "--as", "ann@api", "-s", "Hello", *flags, "--json").json["error"]
    assert (error["code"], expected_text in error["message"] + error["hint"]) == (code, True)
    assert list_subjects(user, "bo@web") == list_subjects(user, "bo@blog") == []


def test_broadcast_reaches_current_and_new_agents(user, clock):
    for agent in ("bo@api", "cy@web"):
        user.json("mail", "heartbeat", "--as", agent)
    assert send_mail(user, "ann@api", "all@api", "Pausing")["type"] == "BROADCAST"
    inboxes = [list_subjects(user, address) for address in ("ann@api", "bo@api", "cy@web", "new@api")]
    assert inboxes == [[], ["Pausing"], [], ["Pausing"]]
    clock(2 * 86400)
    assert list_subjects(user, "late@api") == []


def test_thread_visibility(user):
    first = send_mail(user, "ann@api", "bo@api", "Plan", "--bcc", "cy@api")
    send_mail(user, "ann@api", "bo@api", "Other", "--thread", "api-7")
    reply = user.json("mail", "reply", first["id"], "--as", "bo@api", "--body", "Fine")
    assert (reply["to"], reply["subject"], reply["thread"]) == (["ann@api"], "Re: Plan", first["thread"])
    assert list_subjects(user, "bo@api", "--unread") == ["Other"]
    thread = user.json("mail", "thread", reply["id"], "--as", "bo@api")
    assert [(message["subject"], message["bcc"]) for message in thread] == [("Plan", []), ("Re: Plan", [])]
    assert len(user.json("mail", "thread", "api-7", "--as", "bo@api")) == 1
    for args in (["read", 1], ["thread", 1], ["reply", 1], ["ack", 1], ["thread", "api-7"]):
        assert user.run("mail", *args, "--as", "di@api").code == 1
    assert user.json("mail", "search", "plan", "--as", "di@api") == []


@pytest.mark.parametrize(
    ("text", "count"),
    [('src/a.py "', 1), ("STRASSE 用", 1), ("100%", 1), ("1_0", 0), ("a.py OR zebra", 0), ("subject", 0), ("hello", 2)],
)
def test_search_terms_are_literal(user, text, count):
    send_mail(user, "ann@api", "bo@api", "Hello", "--body", 'See "src/a.py": Straße 用户, 100% done')
    send_mail(user, "ann@api", "bo@api", "Hello again")
    assert len(user.json("mail", "search", text, "--as", "bo@api")) == count


def test_idempotency_key_sends_once(user):
    ids = {send_mail(user, "ann@api", "bo@api", "Once", "--key", "k")["id"] for _ in range(2)}
    assert (len(ids), list_subjects(user, "bo@api")) == (1, ["Once"])
    assert user.run("mail", "send", "--as", "ann@api", "--to", "bo@api", "-s", "Else", "--key", "k").code == 1
    assert send_mail(user, "cy@api", "bo@api", "Once", "--key", "k")["id"] not in ids


def test_critical_mail_redelivered_until_acknowledged(user, clock):
    stop = send_mail(user, "ann@api", "bo@api", "Stop", "--critical")
    send_mail(user, "ann@api", "bo@api", "Chat")
    assert list_subjects(user, "bo@api", "--unread", "--mark-read") == ["Chat", "Stop"]
    for _ in range(2):
        assert list_subjects(user, "bo@api", "--unread") == []
        clock(121)
        assert list_subjects(user, "bo@api", "--unread", "--mark-read") == ["Stop"]
    assert user.json("mail", "ack", stop["id"], "--as", "bo@api")["acknowledged_at"]
    clock(121)
    assert list_subjects(user, "bo@api", "--unread") == []


def test_inbox_wait_and_paging(user):
    assert list_subjects(user, "bo@api", "--wait", "0.05") == []
    waiter = user.start("mail", "inbox", "--as", "new@api", "--wait", "60", "--json")
    while "new@api" not in [agent["address"] for agent in user.json("mail", "agents")]:
        assert waiter.poll() is None
    for number in range(5):
        send_mail(user, "ann@api", "new@api", str(number))
    assert json.loads(waiter.communicate(timeout=60)[0])[-1]["subject"] == "0"
    pages = [list_subjects(user, "new@api", "--after", last, "-n", "2") for last in (0, 2, 4)]
    assert pages == [["0", "1"], ["2", "3"], ["4"]]


def test_requests_span_contexts_and_are_decided_once(user):
    for agent in ("ann@api", "bo@blog", "cy@web", "di@web"):
        send_mail(user, agent, HUMAN_ADDRESS, f"May {agent}?", "--type", "request")
    assert [request["ref"] for request in user.json("mail", "requests")] == ["work/1", "personal/1", "work/2", "work/3"]
    assert len(user.json("mail", "inbox")) == 4
    assert user.run("mail", "approve", 1, "--json").json["error"]["code"] == "ambiguous"

    user.json("mail", "approve", "work/1")
    user.json("mail", "deny", "personal/1", "Not now")
    user.json("mail", "answer", "work/2", "Use Postgres")
    user.json("mail", "reply", "work/3", "--body", "Later")
    responses = [user.json("mail", "inbox", "--as", agent)[0] for agent in ("ann@api", "bo@blog", "cy@web", "di@web")]
    assert [(message["type"], message["decision"], message["body"]) for message in responses] == [
        ("RESPONSE", "approved", ""),
        ("RESPONSE", "denied", "Not now"),
        ("RESPONSE", "answered", "Use Postgres"),
        ("RESPONSE", "answered", "Later"),
    ]
    assert "already approved" in user.run("mail", "deny", "work/1").err
    assert user.json("mail", "requests") == []
    assert user.run("mail", "send", "--to", "ann@api,bo@blog", "-s", "Hi").code == 1


@pytest.mark.parametrize("variables", [{"AB_CONTEXT": "work"}, {"AB_AGENT": "ann@api"}])
def test_confined_caller_cannot_act_as_user(user, variables):
    send_mail(user, "bo@blog", HUMAN_ADDRESS, "Secret")
    request = send_mail(user, "ann@api", HUMAN_ADDRESS, "May I?", "--type", "request")
    user.env |= variables
    for args in (
        ["approve", request["id"]],
        ["requests"],
        ["inbox", "--as", HUMAN_ADDRESS],
        ["inbox", "--as", "bo@blog"],
    ):
        assert user.run("mail", *args).code == 1
    assert [agent["address"] for agent in user.json("mail", "agents")] == ["ann@api"]
    assert "context" not in user.run("mail", "send", "--as", "ann@api", "--to", "bo@blog", "-s", "Hi").err


def test_bound_agent_cannot_impersonate(user):
    user.env["AB_AGENT"] = "ann@api"
    assert user.json("mail", "send", "--to", "bo", "-s", "Hi")["from"] == "ann@api"
    for args in (["mail", "send", "--to", "ann", "-s", "Hi"], ["mail", "inbox"], ["lock", "release"]):
        assert user.run(*args, "--as", "bo@api", "--json").json["error"]["code"] == "forbidden"


def test_heartbeat_updates_presence_only(user, clock):
    user.json("mail", "heartbeat", "--as", "ann@api", "--status", "working", "--task", "api-1")
    clock(600)
    user.json("lock", "acquire", "a.py", "--as", "bo@api")
    agents = user.json("mail", "agents", "--rig", "api")
    assert [(agent["name"], agent["status"], agent["present"]) for agent in agents] == [
        ("bo", "", True),
        ("ann", "working", False),
    ]
    assert user.json("mail", "inbox") == []


def test_rate_limit_resets_after_a_minute(user, clock, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_MESSAGES_PER_MINUTE", 3)
    codes = [user.run("mail", "send", "--as", "ann@api", "--to", "bo", "-s", "Hi").code for _ in range(4)]
    assert (codes, len(list_subjects(user, "bo@api"))) == ([0, 0, 0, 1], 3)
    assert user.run("mail", "inbox", "-n", limits.MAX_PAGE_SIZE + 1).code == 2
    clock(61)
    assert send_mail(user, "ann@api", "bo")


def test_damaged_or_newer_file_reported_and_unchanged(user):
    send_mail(user, "ann@api", "bo")
    file = user.home / ".local/state/allbeads/mail/work.sqlite"
    connection = sqlite3.connect(file)
    connection.execute("PRAGMA user_version = 2")
    connection.close()
    assert "Upgrade" in user.run("mail", "inbox", "--as", "bo@api").err
    file.write_bytes(b"junk" * 2000)
    assert str(file) in user.run("lock", "acquire", "a.py", "--as", "bo@api").err
    assert file.read_bytes() == b"junk" * 2000
    assert send_mail(user, "ann@blog", "bo")


def test_critical_reminder_not_delayed_by_other_mail(user, clock):
    send_mail(user, "ann@api", "bo", "Stop", "--critical")
    reminders = []
    for _ in range(4):
        send_mail(user, "ann@api", "bo", "Chat")
        reminders += [
            message["subject"] for message in run_operation(user.host(), mailboxes.collect_reminders, agent="bo@api")
        ]
        clock(50)
    assert reminders.count("Stop") == 2


def test_paging_by_time_or_id(user, clock):
    for number in range(3):
        send_mail(user, "ann@api", "bo", str(number), "--critical")
    page = run_operation(user.host(), mailboxes.list_inbox, agent="bo@api", since=0, limit=2, mark_read=True)
    assert [message["subject"] for message in page] == ["1", "0"]
    clock(121)
    assert list_subjects(user, "bo@api", "--unread", "--after", "2") == ["2"]
