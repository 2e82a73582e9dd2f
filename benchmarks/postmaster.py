"""Mail and locks over MCP, the socket and the CLI, compared with mcp-agent-mail 0.1.0 and warm `ab ready`."""

import json
import re
import sqlite3
import statistics
import subprocess
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path

import trio

from allbeads.testing import User
from benchmarks import socket_load
from benchmarks.agent_mail import run_peer_server
from benchmarks.fleet import Fleet
from benchmarks.mcp_load import Agent, Target, count_tool_list_tokens, measure_latencies, measure_throughput
from benchmarks.measurement import AB_EXECUTABLE, measure_medians, time_ab, time_command
from tests.postmaster.server_process import run_postmaster

_ACTIONS = {"Lock and release": Agent.lock_and_release, "Send": Agent.send_message}


def run_benchmark(directory, seed, report):
    peer_rate = _measure_mcp(_create_user(directory / "mcp"), report)
    _measure_socket(directory, peer_rate, report)
    _measure_commands(Fleet(directory / "fleet", 50, seed).user, report)
    _measure_large_inbox(directory, report)


def _create_user(home):
    user = User(home)
    user.add_rig("r0")
    return user


def _build_target(server):
    return Target(f"{server.url}/mcp", str(server.user.home / "r0"), server.issue_token(context="work"))


def _measure_mcp(user, report):
    """Compare both servers over MCP, and return the peer's best rate of lock and release."""
    with run_postmaster(user) as server, ExitStack() as peer_stack:
        postmaster = _build_target(server)

        def restart_peer():
            peer_stack.close()
            return Target(peer_stack.enter_context(run_peer_server()), postmaster.project)

        peer = restart_peer()
        token_count = trio.run(count_tool_list_tokens, postmaster)
        report.add_limit("`tools/list`", token_count, 3500, "tokens")
        report.add_ratio(
            "The same, beside the peer's", token_count, trio.run(count_tool_list_tokens, peer), unit="tokens"
        )
        best_peer_rates = {}
        for name, action in _ACTIONS.items():
            peer_ms, postmaster_ms, new_protocol_ms = trio.run(
                measure_latencies, [peer, postmaster, postmaster._replace(mode="auto")], action, 8
            )
            report.add_ratio(
                f"{name} over MCP, one agent: the peer beside AllBeads", peer_ms, postmaster_ms, min_ratio=8
            )
            report.add_ratio("The same, with AllBeads on protocol 2026-07-28", peer_ms, new_protocol_ms)
            best_peer_rates[name] = 1000 / peer_ms
        is_stalled = False
        for agent_count in (2, 8, 32):
            for name, action in _ACTIONS.items():
                peer = restart_peer() if is_stalled else peer
                result = trio.run(measure_throughput, peer, action, agent_count)
                is_stalled = result.timeout_count > 0
                report.add_value(
                    f"{name}, the peer, {agent_count} agents, {result.timeout_count} timed out", result.per_second, "/s"
                )
                best_peer_rates[name] = max(best_peer_rates[name], result.per_second)
        peer_stack.close()
        for name, action in _ACTIONS.items():
            result = trio.run(measure_throughput, postmaster, action, 32)
            label = f"{name} over MCP, 32 agents, beside the peer's best"
            report.add_ratio(label, result.per_second, best_peer_rates[name], min_ratio=10, unit="/s")
            report.add_limit("… agents that timed out", result.timeout_count, 0, "agents")
    return best_peer_rates["Lock and release"]


def _measure_socket(directory, peer_rate, report):
    lock_rate = socket_load.measure_lock_rate(_create_user(directory / "socket"), 32)
    label = "Lock and release over the socket, 32 agents, beside the peer's best"
    report.add_ratio(label, lock_rate, peer_rate, min_ratio=200, unit="/s")
    for name, latencies in socket_load.measure_wake_latencies(_create_user(directory / "wake")).items():
        report.add_limit(
            f"Slowest wake of a {name} (median {statistics.median(latencies):.0f} ms)", max(latencies), 100
        )
    usage = socket_load.run_soak(_create_user(directory / "soak"))
    for name, unit in (("descriptors", "open"), ("megabytes", "MB")):
        before, after = usage[name]
        report.add_ratio(f"The server's {name} after 100,000 calls, beside before", after, before, unit=unit)


