"""No edit is lost or duplicated when a cycle is killed or the remote changes concurrently."""

import multiprocessing
import os
import shutil
import sys

import pytest

from allbeads.testing import bead
from allbeads_boss.git import store_merge
from tests.helpers import get_ready_ids
from tests.sheriff.remote_repositories import build_manifest, format_jsonl, run_cycle, run_failing_cycle, run_git

LATER = "2026-02-01T00:00:00Z"
STORE = ".beads/issues.jsonl"


def wrap_git(user, script):
    """Put a wrapper on the user's PATH that runs `script` before each git command. $GIT is the real git."""
    program = user.home / "bin/git"
    program.parent.mkdir(exist_ok=True)
    program.write_text(f'#!/bin/sh\nGIT={shutil.which("git")}\n{script}\nexec $GIT "$@"\n')
    program.chmod(0o755)
    user.env["PATH"] = f"{program.parent}{os.pathsep}{user.env['PATH']}"
    return program


def kill_at_every_step(remotes, user, assert_recovered):
    """From the same initial state, kill a cycle at its Nth git command for each N. Return the number of attempts."""
    steps = remotes.directory / "steps"
    kill_condition = f'[ -n "$FATAL" ] && echo >> {steps} && [ $(wc -l < {steps}) -ge $FATAL ]'
    wrap_git(user, f"{kill_condition} && kill -9 $PPID && exit 1")
    directories = [user.home, remotes.directory / "remotes"]
    for directory in directories:
        shutil.copytree(directory, f"{directory}.start")
    for step in range(1, 500):
        steps.write_text("")
        user.env["FATAL"] = str(step)
        code = run_cycle_in_subprocess(user)
        del user.env["FATAL"]
        run_cycle(user)
        assert_recovered()
        if code == 0:
            return step
        assert code == -9
        for directory in directories:
            shutil.rmtree(directory)
            shutil.copytree(f"{directory}.start", directory)
    pytest.fail("no cycle ever finished")


def exit_with_cycle_code(user):
    sys.exit(int(user.run("sheriff", "once").code))


