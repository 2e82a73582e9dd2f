"""The events of one turn, annotated for the nudgers."""

from collections import deque

from allbeads.protocols.agents import Observation, Usage
from allbeads.records import AgentEvent
from allbeads_nudgers.progress import normalize_output

_MAX_OBSERVED_EVENTS = 200
_MAX_RECENT_EVENTS = 50


class TurnHistory:
    """Tracks a turn's events, usage and open tool calls. Every `now` is a time on one monotonic clock."""

    def __init__(self, now: float, conversation: str | None) -> None:
        self.conversation = conversation
        self.usage = Usage()
        self.recent_events: deque[AgentEvent] = deque(maxlen=_MAX_RECENT_EVENTS)
        """The input for a hint. Unlike an observation, it includes events from before the last nudge."""
        self._observed_events: deque[AgentEvent] = deque(maxlen=_MAX_OBSERVED_EVENTS)
        self._output_hashes: set[int] = set()
        self._failed_call_hashes: set[int] = set()
        self._open_calls: set[str | None] = set()
        self._last_activity_at = now
        self._last_tool_activity_at = now
        self._last_new_output_at = now

    def record_event(self, event: AgentEvent, now: float) -> None:
        """Add an event that the provider emitted."""
        self._last_activity_at = now
        match event["event"]:
            case "alive":
                if event.get("in_tool"):
                    self._last_tool_activity_at = now
            case "conversation":
                self.conversation = event["text"]
            case "usage":
                self.usage = Usage(
                    _add_optional(self.usage.input_tokens, event.get("input_tokens")),
                    _add_optional(self.usage.output_tokens, event.get("output_tokens")),
                    _add_optional(self.usage.usd, event.get("usd")),
                )
            case _:
                self._record_output(event.copy(), now)

    def build_observation(self, now: float, idle_timeout: float) -> Observation:
        """Return the events since the last nudge, with the current idle time."""
        return Observation(tuple(self._observed_events), now - self._last_activity_at, idle_timeout)

    def has_active_tool_call(self, now: float, idle_timeout: float) -> bool:
        """Return whether a tool call is still working. A nudge would terminate it."""
        return bool(self._open_calls) and now - self._last_tool_activity_at < idle_timeout

    def reset_observation(self, now: float) -> None:
        """Start a new observation after a nudge, which ends all calls. The next step requires new evidence."""
        self._observed_events.clear()
        self._open_calls.clear()
        self._last_activity_at = now
        self._last_new_output_at = now

    def _record_output(self, event: AgentEvent, now: float) -> None:
        output_hash = hash((event["event"], event.get("given"), normalize_output(event["text"])))
        event["is_new"] = output_hash not in self._output_hashes
        if event["is_new"]:
            self._output_hashes.add(output_hash)
            self._last_new_output_at = now
        event["at"] = now
        event["repeating_since"] = self._last_new_output_at
        if event["event"] == "tool" and event.get("call"):
            self._open_calls.add(event["call"])
            self._last_tool_activity_at = now
        elif event["event"] == "result":
            self._open_calls.discard(event["call"])
            call_hash = hash(event["given"])
            event["failed_before"] = call_hash in self._failed_call_hashes
            if event["failed"]:
                self._failed_call_hashes.add(call_hash)
            else:
                self._failed_call_hashes.discard(call_hash)
        self._observed_events.append(event)
        self.recent_events.append(event)


def _add_optional[Number: (int, float)](total: Number | None, increment: Number | None) -> Number | None:
    return total if increment is None else (total or 0) + increment
