"""The conformance suite for mail carriers."""

from collections import Counter
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from allbeads.protocols.mail import MailCarrier


class _InMemoryJoining:
    def __init__(self, source: Mapping[str, Any], there: Mapping[str, Any]) -> None:
        self.source = deepcopy(dict(source))
        self.there = deepcopy(dict(there))
        self.changes: dict[str, Any] = {}
        self.message_ids = {number: number + 100 for number in range(100)}
        self._counters: Counter[str] = Counter()

    def take(self, prefix: str) -> Iterator[tuple[str, Any]]:
        return iter([(key, self.source.pop(key)) for key in sorted(self.source) if key.startswith(prefix)])

    def offer(self, key: str, value: Any) -> None:
        if key not in self.there:
            self.changes[key] = value

    def next_number(self, counter: str) -> int:
        self._counters[counter] += 1
        return self._counters[counter]


class MailCarrierConformance:
    """Requires the fixtures `carrier` and `entries`: sample JSON values by key, with message ids below 100."""

    def test_taken_entries_reach_destination(self, carrier: MailCarrier, entries: Mapping[str, Any]) -> None:
        joining = _InMemoryJoining(entries, {})
        carrier.carry(joining)
        assert len(joining.changes) >= len(entries) - len(joining.source) > 0

    def test_foreign_entries_untouched(self, carrier: MailCarrier, entries: Mapping[str, Any]) -> None:
        joining = _InMemoryJoining({**entries, "others/here": 1}, {"others/there": 2})
        carrier.carry(joining)
        assert "others/here" in joining.source
        assert not [key for key in joining.changes if key.startswith("others/")]
