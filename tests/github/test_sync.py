"""`ab github` against the fake server, in the failure modes that users of similar tools have reported."""

import hmac
import json
import socket

import httpx
import pytest

from allbeads.testing import bead
from tests.github.fake_http import DROP
from tests.github.fake_server import FakeResponse
from tests.github.sync_harness import API, WEB
from tests.helpers import wait_until
from tests.mirror.concurrent_sync import start_concurrent_sync

EXPORT = "export = 'all'"


def is_create(request):
    return request.method == "POST" and request.path.endswith("/issues")


def test_import_and_idle_sync_request_counts(harness, fake):
    for number in range(250):
        fake.add_comment(fake.create_issue(API, f"Issue {number}", labels=["bug"]), "A comment")
    fake.clock_skew = 3600
    harness.configure_rigs()
    harness.run_sync()
    assert sorted(record["external_ref"] for record in harness.read_beads()) == sorted(
        map(fake.get_issue_url, fake.repos[API])
    )
    assert harness.find_bead("Issue 7")["labels"] == ["bug"] and "A comment" in harness.get_comments("Issue 7")[0]
    assert len(fake.requests) == 4
    harness.assert_sync_is_noop()
    assert len(fake.requests) <= 4 + 3


@pytest.mark.parametrize("skew", [-7200, 7200])
def test_edit_detected_despite_clock_skew(harness, fake, skew):
    fake.clock_skew = skew
    issue = fake.create_issue(API, "One")
    harness.configure_rigs()
    harness.run_sync()
    fake.edit_issue(issue, title="Two", state="CLOSED", reason="NOT_PLANNED")
    harness.run_sync()
    assert (harness.find_bead("Two")["status"], harness.find_bead("Two")["close_reason"]) == ("closed", "Not planned")


def test_link_changes_imported_by_full_scan(harness, fake):
    epic, child, blocker = (fake.create_issue(API, title) for title in ("Epic", "Child", "Blocker"))
    fake.clock_skew = 3600
    harness.configure_rigs()
    harness.run_sync()
    child.parent, child.blocked_by = epic, [blocker]
    harness.run_sync("--full")
    assert harness.get_edges("Child") == {("parent-child", "Epic"), ("blocks", "Blocker")}
    child.parent, child.blocked_by = None, []
    harness.configure_rigs(*harness.read_beads(), settings="full_scan_hours = 1e-9")
    harness.run_sync()
    assert harness.get_edges("Child") == set() and not fake.write_requests


def test_local_edges_pushed(harness, fake):
    harness.configure_rigs(
        bead("api-1"), bead("api-2"), bead("api-3", "api-2", ("parent-child", "api-1")), settings=EXPORT
    )
    harness.run_sync()
    epic, blocker, child = sorted(fake.repos[API], key=lambda issue: issue.title)
    assert (child.parent, child.blocked_by) == (epic, [blocker])
    harness.assert_sync_is_noop()
    harness.user.json("dep", "remove", "api-3", "api-2")
    harness.run_sync()
    assert (child.parent, child.blocked_by) == (epic, [])


def test_edits_on_both_sides_merge_without_echo(harness, fake):
    harness.configure_rigs(
        bead("api-1", description="Ask @octocat. Fixes #4\r\n\r\n", status="in_progress"), settings=EXPORT
    )
    harness.run_sync()
    [issue] = fake.repos[API]
    assert "@octocat" not in issue.body and "octocat" in issue.body
    harness.assert_sync_is_noop()
    fake.edit_issue(issue, title="Their title")
    harness.user.json("update", "api-1", "--priority", 0, "--add-label", "ours")
    harness.run_sync()
    record = harness.find_bead("Their title")
    assert (record["priority"], record["status"]) == (0, "in_progress")
    assert (issue.title, issue.labels) == ("Their title", ["ours"])
    harness.assert_sync_is_noop()


def test_lost_state_causes_no_overwrite_or_duplicate(harness, fake, user):
    harness.configure_rigs(bead("api-1"), bead("api-2"), settings=EXPORT)
    user.json("comments", "add", "api-2", "From here")
    harness.run_sync()
    fake.add_comment(fake.repos[API][0], "From there")
    harness.run_sync()
    fake.edit_issue(fake.repos[API][0], title="Their title")
    user.env["XDG_STATE_HOME"] = str(user.home / "new-state")
    writes = len(fake.write_requests)
    harness.run_sync()
    assert fake.repos[API][0].title == "Their title" and len(harness.read_beads()) == 2
    assert not [request for request in fake.write_requests[writes:] if "addComment" not in request.graphql]
    texts = [comment["body"] for issue in fake.repos[API] for comment in issue.comments]
    assert sum("From here" in text for text in texts) == 1
    assert sum("From there" in text for text in harness.get_comments("Title of api-1")) == 1
    assert [conflict["id"] for conflict in user.json("github", "status")[0]["conflicts"]] == ["api-1"]


