"""The server under races, floods, lost clients, a full disk and `kill -9`."""

import resource
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest

from benchmarks.socket_load import run_soak
from tests.helpers import wait_until
from tests.postmaster.server_process import OperationError, get_error_code, run_postmaster

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="Needs /proc or prlimit, which only Linux has.")
MCP_HEADERS = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}


@pytest.fixture(autouse=True)
def rig(user):
    user.add_rig("r0")


def connect_bound_clients(server, stack, client_count=32):
    clients = [stack.enter_context(server.connect()) for _ in range(client_count)]
    for number, client in enumerate(clients):
        client.call("bind", agent=f"a{number}@r0")
    return clients


@contextmanager
def run_load_until_killed(server):
    """Let 32 agents send and lock, and kill the server on exit. Yield the acknowledged subjects and paths."""
    sent, locked = [], []

    def write_continuously(number, client):
        with suppress(ConnectionError):
            for iteration in count():
                name = f"{number}-{iteration}"
                sent.append(client.call("mail.send", to=[f"reader{number}"], subject=name, key=name)["subject"])
                if iteration < 40:
                    locked.append(client.call("lock.acquire", paths=[f"{name}.py"])[0]["path"])

    with ExitStack() as stack, ThreadPoolExecutor(32) as pool:
        writers = [
            pool.submit(write_continuously, *arguments) for arguments in enumerate(connect_bound_clients(server, stack))
        ]
        try:
            wait_until(lambda: len(sent) > 300)
            yield sent, locked
        finally:
            server.process.kill()
        for writer in writers:
            writer.result()


def test_concurrent_clients_have_one_winner(user):
    spellings = ["src/a.py", "./src/a.py", "src", "**/*.py"]
    with run_postmaster(user) as server, ExitStack() as stack:
        clients = connect_bound_clients(server, stack)
        for _ in range(30):
            for number, client in enumerate(clients):
                client.send_request("lock.acquire", paths=[spellings[number % 4]])
            winners = []
            for client in clients:
                with suppress(OperationError):
                    winners.append((client, client.read_response()))
            [(winner, locks)] = winners
            assert winner.call("lock.release") == locks
            clients = [*clients[1:], clients[0]]


def test_waiters_served_in_arrival_order(user):
    with run_postmaster(user) as server, ExitStack() as stack:
        holder, *waiters = connect_bound_clients(server, stack, 33)
        holder.call("lock.acquire", paths=["a.py"])
        for position, waiter in enumerate(waiters, 1):
            waiter.send_request("lock.acquire", paths=["a.py"], wait=600)
            wait_until(lambda position=position: len(holder.call("lock.list")[0]["waiting"]) == position)
        for fence, waiter in enumerate(waiters, 2):
            holder.call("lock.release")
            assert waiter.read_response()[0]["fence"] == fence
            holder = waiter


def test_responsive_under_load_and_durable_after_sigkill(user):
    with (
        run_postmaster(user) as server,
        run_load_until_killed(server) as (sent, locked),
        server.connect() as new_client,
    ):
        assert server.request("GET", "/health") == (200, {"healthy": True})
        assert new_client.call("mail.heartbeat", agent="new@r0")["present"]
    assert user.run("postmaster", "status", "--json").json == {"running": False}

    with run_postmaster(user) as server, server.connect() as client:
        assert {*locked} <= {lock["path"] for lock in client.call("lock.list")}
        for number in range(32):
            subjects = [name for name in sent if name.startswith(f"{number}-")]
            # The send that was in flight may or may not have been stored. Sent again, it is there once.
            subjects.append(f"{number}-{len(subjects)}")
            client.call(
                "mail.send", agent=f"a{number}@r0", to=[f"reader{number}"], subject=subjects[-1], key=subjects[-1]
            )
            inbox = client.call("mail.inbox", agent=f"reader{number}@r0", after=0, limit=0)
            assert [message["subject"] for message in inbox] == subjects[:1000]


