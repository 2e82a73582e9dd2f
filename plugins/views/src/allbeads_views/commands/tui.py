"""`ab tui`: open the dashboard."""

import gc
import os
import sys
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec

from allbeads.errors import PluginError, UsageError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
lazy from allbeads.cli.help import build_missing_extra_error
lazy from allbeads_views.dashboard.app import Dashboard
lazy from allbeads_views.dashboard.launch import Launch

_THREAD_SWITCH_INTERVAL = 0.0003
_FRAMES_PER_SECOND = "500"


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("filter", nargs="*", metavar="FILTER", help="start with a filter, such as @work")
    parser.add_argument("--tab", help="the first tab: kanban, graph, mail, swarm, brief or a plugin's")
    parser.add_argument("--theme", help="dark, light or a plugin's")


def _run_dashboard(host: Host, arguments: Namespace) -> None:
    if find_spec("textual") is None:
        raise build_missing_extra_error("tui", "tui")
    # Textual draws on standard error.
    if not (host.screen.can_prompt and host.screen.err.isatty()) or host.env.get("TERM") == "dumb":
        raise UsageError("The dashboard needs a terminal.", "In a script, use `ab list`, `ab ready` or `ab brief`.")
    launch = Launch(host, tab=arguments.tab, theme=arguments.theme, filter_text=" ".join(arguments.filter))
    # A key press passes through three threads. By default it could wait 5 ms for the GIL in each, and then 17 ms for
    # the next frame. A high frame rate costs nothing when idle, because Textual draws only after a change.
    sys.setswitchinterval(_THREAD_SWITCH_INTERVAL)
    os.environ.setdefault("TEXTUAL_FPS", _FRAMES_PER_SECOND)
    gc.disable()  # the dashboard enables it again after the first paint
    dashboard = Dashboard(launch)
    dashboard.run()
    if dashboard.return_code:
        raise PluginError(
            "The dashboard stopped on the error above.", "`ab plugins list` shows the plugins that extend it."
        )


@hookimpl
def ab_commands() -> list[Command]:
    """Register `ab tui`."""
    summary = "Open the dashboard of all contexts"
    return [Command("tui", Group.FIND, summary, _run_dashboard, lambda screen, result: None, _add_arguments)]
