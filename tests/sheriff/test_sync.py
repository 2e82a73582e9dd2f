"""`ab sync` in the user's checkout."""

import pytest

from allbeads.testing import bead
from tests.helpers import get_ids
from tests.sheriff.remote_repositories import format_jsonl, run_cycle, run_git

LATER = "2026-02-01T00:00:00Z"


@pytest.fixture
def ann(remotes):
    remotes.create_remote("api", bead("api-1"), bead("api-2"))
    user = remotes.create_user("ann", "api", join_boss=False)
    user.cwd = user.home / "api"
    return user


def get_git_status(user):
    return run_git(user, user.cwd, "status", "--porcelain").splitlines()


def test_resolved_conflict_reported(remotes, ann):
    remotes.push_files(
        "api", {".beads/issues.jsonl": format_jsonl(bead("api-1", priority=3, updated_at=LATER), bead("api-2"))}
    )
    ann.json("update", "api-1", "-p", "0")
    assert "its priority" not in ann.run("sync", "--dry-run").err
    assert "api-1: its priority is 0, and not 3" in ann.run("sync").err


def test_only_store_published_and_branch_advanced(remotes, ann):
    (ann.cwd / "src/code.py").write_text("staged")
    run_git(ann, ann.cwd, "add", "src")
    (ann.cwd / "notes.txt").write_text("untracked")
    ann.json("close", "api-1")
    heads = remotes.read_refs()
    assert (ann.json("sync", "--dry-run")[0]["published"], remotes.read_refs()) == ([".beads/issues.jsonl"], heads)

    ann.json("sync")

    assert remotes.read_beads("api")["api-1"]["status"] == "closed"
    assert run_git(ann, remotes.get_remote_path("api"), "diff", "--name-only", "main~", "main") == ".beads/issues.jsonl"
    assert get_git_status(ann) == ["M  src/code.py", "?? notes.txt"]
    assert run_git(ann, ann.cwd, "rev-parse", "HEAD") == run_git(
        ann, remotes.get_remote_path("api"), "rev-parse", "main"
    )
    assert "is in step" in ann.run("sync").out


def test_both_sides_merged_and_pull_succeeds(remotes, ann):
    ann.json("update", "api-1", "--title", "Ours")
    remote_store = format_jsonl(bead("api-1", priority=0, updated_at=LATER), bead("api-2"), bead("api-3"))
    remotes.push_files("api", {".beads/issues.jsonl": remote_store, "src/code.py": "theirs"})

    ann.json("sync")

    for merged in (remotes.read_beads("api")["api-1"], ann.json("show", "api-1")):
        assert (merged["title"], merged["priority"]) == ("Ours", 0)
    assert (len(ann.json("list")), (ann.cwd / "src/code.py").read_text()) == (3, "print('api')\n")
    run_git(ann, ann.cwd, "pull", "--ff-only")
    assert get_git_status(ann) == []


@pytest.mark.parametrize("branch", ["main", "feature"])
def test_unpushed_commits_never_published(remotes, ann, branch):
    run_git(ann, ann.cwd, "checkout", "-B", branch)
    (ann.cwd / "secret.py").write_text("draft")
    run_git(ann, ann.cwd, "add", ".")
    run_git(ann, ann.cwd, "commit", "-m", "Draft")
    for verb, state in (("close", "closed"), ("reopen", "open")):
        ann.json(verb, "api-1")
        ann.json("sync")
        assert remotes.read_beads("api")["api-1"]["status"] == state
    assert "secret" not in run_git(ann, remotes.get_remote_path("api"), "log", "--all", "--stat")
    if branch == "main":
        run_git(ann, ann.cwd, "pull", "--rebase")
        assert (get_git_status(ann), ann.json("show", "api-1")["status"]) == ([], "open")


@pytest.mark.parametrize("unstage_command", [[], ["restore", "--staged", "."], ["reset", "-q"]])
@pytest.mark.parametrize("switch_arguments", [["-c", "feat"], ["--detach"]])
def test_pull_succeeds_after_sync_on_other_branch(ann, switch_arguments, unstage_command):
    run_git(ann, ann.cwd, "switch", *switch_arguments)
    new = ann.json("create", "New")["id"]
    ann.json("sync")
    run_git(ann, ann.cwd, "switch", "main")
    if unstage_command:
        ann.json("sync")
        run_git(ann, ann.cwd, "reset", "-q", "--soft", "HEAD~")
        run_git(ann, ann.cwd, *unstage_command)
        ann.json("sync")
    run_git(ann, ann.cwd, "pull", "--ff-only")
    assert (get_git_status(ann), new in get_ids(ann.json("list"))) == ([], True)


@pytest.mark.parametrize(("checkouts", "arguments"), [([], ["sheriff", "once"]), (["api"], ["sync", "--all"])])
def test_side_branch_reported_until_branch_accepts_push(remotes, checkouts, arguments):
    remotes.create_remote("api", bead("api-1"))
    remotes.create_boss(projects=["api"])
    hook = remotes.get_remote_path("api") / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\n! grep -q refs/heads/main\n")
    hook.chmod(0o755)
    ann = remotes.create_user("ann", *checkouts)
    ann.json("close", "api-1")
    for command in (arguments, arguments, ["sheriff", "once"], ["sheriff", "status"]):
        assert "allbeads/beads-" in ann.run(*command).out, command
    hook.unlink()
    ann.json(*arguments)
    assert remotes.read_beads("api")["api-1"]["status"] == "closed"
    assert "allbeads/beads-" not in ann.run("sheriff", "status").out


