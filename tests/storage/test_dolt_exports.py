"""When bd is called for a Dolt store, and what happens when it is slow, broken or missing."""

import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from allbeads.model import Rig
from allbeads.testing import bead
from allbeads_storage.discovery import find_beads_directory
from allbeads_storage.dolt.bd import BdClient
from tests.bd import hide_bd, install_bd_script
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


@pytest.fixture
def manifest(user, fake_bd):
    register_rigs(user, "api")
    return fake_bd.write_embedded_store("api", bead("a-1"))


@pytest.fixture
def advance_clock(monkeypatch):
    def advance(seconds):
        clock = time.time
        monkeypatch.setattr(time, "time", lambda: clock() + seconds)

    return advance


def set_storage_config(user, text):
    path = user.home / ".config" / "allbeads" / "config.toml"
    path.write_text(f"{path.read_text()}[storage]\n{text}\n")


def test_manifest_change_detected_by_content_not_mtime(user, fake_bd, manifest):
    assert list_ids(user) == ["a-1"]
    manifest.write_bytes(manifest.read_bytes())
    write_beads_files(user, "api", {"last-touched": "a-1"})
    assert (list_ids(user), len(fake_bd.read_calls())) == (["a-1"], 1)
    before = manifest.stat()
    fake_bd.write_embedded_store("api", bead("a-2"))
    os.utime(manifest, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (list_ids(user), len(fake_bd.read_calls())) == (["a-2"], 2)


def test_journal_only_write_detected(user, fake_bd, manifest):
    assert list_ids(user) == ["a-1"]
    fake_bd.set_behavior("api", bead("a-2"))
    manifest.with_name("v" * 32).write_bytes(b"chunks")
    assert list_ids(user) == ["a-2"]


def test_write_during_export_detected_next_time(user, fake_bd, manifest):
    install_bd_script(user, user.home / "bin", f'"{fake_bd.program}" "$@"; echo written > "{manifest}"')
    assert list_ids(user) == ["a-1"]
    fake_bd.set_behavior("api", bead("a-2"))
    assert list_ids(user) == ["a-2"]


def test_export_expires_after_ten_minutes(user, fake_bd, manifest, advance_clock):
    assert list_ids(user) == ["a-1"]
    fake_bd.set_behavior("api", bead("a-2"))
    advance_clock(601)
    assert list_ids(user) == ["a-2"]


def test_unreachable_server_exported_once_per_minute(user, fake_bd, advance_clock):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))  # and never listens, so the port refuses
        create_rig(user, {"metadata.json": DOLT, "dolt-server.port": str(listener.getsockname()[1])})
        fake_bd.set_behavior("api", bead("a-1"))
        assert get_rig_status(user)["stale"] is None
        fake_bd.set_behavior("api", bead("a-2"))
        assert "once a minute" in user.json("show", "a-1")["stale"]["reason"]
        advance_clock(61)
        assert list_ids(user) == ["a-2"]


@pytest.mark.parametrize("name", ["export.jsonl", "receipt.json"])
def test_damaged_cache_is_reexported(user, manifest, name):
    assert list_ids(user) == ["a-1"]
    [file] = user.home.glob(f".cache/allbeads/dolt/*/{name}")
    file.write_text("[")
    assert list_ids(user) == ["a-1"]


def test_export_retried_without_unknown_flag(user, fake_bd, manifest):
    fake_bd.set_behavior("api", bead("a-1"), unknown_flags=["--all"])
    assert list_ids(user) == ["a-1"]
    assert fake_bd.read_calls()[-1]["words"] == ["--readonly", "export"]


def test_bd_path_configurable(user, manifest):
    hide_bd(user)
    set_storage_config(user, 'bd = "~/fake-bd/bd"')
    assert list_ids(user) == ["a-1"]


def test_comments_from_export_or_bd_envelope(user, fake_bd, manifest):
    rows = bead("a-1", comment_count=1, comments=[{"text": "Inside"}]), bead("a-2", comment_count=1)
    fake_bd.set_behavior("api", *rows, comments={"schema_version": 1, "data": [{"text": "Asked for"}]})
    assert (user.json("show", "a-1")["comments"], len(fake_bd.read_calls())) == ([{"text": "Inside"}], 1)
    assert user.json("show", "a-2")["comments"] == [{"text": "Asked for"}]


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        ("#!/bin/sh\necho database is locked >&2; exit 1", "database is locked"),
        ("#!/bin/sh\necho Please upgrade", "Please upgrade"),
        ("\x7fELF for another machine", "could not be run"),
    ],
)
def test_broken_bd_marks_last_export_stale(user, fake_bd, manifest, program, reason):
    assert list_ids(user) == ["a-1"]
    fake_bd.write_embedded_store("api", bead("a-2"))
    working = fake_bd.program.read_text()
    fake_bd.program.write_text(program)
    set_storage_config(user, f'bd = "{fake_bd.program}"')  # a PATH search would skip it and find a real bd
    assert reason in user.json("show", "a-1")["stale"]["reason"]
    fake_bd.program.write_text(working)
    assert (list_ids(user), get_rig_status(user)["stale"]) == (["a-2"], None)


