"""The conformance suite for Sheriff phases."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import trio

from allbeads.host import Host
from allbeads.protocols.sheriff import Phase
from allbeads.testing.conformance.setup import read_user_files
from allbeads.testing.user import User


@dataclass
class RecordingCycle:
    """A `Cycle` that records what a phase reports."""

    host: Host
    nursery: Any
    dry_run: bool
    polls: bool = True
    goes_on: bool = False
    memory: dict[str, Any] = field(default_factory=dict)
    changes: list[tuple[str, str, str, str]] = field(default_factory=list)
    problems: list[tuple[str, str, str, str]] = field(default_factory=list)
    told: dict[tuple[str, str], tuple[str, str]] = field(default_factory=dict)
    """The subject and body of each message, by context and key."""
    rerun_requested: bool = False

    def again(self) -> None:
        """Set `rerun_requested`."""
        self.rerun_requested = True

    def changed(self, context: str, rig: str, action: str, detail: str = "") -> None:
        """Append to `changes`."""
        self.changes.append((context, rig, action, detail))

    def failed(self, context: str, rig: str, message: str, hint: str = "") -> None:
        """Append to `problems`."""
        self.problems.append((context, rig, message, hint))

    def tell(self, context: str, key: str, subject: str, body: str) -> None:
        """Add a message to `told`, unless its key is present."""
        self.told.setdefault((context, key), (subject, body))


def run_phase(host: Host, phase: Phase, *, dry_run: bool = False) -> RecordingCycle:
    """Run `phase` once, wait for its background tasks, and return the recorded cycle."""

    async def run_cycle(run: Callable[[RecordingCycle], Awaitable[None]]) -> RecordingCycle:
        with trio.fail_after(120):
            async with trio.open_nursery() as nursery:
                cycle = RecordingCycle(host, nursery, dry_run)
                await run(cycle)
        return cycle

    return trio.run(run_cycle, phase.run)


class PhaseConformance:
    """Requires the fixture `phase`. Set up `user` so that the phase has work to do."""

    def test_phase_has_integer_order(self, phase: Phase) -> None:
        assert isinstance(phase, Phase)
        assert isinstance(phase.order, int)

    def test_dry_run_is_read_only(self, user: User, phase: Phase) -> None:
        before = read_user_files(user)
        run_phase(user.host(), phase, dry_run=True)
        assert read_user_files(user) == before

    def test_phase_is_idempotent(self, user: User, phase: Phase) -> None:
        assert run_phase(user.host(), phase).problems == []
        after_first_run = read_user_files(user)
        assert run_phase(user.host(), phase).changes == []
        assert read_user_files(user) == after_first_run
