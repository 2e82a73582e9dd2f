"""Escalates questions to the user, and delivers the user's answers."""

import hashlib
from contextlib import suppress
from functools import partial
from typing import TypedDict

from allbeads.errors import NotFoundError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.mail import Timestamp
from allbeads.protocols.setup import FollowUp
from allbeads_ask.dispatch import queue
from allbeads_ask.dispatch.mailbox_files import log_event, sync_mailbox
from allbeads_ask.dispatch.role_addresses import RoleRef, resolve_recipient
from allbeads_ask.history.decisions import record_decision
from allbeads_ask.history.events import Event
from allbeads_ask.questions import ESCALATED, AnswerFields, StoredQuestion, summarize_text
from allbeads_ask.roles.project import AskProject
from allbeads_postmaster.api import (
    HUMAN_ADDRESS,
    KeyValueTransaction,
    MailStorePool,
    build_thread_prefix,
    deliver_message,
    get_message,
    update_receipt,
    write_transaction,
)
lazy from allbeads_postmaster.api import StoredMessage

ESCALATION_PREFIX = "ask/escalated/"
_CLAIM_SECONDS = 30


class Escalation(TypedDict):
    """One request to the user, which all identical questions in a project share."""

    key: str
    request: int
    """The id of the REQUEST message."""
    waiting: list[str]
    """The ids of the questions."""
    roles: list[str]
    """The addresses of the roles that could not answer."""
    taken_until: Timestamp
    """Until this time, one process has the exclusive right to deliver the user's answer."""


def escalate_question(transaction: KeyValueTransaction, question: StoredQuestion, reason: str) -> StoredQuestion:
    """Pass `question` to the user. Identical questions share one request, whoever asks and whichever role escalates."""
    key = _build_key(question)
    escalation: Escalation | None = transaction.get(key)
    if escalation is None:
        request_id = _send_request(transaction, question, reason)
        escalation = Escalation(key=key, request=request_id, waiting=[], roles=[], taken_until=0)
    roles = list(dict.fromkeys([*escalation["roles"], question["asked"], question["to"]]))
    transaction.put(key, escalation | {"waiting": [*escalation["waiting"], question["id"]], "roles": roles})
    question = question | {"request": escalation["request"]}
    return queue.save_question(transaction, question, ESCALATED, f"{question['to']} has asked the user.")


def list_escalated_duplicates(transaction: KeyValueTransaction, question: StoredQuestion) -> list[str]:
    """Return the ids of identical questions that wait for the user, if this role has already escalated one."""
    escalation: Escalation | None = transaction.get(_build_key(question))
    if escalation is None or question["to"] not in escalation["roles"]:
        return []
    return escalation["waiting"]


def deliver_user_answers(host: Host, stores: MailStorePool, context: str) -> None:
    """Record each settled request as a decision, and send it to all who asked. No role has to be running."""
    for escalation in stores.read(context, _list_deliverable):
        question = stores.read(context, partial(queue.get_question, question_id=escalation["waiting"][0]))
        with suppress(NotFoundError):  # a machine that has the rig will deliver it
            project = resolve_recipient(host, context, question).project
            _deliver_answer(stores, project, escalation["key"], question["body"])


def _send_request(transaction: KeyValueTransaction, question: StoredQuestion, reason: str) -> int:
    body = (
        f"{question['from']} asks:\n{_quote_text(question['body'])}\n\n"
        f"{question['to']} can't answer:\n{_quote_text(reason)}"
    )
    request = deliver_message(
        transaction,
        question["to"],
        [HUMAN_ADDRESS],
        summarize_text(question["body"]),
        body,
        type="REQUEST",
        thread=question["id"],
        topic=queue.MAIL_TOPIC,
    )
    return request["id"]


def _quote_text(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.splitlines())


def _list_deliverable(transaction: KeyValueTransaction) -> list[Escalation]:
    """Return the escalations that the user has settled and that no process has claimed."""
    escalations: list[Escalation] = list(transaction.scan(ESCALATION_PREFIX))
    return [
        escalation
        for escalation in escalations
        if escalation["taken_until"] <= transaction.now
        and "decision" in get_message(transaction, escalation["request"])
    ]


def _deliver_answer(stores: MailStorePool, project: AskProject, key: str, question_text: str) -> None:
    context = project.rig.context
    claimed = stores.run(write_transaction(context, partial(_claim_escalation, key=key)))
    if claimed is None:
        return
    escalation, response = claimed
    text = response["body"].strip()
    if response["decision"] != "answered":
        text = f"{response['decision'].capitalize()}. {response['body']}".strip()
    decision = record_decision(project, question_text, text, by=HUMAN_ADDRESS, sources=escalation["waiting"])
    answer = AnswerFields(
        answered_by=HUMAN_ADDRESS,
        answer=text,
        rationale="The user decided this.",
        refs=[decision["path"]],
        actions=[],
        followup=None,
        decision=decision["id"],
    )
    close_escalation = partial(_close_escalation, key=key, response=response, answer=answer)
    for question in stores.run(write_transaction(context, close_escalation)):
        event: Event = {
            "id": question["id"],
            "to": question["from"],
            "from": HUMAN_ADDRESS,
            "answer": text,
            "rationale": answer["rationale"],
            "refs": answer["refs"],
            "actions": [],
            "followup": None,
            "decision": decision["id"],
        }
        log_event(project, "answer", event)
        sync_mailbox(RoleRef(project, question["role"]), question)


def _claim_escalation(transaction: KeyValueTransaction, key: str) -> tuple[Escalation, StoredMessage] | None:
    """Claim an escalation, and return it with the user's response. Return None if another process was first."""
    for escalation in _list_deliverable(transaction):
        if escalation["key"] == key:
            transaction.put(key, escalation | {"taken_until": transaction.now + _CLAIM_SECONDS})
            return escalation, _get_user_response(transaction, escalation["request"])
    return None


def _close_escalation(
    transaction: KeyValueTransaction, key: str, response: StoredMessage, answer: AnswerFields
) -> list[StoredQuestion]:
    # Read it again, because more questions may have joined it since the claim.
    escalation: Escalation | None = transaction.get(key)
    question_ids = escalation["waiting"] if escalation else []
    transaction.put(key, None)
    update_receipt(transaction, response["to"][0], response["id"], acknowledge=True)
    questions = [queue.get_question(transaction, question_id) for question_id in question_ids]
    return [queue.send_answer(transaction, question, answer) for question in questions]


def _get_user_response(transaction: KeyValueTransaction, request_id: int) -> StoredMessage:
    """Return the reply that has a `decision`. Only settling a request sets that, and only the user can settle one."""
    message_ids = transaction.scan(build_thread_prefix(get_message(transaction, request_id)["thread"]))
    messages = [get_message(transaction, message_id) for message_id in message_ids]
    return next(message for message in messages if message.get("reply_to") == request_id and "decision" in message)


def _build_key(question: StoredQuestion) -> str:
    normalized_text = " ".join(question["body"].casefold().split()).rstrip("?.! ")
    digest = hashlib.sha256(normalized_text.encode()).hexdigest()
    return f"{ESCALATION_PREFIX}{question['rig']}/{question['line']}/{digest}"


@hookimpl
def ab_request_settled(host: Host, context: str) -> list[FollowUp]:
    """Deliver the user's answer as soon as the request is settled."""

    def deliver_answers() -> None:
        with MailStorePool(host) as stores:
            deliver_user_answers(host, stores, context)

    return [FollowUp("ask", deliver_answers)]
