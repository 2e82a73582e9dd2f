"""The `ab mail` commands, except `ab mail move`."""

from argparse import ArgumentParser, Namespace
from functools import partial

from allbeads.cli.arguments import CommaListAction, parse_count, parse_duration
from allbeads.errors import UsageError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads_postmaster.commands import renderers
from allbeads_postmaster.commands.flags import add_agent_flag
from allbeads_postmaster.direct import run_operation
from allbeads_postmaster.limits import MAX_BODY_BYTES
from allbeads_postmaster.mail.delivery import IMPORTANCE_LEVELS
lazy from allbeads_postmaster.mail.mailboxes import get_thread, list_inbox, mark_message, search_messages
lazy from allbeads_postmaster.mail.outbox import reply_to_message, send_message
lazy from allbeads_postmaster.mail.presence import list_agents, record_heartbeat
lazy from allbeads_postmaster.mail.requests import decide_request, list_requests
lazy from allbeads_postmaster.records import AgentPresence, Message, RequestDecision


def _add_message_argument(parser: ArgumentParser) -> None:
    parser.add_argument("message", metavar="ID", help="such as 12, or work/12")


def _add_limit_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-n", "--limit", type=parse_count, default=50, metavar="N", help="default 50; 0 for up to 1,000"
    )


def _add_compose_flags(parser: ArgumentParser) -> None:
    add_agent_flag(parser)
    parser.add_argument("-b", "--body", default="", metavar="TEXT", help="the message")
    parser.add_argument("--body-file", metavar="FILE", help="read the body from a file, or with - from standard input")
    for flag, role in (("--to", "who gets it"), ("--cc", "who gets a copy"), ("--bcc", "who gets a hidden copy")):
        parser.add_argument(flag, action=CommaListAction, default=(), metavar="ADDRESS", help=f"{role}; may repeat")
    parser.add_argument("--key", help="sending again with the same key sends nothing new")


def _read_body(host: Host, arguments: Namespace) -> str:
    if arguments.body_file is None:
        return str(arguments.body)
    if arguments.body:
        raise UsageError("The body is given twice.", "Use either --body or --body-file.")
    return host.read_input(arguments.body_file, MAX_BODY_BYTES)


def _add_send_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "An address is NAME@RIG, all@RIG or human@localhost."
    _add_compose_flags(parser)
    parser.add_argument("-s", "--subject", required=True, help="one line")
    parser.add_argument("-t", "--type", help="notify (default), request or broadcast")
    parser.add_argument("--thread", metavar="NAME", help="such as a bead's id")
    parser.add_argument("--importance", choices=IMPORTANCE_LEVELS, default="normal", help="default normal")
    parser.add_argument("--critical", action="store_true", help="deliver it again until it is acknowledged")


def _run_send(host: Host, arguments: Namespace) -> Message:
    return run_operation(
        host,
        send_message,
        agent=arguments.agent,
        to=arguments.to,
        cc=arguments.cc,
        bcc=arguments.bcc,
        subject=arguments.subject,
        body=_read_body(host, arguments),
        type=arguments.type,
        thread=arguments.thread,
        importance=arguments.importance,
        critical=arguments.critical,
        key=arguments.key,
    )


def _add_reply_arguments(parser: ArgumentParser) -> None:
    _add_message_argument(parser)
    _add_compose_flags(parser)


def _run_reply(host: Host, arguments: Namespace) -> Message:
    return run_operation(
        host,
        reply_to_message,
        agent=arguments.agent,
        message=arguments.message,
        body=_read_body(host, arguments),
        to=arguments.to,
        cc=arguments.cc,
        bcc=arguments.bcc,
        key=arguments.key,
    )


def _add_inbox_arguments(parser: ArgumentParser) -> None:
    add_agent_flag(parser)
    parser.add_argument("-u", "--unread", action="store_true", help="only unread mail")
    parser.add_argument("--mark-read", action="store_true", help="mark what is listed as read")
    parser.add_argument("--after", type=parse_count, metavar="ID", help="only later messages, oldest first")
    parser.add_argument(
        "--wait", type=parse_duration, default=0, metavar="TIME", help="wait for unread mail, such as 90s or 5m"
    )
    _add_limit_flag(parser)


def _run_inbox(host: Host, arguments: Namespace) -> list[Message]:
    return run_operation(
        host,
        list_inbox,
        agent=arguments.agent,
        unread=arguments.unread,
        after=arguments.after,
        mark_read=arguments.mark_read,
        limit=arguments.limit,
        wait=arguments.wait,
    )


