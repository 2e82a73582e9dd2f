"""The Sheriff's phase and its webhook server."""

import hmac
import select
import socket
from contextlib import AsyncExitStack
from functools import partial

import httpx
import pytest
import trio
import trio.testing

from allbeads.cycle import DaemonState, SheriffCycle, run_single_cycle
from allbeads.testing import bead
from allbeads_mirror import webhooks
from allbeads_mirror.sheriff_phase import ab_sheriff_phases


async def read_status(stream):
    return int((await stream.receive_some()).split()[1])


@pytest.fixture
def webhook_port(mirror):
    """Configure a free port as the source's `webhook_port`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    mirror.sources[0].settings["webhook_port"] = port
    return port


def test_sheriff_pulls_only_until_first_user_sync(mirror, site, user):
    def run_cycle():
        result = trio.run(partial(run_single_cycle, mirror.create_host(), phases=ab_sheriff_phases()))
        assert result["problems"] == []
        return [change["action"] for change in result["changes"]]

    user.write_store("app", bead("app-1", labels=["export:mem"]))
    site.add_item("Theirs")
    assert run_cycle() == ["imported"]
    mirror.run_sync(dry_run=True)
    assert run_cycle() == site.writes == []
    mirror.run_sync()
    user.json("close", "app-1")
    assert run_cycle() == ["pushed"]
    mirror.sources[0].settings["sheriff"] = "off"
    site.add_item("More")
    assert run_cycle() == []


def test_webhook_triggers_sync_only_if_signed_and_new(mirror, site, webhook_port):
    daemon_state = DaemonState(is_continuous=True)

    async def send_requests():
        async with trio.open_nursery() as nursery, httpx.AsyncClient(trust_env=False) as client:

            async def run_extra_cycle():
                cycle = SheriffCycle(mirror.create_host(), daemon_state, nursery, polls=False)
                return (await cycle.run_phases(ab_sheriff_phases()))["changes"]

            async def post_webhook(key, delivery):
                headers = {"Signature": hmac.digest(key, b"{}", "sha256").hex(), "Delivery": delivery}
                reply = await client.post(f"http://127.0.0.1:{webhook_port}/", content=b"{}", headers=headers)
                return reply.status_code, daemon_state.rerun_requested.is_set(), len(await run_extra_cycle())

            site.add_item("New")
            assert await run_extra_cycle() == []
            async with await trio.open_tcp_stream("127.0.0.1", webhook_port) as stream:
                await stream.send_all(b"not http\r\n\r\n")
                assert await read_status(stream) == 400
            assert await post_webhook(b"wrong", "1") == (401, False, 0)
            assert await post_webhook(b"secret", "1") == (202, True, 1)
            assert await post_webhook(b"secret", "1") == (202, False, 0)
            nursery.cancel_scope.cancel()

    trio.run(send_requests)


@pytest.fixture
def run_with_webhook_server(mirror, webhook_port):
    """Return a function that starts the server, and calls an async `client(port)`."""

    async def serve_client(client):
        async with trio.open_nursery() as nursery:
            cycle = SheriffCycle(mirror.create_host(), DaemonState(is_continuous=True), nursery, polls=False)
            assert (await cycle.run_phases(ab_sheriff_phases()))["problems"] == []
            with trio.fail_after(30):
                await client(webhook_port)
            nursery.cancel_scope.cancel()

    return partial(trio.run, serve_client)


@pytest.mark.parametrize(
    ("framing", "status"),
    [
        (b"Content-Length: 4\r\n\r\n1234", 401),
        (b"Content-Length: 5\r\n\r\n", 413),
        (b"Transfer-Encoding: chunked\r\n\r\n5\r\n12345\r\n", 413),
    ],
)
def test_webhook_body_size_limited(run_with_webhook_server, monkeypatch, framing, status):
    monkeypatch.setattr(webhooks, "_MAX_BODY_BYTES", 4)

    async def send_request(port):
        async with await trio.open_tcp_stream("127.0.0.1", port) as stream:
            await stream.send_all(b"POST /any/path HTTP/1.1\r\nHost: tunnel.example.com\r\n" + framing)
            assert await read_status(stream) == status

    run_with_webhook_server(send_request)


def test_stalled_webhook_connection_closed(run_with_webhook_server, monkeypatch):
    monkeypatch.setattr(webhooks, "_CONNECTION_TIMEOUT", 0.5)

    async def send_partial_request(port):
        async with await trio.open_tcp_stream("127.0.0.1", port) as stream:
            await stream.send_all(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 5\r\n\r\n1")
            assert await stream.receive_some() == b""

    run_with_webhook_server(send_partial_request)


def test_webhook_port_in_use_reported(mirror):
    async def run_cycle():
        async with trio.open_nursery() as nursery:
            cycle = SheriffCycle(mirror.create_host(), DaemonState(is_continuous=True), nursery)
            return await cycle.run_phases(ab_sheriff_phases())

    with socket.create_server(("127.0.0.1", 0)) as other_server:
        port = mirror.sources[0].settings["webhook_port"] = other_server.getsockname()[1]
        [problem] = trio.run(run_cycle)["problems"]
    assert problem["message"] == f"Webhooks can't be received on port {port}: Address already in use."


def test_seventeenth_webhook_connection_waits(run_with_webhook_server, monkeypatch):
    monkeypatch.setattr(webhooks, "_CONNECTION_TIMEOUT", 60)
    headers = b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n"

    async def open_connections(port):
        async with AsyncExitStack() as stack:
            active_streams = []
            for _ in range(16):
                stream = await stack.enter_async_context(await trio.open_tcp_stream("127.0.0.1", port))
                await stream.send_all(headers + b"Expect: 100-continue\r\n\r\n")
                assert await read_status(stream) == 100  # the server is handling this connection
                active_streams.append(stream)
            extra_stream = await stack.enter_async_context(await trio.open_tcp_stream("127.0.0.1", port))
            await extra_stream.send_all(headers + b"\r\n{}")
            await trio.testing.wait_all_tasks_blocked()
            assert select.select([extra_stream.socket], [], [], 0)[0] == []
            await active_streams[0].aclose()
            assert await read_status(extra_stream) == 401

    run_with_webhook_server(open_connections)


def test_webhook_over_http2_rejected(run_with_webhook_server):
    async def send_request(port):
        async with httpx.AsyncClient(http1=False, http2=True, trust_env=False, timeout=30) as client:
            assert (await client.post(f"http://127.0.0.1:{port}/")).status_code == 505

    run_with_webhook_server(send_request)


def test_webhook_answered_after_client_half_close(run_with_webhook_server):
    async def send_request(port):
        async with await trio.open_tcp_stream("127.0.0.1", port) as stream:
            await stream.send_all(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{}")
            await stream.send_eof()
            assert await read_status(stream) == 401

    run_with_webhook_server(send_request)