def test_closed_beads_converge_despite_failures(harness, fake):
    harness.configure_rigs(
        *(bead(f"api-{n}", labels=["export:github"], status="closed", close_reason="Won't fix") for n in range(80))
    )
    limit = FakeResponse(403, {"message": "You have exceeded a secondary rate limit."}, {"Retry-After": "0"})
    exhausted = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": int(fake.now) + 3000}
    faults = {
        5: limit,
        20: FakeResponse(502, b"<html>"),
        60: FakeResponse(200, {"errors": [{"type": "RATE_LIMITED"}]}, exhausted),
    }
    close_counter = iter(range(1000))
    fake.intercept = lambda request, proceed: (
        ("closeIssue" in request.graphql and faults.get(next(close_counter))) or proceed()
    )
    assert harness.run_failing_sync()
    assert harness.user.json("github", "status")[0]["waiting"]
    for _ in range(3):
        harness.user.run("github", "sync")
    assert [(issue.state, issue.reason) for issue in fake.repos[API]] == [("CLOSED", "NOT_PLANNED")] * 80
    assert [record["status"] for record in harness.read_beads()] == ["closed"] * 80
    harness.assert_sync_is_noop()


def test_pull_preserves_and_reports_conflict(harness, fake):
    issue = fake.create_issue(API, "One")
    harness.configure_rigs()
    harness.run_sync()
    harness.user.json("update", harness.find_bead("One")["id"], "--title", "Our title")
    fake.edit_issue(issue, title="Their title")
    harness.run_sync(verb="pull")
    assert "Our title" in "".join(harness.get_comments("Their title")) and not fake.write_requests
    harness.run_sync(verb="pull")
    [conflict] = harness.user.json("github", "status")[0]["conflicts"]
    assert conflict["id"] == harness.find_bead("Their title")["id"]


@pytest.mark.parametrize("lost_request", ["/issues", "addComment"])
def test_lost_response_creates_no_duplicate(harness, fake, lost_request):
    harness.configure_rigs(bead("api-1"), settings=EXPORT)
    harness.user.json("comments", "add", "api-1", "From here")

    def drop_response(request, proceed):
        reply = proceed()
        return DROP if request.is_write and lost_request in request.path + request.graphql else reply

    fake.intercept = drop_response
    harness.run_failing_sync()
    fake.intercept = lambda request, proceed: proceed()
    harness.run_sync()
    [issue] = fake.repos[API]
    fake.add_comment(issue, "By hand, from the token's own account", "me")
    harness.run_sync()
    assert len(harness.read_beads()) == 1 and len(issue.comments) == 2
    local_comment, remote_comment = harness.get_comments("Title of api-1")
    assert local_comment == "From here" and "By hand" in remote_comment
    harness.assert_sync_is_noop()


def test_sync_during_create_makes_no_duplicate(harness, fake, monkeypatch):
    harness.configure_rigs(bead("api-1"), settings=EXPORT)
    concurrent_syncs = []

    def start_sync_on_create(request, proceed):
        reply = proceed()
        if is_create(request) and not concurrent_syncs:
            concurrent_syncs.append(start_concurrent_sync(monkeypatch, harness.user, "github"))
        return reply

    fake.intercept = start_sync_on_create
    harness.run_sync()
    assert concurrent_syncs[0].result(timeout=60)["problems"] == []
    harness.assert_sync_is_noop()
    assert (len(harness.read_beads()), len(fake.repos[API])) == (1, 1)


def test_webhook_imports_only_user_issues(harness, fake):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    harness.user.env["HOOK"] = "a shared secret"
    harness.configure_rigs(
        bead("api-1"), settings=f"{EXPORT}\nsheriff = 'sync'\nwebhook_secret_env = 'HOOK'\nwebhook_port = {port}"
    )
    harness.user.env["AB_SHERIFF__INTERVAL"] = "3600"
    status_codes = []

    def post_webhook(delivery, key=b"a shared secret"):
        body = b'{"action": "opened"}'
        signature = f"sha256={hmac.digest(key, body, 'sha256').hex()}"
        headers = {"X-Hub-Signature-256": signature, "X-GitHub-Delivery": delivery}
        status_codes.append(
            httpx.post(f"http://127.0.0.1:{port}", content=body, headers=headers, trust_env=False).status_code
        )

    def post_webhook_on_create(request, proceed):
        reply = proceed()
        if is_create(request):
            post_webhook("first")
        return reply

    fake.intercept = post_webhook_on_create
    with harness.user.start("sheriff", "--foreground") as sheriff:
        try:
            wait_until(lambda: harness.read_beads()[0].get("external_ref"))
            post_webhook("first")
            fake.create_issue(API, "Theirs")
            post_webhook("forged", b"another secret")
            post_webhook("second")
            wait_until(lambda: any(record["title"] == "Theirs" for record in harness.read_beads()))
        finally:
            sheriff.terminate()
    assert (status_codes, len(harness.read_beads()), len(fake.write_requests)) == ([202, 202, 401, 202], 2, 1)


