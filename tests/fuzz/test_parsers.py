"""Every parser returns or raises a user-facing error. Set AB_FUZZ_EXAMPLES=2000 for a longer, randomized run."""

import os
import re
from argparse import ArgumentTypeError
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from allbeads.errors import AbError
from allbeads_providers import kinds
from tests.fuzz.parsers import FUZZ_TARGETS, check_adf_conversion, feed_transcripts

_EXAMPLE_COUNT = os.environ.get("AB_FUZZ_EXAMPLES")
fuzz_settings = settings(max_examples=int(_EXAMPLE_COUNT or 30), derandomize=not _EXAMPLE_COUNT)
UNUSUAL_CHARACTERS = ["\0", "\r", "\ufeff", "\u00a0", "\u2028", "\u0130", "\u00b2", "\u0663", "\u201c", "\x85"]
SCALARS = st.sampled_from([None, True, 0, -1, 1.5, 10**400, float("inf"), float("nan"), "", "x", "\ud800", [], {}])


def parse_or_reject(user, name, text):
    with suppress(AbError, ArgumentTypeError):
        FUZZ_TARGETS[name].parse(user, FUZZ_TARGETS[name].template % text)


def build_json_strategy(keys, strings):
    def extend(children):
        return st.lists(children, max_size=2) | st.dictionaries(st.sampled_from(keys), children, max_size=4)

    return st.recursive(SCALARS | st.sampled_from(strings), extend, max_leaves=8)


@pytest.mark.parametrize("name", FUZZ_TARGETS)
@fuzz_settings
@given(data=st.data())
def test_arbitrary_text_parsed_or_rejected(user, name, data):
    parse_or_reject(
        user,
        name,
        "".join(
            data.draw(st.lists(st.sampled_from([*FUZZ_TARGETS[name].fragments * 3, *UNUSUAL_CHARACTERS]), max_size=12))
        ),
    )


@pytest.mark.parametrize(
    ("name", "fragment", "repeat_count"),
    [
        *(("patch", "\n", 500_000), ("agent prose", "#", 200), ("agent prose", " ", 500_000)),
        *(("guarded call", fragment, 300_000) for fragment in ("\n", ";", "(", "[")),
        ("patch", "*** Add File: \0", 1),
        ("role paths", '"\\ud800"', 1),
        *((name, '"\\U99999999"', 1) for name in ("boss config", "store config", "role paths")),
        *((name, text, 1) for name in ("boss config", "store config") for text in ("2024-13-45", "!!bool x")),
        ("config", "a = " + "1" * 5000, 1),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_crash_and_hang_regressions(user, name, fragment, repeat_count):
    parse_or_reject(user, name, fragment * repeat_count)


_NODE_TYPES = [
    "paragraph",
    "text",
    "heading",
    "table",
    "tableRow",
    "bulletList",
    "listItem",
    "mention",
    "date",
    "codeBlock",
]
_VALUES = build_json_strategy(["type", "text", "level", "timestamp", "id", "href", "attrs"], [*_NODE_TYPES, "link"])


def _build_node_strategy(content):
    parts = {"content": st.lists(content, max_size=2) | SCALARS, "attrs": _VALUES, "text": _VALUES, "marks": _VALUES}
    return st.fixed_dictionaries({"type": st.sampled_from(_NODE_TYPES)}, optional=parts)


@fuzz_settings
@given(node=st.recursive(SCALARS, _build_node_strategy, max_leaves=4))
def test_arbitrary_adf_converts_to_text(user, node):
    check_adf_conversion(user, {"type": "doc", "version": 1, "content": [node]})


def _build_events(number, text):
    usage = dict.fromkeys(("input_tokens", "output_tokens", "cached_input_tokens", "input", "output"), number)
    return [
        {"type": "stream_event", "event": {"type": "message_delta", "usage": usage}},
        {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": number}},
        {"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}},
        {"type": "result", "is_error": number, "result": text, "usage": usage},
        {"type": "item.completed", "item": {"type": "agent_message", "text": text}},
        {"type": "turn.completed", "usage": usage},
        {"type": "text", "part": {"text": text}},
        {"type": "step_finish", "part": {"tokens": usage, "cost": number, "reason": text}},
    ]


_SOURCE = "".join(
    path.read_text() for path in sorted(path for root in kinds.__path__ for path in Path(root).glob("*.py"))
)
_SOURCE_STRINGS = sorted(set(re.findall(r'"([a-z][\w.]+)"', _SOURCE)))


@fuzz_settings
@given(
    events=st.builds(_build_events, SCALARS, SCALARS),
    extra_events=st.lists(build_json_strategy(_SOURCE_STRINGS, _SOURCE_STRINGS), max_size=3),
)
def test_arbitrary_events_do_not_crash_transcript(user, events, extra_events):
    feed_transcripts(user, [*events, *extra_events])
