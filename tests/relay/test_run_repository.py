"""`RunRepository` rebuilds its cache from the bead, and closes merged beads."""

import json
import shutil

import pytest

from allbeads.errors import AbError
from allbeads.testing import bead
from allbeads_federation.api import Fleet, get_bead
from allbeads_relay.api import RunRepository
from tests.relay.helpers import RelayHarness

CACHE_DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "torn": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "garbage": lambda path: path.write_bytes(b"\x00\xff[{"),
    "wrong-shape": lambda path: path.write_bytes(b"[]\n1\n"),
    "missing": lambda path: path.unlink(),
    "stale": lambda path: path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:3])),
}


def create_repository(app):
    host = app.user.host()
    return RunRepository(host, Fleet(host).resolve_rig(app.name, app.context))


def list_cache_files(app):
    return [*app.path.glob(".agents/agent-relay/state/*.jsonl"), *app.path.glob(".git/allbeads-ledgers/*/*.jsonl")]


def deliver_run(app):
    app.run_relay("run")
    return app.run_relay("review", expected_exit_code=10)


@pytest.mark.parametrize("damage", CACHE_DAMAGE)
def test_damaged_cache_rebuilt_by_every_reader(app, damage):
    app.write_file(".agents/agent-relay/config.json", '{"worktreeRoot": "../trees"}')
    worktree = deliver_run(app)["worktree"]
    paths = list_cache_files(app)
    contents = [path.read_bytes() for path in paths]
    readers = {
        "find": lambda: create_repository(app).find_run("app-1").state.awaits_merge,
        "list": lambda: [run.state.awaits_merge for run in create_repository(app).list_runs()] == [True],
        "status": lambda: [run["worktree"] for run in app.user.json("relay", "status")["runs"]] == [worktree],
        "status REF": lambda: app.run_relay("status")["waiting_for"] == "merge",
        "resume": lambda: app.run_relay("resume", expected_exit_code=10)["waiting_for"] == "merge",
        "brief": lambda: [decision["kind"] for decision in app.user.json("brief")["decisions"]] == ["merge"],
    }
    for damaged_paths in (paths[:1], paths[1:], paths):
        for name, is_run_reported in readers.items():
            for path in damaged_paths:
                CACHE_DAMAGE[damage](path)
            assert is_run_reported(), (name, damaged_paths)
            assert [path.read_bytes() for path in paths] == contents, (name, damaged_paths)


@pytest.mark.parametrize("damage", CACHE_DAMAGE)
def test_sheriff_closes_merged_bead_despite_damaged_cache(app, damage):
    app.run_git("merge", "-q", deliver_run(app)["branch"])
    for path in list_cache_files(app):
        CACHE_DAMAGE[damage](path)
    app.user.json("sheriff", "once")
    assert app.bead["status"] == "closed"


def test_cache_rebuilt_for_id_that_is_not_a_file_name(user):
    app = RelayHarness(user, bead("app-é1"))
    app.bead_id = "app-é1"
    app.run_relay("run")
    for path in list_cache_files(app):
        path.write_bytes(b"")
    assert [run.id for run in create_repository(app).list_runs()] == ["app-é1"]


def test_unrecoverable_run_reported(app):
    app.run_relay("run")
    for path in list_cache_files(app):
        path.write_bytes(b"")
    app.user.write_store("app", bead("app-2"))
    assert "The run of app-1 in work/app is not listed" in app.user.run("relay", "status").err
    with pytest.raises(AbError, match="app-1"):
        create_repository(app).find_run("app-1")


def test_intact_cache_used_when_bead_is_absent(app):
    app.run_relay("run")
    app.user.write_store("app", bead("app-2"))
    assert create_repository(app).find_run("app-1").state.phase == "reviewing"


def test_intact_cache_not_rewritten(app):
    app.run_relay("run")
    inodes = [path.stat().st_ino for path in list_cache_files(app)]
    app.user.json("comments", "add", "app-1", "The store has changed")
    assert len(create_repository(app).list_runs()) == 1
    assert [path.stat().st_ino for path in list_cache_files(app)] == inodes


