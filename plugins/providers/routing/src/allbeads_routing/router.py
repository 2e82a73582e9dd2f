"""Skips providers that have reached a limit, prefers the previous coder, and retries a transient failure once."""

import time
from functools import partial

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.agents import FailedTurn, FailureAction, Outcome, Route, Router, RouteRequest, RoutingPolicy
from allbeads_providers.api import ProviderLimit, read_provider_limit


class DefaultRouter:
    """Refines the decisions of the `inner` router."""

    def __init__(self, host: Host, inner: Router) -> None:
        self._host = host
        self._inner = inner

    def select_providers(self, request: RouteRequest) -> Route:
        """Drop the providers with an active limit, and move the previous coder to the front."""
        route = self._inner.select_providers(request)
        limited = {
            name: _format_limit(limit)
            for name in route.provider_names
            if (limit := read_provider_limit(self._host, request.context, name))
        }
        names = [name for name in route.provider_names if name not in limited]
        # The previous coder receives its own corrections, and can resume its conversation.
        names.sort(key=lambda name: name != request.previous_provider)
        return Route(names, {**route.skip_reasons, **limited})

    def handle_failure(self, failure: FailedTurn) -> FailureAction:
        """Retry the first transient failure, and delegate any other."""
        if failure.attempt_count == 1 and is_retryable_outcome(failure.outcome):
            return "retry"
        return self._inner.handle_failure(failure)


def is_retryable_outcome(outcome: Outcome) -> bool:
    """Return whether the failure is transient, so that the same provider may succeed on a retry."""
    return outcome.failure in ("service", "network")


def _format_limit(limit: ProviderLimit) -> str:
    reset_time = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(limit.resets_at))
    return f"{limit.failure}: its limit resets at {reset_time}"


@hookimpl
def ab_routing_policies(host: Host) -> list[RoutingPolicy]:
    """Register the default policy."""
    return [RoutingPolicy("routing", 10, partial(DefaultRouter, host))]
