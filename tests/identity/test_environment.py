"""The environment and secrets that each context gives to its child processes."""

import json
import subprocess
from pathlib import Path

import pytest

from allbeads.credentials import checked_url, secret
from allbeads.errors import AbError, ConfigError
from allbeads.host import Host
from allbeads.identity import environment, unset_variables
from allbeads.testing import bead

WORK_SECRET, HOME_SECRET = "work-secret-0123456789", "home-secret-0123456789"
CONFIG = """
[contexts.work]
env = { GITHUB_TOKEN = "$WORK_TOKEN", GH_CONFIG_DIR = "$XDG_CONFIG_HOME/gh-work", CERTS = "~/certs/$$x" }
git = { name = "Ann $Work", email = "ann@work.example" }
auth = { strategy = "gh_enterprise_token", host = "git.work.example", token_env = "WORK_TOKEN" }

[contexts.home]
auth = { strategy = "personal_access_token", token_env = "GITHUB_TOKEN" }
"""


@pytest.fixture
def ann(user):
    user.env |= {"WORK_TOKEN": WORK_SECRET, "GITHUB_TOKEN": HOME_SECRET, "XDG_CONFIG_HOME": str(user.home / "config")}
    user.write_config(CONFIG)
    return user


def find_variables_containing(env, value):
    return {name for name, text in env.items() if value in text}


def test_context_has_own_token_author_and_name(ann):
    ann.env |= {
        "GH_TOKEN": "stray",
        "COPY": f"Bearer {WORK_SECRET}",
        "GIT_DIR": "/x",
        "GIT_AUTHOR_EMAIL": "ann@work.example",
    }
    work, home = (environment(ann.host(), name) for name in ("work", "home"))
    assert (find_variables_containing(work, WORK_SECRET), find_variables_containing(work, HOME_SECRET)) == (
        {"WORK_TOKEN", "GITHUB_TOKEN", "COPY"},
        set(),
    )
    assert (find_variables_containing(home, WORK_SECRET), find_variables_containing(home, HOME_SECRET)) == (
        set(),
        {"GITHUB_TOKEN"},
    )
    assert not {"GH_TOKEN", "GIT_DIR"} & {*work, *home}
    assert (work["GIT_COMMITTER_NAME"], work["CERTS"], work["AB_CONTEXT"]) == (
        "Ann $Work",
        f"{ann.home}/certs/$x",
        "work",
    )
    assert "GIT_AUTHOR_EMAIL" not in home


def test_uninstalled_plugin_table_owns_its_variable(ann):
    ann.write_config(CONFIG + "[contexts.work.tracker.site]\nkey_env = 'TRACKER_KEY'")
    ann.env["TRACKER_KEY"] = "k"
    assert ["TRACKER_KEY" in environment(ann.host(), name) for name in ("work", "home")] == [True, False]


def test_variable_referenced_by_both_contexts_shared(user):
    user.write_config("[contexts.a]\nenv.X = '$SHARED'\n[contexts.b]\nenv.Y = '$SHARED'")
    user.env["SHARED"] = WORK_SECRET
    assert find_variables_containing(environment(user.host(), "b"), WORK_SECRET) == {"SHARED", "Y"}


def test_ssh_agent_socket_scoped_to_context(user):
    user.write_config(
        "[contexts.custom]\nauth = { strategy = 'ssh_agent', ssh_auth_sock = '~/custom.sock' }\n"
        "[contexts.default]\nauth.strategy = 'ssh_agent'\n"
        "[contexts.web]\nauth = { strategy = 'personal_access_token', token_env = 'T' }"
    )
    custom_socket, default_socket = f"{user.home}/custom.sock", f"{user.home}/default.sock"
    for inherited_socket, expected in (
        (default_socket, [custom_socket, default_socket, None]),
        (custom_socket, [custom_socket, None, None]),
    ):
        user.env["SSH_AUTH_SOCK"] = inherited_socket
        assert [
            environment(user.host(), name).get("SSH_AUTH_SOCK") for name in ("custom", "default", "web")
        ] == expected


