"""Starting and stopping the server, and its calls over the socket and HTTP."""

import json
import os
import socket
import stat
from contextlib import closing
from pathlib import Path

import pytest
import trio

from allbeads_postmaster.operations import OPERATIONS
from allbeads_postmaster.server.rpc import MAX_REQUEST_BYTES
from allbeads_postmaster.server.serving import serve
from tests.helpers import wait_until
from tests.postmaster.server_process import OperationError, SocketClient, get_error_code, run_postmaster

pytestmark = pytest.mark.usefixtures("rigs")


def list_subjects(messages):
    return [message["subject"] for message in messages]


def test_commands_socket_and_http_share_state(user):
    with run_postmaster(user) as server, server.connect() as client:
        token = server.issue_token()
        client.call("lock.acquire", agent="ann@api", paths=["src"])
        assert user.run("lock", "acquire", "src/a.py", "--as", "bo@api").code == 3
        status, response = server.request("POST", "/api/lock.acquire", token, {"agent": "bo@api", "paths": ["src/*"]})
        assert (status, response["error"]["conflicts"][0]["holder"]) == (409, "ann@api")
        user.json("lock", "release", "--as", "ann@api")
        assert client.call("lock.list") == []

        user.json("mail", "send", "--as", "ann@api", "--to", "bo@web", "--subject", "Command")
        client.call("mail.send", agent="ann@api", to=["bo@web"], subject="Socket ✓")
        server.call(token, "mail.send", agent="ann@api", to=["bo@web"], subject="HTTP")
        inbox = user.json("mail", "inbox", "--as", "bo@web")
        assert list_subjects(inbox) == ["HTTP", "Socket ✓", "Command"]
        assert inbox == client.call("mail.inbox", agent="bo@web") == server.call(token, "mail.inbox", agent="bo@web")


def test_sigterm_exits_cleanly_with_active_clients(user):
    with run_postmaster(user) as server, server.connect() as client:
        assert user.json("postmaster", "status")["url"] == server.url
        for _ in range(60):
            client.call("mail.send", agent="ann@api", to=["bo@api"], subject="Long", body="x" * 250_000)
        client.send_request("mail.inbox", agent="cy@api", wait=600)
        with (
            closing(server.open_request("GET", "/events", server.issue_token())),
            closing(
                server.open_request("POST", "/api/mail.inbox", server.issue_token("bo@api"), {"limit": 0})
            ) as stalled_connection,
        ):
            stalled_connection.sock.recv(1)
            server.process.terminate()
            assert (server.process.wait(60), server.read_stderr()) == (0, "")
    assert not os.path.exists(server.socket)
    status = user.run("postmaster", "status", "--json")
    assert (status.code, status.json) == (1, {"running": False})


def test_only_one_concurrent_server_starts(user):
    started = [user.start("postmaster", "serve", "--port", "0", "--json") for _ in range(3)]
    try:
        responses = [json.loads(process.stdout.readline()) for process in started]
        [first] = [response for response in responses if "error" not in response]
        for process, response in zip(started, responses, strict=True):
            if response is not first:
                assert process.wait(60) == 3
                assert first["url"] in response["error"]["message"]
        assert user.json("postmaster", "status")["pid"] == first["pid"]
    finally:
        for process in started:
            process.terminate()
            process.communicate()


def test_occupied_port_reported(user):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        port = occupied_socket.getsockname()[1]
        user.write_config(f"[postmaster]\nport = {port}\n")
        result = user.spawn("postmaster", "serve")
    assert result.code == 1
    assert result.err.startswith(f"error: Port {port} can't be used")


def test_state_files_private_and_long_path_supported(user):
    user.env["XDG_STATE_HOME"] = str(user.home / ("deep" * 40))
    with run_postmaster(user) as server, server.connect() as client:
        assert server.call(server.issue_token(), "lock.list") == client.call("lock.list") == []
        directory = Path(user.host().paths.state, "postmaster")
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in [directory, *directory.iterdir()]}
        assert modes.pop("postmaster") == 0o700
        assert modes == dict.fromkeys(["socket", "secret.json", "server.json", "server.lock"], 0o600)
    assert not Path(server.socket).parent.parent.exists()


