"""The result of each tool, called with the official client. test_mcp_transports.py covers the transports."""

import json
import os
import subprocess
from datetime import datetime

import pytest

from allbeads.testing import bead
from tests.postmaster.test_mcp_kit import connect_mcp_client, over_stdio

PROJECT_KEYS = {"id", "slug", "human_key", "created_at"}
AGENT_KEYS = {"id", "name", "program", "model", "task_description", "inception_ts", "last_active_ts", "project_id"}
AGENT_KEYS |= {"attachments_policy"}
MESSAGE_KEYS = {"id", "project_id", "sender_id", "thread_id", "topic", "subject", "importance", "ack_required"}
MESSAGE_KEYS |= {"created_ts", "attachments", "from"}
PAYLOAD_KEYS = MESSAGE_KEYS | {"body_md", "to", "cc", "bcc"}
AGENT_DETAILS = {"program": "claude-code", "model": "m1"}


@pytest.fixture
def api(user, rigs):
    with connect_mcp_client(over_stdio(user, "--context", "work"), str(user.home / "api")) as client:
        yield client


def list_granted_paths(result):
    return [lock["path_pattern"] for lock in result["granted"]]


def run_git(user, *args):
    identity = ["-c", "user.name=Someone", "-c", "user.email=someone@example.com"]
    subprocess.run(["git", *identity, *map(str, args)], cwd=user.home / "api", env=user.env, check=True)


def test_tool_list_size_and_schemas(api):
    listing = api.list_tools()
    assert len(json.dumps(listing, separators=(",", ":"))) / 4 <= 3500
    tools = {tool["name"]: tool for tool in listing["tools"]}
    assert len(tools) == 15 + 9 + 1
    assert all(tool["description"] for tool in tools.values())
    assert tools["send_message"]["inputSchema"]["required"] == [
        "project_key",
        "sender_name",
        "to",
        "subject",
        "body_md",
    ]
    assert {"title", "priority"} <= tools["create"]["inputSchema"]["properties"].keys()
    assert tools["update"]["inputSchema"]["properties"]["priority"] == {"type": "integer"}


def test_project_and_agent_tools(api, user):
    project = api.ensure_project(human_key=str(user.home / "api"), identity_mode="dir")
    assert project.keys() == PROJECT_KEYS and type(project["id"]) is int
    assert project == api.ensure_project(human_key=project["slug"])
    agent = api.register_agent(
        name="BlueLake", task_description="Tokens", return_registration_token=True, **AGENT_DETAILS
    )
    assert agent.keys() >= AGENT_KEYS | {"registration_token"}
    assert (agent["name"], agent["project_id"]) == ("BlueLake", project["id"])
    profile = api.whois(agent_name="bluelake", include_recent_commits=True, commit_limit=3)
    assert profile.keys() >= AGENT_KEYS | {"recent_commits"}
    assert (profile["id"], profile["name"], profile["task_description"]) == (agent["id"], "BlueLake", "Tokens")
    assert api.whois(project_key="web", agent_name="BlueLake@api")["name"] == "BlueLake@api"
    assert "`bluelake`" in api.expect_error("whois", agent_name="BlueLak")

    api.send_message(sender_name="BlueLake", to=["Red"], subject="Welcome", body_md="")
    session = api.macro_start_session(
        human_key="api", agent_name="Red", file_reservation_paths=["a.py"], **AGENT_DETAILS
    )
    assert (session["project"], session["agent"]["name"]) == (project, "Red")
    assert list_granted_paths(session["file_reservations"]) == ["a.py"]
    assert [message["from"] for message in session["inbox"]] == ["BlueLake"]


