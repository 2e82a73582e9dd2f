"""The operations that read mail: inboxes, reminders, threads and search."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from heapq import merge
from itertools import islice, takewhile

from allbeads.errors import NotFoundError, UsageError
from allbeads_postmaster.caller_session import CallerSession, Principal
from allbeads_postmaster.limits import (
    MAX_LABEL_BYTES,
    MAX_PAGE_SIZE,
    MAX_WAIT_SECONDS,
    validate_duration,
    validate_page_size,
    validate_text,
)
from allbeads_postmaster.mail.delivery import (
    MESSAGE_PREFIX,
    REDELIVERY_SECONDS,
    build_agent_key,
    build_mailbox_prefix,
    build_message_view,
    build_thread_prefix,
    can_read_message,
    get_message,
    get_readable_message,
    iter_redelivery_times,
    record_agent_activity,
    update_receipt,
)
from allbeads_postmaster.mail.references import list_mail_contexts, resolve_message_ref
from allbeads_postmaster.storage.steps import (
    OperationSteps,
    WaitStep,
    read_contexts,
    read_transaction,
    write_transaction,
)
from allbeads_postmaster.storage.transactions import KeyValueTransaction
lazy from allbeads_postmaster.records import Message, StoredMessage

_RECHECK_SECONDS = 5
"""A redelivery becomes due without an event, so a waiting reader queries again at least this often."""
_MAX_SEARCH_WORDS = 64


def list_inbox(
    session: CallerSession,
    *,
    agent: str | None = None,
    unread: bool = False,
    after: int | None = None,
    since: float | None = None,
    urgent: bool = False,
    topic: str | None = None,
    mark_read: bool = False,
    limit: int = 50,
    wait: float = 0,
) -> OperationSteps[list[Message]]:
    """Return a page of the inbox, newest first.

    With `after` (an id) the order is oldest first, and with `since` (a timestamp) the page holds the earliest matches,
    so that a reader who pages forward misses none. `wait` is the number of seconds to wait for a message, which must be
    unread unless `after` or `since` is given.
    """
    reader = session.authorize_principal(agent)
    limit = validate_page_size(limit)
    deadline = time.monotonic() + validate_duration("wait", wait, MAX_WAIT_SECONDS, allow_zero=True)
    only_unread = unread or (wait > 0 and after is None and since is None)
    contexts = list_mail_contexts(session, reader)
    if after is not None and (after < 0 or len(contexts) > 1):
        raise UsageError("`after` takes an id from 0 up, and each context counts its own.", "Use `since` instead.")

    def matches_filters(message: StoredMessage) -> bool:
        if urgent and not (message["critical"] or message["importance"] in ("high", "urgent")):
            return False
        return topic in (None, message.get("topic")) and _is_later(message["sent"], since)

    def read_page(context: str, transaction: KeyValueTransaction) -> tuple[list[Message], int]:
        if reader.rig:
            record_agent_activity(transaction, reader.address)
        message_ids = _iter_inbox_ids(transaction, reader.address, only_unread, after)
        messages = map(partial(get_message, transaction), message_ids)
        page: Iterable[StoredMessage]
        if since is not None and after is None:
            # Ids follow the order of arrival, and a message that was moved here arrived after it was sent.
            recent = takewhile(lambda message: _is_later(message.get("arrived") or message["sent"], since), messages)
            page = deque(filter(matches_filters, recent), maxlen=limit)
        else:
            page = islice(filter(matches_filters, messages), limit)
        views = [build_message_view(transaction, context, message, reader.address) for message in page]
        return views, transaction.revision

    run_transaction = write_transaction if reader.rig else read_transaction  # an agent's activity is recorded
    while True:
        inbox: list[Message] = []
        revisions = {}
        for context in contexts:
            views, revisions[context] = yield from run_transaction(context, partial(read_page, context))
            inbox += views
        remaining_seconds = deadline - time.monotonic()
        if inbox or remaining_seconds <= 0:
            break
        yield WaitStep(revisions, min(remaining_seconds, _RECHECK_SECONDS))
    if len(contexts) > 1:
        inbox = sorted(inbox, key=lambda message: message["created_at"], reverse=True)[:limit]
    if mark_read:
        for context in {message["context"] for message in inbox}:
            message_ids = [message["id"] for message in inbox if message["context"] == context]
            yield from write_transaction(context, partial(_mark_all_read, reader.address, message_ids))
    return inbox


def mark_message(
    session: CallerSession, *, agent: str | None = None, message: int | str, acknowledge: bool = False
) -> OperationSteps[Message]:
    """Mark a message read and return it. `acknowledge` also ends its redelivery."""
    reader = session.authorize_principal(agent)
    context, message_id = yield from resolve_message_ref(session, reader, message)

    def apply_mark(transaction: KeyValueTransaction) -> Message:
        stored = get_readable_message(transaction, reader.address, message_id)
        update_receipt(transaction, reader.address, message_id, acknowledge=acknowledge)
        view = build_message_view(transaction, context, stored, reader.address)
        if acknowledge and "kind" not in view:
            hint = "Only a recipient can acknowledge it."
            raise NotFoundError(f"Message {message_id} was not sent to {reader.address}.", hint)
        return view

    return (yield from write_transaction(context, apply_mark))


def collect_reminders(session: CallerSession, *, agent: str | None = None) -> OperationSteps[list[Message]]:
    """Return the unread mail that no earlier call returned. Critical mail is repeated until it is acknowledged."""
    reader, rig = session.authorize_agent(agent)
    address = reader.address

    def advance_cursor(transaction: KeyValueTransaction) -> list[Message]:
        stored_agent = record_agent_activity(transaction, address)
        last_id, repeated_at = stored_agent.get("told") or (0, 0)
        unread_ids = transaction.scan(build_mailbox_prefix("unread", address), after=last_id)
        message_ids = set(islice(unread_ids, MAX_PAGE_SIZE))
        if transaction.now - repeated_at > REDELIVERY_SECONDS:
            repeated_at = transaction.now
            redeliveries = iter_redelivery_times(transaction, address)
            not_due_ids = {message_id for message_id, due_at in redeliveries if due_at > transaction.now}
            message_ids |= set(transaction.scan(build_mailbox_prefix("unacknowledged", address))) - not_due_ids
        if message_ids:
            cursor = (max(last_id, *message_ids), repeated_at)
            transaction.put(build_agent_key(address), {**stored_agent, "told": cursor})
        messages = [get_message(transaction, message_id) for message_id in sorted(message_ids)]
        return [build_message_view(transaction, rig.context, message, address) for message in messages]

    return (yield from write_transaction(rig.context, advance_cursor))


def get_thread(
    session: CallerSession, *, agent: str | None = None, message: int | str, limit: int = 0
) -> OperationSteps[list[Message]]:
    """Return a thread's latest readable messages, oldest first. `message` names the thread, or any message in it."""
    reader = session.authorize_principal(agent)
    limit = validate_page_size(limit)
    contexts = list_mail_contexts(session, reader)
    thread = validate_text("thread", str(message), MAX_LABEL_BYTES)
    if thread.rpartition("/")[2].isdecimal():
        context, message_id = yield from resolve_message_ref(session, reader, message)
        load_member = partial(get_readable_message, address=reader.address, message_id=message_id)
        member = yield from read_transaction(context, load_member)
        contexts, thread = [context], member["thread"]

    def iter_thread(transaction: KeyValueTransaction) -> Iterable[StoredMessage]:
        return map(partial(get_message, transaction), transaction.scan(build_thread_prefix(thread), backwards=True))

    messages = yield from _list_readable_messages(contexts, reader, iter_thread, limit)
    if not messages:
        raise NotFoundError(f"There is no thread `{message}`.", "The inbox shows each message's thread.")
    return messages[::-1]


