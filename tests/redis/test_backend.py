"""Both backends' conformance, and the Redis store's behaviour when its server fails."""

import socket
import threading
import time
from contextlib import ExitStack, closing

import pytest

from allbeads.errors import AbError
from allbeads.protocols.mail import MailUnavailableError
from allbeads.testing import bead
from allbeads.testing.conformance.mail import MailStoreConformance
from allbeads_postmaster.guards.hook import handle_hook_event
from allbeads_postmaster.storage.pool import MailStorePool, get_mail_backend
from allbeads_redis import connection
from tests.agents.repositories import run_git, start_repository
from tests.postmaster.test_mcp_kit import connect_mcp_client, over_stdio
from tests.redis.server import RedisServer, configure_rigs

PASSWORD = "correct horse"


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path / "server") as running_server:
        yield running_server


@pytest.fixture
def store(user, server):
    with MailStorePool(configure_rigs(user, server.render_config()).host()) as stores:
        yield stores.get_store("work")


def increment_counter(entries):
    number = int(entries.get("count") or 0) + 1
    return number, {"count": str(number)}


def acquire_lock(user, name="ann"):
    return user.run("lock", "acquire", "a.py", "--as", f"{name}@api", "--json")


class TestConformance(MailStoreConformance):
    @pytest.fixture(params=["sqlite", "redis", "rediss"])
    def open_store(self, request, user, tmp_path):
        with ExitStack() as stack:
            table = ""
            if request.param != "sqlite":
                options = {"tls": True, "password": PASSWORD} if request.param == "rediss" else {}
                table = stack.enter_context(RedisServer(tmp_path / "server", **options)).render_config()
            user.env["MAIL_PASSWORD"] = PASSWORD
            host = configure_rigs(user, table).host()
            work = host.context("work")
            backend = get_mail_backend(host, work)
            assert (backend.name, backend.is_shared) == (request.param, request.param != "sqlite")
            for name in ("work.values", "wor", "personal"):
                host.settings.contexts[name] = work._replace(name=name)
            yield lambda name: stack.enter_context(closing(backend.open(work._replace(name=name))))


def test_clock_is_the_servers(store, monkeypatch):
    real_time = time.time()
    monkeypatch.setattr(time, "time", lambda: 5.0)
    assert store.read(lambda entries: entries.now) >= real_time - 1


def test_acknowledged_write_survives_restart(store, server):
    assert store.write(increment_counter) == 1
    server.restart()
    assert store.write(increment_counter) == 2


@pytest.mark.parametrize("failure", ["request lost", "reply lost", "reply lost, then a restart", "overtaken"])
def test_commit_applied_once_after_connection_loss(store, server, monkeypatch, failure):
    store.write(increment_counter)
    execute_command, pending_failures = connection._Connection.execute_command, [failure]

    def execute_with_failure(redis_connection, command, timeout):
        if "commit" not in command or not pending_failures:
            return execute_command(redis_connection, command, timeout)
        if pending_failures.pop() != "request lost":
            execute_command(redis_connection, command, timeout)
        if "restart" in failure:
            server.restart()
        if failure == "overtaken":
            store.write(increment_counter)
        raise ConnectionResetError

    monkeypatch.setattr(connection._Connection, "execute_command", execute_with_failure)
    assert store.write(increment_counter) == 2
    assert store.read(lambda entries: entries.get("count")) == ("3" if failure == "overtaken" else "2")


def test_round_trip_counts(user, store, monkeypatch):
    store.write(increment_counter)
    execute_command, round_trips = connection._Connection.execute_command, []
    monkeypatch.setattr(
        connection._Connection, "execute_command", lambda *args: round_trips.append(1) or execute_command(*args)
    )
    store.write(increment_counter)
    assert len(round_trips) == 2
    assert user.json("mail", "inbox", "--as", "ann@api", "--wait", "1") == []
    assert len(round_trips) < 30  # SQLite is polled 50 times a second


def test_slow_transaction_not_starved(store):
    done, attempts = threading.Event(), []

    def write_continuously():
        while not done.is_set():
            store.write(increment_counter)

    def write_slowly(entries):
        attempts.append(entries.get("count"))
        time.sleep(0.05)
        return entries.get("unguessed"), {"slow": "done"}

    writers = [threading.Thread(target=write_continuously) for _ in range(3)]
    for writer in writers:
        writer.start()
    try:
        store.write(write_slowly)
    finally:
        done.set()
        for writer in writers:
            writer.join()
    assert len(attempts) <= 4


def test_abandoned_turn_expires(store):
    assert store.run_step("begin", "1-dead", "", ["queue"])
    assert store.write(increment_counter) == 1


def test_newer_format_rejected(store, server):
    server.execute_command("HSET", "allbeads:{work}:state", "format", 2)
    with pytest.raises(AbError, match="format version 2"):
        store.write(increment_counter)


