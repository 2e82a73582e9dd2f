"""Detection of a `.beads` directory's layout, and of its JSONL file."""

import pytest

from allbeads.testing import bead
from tests.storage.helpers import (
    DOLT,
    LATER,
    SQLITE,
    commit_all,
    create_rig,
    get_rig_status,
    list_ids,
    register_rigs,
    run_git,
    write_beads_files,
)

pytestmark = pytest.mark.usefixtures("fake_bd")

EXPECTED_BEADS, DECOY_BEADS = [bead("a-right")], [bead("a-wrong")]
AUXILIARY_FILES = [
    *(f"{name}.jsonl" for name in ("beads.base", "beads.left", "beads.right", "sync_base", "interactions")),
    *("routes.jsonl", "molecules.jsonl", "deletions.jsonl", "beads.left.meta.json"),
    *("backup/issues.jsonl", ".br_history/issues.jsonl"),
]


@pytest.mark.parametrize(
    ("layout", "files"),
    [
        ("jsonl", {}),
        ("jsonl", {"config.yaml": "no-db: true\n"}),
        ("jsonl", {"metadata.json": SQLITE}),
        ("jsonl", {"metadata.json": ""}),
        ("jsonl", {"metadata.json": SQLITE | {"dolt_mode": None, "dolt_server_port": 0, "dolt_data_dir": ""}}),
        ("sqlite", {"metadata.json": SQLITE, "beads.db": "x", "daemon.pid": "1", "bd.sock": ""}),
        ("sqlite", {"config.json": SQLITE, "beads.db": "x"}),
        ("br", {"metadata.json": SQLITE, "beads.db": "x", ".br_history": None}),
        ("br", {"metadata.json": SQLITE, ".gitignore": "*.db\n.br_history/\n"}),
        ("br", {"metadata.json": SQLITE, ".br_history": None, "embeddeddolt": None, "dolt": None}),
    ],
)
def test_jsonl_store_read_without_bd(user, fake_bd, layout, files):
    create_rig(user, files | {"issues.jsonl": EXPECTED_BEADS})
    assert list_ids(user) == ["a-right"]
    assert (get_rig_status(user)["layout"], get_rig_status(user)["stale"], fake_bd.read_calls()) == (layout, None, [])


@pytest.mark.parametrize(
    ("layout", "files"),
    [
        ("dolt-embedded", {"metadata.json": DOLT | {"dolt_mode": "embedded"}, "embeddeddolt": None}),
        ("dolt-embedded", {"metadata.json": DOLT, "embeddeddolt": None}),
        ("dolt-embedded", {"metadata.json": SQLITE, "beads.db": "x", "embeddeddolt": None}),
        ("dolt-early", {"metadata.json": DOLT, "dolt": None}),
        ("dolt-server", {"metadata.json": DOLT | {"dolt_mode": "server"}, "dolt": None}),
        ("dolt-server", {"metadata.json": {"Dolt_Mode": " Server"}, "dolt": None}),
        ("dolt-server", {"metadata.json": DOLT | {"dolt_mode": "proxied-server"}, "dolt": None}),
        ("dolt-server", {"metadata.json": {"dolt_mode": "server"}, "config.yaml": "dolt:\n  shared-server: true\n"}),
    ],
)
def test_dolt_store_read_through_bd(user, fake_bd, layout, files):
    fake_bd.set_behavior("api", *EXPECTED_BEADS)
    create_rig(user, files | {"issues.jsonl": DECOY_BEADS})
    assert list_ids(user) == ["a-right"]
    assert get_rig_status(user)["layout"] == layout


@pytest.mark.parametrize(
    "metadata", [DOLT, DOLT | {"dolt_mode": "embedded"}, DOLT | {"dolt_mode": "server"}, SQLITE], ids=str
)
def test_fresh_dolt_clone_is_stale_without_bd_call(user, fake_bd, metadata):
    create_rig(user, {"metadata.json": metadata, "issues.jsonl": [{"_type": "issue"} | bead("a-1", comment_count=1)]})
    assert "bd bootstrap" in user.json("show", "a-1")["stale"]["reason"]
    assert (get_rig_status(user)["layout"], fake_bd.read_calls()) == ("dolt-clone", [])


