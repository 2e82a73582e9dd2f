"""The commands `ab boss init`, `ab boss show` and `ab boss approve`."""

from argparse import ArgumentParser, Namespace
from typing import cast

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen
from allbeads_federation.api import format_context_tag, format_state_tag, render_changed_beads
lazy from allbeads.records import FederatedBeadRecord
lazy from allbeads_boss.approvals import resolve_approval
lazy from allbeads_boss.initialization import BossInitResult, init_boss
lazy from allbeads_boss.proposals.records import PLAN_DENIED
lazy from allbeads_boss.proposals.settlement import PlannedEpic
lazy from allbeads_boss.status import BossStatus, MemberStatus, list_bosses


def _add_init_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "path", metavar="PATH", nargs="?", default=".", help="a repository, or a directory to create one in"
    )
    parser.add_argument("--context", metavar="NAME", help="make it this context's Boss, and list that context's rigs")
    parser.add_argument("--prefix", help="the prefix of its bead ids; default: its name")


def _run_init(host: Host, arguments: Namespace) -> BossInitResult:
    return init_boss(host, arguments.path, arguments.context, arguments.prefix)


def _render_init(screen: Screen, result: BossInitResult) -> None:
    created = f"Added: {', '.join(result['created'])}." if result["created"] else ""
    screen.line(f"{result['path']} is a Boss. ", created)
    context_step = "" if result["context"] else "run `ab context add PATH --name NAME`, "
    screen.line(f"Next, list the rigs in manifests/default.xml, {context_step}and run `ab sheriff once`.")


def _add_show_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--context", metavar="NAME", help="only this context")


def _run_show(host: Host, arguments: Namespace) -> list[BossStatus]:
    return list_bosses(host, arguments.context)


def _render_show(screen: Screen, bosses: list[BossStatus]) -> None:
    for boss in bosses:
        screen.line(format_context_tag(boss["context"], boss["rig"]), f"  {boss['path']}")
        for member in boss["rigs"]:
            _render_member(screen, member)


def _render_member(screen: Screen, member: MemberStatus) -> None:
    active_epics = [epic for epic in member["epics"] if epic["status"] != "closed"]
    details = [
        member["persona"],
        "your checkout" if member["checkout"] else "our clone",
        f"{len(member['epics']) - len(active_epics)} closed epic(s)",
    ]
    screen.line("  ", (member["name"], "bold"), (f"  {', '.join(filter(None, details))}", "dim"))
    for epic in active_epics:
        state_tag = format_state_tag(epic["status"])
        screen.line("    ", (epic["id"], "cyan"), "  ", state_tag, "  ", epic.get("summary", ""), cut=True)


def _add_approve_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("ref", metavar="REF", help="a bead that is labelled needs-approval, or an epic with a plan")
    parser.add_argument("--plan", metavar="ID", help="refuse unless this is still the epic's plan")
    parser.add_argument("--deny", action="store_true", help="close the bead, or drop the plan, instead")
    parser.add_argument("-r", "--reason", default="", metavar="TEXT", help="the reason for --deny")


def _run_approve(host: Host, arguments: Namespace) -> FederatedBeadRecord | PlannedEpic:
    return resolve_approval(
        host, arguments.ref, approve=not arguments.deny, reason=arguments.reason, plan_id=arguments.plan
    )


def _render_approve(screen: Screen, bead: FederatedBeadRecord | PlannedEpic) -> None:
    if "plan" in bead:
        _render_settled_plan(screen, cast("PlannedEpic", bead))
    else:
        render_changed_beads("Settled", screen, bead)


def _render_settled_plan(screen: Screen, epic: PlannedEpic) -> None:
    if epic["plan"]["state"] == PLAN_DENIED:
        screen.line("The plan is dropped. ", (epic["id"], "cyan"), " stays as it is.")
        return
    screen.line("Filed under ", (epic["id"], "cyan"), ":")
    for child in epic["plan"]["children"]:
        screen.line("  ", (child["id"], "cyan"), f"  {child['rig']}: {child['title']}", cut=True)
    screen.line("The Sheriff hands them down. A patrol works on them while the epic is in progress.")


@hookimpl
def ab_commands() -> list[Command]:
    """Return the `ab boss` commands."""
    return [
        Command(
            "boss init", Group.SYNC, "Make a repository a team's Boss", _run_init, _render_init, _add_init_arguments
        ),
        Command(
            "boss show", Group.SYNC, "Show a Boss's rigs and their epics", _run_show, _render_show, _add_show_arguments
        ),
        Command(
            "boss approve",
            Group.SYNC,
            "Approve or deny discovered work, or an epic's plan",
            _run_approve,
            _render_approve,
            _add_approve_arguments,
        ),
    ]
