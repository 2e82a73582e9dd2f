"""The server's authentication and scopes."""

import json
from functools import partial
from pathlib import Path

import pytest

from tests.postmaster.server_process import get_error_code, run_postmaster

pytestmark = pytest.mark.usefixtures("rigs")


def test_bound_caller_cannot_exceed_scope(user):
    user.json("lock", "acquire", "b.py", "--as", "bo@api")
    user.json("lock", "acquire", "post.md", "--as", "cy@blog")
    with run_postmaster(user) as server, server.connect() as ann, server.connect() as work:
        assert ann.call("bind", agent="Ann@API") == {"context": "work", "agent": "ann@api"}
        assert work.call("bind", context="work") == {"context": "work", "agent": None}
        agent_callers = [ann.call, partial(server.call, server.issue_token("ann@api"))]
        for call in agent_callers:
            assert call("mail.send", to=["bo"], subject="Hello")["from"] == "ann@api"
            assert get_error_code(call, "mail.send", agent="bo@api", to=["ann"], subject="Forged") == "forbidden"
            assert get_error_code(call, "lock.release", agent="bo@api") == "forbidden"
            assert get_error_code(call, "mail.inbox", agent="bo@api") == "forbidden"
        for call in [*agent_callers, work.call, partial(server.call, server.issue_token(context="work"))]:
            assert [lock["holder"] for lock in call("lock.list")] == ["bo@api"]
            assert get_error_code(call, "lock.break", holder="bo@api") == "forbidden"
            assert get_error_code(call, "mail.inbox", agent="human@localhost") == "forbidden"
            assert get_error_code(call, "mail.inbox", agent="cy@blog") == "not-found"

        for client in (ann, work):
            assert get_error_code(client.call, "bind", context="personal") == "not-found"
            assert client.call("bind")["context"] == "work"
        assert get_error_code(ann.call, "bind", agent="bo@api") == "forbidden"
        assert ann.call("bind", context="work")["agent"] == "ann@api"
        assert work.call("bind", agent="bo@web")["agent"] == "bo@web"


def test_ambiguous_rig_independent_of_server_directory(user):
    user.write_config('[contexts.work.rigs]\napi.path = "~/api"\n[contexts.personal.rigs]\napi.path = "~/blog"\n')
    user.cwd = user.home / "api"
    with run_postmaster(user) as server, server.connect() as client:
        assert get_error_code(client.call, "mail.heartbeat", agent="ann@api") == "ambiguous"
        assert server.call(server.issue_token("ann@personal/api"), "mail.heartbeat")["context"] == "personal"
        assert server.call(server.issue_token("ann@api"), "mail.heartbeat")["context"] == "work"


def test_http_requires_token_and_same_origin(user):
    with run_postmaster(user) as server:
        user_token, ann = server.issue_token(), server.issue_token("ann@api")
        forged_token = f"{user_token.rpartition('.')[0]}.{ann.rpartition('.')[2]}"
        for path in ("/api/lock.list", "/events", "/mcp", "/mcp/"):
            for token in (None, "guess", "é", forged_token):
                assert server.request("POST", path, token)[0] == 401
        for path in ("/api/lock.list", "/mcp", "/health"):
            for name, value in [
                ("Host", f"example.test:{server.port}"),
                ("Host", "localhost.example.test"),
                ("Origin", "http://example.test"),
                ("Origin", "http://127.0.0.1:1"),
                ("Origin", "null"),
            ]:
                assert server.request("POST", path, user_token, headers={name: value})[0] == 403
        assert (
            server.request("POST", "/api/lock.list", user_token, headers={"Host": f"localhost:{server.port}"})[0] == 200
        )

        config = Path(user.host().paths.config)
        config.write_text(config.read_text() + "[postmaster]\nrequire_token = false\n")
        assert server.call(None, "lock.list") == []
        assert get_error_code(server.call, ann, "mail.requests") == "forbidden"
        assert get_error_code(server.call, "guess", "lock.list") == "unauthorized"


def test_tokens_survive_restart_but_not_rotation(user):
    with run_postmaster(user) as server:
        old = server.issue_token("ann@api")
    with run_postmaster(user) as server:
        assert server.call(old, "lock.list") == []
        with server.open_request("GET", "/events", old).getresponse() as stream:
            new = user.run("postmaster", "token", "--rotate", "--as", "ann@api").out.strip()
            assert get_error_code(server.call, old, "lock.list") == "unauthorized"
            server.call(new, "mail.heartbeat")
            assert b"heartbeat" not in stream.read()


def test_confined_caller_gets_no_wider_token(user):
    for variable, value, own_flags, other_flags in [
        ("AB_CONTEXT", "work", ["--context", "work"], [["--as", "cy@blog"]]),
        ("AB_AGENT", "ann@api", ["--as", "ann@api"], [["--as", "bo@api"]]),
    ]:
        expected = user.json("postmaster", "token", *own_flags)
        user.env[variable] = value
        assert user.json("postmaster", "token") == user.json("postmaster", "token", "--context", "work") == expected
        for flags in [*other_flags, ["--context", "personal"], ["--as", "human@localhost"], ["--rotate"]]:
            assert user.run("postmaster", "token", *flags).code == 1, flags
        del user.env[variable]


@pytest.mark.parametrize(
    ("content", "cause"),
    [("", "damaged"), (json.dumps({"version": 1, "secret": ""}), "damaged"), (json.dumps({"version": 2}), "Upgrade")],
)
def test_unreadable_secret_reported(user, content, cause):
    user.json("postmaster", "token")
    Path(user.host().paths.state, "postmaster", "secret.json").write_text(content)
    assert cause in user.run("postmaster", "token").err
    assert user.json("postmaster", "token", "--rotate")["token"]
