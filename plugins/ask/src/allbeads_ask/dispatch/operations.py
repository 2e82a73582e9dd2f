"""Asks, collects, retries and drops questions. These functions block, and import neither trio nor pydantic."""

from argparse import ArgumentTypeError
from collections.abc import Callable
from functools import partial

from allbeads.cli.arguments import parse_duration
from allbeads.errors import AmbiguousError, NotFoundError, UsageError
from allbeads.host import Host
from allbeads_ask.dispatch import escalation, queue, turns
from allbeads_ask.dispatch.answer_poller import ensure_server, wait_for_answer
from allbeads_ask.dispatch.mailbox_files import log_event, log_if_abandoned, sync_mailbox
from allbeads_ask.dispatch.role_addresses import (
    RoleRef,
    get_installation_id,
    resolve_asker,
    resolve_recipient,
    resolve_role,
)
from allbeads_ask.history.events import Event
from allbeads_ask.questions import (
    ABANDONED_STATUSES,
    ANSWERED,
    CYCLE,
    DROPPED,
    ESCALATED,
    MAX_CHAIN_LENGTH,
    MAX_QUESTION_BYTES,
    MAX_QUEUE_LENGTH,
    MAX_RETRIES,
    UNANSWERED,
    NewQuestion,
    Question,
    QuestionResult,
    StoredQuestion,
    UnavailableError,
)
from allbeads_postmaster.api import (
    HUMAN_ADDRESS,
    MAX_WAIT_SECONDS,
    CallerSession,
    KeyValueTransaction,
    MailStorePool,
    validate_duration,
    validate_text,
    write_transaction,
)


def ask_question(
    host: Host,
    role_reference: str,
    text: str,
    *,
    asker: str | None = None,
    parent: Question | None = None,
    timeout: float | None = None,
    retries: int | None = None,
    wait: bool = True,
    wait_for_user: bool = False,
    checkpoint: Callable[[], None] = lambda: None,
) -> QuestionResult:
    """Send a question to `ROLE` or `RIG:ROLE`. The result's `status` says how it ended.

    Args:
        asker: The caller's agent name. `parent` and AB_AGENT take precedence, and the default is the user.
        parent: The question that the calling role is answering. That role is then the asker.
        wait: Whether to wait for the answer.
        wait_for_user: Whether to keep waiting after an escalation to the user.
        checkpoint: Called while waiting. It may raise to end the wait.
    """
    session = CallerSession(host)
    caller = None
    if parent:
        caller = session.resolve_address(parent.to)
    elif asker:
        caller = session.authorize_principal(asker)
    role = resolve_role(session, role_reference, caller)
    sender = parent.to if parent else resolve_asker(session, role.project, asker)
    body = validate_text("question", text, MAX_QUESTION_BYTES).strip()
    if not body:
        raise UsageError("The question is empty.", f'Write: ask {role.name} "QUESTION"')
    timeout = resolve_timeout(host, timeout)
    fields: NewQuestion = {
        "from": sender,
        "to": role.address,
        "asked": role.address,
        "body": body,
        "role": role.name,
        "rig": role.project.rig.name,
        "line": role.project.branch_key,
        "retries": _resolve_retries(host, retries),
        "place": get_installation_id(host),
        "variables": role.project.location_env,
        "chain": [sender],
        "parent": None,
        "from_person": sender == HUMAN_ADDRESS,
    }

    def submit_question(transaction: KeyValueTransaction) -> StoredQuestion:
        question = queue.create_question(transaction, **fields)
        origin = parent
        # A role's chain comes from its turn, so that it cannot start a new chain by omitting `parent`.
        if origin is None and session.bound_agent and (turn := turns.find_active_turn(transaction, sender)):
            origin = Question.from_stored(queue.get_question(transaction, turn["question"]))
        if origin:
            question |= {"chain": [*origin.chain, sender], "parent": origin.id, "from_person": origin.from_user}
        return _enqueue_question(transaction, question)

    with MailStorePool(host) as stores:
        question = stores.run(write_transaction(role.context, submit_question))
        event: Event = {
            "id": question["id"],
            "from": sender,
            "to": question["to"],
            "body": body,
            "parent": question["parent"],
        }
        log_event(role.project, "question", event)
        sync_mailbox(role, question)
        return _dispatch_question(stores, role, question, sender, timeout if wait else None, wait_for_user, checkpoint)


