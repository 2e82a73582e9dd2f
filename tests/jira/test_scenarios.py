"""Failure modes that users of other JIRA sync tools have reported."""

import shutil
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from allbeads.testing import bead
from tests.jira.conftest import both_deployments
from tests.jira.fake_server import DROP
from tests.mirror.concurrent_sync import start_concurrent_sync


def is_create(request):
    return request.method == "POST" and request.path.endswith("/issue")


@both_deployments
def test_all_pages_imported_once(harness, jira):
    jira.page_sizes = [100, 7, 100]
    keys = [jira.create_issue(f"Issue {number}")["key"] for number in range(250)]
    harness.run_sync()
    assert sorted(record["external_ref"] for record in harness.beads) == sorted(f"jira:{key}" for key in keys)
    assert len(jira.requests) <= 7


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((500, {"errorMessages": ["Index is down"]}), "Index is down"),
        ((200, {"issues": [], "nextPageToken": "1/2"}), "repeated a page token"),
        ((200, {"issues": [], "isLast": False}), "no page token"),
        ((200, {"errorMessages": ["Search timed out"]}), "Search timed out"),
        ((200, b"<html>Sign in</html>"), "HTML"),
        ((200, {"issues": []}, {"X-Seraph-LoginReason": "AUTHENTICATED_FAILED"}), "authentication"),
    ],
)
def test_bad_second_page_reported_without_data_loss(harness, jira, reply, cause):
    jira.page_sizes = [2]
    for number in range(5):
        jira.create_issue(f"Issue {number}", age=9000)
    jira.before = lambda request: reply if (request.body or {}).get("nextPageToken") else None
    assert cause in harness.run_failing_command()
    assert harness.beads == []
    jira.before = lambda request: None
    harness.run_sync()
    assert len(harness.beads) == 5


@pytest.mark.parametrize(
    ("zone", "later_zone", "clock_ahead"),
    [("Etc/GMT+8", "Etc/GMT+8", 0), ("Asia/Kolkata", "Asia/Kolkata", -3600), ("Etc/GMT-13", "Etc/GMT-12", 3600)],
)
def test_same_minute_edit_detected_in_any_time_zone(harness, jira, zone, later_zone, clock_ahead):
    jira.zone, jira.clock_skew = ZoneInfo(zone), clock_ahead
    issue = jira.create_issue("Before")
    harness.run_sync()
    jira.zone = ZoneInfo(later_zone)  # as at the end of daylight saving time
    jira.edit_issue(issue, summary="After")
    harness.run_sync()
    assert harness.find_bead(issue)["title"] == "After"


@both_deployments
@pytest.mark.parametrize("keys", [{}, {"jql": "labels = ai"}])
def test_idle_sync_makes_few_reads_and_no_writes(harness, jira, keys):
    text = "Use `Vec<T>`  and <b>this</b>\n\n+ one\n    1. two\n\n> # Quoted\n\n|a|b|\n|-|-|\n||**`c`**|"
    comments = [{"id": 1, "issue_id": "auth-1", "author": "me", "text": "Noted", "created_at": "2026-01-01T00:00:00Z"}]
    local_bead = bead(
        "auth-1", description=text, labels=["export:jira", "two words", "ai"], comments=comments, issue_type="chore"
    )
    harness.user.write_store("auth", local_bead)
    harness.write_config(**keys)
    jira.add_comment(jira.create_issue("Theirs", labels=["ai"]), jira.build_rich_text("Hello"))
    harness.run_sync()
    harness.run_sync()
    before = harness.store.read_bytes()
    jira.requests.clear()
    assert harness.run_sync()["changes"] == []
    assert len(jira.requests) <= 3 and jira.write_requests == [] and harness.store.read_bytes() == before
    assert harness.beads[0]["description"] == text and harness.beads[0]["issue_type"] == "chore"


@both_deployments
def test_edits_to_different_fields_merge(harness, jira):
    issue = jira.create_issue("Old", description=jira.build_rich_text("Kept as it is"))
    harness.run_sync()
    jira.edit_issue(issue, summary="New")
    harness.run_bead_command("update", issue, "--priority", "0")
    harness.run_sync()
    assert (harness.find_bead(issue)["title"], harness.find_bead(issue)["priority"]) == ("New", 0)
    assert [request.body for request in jira.write_requests] == [{"fields": {"priority": {"name": "Highest"}}}]


def test_lost_state_causes_no_overwrite_or_duplicate(harness, jira):
    harness.user.write_store("auth", bead("auth-1", description="+ a\n+ b", labels=["export:jira"]))
    issue = jira.create_issue("Old")
    jira.add_comment(issue, jira.build_rich_text("Hello"))
    harness.run_sync()
    shutil.rmtree(Path(harness.user.host().paths.state))
    jira.edit_issue(issue, summary="New")
    jira.requests.clear()
    harness.run_sync()
    assert jira.write_requests == [] and len(harness.beads) == 2 and issue["summary"] == "New"
    assert sum("Hello" in text for text in harness.get_comments(issue)) == 1


@both_deployments
def test_close_uses_configured_status_or_reports_ambiguity(harness, jira):
    jira.statuses = {"Monitoring": "done", "Won't Do": "done"} | jira.statuses
    jira.needs_resolution = True
    issue = jira.create_issue("Work")
    harness.run_sync()
    harness.run_bead_command("close", issue, "--reason", "Fixed in https://example.com/pull/45")
    output = harness.run_failing_command()
    assert "ambiguous" in output and "Won't Do" in output and "statuses.closed" in output
    assert issue["status"] == "To Do" and harness.find_bead(issue)["status"] == "closed"
    harness.write_config(statuses={"closed": "done"})
    harness.run_sync()
    harness.run_sync()
    assert issue["status"] == "Done"
    assert ["example.com/pull/45" in str(comment["body"]) for comment in issue["comments"]] == [True]


