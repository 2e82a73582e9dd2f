"""Redacts quoted comments. It prefers false positives, because no detector recognizes every secret."""

import re

from allbeads.screen import printable
from allbeads_gates.api import is_random_string

REDACTED_TEXT = "(text withheld: it may hold a secret)"
_MAX_QUOTE_LENGTH = 160
_SECRET_KEYWORDS = re.compile(
    r"(?i)passw|passphrase|passcode|pwd|secret|credential|bearer|authorization|contrase"
    r"|(?:api|access|private|auth|ssh|license|signing)[ _-]?(?:key|token)|\b(?:creds|pw|pin|login)\b"
    r"|(?:key|token|pass|auth)\W?\s?(?:[:=]|is\b|[\"'])"
)
_TICKET = re.compile(r"\(?(?:GH#?|gh[#-]|[A-Z]{2,6}-)\d{1,6}[).,:]*")
_LETTERS_AND_DIGITS = re.compile(r"[A-Za-z][^\w/]?\d|\d[^\w/]?[A-Za-z]")


def redact_comment(comment: str) -> str:
    """Return `comment`, truncated and without anything that may be a secret."""
    if _SECRET_KEYWORDS.search(comment):
        return REDACTED_TEXT
    tokens = comment[: 4 * _MAX_QUOTE_LENGTH].split()
    quote = " ".join("[hidden]" if _may_be_secret(token) else token for token in tokens)
    if len(quote) > _MAX_QUOTE_LENGTH:
        quote = quote[:_MAX_QUOTE_LENGTH].rpartition(" ")[0] + " …"
    return printable(quote)


def extract_secret_word(secret: str) -> str:
    """Return the longest word of `secret`, which identifies it in comments that repeat it."""
    return max(split_words(secret), key=len, default=secret)


def split_words(text: str) -> list[str]:
    """Return the alphanumeric runs in `text`."""
    return re.findall(r"[^\W_]+", text)


def _may_be_secret(token: str) -> bool:
    if _TICKET.fullmatch(token):
        return False
    if re.search(r":[^/].*@|\?.*=|\d{9}", token) or is_random_string(token):
        return True
    parts = token.split("/") if "://" in token else [token.strip(".,:;()`")]
    return any(len(part) >= 7 and _LETTERS_AND_DIGITS.search(part) for part in parts)