def test_config_change_applied_without_restart(user):
    with run_postmaster(user) as server, server.connect() as client:
        assert get_error_code(client.call, "mail.heartbeat", agent="ann@shop") == "not-found"
        user.add_rig("shop", context="client")
        assert client.call("mail.heartbeat", agent="ann@shop")["context"] == "client"
        config = Path(user.host().paths.config)
        config.write_text(config.read_text() + '\n[contexts.client.mail]\nurl = "pigeon:"\n')
        assert get_error_code(client.call, "mail.heartbeat", agent="ann@shop") == "config"
        config.write_text("[broken")
        assert get_error_code(client.call, "lock.list") == "config"
        assert server.request("GET", "/health")[0] == 503


def test_moved_mail_file_reopened(user):
    with run_postmaster(user) as server, server.connect() as client:
        client.call("lock.acquire", agent="ann@api", paths=["old.py"])
        client.call("lock.list")
        Path(user.host().paths.state, "mail", "work.sqlite").rename(user.home / "moved")
        user.json("lock", "acquire", "a.py", "--as", "bo@api")
        assert get_error_code(client.call, "lock.acquire", agent="ann@api", paths=["a.py"]) == "held"
        assert [lock["path"] for lock in client.call("lock.list")] == ["a.py"]


def test_invalid_calls_reported_without_disconnect(user):
    ann = {"agent": "ann@api"}
    with run_postmaster(user) as server, server.connect() as client:
        token = server.issue_token()
        for op, args in [
            *((op, {"unheard_of": 1}) for op in OPERATIONS),
            ("lock.acquire", ann),
            ("lock.acquire", ann | {"paths": "a.py"}),
            ("lock.acquire", ann | {"paths": ["a.py"], "exclusive": "false"}),
            ("lock.acquire", ann | {"paths": ["a.py"], "ttl": float("nan")}),
            ("lock.acquire", ann | {"paths": ["a.py"], "wait": -1}),
            ("lock.acquire", ann | {"paths": ["a.py"], "folder": "\0"}),
            ("mail.send", ann | {"to": ["bo"], "subject": "\ud800"}),
            ("mail.decide", {"message": 1, "decision": "maybe"}),
        ]:
            assert (
                get_error_code(client.call, op, **args) == get_error_code(server.call, token, op, **args) == "usage"
            ), (op, args)
        for line in (b"{", b"[]", b'{"op": "\xff"}', b'{"op": "events", "args": {"after": ' + b"[" * 100_000):
            client.socket.sendall(line + b"\n")
            assert get_error_code(client.read_response) == "usage"
        with pytest.raises(OperationError, match=r"Did you mean `lock\.acquire`"):
            client.call("lock.aquire")
        assert server.request("GET", "/api/lock.list", token)[0] == 405
        assert server.request("GET", "/elsewhere", token)[0] == 404
        assert client.call("mail.inbox", since=1e308, **ann) == []
        assert server.read_stderr() == ""


def test_half_closed_connection_answered_in_order(user):
    with run_postmaster(user) as server, server.connect() as client:
        waiting = b'{"id": "b", "op": "mail.inbox", "args": {"wait": 0.2}}'
        client.socket.sendall(b'\xef\xbb\xbf{"id": 1, "op": "lock.list"}\r\n\r\n' + waiting)
        client.socket.shutdown(socket.SHUT_WR)
        assert list(map(json.loads, client.lines)) == [{"id": 1, "result": []}, {"id": "b", "result": []}]


def test_request_size_limit(user):
    with run_postmaster(user) as server, server.connect() as client:
        client.call("mail.send", agent="ann@api", to=["bo"], subject="Escaped", body="\1" * 256 * 1024)
        client.socket.sendall(b"x" * (MAX_REQUEST_BYTES + 1))
        assert get_error_code(client.read_response) == "too-large"
        for path in ("/api/mail.send", "/mcp"):
            assert server.request("POST", path, server.issue_token(), b" " * (MAX_REQUEST_BYTES + 1))[0] == 413


