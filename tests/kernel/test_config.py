"""Loading, validating, caching and editing the config."""

import os
import stat
import subprocess
import sys
import tomllib

import pytest

from allbeads.config.editor import edit_config, ensure_table
from allbeads.errors import ConfigError, NotFoundError
from allbeads.identity import environment
from allbeads.model import Rig

CONFIG = """\
# Mine.
version = 1

[contexts.work]  # the day job
env = { GITHUB_TOKEN = "$WORK_TOKEN" }
rigs.auth = { path = "~/café" }  # sign-in

[storage]
bd_timeout = 5
"""
TRACKER_PLUGIN = """
from allbeads.protocols.settings import Section, Table

class Tracker(Table):
    url: str = "one"

@hookimpl
def ab_settings():
    return [Section("tracker", Tracker), Section("board", Tracker, per_context=True)]

@hookimpl
def ab_commands():
    return [command("tracker", lambda host, _: host.settings.values["tracker"])]
"""


def get_config_error(user):
    with pytest.raises(ConfigError) as raised:
        _ = user.host().settings
    return f"{raised.value.message} {raised.value.hint}"


def add_rig(name, context="work"):
    return lambda document: ensure_table(document, ["contexts", context, "rigs", name]).update(path=f"/{name}")


def test_missing_file_gives_defaults(user):
    settings = user.host().settings
    assert (settings.contexts, settings.values["storage"]["bd"]) == ({}, "bd")


@pytest.mark.parametrize("text", [CONFIG, "\ufeff" + CONFIG, CONFIG.replace("\n", "\r\n"), f"\n\n{CONFIG.strip()}"])
def test_bom_crlf_and_blank_lines_accepted(user, text):
    user.write_config(text)
    host = user.host()
    assert host.context("WORK").rigs == (Rig("work", "auth", f"{user.home}/café"),)
    assert host.settings.values["storage"]["bd_timeout"] == 5


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_non_utf8_file_rejected(user, encoding):
    path = user.write_config("")
    path.write_bytes(CONFIG.encode(encoding))
    assert get_config_error(user) == f"{path} is not UTF-8 text. Save it again as UTF-8."


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[storage]\nbd_timout = 5", "`storage.bd_timout` is not a setting. Did you mean `bd_timeout`?"),
        ("[context.work]", "Did you mean `contexts`?"),
        ("[Storage]", "Did you mean `storage`?"),
        ("[contexts.work.rig.a]\npath = 'x'", "Did you mean `rigs`?"),
        ("[contexts.work.rigs.a]\npth = 'x'", "Did you mean `path`?"),
        ("[contexts.work.rigs.a]", "`contexts.work.rigs.a.path` is missing"),
        ("[contexts.work.rigs]\na = '~/a'", "`contexts.work.rigs.a` must be a table"),
        ("[storage]\nbd_timeout = 'soon'", "`storage.bd_timeout`: the value should be a valid number"),
        ("[contexts.work]\nproviders = 'claude'", "should be a valid list"),
        ("contexts = 3", "`contexts`"),
        ("[contexts.'a b']", "not a valid name"),
        ("[contexts.work]\n[contexts.Work]", "differ only in letter case"),
        ("version = 2", "upgrade"),
        ("\n[storage]\nbd = bd", "line 3"),
        ("_env_file = 'x'", "`_env_file` is not a setting"),
        ("_cli_parse_args = true", "`_cli_parse_args` is not a setting"),
        pytest.param("a = " + "[" * 5000, "not valid TOML", id="deep"),
    ],
)
def test_error_names_file_and_cause(user, text, expected):
    path = user.write_config(text)
    assert get_config_error(user).startswith(str(path))
    assert expected in get_config_error(user)


def test_error_omits_rejected_value(user):
    user.write_config("[contexts.work]\ntoken = 'hunter2'\nenv = 'hunter2'")
    assert "hunter2" not in get_config_error(user)


def test_unknown_table_only_warns(user, install):
    user.write_config("[tracker]\nurl = 'two'\n[contexts.work.board]\nurl = 'three'")
    host = user.host()
    assert host.settings.unknown_tables == ["tracker", "contexts.work.board"]
    assert "no installed plugin reads [tracker]" in host.screen.err.getvalue()
    install("tracking", TRACKER_PLUGIN, settings=["tracker"])
    host = user.host()
    assert (host.settings.values["tracker"]["url"], host.context("work").settings["board"]["url"]) == ("two", "three")


def test_variables_override_file(user):
    user.write_config(CONFIG + "bd = 'mine'")
    for value in (7, 8):
        user.env["AB_STORAGE__BD_TIMEOUT"] = str(value)
        storage = user.host().settings.values["storage"]
        assert (storage["bd"], storage["bd_timeout"]) == ("mine", value)
    del user.env["AB_STORAGE__BD_TIMEOUT"]
    assert user.host().settings.values["storage"]["bd_timeout"] == 5


@pytest.mark.parametrize("name", ["AB_STORAGE__BD_TIMEOUT", "AB_STORAGE__BD_TIMOUT", "AB_CONTEXTS__WORK__PROVIDERS"])
def test_error_names_invalid_variable(user, name):
    user.env[name] = "soon"
    assert get_config_error(user).startswith(f"The variable {name}")


def test_file_change_invalidates_cache(user):
    for seconds in range(1, 6):
        path = user.write_config(f"[storage]\nbd_timeout = {seconds}")
        os.utime(path, (0, 0))
        assert user.host().settings.values["storage"]["bd_timeout"] == seconds
    path.unlink()
    assert user.host().settings.values["storage"]["bd_timeout"] == 20