def _add_reader_arguments(parser: ArgumentParser) -> None:
    _add_message_argument(parser)
    add_agent_flag(parser)


def _run_mark(host: Host, arguments: Namespace, *, acknowledge: bool) -> Message:
    return run_operation(host, mark_message, agent=arguments.agent, message=arguments.message, acknowledge=acknowledge)


def _run_thread(host: Host, arguments: Namespace) -> list[Message]:
    return run_operation(host, get_thread, agent=arguments.agent, message=arguments.message)


def _add_search_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", nargs="+", help="words that the message must contain")
    add_agent_flag(parser)
    _add_limit_flag(parser)


def _run_search(host: Host, arguments: Namespace) -> list[Message]:
    text = " ".join(arguments.text)
    return run_operation(host, search_messages, agent=arguments.agent, text=text, limit=arguments.limit)


def _run_requests(host: Host, _arguments: Namespace) -> list[Message]:
    return run_operation(host, list_requests)


def _add_decision_arguments(parser: ArgumentParser) -> None:
    _add_message_argument(parser)
    parser.add_argument("text", metavar="TEXT", nargs="?", default="", help="what to tell the agent")


def _run_decision(decision: RequestDecision, host: Host, arguments: Namespace) -> Message:
    return run_operation(host, decide_request, message=arguments.message, decision=decision, text=arguments.text)


def _add_heartbeat_arguments(parser: ArgumentParser) -> None:
    add_agent_flag(parser)
    for name in ("status", "task", "program", "model"):
        parser.add_argument(f"--{name}", metavar="TEXT", help=f"its {name}, as `ab mail agents` shows it")


def _run_heartbeat(host: Host, arguments: Namespace) -> AgentPresence:
    return run_operation(
        host,
        record_heartbeat,
        agent=arguments.agent,
        status=arguments.status,
        program=arguments.program,
        model=arguments.model,
        task=arguments.task,
    )


def _add_agents_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--context", metavar="NAME", help="only this context")
    parser.add_argument("--rig", metavar="NAME", help="only this rig")


def _run_agents(host: Host, arguments: Namespace) -> list[AgentPresence]:
    return run_operation(host, list_agents, context=arguments.context, rig=arguments.rig)


def _build_decision_command(name: str, summary: str, decision: RequestDecision) -> Command:
    run = partial(_run_decision, decision)
    return Command(name, Group.COORDINATE, summary, run, renderers.render_sent_message, _add_decision_arguments)


@hookimpl
def ab_commands() -> list[Command]:
    """Provide the commands."""
    group = Group.COORDINATE
    return [
        Command(
            "mail send",
            group,
            "Write to an agent, a whole rig or the user",
            _run_send,
            renderers.render_sent_message,
            _add_send_arguments,
        ),
        Command(
            "mail reply",
            group,
            "Answer a message in its thread",
            _run_reply,
            renderers.render_sent_message,
            _add_reply_arguments,
        ),
        Command(
            "mail inbox",
            group,
            "List mail, or wait for it",
            _run_inbox,
            renderers.render_message_list,
            _add_inbox_arguments,
        ),
        Command(
            "mail read",
            group,
            "Show a message and mark it read",
            partial(_run_mark, acknowledge=False),
            renderers.render_message,
            _add_reader_arguments,
        ),
        Command(
            "mail ack",
            group,
            "Acknowledge a message",
            partial(_run_mark, acknowledge=True),
            renderers.render_acknowledgement,
            _add_reader_arguments,
        ),
        Command(
            "mail thread",
            group,
            "Show a message's whole thread",
            _run_thread,
            renderers.render_thread,
            _add_reader_arguments,
        ),
        Command(
            "mail search",
            group,
            "Find mail by the words in it",
            _run_search,
            renderers.render_message_list,
            _add_search_arguments,
        ),
        Command(
            "mail requests", group, "List the requests that wait for you", _run_requests, renderers.render_message_list
        ),
        _build_decision_command("mail approve", "Approve a request", "approved"),
        _build_decision_command("mail deny", "Deny a request", "denied"),
        _build_decision_command("mail answer", "Answer a request's question", "answered"),
        Command(
            "mail heartbeat",
            group,
            "Report that an agent is active, and what it is doing",
            _run_heartbeat,
            lambda screen, agent: renderers.render_agents(screen, [agent]),
            _add_heartbeat_arguments,
        ),
        Command(
            "mail agents",
            group,
            "List the agents and when each was last seen",
            _run_agents,
            renderers.render_agents,
            _add_agents_arguments,
        ),
    ]
