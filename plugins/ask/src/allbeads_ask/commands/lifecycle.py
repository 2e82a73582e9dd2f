"""The commands `ask up` and `ask down`."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from allbeads.errors import UsageError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command
from allbeads.screen import Screen
from allbeads_ask.commands.common import build_command
from allbeads_ask.dispatch.processes import StartResult, StopResult, list_running_roles, start_server, stop_server
from allbeads_ask.dispatch.role_addresses import RoleRef, resolve_project, resolve_role
from allbeads_ask.roles.project import AskProject
from allbeads_ask.roles.role import UnknownRoleError, find_role_directory, list_roles
from allbeads_postmaster.api import CallerSession, MailStorePool
lazy from allbeads_ask.responder.crash_recovery import recover_killed_turns
lazy from allbeads_ask.server.role_server import run_server


def _add_selection_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("agent", metavar="AGENT", nargs="?", help="a role, or RIG:ROLE")
    parser.add_argument("--all", action="store_true", help="every role of the rig")
    parser.add_argument("--rig", metavar="NAME", help="with --all; default: the current directory's rig")


def _add_up_arguments(parser: ArgumentParser) -> None:
    _add_selection_arguments(parser)
    parser.add_argument("--foreground", action="store_true", help="stay in this terminal, as run.sh does")
    parser.add_argument("--until-idle", action="store_true", help="exit when the queue is empty")


def _select_roles(
    host: Host, arguments: Namespace, list_all_names: Callable[[AskProject], list[str]]
) -> tuple[AskProject, list[RoleRef]]:
    """Return the project with the named role, or for `--all` with the roles from `list_all_names`."""
    if arguments.all and not arguments.agent:
        project = resolve_project(CallerSession(host), arguments.rig)
        return project, [RoleRef(project, name) for name in list_all_names(project)]
    if arguments.agent and not arguments.all and not arguments.rig:
        role = resolve_role(CallerSession(host), arguments.agent)
        return role.project, [role]
    raise UsageError("Name one role, as ROLE or RIG:ROLE, or give --all.", "`ask who` lists the roles.")


def _run_up(host: Host, arguments: Namespace) -> StartResult | list[StartResult] | None:
    if arguments.foreground and arguments.all:
        raise UsageError("--foreground runs one role.", "Name it, or leave out --foreground.")
    _, roles = _select_roles(host, arguments, list_roles)
    if not roles:
        raise UnknownRoleError("This rig has no roles yet.", "Run `ask init` there.")

    def report_start(result: StartResult) -> None:
        if arguments.json:
            host.screen.out.write(json.dumps(result) + "\n")
        else:
            _render_up(host.screen, result)
        host.screen.out.flush()

    persistent = not arguments.until_idle
    if arguments.foreground:
        run_server(roles[0], report_start, persistent=persistent)
        return None
    with MailStorePool(host) as stores:
        results = [start_server(stores, role, persistent=persistent) for role in roles]
    return results if arguments.all else results[0]


def _run_down(host: Host, arguments: Namespace) -> StopResult | list[StopResult]:
    project, roles = _select_roles(host, arguments, list_running_roles)
    results = [stop_server(role) for role in roles]
    recover_killed_turns(project)
    if arguments.all:
        return results
    if not results[0]["stopped"]:
        find_role_directory(project, roles[0].name)  # raises for an unknown role
    return results[0]


def _render_up(screen: Screen, output: StartResult | list[StartResult]) -> None:
    results = output if isinstance(output, list) else [output]
    for result in results:
        state = "was already up" if result["was_running"] else "is up"
        screen.line(f"{result['agent']} {state} (process {result['pid']}).")


def _render_down(screen: Screen, output: StopResult | list[StopResult]) -> None:
    results = output if isinstance(output, list) else [output]
    for result in results:
        state = "is down" if result["stopped"] else "was not up on this machine"
        screen.line(f"{result['agent']} {state}.")
    if not results:
        screen.line("No role was up on this machine.")


@hookimpl
def ab_commands() -> list[Command]:
    """Provide `ask up` and `ask down`."""
    return [
        build_command("ask up", "Keep a role running, ready for questions", _run_up, _render_up, _add_up_arguments),
        build_command(
            "ask down", "Stop a role's process on this machine", _run_down, _render_down, _add_selection_arguments
        ),
    ]
