import subprocess

import pytest

from allbeads.testing import bead
from tests.helpers import get_ready_ids


def run_git(user, directory, *args):
    author = ["-c", "user.name=Tester", "-c", "user.email=tester@example.com"]
    subprocess.run(["git", *author, *args], cwd=directory, env=user.env, check=True, capture_output=True)


def test_nearby_repositories_discovered(user):
    for name in ("code/one", "code/team/two", "code/too/far/down", "code/node_modules/dep", "code/other/one"):
        user.write_store(name, bead(f"x-{name.replace('/', '.')}"))
    (user.home / ".beads").mkdir()
    user.cwd = user.home / "code"
    assert get_ready_ids(user) == {"x-code.one", "x-code.team.two", "x-code.other.one"}
    assert len({rig["name"] for rig in user.json("rig", "list")}) == 3

    user.cwd = user.home / "code" / "one" / "src"
    user.cwd.mkdir()
    assert get_ready_ids(user) == {"x-code.one"}
    assert not (user.home / ".config").exists()


def test_empty_fleet_prints_hint(user):
    result = user.run("ready", "--json")
    assert (result.code, result.json, "ab rig add" in result.err) == (0, [], True)


def test_worktree_resolves_to_main_checkout_rig(user):
    repository = user.write_store("code/main", bead("x-1")).parents[1]
    for args in (["init"], ["add", "."], ["commit", "-m", "Start"], ["worktree", "add", "../a-branch"]):
        run_git(user, repository, *args)
    user.cwd = user.home / "code"
    assert [record["uri"] for record in user.json("ready")] == ["bead://main/x-1"]

    user.json("rig", "add", repository, "--context", "work")
    user.add_rig("other", bead("x-1"))
    user.cwd = user.home / "code" / "a-branch"
    assert user.json("show", "x-1")["rig"] == "main"
    assert "already registered" in user.run("rig", "add", ".", "--context", "personal").err


@pytest.mark.parametrize(
    "url", ["git@example.com:team/billing.git", "https://example.com/team/billing/", "/srv/git/billing/.git"]
)
def test_rig_name_defaults_to_remote_name(user, url):
    repository = user.write_store("my checkout", bead("x-1")).parents[1]
    for args in (["init"], ["remote", "add", "fork", "https://example.com/me/mine"], ["remote", "add", "origin", url]):
        run_git(user, repository, *args)
    (repository / "src").mkdir()
    rig = user.json("rig", "add", repository / "src", "--context", "work")
    assert (rig["name"], rig["context"], rig["path"], rig["beads"]) == ("billing", "work", str(repository), 1)


def test_rig_name_unique_per_context(user):
    user.add_rig("work/api", bead("x-1"))
    user.add_rig("play/api", bead("x-1"), context="personal")
    user.write_store("more/API")
    assert "--name" in user.run("rig", "add", "more/API", "--context", "work").err
    assert {record["uri"] for record in user.json("ready")} == {"bead://work/api/x-1", "bead://personal/api/x-1"}
    assert user.json("show", "bead://personal/api/x-1")["context"] == "personal"
    assert user.run("ready", "--rig", "api", "--json").json["error"]["code"] == "ambiguous"
    assert len(user.json("ready", "--rig", "api", "--context", "work")) == 1


@pytest.mark.parametrize(
    ("args", "expected_text"),
    [
        (["nowhere", "--context", "work"], "not a directory"),
        (["bare", "--context", "work"], "no Beads store"),
        (["b"], "--context"),
        (["b", "--context", "a/b"], "not a valid name"),
        (["b", "--context", "work", "--name", "x:y"], "not a valid name"),
    ],
)
def test_rejected_rig_leaves_config_unchanged(user, args, expected_text):
    user.add_rig("a")
    user.write_store("b")
    (user.home / "bare").mkdir()
    config = user.home / ".config" / "allbeads" / "config.toml"
    before = config.read_text()
    result = user.run("rig", "add", *args)
    assert (bool(result.code), expected_text in result.err, config.read_text()) == (True, True, before)


@pytest.mark.parametrize(
    "initial_config",
    [
        "",
        '# mine\n[contexts.work]\nrigs.old = { path = "~/old" }\n[contexts.other]\n',
        '[contexts.work.rigs.old]\npath = "~/old"\n',
        'contexts.work.rigs.old.path = "~/old"\n',
        'contexts = { work = { rigs = { old = { path = "~/old" } } } }\n',
    ],
)
def test_add_and_remove_rigs_in_any_config_layout(user, initial_config):
    def list_rig_names():
        return next(context["rigs"] for context in user.json("context", "list") if context["name"] == "work")

    user.write_store("old")
    user.write_config(initial_config)
    for _ in range(2):
        user.add_rig("new", bead("x-1"), context="WORK" if initial_config else "work")
    assert list_rig_names() == (["old", "new"] if initial_config else ["new"])
    for name in list_rig_names():
        user.json("rig", "remove", name)
    assert list_rig_names() == []
    assert (user.home / "new" / ".beads" / "issues.jsonl").exists()


def test_add_and_remove_contexts(user):
    boss = user.write_store("boss", bead("hq-1")).parents[1]
    assert user.json("context", "add", "personal")["rigs"] == []
    assert user.json("context", "add", boss, "--name", "work") == {"name": "work", "boss": "~/boss", "rigs": ["boss"]}
    assert "--force" in user.run("context", "remove", "work").err
    user.json("context", "remove", "work", "--force")
    assert [context["name"] for context in user.json("context", "list")] == ["personal"]


def test_warnings_for_repositories_outside_fleet(user):
    user.write_store("a", bead("a-1", "b-1"))
    user.write_store("b", bead("b-1"))
    assert user.run("ready").err == ""
    user.cwd = user.home / "a"
    assert "not in view" in user.run("ready").err

    user.json("rig", "add", "../b")
    assert "ab rig add ." in user.run("ready").err
