"""Mail backends: ordered, transactional key-value stores on which the Postmaster implements mail and locks."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from allbeads.errors import AbError
from allbeads.model import Context
lazy from allbeads.protocols.setup import Finding

type Changes = Mapping[str, str | None]
"""New values by key. None deletes the key."""

type Timestamp = float
"""Seconds since the epoch by the store's clock, or 0 for unset. `ab mail move` converts fields of this type."""


class MailUnavailableError(AbError):
    """The store is unreachable. The operation fails instead of falling back to local state."""

    code = "mail-unavailable"


class Entries(Protocol):
    """A read-only view of the store within one transaction."""

    @property
    def now(self) -> float:
        """The Unix time of the transaction, from the clock that all clients of the store share."""

    def get(self, key: str) -> str | None:
        """Return the value of `key`, or None if it does not exist."""

    def scan(
        self, after: str, before: str, *, backwards: bool = False, containing: Sequence[str] = ()
    ) -> Iterator[tuple[str, str]]:
        """Lazily yield the keys and values strictly between the keys `after` and `before`, in key order.

        `containing` is an optimization hint: a backend may skip a value that lacks any of these strings. They are
        lowercase ASCII, and must be matched case-insensitively.
        """


class MailStore(Protocol):
    """A thread-safe connection to one context's store."""

    def read[Result](self, work: Callable[[Entries], Result]) -> Result:
        """Call `work` with a consistent view of the store, and return its result."""

    def write[Result](self, work: Callable[[Entries], tuple[Result, Changes]]) -> Result:
        """Call `work` in a serializable transaction, and apply the changes that it returns.

        This returns the result of `work` once the changes are durable. After a conflict, `work` may be called again.
        """

    def close(self) -> None:
        """Release the connection."""


class MailBackend(NamedTuple):
    """An implementation of `MailStore`."""

    name: str
    """The scheme of `[contexts.NAME.mail] url` that selects the backend, and the name of its entry point."""
    open: Callable[[Context], MailStore]
    """Connects to a context's store."""
    is_shared: bool = False
    """Whether other machines can use the same store over a network."""
    examine: Callable[[Context], Iterable[Finding]] = lambda context: ()
    """Checks that acknowledged writes are durable. `ab doctor` shows the findings, and an error stops `ab mail move`.
    """


class Joining(Protocol):
    """A merge of a source store into a destination store, with values decoded from JSON.

    An entry that no carrier takes is offered unchanged.
    """

    there: dict[str, Any]
    """The entries of the destination."""
    changes: dict[str, Any]
    """The entries that will be written to the destination."""
    message_ids: dict[int, int]
    """Maps each message's id in the source to its id in the destination."""

    def take(self, prefix: str) -> Iterator[tuple[str, Any]]:
        """Remove and yield the source's entries whose keys start with `prefix`."""

    def offer(self, key: str, value: Any) -> None:
        """Add an entry to `changes`. If the destination already has `key`, keep its value and notify the user."""

    def next_number(self, counter: str) -> int:
        """Increment the destination's counter named `counter`, and return the new value."""


class MailCarrier(NamedTuple):
    """Migrates a plugin's entries during `ab mail move`."""

    name: str
    carry: Callable[[Joining], None]
    """Takes the plugin's entries, rewrites the ids in them, and offers them."""
    entry_types: Mapping[str, object] = frozendict()
    """The type of the plugin's values, by key prefix. Before `carry` runs, each field that a type declares as
    `Timestamp` is converted to the destination's clock. No other number is changed."""
