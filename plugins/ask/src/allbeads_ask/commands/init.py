"""The command `ask init`."""

from argparse import ArgumentParser, Namespace

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command
from allbeads.screen import Screen
from allbeads_ask.commands.common import build_command, find_scoped_project
from allbeads_federation.api import add_scope_arguments
lazy from allbeads_ask.api import InitResult, initialize_project


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("roles", metavar="ROLE", nargs="*", help="default: product, architect, englead and engineer")
    parser.add_argument("--personas", action="store_true", help="add a role for each of the Boss's personas")
    add_scope_arguments(parser)


def _run_init(host: Host, arguments: Namespace) -> InitResult:
    return initialize_project(find_scoped_project(host, arguments), arguments.roles, all_personas=arguments.personas)


def _render_result(screen: Screen, result: InitResult) -> None:
    screen.line(f"{result['rig']} has these roles: {', '.join(result['roles'])}.")
    file_count = len(result["created"])
    noun = "file" if file_count == 1 else "files"
    screen.line(f"Wrote {file_count} {noun}." if file_count else "Nothing was missing.")
    if "agents/paths.yaml" in result["created"]:
        screen.line("Check where agents/paths.yaml says your scenarios, contracts, code and tests are.")
        screen.line(f'Then try: ask {result["roles"][0]} "What is this project for?"')


@hookimpl
def ab_commands() -> list[Command]:
    """Provide `ask init`."""
    summary = "Write the standard roles, or add one by name"
    return [build_command("ask init", summary, _run_init, _render_result, _add_arguments)]
