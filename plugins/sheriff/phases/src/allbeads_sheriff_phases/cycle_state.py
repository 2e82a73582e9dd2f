"""The state that the built-in phases share with each other and keep between cycles."""

import time
from collections import defaultdict
from dataclasses import dataclass, field

import trio

from allbeads.errors import convert_to_ab_error
from allbeads.protocols.sheriff import Cycle
from allbeads_boss.api import BossTeam, GitSession
from allbeads_sheriff_phases.flow.team_stores import CachedDigest, TeamStores

_MEMORY_KEY = "sheriff"
_MAX_STARTING_EXCHANGES = 8
"""By default, sshd starts to drop connections when ten are not yet authenticated."""
_MAX_RUNNING_EXCHANGES = 32


class ServerLimits:
    """The limits on concurrent exchanges with one server."""

    def __init__(self) -> None:
        self.starting = trio.CapacityLimiter(_MAX_STARTING_EXCHANGES)
        self.running = trio.CapacityLimiter(_MAX_RUNNING_EXCHANGES)


@dataclass
class SharedState:
    """The built-in phases' entry in `Cycle.memory`."""

    started_at: float = field(default_factory=time.time)
    """Failures before this time cause no backoff, because a user who starts the Sheriff expects an attempt."""
    teams: dict[str, BossTeam] = field(default_factory=dict)
    """By context."""
    teams_cycle: Cycle | None = None
    """The cycle that loaded `teams`."""
    stores: dict[str, TeamStores] = field(default_factory=dict)
    """By context."""
    stores_cycle: Cycle | None = None
    """The cycle that loaded `stores`."""
    digest_cache: dict[str, CachedDigest] = field(default_factory=dict)
    exchanging_paths: set[str] = field(default_factory=set)
    """The repositories whose exchange is still running."""
    server_limits: defaultdict[str, ServerLimits] = field(default_factory=lambda: defaultdict(ServerLimits))
    git_session: GitSession | None = None


def get_shared_state(cycle: Cycle) -> SharedState:
    """Return the shared state, creating it on first use."""
    state: SharedState = cycle.memory.get(_MEMORY_KEY) or cycle.memory.setdefault(_MEMORY_KEY, SharedState())
    return state


def report_error(cycle: Cycle, context: str, rig_name: str, error: Exception) -> None:
    """Report `error` as a problem of the cycle. With an empty `rig_name` it applies to the whole context."""
    cause = convert_to_ab_error(error)
    cycle.failed(context, rig_name, cause.message, cause.hint)
