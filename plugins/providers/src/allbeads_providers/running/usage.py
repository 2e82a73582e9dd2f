"""Arithmetic on token counts and costs, and the stored running totals of each conversation."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.protocols.agents import Usage
from allbeads.state import Document, JsonFormat

type DeltaCounter = Callable[[str, Sequence[int]], list[int]]
"""Takes a conversation's id and its running totals, and returns the part of each that has not been counted yet."""

_TOTALS_FORMAT = JsonFormat(1)
_MAX_TOKEN_COUNT = 10**15


def add_usage(left: Usage, right: Usage, *, sign: int = 1) -> Usage:
    """Return `left + sign * right` for each field, at least 0. A field stays None only if it is None in both."""
    return Usage._make(
        None if first is None and second is None else max(0, (first or 0) + sign * (second or 0))
        for first, second in zip(left, right, strict=True)
    )


def get_token_counts(usage: object, *keys: str) -> list[int]:
    """Return the counts under `keys` in an untrusted JSON value, with 0 for each that is missing or invalid."""
    counts = (usage.get(key) if isinstance(usage, dict) else None for key in keys)
    return [count if type(count) is int and 0 <= count < _MAX_TOKEN_COUNT else 0 for count in counts]


def update_conversation_totals(host: Host, conversation: str, totals: Sequence[int]) -> list[int]:
    """Store the highest value so far of each total, and return how much each has increased.

    Some programs count from the start of a conversation. A resumed turn must not be charged for the earlier ones.
    """

    def compute_deltas(document: Document) -> tuple[list[int], list[int]]:
        pairs = list(zip(totals, document["totals"], strict=True))
        return [max(0, current - stored) for current, stored in pairs], [max(pair) for pair in pairs]

    path = os.path.join(host.paths.state, "usage", f"{conversation}.json")
    deltas = highest_totals = list(totals)
    with suppress(OSError, AbError):
        if result := _TOTALS_FORMAT.read(path, compute_deltas):
            deltas, highest_totals = result
    if any(deltas):
        with suppress(OSError):
            _TOTALS_FORMAT.write(path, {"totals": highest_totals}, durable=False)
    return deltas
