"""The commands `ab prime`, `info`, `onboard`, `setup`, `quickstart` and `human`."""

from argparse import ArgumentParser, Namespace

from allbeads.errors import ExitCode
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen
from allbeads_setup.agent_guidance.guides import HUMAN_GUIDE, QUICKSTART_GUIDE, Guide, build_onboarding_guide
lazy from allbeads_setup.agent_guidance.instructions import SetupResult, update_instruction_files
lazy from allbeads_setup.agent_guidance.prime import Briefing, build_briefing, format_briefing
lazy from allbeads_setup.agent_guidance.scope import ScopeInfo, describe_scope


def _add_context_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--context", metavar="NAME", help="default: that of the current rig, or the only one")


def _add_prime_arguments(parser: ArgumentParser) -> None:
    _add_context_argument(parser)
    parser.add_argument("--rig-only", action="store_true", help="print nothing outside a rig; use it in a global hook")


def _run_prime(host: Host, arguments: Namespace) -> Briefing:
    return build_briefing(host, arguments.context, arguments.rig_only)


def _render_prime(screen: Screen, briefing: Briefing) -> None:
    # The lines are already sanitized, and a terminal must get the same text as a pipe.
    screen.out.writelines(f"{line}\n" for line in format_briefing(briefing))


def _run_info(host: Host, arguments: Namespace) -> ScopeInfo:
    return describe_scope(host, arguments.context)


def _render_info(screen: Screen, result: ScopeInfo) -> None:
    rows = {"Version": result["version"], "Config": result["config"], "Context": result["context"]}
    for rig in result["rigs"]:
        if rig["name"] == result["rig"]:
            rows["This rig"] = f"{rig['name']}, at {rig['path']} ({rig['layout'] or 'unreadable'})"
    rows["All rigs"] = ", ".join(rig["name"] for rig in result["rigs"])
    if summary := result["summary"]:
        rows["Beads"] = (
            f"{summary['ready_issues']} ready, {summary['in_progress_issues']} in progress, "
            f"{summary['blocked_issues']} blocked, {summary['closed_issues']} closed, {summary['total_issues']} total"
        )
    for label, value in rows.items():
        if value:
            screen.line((label.ljust(10), "bold"), value)
    for notice in (*result["notices"], "`ab prime` briefs an agent, and `ab human` a person."):
        screen.line(notice)


def _render_guide(screen: Screen, guide: Guide) -> None:
    screen.line((f"# {guide['title']}", "bold"))
    for section in guide["sections"]:
        screen.line()
        screen.line((f"## {section['heading']}", "bold"))
        screen.text(section["text"])
        width = max(map(len, section["commands"]))
        for command, description in section["commands"].items():
            screen.line("  ", (command.ljust(width), "cyan"), (f"  # {description}", "dim"))


def _add_setup_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="agents|claude|gemini", help="only these files (default all three)")
    parser.add_argument("--remove", action="store_true", help="remove the section")
    parser.add_argument("--dry-run", action="store_true", help="show what would change, and change nothing")


def _run_setup(host: Host, arguments: Namespace) -> SetupResult:
    return update_instruction_files(host, arguments.files, remove=arguments.remove, dry_run=arguments.dry_run)


def _render_setup(screen: Screen, result: SetupResult) -> None:
    for file in result["files"]:
        action = f"section {file['action']}" if file["action"] in ("added", "updated", "removed") else file["action"]
        screen.line((file["file"], "bold"), f": {action}. {file['note']}".rstrip())
    screen.line(f"In {result['folder']}. {'This was a dry run.' if result['dry_run'] else 'Nothing was committed.'}")


def _get_setup_exit_code(result: SetupResult) -> int:
    is_removal_incomplete = result["remove"] and any(file["action"] == "kept" for file in result["files"])
    return ExitCode.FAILED if is_removal_incomplete else ExitCode.DONE


@hookimpl
def ab_commands() -> list[Command]:
    """Return the guidance commands."""
    return [
        Command(
            "prime",
            Group.BRIEF,
            "Brief an agent at the start of a session",
            _run_prime,
            _render_prime,
            _add_prime_arguments,
        ),
        Command(
            "info", Group.BRIEF, "Show the current context and rig", _run_info, _render_info, _add_context_argument
        ),
        Command(
            "onboard",
            Group.BRIEF,
            "Teach an agent the workflow",
            lambda _, arguments: build_onboarding_guide(arguments.full),
            _render_guide,
            lambda parser: parser.add_argument("--full", action="store_true", help="the whole guide"),
        ),
        Command(
            "setup",
            Group.BRIEF,
            "Add a section to AGENTS.md, CLAUDE.md and GEMINI.md",
            _run_setup,
            _render_setup,
            _add_setup_arguments,
            _get_setup_exit_code,
        ),
        Command("quickstart", Group.SET_UP, "Show the first steps", lambda *_: QUICKSTART_GUIDE, _render_guide),
        Command(
            "human", Group.SET_UP, "List the few commands that a person needs", lambda *_: HUMAN_GUIDE, _render_guide
        ),
    ]
