"""`ab boss plan` and `ab boss revise`."""

from argparse import ArgumentParser, Namespace

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen
from allbeads_federation.api import add_ref_argument
lazy from allbeads_federation.api import get_bead
lazy from allbeads_swarm.planner.proposals import get_plan, propose_plan
lazy from allbeads_swarm.planner.text import CheckedPlan, format_child_headings, list_plan_warnings


def _add_common_arguments(parser: ArgumentParser) -> None:
    add_ref_argument(parser)
    parser.add_argument(
        "--provider", action="append", default=[], metavar="NAME", help="who plans; repeat it to name a fallback"
    )


def _add_plan_arguments(parser: ArgumentParser) -> None:
    _add_common_arguments(parser)
    parser.add_argument("--show", action="store_true", help="only show the existing plan")


def _add_revise_arguments(parser: ArgumentParser) -> None:
    _add_common_arguments(parser)
    parser.add_argument("text", metavar="TEXT", help="what should change, or the answer to the agent's question")


def _run_plan(host: Host, arguments: Namespace) -> CheckedPlan:
    epic = get_bead(host, arguments.ref, context=arguments.context, rig=arguments.rig)
    return get_plan(host, epic) if arguments.show else propose_plan(host, epic, None, arguments.provider)


def _run_revise(host: Host, arguments: Namespace) -> CheckedPlan:
    epic = get_bead(host, arguments.ref, context=arguments.context, rig=arguments.rig)
    return propose_plan(host, epic, arguments.text, arguments.provider)


def _render_plan(screen: Screen, plan: CheckedPlan) -> None:
    epic = plan["epic"]
    uri = epic["uri"]
    screen.line(
        (f"Plan {plan['id']}", "bold"), f" by {plan['provider']} for ", (epic["id"], "cyan"), f": {epic['title']}"
    )
    _render_quote(screen, plan["summary"])
    for heading, child in zip(format_child_headings(plan), plan["children"], strict=True):
        screen.line((heading, "bold"))
        _render_quote(screen, child["description"])
    for warning in list_plan_warnings(plan):
        screen.line((warning, "yellow"))
    if plan["void"]:
        screen.line(f"For a new one: ab boss plan {uri}")
    elif plan["state"] == "denied":
        screen.line(f"It was denied. For a new one: ab boss plan {uri}")
    elif plan["state"] == "approved":
        screen.line(f'It was approved. To add to it: ab boss revise {uri} "TEXT"')
    else:
        screen.line(f"To file it: ab boss approve {uri} --plan {plan['id']}")
        screen.line(f'To send it back: ab boss revise {uri} "TEXT"')


def _render_quote(screen: Screen, text: str) -> None:
    """Print text behind a bar, so that an agent's output cannot be mistaken for the command's."""
    for line in text.splitlines():
        screen.line(("   │ ", "dim"), line)


@hookimpl
def ab_commands() -> list[Command]:
    """Register the commands."""
    plan_summary = "Have an agent split an epic over the rigs"
    revise_summary = "Send an epic's plan back with feedback"
    return [
        Command("boss plan", Group.SYNC, plan_summary, _run_plan, _render_plan, _add_plan_arguments),
        Command("boss revise", Group.SYNC, revise_summary, _run_revise, _render_plan, _add_revise_arguments),
    ]
