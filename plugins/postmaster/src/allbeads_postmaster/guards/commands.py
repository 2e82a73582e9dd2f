"""The `ab guard` commands. Their imports are lazy, since `ab guard hook` runs around every tool call."""

from argparse import ArgumentParser, Namespace
lazy import json

from allbeads.errors import UsageError, suggest_spelling
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.model import Rig
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen
lazy from allbeads_federation.api import Fleet
lazy from allbeads_postmaster.guards import agent_settings, precommit
lazy from allbeads_postmaster.guards.commit import CheckResult, check_staged_files
lazy from allbeads_postmaster.guards.hook import HookResponse, handle_hook_event, read_hook_event
lazy from allbeads_postmaster.guards.installation import GuardStatus

_AGENT_CLIS = ("claude", "codex")
_GUARDS = ("git", *_AGENT_CLIS)


def _add_selection_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("guards", metavar="GUARD", nargs="*", type=str.lower, help="git, claude or codex; default: all")
    parser.add_argument("--rig", metavar="NAME", help="default: the current directory's")


def _resolve_selection(host: Host, arguments: Namespace) -> tuple[Rig, list[str]]:
    """Return the rig, and the names of the selected guards."""
    for name in arguments.guards:
        if name not in _GUARDS:
            hint = suggest_spelling(name, _GUARDS) or "Name git, claude or codex."
            raise UsageError(f"There is no guard `{name}`.", hint)
    fleet = Fleet(host)
    rig = fleet.resolve_rig(arguments.rig) if arguments.rig else fleet.current_rig
    if rig is None:
        hint = "Name one with --rig, or add this one with `ab rig add`."
        raise UsageError("The current directory is in no rig.", hint)
    return rig, list(dict.fromkeys(arguments.guards or _GUARDS))


def _run_install(host: Host, arguments: Namespace) -> list[GuardStatus]:
    rig, names = _resolve_selection(host, arguments)
    return [
        precommit.install_guard(host, rig) if name == "git" else agent_settings.install_guard(host, rig, name)
        for name in names
    ]


def _run_remove(host: Host, arguments: Namespace) -> list[GuardStatus]:
    rig, names = _resolve_selection(host, arguments)
    return [
        precommit.remove_guard(host, rig) if name == "git" else agent_settings.remove_guard(host, rig, name)
        for name in names
    ]


def _run_status(host: Host, arguments: Namespace) -> list[GuardStatus]:
    rig, names = _resolve_selection(host, arguments)
    return [
        precommit.get_guard_status(host, rig) if name == "git" else agent_settings.get_guard_status(host, rig, name)
        for name in names
    ]


def _render_statuses(screen: Screen, statuses: list[GuardStatus]) -> None:
    for status in statuses:
        if not status["installed"]:
            screen.line(f"{status['guard']}: ", ("not installed", "dim"))
            continue
        state = ("broken", "red") if status["problem"] else ("installed", "green")
        screen.line(f"{status['guard']}: ", state, f" in {status['hook']}")
        screen.text(status["problem"] or status["note"], indent=2)


def _get_exit_code(statuses: list[GuardStatus]) -> int:
    return 1 if any(status["problem"] for status in statuses) else 0


def _run_check(host: Host, _arguments: Namespace) -> CheckResult:
    return check_staged_files(host)


def _add_hook_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("cli", choices=_AGENT_CLIS, help="whose event is on standard input")
    parser.add_argument("--only", metavar="PATH", help="do nothing in a session outside the rig at this path")
    parser.add_argument("--plugin", action="store_true", help="be quiet outside a rig, and where a guard is installed")


def _run_hook(host: Host, arguments: Namespace) -> HookResponse:
    return handle_hook_event(host, arguments.cli, read_hook_event(), arguments.only, arguments.plugin)


def _render_response(screen: Screen, response: HookResponse) -> None:
    if response:
        screen.out.write(json.dumps(response) + "\n")


@hookimpl
def ab_commands() -> list[Command]:
    """Provide the commands."""
    management_commands = (
        ("guard install", "Enforce locks in git, Claude Code and Codex", _run_install),
        ("guard remove", "Uninstall guards", _run_remove),
        ("guard status", "Show which guards are installed, and whether they work", _run_status),
    )
    group = Group.COORDINATE
    return [
        *(
            Command(name, group, summary, run, _render_statuses, _add_selection_arguments, _get_exit_code)
            for name, summary, run in management_commands
        ),
        Command("guard check", group, "Exit 3 if a staged file is locked by someone else", _run_check, lambda *_: None),
        Command(
            "guard hook",
            group,
            "Answer a hook event of an agent's CLI",
            _run_hook,
            _render_response,
            _add_hook_arguments,
        ),
    ]
