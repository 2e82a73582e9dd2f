"""Public API of `allbeads-nudgers`: the only module that other plugins may import."""

lazy from allbeads_nudgers.progress import has_made_progress, list_tool_results, normalize_output
lazy from allbeads_nudgers.supervision.overseer import get_idle_timeout, load_enabled_nudgers, supervise_turn

__all__ = [
    "get_idle_timeout",
    "has_made_progress",
    "list_tool_results",
    "load_enabled_nudgers",
    "normalize_output",
    "supervise_turn",
]
