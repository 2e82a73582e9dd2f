"""Stores questions, indexes them by role, and mails them. Every function runs in a mail store transaction."""

import time
from typing import Unpack, cast

from allbeads.errors import NotFoundError
from allbeads.state import check_format_version
from allbeads_ask.questions import (
    ACTIVE_STATUSES,
    ANSWERED,
    DROPPED,
    FORMAT_VERSION,
    QUEUED,
    AnswerFields,
    NewQuestion,
    QuestionStatus,
    StoredQuestion,
    summarize_text,
)
from allbeads_postmaster.api import (
    KeyValueTransaction,
    build_sequence_key,
    deliver_message,
    format_timestamp,
)

MAIL_TOPIC = "ask"
QUESTION_PREFIX = "ask/question/"
QUEUE_PREFIX = "ask/queue/"
"""The index of the questions that are queued or being answered."""
OPEN_PREFIX = "ask/open/"
"""The index of the questions that are neither answered nor dropped."""


def find_question(transaction: KeyValueTransaction, question_id: str) -> StoredQuestion | None:
    """Return a question, or None if it does not exist."""
    question: StoredQuestion | None = transaction.get(QUESTION_PREFIX + question_id)
    if question:
        check_format_version(question_id, question["version"], FORMAT_VERSION)
    return question


def get_question(transaction: KeyValueTransaction, question_id: str) -> StoredQuestion:
    """Return a question, or raise `NotFoundError`."""
    if question := find_question(transaction, question_id):
        return question
    raise NotFoundError(f"There is no question `{question_id[:100]}`.", "`ask peek` lists the open ones.")


def list_queued_ids(transaction: KeyValueTransaction, address: str) -> list[str]:
    """Return the ids in a role's queue, oldest first, including the question that it is answering."""
    return list(transaction.scan(f"{QUEUE_PREFIX}{address}/"))


def list_open_questions(transaction: KeyValueTransaction, address: str = "") -> list[StoredQuestion]:
    """Return the questions that are neither answered nor dropped, of one role or by default of all."""
    prefix = f"{OPEN_PREFIX}{address}/" if address else OPEN_PREFIX
    return [get_question(transaction, question_id) for question_id in transaction.scan(prefix)]


def create_question(transaction: KeyValueTransaction, **fields: Unpack[NewQuestion]) -> StoredQuestion:
    """Return a new question with the next number. The caller must save or send it."""
    number = transaction.next_number("questions")
    created_at = time.strftime("%Y%m%d-%H%M%S", time.gmtime(transaction.now))
    question = {
        "version": FORMAT_VERSION,
        "id": f"ask-{created_at}-{number:03d}",
        "number": number,
        "asked_at": format_timestamp(transaction.now),
        "message": None,
        "attempts": 0,
        **fields,
        "status": QUEUED,
        "reason": "",
    }
    return cast("StoredQuestion", question)  # mypy rejects `**fields` where the target has optional keys


def save_question(
    transaction: KeyValueTransaction, question: StoredQuestion, status: QuestionStatus, reason: str = ""
) -> StoredQuestion:
    """Store `question` with a new status. Every write goes through here, which keeps the indexes consistent."""
    question = question | {"status": status, "reason": reason}
    question_id = question["id"]
    transaction.put(QUESTION_PREFIX + question_id, question)
    is_queued = status in ACTIVE_STATUSES
    is_open = status not in (ANSWERED, DROPPED)
    transaction.put(_build_index_key(QUEUE_PREFIX, question), question_id if is_queued else None)
    transaction.put(_build_index_key(OPEN_PREFIX, question), question_id if is_open else None)
    transaction.emit_event("question", id=question_id, status=status)
    return question


def send_question(
    transaction: KeyValueTransaction, question: StoredQuestion, sender: str, recipient: str
) -> StoredQuestion:
    """Mail `question` to the role `recipient`, and move it to that role's queue."""
    body = question["body"]
    message = deliver_message(
        transaction,
        sender,
        [recipient],
        summarize_text(body),
        body,
        type="REQUEST",
        thread=question["id"],
        topic=MAIL_TOPIC,
    )
    for prefix in (QUEUE_PREFIX, OPEN_PREFIX):
        transaction.put(_build_index_key(prefix, question), None)
    question = question | {"to": recipient, "message": message["id"], "attempts": 0, "not_before": 0}
    return save_question(transaction, question, QUEUED)


def send_answer(transaction: KeyValueTransaction, question: StoredQuestion, answer: AnswerFields) -> StoredQuestion:
    """Mail `answer` to the asker, and mark the question as answered."""
    body = "\n\n".join(filter(None, [answer["answer"], answer["rationale"]]))
    question = _send_response(transaction, {**question, **answer}, answer["answered_by"], "Answer", body)
    return save_question(transaction, question, ANSWERED)


def abandon_question(
    transaction: KeyValueTransaction, question: StoredQuestion, status: QuestionStatus, reason: str
) -> StoredQuestion:
    """End `question` without an answer, and mail `reason` to the asker."""
    question = _send_response(transaction, question, question["to"], "No answer", reason)
    return save_question(transaction, question, status, reason)


def retry_or_abandon(
    transaction: KeyValueTransaction, question: StoredQuestion, final_status: QuestionStatus, reason: str, delay: float
) -> StoredQuestion:
    """Requeue `question` for an attempt after `delay` seconds, or end it as `final_status` if no retry is left."""
    if question["attempts"] > question["retries"]:
        return abandon_question(transaction, question, final_status, reason)
    return save_question(transaction, question | {"not_before": transaction.now + delay}, QUEUED, reason)


def _send_response(
    transaction: KeyValueTransaction, question: StoredQuestion, sender: str, subject_prefix: str, body: str
) -> StoredQuestion:
    message = deliver_message(
        transaction,
        sender,
        [question["from"]],
        f"{subject_prefix}: {summarize_text(question['body'])}",
        body,
        type="RESPONSE",
        thread=question["id"],
        topic=MAIL_TOPIC,
        reply_to=question["message"],
    )
    return question | {"response": message["id"], "ended_at": format_timestamp(transaction.now)}


def _build_index_key(prefix: str, question: StoredQuestion) -> str:
    return build_sequence_key(f"{prefix}{question['to']}/", question["number"])