def run_cycle_in_subprocess(user):
    """Return the exit code. The fork server is single-threaded, and saves importing everything for each step."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "allbeads_sheriff.single_cycle", "allbeads_sheriff_phases.sync"])
    process = context.Process(target=exit_with_cycle_code, args=(user,))
    process.start()
    process.join()
    return process.exitcode


def test_first_clone_recovers_from_kill_at_any_step(remotes):
    remotes.create_remote("api", bead("api-1"))
    remotes.create_boss(bead("hq-1"), projects=["api"])
    ann = remotes.create_user("ann", join_boss=False)
    ann.write_config(f"[contexts.work]\nboss = 'file://{remotes.get_remote_path('boss')}'")
    heads = remotes.read_refs()

    def assert_recovered():
        assert (get_ready_ids(ann), remotes.read_refs()) == ({"api-1", "hq-1"}, heads)

    assert kill_at_every_step(remotes, ann, assert_recovered) > 20


def test_publish_recovers_from_kill_at_any_step(remotes):
    remotes.create_remote("api", bead("api-1"))
    remotes.create_boss(bead("hq-1"), projects=["api"])
    ann = remotes.create_user("ann")
    ann.json("label", "add", "hq-1", "rig:api")

    def assert_recovered():
        _, copy = sorted(remotes.read_beads("api").values(), key=lambda record: record["id"] != "api-1")
        [edge] = remotes.read_beads("boss")["hq-1"]["dependencies"]
        assert (copy["labels"], edge["depends_on_id"]) == (["boss:hq-1"], f"external:api:{copy['id']}")
        assert run_git(ann, remotes.get_remote_path("api"), "rev-list", "--count", "main") == "2"

    assert kill_at_every_step(remotes, ann, assert_recovered) > 20


@pytest.fixture(params=["clone", "checkout"])
def ann(remotes, request):
    remotes.create_remote("api", bead("api-1"), bead("api-2"))
    remotes.create_boss(projects=["api"])
    checkouts = ["api"] if request.param == "checkout" else []
    user = remotes.create_user("ann", *checkouts)
    user.json("config", "set", "contexts.work.sheriff.publish", '["api"]')
    run_cycle(user)
    return user


def test_revert_survives_push_with_lost_reply(remotes, ann):
    wrapper = wrap_git(ann, 'case "$*" in *"push --porcelain"*) $GIT "$@" > /dev/null; exit 1;; esac')
    ann.json("close", "api-1")
    assert run_failing_cycle(ann)
    wrapper.unlink()
    remotes.push_files("api", {"src/code.py": "more"})
    ann.json("reopen", "api-1")
    run_cycle(ann)
    assert remotes.read_beads("api")["api-1"]["status"] == "open"


def test_revert_survives_interrupted_merge(remotes, ann):
    remotes.push_files("api", {STORE: format_jsonl(bead("api-1", status="closed", updated_at=LATER), bead("api-2"))})
    wrapper = wrap_git(ann, 'case "$*" in *"update-ref refs/allbeads"*) exit 1;; esac')
    assert run_failing_cycle(ann)
    wrapper.unlink()
    ann.json("reopen", "api-1")
    run_cycle(ann)
    assert remotes.read_beads("api")["api-1"]["status"] == "open"


def test_beads_dropped_by_force_push_republished(remotes, ann):
    new = ann.json("create", "New", "--rig", "api")["id"]
    run_cycle(ann)
    run_git(ann, remotes.get_remote_path("api"), "update-ref", "refs/heads/main", "main~")
    remotes.push_files("api", {"src/code.py": "rewritten"})
    run_cycle(ann)
    assert set(remotes.read_beads("api")) == get_ready_ids(ann) == {"api-1", "api-2", new}


def test_bead_removed_by_normal_commit_not_restored(remotes, ann):
    remotes.push_files("api", {"src/code.py": "more"})
    remotes.push_files("api", {STORE: format_jsonl(bead("api-1"))})
    run_cycle(ann)
    assert set(remotes.read_beads("api")) == get_ready_ids(ann) == {"api-1"}


def test_concurrently_pushed_manifest_applied(remotes):
    for name in ("api", "web"):
        remotes.create_remote(name, bead(f"{name}-1"))
    remotes.create_boss(bead("hq-1"), projects=["api"])
    ann = remotes.create_user("ann")
    remotes.push_files("boss", {"manifests/default.xml": build_manifest("api", "web")}, branch="rival")
    concurrent_push = f"$GIT --git-dir {remotes.get_remote_path('boss')} update-ref refs/heads/main rival"
    wrap_git(ann, f'case "$*" in *"push --porcelain"*) rm $0; {concurrent_push};; esac')
    ann.json("close", "hq-1")
    run_cycle(ann)
    run_cycle(ann)
    assert (get_ready_ids(ann), remotes.read_beads("boss")["hq-1"]["status"]) == ({"api-1", "web-1"}, "closed")


def test_managed_clone_follows_branch_and_store_changes_and_is_recreated(remotes):
    remotes.create_remote("api", bead("api-1"))
    remotes.push_files("api", {STORE: format_jsonl(bead("api-9"))}, branch="next")
    remotes.create_boss(projects=["api"])
    ann = remotes.create_user("ann")
    remotes.push_files("boss", {"manifests/default.xml": build_manifest('<project name="api.git" revision="next"/>')})
    heads = remotes.read_refs()
    run_cycle(ann)
    assert (get_ready_ids(ann), remotes.read_refs()) == ({"api-9"}, heads)

    (remotes.admin.home / "api" / STORE).unlink()
    run_git(ann, remotes.admin.home / "api", "commit", "-qam", "Move the store")
    run_git(ann, remotes.admin.home / "api", "push", "-q", remotes.get_remote_path("api"), "HEAD:next")
    remotes.push_files("api", {".beads/beads.jsonl": format_jsonl(bead("api-8"))}, branch="next")
    heads = remotes.read_refs()
    run_cycle(ann)
    shutil.rmtree(ann.home / ".local/state/allbeads/clones/work/boss")
    run_cycle(ann)
    assert (get_ready_ids(ann), remotes.read_refs()) == ({"api-8"}, heads)


def test_nothing_published_during_merge_or_with_conflict_markers(remotes):
    remotes.create_remote("api", bead("api-1"))
    ann = remotes.create_user("ann", "api", join_boss=False)
    local_store, remote_store = format_jsonl(bead("api-1", title="Ours")), format_jsonl(bead("api-1", title="Theirs"))
    store, heads = ann.home / "api" / STORE, remotes.read_refs()
    store.write_text(conflict := f"<<<<<<< HEAD\n{local_store}=======\n{remote_store}>>>>>>> other\n")
    assert "ab repair" in ann.run("sync").out
    (ann.home / "api/.git/rebase-merge").mkdir()
    assert "in the middle" in ann.run("sync").out
    assert (remotes.read_refs(), store.read_text()) == (heads, conflict)


def test_unlocked_edit_not_overwritten_by_merge(remotes, monkeypatch):
    remotes.create_remote("api", bead("api-1"))
    ann = remotes.create_user("ann", "api", join_boss=False)
    remotes.push_files("api", {STORE: format_jsonl(bead("api-1"), bead("api-2"))})
    merge_file = store_merge.merge_file

    def edit_then_merge(*versions):
        monkeypatch.undo()
        (ann.home / "api" / STORE).write_text(format_jsonl(bead("api-1"), bead("api-typed")))
        return merge_file(*versions)

    monkeypatch.setattr(store_merge, "merge_file", edit_then_merge)
    assert "changed while it was merged" in ann.run("sync").out
    ann.json("sync")
    assert set(remotes.read_beads("api")) == {"api-1", "api-2", "api-typed"}


def test_dolt_store_pushed_only_after_writes(remotes, fake_bd):
    remotes.create_remote("db")
    run_git(remotes.admin, remotes.get_remote_path("db"), "update-ref", "refs/dolt/data", "main")
    user = fake_bd.user
    run_git(user, user.home, "clone", "-q", remotes.get_remote_path("db"))
    fake_bd.write_embedded_store("db", bead("db-1"))
    user.json("rig", "add", "db", "--context", "work")
    user.json("config", "set", "contexts.work.sheriff.publish", '["db"]')
    for title in ("First", "Second"):
        fake_bd.write_embedded_store("db", bead("db-1", title=title))
        assert ("db", "published") in run_cycle(user)
        assert run_cycle(user) == []
    calls = fake_bd.read_calls()
    assert (run_cycle(user), fake_bd.read_calls()) == ([], calls)
    assert [call["words"] for call in calls].count(["dolt", "push"]) == 2
