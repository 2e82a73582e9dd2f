"""The commands `ask AGENT QUESTION`, `ask collect`, `ask retry` and `ask drop`."""

import sys
from argparse import ArgumentParser, Namespace

from allbeads.cli.arguments import parse_count, parse_duration
from allbeads.errors import UsageError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command
from allbeads.screen import Screen
from allbeads_ask import questions
from allbeads_ask.commands.common import ExitCode, build_command, print_field
lazy from allbeads_ask.api import QuestionResult, ask_question, collect_answer, drop_question, retry_question

_EXIT_CODE_BY_STATUS = frozendict(
    {
        questions.ANSWERED: ExitCode.OK,
        questions.QUEUED: ExitCode.OK,  # only with --async, where acceptance is success
        questions.ANSWERING: ExitCode.OK,
        questions.UNANSWERED: ExitCode.NOT_ANSWERED,
        questions.ESCALATED: ExitCode.NOT_ANSWERED,
        questions.DROPPED: ExitCode.NOT_ANSWERED,
        questions.CYCLE: ExitCode.NOT_ANSWERED,
        questions.UNAVAILABLE: ExitCode.UNAVAILABLE,
        questions.TIMEOUT: ExitCode.TIMED_OUT,
        questions.OVERRAN: ExitCode.TIMED_OUT,
        questions.FAILED: ExitCode.ERROR,
    }
)


def _add_id_argument(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="as `ask` printed it")


def _add_timeout_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--timeout", type=parse_duration, metavar="TIME", help="how long to wait; default ASK_TIMEOUT, else 2m"
    )


def _add_wait_arguments(parser: ArgumentParser) -> None:
    _add_timeout_argument(parser)
    parser.add_argument("--async", dest="is_async", action="store_true", help="don't wait; see `ask collect`")
    parser.add_argument("--wait", action="store_true", help="keep waiting if the question is escalated to the user")


def _add_ask_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Exit codes: 0 answered, 1 could not answer, 2 unavailable, 3 timed out, 4 any other error."
    parser.add_argument("agent", metavar="AGENT", help="a role, or RIG:ROLE")
    parser.add_argument("question", metavar="QUESTION", nargs="*", help="default: standard input")
    _add_wait_arguments(parser)
    parser.add_argument("--retries", type=parse_count, metavar="N", help="after a crash or an outage; default 2")


def _add_collect_arguments(parser: ArgumentParser) -> None:
    _add_id_argument(parser)
    _add_timeout_argument(parser)


def _add_retry_arguments(parser: ArgumentParser) -> None:
    _add_id_argument(parser)
    _add_wait_arguments(parser)


def _run_ask(host: Host, arguments: Namespace) -> QuestionResult:
    if not arguments.question and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("There is no question.", f'Write: ask {arguments.agent} "QUESTION"')
    if arguments.question in ([], ["-"]):
        text = host.read_input("-", questions.MAX_QUESTION_BYTES)
    else:
        text = " ".join(arguments.question)
    return ask_question(
        host,
        arguments.agent,
        text,
        timeout=arguments.timeout,
        retries=arguments.retries,
        wait=not arguments.is_async,
        wait_for_user=arguments.wait,
    )


def _run_collect(host: Host, arguments: Namespace) -> QuestionResult:
    return collect_answer(host, arguments.id, timeout=arguments.timeout)


def _run_retry(host: Host, arguments: Namespace) -> QuestionResult:
    return retry_question(
        host, arguments.id, timeout=arguments.timeout, wait=not arguments.is_async, wait_for_user=arguments.wait
    )


def _run_drop(host: Host, arguments: Namespace) -> QuestionResult:
    return drop_question(host, arguments.id)


def _render_result(screen: Screen, result: QuestionResult) -> None:
    if result["status"] != questions.ANSWERED:
        print_field(screen, "STATUS", result["status"])
        print_field(screen, "ID", result["id"])
        for note in filter(None, (result["reason"], result["hint"])):
            screen.footnote(note)
        return
    print_field(screen, "ANSWER", result["answer"] or "")
    print_field(screen, "RATIONALE", result["rationale"] or "")
    print_field(screen, "REFS", ", ".join(result["refs"]))
    if result["actions"]:
        print_field(screen, "ACTIONS", "; ".join(result["actions"]))
    if result["followup"]:
        print_field(screen, "FOLLOWUP", result["followup"])
    if result["answered_by"] and result["answered_by"] != result["asked"]:
        print_field(screen, "ANSWERED_BY", result["answered_by"])


def _get_exit_code(result: QuestionResult) -> int:
    return _EXIT_CODE_BY_STATUS[result["status"]]


@hookimpl
def ab_commands() -> list[Command]:
    """Provide the commands that send and follow up on a question."""
    return [
        build_command("ask drop", "Dismiss a question that got no answer", _run_drop, _render_result, _add_id_argument),
        build_command(
            "ask", "Ask a standing role a question", _run_ask, _render_result, _add_ask_arguments, _get_exit_code
        ),
        build_command(
            "ask collect",
            "Wait for the answer to an earlier question",
            _run_collect,
            _render_result,
            _add_collect_arguments,
            _get_exit_code,
        ),
        build_command(
            "ask retry",
            "Requeue a question that got no answer",
            _run_retry,
            _render_result,
            _add_retry_arguments,
            _get_exit_code,
        ),
    ]