def test_unreachable_status_reported(harness, jira):
    issue = jira.create_issue("Work")
    harness.run_sync()
    jira.unreachable = {"Done"}
    harness.run_bead_command("close", issue)
    assert "no transition from `To Do` to `Done`" in harness.run_failing_command()
    assert issue["status"] == "To Do" and harness.find_bead(issue)["status"] == "closed"


def test_title_edit_preserves_status(harness, jira):
    issue = jira.create_issue("Work", status="In Review")
    harness.run_sync()
    harness.run_bead_command("update", issue, "--title", "Renamed")
    harness.run_sync()
    assert (issue["summary"], issue["status"]) == ("Renamed", "In Review")


@both_deployments
def test_lost_response_with_search_lag_creates_one_issue(harness, jira):
    harness.user.write_store("auth", bead("auth-1", labels=["export:jira"]))
    jira.is_lagging = True
    jira.after = lambda request: DROP if is_create(request) else None
    harness.run_failing_command()
    jira.after = lambda request: None
    harness.user.run("jira", "sync")
    jira.unindexed.clear()
    harness.run_sync()
    (issue,) = jira.issues.values()
    assert [record["id"] for record in harness.beads] == [harness.find_bead(issue)["id"]] == ["auth-1"]
    assert harness.find_bead(issue)["labels"] == ["export:jira"]


def test_sync_during_create_makes_no_duplicate(harness, jira, monkeypatch):
    """A webhook for the new issue can start a sync before the create request returns."""
    harness.user.write_store("auth", bead("auth-1", labels=["export:jira"]))
    concurrent_syncs = []

    def start_sync_on_create(request):
        if is_create(request):
            concurrent_syncs.append(start_concurrent_sync(monkeypatch, harness.user, "jira"))

    jira.after = start_sync_on_create
    harness.run_sync()
    assert concurrent_syncs[0].result(timeout=30)["problems"] == []
    harness.run_sync()
    assert len(concurrent_syncs) == len(jira.issues) == len(harness.beads) == 1


@both_deployments
def test_own_comment_sent_once_and_manual_comment_imported(harness, jira):
    issue = jira.create_issue("Work")
    harness.run_sync()
    harness.run_bead_command("close", issue, "--reason", "From the agent")
    jira.after = lambda request: DROP if request.is_write and request.path.endswith("/comment") else None
    harness.run_failing_command()
    jira.after = lambda request: None
    jira.add_comment(issue, jira.build_rich_text("Typed by hand"), author="me")
    harness.run_sync()
    harness.run_sync()
    assert sum("From the agent" in str(comment["body"]) for comment in issue["comments"]) == 1
    assert ["Typed by hand" in text for text in harness.get_comments(issue)] == [True]


@both_deployments
def test_moved_issue_keeps_bead(harness, jira):
    harness.rigs["ops"] = {"path": str(harness.user.write_store("ops", bead("ops-1")).parents[1])}
    harness.write_config(projects={"OPS": "ops"})
    issue = jira.create_issue("Work")
    harness.run_sync()
    bead_id = harness.find_bead(issue)["id"]
    for project in ("OPS", "SEC"):
        jira.move_issue(issue, project)
        jira.edit_issue(issue, summary=f"In {project}")
        harness.run_sync()
        assert (harness.find_bead(issue)["id"], harness.find_bead(issue)["title"]) == (bead_id, f"In {project}")
        assert len(harness.user.json("list", "--all")) == 2


def test_issue_outside_filter_still_synced(harness, jira):
    harness.write_config(jql='status = "To Do" ORDER BY rank')
    issue, other = jira.create_issue("Work"), jira.create_issue("Not chosen", status="In Review")
    harness.run_sync()
    jira.edit_issue(issue, status="Blocked")
    jira.edit_issue(other, summary="Still not chosen")
    harness.run_sync()
    assert [record["status"] for record in harness.beads] == ["blocked"]


def test_issue_moved_to_other_project_not_closed_or_recreated(harness, jira):
    harness.write_config(export="all", full_scan_hours=1e-9)
    issue = jira.create_issue("Work")
    harness.run_sync()
    jira.move_issue(issue, "OPS")
    harness.run_sync()
    assert harness.find_bead(issue)["status"] == "open" and len(harness.beads) == 1 and jira.write_requests == []


def test_only_ordinary_work_exported_and_dry_run_matches(harness, jira):
    internal_beads = [bead(f"auth-{kind}", issue_type=kind) for kind in ("message", "agent", "molecule")]
    harness.user.write_store(
        "auth", bead("auth-1"), bead("auth-2", status="closed"), bead("auth-3", ephemeral=True), *internal_beads
    )
    harness.run_sync()
    assert jira.write_requests == []
    harness.write_config(export="all")
    before = harness.store.read_bytes()
    planned = harness.run_sync("--dry-run")["changes"]
    assert jira.write_requests == [] and harness.store.read_bytes() == before
    assert harness.run_sync()["changes"] == planned != []
    assert {issue["summary"] for issue in jira.issues.values()} == {"Title of auth-1", "Title of auth-2"}


@both_deployments
def test_expired_token_not_treated_as_empty_project(harness, jira):
    issue = jira.create_issue("Before")
    harness.run_sync()
    before = harness.store.read_bytes()
    jira.edit_issue(issue, summary="After")
    jira.is_expired, jira.clock_skew = True, 3600
    assert "authentication" in harness.run_failing_command()
    assert harness.store.read_bytes() == before
    jira.is_expired = False
    harness.run_sync()
    assert harness.find_bead(issue)["title"] == "After"
