"""The tools that a sandboxed worker reaches through its socket."""

import json
import os
import select
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from allbeads.errors import AbError
from tests.helpers import wait_until
from tests.postmaster.test_mcp_kit import VERSIONS
from tests.relay.helpers import RelayHarness


@pytest.mark.parametrize("version", VERSIONS)
def test_mail_locks_and_beads_available_in_sandbox(user, worker, version):
    user.json("mail", "send", "--as", "ann@web", "--to", "coder@api", "--subject", "Größe?", "--body", "Say")
    user.json("lock", "acquire", user.home / "api/taken.py", "--as", "bob@api")
    with worker.connect_tools(VERSIONS[version]) as tools:
        assert tools.protocol_version == version
        [message] = tools.fetch_inbox()
        tools.reply_message(message_id=message["id"], body_md="Große")
        locks = tools.file_reservation_paths(paths=["free.py", "taken.py"])
        assert [row["id"] for row in tools.ready()] == ["api-1"]
        assert tools.why(id="web-1")["can_start"][0]["uri"] == "bead://api/api-1"
    assert [lock["path_pattern"] for lock in locks["granted"]] == ["free.py"]
    assert [lock["path"] for lock in locks["conflicts"]] == ["taken.py"]
    [answer] = user.json("mail", "inbox", "--as", "ann@web")
    assert (answer["from"], answer["subject"], answer["body"]) == ("coder@api", "Re: Größe?", "Große")


def test_worker_cannot_impersonate_or_write_beads(user, worker):
    user.json("mail", "send", "--as", "ann@api", "--to", "bob@api", "--subject", "Between us", "--body", "Hush")
    user.json("lock", "acquire", user.home / "api/taken.py", "--as", "bob@api")
    store = (user.home / "api/.beads/issues.jsonl").read_bytes()
    with worker.connect_tools() as tools:
        for name in ("create", "claim", "update", "close", "dep", "install_precommit_guard", "propose_bead"):
            assert "There is no tool" in tools.expect_error(name, id="api-1")
        assert "no argument `agent_name`" in tools.expect_error("fetch_inbox", agent_name="bob")
        mail = {"to": ["bob"], "subject": "Merge", "body_md": "Now"}
        assert "no argument `sender_name`" in tools.expect_error("send_message", sender_name="human", **mail)
        assert tools.search_messages(query="Hush") == []
        assert "Between us" not in tools.expect_error("reply_message", message_id=1, body_md="Me too")
        assert tools.release_file_reservations()["released"] == 0
        arguments = {name for tool in tools.list_tools()["tools"] for name in tool["inputSchema"]["properties"]}
    assert not arguments & {"project_key", "human_key", "agent_name", "sender_name"}
    assert (user.home / "api/.beads/issues.jsonl").read_bytes() == store


def test_other_context_invisible(user, worker):
    with worker.connect_tools() as tools:
        assert tools.search(query="private") == []
        errors = [
            tools.expect_error("show", id="blog-1"),
            tools.expect_error("show", id="bead://blog/blog-1"),
            tools.expect_error("ready", rig="personal/blog"),
            tools.expect_error("ready", project_key=str(user.home / "blog")),
            tools.expect_error("send_message", to=["me@blog"], subject="Hello", body_md="There"),
            tools.expect_error("file_reservation_paths", paths=[str(user.home / "blog/post.md")]),
        ]
    assert "private" not in " ".join(errors)
    assert user.json("mail", "inbox", "--as", "me@blog") == []


def test_proposals_validated(start_worker):
    proposed = []

    def propose(title, description="", rig=None):
        if title == "Too many":
            raise AbError("Enough.", "Stop.")
        proposed.append((title, description, rig))
        return {"id": "api-2", "uri": "bead://api/api-2", "title": title, "comments": ["Long"]}

    with start_worker(propose).connect_tools() as tools:
        assert tools.propose_bead(title=" Tidy ") == {"id": "api-2", "uri": "bead://api/api-2", "title": "Tidy"}
        tools.propose_bead(title="Style", description="Why", rig="WEB")
        assert tools.expect_error("propose_bead", title="Too many") == "Enough. Stop."
        assert "empty" in tools.expect_error("propose_bead", title=" ")
        assert "limit" in tools.expect_error("propose_bead", title="Long", description="x" * 20_001)
        assert "not a rig" in tools.expect_error("propose_bead", title="Leak", rig="blog")
    assert proposed == [("Tidy", "", None), ("Style", "Why", "web")]


