"""Carries questions to another mail store during `ab mail move`."""

from allbeads.hooks import hookimpl
from allbeads.protocols.mail import Joining, MailCarrier
from allbeads_ask.dispatch.escalation import ESCALATION_PREFIX, Escalation
from allbeads_ask.dispatch.queue import OPEN_PREFIX, QUESTION_PREFIX, QUEUE_PREFIX
from allbeads_ask.dispatch.turns import PRESENCE_PREFIX, TURN_PREFIX, Presence, Turn
from allbeads_ask.questions import StoredQuestion
from allbeads_postmaster.api import build_sequence_key

_MESSAGE_ID_KEYS = ("message", "response", "request")


def _carry_entries(move: Joining) -> None:
    """Renumber the questions to follow those in the destination, and update their message ids."""
    new_numbers: dict[str, int] = {}
    for key, question in sorted(move.take(QUESTION_PREFIX), key=lambda entry: entry[1]["number"]):
        if key not in move.there:
            number = new_numbers[question["id"]] = move.next_number("questions")
            message_ids = {name: move.message_ids[question[name]] for name in _MESSAGE_ID_KEYS if question.get(name)}
            move.offer(key, question | message_ids | {"number": number})
    for prefix in (QUEUE_PREFIX, OPEN_PREFIX):
        for key, question_id in move.take(prefix):
            if question_id in new_numbers:
                role_prefix = key.rpartition("/")[0] + "/"
                move.offer(build_sequence_key(role_prefix, new_numbers[question_id]), question_id)
    for key, escalation in move.take(ESCALATION_PREFIX):
        if waiting := [question_id for question_id in escalation["waiting"] if question_id in new_numbers]:
            moved = escalation | {"request": move.message_ids[escalation["request"]], "waiting": waiting}
            existing = move.there.get(key)
            move.changes[key] = _merge_escalations(existing, moved) if existing else moved


def _merge_escalations(existing: Escalation, moved: Escalation) -> Escalation:
    """Keep the destination's request, whose answer then goes to the askers from both stores."""
    return existing | {
        "waiting": list(dict.fromkeys(existing["waiting"] + moved["waiting"])),
        "roles": list(dict.fromkeys(existing["roles"] + moved["roles"])),
    }


@hookimpl
def ab_mail_carriers() -> list[MailCarrier]:
    """Provide the carrier, with the entry types whose timestamps must be converted to the destination's clock."""
    entry_types = {
        QUESTION_PREFIX: StoredQuestion,
        ESCALATION_PREFIX: Escalation,
        PRESENCE_PREFIX: Presence,
        TURN_PREFIX: Turn,
    }
    return [MailCarrier("ask", _carry_entries, entry_types=entry_types)]