def _measure_commands(user, report):
    user.cwd = user.home / "r7"
    subprocess.run(["git", "init", "-q"], cwd=user.cwd, env=user.env, check=True)
    numbers = count()

    def time_edit_hook():
        event = {"hook_event_name": "PreToolUse", "session_id": "benchmark", "cwd": str(user.cwd), "tool_name": "Edit"}
        event["tool_input"] = {"file_path": str(user.cwd / "src" / f"{next(numbers)}.py")}
        return time_command([AB_EXECUTABLE, "guard", "hook", "claude"], user.env, user.cwd, json.dumps(event).encode())

    cases = {
        "`ab lock acquire`": lambda: time_ab(user, "lock", "acquire", f"src/{next(numbers)}.py", "--as", "ann@r7"),
        "The edit hook": time_edit_hook,
    }
    timings = measure_medians({"ready": lambda: time_ab(user, "ready"), **cases}, rounds=31)
    if len(user.json("lock", "list")) != next(numbers):
        raise RuntimeError("The lock count differs from the number of calls.")
    for name in cases:
        report.add_ratio(f"{name}, beside warm `ab ready` on 50 rigs", timings[name], timings["ready"], max_ratio=1)


def _measure_large_inbox(directory, report):
    with _serve_inbox(directory / "small", 20) as small, _serve_inbox(directory / "million", 1_000_000) as large:
        timings = trio.run(measure_latencies, [_build_target(large), _build_target(small)], Agent.fetch_inbox, 25)
        report.add_ratio("`fetch_inbox` of 20 from a million messages, beside a store of 20", *timings, max_ratio=2)
        arguments = ["mail", "inbox", "--as", "reader@r0", "--limit", "20"]
        timings = measure_medians(
            {"large": lambda: time_ab(large.user, *arguments), "small": lambda: time_ab(small.user, *arguments)},
            rounds=11,
        )
        report.add_ratio("The same, with `ab mail inbox`", timings["large"], timings["small"], max_ratio=2)
        peak_kilobytes = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{large.process.pid}/status").read_text())[1]
        report.add_limit("That server's peak memory, with MCP loaded", int(peak_kilobytes) / 1024, 120, "MB")


@contextmanager
def _serve_inbox(home, message_count):
    """Yield a Postmaster whose inbox `reader@r0` has `message_count` messages.

    One message is sent and its rows are copied in SQL, because a million real sends would take too long.
    """
    user = _create_user(home)
    send_arguments = [
        "mail",
        "send",
        "--as",
        "writer@r0",
        "--to",
        "reader",
        "--subject",
        "News",
        "--body",
        "word " * 40,
    ]
    user.json(*send_arguments)
    columns_by_prefix = {
        "inbox/reader@r0/": "printf('inbox/reader@r0/%015d', n), json_set(value, '$.id', n)",
        "message/": "printf('message/%015d', n), json_set(value, '$.id', n, '$.thread', CAST(n AS TEXT))",
        "thread/31/": "printf('thread/%s/%015d', hex(n), n), n",
        "unread/reader@r0/": "printf('unread/reader@r0/%015d', n), n",
    }
    with closing(
        sqlite3.connect(Path(user.host().paths.state, "mail", "work.sqlite"), isolation_level=None)
    ) as connection:
        connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        for prefix, columns in columns_by_prefix.items():
            connection.execute(
                f"""WITH RECURSIVE numbers(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
                    INSERT INTO entries SELECT {columns} FROM numbers, (SELECT ? AS value)""",
                [
                    message_count - 1,
                    *connection.execute("SELECT value FROM entries WHERE key = ?", [f"{prefix}{1:015d}"]).fetchone(),
                ],
            )
        connection.execute("UPDATE entries SET value = ? WHERE key = 'counter/messages'", [message_count - 1])
        connection.execute("PRAGMA journal_mode = WAL")
    if user.json(*send_arguments)["id"] != message_count:
        raise RuntimeError("The copied rows do not match the schema of the mail database.")
    with run_postmaster(user) as server:
        yield server
