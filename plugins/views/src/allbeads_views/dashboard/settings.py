"""The `[tui]` table of the config."""

from allbeads.hooks import hookimpl
from allbeads.protocols.settings import Section, Table


class TuiTable(Table):
    """The theme and the tab with which the dashboard starts."""

    theme: str = "dark"
    tab: str = "kanban"


@hookimpl
def ab_settings() -> list[Section]:
    """Register the `[tui]` table."""
    return [Section("tui", TuiTable)]
