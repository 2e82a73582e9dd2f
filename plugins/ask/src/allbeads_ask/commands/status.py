"""The commands `ask who`, `status`, `where`, `peek`, `log` and `tail`."""

import json
from argparse import ArgumentParser, Namespace
from functools import partial

from allbeads.cli.arguments import parse_count
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command
from allbeads.screen import Column, Screen
from allbeads_ask.commands.common import build_command, print_field
from allbeads_ask.dispatch import role_status
from allbeads_ask.dispatch.role_addresses import resolve_project, resolve_role
from allbeads_ask.dispatch.role_status import RoleLocation, RoleStatus
from allbeads_ask.history.events import Event
from allbeads_ask.questions import QuestionResult, summarize_text
from allbeads_ask.roles.project import AskProject
from allbeads_postmaster.api import CallerSession

_PARTICIPANT_KEYS = ("from", "to", "by")
_SUMMARY_KEYS = ("body", "answer", "decision", "reason", "path", "question")
"""The first of these that an event has is shown as its summary."""


def _add_rig_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--rig", metavar="NAME", help="default: the current directory's rig")


def _add_role_argument(parser: ArgumentParser) -> None:
    parser.add_argument("agent", metavar="AGENT", help="a role, or RIG:ROLE")


def _add_filter_arguments(parser: ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("agent", metavar="AGENT", nargs="?", help="a role, or RIG:ROLE; default every role")
    group.add_argument("--rig", metavar="NAME", help="every role of another rig")


def _add_log_arguments(parser: ArgumentParser, default_limit: int) -> None:
    _add_filter_arguments(parser)
    help_text = f"default {default_limit}; 0 for all"
    parser.add_argument("-n", "--limit", type=parse_count, default=default_limit, metavar="N", help=help_text)


def _resolve_filter(host: Host, arguments: Namespace) -> tuple[AskProject, str | None]:
    """Return the project and the role's name, which is None for all roles."""
    if arguments.agent:
        role = resolve_role(CallerSession(host), arguments.agent)
        return role.project, role.name
    return resolve_project(CallerSession(host), arguments.rig), None


def _run_who(host: Host, arguments: Namespace) -> list[RoleStatus]:
    return role_status.list_role_statuses(resolve_project(CallerSession(host), arguments.rig))


def _run_status(host: Host, arguments: Namespace) -> RoleStatus:
    return role_status.get_role_status(resolve_role(CallerSession(host), arguments.agent))


def _run_where(host: Host, arguments: Namespace) -> RoleLocation:
    return role_status.get_role_location(resolve_role(CallerSession(host), arguments.agent))


def _run_peek(host: Host, arguments: Namespace) -> list[QuestionResult]:
    return role_status.list_open_questions(*_resolve_filter(host, arguments))


def _run_log(host: Host, arguments: Namespace) -> list[Event]:
    return role_status.list_recent_events(*_resolve_filter(host, arguments), arguments.limit)


def _run_tail(host: Host, arguments: Namespace) -> None:
    for event in role_status.follow_events(*_resolve_filter(host, arguments), arguments.limit):
        if arguments.json:
            host.screen.out.write(json.dumps(event) + "\n")
        else:
            _render_log(host.screen, [event])
        host.screen.out.flush()


def _render_who(screen: Screen, statuses: list[RoleStatus]) -> None:
    if not statuses:
        screen.note("This rig has no roles yet. `ask init` writes four.")
    columns = [Column("Agent"), Column("Status"), Column("Inbox", is_number=True), Column("Last active"), Column("On")]
    rows = []
    for role in statuses:
        machines = ", ".join("here" if server["is_here"] else server["machine"] for server in role["processes"])
        rows.append([role["agent"], role["status"], str(role["inbox"]), role["last_active"] or "never", machines])
    screen.table(columns, rows)


def _render_status(screen: Screen, role: RoleStatus) -> None:
    print_field(screen, "STATUS", role["status"])
    print_field(screen, "INBOX", str(role["inbox"]))
    print_field(screen, "LAST_ACTIVE", role["last_active"] or "never")


def _render_where(screen: Screen, location: RoleLocation) -> None:
    screen.line(location["path"])


def _render_peek(screen: Screen, questions: list[QuestionResult]) -> None:
    if not questions:
        screen.note("There are no open questions.")
    columns = [Column("ID"), Column("Status"), Column("From", "drop"), Column("To"), Column("Question", "cut")]
    rows = [
        [question["id"], question["status"], question["from"], question["to"], summarize_text(question["question"])]
        for question in questions
    ]
    screen.table(columns, rows)


def _render_log(screen: Screen, events: list[Event]) -> None:
    for event in events:
        fields = {key: value for key, value in event.items() if value}
        participants = " -> ".join(str(fields[key]) for key in _PARTICIPANT_KEYS if key in fields)
        heading = f"{fields.get('id', '')} {participants}".strip()
        texts = [fields[key] for key in _SUMMARY_KEYS if key in fields]
        summary = summarize_text(str(texts[0])) if texts else ""
        screen.line((f"{event.get('timestamp', '')} ", "dim"), (str(event["type"]), "bold"), f" {heading}: {summary}")


@hookimpl
def ab_commands() -> list[Command]:
    """Provide the read-only commands."""
    add_log_arguments = partial(_add_log_arguments, default_limit=50)
    add_tail_arguments = partial(_add_log_arguments, default_limit=10)
    return [
        build_command("ask who", "List the roles, and where each is up", _run_who, _render_who, _add_rig_argument),
        build_command(
            "ask status", "Show whether a role is up, and its inbox", _run_status, _render_status, _add_role_argument
        ),
        build_command("ask where", "Print a role's directory", _run_where, _render_where, _add_role_argument),
        build_command(
            "ask peek", "List the questions that have no answer yet", _run_peek, _render_peek, _add_filter_arguments
        ),
        build_command("ask log", "Show what a role was asked and answered", _run_log, _render_log, add_log_arguments),
        build_command("ask tail", "Follow a role's log as it grows", _run_tail, _render_log, add_tail_arguments),
    ]