def test_cached_export_preferred_to_committed_export(user, fake_bd, manifest):
    repository = user.home / "api"
    user.write_store("api", bead("a-1", updated_at="2026-01-01T10:00:00Z"))
    (repository / ".gitignore").write_text("embeddeddolt/\n")
    commit_all(user, repository)
    run_git(user, repository, "branch", "old")
    closed = bead("a-1", status="closed", updated_at="2026-01-01T10:05:00Z")
    user.write_store("api", closed)
    commit_all(user, repository)
    fake_bd.write_embedded_store("api", closed)
    run_git(user, repository, "switch", "old")
    assert user.json("show", "a-1")["status"] == "closed"
    hide_bd(user)
    manifest.write_text("changed")
    assert user.json("show", "a-1")["status"] == "closed"


def test_committed_export_age_comes_from_newest_bead(user, manifest):
    hide_bd(user)
    assert "There is no export" in get_rig_status(user)["error"]
    user.write_store("api", bead("a-old", updated_at=(datetime.now(UTC) - timedelta(days=21)).isoformat()))
    result = user.run("--json", "ready")
    assert result.json[0]["stale"]["age_seconds"] // 86400 in (20, 21)
    assert "work/api may be stale: its export is 21 days old. bd is not installed." in result.err


def test_stores_exported_concurrently_and_once(user, fake_bd):
    names = [f"r{number}" for number in range(10)]
    for name in names:
        fake_bd.write_embedded_store(name, bead(f"{name}-1"), barrier_size=10)
    register_rigs(user, *names)
    for args in [("ready",), ("list",), ("search", "title")]:
        assert list_ids(user, *args) == [f"{name}-1" for name in names]
    assert sorted(call["store"] for call in fake_bd.read_calls()) == names


def test_concurrent_readers_share_one_export(user, fake_bd, manifest):
    release = user.home / "release"
    fake_bd.set_behavior("api", bead("a-1"), waits_for=release)
    set_storage_config(user, "bd_timeout = 100")
    host, rig = user.host(), Rig("work", "api", str(user.home / "api"))
    arrived = threading.Semaphore(0)

    def read():
        export = host.plugins.open_store(host, rig).export
        assert not export.is_current()
        arrived.release()
        export.update(lambda: None)
        return export.staleness()

    host.plugins.open_store(host, rig)
    with ThreadPoolExecutor(50) as pool:
        readers = [pool.submit(read) for _ in range(50)]
        processes = [user.start("--json", "ready") for _ in range(4)]
        all_arrived = all(arrived.acquire(timeout=30) for _ in readers)
        release.touch()
        with BdClient(host, rig, find_beads_directory(rig)).open_session() as session:
            session.run_command("comments", "add", "a-1", "Hello")
    outputs = [process.communicate(timeout=100) for process in processes]
    assert all_arrived and [reader.result() for reader in readers] == [None] * 50
    assert all('"a-1"' in out and not err for out, err in outputs)
    assert sorted(call["words"][1] for call in fake_bd.read_calls()) == ["add", "export"]
    assert not any(call["overlapped"] for call in fake_bd.read_calls())


def test_hung_bd_terminated_without_affecting_other_rigs(user, fake_bd, advance_clock):
    fake_bd.write_embedded_store("stuck", bead("s-1"), waits_for=user.home / "release")
    user.write_store("stuck", bead("s-old", comment_count=1))
    user.write_store("file", bead("f-1"))
    register_rigs(user, "stuck", "file")
    set_storage_config(user, "bd_timeout = 1.5")
    result = user.run("--json", "ready")
    assert sorted(record["id"] for record in result.json) == ["f-1", "s-old"]
    assert "work/stuck may be stale" in result.err and "did not answer within 1.5 s" in result.err
    [call] = fake_bd.read_calls()
    with pytest.raises(ProcessLookupError):
        os.kill(call["pid"], 0)

    assert user.json("show", "s-old")["stale"] and len(fake_bd.read_calls()) == 1
    (user.home / "release").touch()
    advance_clock(61)
    assert list_ids(user) == ["f-1", "s-1"]
