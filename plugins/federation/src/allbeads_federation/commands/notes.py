"""The commands for labels, comments and memories."""

from argparse import ArgumentParser, Namespace

from allbeads.errors import UsageError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen
from allbeads_federation.commands.flags import add_actor_argument, add_ref_argument, add_scope_arguments, get_scope
lazy from allbeads.protocols.writing import Change
lazy from allbeads.records import CommentRecord, FederatedBeadRecord
lazy from allbeads_federation.commands.field_flags import get_caller
lazy from allbeads_federation.commands.styles import format_context_tag, render_comments
lazy from allbeads_federation.edits.beads import update_bead
lazy from allbeads_federation.edits.fields import MAX_TEXT_BYTES
lazy from allbeads_federation.edits.notes import add_comment, delete_memory, save_memory
lazy from allbeads_federation.queries.detail import get_bead
lazy from allbeads_federation.queries.lists import list_memories
lazy from allbeads_federation.records import MemoryChange, MemoryRecord


def _add_label_arguments(parser: ArgumentParser) -> None:
    add_ref_argument(parser)
    parser.add_argument("labels", metavar="LABEL", nargs="+", help="one or more")
    add_actor_argument(parser)


def _get_labels(arguments: Namespace) -> list[str]:
    return [label for argument in arguments.labels for label in argument.split(",")]


def _run_label_add(host: Host, arguments: Namespace) -> FederatedBeadRecord:
    return update_bead(host, arguments.ref, Change(add_labels=_get_labels(arguments)), get_caller(arguments))


def _run_label_remove(host: Host, arguments: Namespace) -> FederatedBeadRecord:
    return update_bead(host, arguments.ref, Change(remove_labels=_get_labels(arguments)), get_caller(arguments))


def _render_bead_labels(screen: Screen, bead: FederatedBeadRecord) -> None:
    screen.line((bead["uri"], "cyan"), "  ", ", ".join(bead.get("labels") or ["(no labels)"]))


def _run_label_list(host: Host, arguments: Namespace) -> list[str]:
    return get_bead(host, arguments.ref, **get_scope(arguments)).get("labels") or []


def _render_labels(screen: Screen, labels: list[str]) -> None:
    for label in labels:
        screen.line(label)


def _run_comments(host: Host, arguments: Namespace) -> list[CommentRecord]:
    return get_bead(host, arguments.ref, **get_scope(arguments)).get("comments") or []


def _render_comment_list(screen: Screen, comments: list[CommentRecord]) -> None:
    if not comments:
        screen.note("There are no comments.")
    render_comments(screen, comments)


def _add_comment_arguments(parser: ArgumentParser) -> None:
    add_ref_argument(parser)
    parser.add_argument("text", metavar="TEXT", nargs="?", help="the comment")
    parser.add_argument("-f", "--file", help="read the text from a file, or with - from standard input")
    add_actor_argument(parser)


def _run_comments_add(host: Host, arguments: Namespace) -> CommentRecord:
    if (arguments.text is None) == (arguments.file is None):
        raise UsageError("A comment needs its text, or else --file.", "See `ab comments add --help`.")
    text = arguments.text if arguments.file is None else host.read_input(arguments.file, MAX_TEXT_BYTES)
    return add_comment(host, arguments.ref, text, get_caller(arguments))


def _render_added_comment(screen: Screen, comment: CommentRecord) -> None:
    screen.line("Commented on ", (comment["issue_id"], "cyan"))


def _add_remember_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", help="the fact")
    parser.add_argument("--key", help="its name; giving one again replaces that memory")
    add_scope_arguments(parser)
    add_actor_argument(parser)


def _run_remember(host: Host, arguments: Namespace) -> MemoryChange:
    return save_memory(host, arguments.text, arguments.key, get_caller(arguments))


def _add_forget_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("key", metavar="KEY", help="as `ab memories` lists it")
    add_scope_arguments(parser)
    add_actor_argument(parser)


def _run_forget(host: Host, arguments: Namespace) -> MemoryChange:
    return delete_memory(host, arguments.key, get_caller(arguments))


def _render_memory_change(screen: Screen, memory: MemoryChange) -> None:
    rig_tag = format_context_tag(memory["context"], memory["rig"])
    screen.line(f"{memory['action'].capitalize()} ", (memory["key"], "cyan"), " in ", rig_tag)


def _add_memories_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("terms", metavar="TEXT", nargs="*", help="only memories that contain these words")
    add_scope_arguments(parser)


def _run_memories(host: Host, arguments: Namespace) -> list[MemoryRecord]:
    return list_memories(host, " ".join(arguments.terms), **get_scope(arguments))


def _render_memories(screen: Screen, memories: list[MemoryRecord]) -> None:
    if not memories:
        screen.note("There are no such memories. `ab remember TEXT` stores one.")
    for memory in memories:
        screen.line((memory["key"], "cyan"), "  ", format_context_tag(memory["context"], memory["rig"]))
        screen.text(memory["value"], indent=2)


@hookimpl
def ab_commands() -> list[Command]:
    """Return the commands for labels, comments and memories."""
    return [
        Command("label add", Group.CHANGE, "Label a bead", _run_label_add, _render_bead_labels, _add_label_arguments),
        Command(
            "label remove", Group.CHANGE, "Remove labels", _run_label_remove, _render_bead_labels, _add_label_arguments
        ),
        Command("label list", Group.FIND, "List a bead's labels", _run_label_list, _render_labels, add_ref_argument),
        Command(
            "comments", Group.FIND, "Read a bead's comments", _run_comments, _render_comment_list, add_ref_argument
        ),
        Command(
            "comments add",
            Group.CHANGE,
            "Comment on a bead",
            _run_comments_add,
            _render_added_comment,
            _add_comment_arguments,
        ),
        Command(
            "remember",
            Group.BRIEF,
            "Store a fact with a rig, for later sessions",
            _run_remember,
            _render_memory_change,
            _add_remember_arguments,
        ),
        Command(
            "memories",
            Group.BRIEF,
            "List or search the stored facts",
            _run_memories,
            _render_memories,
            _add_memories_arguments,
        ),
        Command(
            "forget", Group.BRIEF, "Delete a stored fact", _run_forget, _render_memory_change, _add_forget_arguments
        ),
    ]