@pytest.mark.parametrize("context", ["work", "home"])
def test_child_process_can_run_ab(ann, context):
    ann.env = environment(ann.host(), context)
    result = ann.spawn("whoami", "--json")
    assert (result.code, [identity["context"] for identity in result.json]) == (0, [context])
    assert environment(ann.host(), context) == ann.env


def test_child_process_can_run_ab_in_unregistered_repository(user):
    user.cwd = user.write_store("api", bead("a-1")).parents[1]
    user.env = environment(user.host(), "local")
    assert (len(user.json("ready")), user.json("whoami")[0]["rig"]) == (1, "api")


def test_nested_context_drops_outer_context_variables(ann):
    nested = Host(environment(ann.host(), "work") | {"AB_CONTEXT": "home"})
    assert not {"GITHUB_TOKEN", "WORK_TOKEN", "GIT_AUTHOR_NAME", "CERTS"} & environment(nested, "home").keys()


def test_unset_variable_fails_only_dependent_operations(ann):
    ann.env["WORK_TOKN"] = ann.env.pop("WORK_TOKEN")
    ann.add_rig("api", bead("a-1"))
    assert ann.json("create", "Go on", "--rig", "api")["created_by"] == "Ann $Work"
    assert "GITHUB_TOKEN" not in environment(ann.host(), "work")
    errors = unset_variables(ann.host(), "work")
    assert [error.details["key"] for error in errors] == ["env.GITHUB_TOKEN", "auth.token_env"]
    with pytest.raises(ConfigError, match=r"config\.toml.*\$WORK_TOKEN") as exc_info:
        secret(ann.host(), "work", {"token_env": "GITHUB_TOKEN"})
    assert "Did you mean `WORK_TOKN`?" in exc_info.value.hint
    result = ann.run("whoami")
    assert (result.code, "does not resolve" in result.out, "WORK_TOKN" in result.out) == (1, True, True)


def test_token_command_runs_in_context_and_returns_first_line(ann):
    table = {"token_command": ["sh", "-c", 'printf "$AB_CONTEXT-$WORK_TOKEN\\r\\nuser: ann\\n"']}
    assert secret(ann.host(), "home", table) == "home-"


@pytest.mark.parametrize("script", ["echo $WORK_TOKEN; echo $WORK_TOKEN >&2; exit 3", "true", "printf '\\033x'"])
def test_token_command_failure_hides_output(ann, script):
    with pytest.raises(ConfigError, match="token_command") as exc_info:
        secret(ann.host(), "work", {"token_command": ["sh", "-c", script]})
    assert WORK_SECRET not in json.dumps(exc_info.value.as_json())


def test_confined_process_denied_other_context_secret(ann):
    ann.env["AB_CONTEXT"] = "home"
    with pytest.raises(AbError, match="no context `work`"):
        secret(ann.host(), "work", {"token_env": "WORK_TOKEN"})


