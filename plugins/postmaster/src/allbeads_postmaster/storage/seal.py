"""The seal on a store whose mail has been moved. Every transaction checks it, so that none uses the old store."""

import json
from typing import TypedDict

from allbeads.protocols.mail import Entries, MailUnavailableError

SEAL_KEY = "moved"


class Seal(TypedDict):
    """The id of a move, the URL of its target, and the machine that started it."""

    id: str
    to: str
    machine: str


class MovedError(MailUnavailableError):
    """The store is sealed."""

    code = "mail-moved"


def read_seal(entries: Entries) -> Seal | None:
    """Return the store's seal, or None if it is open."""
    text = entries.get(SEAL_KEY)
    return json.loads(text) if text else None


def require_unsealed(entries: Entries, context: str) -> None:
    """Raise `MovedError` if the store is sealed."""
    if seal := read_seal(entries):
        raise MovedError(
            f"The mail of `{context}` is being moved, or was moved, to {seal['to']} by {seal['machine']}.",
            f"To finish or follow that move, run `ab mail move {seal['to']} --context {context}`. "
            "To keep using this store, pass --reopen instead of the URL.",
        )
