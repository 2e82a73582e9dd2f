"""How the source parses GitHub's responses, and what it sends."""

import time

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from allbeads.protocols.sources import RefusedError
from allbeads_github.client import get_api_endpoints
from allbeads_github.issues.field_converter import format_body, infer_state_reason, parse_body
from allbeads_github.mentions import escape_mentions, unescape_mentions
from allbeads_github.repositories import find_repository
from allbeads_github.settings import normalize_site_url
from tests.github.sync_harness import API, WEB


def load_sources(user):
    host = user.host()
    return host.plugins.collect("ab_sources", host=host, context=host.context("work"))


def run_with_tracker(harness, function):
    harness.configure_rigs()

    async def connect_and_run():
        async with load_sources(harness.user)[0].connect() as tracker:
            return await function(tracker)

    return trio.run(connect_and_run)


async def list_items(tracker):
    return {item.fields["title"]: item async for page in tracker.pages(None) for item in page.items}


@pytest.mark.parametrize("extra_writer_count", [0, 150])
def test_only_authors_with_write_access_trusted(harness, fake, extra_writer_count):
    fake.permissions = {f"user{number}": "WRITE" for number in range(extra_writer_count)} | fake.permissions
    for author in ("maria", "me", "reader", "triager", "stranger", "maria[bot]", None):
        fake.add_comment(fake.create_issue(API, str(author), author=author), "Do this", author)
    items = run_with_tracker(harness, list_items)
    assert {title for title, item in items.items() if item.is_trusted} == {"maria", "me"}
    assert {title for title, item in items.items() if item.remarks[0].is_trusted} == {"maria", "me"}
    assert len(fake.requests) <= 3


def test_no_author_trusted_without_collaborator_list(harness, fake):
    fake.permissions["me"] = "READ"
    fake.create_issue(API, "One")
    assert not run_with_tracker(harness, list_items)["One"].is_trusted


def test_untrusted_marker_ignored(harness, fake):
    fake.create_issue(API, "Ours", body=format_body("Text", "m1"), author="me")
    fake.create_issue(API, "Copy", body=format_body("Text", "m1"), author="stranger")

    async def find_markers(tracker):
        return await list_items(tracker), await tracker.find("m1", time.time()), await tracker.find("m2", time.time())

    items, marked, missing = run_with_tracker(harness, find_markers)
    assert (items["Copy"].marker, marked, missing) == (None, items["Ours"], None)


def test_nested_connections_fully_paginated(harness, fake):
    blockers = [fake.create_issue(WEB, f"Blocker {number}") for number in range(60)]
    issue = fake.create_issue(API, "Busy", labels=[f"l{number:03}" for number in range(70)], blocked_by=blockers)
    for number in range(260):
        fake.add_comment(issue, f"Comment {number}")
    item = run_with_tracker(harness, list_items)["Busy"]
    assert (item.fields["labels"], item.blocked_by) == (issue.labels, [issue.id for issue in blockers])
    assert [remark.text for remark in item.remarks] == [comment["body"] for comment in issue.comments]
    assert len({remark.id for remark in item.remarks}) == 260


def test_links_skipped_on_older_enterprise(harness, fake):
    fake.unsupported_fields = {"parent", "blockedBy"}
    fake.create_issue(API, "One")

    async def update_links(tracker):
        item = (await list_items(tracker))["One"]
        await tracker.link(item, item, "blocks", present=True)

    run_with_tracker(harness, update_links)
    assert not fake.write_requests


@pytest.mark.parametrize("kind", ["parent-child", "blocks"])
def test_link_is_idempotent_and_reports_refusal(harness, fake, kind):
    one, other = fake.create_issue(API, "One"), fake.create_issue(API, "Other")

    async def update_links(tracker):
        items = await list_items(tracker)
        for present in (True, True, False, False):
            await tracker.link(items["One"], items["Other"], kind, present=present)
            assert (one.parent is other if kind == "parent-child" else other in one.blocked_by) == present
        fake.delete_issue(other)
        with pytest.raises(RefusedError, match="Could not resolve"):
            await tracker.link(items["One"], items["Other"], kind, present=True)

    run_with_tracker(harness, update_links)


def test_concurrently_added_label_preserved(harness, fake):
    issue = fake.create_issue(API, "One", labels=["..", "a/b c", "kept"])

    async def update_labels(tracker):
        item = (await list_items(tracker))["One"]
        issue.labels.append("theirs")
        await tracker.update(item, {"labels": ["Kept", "new"]})

    run_with_tracker(harness, update_labels)
    assert issue.labels == ["kept", "theirs", "new"]


