"""The options of a patrol, and the rigs and limits that follow from them."""

import os
from typing import NamedTuple

from allbeads.errors import NotFoundError
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_federation.api import Fleet
from allbeads_swarm.scheduler.selection import ConcurrencyLimits

_DEFAULT_MAX_AWAITING_REVIEW = 10


class PatrolOptions(NamedTuple):
    """The flags of `ab swarm patrol`. None selects the value in the config, or else the default."""

    contexts: tuple[str, ...] = ()
    rig: str | None = None
    workspace: str | None = None
    max_workers: int | None = None
    max_awaiting_review: int | None = None
    poll_interval: float = 30
    idle_timeout: float | None = None
    until: float | None = None
    until_idle: bool = False
    budget: float | None = None
    max_runs: int | None = None
    by_sheriff: bool = False
    max_rounds: int | None = None

    @property
    def scope(self) -> str:
        """The key of the patrol's lock, record and allowance. It is stored, so its format must not change."""
        return repr((self.contexts, self.rig, self.workspace, self.by_sheriff))

    def select_rigs(self, host: Host) -> list[Rig]:
        """Return the rigs to patrol. Raises `NotFoundError` if there is none."""
        fleet = Fleet(host)
        rigs = [rig for context in self.contexts or [None] for rig in fleet.select_rigs(context, self.rig)]
        if self.workspace is not None:
            prefix = os.path.realpath(self.workspace).rstrip("/") + "/"
            enclosing_rig = fleet.find_rig_containing(self.workspace)
            rigs = [rig for rig in rigs if rig == enclosing_rig or os.path.realpath(rig.path).startswith(prefix)]
        if not (rigs and fleet.is_registered):
            raise NotFoundError("There is no registered rig to patrol there.", "Register it with `ab rig add PATH`.")
        return rigs

    def get_limits(self, host: Host) -> ConcurrencyLimits:
        """Return the limits on workers and pending reviews."""
        settings = host.settings.values["swarm"]
        max_workers = self.max_workers or settings["max_workers"]
        max_awaiting_review = self.max_awaiting_review or settings["max_awaiting_review"]
        return ConcurrencyLimits(max_workers, max_awaiting_review or max(_DEFAULT_MAX_AWAITING_REVIEW, max_workers))

    def build_restart_flags(self, host: Host) -> dict[str, str | float]:
        """Return the flags, without dashes, that start another patrol with the same rigs and limits."""
        flags = {
            "context": self.contexts[0] if self.contexts else host.confined_to,
            "rig": self.rig,
            "workspace": self.workspace,
            "max-workers": self.max_workers,
            "max-awaiting-review": self.max_awaiting_review,
            "budget": self.budget,
            "max-runs": self.max_runs,
        }
        return {name: value for name, value in flags.items() if value is not None}
