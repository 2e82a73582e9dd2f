"""`ab init` without a terminal."""

import tomllib
from pathlib import Path

import pytest

from allbeads.testing import bead
from allbeads_setup.wizard.owners import Remote
from tests.kernel.conftest import install  # noqa: F401

TRACKER = """
    from allbeads.protocols.settings import Section, Table
    from allbeads.protocols.setup import Question, WizardStep

    class Board(Table):
        url: str
        size: int = 1
        style: str = "plain"

    @hookimpl
    def ab_settings():
        return [Section("board", Board, per_context=True)]

    @hookimpl
    def ab_wizard_steps():
        questions = [
            Question("url", "The board's address"),
            Question("size", "Its size", "5"),
            Question("style", "Its style", "scrum", ["kanban", "scrum"]),
        ]
        verify = lambda context, answers: "Nothing answers there." if answers["url"] == "offline" else None
        return [WizardStep("board", "the board", questions, verify=verify)]
"""


@pytest.fixture
def board(install):  # noqa: F811
    install("boards", TRACKER, settings=["board"], wizard=["board"])


def create_repository(user, name, remote=None):
    directory = user.write_store(name, bead(f"{Path(name).name}-1")).parents[1]
    (directory / ".git").mkdir()
    (directory / ".git" / "config").write_text(f'[remote "origin"]\n\turl = {remote}\n' if remote else "")
    return directory


def get_config_path(user):
    return Path(user.host().paths.config)


def read_stored_config(user):
    return tomllib.loads(get_config_path(user).read_text())


def list_rig_names(user):
    return {name: sorted(rig.name for rig in context.rigs) for name, context in user.host().contexts.items()}


def test_scan_registers_repositories_idempotently(user):
    create_repository(user, "src/api", "git@github.com:acme/api.git")
    create_repository(user, "src/deep/er/web")
    create_repository(user, "src/node_modules/lib")
    create_repository(user, "src/api/third_party/lib")
    (user.home / "src/bare/.git").mkdir(parents=True)
    (user.home / "src/loop").symlink_to(user.home / "src")
    added = user.json("init", "--yes", "--scan", "src", "--context", "work")
    assert (added["contexts"], added["without_store"]) == (["work"], [str(user.home / "src/bare")])
    assert [rig["name"] for rig in added["rigs"]] == ["api", "web"]
    assert len(user.json("ready")) == 2
    before = get_config_path(user).stat()
    assert user.json("init", "--yes", "--scan", "src", "--context", "Work")["rigs"] == []
    assert get_config_path(user).stat().st_ino == before.st_ino
    other = user.json("init", "--yes", "--scan", "src", "--context", "home")
    assert "work/api" in other["skipped"][0]["reason"]
    assert list_rig_names(user) == {"work": ["api", "web"], "home": []}


def test_depth_and_skip_limit_scan(user):
    for name in ("a", "x/b", "x/y/c", "old/d"):
        create_repository(user, name)
    user.json("init", "--yes", "--depth", "2", "--skip", "old")
    assert list_rig_names(user) == {"local": ["a", "b"]}


def test_owners_get_separate_contexts(user):
    user.add_rig("notes", context="me")
    create_repository(user, "a", "git@github.com:acme/a.git")
    create_repository(user, "b", "https://someone:hunter2@GitHub.com/Acme/b")
    create_repository(user, "c", "git@gitlab.com:acme/team/c.git")
    create_repository(user, "d", "git@github.com:me/d.git")
    create_repository(user, "e")
    assert "hunter2" not in user.run("init", "--yes").out
    expected = {"me": ["notes"], "acme": ["a", "b"], "gitlab.com-acme": ["c"], "github.com-me": ["d"], "local": ["e"]}
    assert list_rig_names(user) == expected
    create_repository(user, "f", "ssh://git@github.com:22/acme/f.git")
    create_repository(user, "g")
    user.json("init", "--yes")
    assert list_rig_names(user) == expected | {"acme": ["a", "b", "f"], "local": ["e", "g"]}