def test_regressed_store_reverts_nothing(remotes, ann):
    run_git(ann, ann.cwd, "checkout", "-b", "feature")
    new = ann.json("create", "New")["id"]
    ann.json("close", "api-1")
    ann.json("remember", "Fact")
    ann.json("sync")
    published = remotes.read_refs()
    run_git(ann, ann.cwd, "checkout", "HEAD", "--", ".beads")

    ann.json("sync")

    assert (set(get_ids(ann.json("list"))), len(ann.json("memories"))) == ({"api-2", new}, 1)
    assert sorted(map(str, remotes.read_rows("api"))) == sorted(
        map(str, remotes.read_rows("api", branch=published["api.git"][:40]))
    )


def test_push_retried_after_concurrent_push(remotes, ann):
    remotes.push_files(
        "api", {".beads/issues.jsonl": format_jsonl(bead("api-1"), bead("api-2"), bead("api-3"))}, branch="rival"
    )
    hook = ann.cwd / ".git/hooks/pre-push"
    hook.write_text(
        f'#!/bin/sh\nrm "$0"\ngit --git-dir {remotes.get_remote_path("api")} update-ref refs/heads/main rival\n'
    )
    hook.chmod(0o755)
    ann.json("close", "api-1")
    assert ann.json("sync")[0]["side_branch"] is None
    assert {name: record["status"] for name, record in remotes.read_beads("api").items()} == {
        "api-1": "closed",
        "api-2": "open",
        "api-3": "open",
    }


def test_protected_branch_uses_side_branch_and_notifies_once(remotes):
    remotes.create_remote("api", bead("api-1"), bead("api-2"))
    remotes.create_boss(projects=["api"])
    hook = remotes.get_remote_path("api") / "hooks/update"
    hook.write_text('#!/bin/sh\n[ "$1" != refs/heads/main ] || { echo protected; exit 1; }\n')
    hook.chmod(0o755)
    ann = remotes.create_user("ann")
    for bead_id in ("api-1", "api-2"):
        ann.json("close", bead_id)
        assert ("api", "published") in run_cycle(ann)
    heads = remotes.read_refs()
    assert (run_cycle(ann), remotes.read_refs()) == ([], heads)
    [side_branch] = run_git(
        ann, remotes.get_remote_path("api"), "branch", "--list", "allbeads/*", "--format=%(refname:short)"
    ).split()
    [message] = ann.json("mail", "inbox")
    assert side_branch in message["subject"]
    assert [{row["status"] for row in remotes.read_rows("api", branch=name)} for name in ("main", side_branch)] == [
        {"open"},
        {"closed"},
    ]


@pytest.mark.parametrize("checkouts", [[], ["api"]])
def test_store_on_sync_branch(remotes, checkouts):
    remotes.create_remote("api", bead("api-1"), files={".beads/config.yaml": "sync:\n  branch: beads-sync\n"})
    remotes.push_files("api", {".beads/issues.jsonl": format_jsonl(bead("api-1"), bead("api-2"))}, branch="beads-sync")
    remotes.create_boss(projects=["api"])
    ann = remotes.create_user("ann", *checkouts)
    ann.json("sync", "--rig", "api")
    ann.json("close", "api-2")
    ann.json("sync", "--rig", "api")
    assert (list(remotes.read_beads("api")), remotes.read_beads("api", branch="beads-sync")["api-2"]["status"]) == (
        ["api-1"],
        "closed",
    )


def test_failing_remote_does_not_stop_other_rigs(remotes, ann):
    remotes.create_remote("web", bead("web-1"))
    run_git(ann, ann.home, "clone", "-q", remotes.get_remote_path("web"))
    ann.json("rig", "add", "~/web", "--context", "work")
    ann.add_rig("local")
    remotes.get_remote_path("web").rename(remotes.directory / "gone")
    ann.json("close", "api-1")
    result = ann.run("sync", "--all", "--json")
    states = {row["rig"]: (bool(row["published"]), bool(row["error"]), bool(row["skipped"])) for row in result.json}
    assert (result.code, states) == (
        1,
        {"api": (True, False, False), "web": (False, True, False), "local": (False, False, True)},
    )


def test_dolt_store_exchanged_through_bd(remotes, ann, fake_bd):
    remotes.create_remote("db")
    user = fake_bd.user
    run_git(user, user.home, "clone", "-q", remotes.get_remote_path("db"))
    fake_bd.write_embedded_store("db", bead("db-1"))
    user.json("rig", "add", "db")
    heads = remotes.read_refs()
    user.json("sync")
    assert [call["words"] for call in fake_bd.read_calls() if "dolt" in call["words"]] == [
        ["dolt", verb] for verb in ("commit", "pull", "push")
    ]
    assert remotes.read_refs() == heads
