"""The limits of mail and locks. All are far above real use, and docs/mail.md lists them."""

import re

from allbeads.errors import AbError, UsageError

MAX_BODY_BYTES = 256 * 1024
MAX_LINE_BYTES = 1000
MAX_LABEL_BYTES = 200
MAX_PATH_BYTES = 4096
MAX_RECIPIENTS = 100
MAX_MESSAGES_PER_MINUTE = 6000
MAX_PAGE_SIZE = 1000
MAX_PATHS = 500
MAX_LOCKS_PER_RIG = 5000
MAX_TTL_SECONDS = 7 * 24 * 3600
MAX_WAIT_SECONDS = 24 * 3600


class RateLimitError(AbError):
    """An agent has exceeded `MAX_MESSAGES_PER_MINUTE`."""

    code = "rate-limit"


def validate_text(field_name: str, text: str, max_bytes: int = MAX_LINE_BYTES) -> str:
    """Return `text`, or raise `UsageError` if it cannot be encoded as at most `max_bytes` of UTF-8."""
    if not text.isascii() and re.search("[\ud800-\udfff]", text):
        raise UsageError(f"The {field_name} contains an unpaired surrogate.", "Pass plain UTF-8 text.")
    if (size := len(text.encode())) > max_bytes:
        raise UsageError(f"The {field_name} has {size:,} bytes, and the limit is {max_bytes:,}.", "Shorten it.")
    return text


def validate_duration(field_name: str, seconds: float, max_seconds: int, *, allow_zero: bool = False) -> float:
    """Return `seconds`, or raise `UsageError` unless it is positive and at most `max_seconds`."""
    if 0 < seconds <= max_seconds or (allow_zero and seconds == 0):
        return seconds
    lower_bound = "from 0" if allow_zero else "above 0 and"
    raise UsageError(
        f"The {field_name} is {str(seconds)[:20].removesuffix('.0')} s.",
        f"Give a number of seconds {lower_bound} up to {max_seconds:,}.",
    )


def validate_page_size(limit: int) -> int:
    """Return the page size for a `limit` argument, where 0 means the maximum."""
    if not 0 <= limit <= MAX_PAGE_SIZE:
        raise UsageError(f"The limit is {limit}.", f"Ask for up to {MAX_PAGE_SIZE:,} at a time; 0 means that many.")
    return limit or MAX_PAGE_SIZE