def test_mail_tools(api):
    ids = {name: api.register_agent(name=name, **AGENT_DETAILS)["id"] for name in ("Ann", "Bo", "Cy")}
    sent = api.send_message(
        sender_name="Ann", to=["Bo"], bcc=["Cy"], subject="Tokens", body_md='See src/a.py "', ack_required=True
    )
    assert sent.keys() == {"deliveries", "count", "verified_sender", "attachments"} and sent["count"] == 1
    payload = sent["deliveries"][0]["payload"]
    message_id = payload["id"]
    assert payload.keys() == PAYLOAD_KEYS
    assert [payload[key] for key in ("from", "sender_id", "to", "bcc")] == ["Ann", ids["Ann"], ["Bo"], ["Cy"]]

    [received] = api.fetch_inbox(agent_name="Bo", registration_token="any", format="json")
    assert received == {key: payload[key] for key in MESSAGE_KEYS} | {"kind": "to", "read": False}
    assert api.fetch_inbox(agent_name="Cy", include_bodies=True, urgent_only=True)[0]["body_md"] == 'See src/a.py "'
    assert api.fetch_inbox(agent_name="Bo", since_ts=received["created_ts"]) == []
    assert api.fetch_inbox(agent_name="Bo", topic="other") == []
    for spelling in ("2020-01-01", "2020-01-01 09:00", "2020-01-01t09:00:00z", " 2020-01-01T09:00:00.123456+02:00"):
        assert api.fetch_inbox(agent_name="Bo", since_ts=spelling) == [received]

    read = api.mark_message_read(agent_name="Bo", message_id=message_id)
    assert read == {"message_id": message_id, "read": True, "read_at": read["read_at"]}
    assert api.fetch_inbox(agent_name="Bo", unread_only=True) == []
    acknowledged = api.acknowledge_message(agent_name="Bo", message_id=message_id)
    assert acknowledged == {"message_id": message_id, "acknowledged": True, "read_at": read["read_at"]} | {
        "acknowledged_at": acknowledged["acknowledged_at"]
    }
    assert acknowledged["acknowledged_at"] >= read["read_at"]

    reply = api.reply_message(message_id=message_id, sender_name="Bo", body_md="Done")
    assert reply.keys() == PAYLOAD_KEYS | {"reply_to", "deliveries", "count"}
    assert [reply[key] for key in ("to", "subject", "thread_id")] == [["Ann"], "Re: Tokens", str(message_id)]

    [hit] = api.search_messages(query='src/a.py "')
    assert hit.keys() == {"id", "subject", "importance", "ack_required", "created_ts", "thread_id", "from"}
    assert (hit["id"], json.dumps(hit["ack_required"])) == (message_id, "1")
    assert [message["id"] for message in api.search_messages(query="tokens", limit=1)] == [reply["id"]]
    assert [message["id"] for message in api.search_messages(query="tokens", agent_name="Cy")] == [message_id]

    broadcast = {
        "sender_name": "Ann",
        "to": [],
        "broadcast": True,
        "subject": "All",
        "body_md": "",
        "idempotency_key": "k",
    }
    assert "repeated" not in api.send_message(**broadcast) and api.send_message(**broadcast)["repeated"]
    assert [message["subject"] for message in api.fetch_inbox(agent_name="Cy")] == ["All", "Tokens"]
    assert api.send_message(sender_name="Ann", to=["Boo"], subject="S", body_md="")["not_seen_yet"] == ["boo@api"]


def test_lock_tools(api):
    [lock] = api.file_reservation_paths(agent_name="ann", paths=["src/a.py"], reason="Tokens")["granted"]
    assert lock.keys() == {"id", "path_pattern", "exclusive", "reason", "expires_ts"}
    mixed = api.file_reservation_paths(agent_name="bo", paths=["./src/{a,b}.py", "v1.0/", "src/a*"])
    assert list_granted_paths(mixed) == ["src/b.py", "v1.0"]
    holder = {key: value for key, value in lock.items() if key != "id"} | {"agent": "ann"}
    assert mixed["conflicts"] == [{"path": path, "holders": [holder]} for path in ("src/a.py", "src/a*")]
    assert all(option in mixed["hint"] for option in ("WAIT", "STEAL", "ABORT"))
    assert list_granted_paths(api.file_reservation_paths(agent_name="cy", paths=["**/notes.md"], exclusive=False)) == []

    renewal = api.renew_file_reservations(agent_name="ann", extend_seconds=60)
    [renewed] = renewal["file_reservations"]
    assert (renewal["renewed"], renewed["id"], renewed["old_expires_ts"]) == (1, lock["id"], lock["expires_ts"])
    extension = datetime.fromisoformat(renewed["new_expires_ts"]) - datetime.fromisoformat(lock["expires_ts"])
    assert extension.total_seconds() == pytest.approx(60, abs=0.01)

    refused = api.macro_file_reservation_cycle(agent_name="bo", paths=["src/a.py"], auto_release=True)
    assert (list_granted_paths(refused["file_reservations"]), refused["released"]["released"]) == ([], 0)
    assert api.macro_file_reservation_cycle(agent_name="bo", paths=["c.py"], auto_release=True)["released"]["released"]
    assert api.macro_file_reservation_cycle(agent_name="bo", paths=["d.py"])["released"] is None
    assert api.release_file_reservations(agent_name="bo", file_reservation_ids=[lock["id"]])["released"] == 0
    assert api.release_file_reservations(agent_name="bo", paths=["d.py"])["released"] == 1
    released = api.release_file_reservations(agent_name="bo")
    assert released.keys() == {"released", "released_at"} and released["released"] == 2

    many = [f"many/{index}.py" for index in range(250)]  # more conflicts than one error reports
    api.file_reservation_paths(agent_name="ann", paths=many)
    result = api.file_reservation_paths(agent_name="bo", paths=[*many, "free.py"])
    assert (list_granted_paths(result), [conflict["path"] for conflict in result["conflicts"]]) == (["free.py"], many)


