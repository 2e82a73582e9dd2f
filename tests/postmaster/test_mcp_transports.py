"""Identity and confinement are the same over stdio and HTTP, in both versions of the protocol."""

import json
from contextlib import closing

import pytest

from allbeads.testing import bead
from tests.helpers import wait_until
from tests.postmaster.server_process import run_postmaster
from tests.postmaster.test_mcp_kit import VERSIONS, connect_mcp_client, get_result_value, over_http, over_stdio

AGENT_DETAILS = {"program": "claude-code", "model": "m1"}
MESSAGE_FIELDS = {"subject": "Hello", "body_md": "Text"}
FAST_PATH_HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
FAST_PATH_HEADERS["MCP-Protocol-Version"] = "2025-11-25"
SDK_HEADERS = FAST_PATH_HEADERS | {"Content-Type": "application/json; charset=utf-8"}


@pytest.fixture(params=[(transport, version) for transport in ("stdio", "http") for version in VERSIONS], ids=" ".join)
def connect(request, user, rigs):
    """A function that connects to the project `api`, as an agent or else for the context `work`."""
    transport, version = request.param
    project = str(user.home / "api")

    def connect_stdio(agent=None):
        flags = ["--as", agent] if agent else ["--context", "work"]
        return connect_mcp_client(over_stdio(user, *flags, mode=VERSIONS[version]), project)

    def connect_http(agent=None):
        return connect_mcp_client(
            over_http(f"{server.url}/mcp", server.issue_token(agent, "work"), VERSIONS[version]), project
        )

    if transport == "stdio":
        yield connect_stdio
    else:
        with run_postmaster(user) as server:
            yield connect_http
            assert "Traceback" not in server.read_stderr()


def test_agent_identity_is_distinct_stable_and_enforced(connect, user, request):
    with connect() as client:
        assert request.node.name.endswith(f" {client.protocol_version}]")
        first_name, second_name = (client.register_agent(**AGENT_DETAILS)["name"] for _ in range(2))
        races = [
            client.start("file_reservation_paths", agent_name=name, paths=["raced.py"])
            for name in (first_name, second_name)
        ]
        assert sorted(len(get_result_value(race.result(60))["granted"]) for race in races) == [0, 1]

        before = client.register_agent(name="CC-0", **AGENT_DETAILS)
        assert before["name"] == "CC-0"
        assert "is not an address" in client.expect_error("register_agent", name="two words", **AGENT_DETAILS)
        client.file_reservation_paths(agent_name="CC-0", paths=["a.py"])
        client.send_message(project_key="web", sender_name="bo", to=["CC-0@api"], **MESSAGE_FIELDS)

        for human_name in ("human", "human@localhost", "HUMAN"):
            assert "Only the user" in client.expect_error("fetch_inbox", agent_name=human_name)
        assert "no rig `blog`" in client.expect_error(
            "send_message", sender_name="CC-0", to=["cy@blog"], **MESSAGE_FIELDS
        )
        assert "not a rig" in client.expect_error("ready", project_key=str(user.home / "blog"))

    with connect("cc-0@api") as client:
        after = client.register_agent(**AGENT_DETAILS)
        assert [after[key] for key in ("id", "name", "inception_ts")] == [before["id"], "CC-0", before["inception_ts"]]
        [message] = client.fetch_inbox(agent_name="CC-0")
        assert client.reply_message(message_id=message["id"], sender_name="CC-0", body_md="Hi")["to"] == ["bo@web"]
        assert client.send_message(sender_name="CC-0", to=[first_name], **MESSAGE_FIELDS)["verified_sender"]
        for tool, arguments in {
            "send_message": {"sender_name": first_name, "to": [second_name], **MESSAGE_FIELDS},
            "release_file_reservations": {"agent_name": first_name},
            "fetch_inbox": {"project_key": "web", "agent_name": "cc-0"},
            "search_messages": {"query": "Hello", "agent_name": first_name},
            "register_agent": {"name": first_name, **AGENT_DETAILS},
            "claim": {"agent_name": first_name},
        }.items():
            assert "This caller is cc-0@api" in client.expect_error(tool, **arguments)
        assert "own rig" in client.expect_error("install_precommit_guard", project_key="web", code_repo_path="web")
        created = client.create(project_key=None, title="Mine")
        assert client.claim(project_key=None, id=created["id"])["assignee"] == "cc-0@api"

        user.json("lock", "acquire", "b.py", "--as", "bo@api")
        waiting = client.start("file_reservation_paths", agent_name="CC-0", paths=["b.py"], wait_seconds=60)
        fetching = client.start("fetch_inbox", agent_name="CC-0", wait_seconds=60)
        wait_until(lambda: user.json("lock", "list", "b.py", "--rig", "api")[0]["waiting"])
        assert client.release_file_reservations(agent_name="CC-0")["released"] == 1
        user.json("lock", "release", "--as", "bo@api")
        user.json("mail", "send", "--as", "bo@api", "--to", "cc-0", "--subject", "Yours")
        assert len(get_result_value(waiting.result(60))["granted"]) == 1
        assert [message["subject"] for message in get_result_value(fetching.result(60))] == ["Yours"]