@linux_only
def test_descriptors_and_memory_bounded(user):
    usage = run_soak(user, call_count=6000)
    assert usage["descriptors"][1] <= usage["descriptors"][0] + 8  # the pool of readers may not have been full
    assert usage["megabytes"][1] < usage["megabytes"][0] + 20


@linux_only
def test_descriptor_exhaustion_recovers(user):
    with run_postmaster(user, max_descriptors=64) as server, server.connect() as first:
        first.call("mail.heartbeat", agent="ann@r0")
        extra_clients = [server.connect() for _ in range(100)]
        wait_until(lambda: "must wait" in server.read_stderr())
        assert first.call("lock.acquire", agent="ann@r0", paths=["a.py"])
        for client in extra_clients:
            client.close()
        assert server.request("GET", "/health")[0] == 200


@linux_only
def test_health_fails_while_writes_fail(user):
    with run_postmaster(user) as server, server.connect() as client:
        client.call("mail.heartbeat", agent="ann@r0")
        original_limit = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, original_limit[1]))
        assert get_error_code(client.call, "lock.acquire", agent="ann@r0", paths=["a.py"]) == "failed"
        assert server.request("GET", "/health") == (503, {"healthy": False})
        status = user.run("postmaster", "status")
        assert status.code == 1
        assert "work.sqlite" in status.out
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, original_limit)
        assert server.request("GET", "/health")[0] == 200
        assert client.call("lock.list") == []


@linux_only
def test_disconnected_calls_leak_nothing(user):
    with run_postmaster(user, max_descriptors=256) as server, server.connect() as client:
        token = server.issue_token()
        client.call("lock.acquire", agent="holder@r0", paths=["a.py"])
        sockets = server.count_descriptors("socket:")
        for _ in range(20):
            with ExitStack() as stack:
                for number in range(25):
                    args = {"agent": f"w{number}@r0", "paths": ["a.py"], "wait": 600}
                    stack.enter_context(server.connect()).send_request("lock.acquire", **args)
                    stack.enter_context(closing(server.open_request("POST", "/api/lock.acquire", token, args)))
                wait_until(lambda: len(client.call("lock.list")[0]["waiting"]) == 50)
            wait_until(lambda: not client.call("lock.list")[0]["waiting"])
        for sender in (token, None):
            half_sent = server.open_request("POST", "/mcp", sender, b"x" * 1000, {"Content-Length": "1000000"})
            ignored_errors = [] if sender else [ConnectionError]  # a rejected request is disconnected
            with closing(half_sent), suppress(*ignored_errors):
                half_sent.send(b"x" * 1000)
        wait_until(lambda: server.count_descriptors("socket:") == sockets)
        client.call("lock.release", agent="holder@r0")
        assert client.call("lock.acquire", agent="next@r0", paths=["a.py"])
        with closing(sqlite3.connect(Path(user.host().paths.state, "mail", "work.sqlite"), timeout=30)) as file:
            assert file.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0  # no transaction is open
        assert server.read_stderr() == ""


@linux_only
def test_mcp_disconnect_cancels_waiting_call(user):
    arguments = {"project_key": str(user.home / "r0"), "agent_name": "ann", "paths": ["a.py"], "wait_seconds": 600}
    params = {"name": "file_reservation_paths", "arguments": arguments}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    with run_postmaster(user) as server, server.connect() as client:
        client.call("lock.acquire", agent="holder@r0", paths=["a.py"])
        sockets = server.count_descriptors("socket:")
        for path in ("/mcp", "/mcp/"):
            with closing(server.open_request("POST", path, server.issue_token(), call, MCP_HEADERS)):
                wait_until(lambda: client.call("lock.list")[0]["waiting"] == ["ann@r0"])
            wait_until(lambda: not client.call("lock.list")[0]["waiting"])
        wait_until(lambda: server.count_descriptors("socket:") == sockets)
        server.process.terminate()
        assert (server.process.wait(60), server.read_stderr()) == (0, "")
