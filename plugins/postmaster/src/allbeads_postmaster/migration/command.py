"""The `ab mail move` command."""

import shlex
from argparse import ArgumentParser, Namespace

from allbeads.errors import UsageError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen
lazy from allbeads_postmaster.migration.transfer import MoveResult, ReopenResult, migrate_mail_store, reopen_mail_store

_MAX_LISTED_KEYS = 5


def _add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "If a move is interrupted, run it again. Leaving a server closes it for the other machines too."
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument(
        "url", nargs="?", metavar="URL", help="such as rediss://HOST:6379/0, or sqlite: for this machine"
    )
    target.add_argument("--reopen", action="store_true", help="use the configured store again, though a move closed it")
    parser.add_argument("--context", metavar="NAME", help="needed if there are several")
    parser.add_argument("--user", metavar="NAME", help="the user on the server")
    password = parser.add_mutually_exclusive_group()
    password.add_argument("--token-env", metavar="VARIABLE", help="the variable that holds the password")
    password.add_argument("--token-command", type=shlex.split, metavar="COMMAND", help="a command that prints it")
    parser.add_argument("--ca-file", metavar="FILE", help="the certificate that signed the server's")
    parser.add_argument("--allow-plain-password", action="store_true", help="send it to another machine without TLS")
    parser.add_argument("-f", "--force", action="store_true", help="even to a server that may lose writes")


def _run_move(host: Host, arguments: Namespace) -> MoveResult | ReopenResult:
    context_names = [arguments.context] if arguments.context else list(host.contexts)
    if len(context_names) != 1:
        raise UsageError("Say whose mail to move.", "Add --context NAME. `ab context list` shows the names.")
    if arguments.reopen:
        return reopen_mail_store(host, context_names[0])
    options = {
        "user": arguments.user,
        "token_env": arguments.token_env,
        "token_command": arguments.token_command,
        "allow_plain_password": arguments.allow_plain_password,
        "ca_file": arguments.ca_file and host.paths.expand(arguments.ca_file, host.cwd),
    }
    url = "sqlite:" if arguments.url.lower() == "sqlite" else arguments.url
    mail_settings = {"url": url} | {key: value for key, value in options.items() if value}
    return migrate_mail_store(host, context_names[0], mail_settings, force=arguments.force)


def _render_result(screen: Screen, result: MoveResult | ReopenResult) -> None:
    subject = f"The mail of {result['context']}"
    if "reopened" in result:
        screen.line(f"{subject} in {result['url']} {'is open again' if result['reopened'] else 'was not closed'}.")
        return
    screen.line(f"{subject} is in {result['to']}. Messages moved: {result['messages']:,}.")
    if new_ids := result["renumbered"].values():
        screen.line(f"There was other mail already, so yours now has ids from {min(new_ids)} to {max(new_ids)}.")
    if keys := result["outranked"]:
        listed = ", ".join(keys[:_MAX_LISTED_KEYS]) + (" and more" if len(keys) > _MAX_LISTED_KEYS else "")
        screen.line(f"Both stores had an entry for {listed}. The target's was kept.")
    if offset := result["clock_gap"]:
        direction = "ahead" if offset > 0 else "behind"
        screen.line(f"Its clock is {abs(offset):,.0f} s {direction}; times were changed to match.")


@hookimpl
def ab_commands() -> list[Command]:
    """Provide `ab mail move`."""
    summary = "Move a context's mail to or from a server"
    return [Command("mail move", Group.COORDINATE, summary, _run_move, _render_result, _add_arguments)]
