"""Ensures that a question has a server, and waits for its answer."""

import time
from collections.abc import Callable
from functools import partial

from allbeads.errors import AbError
from allbeads_ask.dispatch import processes, queue, turns
from allbeads_ask.dispatch.escalation import deliver_user_answers
from allbeads_ask.dispatch.mailbox_files import log_if_abandoned, sync_mailbox
from allbeads_ask.dispatch.role_addresses import RoleRef, get_installation_id
from allbeads_ask.questions import (
    ACTIVE_STATUSES,
    ANSWERED,
    CYCLE,
    ESCALATED,
    QUEUED,
    TIMEOUT,
    UNAVAILABLE,
    StoredQuestion,
)
from allbeads_postmaster.api import (
    HUMAN_ADDRESS,
    KeyValueTransaction,
    MailStorePool,
    OperationSteps,
    WaitStep,
    update_receipt,
    write_transaction,
)

_POLL_INTERVAL = 0.25
"""A killed server emits no event, so a waiting asker also polls."""


def ensure_server(stores: MailStorePool, role: RoleRef, question: StoredQuestion) -> StoredQuestion:
    """Start a server for `question` unless the role has one on any machine, and return the question.

    If the server cannot start, the question ends as `unavailable`.
    """
    if question["status"] == QUEUED:
        processes.wake_server(role)
    if question["status"] not in ACTIVE_STATUSES or _has_server(stores, role):
        return question
    try:
        processes.start_server(stores, role, persistent=False)
    except AbError as error:
        return _abandon_unserved(stores, role, question["id"], f"{error.message} {error.hint}".strip())
    return question


def wait_for_answer(
    stores: MailStorePool,
    role: RoleRef,
    question_id: str,
    waiter: str,
    timeout: float,
    *,
    wait_for_user: bool,
    checkpoint: Callable[[], None],
) -> StoredQuestion:
    """Wait until a question ends, and restart its role's server if that dies. Return the question.

    After `timeout` seconds or an `ask down`, the result has the status `timeout` or `unavailable`, while the stored
    question is unchanged.

    Args:
        waiter: The caller's address. The wait of a role is recorded for deadlock detection.
        timeout: With 0, the question is only checked, and no server is started.
        wait_for_user: Whether to keep waiting after an escalation to the user.
        checkpoint: Called between polls. It may raise to end the wait.
    """
    context = role.context
    deadline = time.monotonic() + timeout
    awaited_address = None
    stop_signatures: dict[str, list[int]] = {}

    def read_question(transaction: KeyValueTransaction) -> tuple[StoredQuestion, int]:
        return queue.get_question(transaction, question_id), transaction.revision

    def register_wait(transaction: KeyValueTransaction) -> StoredQuestion:
        return turns.register_wait(transaction, waiter, question_id, deadline - time.monotonic())

    while True:
        question, revision = stores.read(context, read_question)
        if question["status"] in ACTIVE_STATUSES:
            if waiter != HUMAN_ADDRESS and awaited_address != question["to"]:
                awaited_address = question["to"]
                question = stores.run(write_transaction(context, register_wait))
                if question["status"] == CYCLE:
                    log_if_abandoned(role.project, question)
                    return question
            recipient = RoleRef(role.project, question["role"])
            stop_signature = processes.get_stop_signature(recipient)
            was_stopped = stop_signatures.setdefault(recipient.name, stop_signature) != stop_signature
            if was_stopped and not _has_server(stores, recipient):
                return question | {"status": UNAVAILABLE, "reason": f"{recipient.name} was stopped by `ask down`."}
            if timeout and not was_stopped:
                ensure_server(stores, recipient, question)
        elif question["status"] == ESCALATED and wait_for_user:
            deliver_user_answers(role.project.host, stores, context)  # in case the settling process failed to
        else:
            break

        remaining = deadline - time.monotonic()
        if remaining <= 0:
            question, _ = stores.read(context, read_question)
            if question["status"] not in (*ACTIVE_STATUSES, ESCALATED):
                break
            responder = "the user" if question["status"] == ESCALATED else question["to"]
            return question | {"status": TIMEOUT, "reason": f"No answer came from {responder} within {timeout:g} s."}
        checkpoint()
        stores.run(_wait_for_change(context, revision, min(remaining, _POLL_INTERVAL)))

    _receive_response(stores, role, question, waiter)
    return question


def _receive_response(stores: MailStorePool, role: RoleRef, question: StoredQuestion, waiter: str) -> None:
    if question["status"] == ANSWERED:
        sync_mailbox(role, question)  # another machine may have answered
    response_id = question.get("response")
    if response_id and waiter == question["from"]:

        def mark_as_read(transaction: KeyValueTransaction) -> None:
            update_receipt(transaction, waiter, response_id, acknowledge=False)

        stores.run(write_transaction(role.context, mark_as_read))


def _has_server(stores: MailStorePool, role: RoleRef) -> bool:
    installation_id = get_installation_id(role.project.host)
    return bool(stores.read(role.context, partial(processes.list_servers, role=role, installation_id=installation_id)))


def _abandon_unserved(stores: MailStorePool, role: RoleRef, question_id: str, reason: str) -> StoredQuestion:
    """End a question as `unavailable`, unless it has moved on or a server has appeared in the meantime."""
    installation_id = get_installation_id(role.project.host)

    def abandon_question(transaction: KeyValueTransaction) -> StoredQuestion:
        question = queue.get_question(transaction, question_id)
        is_waiting = question["status"] in ACTIVE_STATUSES and question["to"] == role.address
        if is_waiting and not processes.list_servers(transaction, role, installation_id):
            return queue.abandon_question(transaction, question, UNAVAILABLE, reason)
        return question

    question = stores.run(write_transaction(role.context, abandon_question))
    log_if_abandoned(role.project, question)
    return question


def _wait_for_change(context: str, revision: int, timeout: float) -> OperationSteps[None]:
    yield WaitStep({context: revision}, timeout)