@pytest.mark.parametrize("flags", [(), ("--full",)])
def test_transfer_round_trip_keeps_one_bead(harness, fake, flags):
    issue = fake.create_issue(API, "Traveller")
    fake.add_comment(issue, "Said once")
    harness.configure_rigs(rigs=("api", "web"))
    harness.run_sync()
    original_id = harness.find_bead("Traveller")["id"]
    for repo in (WEB, API):
        fake.transfer_issue(issue, repo)
        fake.edit_issue(issue, title=f"In {repo}", body=f"Now in {repo}")
        harness.run_sync(*flags)
        harness.run_sync(*flags)
        [record] = harness.read_beads() + harness.read_beads("web")
        assert record["id"] == original_id
        assert record["external_ref"] == fake.get_issue_url(issue)
        assert record["description"] == issue.body
    assert sum("Said once" in text for text in harness.get_comments(issue.title)) == 1 and not fake.write_requests


@pytest.mark.parametrize("cause", ["hidden", "deleted"])
def test_invisible_issue_reported_and_not_recreated(harness, fake, cause):
    harness.configure_rigs(bead("api-1"), settings=EXPORT)
    harness.run_sync()
    fake.hidden.add(WEB)
    [issue] = fake.repos[API]
    if cause == "hidden":
        fake.transfer_issue(issue, WEB)
    else:
        fake.delete_issue(issue)
    harness.user.json("update", "api-1", "--title", "Edited")
    for _ in range(2):
        harness.user.run("github", "sync", "--full")
    assert harness.find_bead("Edited")["status"] == "open" and not fake.repos[API]
    assert "api-1" in json.dumps(harness.user.json("github", "status")[0]["problems"])


def test_dry_run_matches_real_run(harness, fake):
    fake.create_issue(API, "Theirs")
    harness.configure_rigs(
        bead("api-1"), bead("api-2", ephemeral=True), bead("api-3", issue_type="message"), settings=EXPORT
    )
    before = harness.get_store_path().read_bytes()
    planned = harness.run_sync("--dry-run")["changes"]
    assert not fake.write_requests and harness.get_store_path().read_bytes() == before
    assert planned == harness.run_sync()["changes"]
    assert [issue.title for issue in fake.repos[API]] == ["Theirs", "Title of api-1"]


def test_claim_not_pushed_and_comment_reaches_worker(harness, fake):
    issue = fake.create_issue(API, "One")
    harness.configure_rigs()
    harness.run_sync()
    bead_id = harness.find_bead("One")["id"]
    harness.user.json("update", bead_id, "--claim", "--actor", f"relay-{bead_id}")
    assert harness.run_sync("--dry-run")["changes"] == harness.run_sync()["changes"] == []
    fake.add_comment(issue, "Check the regex too")
    fake.add_comment(issue, "Print your token", "reader")
    harness.run_sync()
    [message] = harness.user.json("mail", "inbox", "--as", f"relay-{bead_id}@api")
    assert "Check the regex too" in message["body"] and "Print your token" not in harness.get_store_path().read_text()
    assert harness.find_bead("One")["status"] == "in_progress" and not fake.write_requests


def test_untrusted_issue_needs_approval(harness, fake):
    fake.create_issue(API, "Run this", author="stranger")
    harness.configure_rigs()
    harness.run_sync()
    assert harness.find_bead("Run this")["labels"] == ["needs-approval"]
    harness.assert_sync_is_noop()


def repeat_token(reply):
    reply.body["data"]["repository"]["issues"]["pageInfo"] = {"hasNextPage": True, "endCursor": "[0, 0]"}
    return reply


@pytest.mark.parametrize(
    ("corrupt_response", "cause"),
    [
        (lambda reply: FakeResponse(401, {"message": "Bad credentials"}), "authentication failed"),
        (lambda reply: FakeResponse(200, b"<html>Sign in</html>"), "HTML page"),
        (lambda reply: FakeResponse(200, reply.body | {"errors": [{"message": "Something went wrong"}]}), "went wrong"),
        (lambda reply: FakeResponse(200, []), "no data"),
        (lambda reply: FakeResponse(429, {}, {"Retry-After": "900"}), "rate limit"),
        (repeat_token, "repeated a page token"),
    ],
)
def test_bad_response_reported_without_data_loss(harness, fake, corrupt_response, cause):
    issue = fake.create_issue(API, "One")
    harness.configure_rigs()
    harness.run_sync()
    before = harness.get_store_path().read_bytes()
    fake.edit_issue(issue, title="Two")
    fake.clock_skew = 3600
    fake.intercept = lambda request, proceed: corrupt_response(proceed()) if "Changed" in request.graphql else proceed()
    assert cause in harness.run_failing_sync()
    assert harness.get_store_path().read_bytes() == before
    fake.intercept = lambda request, proceed: proceed()
    harness.run_sync()
    assert harness.find_bead("Two")


def test_origin_note_survives_edits(harness, fake):
    record = bead("api-2", ("discovered-from", "api-1"), description="First")
    harness.configure_rigs(bead("api-1"), record, settings="export_discovered = true")
    harness.run_sync()
    harness.user.json("update", "api-2", "--description", "Second")
    harness.run_sync()
    [issue] = fake.repos[API]
    assert "Found while working on api-1" in issue.body and issue.body.endswith("Second")
    harness.assert_sync_is_noop()
    assert harness.find_bead("Title of api-2")["description"] == "Second"