def test_user_token_confined_to_project(user, rigs):
    user.write_store("api", bead("api-1"))
    user.write_store("blog", bead("blog-1", title="Private"))
    user.json("dep", "add", "api-1", "blog-1")
    with (
        run_postmaster(user) as server,
        connect_mcp_client(over_http(f"{server.url}/mcp", server.issue_token()), "api") as client,
    ):
        assert [entry["id"] for entry in client.ready(project_key="blog")] == ["blog-1"]
        assert client.ready() == client.search(query="Private") == []
        assert "blog" not in json.dumps([client.show(id="api-1"), client.why(id="api-1")])
        assert "no bead" in client.expect_error("show", id="blog-1")
        assert "no rig" in client.expect_error("create", title="T", rig="blog")
        assert "no rig" in client.expect_error("whois", agent_name="cy@blog")
        assert "Give project_key" in client.expect_error("ready", project_key=None)
        assert "not a rig" in client.expect_error("ready", project_key="./api")
        assert "Only the user" in client.expect_error("send_message", sender_name="human", to=["ann"], **MESSAGE_FIELDS)


def test_disconnected_waiter_leaves_queue(user, rigs):
    user.json("lock", "acquire", "a.py", "--as", "ann@api")
    arguments = {"project_key": "api", "agent_name": "bo", "paths": ["a.py"], "wait_seconds": 600}
    params = {"name": "file_reservation_paths", "arguments": arguments}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    with run_postmaster(user) as server:
        for headers in (SDK_HEADERS, FAST_PATH_HEADERS):
            with closing(server.open_request("POST", "/mcp", server.issue_token(), body, headers)):
                wait_until(lambda: user.json("lock", "list")[0]["waiting"])
            wait_until(lambda: not user.json("lock", "list")[0]["waiting"])
        assert "Traceback" not in server.read_stderr()


def test_fast_path_matches_sdk(user, rigs):
    user.write_store("api", bead("api-1", title="Größe"))
    call = {"jsonrpc": "2.0", "id": "seven", "method": "tools/call"}
    ready = {"name": "ready", "arguments": {"project_key": "api"}, "_meta": {"progressToken": 1}}
    bodies = [call | {"params": params} for params in (ready, {"name": "show"}, {"name": 5}, ready | {"arguments": []})]
    bodies += [call, call | {"id": None, "params": ready}, call | {"method": "ping"}, b"{", b"\xff", b"[" * 100_000]
    with run_postmaster(user) as server:
        token = server.issue_token()
        fast_path_responses, sdk_responses = (
            [server.request("POST", "/mcp", token, body, headers) for body in bodies]
            for headers in (FAST_PATH_HEADERS, SDK_HEADERS)
        )
    assert fast_path_responses == sdk_responses
    assert fast_path_responses[0][1]["result"]["structuredContent"]["result"][0]["title"] == "Größe"


@pytest.mark.parametrize(
    ("variables", "flags", "directory"),
    [({"AB_CONTEXT": "personal"}, [], "api"), ({}, ["--as", "ann@blog"], "api"), ({}, [], "blog")],
)
def test_context_selected_by_variable_agent_or_directory(user, rigs, variables, flags, directory):
    user.write_store("api", bead("api-1"))
    user.write_store("blog", bead("blog-1"))
    user.env |= variables
    user.cwd = user.home / directory
    with connect_mcp_client(over_stdio(user, *flags), None) as client:
        assert [entry["id"] for entry in client.ready()] == ["blog-1"]


def test_ambiguous_scope_prevents_start(user, rigs):
    assert "--context with one of: work, personal" in user.spawn("mcp").err
    assert "There is no context `wrok`" in user.spawn("mcp", "--context", "wrok").err
    assert "no rig `blog`" in user.spawn("mcp", "--context", "work", "--as", "ann@blog").err
    assert user.spawn("mcp", "--as", "human@localhost").code == 2
    assert user.spawn("mcp", "--context", "work") == (0, "", "")


def test_unregistered_repository_served(user):
    user.cwd = user.write_store("api", bead("api-1")).parents[1]
    with connect_mcp_client(over_stdio(user), ".") as client:
        assert client.file_reservation_paths(agent_name="ann", paths=["a.py"])["granted"]
        assert client.claim(agent_name="ann")["assignee"] == "ann@api"
    assert user.json("lock", "list")[0]["holder"] == "ann@api"


def test_server_exits_at_end_of_input(user, rigs):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    wait = {"name": "fetch_inbox", "arguments": {"project_key": "api", "agent_name": "ann", "wait_seconds": 600}}
    requests = [{"id": 1, "method": "initialize", "params": hello}, {"id": 2, "method": "tools/call", "params": wait}]
    lines = "".join(json.dumps({"jsonrpc": "2.0"} | request) + "\n" for request in requests)
    result = user.spawn("mcp", "--context", "work", stdin=lines, timeout=60)
    assert (result.code, result.err) == (0, "")
    assert json.loads(result.out.splitlines()[0])["result"]["serverInfo"]["name"] == "allbeads"
