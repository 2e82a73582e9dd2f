"""Classifies an agent's JSON-RPC errors. ACP has a code only for a missing login, so the rest depends on the text."""

import re
from collections.abc import Mapping

from allbeads.protocols.agents import Failure
from allbeads_providers.api import failure_of_status

_AUTH_REQUIRED = -32000
_STATUS_PATTERN = re.compile(r"API Error: ([45]\d\d)\b")
_QUOTA_PATTERN = re.compile(r"(?i)credit balance|(?:current|daily) quota|quota exceeded|usage limit|hit your limit")
# opencode forwards the vendor's message without its status.
_FAILURE_PATTERNS: Mapping[Failure, str] = frozendict(
    {
        "rate-limit": r"rate.limit|too many requests",
        "auth": r"(?:invalid|incorrect) (?:x-)?api.key|key (?:is )?(?:not valid|invalid)|unauthorized|authentication",
        "service": r"overloaded|internal server error|service unavailable|bad gateway",
        "network": r"cannot connect to api",
    }
)


def classify_error(code: int, message: str) -> Failure:
    """Return the failure that a JSON-RPC error stands for, or "crash" if it is not recognized."""
    if code == _AUTH_REQUIRED:
        return "auth"
    # Checked before the status, which for exhausted credit is 400 from Anthropic and 429 from OpenAI.
    if _QUOTA_PATTERN.search(message):
        return "quota"
    if code in range(400, 600):
        return failure_of_status(code)
    if match := _STATUS_PATTERN.search(message):
        return failure_of_status(int(match[1]))
    for failure, pattern in _FAILURE_PATTERNS.items():
        if re.search(pattern, message, re.IGNORECASE):
            return failure
    return "crash"
