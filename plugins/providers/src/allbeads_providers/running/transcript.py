"""`Transcript` converts the output of one agent process to events, usage and a final state."""

import json
import math
import re
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import reduce

import trio

from allbeads.model import Record
from allbeads.protocols.agents import Assignment, Failure, Usage
from allbeads.records import AgentEvent
from allbeads_providers.accounts import Account
from allbeads_providers.running.usage import DeltaCounter, add_usage

MAX_EVENTS = 20_000
CONVERSATION_ID_PATTERN = re.compile(r"\w[\w-]{0,127}", re.ASCII)
"""An id is passed on a command line, and may have been read from a bead's comments."""

_MAX_EVENT_TEXT_LENGTH = 4000
_MAX_TOOL_INPUT_LENGTH = 500
_MAX_TOOL_OUTPUT_LENGTH = 1000
_MAX_STDERR_LINE_LENGTH = 300
_MAX_DETAIL_LENGTH = 500
_MIN_SECRET_LENGTH = 8
_DEFAULT_IDLE_TIMEOUT = 900
_FAILURES_BY_STATUS: Mapping[int, Failure] = frozendict(
    {401: "auth", 402: "quota", 403: "auth", 408: "service", 429: "rate-limit"}
)


class Transcript:
    """The state of one agent process.

    A subclass overrides `read_event`, and reports what it finds with `began`, `said`, `used`, `returned`, `spent` and
    `give_up`.
    """

    poll_interval = 0.0
    """Seconds between calls of `poll_session_files`. With 0, it is called only after the process ends."""
    tools_use_process_groups = True
    """Whether the program runs each shell command in a separate process group."""
    is_dialogue = False
    """Whether stdin stays open for the lines passed to `send`. `Start.stdin` is then ignored."""

    def __init__(
        self,
        account: Account,
        token: str | None,
        emit: Callable[[AgentEvent], None],
        assignment: Assignment,
        count_deltas: DeltaCounter,
    ) -> None:
        self.account = account
        self.home = assignment.workplace.home
        self.model = account.model
        self.nudge_timeout = assignment.idle_timeout
        self.default_idle_timeout = account.idle_timeout or max(_DEFAULT_IDLE_TIMEOUT, 2 * (self.nudge_timeout or 0))
        self.idle_timeout = self.default_idle_timeout
        self.conversation: str | None = None
        self.last_message = ""
        self.is_complete = False
        """Whether the program reported that its turn succeeded. Exit code 0 alone does not imply that."""
        self.is_over = False
        """Whether further output is ignored, and the program is to be terminated."""
        self.has_output = False
        """Whether the model has sent a message or called a tool."""
        self.failure: Failure | None = None
        self.detail = ""
        self.resets_at: float | None = None
        self.usage = Usage()
        self.stderr_lines: deque[str] = deque(maxlen=5)
        self.count_deltas = count_deltas
        self._secret = token if token and len(token) >= _MIN_SECRET_LENGTH else None
        self._emit = emit
        self._event_count = 0
        self._calls_since_total: list[Usage] = []
        self._tool_inputs: dict[str, str] = {}
        self._input_sender, self.pending_input = trio.open_memory_channel[str](math.inf)

    # Input and output of the process

    def send(self, line: str) -> None:
        """Queue a line for the program's stdin. Requires `is_dialogue`."""
        self._input_sender.send_nowait(line)

    def feed_line(self, data: bytes | bytearray, is_stderr: bool) -> None:
        """Decode a line of output, and dispatch it unless it is blank."""
        if self.is_over or not (line := self.decoded(data)):
            return
        if is_stderr:
            self.read_stderr_line(line)
        else:
            self.read_line(line)

    def decoded(self, data: bytes | bytearray) -> str:
        """Return `data` as stripped text, with the account's token redacted."""
        line = data.decode(errors="replace").removeprefix("\ufeff").strip()
        return line.replace(self._secret, "[secret]") if self._secret else line

    # Methods that a subclass may override

    def read_line(self, line: str) -> None:
        """Handle a line of stdout. A line that is not JSON is treated as stderr."""
        try:
            event = json.loads(line)
        except ValueError, RecursionError:
            self.read_stderr_line(line)
            return
        # Programs add and change events. An event that cannot be parsed can lead to a crash outcome, never a success.
        with suppress(LookupError, TypeError, AttributeError, ValueError, OverflowError):
            self.read_event(event)

    def read_event(self, event: Record) -> None:
        """Handle one decoded JSON line of stdout."""

    def read_stderr_line(self, line: str) -> None:
        """Handle a line of stderr. The last few are kept for the description of a crash."""
        self.stderr_lines.append(line[:_MAX_STDERR_LINE_LENGTH])

    def handle_partial_line(self, line: bytearray) -> None:
        """Handle a line that the program left unterminated when it became idle."""

    def poll_session_files(self) -> None:
        """Read the program's session files. The last call is made after the program has ended."""

    def handle_idle_timeout(self) -> None:
        """End the turn, since the program has been idle for `idle_timeout` seconds."""
        self.give_up("timeout", f"The agent printed nothing for {self.idle_timeout:g} s.")

    # Events

    def emit_event(self, event: AgentEvent) -> None:
        """Emit `event` with its text truncated. After `MAX_EVENTS`, only `conversation` and `usage` are emitted."""
        if event["event"] not in ("conversation", "usage"):
            self._event_count += 1
            if self._event_count == MAX_EVENTS:
                self._emit({"event": "error", "text": f"Events after the first {MAX_EVENTS:,} are not shown."})
            if self._event_count >= MAX_EVENTS:
                return
        self._emit({**event, "text": _truncate_text(event["text"], _MAX_EVENT_TEXT_LENGTH)})

    def emit_error(self, text: str) -> None:
        """Emit an `error` event, which does not end the turn."""
        self.emit_event({"event": "error", "text": text})

    def emit_heartbeat(self, *, in_tool: bool) -> None:
        """Emit an `alive` event if an overseer is watching for idleness."""
        if self.nudge_timeout:
            self._emit({"event": "alive", "text": "", "in_tool": in_tool})

    def began(self, conversation: str) -> None:
        """Record the conversation's id. Only the first valid id counts."""
        if self.conversation is None and CONVERSATION_ID_PATTERN.fullmatch(conversation):
            self.conversation = conversation
            self.emit_event({"event": "conversation", "text": conversation})

    def said(self, text: str) -> None:
        """Record a message from the model. The last one must end with the report."""
        self.last_message = text.strip()
        self.has_output = True
        self.emit_event({"event": "text", "text": text})

    def used(self, tool: str, tool_input: object, call_id: str | None = None, *, uncounted: bool = False) -> None:
        """Record a tool call. With a `call_id`, its result must be passed to `returned`.

        `uncounted` means that the usage of the model call that requested the tool has not been recorded yet.
        """
        self.has_output = True
        text = f"{tool} {json.dumps(tool_input, ensure_ascii=False)}"
        if call_id:
            self._tool_inputs[call_id] = _truncate_text(text, _MAX_TOOL_INPUT_LENGTH)
        event: AgentEvent = {"event": "tool", "text": text, "tool": tool, "call": call_id}
        if uncounted:
            event["uncounted"] = True
        self.emit_event(event)

    def returned(self, call_id: str, output: str, *, failed: bool) -> None:
        """Record a tool's result. Only the end of `output` is kept, because programs print their summary last."""
        text = output.strip()[-_MAX_TOOL_OUTPUT_LENGTH:]
        tool_input = self._tool_inputs.pop(call_id, "")
        self.emit_event({"event": "result", "text": text, "call": call_id, "given": tool_input, "failed": failed})

    # Usage

    def spent(self, usage: Usage, cached_tokens: int | None = None, cache_write_tokens: int | None = None) -> None:
        """Record one model call, and how many of its input tokens were read from the cache and written to it."""
        self.usage = add_usage(self.usage, usage)
        self._calls_since_total.append(usage)
        event = self._build_usage_event(usage)
        self.emit_event({**event, "cached_tokens": cached_tokens, "cache_write_tokens": cache_write_tokens})

    def record_turn_usage(
        self, total: Usage, cached_tokens: int | None = None, cache_write_tokens: int | None = None
    ) -> None:
        """Record the program's total for its turn, which includes the calls already passed to `spent`."""
        calls = self._calls_since_total
        self._calls_since_total = []
        remainder = add_usage(total, reduce(add_usage, calls, Usage()), sign=-1)
        self.usage = add_usage(self.usage, remainder)
        event = self._build_usage_event(remainder._replace(usd=total.usd), is_total=bool(calls))
        event["covers"] = len(calls)
        if not calls:
            event["cached_tokens"] = cached_tokens
            event["cache_write_tokens"] = cache_write_tokens
        self.emit_event(event)

    def record_cumulative_usage(self, input_tokens: int, output_tokens: int, cached_tokens: int) -> None:
        """Record the increase in totals that the program counts from the start of the conversation."""
        if self.conversation:
            totals = (input_tokens, output_tokens, cached_tokens)
            input_tokens, output_tokens, cached_tokens = self.count_deltas(self.conversation, totals)
        if input_tokens or output_tokens:
            self.spent(Usage(input_tokens, output_tokens), cached_tokens)

    def _build_usage_event(self, usage: Usage, *, is_total: bool = False) -> AgentEvent:
        parts = []
        if usage.input_tokens:
            parts.append(f"{usage.input_tokens} in")
        if usage.output_tokens:
            parts.append(f"{usage.output_tokens} out")
        if usage.usd is not None:
            parts.append(f"${usage.usd:.4f} in all" if is_total else f"${usage.usd:.4f}")
        return {
            "event": "usage",
            "text": ", ".join(parts) or "not given",
            "model": self.model,
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "usd": usage.usd,
        }

    # Failures

    def record_failure(self, failure: Failure, detail: str) -> None:
        """Record a failure, and let the program exit by itself."""
        self.failure = failure
        self.detail = detail[:_MAX_DETAIL_LENGTH]

    def give_up(self, failure: Failure, detail: str) -> None:
        """Record a failure, and have the program terminated. Does nothing if the transcript is already over."""
        if not self.is_over:
            self.record_failure(failure, detail)
            self.is_over = True


def failure_of_status(status: int | None) -> Failure:
    """Classify a failed model request by its HTTP status, which is None if there was no response."""
    if status is None:
        return "network"
    if status in _FAILURES_BY_STATUS:
        return _FAILURES_BY_STATUS[status]
    return "service" if status >= 500 else "crash"


def _truncate_text(text: str, max_length: int) -> str:
    """Also replace lone surrogates, which cannot be written as UTF-8."""
    return text[:max_length].encode(errors="replace").decode()
