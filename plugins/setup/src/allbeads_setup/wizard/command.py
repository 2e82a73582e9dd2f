"""The `ab init` command."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import cast

from allbeads.cli.arguments import parse_count
from allbeads.errors import UsageError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen
from allbeads_setup.wizard.models import DEFAULT_DEPTH, InitOptions, InitResult
lazy from allbeads_setup.wizard.clone import CloneResult, initialize_from_remote
lazy from allbeads_setup.wizard.prompts import Prompter, TerminalPrompter
lazy from allbeads_setup.wizard.report import render_clone_result, render_init_result
lazy from allbeads_setup.wizard.runner import run_wizard


def _parse_assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key.strip() and equals):
        raise ArgumentTypeError("expected a name and a value, separated by `=`")
    return key.strip(), value.strip()


def _add_arguments(parser: ArgumentParser) -> None:
    def add_list_flag(flag: str, metavar: str, description: str, dest: str | None = None) -> None:
        parse = _parse_assignment if "=" in metavar else str
        parser.add_argument(flag, metavar=metavar, type=parse, action="append", default=[], help=description, dest=dest)

    parser.add_argument("-y", "--yes", action="store_true", help="do not prompt: use the flags and the defaults")
    add_list_flag("--scan", "DIR", "look for repositories below this directory; may repeat")
    parser.add_argument(
        "--depth", metavar="N", type=parse_count, default=DEFAULT_DEPTH, help="levels to scan (%(default)s)"
    )
    add_list_flag("--skip", "DIR", "leave this directory out of the scan; may repeat")
    parser.add_argument("--context", metavar="NAME", help="the context of all that is found; default: one per owner")
    add_list_flag("--assign", "OWNER=NAME", "the context of an owner or a host, such as github.com/acme=work")
    add_list_flag("--set", "KEY=VALUE", "any setting; with --context, also a short one such as git.email", "settings")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--import", metavar="FILE", dest="import_file", help="default: config.yaml beside the config")
    source.add_argument("--no-import", action="store_true", help="do not import config.yaml")
    parser.add_argument("--group", action="store_true", help="group imported one-repository contexts into identities")
    parser.add_argument("--no-verify", action="store_true", help="skip the plugins' verification of the answers")
    parser.add_argument("--dry-run", action="store_true", help="show the config, and write nothing")
    parser.add_argument("--remote", metavar="URL", help="instead: clone this repository and register it, untrusted")
    parser.add_argument("--into", metavar="DIR", help="with --remote, the clone's directory; default: its name, here")
    parser.add_argument("--janitor", action="store_true", help="with --remote, also run `ab janitor` on the clone")


def _run_remote(host: Host, arguments: Namespace) -> CloneResult:
    if any(
        (arguments.scan, arguments.skip, arguments.assign, arguments.settings, arguments.import_file, arguments.group)
    ):
        raise UsageError("--remote adds one repository, and takes no flag of the wizard.", "Run `ab init` twice.")
    return initialize_from_remote(
        host,
        arguments.remote,
        context=arguments.context,
        into=arguments.into,
        janitor=arguments.janitor,
        dry_run=arguments.dry_run,
    )


def _run_command(host: Host, arguments: Namespace) -> InitResult | CloneResult:
    if arguments.remote is not None:
        return _run_remote(host, arguments)
    if arguments.janitor or arguments.into:
        raise UsageError("--janitor and --into need --remote URL.", "For a repository here, run `ab janitor PATH`.")
    can_prompt = host.screen.can_prompt and not arguments.json
    if not (can_prompt or arguments.yes or arguments.dry_run):
        hint = "Add --yes to take the flags and the defaults, as in `ab init --yes --scan DIR --context NAME`."
        raise UsageError("`ab init` asks questions only in a terminal, and without --json.", hint)
    options = InitOptions(**{field: getattr(arguments, field) for field in InitOptions._fields})
    try:
        return run_wizard(host, options, TerminalPrompter() if can_prompt and not arguments.yes else Prompter())
    except KeyboardInterrupt:
        host.screen.note("Stopped. Nothing was written.")
        raise


def _render_result(screen: Screen, result: InitResult | CloneResult) -> None:
    if "remote" in result:
        render_clone_result(screen, cast("CloneResult", result))
    else:
        render_init_result(screen, result)


@hookimpl
def ab_commands() -> list[Command]:
    """Return the `init` command."""
    return [
        Command(
            "init",
            Group.SET_UP,
            "Find your repositories and write the config",
            _run_command,
            _render_result,
            _add_arguments,
        )
    ]
