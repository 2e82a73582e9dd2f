"""The Mail tab: the user's inbox, each message's thread, and the actions on a message."""

import time
from collections.abc import Collection, Mapping
from datetime import datetime
from functools import partial
from typing import ClassVar, cast, override

from textual.binding import BindingType
from textual.content import Content

from allbeads.host import Host
from allbeads.protocols.status import SenderRun
from allbeads_federation.api import format_context_tag
from allbeads_postmaster.api import (
    HUMAN_ADDRESS,
    CallerSession,
    Lock,
    Message,
    RequestDecision,
    break_locks,
    decide_request,
    get_thread,
    mark_message,
    run_operation,
)
from allbeads_views.board.change_watcher import BEADS, MAIL, SWARM
from allbeads_views.browser import open_url
from allbeads_views.dashboard.dialogs import Confirm, Field, Form, Pager
from allbeads_views.dashboard.list_pane import DeferredDetail, ListData, ListPane, build_action_bindings
from allbeads_views.dashboard.mail.dialogs import LockChooser, build_compose_form, build_reply_form
from allbeads_views.dashboard.mail.inbox import InboxItem, load_inbox
from allbeads_views.dashboard.text import block, get_context_style, join_lines, join_paragraphs, line, render_cell

_EMPTY_MESSAGE = "No mail yet. Agents' questions and requests arrive here.\nPress m to write to an agent."
_CONFINED_MESSAGE = (
    "Your own mail is closed while AB_CONTEXT or AB_AGENT is set, as agents run that way.\n"
    "Start `ab tui` without them, and filter with /@CONTEXT."
)
_MAX_THREAD_MESSAGES = 30
_MAX_THREAD_BODY_LENGTH = 4000
_SECONDS_BY_UNIT = frozendict(y=365 * 86400, d=86400, h=3600, m=60)


class MailPane(ListPane[InboxItem]):
    """Lists the user's messages in all contexts."""

    CHANGES = (MAIL, SWARM, BEADS)
    RELOAD_SECONDS = 60
    ITEM_ACTIONS: ClassVar[Mapping[str, tuple[str, str]]] = frozendict(
        reply=("e", "Reply"),
        approve=("a", "Approve"),
        deny=("d", "Deny"),
        browse=("o", "Open PR"),
        change=("c", "Changes"),
        merge=("M", "Merge"),
        unlock=("b", "Break lock"),
        kill=("K", "Kill"),
    )
    BINDINGS: ClassVar[list[BindingType]] = build_action_bindings(ITEM_ACTIONS)

    @override
    def load_items(self, host: Host) -> ListData[InboxItem]:
        if not CallerSession(host).can_act_as_human:
            return ListData([], empty_message=_CONFINED_MESSAGE)
        items, is_changing = load_inbox(host)
        unread_count = sum(item.is_unread for item in items)
        request_count = sum(item.is_open_request for item in items)
        heading = line(("Inbox", "bold"), (f"  {unread_count} unread · {request_count} awaiting your answer", "dim"))
        return ListData(items, [heading] if items else [], _EMPTY_MESSAGE, is_transient=is_changing)

    @override
    def get_item_key(self, item: InboxItem) -> str:
        return item.message["ref"]

    @override
    def matches_filter(self, item: InboxItem) -> bool:
        message = item.message
        tags = [message["type"], message["importance"], message.get("topic"), item.request_status]
        if item.is_unread:
            tags.append("unread")
        return self.sieve.matches_fields(
            context=message["context"],
            rig=item.rig,
            agents=[message["from"]],
            tags=tags,
            text=f"{message['from']} {message['subject']} {message['body']}" if self.sieve.search_terms else "",
        )

    @override
    def render_row(self, item: InboxItem) -> Content:
        message = item.message
        status = f"{item.request_status} " if item.request_status else ""
        return Content.assemble(
            line(("● " if item.is_unread else "  ", "blue")),
            render_cell(_format_age(message), 3, "dim"),
            render_cell(f"@{message['context']}", 9, get_context_style(message["context"])),
            render_cell(message["from"], 18),
            line((status, "yellow" if item.is_open_request else "dim")),
            line((message["subject"][:200], "bold" if item.is_unread else "")),
        )

    @override
    def render_detail(self, item: InboxItem) -> Content:
        return _render_item(item)

    @override
    def get_deferred_detail(self, item: InboxItem) -> DeferredDetail:
        key = item.message["ref"], item.run.decision_key if item.run else None
        return DeferredDetail(key, partial(_load_thread_and_diff, item), item.store_revision)

    @override
    def get_item_actions(self, item: InboxItem | None) -> Collection[str]:
        if item is None:
            return ()
        actions = ["open"]
        if not item.requested_lock_ids:
            actions.append("reply")
        if item.is_open_request:
            actions += ["approve", "deny"]
        if item.rig_locks:
            actions.append("unlock")
        if item.run:
            actions += [action for action in ("change", "merge", "kill") if action in item.run.actions]
            if item.run.pull_request_url:
                actions.append("browse")
        return actions

    @override
    def run_item_action(self, action: str, item: InboxItem | None) -> None:
        assert item  # no action applies without a selection
        match action:
            case "open":
                subject = item.message["subject"]
                self.act(partial(_open_message, item), lambda text: self.app.push_screen(Pager(subject, text)))
            case "reply":
                self.app.push_screen(build_reply_form(item.message))
            case "approve":
                self.act(partial(_submit_decision, item, "approved", ""), str)
            case "deny":
                self.app.push_screen(_build_deny_form(item))
            case "browse" if item.run and (url := item.run.pull_request_url):
                self.act(partial(open_url, url=url), f"Opening {url}")
            case "change" | "merge" | "kill" if item.run:
                item.run.start_action(self, action)
            case "unlock" if len(item.rig_locks) == 1:
                self._confirm_lock_break(item.rig_locks[0])
            case "unlock":
                self.app.push_screen(LockChooser(item), self._confirm_lock_break)

    def action_compose(self) -> None:
        self.app.push_screen(build_compose_form())

    def _confirm_lock_break(self, lock: Lock | None) -> None:
        if lock:
            question = f"Break the lock of {lock['holder']} on {lock['path']}?"
            detail = f"It is in {lock['context']}/{lock['rig']}. Its holder is told to stop.\n{lock['reason']}"
            self.app.push_screen(
                Confirm(question, detail, verb="Break"),
                lambda confirmed: self.act(partial(_break_lock, lock), str) if confirmed else None,
            )


