"""The commands `ab create`, `update`, `close`, `reopen`, `delete` and `edit`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from functools import partial

from allbeads.cli.arguments import CommaListAction
from allbeads.errors import AbError, UsageError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.model import PARENT_CHILD
from allbeads.protocols.commands import Command, Group
from allbeads.protocols.writing import Change
from allbeads.screen import Screen
from allbeads_federation.commands.field_flags import add_field_arguments, get_caller, get_field_values
from allbeads_federation.commands.flags import (
    add_actor_argument,
    add_ref_argument,
    add_refs_argument,
    add_scope_arguments,
)
lazy from allbeads.records import FederatedBeadRecord
lazy from allbeads_federation.commands.editor import edit_field
lazy from allbeads_federation.commands.styles import render_changed_beads
lazy from allbeads_federation.edits.beads import close_bead, delete_bead, reopen_bead, update_bead
lazy from allbeads_federation.edits.creation import create_bead
lazy from allbeads_federation.edits.edges import add_edge, set_parent
lazy from allbeads_federation.queries.detail import get_bead
lazy from allbeads_federation.records import DeletedBead

type _OneOrMany[T] = T | list[T]


def _add_create_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "positional_title", metavar="TITLE", nargs="?", help="put -- before one that starts with a dash"
    )
    add_scope_arguments(parser)
    add_field_arguments(parser)
    parser.add_argument(
        "-l", "--label", "--labels", action=CommaListAction, default=(), help="may repeat, or hold several with commas"
    )
    parser.add_argument("--parent", metavar="REF", help="make it a child, by default in the parent's rig")
    parser.add_argument("--no-inherit-labels", action="store_true", help="do not copy the parent's labels")
    parser.add_argument(
        "--deps",
        action=CommaListAction,
        default=(),
        help="REF that it waits for, TYPE:REF such as discovered-from:REF, or blocks:REF for one that waits for it",
    )
    parser.add_argument("--waits-for", metavar="REF", help="not ready until all the children of REF have closed")
    parser.add_argument("--silent", action="store_true", help="print only the id")


def _run_create(host: Host, arguments: Namespace) -> FederatedBeadRecord | str:
    if (arguments.positional_title is None) == (arguments.title is None):
        raise UsageError("A bead needs one title.", 'For example: ab create "Fix the login page"')
    deps = list(arguments.deps)
    if arguments.waits_for:
        deps.append(f"waits-for:{arguments.waits_for}")
    bead = create_bead(
        host,
        {"title": arguments.positional_title, **get_field_values(host, arguments)},
        labels=arguments.label,
        parent=arguments.parent,
        deps=deps,
        inherit_labels=not arguments.no_inherit_labels,
        caller=get_caller(arguments),
    )
    return bead["id"] if arguments.silent and not arguments.json else bead


def _render_created(screen: Screen, result: FederatedBeadRecord | str) -> None:
    if isinstance(result, str):
        screen.line(result)
    else:
        render_changed_beads("Created", screen, result)


def _add_update_arguments(parser: ArgumentParser) -> None:
    add_refs_argument(parser)
    parser.add_argument("--claim", action="store_true", help="take it and start it; exit 3 if someone else has")
    parser.add_argument("-s", "--status", help="open, in_progress, blocked, deferred or closed")
    add_field_arguments(parser)
    parser.add_argument("--append-notes", metavar="TEXT", default="", help="add this to its notes")
    parser.add_argument("--add-label", action=CommaListAction, default=(), metavar="LABEL", help="add these labels")
    parser.add_argument(
        "--remove-label", action=CommaListAction, default=(), metavar="LABEL", help="remove these labels"
    )
    parser.add_argument("--parent", metavar="REF", help="move it under this bead; '' for none")
    parser.add_argument("-f", "--force", action="store_true", help="with `--status closed`, as for `ab close`")


def _run_update(host: Host, arguments: Namespace) -> _OneOrMany[FederatedBeadRecord]:
    change = Change(
        get_field_values(host, arguments),
        arguments.add_label,
        arguments.remove_label,
        arguments.append_notes,
        claim="repeatable" if arguments.claim else "no",
        force=arguments.force,
    )
    if change == Change(force=arguments.force) and arguments.parent is None:
        raise UsageError("There is nothing to change.", "See `ab update --help`.")
    caller = get_caller(arguments)

    def update_one(ref: str) -> FederatedBeadRecord:
        if arguments.parent:  # an invalid parent must prevent the other changes too
            add_edge(host, ref, arguments.parent, PARENT_CHILD, caller, dry_run=True)
        bead = update_bead(host, ref, change, caller)
        if arguments.parent is None:
            return bead
        set_parent(host, bead["uri"], arguments.parent, caller)
        return get_bead(host, bead["uri"])

    return _apply_to_refs(arguments.refs, update_one)


def _add_status_change_arguments(parser: ArgumentParser, force_help: str | None = None) -> None:
    add_refs_argument(parser)
    parser.add_argument("-r", "--reason", default="", metavar="TEXT", help="the reason, which is stored with the bead")
    if force_help:
        parser.add_argument("-f", "--force", action="store_true", help=force_help)
    add_actor_argument(parser)


def _run_close(host: Host, arguments: Namespace) -> _OneOrMany[FederatedBeadRecord]:
    close = partial(close_bead, host, reason=arguments.reason, force=arguments.force, caller=get_caller(arguments))
    return _apply_to_refs(arguments.refs, close)


def _run_reopen(host: Host, arguments: Namespace) -> _OneOrMany[FederatedBeadRecord]:
    reopen = partial(reopen_bead, host, reason=arguments.reason, caller=get_caller(arguments))
    return _apply_to_refs(arguments.refs, reopen)


def _run_delete(host: Host, arguments: Namespace) -> _OneOrMany[DeletedBead]:
    delete = partial(delete_bead, host, reason=arguments.reason, force=arguments.force, caller=get_caller(arguments))
    return _apply_to_refs(arguments.refs, delete)


def _apply_to_refs[T: FederatedBeadRecord | DeletedBead](
    refs: Sequence[str], action: Callable[[str], T]
) -> _OneOrMany[T]:
    """Return one result for one REF, and a list for several. The first error stops it, and lists the changed beads."""
    results: list[T] = []
    for ref in refs:
        try:
            results.append(action(ref))
        except AbError as error:
            if uris := [bead["uri"] for bead in results]:
                error.details["done"] = uris
                error.hint += f" Already done: {', '.join(uris)}."
            raise
    return results if len(results) > 1 else results[0]


def _add_edit_arguments(parser: ArgumentParser) -> None:
    add_ref_argument(parser)
    group = parser.add_mutually_exclusive_group()
    for field in ("description", "title", "design", "notes", "acceptance_criteria"):
        name = field.removesuffix("_criteria")
        group.add_argument(
            f"--{name}", dest="field", action="store_const", const=field, default="description", help=f"edit its {name}"
        )
    add_actor_argument(parser)


def _run_edit(host: Host, arguments: Namespace) -> FederatedBeadRecord:
    return edit_field(host, arguments.ref, arguments.field, get_caller(arguments))


def _render_changed(screen: Screen, beads: _OneOrMany[FederatedBeadRecord | DeletedBead], verb: str) -> None:
    """Defer the import of `styles`, which `--json` does not need."""
    render_changed_beads(verb, screen, beads)


@hookimpl
def ab_commands() -> list[Command]:
    """Return the commands that change beads."""
    close_force_help = "even if it is blocked, pinned or an epic with unfinished children"
    delete_force_help = "really delete; without it, only say what would be deleted"
    return [
        Command("create", Group.CHANGE, "Add a bead to a rig", _run_create, _render_created, _add_create_arguments),
        Command(
            "update",
            Group.CHANGE,
            "Change beads' fields, or claim them",
            _run_update,
            partial(_render_changed, verb="Updated"),
            _add_update_arguments,
        ),
        Command(
            "close",
            Group.CHANGE,
            "Close beads",
            _run_close,
            partial(_render_changed, verb="Closed"),
            partial(_add_status_change_arguments, force_help=close_force_help),
        ),
        Command(
            "reopen",
            Group.CHANGE,
            "Open closed beads again",
            _run_reopen,
            partial(_render_changed, verb="Reopened"),
            _add_status_change_arguments,
        ),
        Command(
            "delete",
            Group.CHANGE,
            "Delete beads",
            _run_delete,
            partial(_render_changed, verb="Deleted"),
            partial(_add_status_change_arguments, force_help=delete_force_help),
        ),
        Command(
            "edit",
            Group.CHANGE,
            "Edit a bead's description or another text in your editor",
            _run_edit,
            partial(_render_changed, verb="Edited"),
            _add_edit_arguments,
        ),
    ]
