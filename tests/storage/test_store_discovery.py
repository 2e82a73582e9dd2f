"""Redirects, git worktrees, and how far a repository's own files are trusted."""

import select
import socket

import pytest

from allbeads.testing import bead
from tests.storage.helpers import (
    DOLT,
    commit_all,
    create_rig,
    get_rig_status,
    list_ids,
    register_rigs,
    run_git,
    write_beads_files,
)

pytestmark = pytest.mark.usefixtures("fake_bd")


@pytest.mark.parametrize(
    "text", ["../hub/.beads", "../hub", "{home}/hub/.beads/\n", "\ufeff# shared\r\n\r\n  ../hub/.beads \r\nignored\r\n"]
)
def test_redirect_followed(user, text):
    user.write_store("hub", bead("h-1"))
    create_rig(user, {"redirect": text.format(home=user.home), "issues.jsonl": [bead("a-1")]})
    assert list_ids(user) == ["h-1"]


def test_redirect_not_followed_recursively(user):
    user.write_store("far", bead("f-1"))
    write_beads_files(user, "hub", {"redirect": "../far/.beads", "issues.jsonl": [bead("h-1")]})
    create_rig(user, {"redirect": "../hub/.beads"})
    assert list_ids(user) == ["h-1"]


def test_redirect_changes_detected(user):
    user.write_store("one", bead("o-1"))
    user.write_store("two", bead("t-1"))
    redirect = create_rig(user, {"issues.jsonl": [bead("a-1")]}) / "redirect"
    assert list_ids(user) == ["a-1"]
    for text, expected in [("../one", "o-1"), ("../two", "t-1"), ("# none", "a-1"), ("../one", "o-1")]:
        redirect.write_text(text)
        assert list_ids(user) == [expected]
    redirect.unlink()
    assert list_ids(user) == ["a-1"]


def test_dangling_redirect_reported(user):
    directory = create_rig(user, {"redirect": "../gone/.beads", "issues.jsonl": [bead("a-1")]})
    assert f"{directory / 'redirect'} names {user.home / 'gone' / '.beads'}" in get_rig_status(user)["error"]


def test_bd_environment_uses_redirect_target(user, fake_bd):
    fake_bd.write_embedded_store("hub", bead("h-1"))
    create_rig(user, {"redirect": "../hub/.beads"})
    user.env |= {"BEADS_DIR": str(user.home / "elsewhere"), "BEADS_DB": "other.db"}
    assert list_ids(user) == ["h-1"]
    [call] = fake_bd.read_calls()
    assert call["env"]["BEADS_DIR"] == str(user.home / "hub" / ".beads") and "BEADS_DB" not in call["env"]


@pytest.fixture
def worktree(user):
    """The rig `tree`, a worktree with m-1 checked out. The main checkout has m-2 as well."""
    user.write_store("main", bead("m-1"))
    commit_all(user, user.home / "main")
    run_git(user, user.home / "main", "worktree", "add", "../tree")
    user.write_store("main", bead("m-1"), bead("m-2"))
    register_rigs(user, "tree")


@pytest.mark.parametrize(
    ("files", "expected"), [({"beads.db": "x"}, ["m-1"]), ({"redirect": "../hub/.beads"}, ["h-1"])]
)
def test_worktree_uses_main_store_unless_independent(user, worktree, files, expected):
    user.write_store("hub", bead("h-1"))
    assert list_ids(user) == ["m-1", "m-2"]
    write_beads_files(user, "tree", files)
    assert list_ids(user) == expected


def test_worktree_without_beads_directory_uses_main_database(user, worktree, fake_bd):
    run_git(user, user.home / "tree", "rm", "-rq", ".beads")
    fake_bd.write_embedded_store("main", bead("m-3"))
    assert list_ids(user) == ["m-3"]


def test_store_found_from_subdirectory(user):
    user.write_store("api", bead("a-1"))
    user.cwd = user.home / "api" / "src" / "deep"
    user.cwd.mkdir(parents=True)
    assert list_ids(user) == ["a-1"]


@pytest.fixture
def other_host():
    """A local listener at an address that AllBeads treats as remote. It must receive no connection."""
    try:
        listener = socket.create_server(("127.0.0.2", 0))
    except OSError:
        pytest.skip("this system has no second loopback address")
    with listener:
        yield listener.getsockname()
        assert not select.select([listener], [], [], 0)[0], "the listener was contacted"


def test_bd_runs_in_discovered_local_repository(user, fake_bd):
    fake_bd.write_embedded_store("api", bead("a-live"))
    assert list_ids(user) == ["a-live"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.json", '{"dolt_mode": "server", "dolt_server_host": "HOST_NAME", "dolt_server_port": PORT_NUMBER}'),
        ("config.yaml", "dolt:\n  host: HOST_NAME\n"),
        ("config.yaml", "dolt.host: HOST_NAME\ndolt:\n  host: localhost\n"),
        ("config.local.yaml", "dolt.host: HOST_NAME\n"),
        (".env", "BEADS_DOLT_SERVER_HOST=HOST_NAME\n"),
    ],
)
def test_discovered_repository_cannot_select_remote_host(user, fake_bd, other_host, name, text):
    fake_bd.write_embedded_store("api", bead("a-live"))
    text = text.replace("HOST_NAME", other_host[0]).replace("PORT_NUMBER", str(other_host[1]))
    write_beads_files(user, "api", {name: text, "issues.jsonl": [bead("a-old", comment_count=1)]})
    assert "ab rig add" in user.json("show", "a-old")["stale"]["reason"]
    assert fake_bd.read_calls() == []


def test_untrusted_rig_contacts_neither_bd_nor_server(user, fake_bd, other_host):
    metadata = DOLT | {"dolt_mode": "server", "dolt_server_host": other_host[0], "dolt_server_port": other_host[1]}
    write_beads_files(user, "api", {"metadata.json": metadata, "issues.jsonl": [bead("a-old", comment_count=1)]})
    register_rigs(user, "api", trusted=False)
    assert "not trusted" in user.json("show", "a-old")["stale"]["reason"]
    assert fake_bd.read_calls() == []


@pytest.mark.parametrize("method", ["redirect", "config", "link"])
def test_untrusted_rig_cannot_read_other_repository(user, method):
    secret = user.write_store("secret", bead("s-1"))
    files = {"redirect": {"redirect": "../secret"}, "config": {"config.yaml": f"export.path: {secret}"}}
    directory = write_beads_files(user, "api", files.get(method, {}))
    if method == "link":
        (directory / "issues.jsonl").symlink_to(secret)
    register_rigs(user, "api", trusted=False)
    assert user.run("list", "--json").json["error"]["code"] == "store"
    assert "leads out of its repository" in get_rig_status(user)["error"]