LITERAL_TOKEN = "ghp_" + "hunter2" * 5


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("env.GITHUB_TOKEN = 'hunter2'", "GITHUB_TOKEN holds a secret"),
        ("env.PGPASSWORD = 'hunter2$x'", "holds a secret"),
        (f"env.ANY = 'Bearer {LITERAL_TOKEN}'", "holds a secret"),
        ("env.HTTPS_PROXY = 'http://ann:hunter2@proxy'", "holds a secret"),
        ("boss = 'https://ann:hunter2@git.example/boss'", "token or password"),
        (f"boss = 'https://{LITERAL_TOKEN}@git.example/boss'", "token or password"),
        (f"auth = {{ strategy = 'personal_access_token', token_env = '{LITERAL_TOKEN}' }}", "name of a variable"),
        (f"auth = {{ strategy = 'personal_access_token', token_command = ['echo', '{LITERAL_TOKEN}'] }}", "token or"),
        ("auth = { strategy = 'personal_access_token', token = 'hunter2' }", "token_env"),
        ("auth = { strategy = 'personal_access_token' }", "needs `token_env` or"),
        ("auth = { strategy = 'personal_access_token', token_env = 'A', token_command = ['b'] }", "not both"),
        ("auth = { strategy = 'gh_enterprise_token', token_env = 'A' }", "needs `host`"),
        ("auth = { strategy = 'gh_enterprise_token', token_env = 'A', host = '*.example' }", "host's name"),
        ("auth.strategy = 'ssh_key'", "needs `ssh_key`"),
        ("env.HOME = '/elsewhere'", "HOME can't be set"),
    ],
)
def test_invalid_table_rejected_without_exposing_secret(user, line, cause):
    user.write_config(f"[contexts.work]\n{line}")
    result = user.run("whoami")
    assert (result.code, cause in result.err, "hunter2" in result.err) == (1, True, False), result
    assert not [path for path in Path(user.host().paths.cache).rglob("*.json") if "hunter2" in path.read_text()]


def test_secret_lookalikes_accepted(user):
    user.write_config(
        "[contexts.work]\nboss = 'ssh://git@git.example:22/task-0123456789abcdefgh.git'\n"
        "env = { GOOGLE_APPLICATION_CREDENTIALS = '~/key.json', TOKENIZERS = 'off', P = 'http://a:${PW}@proxy' }\n"
        "auth = { strategy = 'gh_enterprise_token', token_env = '$T', host = 'HTTPS://Git.Example/' }"
    )
    auth = user.host().contexts["work"].settings["auth"]
    assert (auth["token_env"], auth["host"]) == ("T", "git.example")


@pytest.mark.parametrize("url", ["https://a.example/x", "http://localhost:80", "http://127.0.0.1/", "http://[::1]:9"])
def test_secure_token_url_accepted(url):
    assert checked_url(url) == url


@pytest.mark.parametrize(
    "url",
    [
        *("http://a.example", "http://localhost.a.example", "http://127.0.0.1@a.example", "ftp://localhost"),
        *("a.example", "https://", "https://a.example:x", "https://ann:hunter2@a.example", "https://a.example/\n"),
    ],
)
def test_insecure_token_url_rejected(url):
    with pytest.raises(ConfigError) as exc_info:
        checked_url(url)
    assert "hunter2" not in exc_info.value.message


def test_whoami_lists_current_context_first_without_token(ann):
    ann.cwd = ann.add_rig("blog", context="home").parents[1]
    subprocess.run("git init -q && git config user.name Annie", shell=True, cwd=ann.cwd, env=ann.env, check=True)
    home, work = ann.json("whoami")
    assert (home["rig"], home["author"]["name"], home["host"]) == ("blog", "Annie", "github.com")
    assert work["token"] == {"source": "variable", "name": "WORK_TOKEN", "resolves": True}
    assert "secret-" not in ann.run("whoami").out + json.dumps([home, work])
    assert ann.json("whoami", "--context", "WORK") == [work]


def test_confined_process_cannot_change_trust(user, fake_bd):
    fake_bd.write_embedded_store("api", bead("a-1"))
    user.write_config("[contexts.work]\nrigs.api = { path = '~/api', trusted = false }  # cloned")
    assert "ab rig trust" in user.run("ready").err
    user.env["AB_CONTEXT"] = "work"
    assert (user.run("rig", "trust", "api").code, fake_bd.read_calls()) == (1, [])
    del user.env["AB_CONTEXT"]
    assert user.json("rig", "trust", "api")["trust"] == "trusted"
    assert len(user.json("ready")) == 1
    assert "is untrusted" in user.run("rig", "trust", "api", "--revoke").out
    assert user.host().contexts["work"].rigs[0].trust == "untrusted"
    assert "# cloned" in Path(user.host().paths.config).read_text()