def test_unresponsive_server_grants_nothing(user, server):
    configure_rigs(user, server.render_config() + "timeout = 0.2\n")
    server.suspend_process()
    assert "gave no answer in 0.2 s" in acquire_lock(user).json["error"]["message"]
    server.resume_process()
    configure_rigs(user, server.render_config())
    assert acquire_lock(user, "bob").code == 0


def test_unknown_commit_outcome_reported(user, server):
    host = configure_rigs(user, server.render_config() + "timeout = 1\n").host()
    with MailStorePool(host) as stores, pytest.raises(MailUnavailableError, match="may or may not"):
        stores.get_store("work").write(lambda entries: (server.kill(), {"a": "b"}))


def test_server_down_blocks_locks_but_not_beads(user, server):
    configure_rigs(user, server.render_config()).write_store("api", bead("api-1"))
    user.cwd = user.home / "api"
    start_repository(user, user.cwd)
    (user.cwd / "a.py").write_text("new")
    run_git(user, user.cwd, "add", "a.py")
    server.kill()
    for result in (acquire_lock(user), user.run("guard", "check", "--json")):
        assert (result.code, result.json["error"]["code"]) == (1, "mail-unavailable")
    event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(user.cwd), "tool_name": "Edit"}
    response = handle_hook_event(user.host(), "claude", event | {"tool_input": {"file_path": str(user.cwd / "a.py")}})
    assert response["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert server.url in response["systemMessage"]
    for args in (["ready"], ["show", "api-1"], ["prime"]):
        assert "api-1" in str(user.json(*args))
    brief = user.run("brief")
    assert (brief.code, server.url in brief.err) == (0, True)
    with connect_mcp_client(over_stdio(user), str(user.cwd)) as tools:
        assert "api-1" in str(tools.show(id="api-1"))
        assert server.url in tools.expect_error("file_reservation_paths", agent_name="ann", paths=["a.py"])
        server.start()
        assert tools.file_reservation_paths(agent_name="ann", paths=["a.py"])["granted"]
    assert not list(user.home.glob("**/mail/work.sqlite"))


def test_documented_acl_and_password_command(user, server):
    rights = "~allbeads:* +@read +@write +@scripting +@connection -@dangerous +time +info +config|get"
    server.execute_command("ACL", "SETUSER", "agents", "on", f">{PASSWORD}", *rights.split())
    (user.home / "secret").write_text(f"{PASSWORD}\r\n")
    configure_rigs(
        user, server.render_config().replace("/0", "/3") + 'user = "agents"\ntoken_command = ["cat", "secret"]\n'
    )
    assert (acquire_lock(user).code, acquire_lock(user, "bob").code) == (0, 3)
    assert "db3" in server.execute_command("INFO", "keyspace")
    (user.home / "secret").write_text("wrong horse")
    result = acquire_lock(user)
    assert "login was not accepted" in result.out
    assert "horse" not in result.out + result.err


def test_untrusted_certificate_rejected(user, tmp_path):
    with RedisServer(tmp_path / "server", tls=True) as server:
        for table in (
            server.render_config().partition("ca_file")[0],
            server.render_config().replace("127.0.0.1", "localhost"),
        ):
            assert "is not trusted" in acquire_lock(configure_rigs(user, table)).json["error"]["message"]


@pytest.mark.parametrize(
    ("table", "expected_text"),
    [
        ('url = "redis://mail.invalid"\ntoken_env = "MAIL_PASSWORD"', "in the clear"),
        ('url = "redis://:horse@mail.invalid"', "holds a login"),
        ('url = "rediss://mail.invalid?password=horse"', "holds a login"),
        ('url = "redis://mail.invalid:port"', "not a server's address"),
        ('url = "redis://mail.invalid/first"', "not a server's address"),
        ('url = "redis://mail.invalid"\nca_file = "ca.pem"', "not encrypted"),
        ('url = "rediss://mail.invalid"\ntoken_env = "UNSET"', "$UNSET"),
    ],
)
def test_invalid_settings_rejected_before_connecting(user, monkeypatch, table, expected_text):
    monkeypatch.setattr(socket, "create_connection", lambda *_: pytest.fail("It connected."))
    user.env["MAIL_PASSWORD"] = PASSWORD
    result = acquire_lock(configure_rigs(user, f"[contexts.work.mail]\n{table}\n"))
    assert expected_text in result.json["error"]["message"]
    assert "horse" not in result.out + result.err


def test_missing_extra_reported(user, monkeypatch):
    host = configure_rigs(user, '[contexts.work.mail]\nurl = "rediss://mail.invalid"\n').host()
    context = host.context("work")
    monkeypatch.setattr(host.plugins, "list_entries", lambda group: [])
    with pytest.raises(AbError, match=r"allbeads\[redis\]"):
        get_mail_backend(host, context)
