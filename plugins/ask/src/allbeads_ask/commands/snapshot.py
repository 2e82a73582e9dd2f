"""The `ask snapshot` commands."""

from argparse import ArgumentParser, Namespace

from allbeads.cli.arguments import parse_count
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command
from allbeads.screen import Column, Screen
from allbeads_ask.commands.common import ExitCode, build_command, find_scoped_project
from allbeads_ask.questions import summarize_text
from allbeads_federation.api import add_scope_arguments
lazy from allbeads_ask import api

_STYLE_BY_DIFF_PREFIX = frozendict({"+": "green", "-": "red", "@": "dim"})


def _add_save_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", nargs="?", help="default: today's date")
    parser.add_argument("-m", "--note", default="", help="a description")
    add_scope_arguments(parser)


def _add_name_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="a snapshot or a branch")
    add_scope_arguments(parser)


def _add_diff_arguments(parser: ArgumentParser) -> None:
    _add_name_arguments(parser)
    parser.add_argument("other", metavar="OTHER", nargs="?", help="default: the current files")


def _add_branch_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the name of the new branch")
    parser.add_argument("--from", dest="source", metavar="SNAPSHOT", help="default: the current files")
    parser.add_argument("-m", "--note", default="", help="a description")
    add_scope_arguments(parser)


def _add_replay_arguments(parser: ArgumentParser) -> None:
    _add_name_arguments(parser)
    parser.add_argument(
        "--on", metavar="NAME", help="ask the roles of this snapshot or branch; default: the current roles"
    )
    parser.add_argument("--role", metavar="ROLE", help="only this role's questions")
    parser.add_argument(
        "-n", "--limit", type=parse_count, default=20, metavar="N", help="the latest N; default 20, 0 for all"
    )
    parser.add_argument("--dry-run", action="store_true", help="list the questions, and ask nothing")


def _run_list(host: Host, arguments: Namespace) -> list[api.Snapshot]:
    return api.list_snapshots(find_scoped_project(host, arguments))


def _run_save(host: Host, arguments: Namespace) -> api.Snapshot:
    return api.save_snapshot(find_scoped_project(host, arguments), arguments.name, arguments.note)


def _run_diff(host: Host, arguments: Namespace) -> list[api.FileDiff]:
    return api.diff_snapshots(find_scoped_project(host, arguments), arguments.name, arguments.other)


def _run_restore(host: Host, arguments: Namespace) -> api.RestoreResult:
    return api.restore_snapshot(find_scoped_project(host, arguments), arguments.name)


def _run_branch(host: Host, arguments: Namespace) -> api.Snapshot:
    return api.create_branch(find_scoped_project(host, arguments), arguments.name, arguments.source, arguments.note)


def _run_delete(host: Host, arguments: Namespace) -> api.DeletedSnapshot:
    return api.delete_snapshot(find_scoped_project(host, arguments), arguments.name)


def _run_replay(host: Host, arguments: Namespace) -> api.ReplayResult:
    return api.replay_snapshot(
        find_scoped_project(host, arguments),
        arguments.name,
        on=arguments.on,
        role_name=arguments.role,
        limit=arguments.limit,
        dry_run=arguments.dry_run,
    )


def _render_list(screen: Screen, snapshots: list[api.Snapshot]) -> None:
    columns = [Column("Name"), Column("Kind"), Column("Created"), Column("From", "drop"), Column("Note", "cut")]
    rows = [
        [snapshot["name"], snapshot["kind"], snapshot["created_at"], snapshot["from"], snapshot["note"]]
        for snapshot in snapshots
    ]
    screen.table(columns, rows)
    if not snapshots:
        screen.note("There are no snapshots. `ask snapshot save` makes one.")


def _render_saved(screen: Screen, snapshot: api.Snapshot) -> None:
    screen.line(f"Saved {snapshot['files']} files as the {snapshot['kind']} ", (snapshot["name"], "bold"), ".")
    if snapshot["kind"] == "branch":
        screen.line(f'Ask it with: ASK_BRANCH={snapshot["name"]} ask ROLE "QUESTION"')


def _render_diff(screen: Screen, diffs: list[api.FileDiff]) -> None:
    for diff in diffs:
        screen.line((f"{diff['change']} {diff['path']}", "bold"))
        for line in diff["diff"].expandtabs(4).splitlines():
            screen.line("  ", (line, _STYLE_BY_DIFF_PREFIX.get(line[:1], "")))
    if not diffs:
        screen.note("Nothing differs.")


def _render_restore(screen: Screen, result: api.RestoreResult) -> None:
    screen.line(f"Restored {result['name']}: {len(result['restored'])} written, {len(result['removed'])} removed.")
    for path in result["left"]:
        screen.warn(f"{path} changed during the restore, and was left as it is.")
    if result["backup"]:
        screen.line(f"To undo it: ask snapshot restore {result['backup']}")


def _render_delete(screen: Screen, snapshot: api.DeletedSnapshot) -> None:
    screen.line(f"Deleted {snapshot['name']}.")


def _render_replay(screen: Screen, replay: api.ReplayResult) -> None:
    for entry in replay["questions"]:
        screen.line((entry["result"], "bold"), f"  {entry['role']}: {summarize_text(entry['question'])}")
        if entry["result"] in ("different", "unanswered"):
            screen.text(f"then: {entry['then']}", indent=2)
            screen.text(f"now: {entry['now'] or entry['reason']}", indent=2)
        if entry["result"] == "different" and entry["changed_inputs"]:
            screen.line(f"  changed since: {', '.join(entry['changed_inputs'])}")
    if replay["left_out"]:
        screen.footnote(f"Earlier questions left out: {replay['left_out']}. `--limit 0` asks them all.")
    if not replay["questions"]:
        screen.note(f"{replay['name']} has no such answered questions.")


def _get_replay_exit_code(replay: api.ReplayResult) -> int:
    has_unanswered = any(entry["result"] == "unanswered" for entry in replay["questions"])
    return ExitCode.NOT_ANSWERED if has_unanswered else ExitCode.OK


@hookimpl
def ab_commands() -> list[Command]:
    """Provide `ask snapshot` and its subcommands."""
    return [
        build_command("ask snapshot", "List snapshots and branches", _run_list, _render_list, add_scope_arguments),
        build_command("ask snapshot list", "List snapshots and branches", _run_list, _render_list, add_scope_arguments),
        build_command(
            "ask snapshot save",
            "Save the roles, their memory and the shared files",
            _run_save,
            _render_saved,
            _add_save_arguments,
        ),
        build_command(
            "ask snapshot diff", "Show what has changed since a snapshot", _run_diff, _render_diff, _add_diff_arguments
        ),
        build_command(
            "ask snapshot restore",
            "Back up the current files, and restore a snapshot",
            _run_restore,
            _render_restore,
            _add_name_arguments,
        ),
        build_command(
            "ask snapshot branch",
            "Create a separate copy of the roles for experiments",
            _run_branch,
            _render_saved,
            _add_branch_arguments,
        ),
        build_command(
            "ask snapshot delete",
            "Permanently delete a snapshot or a branch",
            _run_delete,
            _render_delete,
            _add_name_arguments,
        ),
        build_command(
            "ask snapshot replay",
            "Ask a snapshot's questions again, and compare",
            _run_replay,
            _render_replay,
            _add_replay_arguments,
            _get_replay_exit_code,
        ),
    ]