def _format_age(message: Message) -> str:
    age = time.time() - datetime.fromisoformat(message["created_at"]).timestamp()
    for unit, seconds in _SECONDS_BY_UNIT.items():
        if age >= seconds:
            return f"{age // seconds:.0f}{unit}"
    return "now"


def _render_item(item: InboxItem) -> Content:
    return join_lines(_render_message(item.message), _render_run(item.run) if item.run else None)


def _render_message(message: Message, max_body_length: int | None = None) -> Content:
    sent_at = datetime.fromisoformat(message["created_at"]).astimezone().strftime("%a %d %b %H:%M")
    sender = "You" if message["from"] == HUMAN_ADDRESS else message["from"]
    body = message["body"]
    if max_body_length is not None and len(body) > max_body_length:
        body = body[:max_body_length] + "…"
    details = f" · {sent_at} · {message['type'].lower()}"
    return join_lines(
        line((message["subject"], "bold")),
        line((sender, "cyan"), " ", format_context_tag(message["context"]), (details, "dim")),
        block(body) if body else None,
    )


def _render_run(run: SenderRun) -> Content:
    worker_state = f" · {run.worker_state}" if run.worker_state else ""
    return join_lines(
        Content(),
        line(("The sender's run ", "bold"), (run.bead_uri, "cyan"), (worker_state, "dim")),
        line(("Pull request ", "dim"), run.pull_request_url) if run.pull_request_url else None,
        cast("Content | None", run.render_evidence()),
    )


def _load_thread_and_diff(item: InboxItem, host: Host) -> Content:
    """Return the other messages of the thread, and the change that awaits a decision."""
    thread = run_operation(host, get_thread, message=item.message["ref"], limit=_MAX_THREAD_MESSAGES)
    messages = [
        _render_message(message, _MAX_THREAD_BODY_LENGTH) for message in thread if message["id"] != item.message["id"]
    ]
    heading = line(("Also in this thread", "bold dim")) if messages else None
    diff = cast("Content | None", item.run.render_diff(host)) if item.run else None
    return join_paragraphs(heading, *messages, diff)


def _open_message(item: InboxItem, host: Host) -> Content:
    """Mark the message as read and acknowledged, and return its full text."""
    run_operation(host, mark_message, message=item.message["ref"], acknowledge=True)
    return join_paragraphs(_render_item(item), _load_thread_and_diff(item, host))


def _build_deny_form(item: InboxItem) -> Form:
    def deny_request(host: Host, values: dict[str, str]) -> str:
        return _submit_decision(item, "denied", values["reason"], host)

    title = f"Deny {item.message['from']}: {item.message['subject']}"
    return Form(title, [Field("reason", "Why", placeholder="You may leave this empty")], verb="Deny", save=deny_request)


def _submit_decision(item: InboxItem, decision: RequestDecision, text: str, host: Host) -> str:
    response = run_operation(host, decide_request, message=item.message["ref"], decision=decision, text=text)
    confirmation = f"The request of {item.message['from']} is {decision}."
    if item.requested_lock_ids and decision == "approved":
        confirmation += f" The answer: {response['body']}"
    return confirmation


def _break_lock(lock: Lock, host: Host) -> str:
    """Break `lock` by its id, so that a newer lock on the same path is not affected."""
    run_operation(host, break_locks, ids=[lock["id"]], rig=f"{lock['context']}/{lock['rig']}")
    return f"{lock['holder']} no longer holds {lock['path']}."
