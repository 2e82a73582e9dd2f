"""Entry point of the Graph tab. The pane is imported when the tab is first opened."""

from allbeads.hooks import hookimpl
from allbeads.protocols.views import Tab
lazy from allbeads_views.dashboard.graph.pane import GraphPane


def _create_pane() -> object:
    return GraphPane()


@hookimpl
def ab_tabs() -> list[Tab]:
    """Register the Graph tab."""
    return [Tab("Graph", 20, _create_pane)]
