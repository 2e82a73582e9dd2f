"""`ab config`."""

import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from allbeads.config.toml_patch import patch_toml
from tests.setup.test_init import read_stored_config

CONFIG = """\
# About work
[contexts.work]
boss = "old"  # the Boss
rigs."my.app" = { path = "~/app" }

# About the other one
[contexts.secret]
boss = "hidden"

# About storage
[storage]
bd = "bd"
"""


@pytest.fixture
def path(user):
    return user.write_config(CONFIG)


def test_show_get_and_path(user, path):
    assert user.run("config").out == CONFIG
    assert user.run("config", "path").out == f"{path}\n"
    assert user.run("config", "get", "contexts.Work.rigs.my.app.path").out == "~/app\n"
    assert user.json("config", "get", "storage")["value"] == {"bd": "bd", "bd_timeout": 20}
    user.env["AB_STORAGE__BD_TIMEOUT"] = "7"
    assert user.json("config", "get", "storage.bd_timeout")["value"] == 7


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("storage.bd_timeout", "40", 40),
        ("storage.bd_timeout", "0.5", 0.5),
        ("storage.bd", "40", "40"),
        ("contexts.work.boss", 'a "b"\n[c]', 'a "b"\n[c]'),
        ("contexts.work.providers", "claude, codex", ["claude", "codex"]),
        ("contexts.work.providers", "[]", []),
        ('contexts.work.rigs."my.app".trusted', "no", False),
        ("contexts.work.env.PORT", "80", "80"),
        ("contexts.work.auth", "{ strategy = 'ssh_agent' }", {"strategy": "ssh_agent"}),
        ("later.port", "80", 80),
    ],
)
def test_value_parsed_by_schema_and_comments_preserved(user, path, key, text, value):
    assert user.json("config", "set", key, text) == [{"key": key, "value": value}]
    assert user.json("config", "get", key)["value"] == value
    user.json("config", "unset", key)
    assert all(line[line.index("#") :] in path.read_text() for line in CONFIG.splitlines() if "About" in line)


def test_set_changes_only_its_value(user, path):
    user.json("config", "set", "contexts.work.boss=new")
    assert path.read_text() == CONFIG.replace('"old"', '"new"')
    user.json("config", "unset", "contexts.secret")
    assert "hidden" not in path.read_text() and "# About storage\n[storage]" in path.read_text()


def test_dependent_keys_set_together(user, path):
    auth = "contexts.work.auth"
    assert "KEY VALUE KEY VALUE" in user.run("config", "set", f"{auth}.strategy", "personal_access_token").err
    user.json("config", "set", f"{auth}.strategy", "personal_access_token", f"{auth}.token_command", "pass 'a b'")
    assert read_stored_config(user)["contexts"]["work"]["auth"]["token_command"] == ["pass", "a b"]


@pytest.mark.parametrize(
    ("args", "expected_text"),
    [
        ("set storage.bd_timout 4", "`bd_timeout`?"),
        ("set storge.bd x", "`storage`?"),
        ("get contexts.work.bos", "`boss`?"),
        ("unset contexts.work.rigs.myapp", "`my.app`?"),
        ("set contexts.wrok.boss x", "`work`?"),
        ("set contexts.work.auth.strategy ssh_agnt", "`ssh_agent`?"),
        ("set storage.bd_timeout soon", "valid number"),
        ("set storage.bd_timeout 0", "greater than 0"),
        ("set contexts.work.boss.x y", "not a table"),
        ("set contexts.work.env.GH_TOKEN hunter2", "holds a secret"),
        ("set storage..bd x", "not a key"),
        ("set storage.bd", "needs one value"),
        ("unset contexts.work.rigs.my.app.path", "is missing"),
        ("get contexts.work.providers", "is not set"),
    ],
)
def test_invalid_edit_reported_and_not_written(user, path, args, expected_text):
    result = user.run("config", *args.split())
    assert result.code and expected_text in result.err and "hunter2" not in result.err
    assert path.read_text() == CONFIG


def test_invalid_config_repaired_incrementally(user):
    user.write_config("[contexts.work]\nbos = 'b'\nrigs.a.pth = 'a'\n[storage]\nbd_timeout = 'soon'\n")
    assert "`boss`?" in user.run("config").err or "`path`?" in user.run("config").err
    assert user.json("config", "get", "storage.bd_timeout")["value"] == "soon"
    assert user.run("config", "set", "storage.bd_timeout", "later").code
    assert user.run("config", "set", "contexts.work.auth.host", "example.com").code
    user.json("config", "set", "storage.bd_timeout", "5")
    user.json("config", "unset", "contexts.work.bos", "contexts.work.rigs.a.pth")
    assert user.run("config", "set", "contexts.work.rigs.a.path", "a").err == ""
    assert list(user.host().contexts) == ["work"]


def test_confined_command_reads_one_context_and_cannot_write(user, path):
    user.env["AB_CONTEXT"] = "work"
    lines = ["", "--json", "get contexts", "get contexts.secret", "get contexts.secrit.boss", "get storage"]
    results = [user.run("config", *line.split()) for line in lines]
    assert "~/app" in results[0].out and "~/app" in results[2].out
    assert not any(word in repr(results) for word in ("secret", "hidden", "other one"))
    assert results[3] == results[4]
    assert user.run("config", "set", "contexts.work.boss", "x").code == 1
    assert user.run("config", "unset", "contexts.secret").code == 1
    assert path.read_text() == CONFIG


NAMES = st.sampled_from(["a", "b", "c.d"])
LEAVES = st.integers(0, 1) | st.booleans() | st.sampled_from(["x", "#\n[y]"])
TABLES = st.dictionaries(NAMES, st.recursive(LEAVES, lambda inner: st.dictionaries(NAMES, inner), max_leaves=6))


@given(st.sampled_from(["# top\n", "# top\n[a]\nb.a = 1\na = {b = 1}\n[b.a]\n", "# top\na.b.a = 1\nb = 1\n"]), TABLES)
def test_patch_produces_expected_values_and_keeps_comment(text, expected):
    result = patch_toml(text, expected)
    assert result is not None
    assert tomllib.loads(result) == expected
    assert result.startswith("# top")
