"""Resolves a message reference, such as `12` or `work/12`, to a context and an id."""

from collections.abc import Callable

from allbeads.errors import AmbiguousError, NotFoundError, UsageError
from allbeads_postmaster.caller_session import HUMAN_ADDRESS, CallerSession, Principal
from allbeads_postmaster.mail.delivery import MESSAGE_PREFIX, MISSING_MESSAGE_HINT, find_receipt
from allbeads_postmaster.storage.steps import OperationSteps, read_transaction
from allbeads_postmaster.storage.transactions import KeyValueTransaction, build_sequence_key

_MAX_ID_DIGITS = 14


def list_mail_contexts(session: CallerSession, principal: Principal) -> list[str]:
    """Return the contexts in which `principal` has mail: an agent's own, or all for the user."""
    return [principal.rig.context] if principal.rig else session.contexts


def resolve_message_ref(
    session: CallerSession, principal: Principal, ref: int | str
) -> OperationSteps[tuple[str, int]]:
    """Return the context and the id of a message.

    Each context numbers its own messages. For a bare id, one that is addressed to the user is preferred.

    Raises:
        AmbiguousError: Several contexts have such a message.
    """
    context_name, _, digits = str(ref).strip().rpartition("/")
    if not (digits.isascii() and digits.isdecimal() and len(digits) <= _MAX_ID_DIGITS):
        raise UsageError(f"`{ref}` is not a message's id.", "Write it as 12, or as CONTEXT/12.")
    message_id = int(digits)

    def is_in_user_inbox(transaction: KeyValueTransaction) -> bool:
        return find_receipt(transaction, HUMAN_ADDRESS, message_id) is not None

    def is_stored(transaction: KeyValueTransaction) -> bool:
        return transaction.get(build_sequence_key(MESSAGE_PREFIX, message_id)) is not None

    contexts = [name for name in list_mail_contexts(session, principal) if context_name.lower() in ("", name.lower())]
    if len(contexts) > 1:
        preferred = yield from _filter_contexts(contexts, is_in_user_inbox)
        contexts = preferred or (yield from _filter_contexts(contexts, is_stored))
    if not contexts:
        raise NotFoundError(f"There is no message {ref}.", MISSING_MESSAGE_HINT)
    if len(contexts) > 1:
        choices = ", ".join(f"{context}/{message_id}" for context in contexts)
        raise AmbiguousError(f"Several contexts have a message {message_id}.", f"Name one of: {choices}.")
    return contexts[0], message_id


def _filter_contexts(
    contexts: list[str], predicate: Callable[[KeyValueTransaction], bool]
) -> OperationSteps[list[str]]:
    matches = []
    for context in contexts:
        if (yield from read_transaction(context, predicate)):
            matches.append(context)
    return matches
