"""The `ab lock` commands."""

from argparse import ArgumentParser, Namespace
from functools import partial

from allbeads.cli.arguments import parse_count, parse_duration
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads_postmaster.commands.flags import add_agent_flag
from allbeads_postmaster.commands.renderers import render_lock_change, render_locks
from allbeads_postmaster.direct import run_operation
from allbeads_postmaster.lock_operations import (
    DEFAULT_TTL,
    acquire_locks,
    break_locks,
    list_locks,
    release_locks,
    renew_locks,
)
lazy from allbeads_postmaster.records import Lock


def _add_path_arguments(parser: ArgumentParser, nargs: str, help_text: str) -> None:
    parser.add_argument("paths", metavar="PATH", nargs=nargs, help=help_text)
    parser.add_argument("--rig", metavar="NAME", help="when acting as the user; default: the current directory's")


def _add_ttl_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--ttl", type=parse_duration, default=DEFAULT_TTL, metavar="TIME", help="how long it lasts (default 1h)"
    )


def _add_acquire_arguments(parser: ArgumentParser) -> None:
    _add_path_arguments(parser, "+", "files, directories or quoted globs: all are locked, or none")
    add_agent_flag(parser)
    _add_ttl_flag(parser)
    parser.add_argument("-r", "--reason", default="", metavar="TEXT", help="shown to agents that are refused")
    parser.add_argument("--shared", action="store_true", help="allow other shared locks, but no exclusive one")
    parser.add_argument("--wait", type=parse_duration, default=0, metavar="TIME", help="queue for up to this long")
    parser.add_argument("--steal", action="store_true", help="if it is held, ask the user to transfer it")


def _run_acquire(host: Host, arguments: Namespace) -> list[Lock]:
    return run_operation(
        host,
        acquire_locks,
        agent=arguments.agent,
        paths=arguments.paths,
        ttl=arguments.ttl,
        exclusive=not arguments.shared,
        reason=arguments.reason,
        wait=arguments.wait,
        steal=arguments.steal,
        folder=host.cwd,
        rig=arguments.rig,
    )


def _add_release_arguments(parser: ArgumentParser) -> None:
    _add_path_arguments(parser, "*", "as they were acquired; default: all your locks")
    add_agent_flag(parser)


def _run_release(host: Host, arguments: Namespace) -> list[Lock]:
    return run_operation(
        host, release_locks, agent=arguments.agent, paths=arguments.paths, folder=host.cwd, rig=arguments.rig
    )


def _add_renew_arguments(parser: ArgumentParser) -> None:
    _add_release_arguments(parser)
    _add_ttl_flag(parser)


def _run_renew(host: Host, arguments: Namespace) -> list[Lock]:
    return run_operation(
        host,
        renew_locks,
        agent=arguments.agent,
        paths=arguments.paths,
        ttl=arguments.ttl,
        folder=host.cwd,
        rig=arguments.rig,
    )


def _add_list_arguments(parser: ArgumentParser) -> None:
    _add_path_arguments(parser, "*", "only the locks that cover these")
    parser.add_argument("--context", metavar="NAME", help="only this context")


def _run_list(host: Host, arguments: Namespace) -> list[Lock]:
    return run_operation(
        host, list_locks, context=arguments.context, paths=arguments.paths, folder=host.cwd, rig=arguments.rig
    )


def _add_break_arguments(parser: ArgumentParser) -> None:
    _add_path_arguments(parser, "*", "break every lock that covers these")
    parser.add_argument("--id", type=parse_count, action="append", default=[], help="break this lock")
    parser.add_argument("--holder", metavar="NAME@RIG", help="only this agent's; alone, all of them")
    parser.add_argument("-r", "--reason", default="", metavar="TEXT", help="sent to the holder")


def _run_break(host: Host, arguments: Namespace) -> list[Lock]:
    return run_operation(
        host,
        break_locks,
        paths=arguments.paths,
        ids=arguments.id,
        holder=arguments.holder,
        reason=arguments.reason,
        folder=host.cwd,
        rig=arguments.rig,
    )


@hookimpl
def ab_commands() -> list[Command]:
    """Provide the commands."""
    return [
        Command(
            "lock list",
            Group.COORDINATE,
            "List the held locks and their waiters",
            _run_list,
            render_locks,
            _add_list_arguments,
        ),
        Command(
            "lock acquire",
            Group.COORDINATE,
            "Lock files; exit 3 if someone else has them",
            _run_acquire,
            partial(render_lock_change, verb="Locked", show_expiry=True),
            _add_acquire_arguments,
        ),
        Command(
            "lock release",
            Group.COORDINATE,
            "Release locks",
            _run_release,
            partial(render_lock_change, verb="Released"),
            _add_release_arguments,
        ),
        Command(
            "lock renew",
            Group.COORDINATE,
            "Extend the expiry of locks",
            _run_renew,
            partial(render_lock_change, verb="Renewed", show_expiry=True),
            _add_renew_arguments,
        ),
        Command(
            "lock break",
            Group.COORDINATE,
            "Revoke another holder's locks",
            _run_break,
            partial(render_lock_change, verb="Broke the lock on"),
            _add_break_arguments,
        ),
    ]
