"""The conformance suite for routing policies."""

from collections.abc import AsyncIterable, Callable
from typing import NamedTuple, get_args

from allbeads.protocols.agents import (
    MAX_ATTEMPTS,
    Assignment,
    FailedTurn,
    Failure,
    Outcome,
    PassThroughRouter,
    Role,
    RouteRequest,
    RoutingPolicy,
)
from allbeads.records import AgentEvent


class _StubProvider(NamedTuple):
    name: str
    vendor: str
    is_strong: bool

    def unusable(self, context: str) -> None:
        return None

    async def work(
        self, assignment: Assignment, emit: Callable[[AgentEvent], None], nudges: AsyncIterable[str] | None = None
    ) -> Outcome:
        raise AssertionError("A router must not start a turn.")


_CANDIDATES = (_StubProvider("alpha", "acme", True), _StubProvider("beta", "globex", False))


class RoutingPolicyConformance:
    """Requires the fixture `policy`."""

    def test_route_names_only_candidates(self, policy: RoutingPolicy) -> None:
        router = policy.wrap(PassThroughRouter())
        for role in get_args(Role):
            for candidates in (_CANDIDATES, _CANDIDATES[1:], ()):
                for task, previous_provider in ((None, None), ("api-1", "alpha"), ("api-1", "uninstalled")):
                    route = router.select_providers(RouteRequest("work", role, candidates, task, previous_provider))
                    assert set(route.provider_names) <= {provider.name for provider in candidates}
                    assert len(set(route.provider_names)) == len(route.provider_names)

    def test_skipped_candidate_has_reason(self, policy: RoutingPolicy) -> None:
        router = policy.wrap(PassThroughRouter())
        for role in get_args(Role):
            route = router.select_providers(RouteRequest("work", role, _CANDIDATES, "api-1"))
            for provider in _CANDIDATES:
                assert provider.name in route.provider_names or route.skip_reasons.get(provider.name)

    def test_every_failure_ends_in_hand_off(self, policy: RoutingPolicy) -> None:
        router = policy.wrap(PassThroughRouter())
        for failure in get_args(Failure):
            actions = [
                router.handle_failure(
                    FailedTurn("work", "coder", "api-1", _CANDIDATES[0], Outcome(None, failure), attempt_count)
                )
                for attempt_count in range(1, MAX_ATTEMPTS + 1)
            ]
            assert set(actions) <= {"retry", "hand-off"}
            assert "hand-off" in actions