def test_ambiguous_owner_requires_assignment(user):
    for name, context in (("a", "work"), ("b", "home")):
        user.json("rig", "add", create_repository(user, name, f"git@github.com:me/{name}"), "--context", context)
    create_repository(user, "c", "git@github.com:me/c")
    assert "--assign github.com/me=" in user.json("init", "--yes")["skipped"][0]["reason"]
    user.json("init", "--yes", "--assign", "github.com=work", "--assign", "github.com/me=home")
    assert list_rig_names(user) == {"work": ["a"], "home": ["b", "c"]}


@pytest.mark.parametrize(
    ("url", "owner"),
    [
        ("https://git.corp.example/scm/sec/api.git/", "git.corp.example/scm/sec"),
        ("github-work:acme/api", "github-work/acme"),
        ("/srv/git/work/api.git", "/srv/git/work"),
        ("ssh://git@[::1]:2222/acme/api", "[::1]/acme"),
        ("", ""),
    ],
)
def test_remote_owner_parsed(url, owner):
    assert Remote.parse(url).owner == owner


def test_duplicate_checkouts_skipped_and_names_unique(user):
    main = create_repository(user, "z/api", "git@github.com:acme/api")
    create_repository(user, "z/api-copy", "https://github.com/acme/api.git")
    create_repository(user, "z/fork", "git@github.com:other/api")
    (main / ".git/worktrees/tree").mkdir(parents=True)
    (main / ".git/worktrees/tree/commondir").write_text("../..")
    (user.home / "tree").mkdir()
    (user.home / "tree/.git").write_text(f"gitdir: {main}/.git/worktrees/tree")
    result = user.json("init", "--yes", "--context", "work")
    assert {rig["name"]: rig["path"] for rig in result["rigs"]} == {"api": str(main), "fork": str(main.parent / "fork")}
    assert "another clone of work/api" in result["skipped"][0]["reason"]


def test_large_scan_preserves_comments(user):
    text = "# mine\n[contexts.work]\nrigs.old = { path = 'old' }  # kept\nboss = 'b'\n"
    user.write_config(text)
    for number in range(150):
        create_repository(user, f"r{number}")
    user.json("init", "--yes", "--context", "work")
    assert len(list_rig_names(user)["work"]) == 151
    assert set(text.splitlines()) <= set(get_config_path(user).read_text().splitlines())


def test_set_flag_answers_plugin_questions(user, board):
    flags = ["init", "--yes", "--context", "work", "--set", "git.email=me@work.example", "--set"]
    assert "Nothing answers there" in user.run(*flags, "board.url=offline").err
    assert "`kanban`?" in user.run(*flags, "board.url=up", "--set", "board.style=kanbn").err
    assert "`url`?" in user.run(*flags, "board.urll=up").err
    assert "board.url` is missing" in user.run(*flags, "board.size=2").err
    assert not get_config_path(user).exists()
    user.json(*flags, "board.url=offline", "--no-verify")
    board = {"url": "offline", "size": 5, "style": "scrum"}
    assert read_stored_config(user)["contexts"] == {"work": {"git": {"email": "me@work.example"}, "board": board}}


@pytest.mark.parametrize(
    ("flags", "expected_text"),
    [
        ([], "--yes"),
        (["--dry-run"], "[contexts.local.rigs.api]"),
        (["--yes", "--scan", "nowhere"], "nowhere is not a directory"),
        (["--yes", "--context", "a b"], "not a valid name"),
        (["--yes", "--set", "git.name=Me"], "--context NAME"),
        (["--yes", "--set", "storage.bd_timeout=soon"], "storage.bd_timeout"),
        (["--yes", "--import", "gone.yaml"], "gone.yaml is not a file"),
    ],
)
def test_config_not_written_on_error_or_dry_run(user, flags, expected_text):
    create_repository(user, "api")
    result = user.spawn("init", *flags)
    assert expected_text in result.out + result.err
    assert bool(result.code) == (flags != ["--dry-run"])
    assert not get_config_path(user).exists()


def test_init_rejected_with_ab_context(user):
    user.add_rig("api")
    create_repository(user, "blog")
    user.env["AB_CONTEXT"] = "work"
    assert "AB_CONTEXT" in user.run("init", "--yes", "--context", "work").err
    assert list_rig_names(user) == {"work": ["api"]}
