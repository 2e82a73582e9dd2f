"""Tests of the filter language."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from allbeads_views.board.filters import ParsedFilter, parse_filter

LOCATIONS = ["work", "Personal", "api", "work/api"]
BEAD_FIELDS = {"context": "work", "rig": "API", "agents": ["Claude-2", None], "priority": 1, "tags": ["Bug", "auth"]}


def test_prefix_selects_term_kind():
    query = parse_filter("@Work @claude #P1 #bug /Auth token", LOCATIONS)
    assert query == ParsedFilter(("work",), ("claude",), (1,), ("bug",), ("auth", "token"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@work #p1 /straße", True),
        ("@personal", False),
        ("@personal @api", True),
        ("@work/api @claude", True),
        ("@work @codex", False),
        ("@codex @claude", True),
        ("#p0 #p1", True),
        ("#p0", False),
        ("#bug #auth", True),
        ("#bug #ui", False),
        ("#bu", False),
        ("/STRASSE cafe\u0301", True),
        ("/strasse tea", False),
        ("@ # /", True),
    ],
)
def test_terms_combine(text, expected):
    assert parse_filter(text, LOCATIONS).matches_fields(**BEAD_FIELDS, text="Straße café") is expected


@given(st.text())
def test_any_text_parses_and_surrounding_whitespace_is_ignored(text):
    assert parse_filter(f" {text}\t", LOCATIONS) == parse_filter(text, LOCATIONS)
