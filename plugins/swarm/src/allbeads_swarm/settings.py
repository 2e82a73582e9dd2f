"""The `[swarm]` and `[contexts.NAME.swarm]` tables of the config."""

from pydantic import Field

from allbeads.hooks import hookimpl
from allbeads.protocols.settings import Section, Table


class SwarmTable(Table):
    """Settings for patrols and workers."""

    max_workers: int = Field(3, ge=1, le=500)
    max_awaiting_review: int | None = Field(None, ge=1)
    """Defaults to the greater of 10 and `max_workers`."""
    max_restarts: int = Field(3, ge=0, le=100)
    min_free_gb: float = Field(2, ge=0)
    tmux: bool = True


class ContextSwarmTable(Table):
    """Swarm settings for one context."""

    patrol: bool = False
    """Whether the Sheriff patrols this context."""


@hookimpl
def ab_settings() -> list[Section]:
    """Register the `swarm` tables."""
    return [Section("swarm", SwarmTable), Section("swarm", ContextSwarmTable, per_context=True)]
