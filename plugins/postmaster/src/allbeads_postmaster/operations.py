"""The dispatch table of the socket and HTTP protocols.

The operations' names and their functions' keyword parameters are the wire format, so neither may be renamed. Code in
this process calls the functions directly.
"""

from collections.abc import Callable, Mapping

from allbeads_postmaster import lock_operations as locks
from allbeads_postmaster.events import list_events
from allbeads_postmaster.mail import mailboxes, outbox, presence, requests
from allbeads_postmaster.storage.steps import OperationSteps

OPERATIONS: Mapping[str, Callable[..., OperationSteps[object]]] = frozendict(
    {
        "mail.send": outbox.send_message,
        "mail.reply": outbox.reply_to_message,
        "mail.inbox": mailboxes.list_inbox,
        "mail.mark": mailboxes.mark_message,
        "mail.remind": mailboxes.collect_reminders,
        "mail.thread": mailboxes.get_thread,
        "mail.search": mailboxes.search_messages,
        "mail.requests": requests.list_requests,
        "mail.decide": requests.decide_request,
        "mail.heartbeat": presence.record_heartbeat,
        "mail.agents": presence.list_agents,
        "lock.acquire": locks.acquire_locks,
        "lock.release": locks.release_locks,
        "lock.renew": locks.renew_locks,
        "lock.list": locks.list_locks,
        "lock.break": locks.break_locks,
        "events": list_events,
    }
)
