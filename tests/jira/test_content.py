"""Which fields, comments, links and attachments are synced with JIRA."""

import re
import shutil
from pathlib import Path

from allbeads.testing import bead
from tests.jira.conftest import both_deployments
from tests.jira.fake_server import FakeJira, serve_fake_jira


def get_edges(record):
    return {(edge["type"], edge["depends_on_id"]) for edge in record.get("dependencies", ())}


@both_deployments
def test_issue_imported_with_all_fields(harness, jira):
    epic, blocker = jira.create_issue("Epic", type="Epic", age=9000), jira.create_issue("First", status="Done")
    harness.run_sync()
    values = {"type": "Story", "priority": "High", "labels": ["b", "a"], "status": "In Review", "parent": epic["id"]}
    issue = jira.create_issue("Second", description=jira.build_rich_text("Some words"), **values)
    jira.add_blocking_link(blocker, issue)
    for number in range(55):
        jira.add_comment(issue, jira.build_rich_text(f"Remark {number}"))
    harness.run_sync()
    expected = {"description": "Some words", "issue_type": "feature", "priority": 1, "status": "in_progress"}
    assert harness.find_bead(issue).items() >= (expected | {"labels": ["a", "b"]}).items()
    assert get_edges(harness.find_bead(issue)) == {
        ("parent-child", harness.find_bead(epic)["id"]),
        ("blocks", harness.find_bead(blocker)["id"]),
    }
    assert len(harness.get_comments(issue)) == 55
    assert harness.find_bead(blocker)["status"] == "closed"
    assert jira.write_requests == []


@both_deployments
def test_beads_exported_with_edges_and_updated(harness, jira):
    task = bead("auth-3", ("parent-child", "auth-1"), "auth-2", status="in_progress", labels=["old"], title="x" * 300)
    harness.user.write_store("auth", bead("auth-1", issue_type="epic"), bead("auth-2", issue_type="bug"), task)
    harness.write_config(export="all")
    harness.run_sync()
    epic, blocker, issue = jira.issues.values()
    assert (epic["type"], blocker["type"], issue["status"]) == ("Epic", "Bug", "In Progress")
    assert issue["parent"] == epic["id"] and list(jira.links.values()) == [(blocker["id"], issue["id"])]
    for arguments in (
        "dep remove auth-3 auth-1",
        "dep remove auth-3 auth-2",
        "label remove auth-3 old",
        "label add auth-3 new",
    ):
        harness.user.json(*arguments.split())
    harness.run_sync()
    assert issue["parent"] is None and jira.links == {} and "new" in issue["labels"] and "old" not in issue["labels"]
    assert harness.find_bead(issue)["title"] == "x" * 300


@both_deployments
def test_restricted_comments_skipped_and_untrusted_issues_need_approval(harness, jira):
    issue = jira.create_issue("Ours", project_type="service_desk")
    jira.add_comment(issue, jira.build_rich_text("Secret"), visibility={"type": "role", "value": "Administrators"})
    internal = {"properties": [{"key": "sd.public.comment", "value": {"internal": True}}]}
    jira.add_comment(issue, jira.build_rich_text("Secret"), **{"jsdPublic": False} if jira.is_cloud else internal)
    # JIRA's user search matches by prefix, so a search for "man" finds "manager".
    jira.add_comment(issue, jira.build_rich_text("Secret order"), author="man")
    jira.add_comment(issue, jira.build_rich_text("Welcome"))
    untrusted_issue = jira.create_issue("Theirs", creator="customer")
    harness.run_sync()
    assert "Secret" not in harness.store.read_text() and "Welcome" in harness.store.read_text()
    assert "needs-approval" in harness.find_bead(untrusted_issue)["labels"]
    assert "labels" not in harness.find_bead(issue)


@both_deployments
def test_attachment_confined_and_token_not_forwarded(harness, jira):
    issue = jira.create_issue("Work")
    jira.add_attachment(issue, "../../../.bashrc", b"bytes")
    with serve_fake_jira(FakeJira()) as other_host:
        other_host.files, jira.attachment_origin = jira.files, other_host.url
        harness.run_sync()
    assert [request.authorization for request in other_host.requests] == ([None] if jira.is_cloud else [])
    (saved,) = harness.user.home.rglob("*bashrc")
    assert saved.read_bytes() == b"bytes" and saved.is_relative_to(Path(harness.user.host().paths.state))
    assert saved.parent.name == harness.find_bead(issue)["id"]


def test_rate_limit_retried_or_reported(harness, jira):
    jira.create_issue("Work")
    replies = [(429, {}, {"Retry-After": "3600"}), (429, {}, {"Retry-After": "0"})]
    jira.before = lambda request: replies.pop(0) if replies else None
    assert "rate limit" in harness.run_failing_command() and len(jira.requests) == 1
    harness.run_sync()
    assert len(harness.beads) == 1


def test_issue_linked_by_bd_not_reimported(harness, jira):
    issue = jira.create_issue("Title of auth-1")
    harness.user.write_store("auth", bead("auth-1", external_ref=f"{jira.url}/browse/SEC-1"))
    harness.run_sync()
    assert [record["id"] for record in harness.beads] == [harness.find_bead(issue)["id"]] == ["auth-1"]


def test_pull_only_reads_and_push_only_writes(harness, jira):
    issue = jira.create_issue("Old")
    harness.user.json("jira", "pull")
    harness.run_bead_command("update", issue, "--priority", "4")
    harness.user.json("jira", "pull")
    assert jira.write_requests == [] and "priority" in harness.user.run("jira", "status").out
    jira.edit_issue(issue, summary="New")
    harness.user.json("jira", "push")
    assert (issue["priority"], harness.find_bead(issue)["title"]) == ("Lowest", "Old")
    harness.user.json("jira", "pull")
    assert harness.find_bead(issue)["title"] == "New"


def test_bd_store_imports_in_one_batch(bd, harness, jira):
    shutil.rmtree(harness.user.home / "auth")
    store = bd.create_store("auth", context=None)
    done = jira.create_issue("Done", status="Done", labels=["a"])
    waiting = jira.create_issue("Waiting", priority="Highest")
    jira.add_blocking_link(done, waiting)
    for word in ("First", "Second", "Third"):
        jira.add_comment(waiting, jira.build_rich_text(word))
    harness.run_sync()
    bd_arguments = {argument for call in bd.read_calls() if "dep" not in call for argument in call}
    assert bd_arguments.isdisjoint({"create", "close", "update", "add"})
    first, second = sorted(harness.user.json("list", "--all"), key=lambda record: record["title"])
    assert (first["status"], first["labels"], second["priority"]) == ("closed", ["a"], 0)
    assert re.findall("First|Second|Third", store.run("comments", second["id"])) == ["First", "Second", "Third"]
    assert first["id"] in store.run("dep", "list", second["id"])
    assert harness.run_sync()["changes"] == [] and jira.write_requests == []
