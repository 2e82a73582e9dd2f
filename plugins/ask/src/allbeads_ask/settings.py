"""The `[ask]` table of the config."""

from pydantic import Field

from allbeads.hooks import hookimpl
from allbeads.protocols.settings import Section, Table
from allbeads_ask.questions import MAX_RETRIES
from allbeads_postmaster.api import MAX_WAIT_SECONDS


class AskTable(Table):
    """The defaults for a question, and the duration of a role server's lease."""

    timeout_seconds: float = Field(120, gt=0, le=MAX_WAIT_SECONDS)
    retries: int = Field(2, ge=0, le=MAX_RETRIES)
    lease_seconds: float = Field(30, ge=1, le=3600)


@hookimpl
def ab_settings() -> list[Section]:
    """Declare the `[ask]` table."""
    return [Section("ask", AskTable)]
