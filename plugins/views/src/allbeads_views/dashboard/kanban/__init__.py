"""Entry point of the Kanban tab. The pane is imported when the tab is first opened."""

from allbeads.hooks import hookimpl
from allbeads.protocols.views import Tab
lazy from allbeads_views.dashboard.kanban.pane import KanbanPane


def _create_pane() -> object:
    return KanbanPane()


@hookimpl
def ab_tabs() -> list[Tab]:
    """Register the Kanban tab."""
    return [Tab("Kanban", 10, _create_pane)]