@pytest.mark.parametrize("store", ["jsonl", "bd"])
def test_comments_read_only_for_changed_beads(user, request, monkeypatch, store):
    beads = [bead("app-1"), bead("app-2"), bead("app-3")]
    app = RelayHarness(user, *beads, bd=store == "bd" and request.getfixturevalue("bd"))
    app.run_relay("plan")  # it adds a comment that is not a checkpoint
    app.bead_id = "app-2"
    app.run_relay("plan")
    app.run_relay("cleanup")
    read_ids = []

    def record_read(host, bead_id, **scope):
        read_ids.append(bead_id)
        return get_bead(host, bead_id, **scope)

    def list_reads_after_comment(bead_id):
        user.json("comments", "add", bead_id, "A comment")
        user.json("ready")
        read_ids.clear()
        assert [run.id for run in create_repository(app).list_runs()] == ["app-1"]
        assert create_repository(app).find_run("app-2") is None
        return read_ids

    monkeypatch.setattr("allbeads_relay.runs.repository.get_bead", record_read)
    assert list_reads_after_comment("app-3") == ["app-1", "app-2"]
    assert list_reads_after_comment("app-3") == []
    assert list_reads_after_comment("app-1") == ["app-1"]


def test_newer_cache_format_not_overwritten(app):
    app.run_relay("run")
    path = list_cache_files(app)[0]
    path.write_text(text := path.read_text().replace('"version": 1', '"version": 2'))
    assert "format version 2" in app.run_relay("resume", expected_exit_code=13)["error"]["message"]
    assert "format version 2" in app.user.run("relay", "status").err
    assert path.read_text() == text


def test_run_of_other_machine_not_adopted(app):
    app.run_relay("run")
    app.user.json("update", "app-1", "--assignee", "relay-other")
    app.delete_checkpoint_logs()
    repository = create_repository(app)
    assert (repository.find_run("app-1"), repository.list_runs()) == (None, [])


def test_close_if_merged(app):
    branch = deliver_run(app)["branch"]
    repository = create_repository(app)
    run = repository.find_run("app-1")
    assert repository.close_if_merged(run) is None
    with pytest.raises(AbError, match="does not have it"):
        repository.close_if_merged(run, merge_commit=run.state.head)
    app.run_git("merge", "-q", branch)
    assert repository.close_if_merged(run, dry_run=True) == run
    with repository.open_run("app-1"):
        assert repository.close_if_merged(run) is None
    assert app.bead["status"] == "in_progress"
    landed_run = repository.close_if_merged(run)
    assert (landed_run.state.landed_commit, app.bead["status"]) == (run.state.head, "closed")
    assert repository.close_if_merged(landed_run) is None


def test_cleaned_up_run_not_rebuilt(app):
    commit = deliver_run(app)["commit"]
    app.run_relay("merge", "--commit", commit)
    app.run_relay("cleanup")
    repository = create_repository(app)
    assert (repository.find_run("app-1"), repository.list_runs(), list_cache_files(app)) == (None, [], [])
    assert repository.read_bead_state("app-1").landed_commit == commit


@pytest.mark.parametrize("limit", [0, 1, 300, 5000])
def test_read_events_returns_tail(app, limit):
    events = [{"at": index, "event": "text", "text": "x" * 100} for index in range(1000)]
    app.run_directory.mkdir(parents=True)
    lines = ['{"at": 0, "ev', "[]", *map(json.dumps, events)]
    (app.run_directory / "events.jsonl").write_text("\n".join(lines) + "\n")
    assert create_repository(app).read_events("app-1", limit) == events[-limit:]
    shutil.rmtree(app.run_directory)
    assert create_repository(app).read_events("app-1", limit) == []


def test_base_branch_name_with_hash_sign_accepted(app):
    app.run_git("branch", "release#1")
    app.adapter["repository"]["baseBranch"] = "release#1"
    app.write_adapter()
    assert app.run_relay("run")["phase"] == "reviewing"
