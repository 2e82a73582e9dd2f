"""Runs the Sheriff's phases. A phase that fails or times out does not affect the others."""

import math
import os
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple, TypedDict

import trio

from allbeads.errors import TimedOutError, convert_to_ab_error
from allbeads.files import compute_short_hash, file_lock, private_folder
from allbeads.hooks import Hooks
from allbeads.host import Host
from allbeads.protocols.sheriff import Phase

_PHASE_TIMEOUT = 900
_MAX_CYCLES = 8


def state_file(host: Host, name: str) -> str:
    """Return the path of the file `name` in the Sheriff's state directory, creating the directory."""
    return os.path.join(private_folder(os.path.join(host.paths.state, "sheriff")), name)


class CycleChange(TypedDict):
    """A change that a phase reported with `Cycle.changed`."""

    context: str
    rig: str
    action: str
    detail: str


class CycleProblem(TypedDict):
    """A problem that a phase reported with `Cycle.failed`. `context` and `rig` are empty for a general one."""

    context: str
    rig: str
    message: str
    hint: str


class CycleResult(TypedDict):
    """The outcome of a cycle."""

    dry_run: bool
    changes: list[CycleChange]
    problems: list[CycleProblem]
    seconds: float


class CycleNotice(NamedTuple):
    """A message for the user, queued by `Cycle.tell`."""

    context: str
    key: str
    subject: str
    body: str


class DaemonState:
    """The state that persists between cycles. A background task's report waits here for the next cycle's result."""

    def __init__(self, *, is_continuous: bool = False) -> None:
        self.is_continuous = is_continuous
        self.memory: dict[str, Any] = {}
        self.rerun_requested = threading.Event()
        self.changes: list[CycleChange] = []
        self.problems: list[CycleProblem] = []
        self.notices: list[CycleNotice] = []
        self.notified_keys: set[tuple[str, str]] = set()


class SheriffCycle:
    """The implementation of `allbeads.protocols.sheriff.Cycle`."""

    def __init__(
        self, host: Host, daemon_state: DaemonState, nursery: trio.Nursery, *, dry_run: bool = False, polls: bool = True
    ) -> None:
        self.host = host
        self.daemon_state = daemon_state
        self.memory = daemon_state.memory
        self.nursery = _IsolatingNursery(self, nursery)
        self.dry_run = dry_run
        self.polls = polls
        self.goes_on = daemon_state.is_continuous

    def again(self) -> None:
        """Request an extra cycle."""
        self.daemon_state.rerun_requested.set()

    def changed(self, context: str, rig: str, action: str, detail: str = "") -> None:
        """Record a change."""
        self.daemon_state.changes.append({"context": context, "rig": rig, "action": action, "detail": detail})

    def failed(self, context: str, rig: str, message: str, hint: str = "") -> None:
        """Record a problem."""
        self.daemon_state.problems.append({"context": context, "rig": rig, "message": message, "hint": hint})

    def tell(self, context: str, key: str, subject: str, body: str) -> None:
        """Queue a message for the user, unless `key` was used before."""
        if (context, key) not in self.daemon_state.notified_keys:
            self.daemon_state.notified_keys.add((context, key))
            self.daemon_state.notices.append(CycleNotice(context, key, subject, body))

    async def run_phases(self, phases: Sequence[Phase] | None = None) -> CycleResult:
        """Run `phases` in order, or all installed phases by default, and return what they reported."""
        started = time.monotonic()
        self.daemon_state.rerun_requested.clear()
        for phase in sorted(phases or self._load_phases(), key=lambda phase: (phase.order, phase.name)):
            try:
                await self._run_exclusively(phase)
            except (Exception, SystemExit) as error:
                cause = convert_to_ab_error(error)
                self.failed("", "", f"The phase `{phase.name}` failed. {cause.message}", cause.hint)
        return {
            "dry_run": self.dry_run,
            "changes": _drain_reports(self.daemon_state.changes),
            "problems": _deduplicate_reports(_drain_reports(self.daemon_state.problems)),
            "seconds": round(time.monotonic() - started, 3),
        }

    def _load_phases(self) -> list[Phase]:
        phases = self.host.plugins.collect(Hooks.ab_sheriff_phases, host=self.host)
        for entry in self.host.plugins.skipped_entries:
            self.failed("", "", f"The plugin `{entry.name}` of {entry.distribution} failed.", "See `ab plugins list`.")
        valid_phases = []
        for phase in phases:
            if isinstance(phase, Phase) and isinstance(phase.order, int | float):
                valid_phases.append(phase)
            else:
                self.failed("", "", f"`{phase.name}` is not a Phase with a numeric order.", "Correct its plugin.")
        return valid_phases

    async def _run_exclusively(self, phase: Phase) -> None:
        """Hold the phase's lock, or else `ab sheriff once` and the daemon could both create the same bead."""
        lock_path = state_file(self.host, f"phase-{compute_short_hash(phase.name)}.lock")
        with trio.move_on_after(_PHASE_TIMEOUT), ExitStack() as stack:
            lock = file_lock(lock_path, math.inf, trio.from_thread.check_cancelled)
            await trio.to_thread.run_sync(stack.enter_context, lock)
            await phase.run(self)
            return
        raise TimedOutError(f"It did not finish within {_PHASE_TIMEOUT} s.", "The next cycle tries again.")


class _IsolatingNursery:
    """The implementation of `Nursery`. It reports a task's exception instead of cancelling the other tasks."""

    def __init__(self, cycle: SheriffCycle, nursery: trio.Nursery) -> None:
        self._cycle = cycle
        self._nursery = nursery

    def start_soon(self, work: Callable[..., Awaitable[object]], *arguments: Any) -> None:
        async def run_and_report() -> None:
            try:
                await work(*arguments)
            except (Exception, SystemExit) as error:
                cause = convert_to_ab_error(error)
                self._cycle.failed("", "", f"Work in the background failed. {cause.message}", cause.hint)

        self._nursery.start_soon(run_and_report)


def _drain_reports[Report](reports: list[Report]) -> list[Report]:
    """Remove and return the current items, without losing one that another thread appends meanwhile."""
    drained = reports[:]
    del reports[: len(drained)]
    return drained


def _deduplicate_reports[Report: (CycleChange, CycleProblem)](reports: list[Report]) -> list[Report]:
    return list({tuple(report.values()): report for report in reports}.values())


async def run_single_cycle(host: Host, *, dry_run: bool = False, phases: Sequence[Phase] | None = None) -> CycleResult:
    """Run one cycle, its background tasks and any extra cycles that they request, and return the combined result."""
    _ = host.contexts  # raise a config error once, instead of reporting it for each phase
    state = DaemonState()
    started = time.monotonic()
    results: list[CycleResult] = []
    while not results or (state.rerun_requested.is_set() and len(results) < _MAX_CYCLES):
        async with trio.open_nursery() as nursery:
            cycle = SheriffCycle(host, state, nursery, dry_run=dry_run, polls=not results)
            results.append(await cycle.run_phases(phases))
    changes = [change for result in results for change in result["changes"]]
    # Keep earlier problems that belong to no rig, since their phase may have done nothing in an extra cycle.
    earlier_problems = [problem for result in results[:-1] for problem in result["problems"] if not problem["rig"]]
    return {
        "dry_run": dry_run,
        "changes": _deduplicate_reports([*changes, *state.changes]),
        "problems": _deduplicate_reports([*earlier_problems, *results[-1]["problems"], *state.problems]),
        "seconds": round(time.monotonic() - started, 3),
    }
