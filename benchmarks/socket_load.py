"""Load generation for the Postmaster's socket. Each function starts a server; `user` needs the rig `r0` in `work`."""

import json
import os
import selectors
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

from allbeads.screen import Screen
from tests.helpers import wait_until
from tests.postmaster.server_process import run_postmaster

# Writes directly to the store, as `ab mail` and `ab lock` do, and prints the start time of each write.
_DIRECT_WRITER_SCRIPT = """
import json, sys, time
from allbeads.host import Host
from allbeads_postmaster.api import run_operation
from allbeads_postmaster.operations import OPERATIONS
for line in sys.stdin:
    op, args = json.loads(line)
    print(time.time(), flush=True)
    run_operation(Host(), OPERATIONS[op], **args)
"""


def measure_lock_rate(user, agent_count, seconds=3):
    """Return lock-and-release pairs per second. Each agent has one connection, path and call in flight."""
    with run_postmaster(user) as server, ExitStack() as stack, selectors.DefaultSelector() as selector:
        for number in range(agent_count):
            client = stack.enter_context(server.connect())
            client.call("bind", agent=f"a{number}@r0")
            args = {"paths": [f"src/file{number}.py"]}
            requests = [
                json.dumps({"op": op, "args": args}).encode() + b"\n" for op in ("lock.acquire", "lock.release")
            ]
            client.socket.settimeout(None)
            selector.register(client.socket, selectors.EVENT_READ, requests)
        for key in selector.get_map().values():
            key.fileobj.sendall(key.data[0])
        response_count, started = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < seconds:
            for key, _ in selector.select(60):
                response = key.fileobj.recv(65536)
                if not (b'"fence"' in response and response.endswith(b"\n")):
                    raise RuntimeError(f"No lock was granted or released: {response}")
                response_count += 1
                key.data.reverse()
                key.fileobj.sendall(key.data[0])
        return response_count / 2 / elapsed


def measure_wake_latencies(user, rounds=21):
    """Return, for each kind of wait, the milliseconds from the start of a write to the waiter's response."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        run_postmaster(user) as server,
        server.connect() as waiter,
        server.connect() as writer,
        subprocess.Popen(
            [sys.executable, "-P", "-c", _DIRECT_WRITER_SCRIPT], env=user.env, cwd=user.cwd, **pipes
        ) as direct_writer,
    ):

        def write_through_server(op, **args):
            started = time.time()
            writer.call(op, **args)
            return started

        def write_directly(op, **args):
            print(json.dumps([op, args]), file=direct_writer.stdin, flush=True)
            return float(direct_writer.stdout.readline())

        def time_wake(write, delay, op, **args):
            time.sleep(delay)
            started = write(op, agent="writer@r0", **args)
            if not waiter.read_response():
                raise RuntimeError("The waiting call timed out.")
            return (time.time() - started) * 1000

        def time_inbox_wake(write, delay):
            waiter.send_request("mail.inbox", agent="waiter@r0", wait=30, mark_read=True)
            return time_wake(write, delay, "mail.send", to=["waiter@r0"], subject="Wake up")

        def time_lock_wake(write, delay):
            waiter.call("lock.release", agent="waiter@r0")
            writer.call("lock.acquire", agent="writer@r0", paths=["a.py"])
            waiter.send_request("lock.acquire", agent="waiter@r0", paths=["a.py"], wait=30)
            return time_wake(write, delay, "lock.release")

        # Varying delays avoid aliasing with the server's polling interval.
        delays = [0.03 + 0.02 * number / rounds for number in range(rounds + 1)]
        return {
            f"{wait_name}, written {write_name}": [time_wait(write, delay) for delay in delays][1:]
            for wait_name, time_wait in (("fetch", time_inbox_wake), ("lock", time_lock_wake))
            for write_name, write in (("through the server", write_through_server), ("directly", write_directly))
        }


def run_soak(user, call_count=100_000, agent_count=20):
    """Make mixed calls under a limit of 256 descriptors. Return `descriptors` and `megabytes` as (before, after)."""
    with run_postmaster(user, max_descriptors=256) as server:
        token = server.issue_token()

        def run_batch():
            with ExitStack() as stack:
                clients = [stack.enter_context(server.connect()) for _ in range(agent_count)]
                for step in range(50):
                    for number, client in enumerate(clients):
                        op, args = _build_mixed_call(step, number, agent_count)
                        client.send_request(op, **args)
                    for client in clients:
                        client.read_response()
                clients[0].send_request("mail.inbox", agent="nobody@r0", wait=60)
                stack.enter_context(closing(server.open_request("GET", "/events", token))).getresponse().close()
                server.call(token, "lock.list")

        def measure_idle_usage():
            wait_until(lambda: server.count_descriptors("socket:") <= idle_socket_count)
            return server.count_descriptors(), _get_rss_megabytes(server)

        idle_socket_count = server.count_descriptors("socket:")
        batch_count = call_count // (50 * agent_count)
        for _ in range(max(batch_count // 10, 1)):  # warm up the caches and the connection pool
            run_batch()
        before = measure_idle_usage()
        with Screen().progress("Calls", batch_count) as advance:
            for _ in range(batch_count):
                run_batch()
                advance()
        after = measure_idle_usage()
        return {"descriptors": (before[0], after[0]), "megabytes": (before[1], after[1])}


def _build_mixed_call(step, number, agent_count):
    agent = {"agent": f"a{number}@r0"}
    return [
        ("lock.acquire", {**agent, "paths": [f"src/file{number}.py"]}),
        ("mail.send", {**agent, "to": [f"a{(number + 1) % agent_count}@r0"], "subject": "News", "body": "word " * 40}),
        ("lock.list", {}),
        ("mail.inbox", {**agent, "unread": True, "mark_read": True}),
        ("mail.heartbeat", agent),
        ("lock.release", agent),
    ][step % 6]


def _get_rss_megabytes(server):
    pages = int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20
