"""Loading of the user's mail in all contexts, with each sender's locks and run."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import NamedTuple, override

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.protocols.status import Sender, SenderRun, SenderRuns, SenderSource
from allbeads_postmaster.api import (
    CallerSession,
    Lock,
    MailStorePool,
    Message,
    list_inbox,
    list_locks,
    list_requests,
    load_open_requests,
)
from allbeads_views.board.status_sources import get_sources

_MAX_MESSAGES_PER_CONTEXT = 200  # open requests are listed in addition, however old they are


class InboxItem(NamedTuple):
    """A message, with the data that determines which actions apply to it."""

    message: Message
    rig: str
    """The name of the sender's rig."""
    store_revision: int
    is_open_request: bool
    requested_lock_ids: list[int]
    """The locks that the message asks to take over."""
    rig_locks: list[Lock]
    run: SenderRun | None = None

    @property
    def sender(self) -> Sender:
        """The context and the address of the sender."""
        return Sender(self.message["context"], self.message["from"])

    @property
    def is_unread(self) -> bool:
        """Whether the user has not opened the message."""
        return not self.message.get("read_at")

    @property
    def request_status(self) -> str:
        """The label "asks" for an open request, the decision for a decided one, and otherwise an empty string."""
        return "asks" if self.is_open_request else self.message.get("decision") or ""


class Inbox(NamedTuple):
    """The user's messages, newest first."""

    items: list[InboxItem]
    is_changing: bool
    """Whether a sender's run is about to offer more actions."""


class _SingleContextSession(CallerSession):
    """The user's session, limited to one context so that a failure of another context's store cannot affect it."""

    def __init__(self, host: Host, context: str) -> None:
        super().__init__(host)
        self._context = context

    @property
    @override
    def contexts(self) -> list[str]:
        return [self._context]


def load_inbox(host: Host) -> Inbox:
    """Load the mail of all contexts concurrently. A context that cannot be read causes only a warning."""
    contexts = CallerSession(host).contexts
    with MailStorePool(host) as stores, ThreadPoolExecutor() as executor:
        items = list(chain.from_iterable(executor.map(partial(_load_context_items, host, stores), contexts)))
    if not items:
        return Inbox([], is_changing=False)
    runs = _find_sender_runs(host, {item.sender for item in items})
    items.sort(key=lambda item: (item.message["created_at"], item.message["id"]), reverse=True)
    return Inbox([item._replace(run=runs.by_sender.get(item.sender)) for item in items], runs.is_changing)


def _load_context_items(host: Host, stores: MailStorePool, context: str) -> list[InboxItem]:
    session = _SingleContextSession(host, context)
    try:
        messages = stores.run(list_inbox(session, limit=_MAX_MESSAGES_PER_CONTEXT)) + stores.run(list_requests(session))
        steal_by_request = {request["id"]: request.get("steal") for request in stores.read(context, load_open_requests)}
        locks = stores.run(list_locks(session, context=context)) if session.fleet.in_context(context) else []
        revision = stores.read(context, lambda transaction: transaction.revision)
    except AbError as error:
        host.screen.warn(f"The mail of {context} can't be read. {error.message} {error.hint}")
        return []
    item_by_id = {}
    for message in messages:
        rig = message["from"].partition("@")[2]
        steal = steal_by_request.get(message["id"])
        item_by_id[message["id"]] = InboxItem(
            message=message,
            rig=rig,
            store_revision=revision,
            is_open_request=message["id"] in steal_by_request,
            requested_lock_ids=steal["locks"] if steal else [],
            rig_locks=[lock for lock in locks if lock["rig"] == rig],
        )
    return list(item_by_id.values())


def _find_sender_runs(host: Host, senders: set[Sender]) -> SenderRuns:
    runs: dict[Sender, SenderRun] = {}
    is_changing = False
    for source in get_sources(host, SenderSource):
        try:
            result = source.find_runs(senders)
        except AbError as error:
            host.screen.warn(f"The senders' runs can't be read. {error.message} {error.hint}")
            continue
        runs.update(result.by_sender)
        is_changing |= result.is_changing
    return SenderRuns(runs, is_changing)
