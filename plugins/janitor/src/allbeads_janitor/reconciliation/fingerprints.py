"""Fingerprints of findings. They are stored in comments on the Analysis bead, so that every clone shares them."""

import heapq
import json
import re
from collections.abc import Iterable
from hashlib import blake2b
from typing import NamedTuple

from allbeads.errors import StoreError
from allbeads.records import CommentRecord

_FORMAT_VERSION = 1
_MAX_FINGERPRINTS = 1000
_HEX_DIGITS = 8
_STATE_COMMENT = re.compile(r"<!-- janitor (\d{1,9}) (\{.*\}) -->\s*\Z")
_STORED_FIELDS = frozendict(bead="bead_id", wrote="report_digest", total="total", checksum="checksum", lowest="sample")
"""The field of `TopicState` for each JSON key in a comment."""


class TopicState(NamedTuple):
    """A summary of one topic's findings at the time of a run."""

    bead_id: str = ""
    report_digest: str = ""
    """The digest of the report that the Janitor last wrote to the bead's description."""
    total: int = 0
    checksum: int = 0
    sample: str = ""
    """The lowest fingerprints in hexadecimal, sorted and concatenated."""

    def has_same_findings(self, other: TopicState) -> bool:
        """Return whether both states have the same count and checksum."""
        return (self.total, self.checksum) == (other.total, other.checksum)

    def has_new_findings(self, previous: TopicState) -> bool:
        """Return whether this state certainly has a finding that `previous` lacks."""
        if self.total > previous.total:
            return True
        previous_sample = previous._split_sample()
        added = self._split_sample() - previous_sample
        if previous.total <= len(previous_sample):
            return bool(added)
        # A truncated sample says nothing about fingerprints above its maximum.
        upper_bound = max(previous_sample, default="")
        return any(fingerprint <= upper_bound for fingerprint in added)

    def _split_sample(self) -> set[str]:
        return {self.sample[start : start + _HEX_DIGITS] for start in range(0, len(self.sample), _HEX_DIGITS)}


class Fingerprints:
    """Accumulates one topic's fingerprints. Above the limit it retains the lowest, which is a deterministic sample."""

    def __init__(self) -> None:
        self.count = 0
        self._sum = 0
        self._max_heap: list[int] = []

    def add(self, identity: str) -> None:
        """Add the finding that `identity` uniquely describes."""
        fingerprint = int(compute_digest(identity), 16)
        self.count += 1
        self._sum += fingerprint
        if self.count <= _MAX_FINGERPRINTS:
            heapq.heappush_max(self._max_heap, fingerprint)
        else:
            heapq.heappushpop_max(self._max_heap, fingerprint)

    def build_state(self) -> TopicState:
        """Return the state of the findings so far, without a bead id or report digest."""
        sample = "".join(f"{fingerprint:0{_HEX_DIGITS}x}" for fingerprint in sorted(self._max_heap))
        return TopicState(total=self.count, checksum=self._sum % 16**_HEX_DIGITS, sample=sample)


def compute_digest(text: str) -> str:
    """Return a short hexadecimal hash of `text`."""
    return blake2b(text.encode(errors="replace"), digest_size=_HEX_DIGITS // 2).hexdigest()


def format_state_comment(key: str, state: TopicState) -> str:
    """Return the comment that records `state` for the topic `key`."""
    data = json.dumps({"topic": key, **dict(zip(_STORED_FIELDS, state, strict=True))}, separators=(",", ":"))
    return f"{state.bead_id}: {state.total:,} found.\n<!-- janitor {_FORMAT_VERSION} {data} -->"


def parse_state_comments(comments: Iterable[CommentRecord]) -> dict[str, TopicState]:
    """Return the last recorded state of each topic, ignoring malformed comments."""
    states = {}
    for comment in comments:
        if not (match := _STATE_COMMENT.search(str(comment.get("text", "")))):
            continue
        if int(match[1]) > _FORMAT_VERSION:
            raise StoreError("A newer Janitor has written to this store.", "Upgrade AllBeads.")
        try:
            data = json.loads(match[2])
            key = str(data.pop("topic"))
            state = TopicState(**{_STORED_FIELDS[name]: value for name, value in data.items()})
        except ValueError, KeyError, TypeError, RecursionError:
            continue
        if all(type(value) is type(default) for value, default in zip(state, TopicState(), strict=True)):
            states[key] = state
    return states
