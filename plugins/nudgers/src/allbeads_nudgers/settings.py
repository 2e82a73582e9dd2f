"""The `[nudgers]` table of the config."""

from pydantic import Field

from allbeads.hooks import hookimpl
from allbeads.protocols.settings import Section, Table
from allbeads_nudgers import MAX_IDLE_TIMEOUT, MIN_IDLE_TIMEOUT


class NudgersTable(Table):
    """Settings for stuck-agent detection."""

    idle_timeout: float = Field(600, ge=MIN_IDLE_TIMEOUT, le=MAX_IDLE_TIMEOUT)
    hints: bool = True
    off: list[str] = Field(default_factory=list)


@hookimpl
def ab_settings() -> list[Section]:
    """Register the `[nudgers]` table."""
    return [Section("nudgers", NudgersTable)]
