"""The `[sheriff]` and `[contexts.NAME.sheriff]` tables of the config."""

from pydantic import Field

from allbeads.hooks import hookimpl
from allbeads.protocols.settings import Section, Table

DEFAULT_INTERVAL = 60


class SheriffTable(Table):
    """The `[sheriff]` table. Both values are in seconds."""

    interval: float = Field(DEFAULT_INTERVAL, ge=0.1, le=86400)
    git_timeout: float = Field(30, gt=0, le=3600)


class ContextSheriffTable(Table):
    """The `[contexts.NAME.sheriff]` table."""

    publish: list[str] = Field(default_factory=list)
    """The rigs whose checkouts the Sheriff may synchronize, as `ab sync` does."""


@hookimpl
def ab_settings() -> list[Section]:
    """Return the global and per-context `sheriff` sections."""
    return [Section("sheriff", SheriffTable), Section("sheriff", ContextSheriffTable, per_context=True)]
