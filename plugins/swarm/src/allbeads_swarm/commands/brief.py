"""`ab brief`."""

from argparse import ArgumentParser, Namespace

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen
from allbeads_swarm.commands.time_arguments import parse_past_time
lazy from allbeads_swarm.brief.builder import build_brief
lazy from allbeads_swarm.brief.model import Brief
lazy from allbeads_swarm.brief.renderer import render_brief


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--context", metavar="NAME", help="only this context")
    parser.add_argument(
        "--since", type=parse_past_time, metavar="TIME", help="activity since 12h, 22:00 or a date; implies --peek"
    )
    parser.add_argument("--peek", action="store_true", help="do not mark the activity as seen")


def _run_brief(host: Host, arguments: Namespace) -> Brief:
    return build_brief(host, context=arguments.context, since=arguments.since, peek=arguments.peek)


def _render_result(screen: Screen, brief: Brief) -> None:
    render_brief(screen, brief)  # The indirection keeps `--json` from importing the renderer.


@hookimpl
def ab_commands() -> list[Command]:
    """Register the command."""
    summary = "Show what needs you, and what happened"
    return [Command("brief", Group.SUPERVISE, summary, _run_brief, _render_result, _add_arguments)]