def test_user_decides_requests_and_steals(api, user):
    sent = api.send_message(sender_name="ann", to=["human"], subject="Drop it?", body_md="", request=True)
    user.json("mail", "deny", sent["deliveries"][0]["payload"]["id"], "No")
    [answer] = api.fetch_inbox(agent_name="ann")
    assert (answer["from"], answer["type"], answer["decision"]) == ("human@localhost", "RESPONSE", "denied")

    api.file_reservation_paths(agent_name="ann", paths=["a.py"])
    result = api.file_reservation_paths(agent_name="bo", paths=["a.py", "b.py"], steal=True, wait_seconds=0.05)
    assert list_granted_paths(result) == ["b.py"]
    user.json("mail", "approve", result["request_id"])
    assert {(lock["path"], lock["holder"]) for lock in user.json("lock", "list")} == {
        ("a.py", "bo@api"),
        ("b.py", "bo@api"),
    }


def test_subdirectory_and_worktree_resolve_to_project(api, user):
    (user.home / "api" / "src").mkdir()
    run_git(user, "init", "-q")
    run_git(user, "commit", "-q", "--allow-empty", "-m", "First")
    run_git(user, "worktree", "add", "-q", user.home / "tree")
    subdirectory, worktree = str(user.home / "api" / "src"), str(user.home / "tree")
    paths = list_granted_paths(
        api.file_reservation_paths(project_key=subdirectory, agent_name="ann", paths=["a.py", "../b.py"])
    )
    assert paths == ["a.py", "../b.py"]
    result = api.file_reservation_paths(project_key=worktree + "/", agent_name="bo", paths=["src/a.py", "b.py", "a.py"])
    assert list_granted_paths(result) == ["a.py"]
    assert api.release_file_reservations(project_key=subdirectory, agent_name="ann", paths=paths)["released"] == 2

    assert "own rig" in api.expect_error("install_precommit_guard", code_repo_path=str(user.home / "web"))
    hook = api.install_precommit_guard(code_repo_path=worktree)["hook"]
    assert os.path.samefile(hook, user.home / "api" / ".git" / "hooks" / "pre-commit")


