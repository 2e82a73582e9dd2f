"""The `[init]` table of the config."""

from pydantic import Field

from allbeads.hooks import hookimpl
from allbeads.protocols.settings import Section, Table


class InitTable(Table):
    """The wizard's settings."""

    workspace: str | None = None
    """The directory that the wizard offers to scan."""
    imported: list[str] = Field(default_factory=list)
    """Files that were already imported. They are skipped, so that settings removed since then do not return."""


@hookimpl
def ab_settings() -> list[Section]:
    """Return the `[init]` section."""
    return [Section("init", InitTable)]
