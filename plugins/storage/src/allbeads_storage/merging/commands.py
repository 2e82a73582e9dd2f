"""The commands `ab merge`, `ab merge-driver install` and `remove`, and `ab repair`."""

from argparse import ArgumentParser, Namespace

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen
from allbeads_storage.merging.driver import DriverStatus, FileMergeReport, install_driver, merge_files, remove_driver
from allbeads_storage.merging.target import TargetStore, find_target_store
lazy from allbeads_storage.merging.repair import RepairReport, repair_store

_MAX_NOTES = 20


def _add_target_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", nargs="?", help="a repository; default: the current one")
    parser.add_argument("--rig", metavar="NAME", help="a rig, in place of PATH")
    parser.add_argument("--context", metavar="NAME", help="the rig's context")


def _get_target(host: Host, arguments: Namespace) -> TargetStore:
    return find_target_store(host, arguments.path, arguments.rig, arguments.context)


def _add_merge_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("base", metavar="BASE", help="the version that both sides started from")
    parser.add_argument("ours", metavar="OURS", help="one side; the result replaces it")
    parser.add_argument("theirs", metavar="THEIRS", help="the other side")


def _run_merge(host: Host, arguments: Namespace) -> FileMergeReport:
    paths = [host.paths.expand(path, host.cwd) for path in (arguments.base, arguments.ours, arguments.theirs)]
    return merge_files(*paths)


def _render_notes(screen: Screen, report: FileMergeReport) -> None:
    for note in report["notes"][:_MAX_NOTES]:
        screen.line(note)
    if len(report["notes"]) > _MAX_NOTES:
        screen.line(f"And {len(report['notes']) - _MAX_NOTES} more like these.")


def _run_install(host: Host, arguments: Namespace) -> DriverStatus:
    return install_driver(_get_target(host, arguments))


def _run_remove(host: Host, arguments: Namespace) -> DriverStatus:
    return remove_driver(_get_target(host, arguments))


def _render_driver_status(screen: Screen, status: DriverStatus) -> None:
    other_driver = status["other_driver"]
    if status["installed"]:
        override_note = f" In this clone, that overrides `merge={other_driver}`." if other_driver else ""
        screen.line(f"git now merges {status['file']} bead by bead.{override_note}")
    else:
        method = f"with `merge={other_driver}`" if other_driver else "line by line"
        screen.line(f"git now merges {status['file']} {method}.")


def _add_repair_arguments(parser: ArgumentParser) -> None:
    _add_target_arguments(parser)
    parser.add_argument("--dry-run", action="store_true", help="say what would change, and write nothing")


def _run_repair(host: Host, arguments: Namespace) -> RepairReport:
    return repair_store(_get_target(host, arguments), dry_run=arguments.dry_run)


def _render_repair(screen: Screen, report: RepairReport) -> None:
    _render_notes(screen, report)
    defects = f"{report['repeated_lines']} repeated line(s) and {report['conflict_markers']} conflict marker(s)"
    if not report["changed"]:
        screen.line(f"{report['file']} has no repeated ids or conflict markers.")
    elif report["dry_run"]:
        screen.line(f"Would repair {defects} in {report['file']}.")
    else:
        screen.line(f"Repaired {defects} in {report['file']}. The change is not staged or committed.")
        screen.line(f"The old file is at {report['backup']}.")
    if line_numbers := report["unreadable_lines"]:
        screen.line(f"{len(line_numbers)} line(s) can't be read and stay as they are, from line {line_numbers[0]}.")


@hookimpl
def ab_commands() -> list[Command]:
    """Return the commands that merge and repair JSONL stores."""
    return [
        Command(
            "merge-driver install",
            Group.SET_UP,
            "Have git merge a JSONL store bead by bead",
            _run_install,
            _render_driver_status,
            _add_target_arguments,
        ),
        Command(
            "merge-driver remove",
            Group.SET_UP,
            "Remove the merge driver from a repository",
            _run_remove,
            _render_driver_status,
            _add_target_arguments,
        ),
        Command(
            "merge",
            Group.SET_UP,
            "Merge three versions of a JSONL store",
            _run_merge,
            _render_notes,
            _add_merge_arguments,
        ),
        Command(
            "repair",
            Group.SET_UP,
            "Fix duplicate ids and conflict markers in a JSONL store",
            _run_repair,
            _render_repair,
            _add_repair_arguments,
        ),
    ]
