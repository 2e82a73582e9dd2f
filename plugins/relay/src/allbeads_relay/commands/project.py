"""The commands that prepare a project for runs."""

import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from allbeads.cli.arguments import CommaListAction
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen
from allbeads_federation.api import add_scope_arguments, get_scope
from allbeads_relay.commands.flags import add_adapter_arguments, get_adapter_selection, get_exit_code
lazy from allbeads_federation.api import Caller
lazy from allbeads_relay.project.adapter_generator import init_project
lazy from allbeads_relay.project.diagnostics import diagnose_project
lazy from allbeads_relay.project.local_setup import set_up_project, sync_adapters
lazy from allbeads_relay.project.results import DoctorResult, InitResult, SetupResult, SyncResult

_BUNDLE_NOTES = frozendict(kept=" (it holds your own text)", skipped=" (a link is in the way)")
_CHECK_COLORS = frozendict(ok="green", warning="yellow", failed="red")


@hookimpl
def ab_commands() -> list[Command]:
    """Register the commands."""
    return [
        Command(
            "relay init",
            Group.SUPERVISE,
            "Write a project's adapter from what is in it",
            _run_init,
            _render_init,
            _add_init_arguments,
            get_exit_code,
        ),
        Command(
            "relay setup",
            Group.SUPERVISE,
            "Give a project its local files for runs",
            _run_setup,
            _render_setup,
            _add_project_arguments,
            get_exit_code,
        ),
        Command(
            "relay doctor",
            Group.SUPERVISE,
            "Check that a project is ready for runs",
            _run_doctor,
            _render_doctor,
            _add_project_arguments,
            get_exit_code,
        ),
        Command(
            "relay sync-adapters",
            Group.SUPERVISE,
            "Check the adapter, and renew the role bundles",
            _run_sync,
            _render_files,
            _add_project_arguments,
            get_exit_code,
        ),
    ]


def _add_init_arguments(parser: ArgumentParser) -> None:
    add_scope_arguments(parser)
    parser.add_argument("--name", metavar="SLUG", help="default: the rig's name")
    parser.add_argument("--base-branch", metavar="BRANCH", help="where changes start and land")
    parser.add_argument("--providers", action=CommaListAction, metavar="A,B", help="the providers to use, in order")
    parser.add_argument(
        "-f", "--force", action="store_true", help="replace the adapter, and keep the old one beside it"
    )


def _add_project_arguments(parser: ArgumentParser) -> None:
    add_scope_arguments(parser)
    add_adapter_arguments(parser)


def _run_init(host: Host, arguments: Namespace) -> InitResult:
    return init_project(
        host,
        Caller(**get_scope(arguments)),
        name=arguments.name,
        base_branch=arguments.base_branch,
        providers=arguments.providers,
        force=arguments.force,
    )


def _run_setup(host: Host, arguments: Namespace) -> SetupResult:
    return set_up_project(host, Caller(**get_scope(arguments)), get_adapter_selection(arguments))


def _run_doctor(host: Host, arguments: Namespace) -> DoctorResult:
    return diagnose_project(host, Caller(**get_scope(arguments)), get_adapter_selection(arguments))


def _run_sync(host: Host, arguments: Namespace) -> SyncResult:
    return sync_adapters(host, Caller(**get_scope(arguments)), get_adapter_selection(arguments))


def _render_field(screen: Screen, label: str, text: str) -> None:
    screen.line((f"{label:10}", "dim"), text)


def _render_init(screen: Screen, result: InitResult) -> None:
    _render_field(screen, "Wrote", result["adapterPath"])
    _render_field(screen, "Found", ", ".join(result["detected"]) or "nothing")
    _render_field(screen, "Base", result["baseBranch"])
    _render_field(screen, "Set-up", shlex.join(result["worktreeSetupCommand"]) or "none")
    for gate in result["gates"]:
        _render_field(screen, "Gate", shlex.join(gate["command"]) + (f"  (in {gate['cwd']})" if "cwd" in gate else ""))
    providers = ", ".join(result["providers"])
    _render_field(screen, "Providers", f"{providers}; code is reviewed by {result['reviewVendors']}")
    _render_field(screen, "Memory", result["memory"])
    screen.line()
    for note in (*result["notes"], "Read the adapter, then run `ab relay setup`."):
        screen.text(note)


def _render_setup(screen: Screen, result: SetupResult) -> None:
    _render_files(screen, result, result["written"], result["notes"])


def _render_files(
    screen: Screen, result: SetupResult | SyncResult, written_paths: Sequence[str] = (), notes: Sequence[str] = ()
) -> None:
    _render_field(screen, "Adapter", f"{result['adapterPath']} ({result['adapterSource']})")
    for path in written_paths:
        _render_field(screen, "Written", path)
    for bundle in result["roleBundles"]:
        _render_field(screen, bundle["action"].capitalize(), bundle["path"] + _BUNDLE_NOTES.get(bundle["action"], ""))
    for note in (*notes, "Check the project with `ab relay doctor`."):
        screen.text(note)


def _render_doctor(screen: Screen, result: DoctorResult) -> None:
    for check in result["checks"]:
        status = (f"{check['status']:9}", _CHECK_COLORS[check["status"]])
        screen.line(status, (f"{check['name']:14}", "bold"), check["detail"])
