"""Entry point of the Mail tab. The pane is imported when the tab is first opened."""

from allbeads.hooks import hookimpl
from allbeads.protocols.views import Tab
lazy from allbeads_views.dashboard.mail.pane import MailPane


def _create_pane() -> object:
    return MailPane()


@hookimpl
def ab_tabs() -> list[Tab]:
    """Register the Mail tab."""
    return [Tab("Mail", 30, _create_pane)]
