"""Importing the `config.yaml` of the Rust implementation."""

import pytest

from tests.setup.test_init import create_repository, get_config_path, list_rig_names, read_stored_config

TOKEN = "ghp_" + "a1" * 18
LEGACY_CONFIG = """\
contexts:
  - name: personal
    type: git
    url: git@github.com:me/boss.git
    auth_strategy: ssh_agent
  - name: work
    type: git
    url: https://git.corp.example/cloud/boss.git
    path: ~/boss
    auth_strategy: gh_enterprise_token
    env_vars:
      GITHUB_TOKEN: $CORP_TOKEN
    integrations:
      jira: {url: "https://jira.corp.example", project: 007}
      github: {url: "https://git.corp.example", owner: cloud, repo_pattern: null}
    rigs:
      - {id: auth, path: ~/gone, branch: main, context: work}
agent_mail:
  port: 8085
  storage: ~/.config/allbeads/mail.db
visualization: {theme: dark, default_view: kanban, refresh_interval: 60}
onboarding: {default_agent: claude, marketplaces: [me/market]}
web_auth: {host: null, scopes: [], github_username: me}
workspace_directory: ~/Workspace
themme: dark
"""


def write_legacy_config(user, text):
    path = get_config_path(user).with_name("config.yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def get_skipped_keys(result):
    return {item["key"]: item["reason"] for item in result["imported"]["not_carried"]}


@pytest.mark.parametrize(
    "saved",
    [LEGACY_CONFIG.encode(), LEGACY_CONFIG.replace("\n", "\r\n").encode("utf-8-sig"), LEGACY_CONFIG.encode("utf-16")],
    ids=range(3),
)
def test_every_key_imported_or_reported(user, saved):
    create_repository(user, "boss")
    path = write_legacy_config(user, saved)
    result = user.json("init", "--yes")
    assert read_stored_config(user) == {
        "version": 1,
        "contexts": {
            "personal": {"boss": "git@github.com:me/boss.git", "auth": {"strategy": "ssh_agent"}},
            "work": {
                "boss": "https://git.corp.example/cloud/boss.git",
                "auth": {"strategy": "gh_enterprise_token", "host": "git.corp.example", "token_env": "CORP_TOKEN"},
                "env": {"GITHUB_TOKEN": "$CORP_TOKEN"},
                "jira": {"url": "https://jira.corp.example", "project": "007"},
                "github": {"url": "https://git.corp.example", "owner": "cloud"},
                "rigs": {"boss": {"path": "~/boss"}, "auth": {"path": "~/gone"}},
            },
        },
        "postmaster": {"port": 8085},
        "tui": {"theme": "dark", "tab": "kanban"},
        "init": {"workspace": "~/Workspace", "imported": ["~/.config/allbeads/config.yaml"]},
    }
    branch = "contexts[1:work].rigs[0:auth].branch"
    unused = ["visualization.refresh_interval", "onboarding.default_agent", "onboarding.marketplaces"]
    assert set(get_skipped_keys(result)) == {
        branch,
        "agent_mail.storage",
        "web_auth.github_username",
        "themme",
        *unused,
    }
    assert "gone is missing" in result["imported"]["notes"][0]
    assert "`ab sheriff once` fetches" in result["imported"]["notes"][1]
    assert path.read_bytes() == saved
    assert [item["id"] for item in user.json("ready")] == ["boss-1"]


def test_unsupported_view_skipped(user):
    write_legacy_config(user, "visualization: {theme: Light, default_view: timeline}\n")
    assert list(get_skipped_keys(user.json("init", "--yes"))) == ["visualization.default_view"]
    assert read_stored_config(user)["tui"] == {"theme": "light"}


def test_empty_list_suggests_fetching_boss(user):
    write_legacy_config(user, "contexts: [{name: work, url: 'https://git.corp.example/cloud/boss.git'}]\n")
    user.json("init", "--yes")
    assert "`ab sheriff once`" in user.run("list").err


def test_import_runs_once_and_never_overrides(user):
    user.write_config("# mine\n[contexts.work.auth]\nstrategy = 'ssh_agent'\n")
    path = write_legacy_config(user, LEGACY_CONFIG)
    assert "contexts[1:work].auth_strategy" in get_skipped_keys(user.json("init", "--yes"))
    assert read_stored_config(user)["contexts"]["work"]["auth"] == {"strategy": "ssh_agent"}
    user.json("context", "remove", "personal")
    assert not user.json("init", "--yes")["changed"]
    assert user.json("init", "--yes", "--import", path)["contexts"] == ["personal"]


@pytest.mark.parametrize("secret", [TOKEN, "q8Zk2Lw9Xv4Rt7Ys1Pd6Mn3B"])
def test_tokens_never_copied_or_printed(user, secret):
    write_legacy_config(
        user,
        f"""
        contexts:
          - name: work
            url: https://{secret}@github.com/acme/boss?access_token={secret}
            auth_strategy: personal_access_token
            env_vars: {{GITHUB_TOKEN: {secret}, OTHER: {secret}, DB_PASSWORD: hunter2, REGION: eu}}
            integrations: {{jira: {{url: "https://me:{secret}@jira.example", token_env: {secret}, pat: {secret}}}}}
        web_auth: {{github_token: {secret}}}
        """,
    )
    user.env["GITHUB_TOKEN"] = "ambient"
    results = [user.run("init", "--dry-run", "--json"), user.run("init", "--yes")]
    files = [path for path in user.home.rglob("*") if path.is_file() and path.suffix != ".yaml"]
    all_text = repr(results) + "".join(path.read_text() for path in files)
    assert secret not in all_text and "hunter2" not in all_text
    work = {"boss": "https://github.com/acme/boss", "jira": {"url": "https://jira.example"}, "env": {"REGION": "eu"}}
    assert read_stored_config(user)["contexts"] == {"work": work}


def write_fifty_contexts(user):
    entries = []
    for number in range(50):
        url = f"git@github.com:{'acme' if number < 40 else 'me'}/r{number}.git"
        env = "{GITHUB_TOKEN: $OTHER}" if number == 0 else "{}"
        path = create_repository(user, f"r{number}", url)
        entries.append(f"- {{name: r{number}, url: '{url}', path: {path}, auth_strategy: ssh_agent, env_vars: {env}}}")
    write_legacy_config(user, "\n".join(["contexts:", *entries]))


@pytest.mark.parametrize("later", [False, True])
def test_fifty_contexts_imported_and_grouped(user, later):
    write_fifty_contexts(user)
    if later:
        assert "--group" in user.run("init", "--yes").out
        assert list_rig_names(user) == {f"r{number}": [f"r{number}"] for number in range(50)}
    for _ in range(2):
        user.json("init", "--yes", "--group", "--assign", "github.com/me=personal")
        assert {name: len(item) for name, item in list_rig_names(user).items()} == {"r0": 1, "acme": 39, "personal": 10}
    assert len(user.json("ready", "--limit", "0")) == 50


def test_grouping_preserves_modified_context(user):
    write_fifty_contexts(user)
    user.json("init", "--yes")
    user.json("config", "set", "contexts.r40.git.name", "Other")
    user.json("init", "--yes", "--group")
    assert {name: len(item) for name, item in list_rig_names(user).items()} == {"r0": 1, "acme": 39, "r40": 1, "me": 9}


def test_empty_file_not_marked_imported(user):
    write_legacy_config(user, "")
    assert "holds no settings" in user.run("init", "--yes").out
    assert not get_config_path(user).exists()


def test_names_sanitized_and_clones_untrusted(user):
    create_repository(user, ".config/allbeads/no")
    names = "{Name: My Work}, {name: my-work}, {name: cafe\u0301}, {name: 仕事, url: 'git@h:a/job.git'}"
    write_legacy_config(user, f"contexts: [{{name: no, url: 'git@h:a/b'}}, {names}]")
    user.json("init", "--yes")
    assert list_rig_names(user) == {"no": ["no"], "My-Work": [], "my-work-2": [], "cafe": [], "job": []}
    assert user.host().context("no").rigs[0].trust == "untrusted"


def test_table_rejected_by_plugin_reported(user):
    path = write_legacy_config(user, LEGACY_CONFIG.replace('url: "https://jira.corp.example", ', ""))
    assert "url` is missing" in get_skipped_keys(user.json("init", "--yes"))["contexts[1:work].integrations.jira"]
    user.json("init", "--yes", "--no-verify", "--import", path, "--set", "contexts.work.jira.url=https://a.example")
    assert read_stored_config(user)["contexts"]["work"]["jira"] == {"url": "https://a.example", "project": "007"}


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        (f"web_auth:\n\tgithub_token: {TOKEN}", "line 2"),
        ("contexts: []\ncontexts: []", "repeated"),
        ("contexts: {name: a}", "must be a list"),
        ("contexts: [{url: u}]", "has no `name`"),
        ("agent_mail: {port: many}", "agent_mail.port"),
        ("just words", "keys and values"),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        (b"a: \xff", "UTF-8"),
        ("[" * 600, "nested"),
        ("r: &r {id: a}\nc: &c {name: c, rigs: [" + "*r," * 400 + "]}\ncontexts: [" + "*c," * 400 + "]", "over"),
    ],
    ids=range(10),
)
def test_invalid_file_reported_and_nothing_written(user, text, expected_text):
    path = write_legacy_config(user, text)
    result = user.run("init", "--yes")
    assert result.code == 1 and str(path) in result.err and expected_text in result.err and TOKEN not in result.err
    assert not get_config_path(user).exists()
    assert user.json("init", "--yes", "--no-import", "--context", "work")["contexts"] == ["work"]