def test_waiting_inbox_survives_reconnect(user):
    def send_mail(subject):
        user.json("mail", "send", "--as", "ann@api", "--to", "bo@web", "--subject", subject)

    with run_postmaster(user) as server:
        with server.connect() as client:
            client.send_request("mail.inbox", agent="bo@web", wait=600, after=0)
            wait_until(lambda: user.json("mail", "agents"))
            send_mail("First")
            [first] = client.read_response()
            client.send_request("mail.inbox", agent="bo@web", wait=600, after=first["id"])
        send_mail("Second")
        send_mail("Third")
        remaining = server.call(server.issue_token("bo@web"), "mail.inbox", wait=600, after=first["id"])
        assert list_subjects(remaining) == ["Second", "Third"]


def test_event_stream_resumes_after_any_event(user):
    def open_stream(token, last_id=None):
        return closing(
            server.open_request("GET", "/events", token, headers={"Last-Event-ID": last_id} if last_id else {})
        )

    def iter_frames(connection):
        frame = {}
        for line in connection.getresponse():
            if name := line.partition(b":")[0].strip():
                frame[name.decode()] = line.partition(b": ")[2].strip().decode()
            else:
                yield frame["id"], json.loads(frame.get("data", "null"))
                frame = {}

    def take_events(stream, count):
        return [next(frame for frame in stream if frame[1]) for _ in range(count)]

    with run_postmaster(user) as server, server.connect() as client:
        user_token, bo_token = server.issue_token(), server.issue_token("bo@api")
        with open_stream(user_token) as connection:
            live = iter_frames(connection)
            start, _ = next(live)
            client.call("lock.acquire", agent="ann@api", paths=["a.py"])
            assert take_events(live, 1)[0][1]["paths"] == ["a.py"]
        client.call("lock.break", holder="ann@api")  # two events in one transaction
        client.call("mail.send", agent="ann@api", to=["bo"], subject="For bo")
        client.call("mail.heartbeat", agent="cy@blog")
        with open_stream(user_token, start) as connection:
            all_events = take_events(iter_frames(connection), 5)
        assert [event["event"] for _, event in all_events] == ["locked", "unlocked", "message", "message", "heartbeat"]
        for index, (last_id, _) in enumerate(all_events[:-1], 1):
            with open_stream(user_token, last_id) as connection:
                assert take_events(iter_frames(connection), 5 - index) == all_events[index:]
        with open_stream(bo_token, start) as connection:
            agent_frames = iter_frames(connection)
            assert [event.get("to") for _, event in take_events(agent_frames, 3)] == [None, None, ["bo@api"]]
            assert next(agent_frames)[0] == "work:3+0"
        with open_stream(user_token, "work:999+0") as connection:
            assert next(iter_frames(connection))[1] == {"event": "gap", "context": "work"}
        assert server.request("GET", "/events", user_token, headers={"Last-Event-ID": "7"})[0] == 400


def test_server_embedded_in_another_program(user):
    user.env["XDG_STATE_HOME"] = str(user.home / ("deep" * 40))
    path = user.home / ("deep" * 40) / "allbeads" / "postmaster" / "socket"

    def run_clients(server_info):
        with SocketClient(server_info["socket"]) as worker, SocketClient(server_info["socket"]) as user_client:
            worker.call("bind", agent="ann@api")
            worker.call("lock.acquire", paths=["a.py"])
            assert [lock["holder"] for lock in user_client.call("lock.list")] == ["ann@api"]
            assert get_error_code(worker.call, "lock.release", agent="bo@api") == "forbidden"
            assert get_error_code(worker.call, "bind", agent="bo@api") == "forbidden"
            assert get_error_code(worker.call, "lock.break", holder="ann@api") == "forbidden"
        assert path.is_socket()

    async def host_server():
        async with trio.open_nursery() as nursery:
            server_info = await nursery.start(serve, user.host(), 0)
            await trio.to_thread.run_sync(run_clients, server_info)
            nursery.cancel_scope.cancel()

    trio.run(host_server)
    assert not path.exists()
