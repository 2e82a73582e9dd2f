"""Handles one claimed question: keeps its lease while the role answers, and stores the outcome."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import trio

from allbeads.errors import AbError, unwrap_exception_group
from allbeads_ask.dispatch import queue, turns
from allbeads_ask.dispatch.answer_poller import ensure_server
from allbeads_ask.dispatch.escalation import escalate_question
from allbeads_ask.dispatch.mailbox_files import log_event, log_if_abandoned, sync_mailbox
from allbeads_ask.dispatch.role_addresses import RoleRef
from allbeads_ask.history.decisions import record_decision
from allbeads_ask.history.events import Event
from allbeads_ask.questions import (
    FAILED,
    MAX_CHAIN_LENGTH,
    MAX_QUEUE_LENGTH,
    OVERRAN,
    QUEUED,
    UNAVAILABLE,
    AnswerFields,
    Question,
    QuestionStatus,
    StoredQuestion,
)
from allbeads_ask.responder.answer import Answer
from allbeads_ask.responder.turn import answer_question
from allbeads_ask.roles.loader import load_role
from allbeads_ask.roles.project import AskProject
from allbeads_ask.roles.role import HUMAN, Role, list_roles
from allbeads_ask.server.session import ServerSession, notify_watchers
from allbeads_postmaster.api import KeyValueTransaction

_INITIAL_RETRY_DELAY = 0.5
_MAX_RETRY_DELAY = 30
_POLL_INTERVAL = 0.1

type Transition = Callable[[KeyValueTransaction, StoredQuestion], StoredQuestion]
"""Stores the outcome of a turn. It runs in the transaction that releases the turn, and only if that is still held."""


def handle_question(session: ServerSession, question: StoredQuestion) -> None:
    """Answer a question that this server has claimed, and release its turn."""
    role = session.role
    transition: Transition
    try:
        sync_mailbox(role, question)
        transition = _run_turn(session, question)
    except Exception as exception:
        error = unwrap_exception_group(exception)
        if isinstance(error, AbError):
            reason = f"{error.message} {error.hint}".strip()
            transition = partial(queue.abandon_question, status=UNAVAILABLE, reason=reason)
        else:
            reason = f"{type(error).__name__}: {error}".strip()
            transition = partial(queue.abandon_question, status=FAILED, reason=reason)

    def finish_turn(transaction: KeyValueTransaction) -> StoredQuestion | None:
        current = turns.release_turn(transaction, session.identity)
        return transition(transaction, current) if current else None

    updated = session.run_transaction(finish_turn)
    if updated is None:
        return
    log_if_abandoned(role.project, updated)
    sync_mailbox(role, updated)
    if updated["to"] != role.address:
        next_role = RoleRef(role.project, updated["role"])
        sync_mailbox(next_role, updated)
        ensure_server(session.stores, next_role, updated)


def _run_turn(session: ServerSession, question: StoredQuestion) -> Transition:
    # The config and the role's files are read again for each question.
    host, rig = session.role.project.host, session.role.project.rig
    host.reload()
    project = AskProject.find_project(host, rig.name, rig.context)
    role_ref = RoleRef(project, session.role.name)
    role = load_role(project, role_ref.name)
    notify_watchers(session.stores, role_ref)  # of changes made while no server was running

    answer = trio.run(_answer_under_lease, session, project, role, Question.from_stored(question))
    if answer is None:
        return _requeue_interrupted
    if not _renew_with_retry(session):
        return partial(_handle_failure, answer=Answer(failure="crash", failure_detail="Its lease expired."))
    if answer.output_hashes:
        with _warn_on_error(project):
            notify_watchers(session.stores, role_ref, answer.output_hashes)
    if answer.failure:
        return partial(_handle_failure, answer=answer)
    if answer.cannot_answer:
        return _prepare_escalation(role_ref, role.escalates_to, question, answer)
    return _prepare_answer(role_ref, question, answer)


async def _answer_under_lease(
    session: ServerSession, project: AskProject, role: Role, question: Question
) -> Answer | None:
    """Run the turn while renewing its lease. Return None if the server is told to stop, or loses the lease."""
    answer = None
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_maintain_lease, session, nursery.cancel_scope)
        answer = await answer_question(project, role, question)
        nursery.cancel_scope.cancel()
    return answer


async def _maintain_lease(session: ServerSession, turn_scope: trio.CancelScope) -> None:
    while not session.stop_requested:
        await trio.sleep(_POLL_INTERVAL)
        if session.is_renewal_due and not await trio.to_thread.run_sync(_renew_with_retry, session):
            break
    turn_scope.cancel()


def _renew_with_retry(session: ServerSession) -> bool:
    """Return whether the server still holds its turn. An unreachable store is retried until the lease expires."""
    while True:
        try:
            return session.renew_leases()
        except AbError:
            if session.has_expired:
                return False
            time.sleep(_POLL_INTERVAL)


def _prepare_answer(role: RoleRef, question: StoredQuestion, answer: Answer) -> Transition:
    """Log the answer and record its decision."""
    fields = AnswerFields(
        answered_by=role.address,
        answer=answer.answer,
        rationale=answer.rationale,
        refs=list(answer.refs),
        actions=list(answer.actions),
        followup=answer.followup,
        provider=answer.provider,
    )
    event: Event = {
        "id": question["id"],
        "from": role.address,
        "to": question["from"],
        "answer": answer.answer,
        "rationale": answer.rationale,
        "refs": fields["refs"],
        "actions": fields["actions"],
        "followup": answer.followup,
        "provider": answer.provider,
        "given": dict(answer.input_hashes),
        "changed": dict(answer.output_hashes),
    }
    with _warn_on_error(role.project):
        log_event(role.project, "answer", event)
        if answer.decision:
            decision = record_decision(
                role.project,
                question["body"],
                answer.decision,
                by=role.name,
                rationale=answer.rationale,
                sources=[question["id"]],
            )
            fields["decision"] = decision["id"]
    return partial(queue.send_answer, answer=fields)


def _prepare_escalation(role: RoleRef, default_target: str, question: StoredQuestion, answer: Answer) -> Transition:
    """Pass the question to the role that the answer names, or else to `default_target`.

    It goes to the user instead if that role does not exist, has already had the question, or has a full queue.
    """
    chain = [*question["chain"], role.address]
    role_names = list_roles(role.project)
    requested_name = (answer.escalate_to or "").lower()
    target = RoleRef(role.project, requested_name if requested_name in (*role_names, HUMAN) else default_target)
    can_forward = target.name in role_names and target.address not in chain and len(chain) <= MAX_CHAIN_LENGTH
    reason = "\n".join(filter(None, [answer.answer, answer.rationale]))
    event: Event = {
        "id": question["id"],
        "from": role.address,
        "to": target.address if can_forward else HUMAN,
        "reason": reason,
        "given": dict(answer.input_hashes),
    }
    log_event(role.project, "escalation", event)

    def forward_question(transaction: KeyValueTransaction, current: StoredQuestion) -> StoredQuestion:
        if can_forward and len(queue.list_queued_ids(transaction, target.address)) < MAX_QUEUE_LENGTH:
            forwarded = current | {"role": target.name, "chain": chain}
            return queue.send_question(transaction, forwarded, role.address, target.address)
        return escalate_question(transaction, current, reason)

    return forward_question


def _requeue_interrupted(transaction: KeyValueTransaction, question: StoredQuestion) -> StoredQuestion:
    """Return the question to the queue without counting the attempt."""
    return queue.save_question(transaction, question | {"attempts": question["attempts"] - 1}, QUEUED)


def _handle_failure(transaction: KeyValueTransaction, question: StoredQuestion, answer: Answer) -> StoredQuestion:
    """Retry with exponential backoff, except where that cannot restore a budget or would waste another time limit."""
    if answer.failure == "budget":
        return queue.abandon_question(transaction, question, UNAVAILABLE, answer.failure_detail)
    if answer.failure == "timeout":
        return queue.abandon_question(transaction, question, OVERRAN, answer.failure_detail)
    final_status: QuestionStatus = FAILED if answer.failure == "crash" else UNAVAILABLE
    delay = min(_INITIAL_RETRY_DELAY * 2 ** (question["attempts"] - 1), _MAX_RETRY_DELAY)
    return queue.retry_or_abandon(transaction, question, final_status, answer.failure_detail, delay)


@contextmanager
def _warn_on_error(project: AskProject) -> Iterator[None]:
    """Let an answer that was paid for reach its asker even if the project's files cannot be written."""
    try:
        yield
    except (AbError, OSError) as error:
        project.host.screen.warn(str(error))
