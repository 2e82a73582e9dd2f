"""The `[storage]` table of the config."""

from pydantic import Field

from allbeads.hooks import hookimpl
from allbeads.protocols.settings import Section, Table


class StorageTable(Table):
    """The path of the bd program, and its timeout in seconds."""

    bd: str = Field("bd", min_length=1)
    bd_timeout: float = Field(20, gt=0, le=3600)


@hookimpl
def ab_settings() -> list[Section]:
    """Declare the `[storage]` table."""
    return [Section("storage", StorageTable)]
