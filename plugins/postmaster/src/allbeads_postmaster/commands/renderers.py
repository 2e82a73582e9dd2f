"""Terminal output for messages, agents and locks."""

import time
lazy from datetime import datetime

from allbeads.screen import Column, Screen, Span
lazy from allbeads_federation.api import format_context_tag
lazy from allbeads_postmaster.records import AgentPresence, Lock, Message

_TIME_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def render_message_list(screen: Screen, messages: list[Message]) -> None:
    """Print a table with one row for each message."""
    if not messages:
        screen.note("There is no such mail.")
    screen.table(
        [Column("Id"), Column("State"), Column("From", "cut"), Column("When", "drop"), Column("Subject", "cut")],
        [
            [
                (message["ref"], "cyan"),
                _format_state(message),
                message["from"],
                (_format_relative_time(message["created_at"]), "dim"),
                message["subject"],
            ]
            for message in messages
        ],
    )


def render_message(screen: Screen, message: Message) -> None:
    """Print a message's headers and body."""
    screen.line((message["ref"], "bold cyan"), "  ", (message["subject"], "bold"))
    details = [*message["to"], *message["cc"], _format_relative_time(message["created_at"]), message["type"]]
    if message["critical"]:
        details.append("critical")
    if "decision" in message:
        details.append(message["decision"])
    screen.line((f"{message['from']} to {', '.join(details)}", "dim"))
    screen.text(message["body"], indent=2)


def render_thread(screen: Screen, messages: list[Message]) -> None:
    """Print the messages in full, separated by blank lines."""
    for index, message in enumerate(messages):
        if index:
            screen.line()
        render_message(screen, message)


def render_sent_message(screen: Screen, message: Message) -> None:
    """Confirm a send, and point out recipients that have never been active."""
    verb = "Already sent" if message.get("repeated") else "Sent"
    screen.line(f"{verb} ", (message["ref"], "cyan"), f" to {', '.join(message['to'])}: ", message["subject"], cut=True)
    for address in message.get("not_seen_yet", ()):
        screen.note(f"{address} has not been seen yet. The message waits in its inbox.")


def render_acknowledgement(screen: Screen, message: Message) -> None:
    """Confirm that a message was acknowledged."""
    screen.line("Acknowledged ", (message["ref"], "cyan"), ": ", message["subject"], cut=True)


def render_agents(screen: Screen, agents: list[AgentPresence]) -> None:
    """Print a table with one row for each agent."""
    if not agents:
        screen.note("No agent has been seen.")
    screen.table(
        [Column("Agent"), Column("Context", "drop"), Column("Seen"), Column("Program", "drop"), Column("Doing", "cut")],
        [
            [
                (agent["address"], "cyan"),
                format_context_tag(agent["context"]),
                (_format_relative_time(agent["last_seen_at"]), "green" if agent["present"] else "dim"),
                agent["program"],
                ": ".join(filter(None, [agent["status"], agent["task"]])),
            ]
            for agent in agents
        ],
    )


def render_lock_change(screen: Screen, locks: list[Lock], verb: str, *, show_expiry: bool = False) -> None:
    """Print a line that starts with `verb` for each lock."""
    if not locks:
        screen.note("You hold no such lock.")
    for lock in locks:
        expiry = f", ending {_format_relative_time(lock['expires_at'])} (fence {lock['fence']})" if show_expiry else ""
        screen.line(f"{verb} ", (lock["path"], "cyan"), f" for {lock['holder']}{expiry}")


def render_locks(screen: Screen, locks: list[Lock]) -> None:
    """Print a table with one row for each lock."""
    if not locks:
        screen.note("No lock is held.")
    screen.table(
        [
            Column("Path", "wrap"),
            Column("Holder"),
            Column("Ends"),
            Column("Mode"),
            Column("Waiting", "wrap"),
            Column("Context", "drop"),
            Column("Id", "drop", is_number=True),
            Column("Reason", "cut"),
        ],
        [
            [
                (lock["path"], "cyan"),
                lock["holder"],
                _format_relative_time(lock["expires_at"]),
                "" if lock["exclusive"] else "shared",
                " ".join(lock["waiting"]),
                format_context_tag(lock["context"]),
                str(lock["id"]),
                lock["reason"],
            ]
            for lock in locks
        ],
    )


def _format_state(message: Message) -> Span:
    if message["type"] == "REQUEST":
        return (message["decision"], "dim") if "decision" in message else ("request", "yellow")
    if "kind" not in message:  # the reader is not a recipient
        return ""
    if message["critical"] and message["acknowledged_at"] is None:
        return "critical", "bold red"
    return ("new", "green") if message["read_at"] is None else ""


def _format_relative_time(timestamp: str) -> str:
    """Return text such as "in 5 min" or "2 h ago"."""
    offset = datetime.fromisoformat(timestamp).timestamp() - time.time()
    duration = _format_duration(abs(offset))
    return f"in {duration}" if offset > 0 else f"{duration} ago"


def _format_duration(seconds: float) -> str:
    for unit, unit_seconds in _TIME_UNITS:
        if seconds >= 1.5 * unit_seconds:
            return f"{seconds / unit_seconds:.0f} {unit}"
    return f"{seconds:.0f} s"
