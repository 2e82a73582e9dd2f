"""The dialogs of the Mail tab: writing a message, replying, and choosing a lock to break."""

from collections.abc import Iterator
from typing import ClassVar, override

from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import OptionList

from allbeads.host import Host
from allbeads_postmaster.api import Lock, Message, reply_to_message, run_operation, send_message
from allbeads_views.dashboard.dialogs import Dialog, Field, Form
from allbeads_views.dashboard.mail.inbox import InboxItem
from allbeads_views.dashboard.text import line


def build_compose_form() -> Form:
    """Return the form that sends a new message."""
    fields = [
        Field("to", "To", required=True, placeholder="NAME@RIG or all@RIG, separated by commas"),
        Field("subject", "Subject", required=True),
        Field("body", "Message", lines=8),
        Field("type", "Type", choices=("Notify", "Request")),
    ]
    return Form("New mail", fields, verb="Send", save=_send_new_message)


def _send_new_message(host: Host, values: dict[str, str]) -> str:
    recipients = values["to"].replace(",", " ").replace(";", " ").split()
    message = run_operation(
        host, send_message, to=recipients, subject=values["subject"], body=values["body"], type=values["type"]
    )
    confirmation = f"Sent in {message['context']}."
    if unused_addresses := message["not_seen_yet"]:
        confirmation += f" No agent has used {', '.join(unused_addresses)} yet."
    return confirmation


def build_reply_form(message: Message) -> Form:
    """Return the form that replies to `message`."""

    def send_reply(host: Host, values: dict[str, str]) -> str:
        run_operation(host, reply_to_message, message=message["ref"], body=values["body"])
        return f"Sent to {message['from']}."

    title = f"Reply to {message['from']} in {message['context']}: {message['subject']}"
    return Form(title, [Field("body", "Message", lines=8, required=True)], verb="Send", save=send_reply)


class LockChooser(Dialog[Lock]):
    """Lists the locks in a sender's rig, the most relevant first. Its result is the selected lock."""

    DEFAULT_CSS = """
    LockChooser OptionList { max-height: 14; background: $surface; text-wrap: nowrap; text-overflow: ellipsis; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("j", "move(1)", "Down"), Binding("k", "move(-1)", "Up")]
    AUTO_FOCUS = "OptionList"
    HINT = "Enter chooses · Esc cancels"

    def __init__(self, item: InboxItem) -> None:
        super().__init__(f"Break which lock in {item.message['context']}/{item.rig}?")
        self._locks = sorted(item.rig_locks, key=lambda lock: _get_relevance(item, lock))
        rows = [
            line((lock["path"], "bold"), f"  {lock['holder']}  ", (_get_relevance(item, lock)[1], "yellow"))
            for lock in self._locks
        ]
        self._option_list = OptionList(*rows, compact=True)
        self._option_list.highlighted = 0

    @override
    def compose_body(self) -> Iterator[Widget]:
        yield self._option_list

    def action_move(self, step: int) -> None:
        self._option_list.highlighted = (self._option_list.highlighted or 0) + step

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(self._locks[event.option_index])


def _get_relevance(item: InboxItem, lock: Lock) -> tuple[int, str]:
    """Return a sort rank and a description for the relation between `lock` and the sender of `item`."""
    if lock["id"] in item.requested_lock_ids:
        return 0, "the sender asks for it"
    if item.message["from"] in lock["waiting"]:
        return 1, "the sender waits for it"
    if item.message["from"] == lock["holder"]:
        return 2, "the sender holds it"
    return 3, ""
