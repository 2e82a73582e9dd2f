"""The log of changes to messages, receipts, agents and locks. No event contains the text of a message."""

import time
from functools import partial
from itertools import islice

from allbeads_postmaster.caller_session import CallerSession
from allbeads_postmaster.limits import MAX_WAIT_SECONDS, validate_duration
from allbeads_postmaster.storage.steps import OperationSteps, WaitStep, read_transaction
from allbeads_postmaster.storage.transactions import EVENTS_PREFIX, KeyValueTransaction
lazy from allbeads_postmaster.records import Event, EventPage

_MAX_REVISIONS_PER_PAGE = 200


def list_events(
    session: CallerSession, *, after: dict[str, int] | None = None, wait: float = 0
) -> OperationSteps[EventPage]:
    """Return the events after a revision of each context (by default the current one), waiting up to `wait` seconds."""
    deadline = time.monotonic() + validate_duration("wait", wait, MAX_WAIT_SECONDS, allow_zero=True)
    cursor = {context: revision for context, revision in (after or {}).items() if context in session.contexts}

    def read_page(context: str, transaction: KeyValueTransaction) -> tuple[list[Event], int]:
        start = min(cursor.get(context, transaction.revision), transaction.revision)
        commits = list(islice(transaction.scan(EVENTS_PREFIX, after=max(start, 0)), _MAX_REVISIONS_PER_PAGE))
        page = [event | {"context": context, "at": commit["at"]} for commit in commits for event in commit["events"]]
        return page, commits[-1]["revision"] if commits else transaction.revision

    while True:
        events: list[Event] = []
        for context in session.contexts:
            page, cursor[context] = yield from read_transaction(context, partial(read_page, context))
            events += [event for event in page if _is_visible(session, event)]
        remaining_seconds = deadline - time.monotonic()
        if events or remaining_seconds <= 0:
            return {"events": events, "after": cursor}
        yield WaitStep(dict(cursor), remaining_seconds)


def _is_visible(session: CallerSession, event: Event) -> bool:
    """A bound agent sees mail events only for its own messages."""
    if session.bound_agent is None or event["event"] not in ("message", "marked"):
        return True
    return session.bound_agent.address in (event.get("sender"), event.get("by"), *event.get("to", ()))
