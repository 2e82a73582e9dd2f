"""Mail and locks on Redis, compared with SQLite. Both sync every write to the same disk; Redis is on loopback."""

import time
from contextlib import ExitStack
from functools import partial

from allbeads.testing import User
from allbeads_postmaster.api import MailStorePool, deliver_message, write_transaction
from benchmarks.measurement import measure_medians, time_ab
from tests.postmaster.test_mcp_kit import connect_mcp_client, over_stdio
from tests.redis.server import RedisServer, configure_rigs

MESSAGE_COUNT = 10_000


def _time_mcp_lock(tools):
    started = time.perf_counter()
    acquired = tools.file_reservation_paths(agent_name="ann", paths=["a.py"])
    released = tools.release_file_reservations(agent_name="ann", paths=["a.py"])
    if not (acquired["granted"] and released["released"]):
        raise RuntimeError(f"No lock was granted and released: {acquired} {released}")
    return (time.perf_counter() - started) * 1000


def _time_cli_lock(user):
    return time_ab(user, "lock", "acquire", "a.py", "--as", "ann@api") + time_ab(
        user, "lock", "release", "--as", "ann@api"
    )


def _deliver_messages(transaction):
    for number in range(MESSAGE_COUNT):
        deliver_message(transaction, "ann@api", ["lee@api"], f"News {number}", "word " * 40)


def run_benchmark(directory, seed, report):
    with ExitStack() as stack:
        server = stack.enter_context(RedisServer(directory / "server", password="secret"))
        tls_server = stack.enter_context(RedisServer(directory / "secure", password="secret", tls=True))
        configs = {"SQLite": "", "Redis": server.render_config(), "Redis with TLS": tls_server.render_config()}
        users = {name: configure_rigs(User(directory / name), config) for name, config in configs.items()}
        for user in users.values():
            user.env["MAIL_PASSWORD"] = "secret"
            user.cwd = user.home / "api"

        def compare_backends(label, case, subjects, rounds, **target):
            timings = measure_medians({name: partial(case, subject) for name, subject in subjects.items()}, rounds)
            for name in ("Redis", "Redis with TLS"):
                report.add_ratio(f"{label}: {name} beside SQLite", timings[name], timings["SQLite"], **target)

        with ExitStack() as sessions:
            tools = {
                name: sessions.enter_context(connect_mcp_client(over_stdio(user), "api"))
                for name, user in users.items()
            }
            compare_backends("Lock and release over MCP", _time_mcp_lock, tools, 100, max_ratio=2)
        compare_backends("`lock acquire` and `lock release`", _time_cli_lock, users, 5)
        for user in users.values():
            with MailStorePool(user.host()) as pool:
                pool.run(write_transaction("work", _deliver_messages))
        for arguments in (("inbox", "--as", "lee@api"), ("search", "absent")):
            compare_backends(
                f"`mail {arguments[0]}`, {MESSAGE_COUNT:,} messages",
                lambda user, arguments=arguments: time_ab(user, "mail", *arguments),
                users,
                3,
            )
        arguments = (
            "mail",
            "move",
            server.url.replace("/0", "/1"),
            "--context",
            "work",
            "--token-env",
            "MAIL_PASSWORD",
        )
        report.add_value(f"`mail move` of {MESSAGE_COUNT:,} messages to Redis", time_ab(users["SQLite"], *arguments))