def test_invalid_arguments_reported(api, user):
    mail = {"sender_name": "ann", "to": ["bo"], "subject": "S", "body_md": "B"}
    lock = {"agent_name": "ann", "paths": ["a.py"]}
    for tool, arguments, expected in [
        ("send_message", mail | {"attachment_paths": ["a.png"]}, "no attachments, so nothing was sent. Name the files"),
        ("send_message", mail | {"to": ["bo@wbe"]}, "There is no rig `wbe`."),
        ("send_message", mail | {"to": "bo"}, "`to`: Input should be a valid list. send_message takes: project_key"),
        ("send_message", mail | {"subject": None}, "`subject`: Field required."),
        ("send_message", mail | {"body_md": "x" * 300_000}, "the limit is 262,144. Shorten it."),
        ("send_message", mail | {"importanc": "high"}, "no argument `importanc`. Did you mean `importance`?"),
        ("send_message", mail | {"format": "toon"}, "JSON only"),
        ("send_message", mail | {"sender_name": "ann@web"}, "is not in api"),
        ("send_mesage", mail, "Did you mean `send_message`?"),
        ("fetch_inbox", {"agent_name": "bo", "since_ts": "yesterday"}, "is not a time"),
        ("fetch_inbox", {"agent_name": "bo", "wait_seconds": -1}, "The wait is -1 s."),
        ("fetch_inbox", {"agent_name": ""}, "is not an address"),
        ("mark_message_read", {"agent_name": "bo", "message_id": 10**30}, "is not a message's id"),
        ("file_reservation_paths", lock | {"ttl_seconds": 0}, "The TTL is 0 s."),
        ("file_reservation_paths", lock | {"ttl_seconds": 10**400}, "ttl_seconds"),
        ("file_reservation_paths", lock | {"paths": ["a.py", "../outside"]}, "outside the rig"),
        ("file_reservation_paths", lock | {"paths": [""]}, "A path is empty"),
        ("file_reservation_paths", lock | {"project_key": str(user.home)}, "ab rig add"),
        ("file_reservation_paths", lock | {"project_key": str(user.home / "api" / "typo")}, "ab rig add"),
        ("file_reservation_paths", lock | {"project_key": "/a\0b"}, "ab rig add"),
        ("ready", {"limit": -1}, "The limit is -1."),
        ("create", {"title": "T", "priority": 9}, "from 0 to 4"),
        ("update", {"id": "api-1"}, "nothing to change"),
        ("claim", {"id": "api-1"}, "Give agent_name"),
    ]:
        assert expected in api.expect_error(tool, **arguments)
    assert user.json("lock", "list") == user.json("mail", "inbox", "--as", "bo@api") == []


def test_bead_tools(api, user):
    user.write_store("api", bead("api-1", "external:web:web-1", description="The whole text"))
    user.write_store("web", bead("web-1", priority=0, description="Long " * 500))
    user.write_store("blog", bead("blog-1"))
    summary = {"id": "web-1", "rig": "web", "title": "Title of web-1", "status": "open", "priority": 0}
    assert api.ready() == [summary | {"issue_type": "task"}]
    assert [entry["id"] for entry in api.search(query="title")] == ["web-1", "api-1"]
    details = api.show(id="api-1")
    assert (details["description"], details["state"]) == ("The whole text", "blocked")
    for blockers in (details["dependencies"], api.why(id="api-1")["can_start"]):
        assert [blocker["uri"] for blocker in blockers] == ["bead://web/web-1"]
    assert "waits for" in api.expect_error("close", id="api-1")

    created = api.create(title="New", labels=["auth"], priority=1)
    stored = user.json("show", created["uri"])
    assert (stored["rig"], stored["labels"], stored["created_by"]) == ("api", ["auth"], "mcp-agent")
    assert api.dep(id=created["id"], depends_on="web-1")["status"] == "added"
    assert api.ready(rig="api") == []
    assert api.dep(id=created["id"], depends_on="web-1", remove=True)["status"] == "removed"
    assert api.claim(agent_name="ann")["id"] == created["id"]
    assert api.claim(id=created["id"], agent_name="ann")["assignee"] == "ann@api"
    assert "ann@api" in api.expect_error("claim", id=created["id"], agent_name="bo")
    assert "free to claim" in api.expect_error("claim", agent_name="bo")
    changed = api.update(id=created["id"], priority=0, append_notes="Half done", remove_labels=["auth"])
    assert (changed["priority"], changed.get("labels"), api.show(id=created["id"])["notes"]) == (0, None, "Half done")
    assert api.close(id="web-1", reason="Shipped")["status"] == "closed"
    assert [entry["id"] for entry in api.ready()] == ["api-1"]


def test_warnings_returned_on_every_call(api, user):
    store = user.write_store("api", bead("api-1"))
    store.write_text(store.read_text() + "{broken\n")
    for _ in range(2):
        result = api.call("ready")
        [warning] = result.structured_content["warnings"]
        assert "issues.jsonl" in warning and result.content[1].text == f"Warning: {warning}"
        assert [summary["id"] for summary in result.structured_content["result"]] == ["api-1"]


def test_unpaired_surrogate_in_store_tolerated(api, user):
    user.write_store("api", bead("api-1", title="Cut \ud83d"), bead("api-2"))
    result = api.call("ready")
    assert not result.is_error and "api-2" in result.content[0].text
