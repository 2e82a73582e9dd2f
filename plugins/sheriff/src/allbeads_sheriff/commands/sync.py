"""`ab sheriff once` and `ab sync`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Column, Screen, Span
from allbeads_federation.api import add_scope_arguments, format_context_tag, get_scope
lazy from allbeads.cycle import CycleProblem
lazy from allbeads_sheriff.daemon.status import SideBranch
lazy from allbeads_sheriff.manual_sync import RigSyncResult, sync_rigs
lazy from allbeads_sheriff.single_cycle import SingleCycleResult, run_cycle_once


def format_rig_tag(context: str, rig_name: str) -> Span:
    """Return the tag of a rig, or "sheriff" for a report that belongs to no context."""
    return format_context_tag(context, rig_name) if context else "sheriff"


def render_problems(screen: Screen, problems: Iterable[CycleProblem]) -> None:
    """Print one line for each problem."""
    for problem in problems:
        rig_tag = format_rig_tag(problem["context"], problem["rig"])
        screen.line(rig_tag, " ", (problem["message"], "red"), f" {problem['hint']}".rstrip())


def render_side_branch(screen: Screen, context: str, rig_name: str, branches: SideBranch) -> None:
    """Print the reminder to merge a rig's side branch."""
    description = _describe_side_branch(branches["branch"], branches["side_branch"])
    screen.line(format_rig_tag(context, rig_name), " ", description, ". Merge that branch.")


def _describe_side_branch(branch: str | None, side_branch: str) -> str:
    return f"has beads waiting on {side_branch}, as {branch} refuses them"


def _add_dry_run_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="fetch, and report what would change")


def _run_once(host: Host, arguments: Namespace) -> SingleCycleResult:
    return run_cycle_once(host, dry_run=arguments.dry_run)


def _render_once(screen: Screen, result: SingleCycleResult) -> None:
    columns = [Column("Rig"), Column("Would be" if result["dry_run"] else "Change"), Column("What", "cut")]
    rows = [
        [format_rig_tag(change["context"], change["rig"]), change["action"], change["detail"]]
        for change in result["changes"]
    ]
    screen.table(columns, rows)
    for side_branch in result["side_branches"]:
        render_side_branch(screen, side_branch["context"], side_branch["rig"], side_branch)
    render_problems(screen, result["problems"])
    if rows or result["problems"] or result["side_branches"]:
        return
    if result["contexts_with_boss"]:
        screen.line("Everything is in step.")
    else:
        screen.line("No context has a Boss. Make one with `ab boss init`, or join one with `ab context add`.")


def _add_sync_arguments(parser: ArgumentParser) -> None:
    add_scope_arguments(parser)
    parser.add_argument("--all", action="store_true", help="every rig, even from inside one")
    _add_dry_run_argument(parser)


def _run_sync(host: Host, arguments: Namespace) -> list[RigSyncResult]:
    return sync_rigs(host, **get_scope(arguments), all_rigs=arguments.all, dry_run=arguments.dry_run)


def _render_sync(screen: Screen, results: list[RigSyncResult]) -> None:
    for result in results:
        context, rig_name = result["context"], result["rig"]
        if error := result["error"]:
            render_problems(
                screen, [{"context": context, "rig": rig_name, "message": error["message"], "hint": error["hint"]}]
            )
        else:
            screen.line(format_rig_tag(context, rig_name), " ", result["skipped"] or _describe_sync(result))


def _describe_sync(result: RigSyncResult) -> str:
    branch, side_branch = result["branch"], result["side_branch"]
    clauses = []
    if result["taken"]:
        verb = "would take in" if result["dry_run"] else "took in"
        clauses.append(f"{verb} {', '.join(result['taken'])}")
    if result["published"]:
        verb = "would publish" if result["dry_run"] else "published"
        clause = f"{verb} {', '.join(result['published'])}"
        if side_branch:
            clause += f" to {side_branch}, as {branch} is protected"
        elif branch:
            clause += f" to {branch}"
        clauses.append(clause)
    elif side_branch:
        clauses.append(_describe_side_branch(branch, side_branch))
    return "; ".join(clauses) or "is in step"


@hookimpl
def ab_commands() -> list[Command]:
    """Return the commands that synchronize without the daemon. Both exit with 1 if anything failed."""
    return [
        Command(
            "sheriff once",
            Group.SYNC,
            "Bring each Boss and its rigs in step, once",
            _run_once,
            _render_once,
            _add_dry_run_argument,
            lambda result: 1 if result["problems"] else 0,
        ),
        Command(
            "sync",
            Group.SYNC,
            "Publish your bead changes, and take in the remote's",
            _run_sync,
            _render_sync,
            _add_sync_arguments,
            lambda results: 1 if any(result["error"] for result in results) else 0,
        ),
    ]
