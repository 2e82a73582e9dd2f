"""The command `ask vote`."""

from argparse import ArgumentParser, Namespace

from allbeads.cli.arguments import CommaListAction, parse_duration
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command
from allbeads.screen import Column, Screen, Span
from allbeads_ask.commands.common import ExitCode, build_command, find_scoped_project, print_field
from allbeads_ask.questions import MAX_QUESTION_BYTES
from allbeads_federation.api import add_scope_arguments
lazy from allbeads_ask.api import VoteResult, hold_vote
lazy from allbeads_ask.history.events import Ballot

_EXIT_CODE_BY_STATUS = frozendict(decided=ExitCode.OK, undecided=ExitCode.NOT_ANSWERED, incomplete=ExitCode.UNAVAILABLE)


def _add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Exit codes: 0 decided, 1 undecided, 2 a role was unavailable, 4 any other error."
    parser.add_argument("question", metavar="QUESTION", help="or - for standard input")
    parser.add_argument("-o", "--option", action="append", metavar="TEXT", help="repeat for each; default: yes and no")
    parser.add_argument("--roles", action=CommaListAction, metavar="A,B", help="who votes; default: every role")
    parser.add_argument("--arbiter", metavar="ROLE", help="who breaks a tie; default: architect")
    parser.add_argument("--timeout", type=parse_duration, metavar="TIME", help="how long to wait for each role")
    add_scope_arguments(parser)


def _run_vote(host: Host, arguments: Namespace) -> VoteResult:
    question = host.read_input("-", MAX_QUESTION_BYTES) if arguments.question == "-" else arguments.question
    return hold_vote(
        find_scoped_project(host, arguments),
        question,
        arguments.option or (),
        arguments.roles or (),
        arbiter=arguments.arbiter,
        timeout=arguments.timeout,
    )


def _build_row(voter: str, ballot: Ballot) -> list[Span]:
    return [voter, ballot["option"] or (f"({ballot['status']})", "dim"), ballot["rationale"]]


def _render_result(screen: Screen, result: VoteResult) -> None:
    rows = [_build_row(ballot["role"], ballot) for ballot in result["ballots"]]
    if arbitration := result["arbitration"]:
        rows.append(_build_row(f"{arbitration['role']} (arbiter)", arbitration))
    screen.table([Column("Role"), Column("Vote", "wrap"), Column("Why", "wrap")], rows)
    print_field(screen, "RESULT", result["winner"] or result["status"])
    print_field(screen, "RATIONALE", result["rationale"])
    if result["decision"]:
        print_field(screen, "DECISION", result["decision"]["path"])


def _get_exit_code(result: VoteResult) -> int:
    return _EXIT_CODE_BY_STATUS[result["status"]]


@hookimpl
def ab_commands() -> list[Command]:
    """Provide `ask vote`."""
    summary = "Let roles vote, and record the result as a decision"
    return [build_command("ask vote", summary, _run_vote, _render_result, _add_arguments, _get_exit_code)]
