"""The commands `ab whoami` and `ab rig trust`."""

from argparse import ArgumentParser, Namespace

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen, Span
from allbeads_federation.commands.rigs import add_rig_name_arguments
from allbeads_federation.commands.styles import format_context_tag
from allbeads_federation.queries.overview import serialize_rig
lazy from allbeads_federation.queries.identity import ContextIdentity, list_identities
lazy from allbeads_federation.records import RigRecord
lazy from allbeads_federation.registry.registration import set_rig_trust


def _add_whoami_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--context", metavar="NAME", help="only this context")


def _run_whoami(host: Host, arguments: Namespace) -> list[ContextIdentity]:
    return list_identities(host, context=arguments.context)


def _get_whoami_exit_code(identities: list[ContextIdentity]) -> int:
    return 1 if any(identity["problems"] for identity in identities) else 0


def _render_identities(screen: Screen, identities: list[ContextIdentity]) -> None:
    def render_row(label: str, *spans: Span) -> None:
        screen.line((f"  {label:<9}", "dim"), *spans)

    for identity in identities:
        location = f" (you are in {identity['rig']})" if identity["current"] else ""
        screen.line(format_context_tag(identity["context"]), location)
        author = identity["author"]
        render_row("Author", author["name"], f" <{author['email']}>" if author["email"] else "")
        server = f" at {identity['host']}" if identity["host"] else ""
        render_row("Sign-in", identity["strategy"] or "git's own settings", server)
        if token := identity["token"]:
            status = ("resolves", "green") if token["resolves"] else ("does not resolve", "red")
            render_row("Token", f"from the {token['source']} {token['name']}: ", status)
        if identity["ssh_key"]:
            render_row("SSH key", identity["ssh_key"])
        if identity["ssh_auth_sock"]:
            render_row("Agent", identity["ssh_auth_sock"])
        for problem in identity["problems"]:
            render_row("Problem", (problem["message"], "red"), f" {problem['hint']}")


def _add_trust_arguments(parser: ArgumentParser) -> None:
    add_rig_name_arguments(parser)
    parser.add_argument("--revoke", action="store_true", help="stop trusting it")


def _run_trust(host: Host, arguments: Namespace) -> RigRecord:
    return serialize_rig(set_rig_trust(host, arguments.name, arguments.context, trusted=not arguments.revoke))


def _render_trust(screen: Screen, rig: RigRecord) -> None:
    permission = "may" if rig["trust"] == "trusted" else "can't"
    rig_tag = format_context_tag(rig["context"], rig["name"])
    screen.line(rig_tag, f" is {rig['trust']}: its files {permission} make `ab` run programs.")


@hookimpl
def ab_commands() -> list[Command]:
    """Return the commands for credentials and trust."""
    return [
        Command(
            "whoami",
            Group.REGISTER,
            "Show each context's author and credentials",
            _run_whoami,
            _render_identities,
            _add_whoami_arguments,
            _get_whoami_exit_code,
        ),
        Command(
            "rig trust",
            Group.REGISTER,
            "Let a repository's files run programs",
            _run_trust,
            _render_trust,
            _add_trust_arguments,
        ),
    ]
