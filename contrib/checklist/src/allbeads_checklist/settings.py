"""The table `[contexts.NAME.checklist]`."""

from allbeads.hooks import hookimpl
from allbeads.protocols.settings import Section
from allbeads_mirror.api import MirrorTable


class ChecklistTable(MirrorTable):
    """The mirror's common settings, and the location of the checklist."""

    rig: str
    file: str = "TODO.md"
    """Relative to the rig's directory."""


@hookimpl
def ab_settings() -> list[Section]:
    """Register the `checklist` section of each context."""
    return [Section("checklist", ChecklistTable, per_context=True)]
