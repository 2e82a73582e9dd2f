"""The conformance suite for mail backends."""

import random
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice

from allbeads.protocols.mail import Changes, Entries, MailStore

type StoreOpener = Callable[[str], MailStore]
_MAX_KEY = "\U0010ffff"
_TIMEOUT = 60


def _write_changes(store: MailStore, changes: Changes) -> None:
    store.write(lambda entries: (None, changes))


def _read_value(store: MailStore, key: str) -> str | None:
    return store.read(lambda entries: entries.get(key))


def _scan_range(
    store: MailStore, after: str = "", before: str = _MAX_KEY, backwards: bool = False, containing: Sequence[str] = ()
) -> list[tuple[str, str]]:
    return store.read(lambda entries: list(entries.scan(after, before, backwards=backwards, containing=containing)))


def _increment_counter(entries: Entries) -> tuple[int, Changes]:
    number = int(entries.get("count") or 0) + 1
    return number, {"count": str(number), f"seen/{number:06d}": "yes"}


class MailStoreConformance:
    """Requires the fixture `open_store`, which takes a context's name and returns a new connection to its store.

    Each store must be empty at the start of a test.
    """

    def test_text_round_trips(self, open_store: StoreOpener) -> None:
        texts = ["", " ", "0", "1e3", "nil", "a\r\nb", "a\0b", "é😀", "*1\r\n$4\r\nPING\r\n", "x" * 1_000_000]
        changes = {f"text/{number}{text[:20]}": text for number, text in enumerate(texts)}
        _write_changes(open_store("work"), changes)
        other = open_store("work")
        assert {key: _read_value(other, key) for key in changes} == dict(_scan_range(other)) == changes

    def test_random_writes_match_sorted_dict(self, open_store: StoreOpener) -> None:
        store, rng = open_store("work"), random.Random(7)
        model: dict[str, str] = {}

        def generate_key() -> str:
            return "".join(rng.choices("aB/([-+é\uffff😀", k=rng.randint(1, 3)))

        def get_all(keys: list[str], entries: Entries) -> list[str | None]:
            return [entries.get(key) for key in keys]

        for step in range(25):
            changes = {generate_key(): rng.choice([None, str(step), str(step)]) for _ in range(40)}
            _write_changes(store, changes)
            model = {name: value for name, value in {**model, **changes}.items() if value is not None}
            after, before, keys = generate_key(), generate_key(), [generate_key() for _ in range(20)]
            between = sorted(row for row in model.items() if after < row[0] < before)
            assert _scan_range(store, after, before) == between
            assert _scan_range(store, after, before, backwards=True) == between[::-1]
            assert store.read(partial(get_all, keys)) == [model.get(key) for key in keys]
        assert _scan_range(store) == sorted(model.items())

    def test_long_scan_is_complete_and_interruptible(self, open_store: StoreOpener) -> None:
        store = open_store("work")
        rows = [(f"row/{number:05d}", ("plain" if number % 999 else "A NEEDLE 100%.") * 40) for number in range(3000)]
        _write_changes(store, dict(rows))
        assert _scan_range(store) == rows == _scan_range(store, backwards=True)[::-1]
        assert store.read(lambda entries: list(islice(entries.scan("", _MAX_KEY), 3))) == rows[:3]
        matches = _scan_range(store, containing=["needle", "100%."])
        assert [row for row in matches if "NEEDLE" in row[1]] == rows[::999]

    def test_store_usable_after_failed_transaction(self, open_store: StoreOpener) -> None:
        store = open_store("work")

        def raise_error(entries: Entries) -> tuple[None, Changes]:
            raise LookupError(entries.get("count"))

        with suppress(LookupError):
            store.write(raise_error)
            raise AssertionError("The error was swallowed.")
        assert open_store("work").write(_increment_counter) == 1

    def test_contexts_are_isolated(self, open_store: StoreOpener) -> None:
        names = ["work", "work.values", "wor", "personal"]
        for name in names:
            _write_changes(open_store(name), {"whose": name, name: "mine"})
        for name in names:
            assert dict(_scan_range(open_store(name))) == {"whose": name, name: "mine"}
        assert _read_value(open_store("Work"), "whose") == "work"

    def test_now_is_constant_unix_time(self, open_store: StoreOpener) -> None:
        first, _, last = open_store("work").read(lambda entries: (entries.now, entries.get("a"), entries.now))
        assert first == last
        assert abs(first - time.time()) < 24 * 3600

    def test_concurrent_writes_are_atomic(self, open_store: StoreOpener) -> None:
        shared = open_store("work")
        stores = [shared, shared, *(open_store("work") for _ in range(6))]

        def is_consistent(entries: Entries) -> bool:
            return int(entries.get("count") or 0) == len(list(entries.scan("seen/", "seen0")))

        def write_and_read(store: MailStore) -> list[tuple[int, bool]]:
            return [(store.write(_increment_counter), store.read(is_consistent)) for _ in range(12)]

        with ThreadPoolExecutor(len(stores)) as threads:
            outcomes = [outcome for batch in threads.map(write_and_read, stores) for outcome in batch]
        assert sorted(outcomes) == [(number + 1, True) for number in range(12 * len(stores))]

    def test_range_scans_are_serializable(self, open_store: StoreOpener) -> None:
        barrier = threading.Barrier(4)

        def claim_range(name: str, entries: Entries) -> tuple[bool, Changes]:
            is_free = not list(entries.scan("claim/", "claim0"))
            time.sleep(0.01)  # widens the race window
            return is_free, {f"claim/{name}": name} if is_free else {}

        def race_for_claim(name: str) -> bool:
            store = open_store("work")
            barrier.wait(_TIMEOUT)
            return store.write(partial(claim_range, name))

        with ThreadPoolExecutor(4) as threads:
            assert sum(threads.map(race_for_claim, "abcd")) == 1
