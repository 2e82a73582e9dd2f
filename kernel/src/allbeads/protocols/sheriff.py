"""Phases, which are the steps of the Sheriff's cycle."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, Protocol

lazy from allbeads.host import Host


class Nursery(Protocol):
    """Runs background tasks. Unlike in a trio nursery, a failing task does not cancel the others."""

    def start_soon(self, work: Callable[..., Awaitable[object]], *arguments: Any) -> None:
        """Start `work(*arguments)`, and report its exception if it raises. Call this only from the trio thread."""


class Cycle(Protocol):
    """One pass of the phases over all contexts.

    The methods are thread-safe. A call made after the cycle has ended applies to the next cycle.
    """

    @property
    def host(self) -> Host:
        """The host of this cycle."""

    @property
    def dry_run(self) -> bool:
        """Whether phases must report their changes without making them."""

    @property
    def polls(self) -> bool:
        """Whether phases may contact remote services. False in an extra cycle after a local change or `again`."""

    @property
    def goes_on(self) -> bool:
        """Whether this is the daemon, in which a background task may run indefinitely."""

    @property
    def memory(self) -> dict[str, Any]:
        """In-memory state that all cycles of the process share. Use the phase's name as the key."""

    @property
    def nursery(self) -> Nursery:
        """Runs tasks that the cycle does not wait for. Stopping the daemon cancels them; `ab sheriff once` waits."""

    def again(self) -> None:
        """Request an extra cycle as soon as possible."""

    def changed(self, context: str, rig: str, action: str, detail: str = "") -> None:
        """Report a change that the phase made, or would make in a dry run."""

    def failed(self, context: str, rig: str, message: str, hint: str = "") -> None:
        """Report a problem. `ab sheriff status` shows it until a cycle completes without it."""

    def tell(self, context: str, key: str, subject: str, body: str) -> None:
        """Send mail to the user, at most once for each `key`."""


class Phase(NamedTuple):
    """One step of the cycle."""

    name: str
    order: int
    """Phases run in ascending order: poll has 10, diff 20, sync 30, publish 80 and mail 90."""
    run: Callable[[Cycle], Awaitable[None]]
    """Runs under trio. If it raises, the error is reported and the remaining phases still run."""