def test_editable_plugin_change_invalidates_cache(user, install):
    """As after `git pull` in a clone that is installed editable."""
    user.env["PYTHONDONTWRITEBYTECODE"] = "1"
    module = install("tracking", TRACKER_PLUGIN, settings=["tracker"], commands=["tracker"])
    source = module.read_text()
    module.write_text("import no_such_module")
    for _ in range(2):
        assert "no_such_module" in user.spawn("ready").err
    module.write_text(source)
    assert user.spawn("tracker", "--json").json == {"url": "one"}
    module.write_text(source.replace('"one"', '"another"'))
    assert user.spawn("tracker", "--json").json == {"url": "another"}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_edit_preserves_comments_and_line_endings(user, newline):
    path = user.write_config(CONFIG.replace("\n", newline))
    host = user.host()
    edit_config(host, add_rig("api"))
    assert [rig.name for rig in host.context("work").rigs] == ["auth", "api"]
    lines = path.read_bytes().decode().split(newline)
    assert set(CONFIG.splitlines()) <= set(lines)
    assert not any("\n" in line or "\r" in line for line in lines)


@pytest.mark.parametrize("context", ["work", "new"])
@pytest.mark.parametrize(
    "text",
    [
        CONFIG,
        "# Nothing yet",
        "contexts = { work = { rigs = { a = { path = 'a' } } } }",
        "contexts.work.rigs.a.path = 'a'\nversion = 1",
        "contexts.work.rigs.a.path = 'a'\ncontexts.work.boss = 'b'\nversion = 1\n[storage]\nbd = 'x'",
        "[contexts.work]\nrigs = { a = { path = 'a' } }\nboss = 'b'",
        "[contexts.work]\nrigs.a.path = 'a'\nboss = 'b'",
        "[contexts.work]\nrigs.a.path = 'a'\nrigs.b.path = 'b'\nboss = 'b'",
        "[contexts.work.rigs.a]\npath = 'a'\n[storage]\n[contexts.home]\n[contexts.work.rigs.b]\npath = 'b'",
    ],
    ids=range(9),
)
def test_edit_preserves_other_values(user, text, context):
    path = user.write_config(text)
    expected = tomllib.loads(text)
    for name in ("api", "web"):
        edit_config(user.host(), add_rig(name, context))
        add_rig(name, context)(expected)
        assert tomllib.loads(path.read_text()) == expected
    rigs = [(owner, name) for owner, table in expected["contexts"].items() for name in table.get("rigs", ())]
    changes = [
        lambda document: document["contexts"][context].update(boss="other", providers=["claude"]),
        *(
            lambda document, location=location: document["contexts"][location[0]]["rigs"].pop(location[1])
            for location in rigs
        ),
        lambda document: document["contexts"].pop(context),
    ]
    for change in changes:
        edit_config(user.host(), change)
        change(expected)
        assert tomllib.loads(path.read_text()) == expected


def test_invalid_edit_not_written(user):
    path = user.write_config(CONFIG)
    with pytest.raises(ConfigError, match="not a valid name"):
        edit_config(user.host(), add_rig("a b"))
    assert path.read_text() == CONFIG


def test_concurrent_edits_all_saved(user):
    script = """if True:
        import sys
        from allbeads.config.editor import edit_config, ensure_table
        from allbeads.host import Host
        host = Host()
        print(host.settings.contexts, flush=True)
        sys.stdin.read()
        for number in range(5):
            edit_config(host, lambda document: ensure_table(document, ["contexts", f"{sys.argv[1]}{number}"]))
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", script, name], env=user.env, **pipes) for name in "abcd"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait(60) for writer in writers] == [0] * 4
    assert len(user.host().contexts) == 20


def test_created_files_are_private(user):
    previous = os.umask(0)
    try:
        edit_config(user.host(), add_rig("api"))
        user.json("rig", "list")
    finally:
        os.umask(previous)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in user.home.rglob("*")}
    assert {"config.toml", "settings.json", "config.lock"} <= modes.keys()
    assert {name: oct(mode) for name, mode in modes.items() if mode & 0o077} == {}


def test_confined_host_hides_other_contexts(user):
    user.write_config("[contexts.work]\n[contexts.secret]")
    user.env["AB_CONTEXT"] = "Work"
    assert list(user.host().contexts) == ["work"]
    with pytest.raises(NotFoundError) as raised:
        user.host().context("secrets")
    assert "secret" not in raised.value.hint
    user.write_config("[contexts.work]\n[contexts.secret]\nbos = 1")
    assert "secret" not in get_config_error(user)


def test_environment_excludes_foreign_tokens(user):
    user.write_config(CONFIG + "[contexts.home]\nenv = { GITHUB_TOKEN = '${HOME_TOKEN}' }\n[contexts.bare]")
    user.env |= {"WORK_TOKEN": "w", "HOME_TOKEN": "h", "GITHUB_TOKEN": "ambient"}

    def get_tokens(context):
        return {name: value for name, value in environment(user.host(), context).items() if "TOKEN" in name}

    assert get_tokens("work") == {"WORK_TOKEN": "w", "GITHUB_TOKEN": "w"}
    assert get_tokens("home") == {"HOME_TOKEN": "h", "GITHUB_TOKEN": "h"}
    assert get_tokens("bare") == {}
    del user.env["WORK_TOKEN"]
    assert get_tokens("work") == {}


def test_extended_path_remains_in_other_contexts(user):
    user.write_config("[contexts.work]\nenv = { PATH = '$HOME/work/bin:$PATH' }\n[contexts.home]")
    assert environment(user.host(), "work")["PATH"] == f"{user.home}/work/bin:{user.env['PATH']}"
    assert environment(user.host(), "home")["PATH"] == user.env["PATH"]