def collect_answer(
    host: Host,
    question_id: str,
    *,
    asker: str | None = None,
    parent: Question | None = None,
    timeout: float | None = None,
    checkpoint: Callable[[], None] = lambda: None,
) -> QuestionResult:
    """Wait for a role's or the user's answer to an earlier question. The arguments are those of `ask_question`."""
    with MailStorePool(host) as stores:
        role, question, waiter = _find_accessible_question(host, stores, question_id, asker, parent)
        timeout = resolve_timeout(host, timeout)
        question = wait_for_answer(
            stores, role, question["id"], waiter, timeout, wait_for_user=True, checkpoint=checkpoint
        )
        return build_result(role.context, question)


def retry_question(
    host: Host, question_id: str, *, timeout: float | None = None, wait: bool = True, wait_for_user: bool = False
) -> QuestionResult:
    """Requeue a question that ended without an answer. Any other question is only waited for."""
    timeout = resolve_timeout(host, timeout)
    with MailStorePool(host) as stores:
        role, question, waiter = _find_accessible_question(host, stores, question_id)
        question = stores.run(write_transaction(role.context, partial(_requeue_question, question_id=question["id"])))
        return _dispatch_question(stores, role, question, waiter, timeout if wait else None, wait_for_user)


def drop_question(host: Host, question_id: str) -> QuestionResult:
    """Dismiss a question that ended without an answer. It stays in the event log, and can still be retried."""
    with MailStorePool(host) as stores:
        role, question, _ = _find_accessible_question(host, stores, question_id)
        question = stores.run(write_transaction(role.context, partial(_mark_dropped, question_id=question["id"])))
        sync_mailbox(role, question)
        return build_result(role.context, question)


def build_result(context: str, question: StoredQuestion) -> QuestionResult:
    """Convert a stored question to its public form."""
    request = f"{context}/{question['request']}" if question.get("request") else None
    return {
        "id": question["id"],
        "status": question["status"],
        "from": question["from"],
        "asked": question["asked"],
        "to": question["to"],
        "reason": question["reason"],
        "attempts": question["attempts"],
        "asked_at": question["asked_at"],
        "question": question["body"],
        "answer": question.get("answer"),
        "rationale": question.get("rationale"),
        "followup": question.get("followup"),
        "answered_by": question.get("answered_by"),
        "provider": question.get("provider"),
        "decision": question.get("decision"),
        "refs": question.get("refs", []),
        "actions": question.get("actions", []),
        "context": context,
        "request": request,
        "hint": _build_hint(question, request),
    }


def resolve_timeout(host: Host, timeout: float | None) -> float:
    """Validate and return `timeout`, or if it is None, ASK_TIMEOUT or the configured default."""
    env_value = host.env.get("ASK_TIMEOUT", "").strip()
    if timeout is None and env_value:
        try:
            timeout = parse_duration(env_value)
        except ArgumentTypeError as error:
            raise UsageError(f"ASK_TIMEOUT: {error}.", "Correct it, or unset it.") from None
    if timeout is None:
        timeout = host.settings.values["ask"]["timeout_seconds"]
    return validate_duration("timeout", timeout, MAX_WAIT_SECONDS, allow_zero=True)


def _resolve_retries(host: Host, retries: int | None) -> int:
    if retries is None:
        retries = host.settings.values["ask"]["retries"]
    if not 0 <= retries <= MAX_RETRIES:
        raise UsageError(f"{retries} retries are too many.", f"Give a number from 0 to {MAX_RETRIES}.")
    return retries


def _build_hint(question: StoredQuestion, request: str | None) -> str:
    if question["status"] == ANSWERED:
        return ""
    if question["status"] in ABANDONED_STATUSES:
        return f"The question is saved. `ask retry {question['id']}` queues it again."
    hint = f"The question is saved. `ask collect {question['id']}` returns the answer."
    if question["status"] == ESCALATED:
        return f"The user can answer it with `ab mail answer {request} TEXT`. {hint}"
    return hint


