"""The `[brief]` and `[contexts.NAME.brief]` tables of the config."""

from pydantic import Field

from allbeads.hooks import hookimpl
from allbeads.protocols.settings import Section, Table


class BriefTable(Table):
    """Settings for notifications of new decisions."""

    notify: list[str] = Field(default_factory=list)
    """The notifier program and its arguments."""
    notify_timeout: float = Field(10, gt=0, le=120)


class ContextBriefTable(Table):
    """Notification settings for one context."""

    notify: list[str] | None = None
    """Overrides `brief.notify`. An empty list disables notifications."""


@hookimpl
def ab_settings() -> list[Section]:
    """Register the `brief` tables."""
    return [Section("brief", BriefTable), Section("brief", ContextBriefTable, per_context=True)]
