"""The JSON results of the `ab swarm` commands. Those of `ab brief` are in `brief.model`."""

from typing import NotRequired, TypedDict, final


class Cost(TypedDict):
    """The sum of some charges."""

    usd: float | None
    """The part that is known."""
    unknown: bool
    """Whether some of the charges have no price."""
    input_tokens: int | None
    output_tokens: int | None


class CostGroup(TypedDict, total=False):
    """One row of a grouped sum. It has the keys that it is grouped by, and `cost`."""

    context: str
    rig: str
    bead: str
    run: str
    epic: str
    provider: str
    model: str | None
    cost: Cost


class SwarmStatistics(TypedDict):
    """The result of `ab swarm stats`. Each grouping is sorted by descending cost."""

    workers: dict[str, int]
    """The number of workers in each state."""
    cost: Cost
    by_context: list[CostGroup]
    by_provider: list[CostGroup]
    by_epic: list[CostGroup]
    by_bead: list[CostGroup]
    by_run: list[CostGroup]
    unpriced: list[str]
    """The models, or else providers, that reported tokens and have no price."""


class LimitUsage(TypedDict):
    """A limit and its use. `cost` and `used` are None for a default that applies to each bead or patrol separately."""

    context: str | None
    bead: str | None
    limit: str
    value: float
    cost: Cost | None
    used: float | None


class BudgetReport(TypedDict):
    """The result of `ab swarm budget`."""

    limits: list[LimitUsage]
    prices: dict[str, dict[str, float | None]]


class WorkerStatus(TypedDict):
    """A worker on any machine, as `ab swarm list` shows it."""

    id: str
    title: str
    rig: str
    context: str
    reason: str
    hint: str
    uri: str
    epic: str | None
    state: str
    phase: str | None
    provider: str | None
    branch: str | None
    doing: str | None
    """The agent's latest output."""
    pid: int | None
    seconds: int
    since: float
    until: float | None
    restarts: int
    cost: Cost
    machine: str | None
    """None unless the context is shared."""


class ControlResult(TypedDict):
    """The result of a command that starts, halts or resumes workers."""

    workers: list[WorkerStatus]
    """The workers that it changed."""
    notes: list[str]


class HeldGroup(TypedDict):
    """The beads of a context that a patrol did not start for one reason."""

    context: str
    reason: str
    count: int
    beads: list[str]
    """The URIs of the first few."""


@final
class PatrolResult(TypedDict):
    """The result of `ab swarm patrol`."""

    ended: str
    """Why it ended: `idle`, `time` or `stopped`."""
    workers: dict[str, int]
    held: list[HeldGroup]


class ScheduledBead(TypedDict):
    """A bead that a dry run considered."""

    id: str
    title: str
    rig: str
    context: str
    uri: str
    epic: str
    reason: NotRequired[str]
    """Why it is held."""


@final
class DryRunResult(TypedDict):
    """The result of `ab swarm patrol --dry-run`."""

    would_start: list[ScheduledBead]
    held: list[ScheduledBead]
    epics_in_progress: int
    ready_outside_them: int
