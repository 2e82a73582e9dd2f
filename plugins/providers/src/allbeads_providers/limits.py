"""Stores the time at which a provider's quota or rate limit resets, for each context."""

import os
import time
from contextlib import suppress
from typing import NamedTuple

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.protocols.agents import Failure, Outcome, Provider
from allbeads.state import Document, JsonFormat
from allbeads_providers.accounts import get_provider_directory

_FORMAT = JsonFormat(1)
_MAX_WAIT_SECONDS = 32 * 86400


class ProviderLimit(NamedTuple):
    """An exhausted quota or rate limit. The field names are the keys of limit.json."""

    failure: Failure
    resets_at: float
    """A Unix time."""


def record_provider_limit(host: Host, context: str, provider: Provider, outcome: Outcome) -> None:
    """Store the reset time of `outcome`, if it reports a quota or rate limit that has one."""
    if outcome.failure in ("quota", "rate-limit") and outcome.resets_at:
        limit = ProviderLimit(outcome.failure, min(outcome.resets_at, time.time() + _MAX_WAIT_SECONDS))
        _FORMAT.write(_get_limit_path(host, context, provider.name), limit._asdict())


def clear_provider_limit(host: Host, context: str, provider_name: str) -> None:
    """Delete the provider's stored limit, if any."""
    with suppress(FileNotFoundError):
        os.unlink(_get_limit_path(host, context, provider_name))


def read_provider_limit(host: Host, context: str, provider_name: str) -> ProviderLimit | None:
    """Return the provider's stored limit, or None if it has none or the limit has reset."""
    # Ignoring an unreadable file costs only one rejected request.
    with suppress(OSError, AbError):
        return _FORMAT.read(_get_limit_path(host, context, provider_name), _parse_active_limit)
    return None


def _parse_active_limit(document: Document) -> ProviderLimit | None:
    limit = ProviderLimit(document["failure"], document["resets_at"])
    return limit if 0 < limit.resets_at - time.time() <= _MAX_WAIT_SECONDS else None


def _get_limit_path(host: Host, context: str, provider_name: str) -> str:
    return os.path.join(get_provider_directory(host, context, provider_name), "limit.json")
