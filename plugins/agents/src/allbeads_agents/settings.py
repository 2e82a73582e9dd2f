"""The `[relay]` table of the config. Only the user's config can turn the sandbox off; a project's files cannot.

This plugin declares the table because `relay.sandbox` applies to every turn, also where the relay is not installed.
"""

from pydantic import Field

from allbeads.hooks import hookimpl
from allbeads.protocols.settings import Section, Table


class RelayTable(Table):
    """The settings under `[relay]`."""

    sandbox: str = "bubblewrap"
    lease_seconds: float = Field(60, ge=2, le=86400)
    """How long a machine keeps a bead without renewing its lease, in a context that several machines share."""


@hookimpl
def ab_settings() -> list[Section]:
    """Register the table."""
    return [Section("relay", RelayTable)]
