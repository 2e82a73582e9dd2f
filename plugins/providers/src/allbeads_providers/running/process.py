"""Runs an agent's process, feeds its output to a transcript, and enforces the output limits and the idle timeout."""

from contextlib import suppress

import trio
from trio.abc import ReceiveStream, SendStream

from allbeads.async_process import AsyncProcess, open_process
from allbeads.protocols.sandboxes import Launch
from allbeads_providers.running.tool_activity import ActivityMonitor
from allbeads_providers.running.transcript import Transcript

_MAX_OUTPUT_BYTES = 256 << 20
_MAX_OUTPUT_LINES = 1_000_000
_MAX_LINE_BYTES = 16 << 20
_POLL_INTERVAL = 0.5
_EXIT_POLL_INTERVAL = 0.02
_MAX_HEARTBEAT_INTERVAL = 30
_DRAIN_TIMEOUT = 2
"""Seconds to keep reading after the program has exited. A daemon that it started may hold the pipes open."""


async def run_agent_process(launch: Launch, stdin: str, transcript: Transcript) -> int | None:
    """Return the program's exit code, or None if it was terminated because `transcript.is_over`."""
    # Several agents wait forever on an open pipe, so only a dialogue gets one.
    input_data = None if transcript.is_dialogue else stdin.encode(errors="replace")
    async with open_process(launch.argv, env=launch.env, cwd=launch.cwd, stdin=input_data) as process:
        assert process.stderr is not None
        reader = _OutputReader(transcript)
        async with trio.open_nursery() as read_tasks:
            read_tasks.start_soon(reader.read_stream, process.stdout, False)
            read_tasks.start_soon(reader.read_stream, process.stderr, True)
            async with trio.open_nursery() as background_tasks:
                background_tasks.start_soon(_poll_session_files, transcript)
                if process.stdin:
                    background_tasks.start_soon(_write_input, process.stdin, transcript)
                exit_code = await _monitor_process(process, reader, transcript)
                background_tasks.cancel_scope.cancel()
            await process.terminate()
            read_tasks.cancel_scope.relative_deadline = 0 if exit_code is None else _DRAIN_TIMEOUT
    return exit_code


async def _write_input(stream: SendStream, transcript: Transcript) -> None:
    with suppress(trio.BrokenResourceError):  # the program's exit is reported instead
        async for line in transcript.pending_input:
            await stream.send_all(line.encode(errors="replace") + b"\n")


async def _poll_session_files(transcript: Transcript) -> None:
    while transcript.poll_interval:
        await trio.sleep(transcript.poll_interval)
        transcript.poll_session_files()


async def _monitor_process(process: AsyncProcess, reader: _OutputReader, transcript: Transcript) -> int | None:
    """Emit heartbeats and apply the idle timeout until the process exits or the transcript is over."""
    shortest_timeout = min(transcript.idle_timeout, transcript.nudge_timeout or transcript.idle_timeout)
    heartbeat_interval = min(_MAX_HEARTBEAT_INTERVAL, shortest_timeout / 10)
    activity = ActivityMonitor(process.pid)
    started_at = sampled_at = busy_at = reader.last_output_at
    while (exit_code := process.poll()) is None and not transcript.is_over:
        now = trio.current_time()
        if now - sampled_at >= heartbeat_interval:
            # Until its first output, the agent's own CPU use counts too, because it starts slowly on a loaded machine.
            has_started = reader.last_output_at > started_at
            if activity.is_busy(now - sampled_at, tools_only=has_started and transcript.tools_use_process_groups):
                busy_at = now
            if max(reader.last_output_at, busy_at) > sampled_at:
                transcript.emit_heartbeat(in_tool=has_started and busy_at == now)
            else:
                reader.report_partial_lines()
            sampled_at = now
        if now - max(reader.last_output_at, busy_at) > transcript.idle_timeout:
            transcript.handle_idle_timeout()
        elif reader.exit_expected.is_set():
            await trio.sleep(_EXIT_POLL_INTERVAL)
        else:
            with trio.move_on_after(min(_POLL_INTERVAL, heartbeat_interval)):
                await reader.exit_expected.wait()
    return exit_code


class _OutputReader:
    """Splits stdout and stderr into lines for a transcript. The size limits apply to both streams together."""

    def __init__(self, transcript: Transcript) -> None:
        self.last_output_at = trio.current_time()
        self.exit_expected = trio.Event()
        """Set once a stream has closed or the transcript is over."""
        self._transcript = transcript
        self._byte_count = 0
        self._line_count = 0
        self._partial_lines: dict[ReceiveStream, bytearray] = {}

    def report_partial_lines(self) -> None:
        """Pass each unterminated line to the transcript, once."""
        for line in self._partial_lines.values():
            if line:
                self._transcript.handle_partial_line(line)
        self._partial_lines.clear()

    async def read_stream(self, stream: ReceiveStream, is_stderr: bool) -> None:
        """Read `stream` until it closes or the output exceeds a limit."""
        buffer = bytearray()
        try:
            async for chunk in stream:
                self.last_output_at = trio.current_time()
                self._byte_count += len(chunk)
                self._line_count += chunk.count(b"\n")
                buffer += chunk
                if self._exceeds_limits(len(buffer)):
                    self._transcript.give_up(
                        "endless-output",
                        f"The agent printed more than {_MAX_OUTPUT_BYTES >> 20} MiB, {_MAX_OUTPUT_LINES:,} lines,"
                        f" or {_MAX_LINE_BYTES >> 20} MiB in a line.",
                    )
                    buffer.clear()
                    return
                if b"\n" in chunk:
                    *lines, buffer = buffer.split(b"\n")
                    for line in lines:
                        self._transcript.feed_line(line, is_stderr)
                self._partial_lines[stream] = buffer
                if self._transcript.is_over:
                    self.exit_expected.set()
        finally:
            self.exit_expected.set()
            self._transcript.feed_line(buffer, is_stderr)

    def _exceeds_limits(self, line_size: int) -> bool:
        return (
            self._byte_count > _MAX_OUTPUT_BYTES or self._line_count > _MAX_OUTPUT_LINES or line_size > _MAX_LINE_BYTES
        )
