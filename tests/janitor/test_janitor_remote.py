"""`ab init --remote`, with and without the Janitor."""

import pytest

from allbeads.errors import NotFoundError
from allbeads_setup.wizard.clone import initialize_from_remote


@pytest.fixture
def remote(user, legacy):
    legacy.write_file("a.py", "# FIXME: one\n")
    legacy.run_git("add", ".")
    legacy.run_git("commit", "-qm", "Start")
    legacy.run_git("clone", "-q", "--bare", ".", user.home / "server" / "old.git")
    return f"file://{user.home}/server/old.git"


def test_remote_cloned_registered_and_scanned(user, legacy, remote):
    args = ["init", "--remote", remote, "--janitor", "--context", "work"]
    assert "Nothing was written" in user.run(*args, "--dry-run").out
    assert not (user.home / "old").exists()
    assert "Resolve FIXME" in user.run(*args).out
    assert [(rig["name"], rig["trust"]) for rig in user.json("rig", "list")] == [("old", "untrusted")]
    second_result = user.json(*args)
    assert not second_result["cloned"]
    assert {bead["action"] for bead in second_result["janitor"]["beads"]} == {"unchanged"}
    assert (len(user.json("list")), len(user.json("mail", "inbox"))) == (7, 1)
    assert legacy.run_git("-C", user.home / "old", "status", "--porcelain") == "?? .beads/\n"
    assert legacy.run_git("-C", user.home / "old", "rev-list", "--all") == legacy.run_git("rev-list", "--all")


def test_clone_uses_context_environment(user, remote):
    rewrite = f'GIT_CONFIG_KEY_0 = "url.{remote}.insteadOf", GIT_CONFIG_VALUE_0 = "file://{user.home}/alias"'
    user.write_config(f'[contexts.home]\n[contexts.work]\nenv = {{ GIT_CONFIG_COUNT = "1", {rewrite} }}\n')
    args = ["init", "--remote", f"file://{user.home}/alias"]
    assert "which context" in user.run(*args).err
    assert "could not clone" in user.run(*args, "--context", "home").err
    assert not list(user.home.glob("*alias*")) + list(user.home.glob(".allbeads-clone-*"))
    assert user.json(*args, "--context", "work")["cloned"]


@pytest.mark.parametrize(("address", "cause"), [("--upload-pack=true", "an option"), ("ext::true", "a command")])
def test_invalid_address_rejected(user, address, cause):
    assert cause in user.run("init", f"--remote={address}", "--janitor").err


def test_unrelated_directory_not_modified(user, legacy, remote):
    assert "no clone of that address" in user.run("init", "--remote", remote, "--into", legacy.path).err
    assert not legacy.store.exists()


def test_missing_janitor_reported_before_clone(user, remote):
    host = user.host()
    host.plugins.entries = [entry for entry in host.plugins.entries if entry.name != "janitor"]
    with pytest.raises(NotFoundError) as exc_info:
        initialize_from_remote(host, remote, context=None, into=None, janitor=True, dry_run=False)
    assert "pip install" in exc_info.value.hint
    assert not (user.home / "old").exists()
