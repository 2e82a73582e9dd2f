"""Public API of `allbeads-views`: the only module that other plugins may import."""

lazy from allbeads_views.board.change_watcher import BEADS, MAIL, SWARM
lazy from allbeads_views.dashboard.dialogs import Confirm, Field, Form, Pager
lazy from allbeads_views.dashboard.list_pane import DeferredDetail, ListData, ListPane, build_action_bindings
lazy from allbeads_views.dashboard.pane import Pane
lazy from allbeads_views.dashboard.text import block, get_context_style, join_lines, line, render_cell, to_theme_style

__all__ = [
    "BEADS",
    "MAIL",
    "SWARM",
    "Confirm",
    "DeferredDetail",
    "Field",
    "Form",
    "ListData",
    "ListPane",
    "Pager",
    "Pane",
    "block",
    "build_action_bindings",
    "get_context_style",
    "join_lines",
    "line",
    "render_cell",
    "to_theme_style",
]