def test_fresh_clone_without_export_suggests_bootstrap(user, fake_bd):
    create_rig(user, {"metadata.json": DOLT})
    assert "bd bootstrap" in user.run("list").err
    fake_bd.write_embedded_store("api", *EXPECTED_BEADS)
    assert list_ids(user) == ["a-right"]


def test_migration_to_dolt_detected(user, fake_bd):
    create_rig(user, {"metadata.json": SQLITE, "issues.jsonl": DECOY_BEADS})
    assert list_ids(user) == ["a-wrong"]
    fake_bd.write_embedded_store("api", *EXPECTED_BEADS)
    assert list_ids(user) == ["a-right"]


@pytest.mark.parametrize(
    "files",
    [
        {"beads.jsonl": EXPECTED_BEADS},
        {"issues.jsonl": EXPECTED_BEADS, "beads.jsonl": DECOY_BEADS},
        {"issues.jsonl": EXPECTED_BEADS, "beads.jsonl": DECOY_BEADS, "metadata.json": {"jsonl_export": "beads.jsonl"}},
        {"beads.jsonl": EXPECTED_BEADS, "metadata.json": SQLITE},
        {"work.jsonl": EXPECTED_BEADS, "issues.jsonl": DECOY_BEADS, "metadata.json": {"jsonl_export": "work.jsonl"}},
        {"work.jsonl": EXPECTED_BEADS, "issues.jsonl": DECOY_BEADS, "config.yaml": "export.path: work.jsonl\n"},
        {"work.jsonl": EXPECTED_BEADS, "issues.jsonl": DECOY_BEADS, "config.yaml": "import:\n  path: work.jsonl\n"},
        {
            "work.jsonl": EXPECTED_BEADS,
            "issues.jsonl": DECOY_BEADS,
            "config.yaml": '\ufeffExport:\r\n\r\n  Path: "work.jsonl"\r\n',
        },
        {"work.jsonl": DECOY_BEADS, "issues.jsonl": EXPECTED_BEADS, "config.yaml": "# export.path: work.jsonl\n"},
        {
            "work.jsonl": EXPECTED_BEADS,
            "config.yaml": "export.path: x\n",
            "config.local.yaml": "export.path: work.jsonl\n",
        },
        {
            "issues.jsonl": EXPECTED_BEADS,
            "config.yaml": 'export.path: "a\\0b"\nsync-branch: "a\\0b"\nimport.path: [1]\n',
        },
    ],
)
def test_jsonl_file_selection(user, files):
    create_rig(user, files)
    assert list_ids(user) == ["a-right"]


def test_new_preferred_file_detected(user):
    create_rig(user, {"issues.jsonl": DECOY_BEADS, "out": None, "config.yaml": "export.path: out/work.jsonl\n"})
    assert list_ids(user) == ["a-wrong"]
    write_beads_files(user, "api", {"out/work.jsonl": EXPECTED_BEADS})
    assert list_ids(user) == ["a-right"]


@pytest.mark.parametrize("name", AUXILIARY_FILES)
def test_auxiliary_file_never_selected(user, name):
    create_rig(user, {name: DECOY_BEADS, "metadata.json": {"jsonl_export": name}})
    assert list_ids(user) == []
    write_beads_files(user, "api", {"issues.jsonl": EXPECTED_BEADS})
    assert list_ids(user) == ["a-right"]


def test_routes_file_ignored(user):
    write_beads_files(user, "other", {"issues.jsonl": [bead("o-1")]})
    create_rig(user, {"issues.jsonl": EXPECTED_BEADS, "routes.jsonl": [{"prefix": "o-", "path": "../other"}]})
    assert user.run("show", "o-1").code == 1
    assert list_ids(user) == ["a-right"]


