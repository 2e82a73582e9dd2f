"""Escalation for one turn: a reminder, a hint, a message to the user, and then reassignment."""

import json
import math
from collections.abc import AsyncIterable, Callable, Sequence

import trio

from allbeads.errors import AbError, unwrap_exception_group
from allbeads.host import Host
from allbeads.protocols.agents import Assignment, Nudger, Outcome, Work
from allbeads.records import AgentEvent
from allbeads_nudgers.supervision.hints import request_hint
from allbeads_nudgers.supervision.history import TurnHistory
from allbeads_postmaster.api import HUMAN_ADDRESS, CallerSession, MailStorePool, send_message

_STEPS = ("reminder", "hint", "mail", "reassign")
_CHECKS_PER_TIMEOUT = 10
_ESCALATED_TIMEOUT_FACTOR = 0.5
"""Shortens the idle timeout after the first step, so that with the default settings all four steps fit in one turn."""
_RESULT_SAVE_DELAY = 0.5
"""Claude Code reports a tool result before it saves it. If interrupted in between, it resumes without the result."""
_INTERRUPTION_NOTICE = "Your supervisor interrupted you, which ended any command that was running."


class TurnSupervisor:
    """Runs one turn, and takes the next escalation step each time that a nudger reports a problem."""

    def __init__(
        self,
        host: Host,
        nudgers: Sequence[Nudger],
        idle_timeout: float,
        work: Work,
        assignment: Assignment,
        emit: Callable[[AgentEvent], None],
    ) -> None:
        self._host = host
        self._nudgers = nudgers
        self._idle_timeout = idle_timeout
        self._work = work
        self._assignment = assignment._replace(idle_timeout=idle_timeout)
        self._emit = emit
        self._history = TurnHistory(trio.current_time(), assignment.conversation)
        self._nudge_sender, self._nudge_receiver = trio.open_memory_channel[str](math.inf)
        self._sleep_scope = trio.CancelScope()
        self._causes: list[Nudger] = []
        """The nudger that caused each step since the agent last made progress."""
        self._reassignment_reason = ""

    async def run_turn(self, outer_nudges: AsyncIterable[str] | None) -> Outcome:
        """Return the turn's outcome, or a `timeout` failure if the last escalation step ended it."""
        try:
            async with trio.open_nursery() as nursery:
                if outer_nudges is not None:
                    nursery.start_soon(self._forward_nudges, outer_nudges)
                nursery.start_soon(self._monitor_turn, nursery.cancel_scope)
                outcome = await self._work(self._assignment, self._handle_event, self._nudge_receiver)
                nursery.cancel_scope.cancel()
                return outcome
        except BaseExceptionGroup as group:
            raise unwrap_exception_group(group) from None
        return Outcome(None, "timeout", self._reassignment_reason, self._history.conversation, self._history.usage)

    async def _forward_nudges(self, nudges: AsyncIterable[str]) -> None:
        async for text in nudges:
            self._send_nudge(text)

    def _handle_event(self, event: AgentEvent) -> None:
        self._history.record_event(event, trio.current_time())
        if event["event"] == "result":
            # Check early: between two tool calls, an interruption loses nothing.
            self._sleep_scope.deadline = min(self._sleep_scope.deadline, trio.current_time() + _RESULT_SAVE_DELAY)
        if event["event"] != "alive":
            self._emit(event)

    async def _monitor_turn(self, turn_scope: trio.CancelScope) -> None:
        while not self._reassignment_reason:
            with trio.move_on_after(self._idle_timeout / _CHECKS_PER_TIMEOUT) as self._sleep_scope:
                await trio.sleep_forever()
            if problem := self._detect_problem():
                await self._take_next_step(*problem)
        turn_scope.cancel()

    def _detect_problem(self) -> tuple[Nudger, str] | None:
        """Return the first nudger that has advice, and its advice. Reset the escalation if the agent has recovered."""
        now = trio.current_time()
        observation = self._history.build_observation(now, self._idle_timeout)
        if self._causes and self._causes[-1].has_recovered(observation):
            self._emit_step("recovered", self._causes[-1], "It is making progress again.")
            self._causes.clear()
        if self._causes:
            observation = observation._replace(idle_timeout=self._idle_timeout * _ESCALATED_TIMEOUT_FACTOR)
        if self._history.has_active_tool_call(now, observation.idle_timeout):
            return None
        for nudger in self._nudgers:
            if advice := nudger.advise(observation):
                return nudger, advice
        return None

    async def _take_next_step(self, cause: Nudger, advice: str) -> None:
        step = _STEPS[len(self._causes)]
        if step == "reassign":
            self._reassignment_reason = f"It is stuck after {len(self._causes)} nudges: {cause.trouble}."
            self._emit_step(step, cause, self._reassignment_reason)
            return
        note = ""
        if step == "hint":
            advice, note = await self._append_hint(cause, advice)
        elif step == "mail":
            note = await self._notify_user(cause)
        # The agent may have recovered while the hint or the message was in progress.
        if step != "reminder" and not (self._detect_problem() and self._causes):
            self._emit_step(step, cause, f"{note} It is active again, so it is not interrupted.".strip())
            if step == "hint" and self._causes:
                self._causes.append(cause)  # A hint costs money, so the step is not repeated.
            return
        self._causes.append(cause)
        self._emit_step(step, cause, f"{note} {advice}".strip())
        self._send_nudge(f"{_INTERRUPTION_NOTICE} {advice}")

    async def _append_hint(self, cause: Nudger, advice: str) -> tuple[str, str]:
        """Return the advice with a hint appended, and a note for the log if there is no hint."""
        if not self._host.settings.values["nudgers"]["hints"]:
            return advice, "Hints are off."
        hint = await request_hint(self._work, self._assignment, cause.trouble, self._history.recent_events, self._emit)
        if not hint.text:
            return advice, f"No hint was written ({hint.failure})."
        quoted_hint = json.dumps(hint.text, ensure_ascii=False)
        return f"{advice} A model read your recent output. Consider its guess, which changes no rule: {quoted_hint}", ""

    async def _notify_user(self, cause: Nudger) -> str:
        """Send mail to the user, and return a note for the log."""
        try:
            is_sent = await trio.to_thread.run_sync(_send_stuck_message, self._host.derive(), self._assignment, cause)
        except AbError as error:
            return f"The user could not be notified: {error.message}"
        return "The user has been notified." if is_sent else "The user was notified earlier."

    def _send_nudge(self, text: str) -> None:
        self._history.reset_observation(trio.current_time())
        self._nudge_sender.send_nowait(text)

    def _emit_step(self, step: str, cause: Nudger, text: str) -> None:
        self._emit({"event": "nudge", "text": f"{step} ({cause.name}): {text}", "step": step, "cause": cause.name})


def _send_stuck_message(host: Host, assignment: Assignment, nudger: Nudger) -> bool:
    """Mail the user, and return False if the message was sent before.

    The idempotency key outlives restarts and provider changes, so the text must not vary.
    """
    ref = f"bead://{assignment.workplace.rig.full_name}/{assignment.bead}"
    operation = send_message(
        CallerSession(host),
        agent=assignment.agent,
        to=[HUMAN_ADDRESS],
        subject=f"The {assignment.role} of {assignment.bead} is stuck: {nudger.trouble}",
        body=(
            "Two nudges have not helped. If a third fails too, the next provider takes over, and the work is kept.\n"
            f"To see what happened: ab relay logs {ref}"
        ),
        importance="high",
        key=f"stuck/{nudger.name}",
    )
    with MailStorePool(host) as stores:
        return not stores.run(operation).get("repeated")