@pytest.mark.parametrize("connects", [True, False])
def test_locks_and_socket_released_on_stop(user, worker, connects):
    user.json("lock", "acquire", user.home / "api/other.py", "--as", "bob@api")
    user.json("lock", "acquire", user.home / "api/before_a_kill.py", "--as", "coder@api")
    if connects:
        assert json.loads(worker.call_tool("file_reservation_paths", '{"paths": ["src"]}').stdout)["granted"]
    worker.stop()
    assert [lock["holder"] for lock in user.json("lock", "list")] == ["bob@api"]
    assert not os.path.exists(worker.access.readable[0])


def test_tool_script_makes_single_calls(worker):
    assert json.loads(worker.call_tool("show", '{"id": "api-1"}').stdout)["title"] == "Title of api-1"
    assert json.loads(worker.call_tool("show", "-", stdin=b'\xef\xbb\xbf{"id":\r\n"web-1"}\r\n').stdout)["rig"] == "web"
    assert "fetch_inbox" in [tool["name"] for tool in json.loads(worker.call_tool("--list").stdout)]
    huge = json.dumps({"query": "x" * 5_000_000}).encode()
    for arguments, stdin, cause in [
        (["shwo"], b"", b"show"),
        (["show", "{id}"], b"", b"not JSON"),
        (["show", "[]"], b"", b"not a JSON object"),
        (["show", "id", "api-1"], b"", b"Usage"),
        (["search", "-"], huge, b"over the limit"),
    ]:
        result = worker.call_tool(*arguments, stdin=stdin)
        assert (result.returncode, result.stdout) == (1, b""), arguments
        assert cause in result.stderr
        assert b"Traceback" not in result.stderr


def test_server_survives_invalid_input_and_idle_connections(worker):
    assert worker.run_program(*worker.access.mcp_command, stdin=b"\xff\x00\n{\n[]\n").returncode == 0
    with ExitStack() as stack:
        idle = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(33)]
        for connection in idle:
            connection.connect(os.path.join(worker.access.readable[0], "socket"))
        assert select.select(idle, [], [], 20)[0][0].recv(1) == b""
    # The server rejects connections until it has noticed that the idle ones are closed.
    assert json.loads(wait_until(lambda: worker.call_tool("fetch_inbox").stdout)) == []


def test_mcp_not_imported_without_connection(user):
    user.add_rig("api")
    script = """
import os, sys, trio
from allbeads.host import Host
from allbeads.screen import Screen
from allbeads_agents.worker.server import serve_worker

async def main():
    async with trio.open_nursery() as nursery:
        await nursery.start(serve_worker, Host(os.environ, os.getcwd(), Screen()), "coder@api", None)
        nursery.cancel_scope.cancel()

trio.run(main)
print(*{"mcp", "starlette", "hypercorn"} & {*sys.modules})
"""
    result = subprocess.run([sys.executable, "-c", script], env=user.env, cwd=user.cwd, capture_output=True, check=True)
    assert result.stdout.split() == []


def test_command_provider_uses_documented_tool_script(user):
    app = RelayHarness(user)
    script = """
    "$AB_TOOL" file_reservation_paths '{"paths": ["app.txt", "'"$PWD"'/new.txt"]}' > ~/locks &&
    "$AB_TOOL" propose_bead '{"title": "Retry the upload"}' > ~/bead &&
    echo fixed > app.txt && echo '{"status": "success", "summary": "Done"}'
    """
    app.set_provider("first", coder=script)
    app.run_relay("run")
    home = app.run_directory / "homes/coder-first"
    granted = json.loads((home / "locks").read_text())["granted"]
    assert [lock["path_pattern"] for lock in granted] == ["app.txt", "new.txt"]
    proposed_bead = app.user.json("show", json.loads((home / "bead").read_text())["uri"])
    assert [(edge["type"], edge["id"]) for edge in proposed_bead["dependencies"]] == [("discovered-from", "app-1")]
    assert app.user.json("lock", "list") == []