def search_messages(
    session: CallerSession, *, agent: str | None = None, text: str, limit: int = 50
) -> OperationSteps[list[Message]]:
    """Return the readable messages that contain every word of `text`, newest first. No word is an operator."""
    reader = session.authorize_principal(agent)
    terms = validate_text("search", text).casefold().split()
    if not 0 < len(terms) <= _MAX_SEARCH_WORDS:
        raise UsageError(f"Search needs 1 to {_MAX_SEARCH_WORDS} words.", "For example: login token")
    backend_terms = [term for term in terms if _is_safe_for_backend(term)]

    def iter_matches(transaction: KeyValueTransaction) -> Iterable[StoredMessage]:
        for message in transaction.scan(MESSAGE_PREFIX, backwards=True, containing=backend_terms):
            content = f"{message['from']} {message['subject']} {message['body']}".casefold()
            if all(term in content for term in terms):
                yield message

    contexts = list_mail_contexts(session, reader)
    return (yield from _list_readable_messages(contexts, reader, iter_matches, validate_page_size(limit)))


def _is_later(timestamp: float, since: float | None) -> bool:
    """Compare in whole milliseconds, the precision of the `created_at` from which a caller takes `since`."""
    return since is None or int(timestamp * 1000) > since * 1000 + 0.5


def _is_safe_for_backend(term: str) -> bool:
    """Return whether an ASCII search of the stored JSON finds every match.

    It would miss characters that JSON escapes, and letter pairs that other characters case-fold to.
    """
    has_unsafe_part = any(part in term for part in ('"', "\\", "ss", "ff", "fi", "fl"))
    return term.isascii() and term.isprintable() and not has_unsafe_part


def _iter_inbox_ids(
    transaction: KeyValueTransaction, address: str, only_unread: bool, after: int | None
) -> Iterable[int]:
    backwards = after is None
    if not only_unread:
        receipts = transaction.scan(build_mailbox_prefix("inbox", address), after=after, backwards=backwards)
        return (receipt["id"] for receipt in receipts)
    due_ids = [
        message_id
        for message_id, due_at in iter_redelivery_times(transaction, address)
        if due_at <= transaction.now and message_id > (after or 0)
    ]
    unread_ids = transaction.scan(build_mailbox_prefix("unread", address), after=after, backwards=backwards)
    return merge(sorted(due_ids, reverse=backwards), unread_ids, reverse=backwards)


def _mark_all_read(address: str, message_ids: list[int], transaction: KeyValueTransaction) -> None:
    for message_id in message_ids:
        update_receipt(transaction, address, message_id, acknowledge=False)


def _list_readable_messages(
    contexts: list[str],
    reader: Principal,
    iter_candidates: Callable[[KeyValueTransaction], Iterable[StoredMessage]],
    limit: int,
) -> OperationSteps[list[Message]]:
    """Return the newest `limit` candidates of all contexts that `reader` may read."""

    def read_page(context: str, transaction: KeyValueTransaction) -> list[Message]:
        readable = filter(partial(can_read_message, transaction, reader.address), iter_candidates(transaction))
        return [
            build_message_view(transaction, context, message, reader.address) for message in islice(readable, limit)
        ]

    messages = yield from read_contexts(contexts, read_page)
    return sorted(messages, key=lambda message: (message["created_at"], message["id"]), reverse=True)[:limit]
