"""Conformance suites for providers, overseers and nudgers."""

import json
from collections.abc import AsyncIterable, Callable
from typing import cast

import pytest
import trio

from allbeads.protocols.agents import Assignment, Failure, Nudger, Observation, Outcome, Overseer, Provider
from allbeads.protocols.sandboxes import Workplace
from allbeads.records import AgentEvent

_EVENT_TYPES = ("conversation", "text", "tool", "result", "prompt", "alive", "usage", "error")
_TIMEOUT = 120


def event(kind: str, text: str = "", **fields: object) -> AgentEvent:
    """Return an event for an `Observation`. `fields` override its keys; for a `result`, `given` is the tool's input."""
    record: AgentEvent = {"event": kind, "text": text, "at": 0.0, "is_new": True, "repeating_since": 0.0}
    if kind == "result":
        record |= {"call": "1", "given": "", "failed": False, "failed_before": False}
    return cast("AgentEvent", {**record, **fields})


def _build_assignment(workplace: Workplace, timeout: float = _TIMEOUT) -> Assignment:
    prompt = 'Do nothing. End with a line like {"status": "success", "summary": "..."}.'
    return Assignment(workplace, "coder", "api-1", prompt, timeout, agent="coder@api")


class ProviderConformance:
    """Requires the fixtures `provider`, whose agent is scripted to succeed, and `endless`, whose agent never exits."""

    def test_provider_is_named_and_usable(self, provider: Provider, workplace: Workplace) -> None:
        assert provider.name and provider.vendor
        assert isinstance(provider.is_strong, bool)
        assert provider.unusable(workplace.rig.context) is None

    def test_turn_emits_valid_events_and_report(self, provider: Provider, workplace: Workplace) -> None:
        events: list[AgentEvent] = []
        outcome = trio.run(provider.work, _build_assignment(workplace), events.append)
        assert outcome.failure is None, outcome
        assert outcome.report and outcome.report["status"] == "success" and "summary" in outcome.report
        assert all(amount is None or amount >= 0 for amount in outcome.usage)
        for emitted in json.loads(json.dumps(events)):
            assert emitted["event"] in _EVENT_TYPES
            assert isinstance(emitted["text"], str)

    def test_turn_times_out(self, endless: Provider, workplace: Workplace) -> None:
        async def run_turn() -> Outcome:
            with trio.fail_after(_TIMEOUT):
                return await endless.work(_build_assignment(workplace, timeout=0.2), lambda _: None)

        outcome = trio.run(run_turn)
        assert (outcome.report, outcome.failure) == (None, "timeout")

    def test_turn_is_cancellable(self, endless: Provider, workplace: Workplace) -> None:
        async def is_cancelled() -> bool:
            with trio.move_on_after(0.2) as scope:
                await endless.work(_build_assignment(workplace), lambda _: None)
            return scope.cancelled_caught

        assert trio.run(is_cancelled)


class _ScriptedProvider:
    name = vendor = "scripted"
    is_strong = False

    def __init__(self, outcome: Outcome | None) -> None:
        self._outcome = outcome
        self.started = trio.Event()

    def unusable(self, context: str) -> None:
        return None

    async def work(
        self, assignment: Assignment, emit: Callable[[AgentEvent], None], nudges: AsyncIterable[str] | None = None
    ) -> Outcome:
        emit({"event": "text", "text": "At work"})
        self.started.set()
        while self._outcome is None:
            await trio.sleep_forever()
        return self._outcome


class OverseerConformance:
    """Requires the fixture `overseer`, with limits that one short turn does not reach."""

    @pytest.mark.parametrize("failure", [None, "quota"])
    def test_events_and_outcome_pass_through(
        self, overseer: Overseer, workplace: Workplace, failure: Failure | None
    ) -> None:
        outcome = Outcome(None if failure else {"status": "success", "summary": "Done"}, failure, conversation="c1")
        provider = _ScriptedProvider(outcome)
        events: list[AgentEvent] = []
        assert (
            trio.run(overseer.wrap(provider, provider.work), _build_assignment(workplace), events.append, None)
            == outcome
        )
        assert "At work" in [emitted["text"] for emitted in events]

    def test_cancellation_reaches_provider(self, overseer: Overseer, workplace: Workplace) -> None:
        provider, outcomes = _ScriptedProvider(None), []

        async def run_turn() -> None:
            outcomes.append(
                await overseer.wrap(provider, provider.work)(_build_assignment(workplace), lambda _: None, None)
            )

        async def cancel_turn() -> None:
            with trio.fail_after(_TIMEOUT):
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(run_turn)
                    await provider.started.wait()
                    nursery.cancel_scope.cancel()

        trio.run(cancel_turn)
        assert outcomes == []


_HEALTHY_OBSERVATION = Observation(
    [
        event("text", "I will run the tests."),
        event("tool", "pytest", call="1"),
        event("result", "3 passed", given="pytest", failed_before=True),
    ],
    idle_seconds=0,
    idle_timeout=300,
)


class NudgerConformance:
    """Requires the fixtures `nudger` and `stuck`, an `Observation` that triggers it. Build its events with `event`."""

    def test_stuck_agent_gets_advice(self, nudger: Nudger, stuck: Observation) -> None:
        assert nudger.name and nudger.trouble
        advice = nudger.advise(stuck)
        assert isinstance(advice, str) and advice.strip()

    def test_healthy_agent_gets_no_advice(self, nudger: Nudger) -> None:
        assert nudger.advise(Observation([], 0, 300)) is None
        assert nudger.advise(_HEALTHY_OBSERVATION) is None

    def test_idle_agent_has_not_recovered(self, nudger: Nudger) -> None:
        assert not nudger.has_recovered(Observation([], 600, 300))

    def test_all_event_types_accepted(self, nudger: Nudger) -> None:
        for text in ("", "é😀\0\x1b[0m\n" * 100):
            observation = Observation([event(kind, text) for kind in _EVENT_TYPES], 0, 300)
            assert isinstance(nudger.advise(observation), str | None)
            assert isinstance(nudger.has_recovered(observation), bool)