def _enqueue_question(transaction: KeyValueTransaction, question: StoredQuestion) -> StoredQuestion:
    """Check the chain and the queue's length, and send the question to its role or to a pending escalation."""
    recipient, chain = question["to"], question["chain"]
    if recipient in chain:
        reason = f"These roles ask each other in a circle: {' -> '.join([*chain, recipient])}."
        return queue.save_question(transaction, question, CYCLE, reason)
    if len(chain) > MAX_CHAIN_LENGTH:
        reason = f"The chain has more than {MAX_CHAIN_LENGTH} askers."
        return queue.save_question(transaction, question, UNANSWERED, reason)
    duplicate_ids = escalation.list_escalated_duplicates(transaction, question)
    if len(duplicate_ids or queue.list_queued_ids(transaction, recipient)) >= MAX_QUEUE_LENGTH:
        message = f"{MAX_QUEUE_LENGTH} questions already wait for {recipient}."
        raise UnavailableError(message, "Ask again later; see `ask peek`.")
    if duplicate_ids:
        return escalation.escalate_question(transaction, question, "")
    return queue.send_question(transaction, question, question["from"], recipient)


def _requeue_question(transaction: KeyValueTransaction, question_id: str) -> StoredQuestion:
    question = queue.get_question(transaction, question_id)
    if question["status"] not in ABANDONED_STATUSES:
        return question
    return _enqueue_question(transaction, question | {"response": None})


def _mark_dropped(transaction: KeyValueTransaction, question_id: str) -> StoredQuestion:
    question = queue.get_question(transaction, question_id)
    if question["status"] not in ABANDONED_STATUSES:
        hint = "Only a question that ended without an answer can be dropped."
        raise UsageError(f"{question_id} is {question['status']}.", hint)
    return queue.save_question(transaction, question, DROPPED)


def _dispatch_question(
    stores: MailStorePool,
    role: RoleRef,
    question: StoredQuestion,
    waiter: str,
    timeout: float | None,
    wait_for_user: bool,
    checkpoint: Callable[[], None] = lambda: None,
) -> QuestionResult:
    """Get a server for a newly queued question, and wait for the answer unless `timeout` is None."""
    if question["status"] in ABANDONED_STATUSES:
        log_if_abandoned(role.project, question)
        return build_result(role.context, question)
    if not timeout:  # otherwise `wait_for_answer` starts the server
        question = ensure_server(stores, role, question)
    if timeout is not None:
        question = wait_for_answer(
            stores, role, question["id"], waiter, timeout, wait_for_user=wait_for_user, checkpoint=checkpoint
        )
    return build_result(role.context, question)


def _find_accessible_question(
    host: Host, stores: MailStorePool, question_id: str, asker: str | None = None, parent: Question | None = None
) -> tuple[RoleRef, StoredQuestion, str]:
    """Return a question's role, the question and the caller's address. An agent finds only its own questions.

    Ids are unique only within a context, so the current directory's context is searched first.
    """
    session = CallerSession(host)
    normalized_id = validate_text("id", question_id, 100).strip().lower()
    current_rig = session.fleet.current_rig
    search_order = [[current_rig.context]] if current_rig else []
    if not (current_rig and (parent or asker)):
        search_order.append(list(session.contexts))
    for contexts in search_order:
        matches = {
            context: question
            for context in contexts
            if (question := stores.read(context, partial(queue.find_question, question_id=normalized_id)))
        }
        if len(matches) > 1:
            raise AmbiguousError(f"Several contexts have a question {question_id}.", "Run this within its rig.")
        for context, question in matches.items():
            role = resolve_recipient(host, context, question)
            caller = parent.to if parent else resolve_asker(session, role.project, asker)
            if caller in (HUMAN_ADDRESS, question["from"]):
                return role, question, caller
    raise NotFoundError(f"You have no question `{question_id}`.", "`ask peek` lists the open ones.")
