"""The `ab mcp` command."""

from argparse import ArgumentParser, Namespace

from allbeads.errors import UsageError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
lazy from allbeads_postmaster.caller_session import CallerSession
lazy from allbeads_postmaster.mcp.stdio import serve_stdio
lazy from allbeads_postmaster.session_cache import AccessScope


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--as", dest="agent", metavar="NAME@RIG", help="act as this agent only; default AB_AGENT")
    parser.add_argument("--context", metavar="NAME", help="the one context to serve; default: the current directory's")


def _resolve_scope(host: Host, agent: str | None, context: str | None) -> AccessScope:
    """Return the context and the agent to serve. Without a config there are no contexts to keep apart."""
    if context:
        host = host.for_context(context)
    session = CallerSession(host)
    principal = session.authorize_agent(agent)[0] if agent else session.bound_agent
    address = principal.address if principal else None
    if not session.fleet.is_registered:
        return AccessScope(None, address)
    if rig := (principal.rig if principal else session.fleet.current_rig):
        return AccessScope(rig.context, address)
    context_names = list(host.contexts)
    if len(context_names) > 1:
        hint = f"Start it inside a rig, or add --context with one of: {', '.join(context_names)}."
        raise UsageError("`ab mcp` serves one context, and the current directory is in no rig.", hint)
    return AccessScope(context_names[0], address)


def _run_server(host: Host, arguments: Namespace) -> None:
    scope = _resolve_scope(host, arguments.agent, arguments.context)  # a usage error need not wait for the SDK's import
    serve_stdio(host, scope)


@hookimpl
def ab_commands() -> list[Command]:
    """Provide `ab mcp`."""
    summary = "Serve an agent mail, locks and beads as MCP on stdio"
    return [Command("mcp", Group.COORDINATE, summary, _run_server, lambda screen, result: None, _add_arguments)]