def test_unflushed_database_warning(user):
    create_rig(user, {"metadata.json": SQLITE, "beads.db": "x"})
    assert "bd sync --flush-only" in user.run("list").err


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("metadata.json", "{", "not valid JSON"),
        ("metadata.json", "[" * 100_000, "not valid JSON"),
        ("metadata.json", "[]", "JSON object"),
        ("metadata.json", "{}".encode("utf-16"), "not UTF-8"),
        ("config.yaml", "export.path: [", "not valid YAML"),
    ],
    ids=range(5),
)
def test_invalid_metadata_reported_until_fixed(user, name, content, cause):
    directory = create_rig(user, {name: content, "issues.jsonl": EXPECTED_BEADS})
    assert str(directory / name) in get_rig_status(user)["error"] and cause in get_rig_status(user)["error"]
    (directory / name).write_text("{}")
    assert list_ids(user) == ["a-right"]


def test_deletion_log_applies_to_unchanged_beads(user):
    beads = [bead("a-1"), bead("a-2", updated_at=LATER), bead("a-3", "a-1")]
    directory = create_rig(user, {"issues.jsonl": beads})
    assert list_ids(user, "ready") == ["a-1", "a-2"]
    (directory / "deletions.jsonl").write_text(
        '\ufeff{"id":"a-1","ts":"2026-01-15T00:00:00-08:00","reason":"one\u2028two"}\r\n\r\n'
        '{"id":"a-2","ts":"2026-01-15"}\nnonsense\n'
    )
    assert list_ids(user, "ready") == ["a-2", "a-3"]
    assert "deletions.jsonl:4:" in user.run("ready").err


def create_sync_branch(user, config="sync-branch: beads-sync\n"):
    """Create a repository with bd's worktree for the sync branch, and return that worktree's relative path."""
    repository = create_rig(user, {"issues.jsonl": [bead("a-1"), bead("a-2")], "config.yaml": config}).parent
    commit_all(user, repository)
    run_git(user, repository, "worktree", "add", "-b", "beads-sync", ".git/beads-worktrees/beads-sync")
    return "api/.git/beads-worktrees/beads-sync"


@pytest.mark.parametrize("config", ["sync-branch: beads-sync\n", "sync:\n  branch: beads-sync\n"])
def test_newer_sync_branch_wins(user, config):
    branch = create_sync_branch(user, config)
    assert list_ids(user) == ["a-1", "a-2"]
    user.write_store(
        branch,
        bead("a-1", status="tombstone", updated_at=LATER),
        bead("a-2", title="New", updated_at=LATER),
        bead("a-3"),
    )
    assert {record["id"]: record["title"] for record in user.json("list")} == {"a-2": "New", "a-3": "Title of a-3"}


def test_older_sync_branch_ignored(user):
    create_sync_branch(user)
    deletion = {"id": "a-2", "ts": LATER}
    closed = bead("a-1", status="closed", updated_at=LATER)
    write_beads_files(user, "api", {"issues.jsonl": [closed, bead("a-3")], "deletions.jsonl": [deletion]})
    assert list_ids(user, "list") == ["a-3"]


def test_corrupt_sync_branch_skipped(user):
    write_beads_files(user, create_sync_branch(user), {"issues.jsonl": "nonsense"})
    assert list_ids(user) == ["a-1", "a-2"]
    assert "beads-sync/.beads/issues.jsonl:1:" in user.run("list").err


def test_sync_branch_path_traversal_ignored(user):
    write_beads_files(user, "other", {"issues.jsonl": DECOY_BEADS})
    files = {
        "issues.jsonl": EXPECTED_BEADS,
        "../.git/beads-worktrees": None,
        "config.yaml": "sync-branch: ../../../other",
    }
    write_beads_files(user, "api", files)
    register_rigs(user, "api", trusted=False)
    assert list_ids(user) == ["a-right"]
