"""Tests of the board model and the change watcher."""

import random
from types import SimpleNamespace

import pytest

from allbeads.testing import bead
from allbeads_views.board import change_watcher
from allbeads_views.board.cards import load_board
from allbeads_views.board.change_watcher import ALL_CHANGE_KINDS, BEADS, MAIL, ChangeWatcher
from allbeads_views.board.filters import parse_filter
from allbeads_views.viewer.queries import QueryHandler


def format_date(day):
    return f"2026-03-{day:02}T00:00:00Z"


def load_columns(user, filter_text=""):
    return [column["cards"] for column in QueryHandler().get_board(user.host(), filter=filter_text)["columns"]]


def list_card_ids(user, filter_text=""):
    return [[card["id"] for card in cards] for cards in load_columns(user, filter_text)]


def test_cards_sorted_by_priority_and_closed_cards_by_recency(user):
    user.add_rig(
        "api",
        *(
            bead("a-1"),
            bead("a-2", priority=0),
            bead("a-3", created_at=format_date(2)),
            bead("a-4", status="deferred", priority=4),
        ),
        *(bead("a-5", "a-1", status="in_progress"), bead("a-6", status="review", priority=3)),
        *(bead("a-7", "a-1"), bead("a-8", status="blocked", priority=3)),
        bead("a-9", status="closed", priority=0, updated_at=format_date(1)),
    )
    user.add_rig(
        "web", bead("w-1", "external:api:a-2", priority=1), bead("w-2", status="closed", updated_at=format_date(5))
    )
    assert list_card_ids(user) == [["a-2", "a-3", "a-1", "a-4"], ["a-5", "a-6"], ["w-1", "a-7", "a-8"], ["w-2", "a-9"]]
    blocked = load_columns(user)[2]
    assert [card["blocked_by"] for card in blocked] == [["bead://api/a-2"], ["a-1"], []]


def test_reload_reuses_unchanged_rig_indexes(user):
    user.add_rig("api", bead("a-1"))
    user.add_rig("web", bead("w-1", "external:api:a-1"))
    user.add_rig("docs", bead("d-1"))
    before = load_board(user.host())
    user.json("close", "a-1")
    after = load_board(user.host(), before)
    assert [rig_index.rig.name for rig_index in after.rig_indexes if rig_index in before.rig_indexes] == ["docs"]
    assert [column.count for column in after.filter_columns()] == [2, 0, 0, 1]
    assert (
        before.get_card(before.filter_columns()[0].get_range(0, 1)[0])["id"] == "a-1"
    )  # although its snapshot was replaced


def test_filters_and_ranges_match_brute_force(user):
    rng, all_beads = random.Random(9), []
    vocabulary = ["auth", "author", "Été", "認証", "token", "x"]
    for rig, context in (("api", "work"), ("web", "work"), ("blog", "personal")):
        beads = [
            bead(
                f"{rig}-{number}",
                title=" ".join(rng.sample(vocabulary, 1)),
                status=rng.choice(["open", "in_progress", "closed"]),
                priority=rng.randrange(3),
                created_at=format_date(rng.randrange(1, 4)),
                labels=rng.sample(["UI", "ui-kit", "Ärger"], rng.randrange(3)),
                assignee=rng.choice(["", "Claude-1", "codex"]),
            )
            for number in range(120)
        ]
        user.add_rig(rig, *beads, context=context)
        all_beads += [record | {"rig": rig, "context": context} for record in beads]
    board = load_board(user.host())
    board.load_headings(user.host())
    terms = [
        "@work",
        "@blog",
        "@claude",
        "@codex",
        "#p0",
        "#p1",
        "#ui",
        "#ärger",
        "#task",
        "#closed",
        "b-1",
        *vocabulary,
    ]
    for _ in range(25):
        text = " ".join(rng.sample(terms, rng.randrange(4)))
        for length in range(max(0, len(text) - 5), len(text) + 1):
            columns = board.filter_columns(query := parse_filter(text[:length], board.locations))
        expected_ids = {
            record["id"]
            for record in all_beads
            if query.matches_fields(
                **{field: record[field] for field in ("context", "rig", "priority")},
                agents=[record["assignee"]],
                tags=[*record["labels"], record["status"], record["issue_type"]],
                text=" ".join([record["id"], record["title"], *record["labels"]]),
            )
        }
        assert sorted(ref.id for column in columns for ref in column.get_range(0, 999)) == sorted(expected_ids), text
        for column in columns:
            all_refs, start = column.get_range(0, 999), rng.randrange(column.count + 1)
            assert column.get_range(start, start + 7) == all_refs[start : start + 7]
            assert [column.find_position(ref.rig_index.rig, ref.id) for ref in all_refs[:9]] == list(
                range(len(all_refs[:9]))
            )


def test_search_matches_descriptions(user):
    user.add_rig("api", bead("a-1", description="Rotate the\nsigning key"), bead("a-2", title="Key ring"), bead("a-3"))
    assert list_card_ids(user, "/key")[0] == ["a-1", "a-2"]
    assert list_card_ids(user, "/key rotate")[0] == ["a-1"]


def test_card_shows_locks_of_in_progress_assignee(user):
    user.add_rig("api", bead("a-1", status="in_progress", assignee="Smith"), bead("a-2", assignee="smith"))
    user.json("lock", "acquire", "src/auth.rs", "--as", "smith@api")
    assert [card["locks"] for cards in load_columns(user) for card in cards] == [[], ["src/auth.rs"]]


def test_confined_board_hides_other_contexts(user):
    user.add_rig("api", bead("a-1"))
    user.add_rig("blog", bead("b-1"), context="personal")
    user.json("dep", "add", "a-1", "b-1")
    user.env["AB_CONTEXT"] = "work"
    board = load_board(user.host())
    [card] = [card for cards in load_columns(user) for card in cards]
    assert (card["id"], card["blocked_by"]) == ("a-1", ["(another context)"])
    assert board.locations == {"work", "api", "work/api"}


@pytest.mark.parametrize(
    ("command", "kinds"),
    [
        (["close", "a-1"], {BEADS}),
        (["lock", "acquire", "a.txt", "--as", "smith@api"], {MAIL}),
        (["rig", "remove", "api"], set(ALL_CHANGE_KINDS)),
    ],
)
def test_watcher_reports_change_once(user, monkeypatch, command, kinds):
    # Without the throttle, the second call polls every source again.
    monkeypatch.setattr(change_watcher, "ThrottledPoller", lambda poll: SimpleNamespace(poll_if_due=poll))
    user.add_rig("api", bead("a-1"))
    with ChangeWatcher(user.host()) as watcher:
        user.json(*command)
        assert watcher.poll_changes() == kinds
        assert watcher.poll_changes() == set()


def test_ready_and_blocked_tags_match_commands(user):
    later = bead("a-4", defer_until="2999-01-01T00:00:00Z")
    user.add_rig("api", bead("a-1"), bead("a-2", "a-1"), bead("a-3", "a-1", status="in_progress"), later)
    assert list_card_ids(user, "#ready") == [["a-1"], [], [], []]
    assert list_card_ids(user, "#blocked") == [[], ["a-3"], ["a-2"], []]


def test_viewer_cards_report_readiness(user):
    user.add_rig("api", bead("a-1"), bead("a-2", defer_until="2999-01-01T00:00:00Z"), bead("a-3", "a-1"))
    readiness = {card["id"]: card["is_ready"] for cards in load_columns(user) for card in cards}
    assert readiness == {"a-1": True, "a-2": False, "a-3": False}
