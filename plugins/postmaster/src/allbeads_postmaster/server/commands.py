"""The `ab postmaster` commands."""

from argparse import ArgumentParser, Namespace
from functools import partial

from allbeads.errors import ExitCode
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen
from allbeads_postmaster.server.foreground import parse_port, run_in_foreground
lazy from allbeads_postmaster.server.discovery import RunningStatus, ServerInfo, StoppedStatus, get_server_status
lazy from allbeads_postmaster.server.serving import serve
lazy from allbeads_postmaster.server.tokens import IssuedToken, issue_token


def _add_serve_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--port", type=parse_port, metavar="N", help="default: `[postmaster] port`, or 8085; 0 picks one"
    )


def _run_serve(host: Host, arguments: Namespace) -> None:
    run_in_foreground(host.screen, partial(serve, host, arguments.port), _render_server_info, as_json=arguments.json)


def _render_server_info(screen: Screen, server: ServerInfo) -> None:
    screen.line(f"The Postmaster is serving, as process {server['pid']}.")
    for label, address in (("HTTP", server["url"]), ("MCP", server["url"] + "/mcp"), ("Socket", server["socket"])):
        screen.line(f"  {label:7}", (address, "cyan"))


def _run_status(host: Host, _arguments: Namespace) -> RunningStatus | StoppedStatus:
    return get_server_status(host)


def _render_status(screen: Screen, status: RunningStatus | StoppedStatus) -> None:
    if not status["running"]:
        screen.line("No Postmaster is serving. `ab postmaster serve` starts one; `ab mail` and `ab lock` need none.")
        return
    _render_server_info(screen, status)
    for problem in status["problems"]:
        screen.line(("Not healthy: ", "red"), problem)


def _add_token_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--as", dest="agent", metavar="NAME@RIG", help="for this agent only")
    parser.add_argument("--context", metavar="NAME", help="for any agent of this context")
    parser.add_argument("--rotate", action="store_true", help="first revoke every token issued so far")


def _run_token(host: Host, arguments: Namespace) -> IssuedToken:
    return issue_token(host, context=arguments.context, agent=arguments.agent, rotate=arguments.rotate)


def _render_token(screen: Screen, issued: IssuedToken) -> None:
    screen.out.write(issued["token"] + "\n")


@hookimpl
def ab_commands() -> list[Command]:
    """Provide the commands."""
    return [
        Command(
            "postmaster serve",
            Group.COORDINATE,
            "Serve mail and locks over a socket, HTTP and MCP",
            _run_serve,
            _render_server_info,
            _add_serve_arguments,
        ),
        Command(
            "postmaster status",
            Group.COORDINATE,
            "Show where the server is; exit 1 unless it is healthy",
            _run_status,
            _render_status,
            exit_code=lambda status: ExitCode.DONE if status.get("healthy") else ExitCode.FAILED,
        ),
        Command(
            "postmaster token",
            Group.COORDINATE,
            "Print a token for HTTP: yours, a context's or an agent's",
            _run_token,
            _render_token,
            _add_token_arguments,
        ),
    ]