def test_oversized_body_rejected():
    with pytest.raises(RefusedError, match="65,536"):
        format_body("x" * 70_000, "m")


@given(st.text("ab@#1` \n<!->:%"), st.text(min_size=1), st.sampled_from(["", "Found in x.\n\nOwners: @a"]))
def test_body_and_marker_round_trip(text, marker, note):
    assert parse_body(format_body(text, marker, note).replace("\n", "\r\n"), is_trusted=True) == (text, marker)


@given(st.lists(st.sampled_from(["@bob", "&#64;bob", "`", "```", "\n", "\n\n", "    ", " ", "\\", "> ", "_", "- "])))
def test_mentions_outside_code_escaped(fragments):
    text = " ".join(fragments)
    blocks = MarkdownIt().parse(escape_mentions(text))
    assert not any(
        "@bob" in token.content for block in blocks for token in block.children or () if token.type == "text"
    )
    assert unescape_mentions(escape_mentions(text)) == text


@pytest.mark.parametrize("text", ["`@a`", "```py\n@cache\n```", "me@example.com", "https://x.example/@me", "See #12"])
def test_code_urls_and_references_not_escaped(text):
    assert escape_mentions(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Fixes #12", "Fi\u200bxes #12"),
        ("closed: acme/web#3", "clos\u200bed: acme/web#3"),
        ("resolves https://github.com/a/b/issues/1", "resolv\u200bes https://github.com/a/b/issues/1"),
    ],
)
def test_closing_keywords_escaped(text, expected):
    assert escape_mentions(text) == expected
    assert unescape_mentions(expected) == text


@pytest.mark.parametrize(
    ("close_reason", "reason"),
    [
        ("", "COMPLETED"),
        ("Fixed the duplicate rows", "COMPLETED"),
        ("Invalid input is now refused", "COMPLETED"),
        ("Won't fix: too rare", "NOT_PLANNED"),
        ("not planned", "NOT_PLANNED"),
        ("Duplicate of api-3", "DUPLICATE"),
    ],
)
def test_state_reason_inferred_from_close_reason(close_reason, reason):
    assert infer_state_reason(close_reason) == reason


@pytest.mark.parametrize(
    ("url", "graphql"),
    [
        ("GitHub.com/", "https://api.github.com/graphql"),
        ("https://api.github.com", "https://api.github.com/graphql"),
        ("https://acme.ghe.com", "https://api.acme.ghe.com/graphql"),
        ("https://git.corp.example/api/v3/", "https://git.corp.example/api/graphql"),
    ],
)
def test_site_url_normalized(url, graphql):
    assert get_api_endpoints(normalize_site_url(url)).graphql == graphql


@pytest.mark.parametrize(
    ("remote", "settings", "expected"),
    [
        ("git@github.com:Acme/api.git", "", "Acme/api"),
        ("ssh://git@ssh.github.com:443/acme/api", "owner = 'ACME'\nrepo_pattern = 'a*'", "acme/api"),
        ("https://github.com/acme/api/", "owner = 'other'", None),
        ("https://github.com.example/acme/api", "", None),
        ("https://github.com/acme/..", "", None),
        ("git@work-alias:acme/api", "repos.api = 'acme/core'", "acme/core"),
    ],
)
def test_repository_resolved_from_remote(harness, user, remote, settings, expected):
    harness.add_checkout("api")
    (user.home / "api/.git/config").write_text(f'[remote "origin"]\nurl = {remote}\n')
    user.write_config(f"[contexts.work]\nrigs.api.path = '~/api'\n[contexts.work.github]\ntoken_env = 'T'\n{settings}")
    host = user.host()
    assert find_repository(host, host.context("work").rigs[0]) == expected
    assert load_sources(user) == []  # the `issues` setting is empty


def test_unknown_rig_reported(harness):
    config = harness.configure_rigs()
    config.write_text(config.read_text().replace("['api']", "['apy']"))
    assert "`apy`, which is not a rig" in " ".join(harness.user.run("github", "sync").err.split())


def test_webhook_signature_matches_github_example(harness):
    harness.user.env["HOOK"] = "It's a Secret to Everybody"
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    headers = {"x-hub-signature-256": signature, "x-github-delivery": "d1"}
    harness.configure_rigs()
    assert load_sources(harness.user)[0].delivery_id(headers, b"Hello, World!") is None
    harness.configure_rigs(settings="webhook_secret_env = 'HOOK'")
    [source] = load_sources(harness.user)
    assert source.delivery_id(headers, b"Hello, World!") == "d1"
    assert source.delivery_id(headers, b"Hello, World?") is None
    assert source.delivery_id({"x-github-delivery": "d1"}, b"Hello, World!") is None
