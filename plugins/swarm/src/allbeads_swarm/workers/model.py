"""A worker and its states, and the record that a patrol keeps of itself."""

import json
import time
from typing import NamedTuple, TypedDict

from allbeads_swarm.records import HeldGroup

STATE_STARTING = "starting"
STATE_RUNNING = "running"
STATE_QUEUED = "queued"
STATE_PARKED = "parked"
STATE_OVER_BUDGET = "over-budget"
STATE_PAUSED = "paused"
STATE_STOPPED = "stopped"
STATE_KILLED = "killed"
STATE_FAILED = "failed"
STATE_LANDED = "landed"
STATE_CLOSED = "closed"
STATE_TAKEN = "taken"
"""Another machine has taken over the bead."""

STATE_WAITING = "waiting"
"""Stored, it means only that the process exited normally. The run decides whether it is read as `delivered`."""
STATE_DELIVERED = "delivered"
STATE_DEAD = "dead"
"""Shown for a live state whose process no longer exists. It is never stored."""

LIVE_STATES = (STATE_STARTING, STATE_RUNNING)
RESTARTABLE_STATES = (STATE_QUEUED, STATE_PARKED, STATE_OVER_BUDGET)
"""A patrol restarts these workers when its limits allow."""
AWAITING_HUMAN_STATES = (STATE_WAITING, STATE_DELIVERED)
HALTED_STATES = (STATE_PAUSED, STATE_STOPPED, STATE_KILLED, STATE_FAILED)
SUSPENDED_STATES = (STATE_PAUSED, STATE_STOPPED)
"""The halted states that `ab swarm resume` ends without a REF."""
FINISHED_STATES = (STATE_LANDED, STATE_CLOSED, STATE_TAKEN)

HALTABLE_STATES = frozendict(
    {
        STATE_STOPPED: (*LIVE_STATES, *RESTARTABLE_STATES),
        STATE_PAUSED: (*LIVE_STATES, *RESTARTABLE_STATES, STATE_STOPPED),
        STATE_KILLED: (*LIVE_STATES, *RESTARTABLE_STATES, STATE_STOPPED, STATE_PAUSED),
    }
)
"""For each state in which the user can halt a worker, the states that it replaces."""
RESUMABLE_STATES = (*RESTARTABLE_STATES, *HALTED_STATES, *AWAITING_HUMAN_STATES)
"""The states that `ab swarm resume REF` ends."""

type BeadKey = tuple[str, str, str]
"""A context name, a rig name and a bead id."""


class Worker(NamedTuple):
    """A row of the worker registry. The field names are its column names."""

    context: str
    rig: str
    id: str
    title: str
    epic: str = ""
    """`RIG/ID` within the context. Empty for a worker that the user spawned."""
    owned: str = ""
    """The bead's owned paths, one per line."""
    state: str = STATE_QUEUED
    since: float = 0
    """When it entered its state."""
    started: float = 0
    reason: str = ""
    hint: str = ""
    launch: int = 0
    """The number of processes launched for it. Updates check it, so that an earlier process cannot change the row."""
    pid: int = 0
    until: float = 0
    """When a parked worker may restart."""
    deaths: int = 0
    seconds: float = 0
    """The total runtime of its earlier processes."""
    terms: str = "{}"
    """The environment variables that its last patrol set, as JSON. They also apply if the user restarts it."""

    @property
    def allowance_id(self) -> str | None:
        """The allowance of the patrol that last started it."""
        variables: dict[str, str] = json.loads(self.terms)
        return variables.get("AB_ALLOWANCE")

    @property
    def key(self) -> BeadKey:
        """The primary key."""
        return self.context, self.rig, self.id

    @property
    def rig_full_name(self) -> str:
        """`CONTEXT/RIG`."""
        return f"{self.context}/{self.rig}"

    @property
    def uri(self) -> str:
        """The bead's URI, always with the context."""
        return f"bead://{self.rig_full_name}/{self.id}"

    @property
    def runtime(self) -> float:
        """The total runtime of its processes in seconds, including the current one."""
        return self.seconds + (time.time() - self.since if self.state == STATE_RUNNING else 0)


class PatrolRecord(TypedDict):
    """What the latest patrol of a scope stored about itself."""

    pid: int
    by_sheriff: bool
    flags: dict[str, str | float]
    """The flags, without dashes, that start another patrol with the same rigs and limits."""
    rigs: list[str]
    """Full names."""
    held: list[HeldGroup]
    at: float
