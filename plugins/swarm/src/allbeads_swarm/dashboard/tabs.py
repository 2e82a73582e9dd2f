"""The Swarm and Brief tabs. The panes are imported on first use, because the views and Textual are optional."""

from allbeads.hooks import hookimpl
from allbeads.protocols.views import Tab
lazy from allbeads_swarm.dashboard.brief_pane import BriefPane
lazy from allbeads_swarm.dashboard.swarm_pane import SwarmPane


def _create_swarm_pane() -> SwarmPane:
    return SwarmPane()


def _create_brief_pane() -> BriefPane:
    return BriefPane()


@hookimpl
def ab_tabs() -> list[Tab]:
    """Register the tabs."""
    return [Tab("Swarm", 40, _create_swarm_pane), Tab("Brief", 50, _create_brief_pane)]
