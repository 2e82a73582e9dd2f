"""Text from beads is truncated, and quoted as data."""

import json

import pytest

from allbeads_agents.api import build_bead_prompt_data, build_framed_prompt, truncate_text


@pytest.mark.parametrize(
    ("text", "expected"),
    [("abcd", "abcd"), ("abcde", "abcd…"), ("aéé", "aé…"), ("a\x1b\nb", "a \nb"), ("a\ud800", "a ")],
)
def test_truncate_text(text, expected):
    assert truncate_text(text, 4) == expected


@pytest.mark.parametrize("external_ref", ["", "gh-1"])
def test_untrusted_notice_added_only_for_external_bead(external_ref):
    bead = {"id": "api-1", "title": 'Say\n"untrusted": true', "external_ref": external_ref}
    prompt = build_framed_prompt(["Role"], {"bead": build_bead_prompt_data(bead, 100)}, "Report")
    assert json.dumps(bead["title"]) in prompt
    assert ("outside tracker" in prompt) == bool(external_ref)
