"""A client for ACP version 1, which is JSON-RPC with one message per line. It opens a session and sends one prompt."""

import json
from collections.abc import Callable
from typing import override

from allbeads.model import Record
from allbeads.protocols.agents import Assignment, Usage
from allbeads.records import AgentEvent
from allbeads_acp.failures import classify_error
from allbeads_providers.api import MCP_SERVER, Account, DeltaCounter, Transcript

_PROTOCOL_VERSION = 1
_METHOD_NOT_FOUND = -32601
_MICRODOLLARS_PER_DOLLAR = 1_000_000


class AcpTranscript(Transcript):
    """Drives the session. Each method is requested at most once, so its name serves as the request's id."""

    is_dialogue = True

    def __init__(
        self,
        account: Account,
        token: str | None,
        emit: Callable[[AgentEvent], None],
        assignment: Assignment,
        count_deltas: DeltaCounter,
    ) -> None:
        super().__init__(account, token, emit, assignment, count_deltas)
        self._assignment = assignment
        self._is_prompt_sent = False
        self._message_chunks: list[str] = []
        self._tool_calls: dict[str, Record] = {}
        self._reported_call_ids: set[str] = set()
        # The client offers no file system and no terminal, so the agent uses its own, inside the sandbox.
        self._send_request("initialize", protocolVersion=_PROTOCOL_VERSION, clientCapabilities={})

    @override
    def read_event(self, event: Record) -> None:
        match event:
            case {"method": "session/update", "params": {"update": update}}:
                if self._is_prompt_sent:  # earlier updates replay the history of a loaded session
                    self._handle_update(update)
            case {"method": "session/request_permission", "id": request_id, "params": {"options": options}}:
                # The run is unattended, and the sandbox confines the agent.
                option_ids = [option["optionId"] for option in options if option["kind"] == "allow_once"]
                outcome = {"outcome": "selected", "optionId": option_ids[0]} if option_ids else {"outcome": "cancelled"}
                self._send_message(id=request_id, result={"outcome": outcome})
            case {"method": _, "id": request_id}:
                self._send_message(id=request_id, error={"code": _METHOD_NOT_FOUND, "message": "Method not found"})
            case {"id": method, "error": {"code": code, "message": message}}:
                self._flush_message()
                self.give_up(classify_error(code, str(message)), f"{method}: {message}")
            case {"id": "initialize", "result": result}:
                self._open_session(result)
            case {"id": "session/new", "result": {"sessionId": session_id}}:
                self._send_prompt(session_id)
            case {"id": "session/load"}:
                self._send_prompt(self._assignment.conversation or "")
            case {"id": "session/prompt", "result": result}:
                self._finish_turn(result)

    def _send_message(self, **fields: object) -> None:
        self.send(json.dumps({"jsonrpc": "2.0", **fields}))

    def _send_request(self, method: str, **params: object) -> None:
        self._send_message(id=method, method=method, params=params)

    def _open_session(self, initialize_result: Record) -> None:
        argv = self._assignment.mcp
        servers = [{"name": MCP_SERVER, "command": argv[0], "args": argv[1:], "env": []}] if argv else []
        params = {"cwd": self._assignment.workplace.worktree, "mcpServers": servers}
        version = initialize_result.get("protocolVersion")
        if version != _PROTOCOL_VERSION:
            self.give_up("crash", f"The agent uses ACP version {version}; this plugin supports {_PROTOCOL_VERSION}.")
        elif not self._assignment.conversation:
            self._send_request("session/new", **params)
        elif (initialize_result.get("agentCapabilities") or {}).get("loadSession"):
            self._send_request("session/load", sessionId=self._assignment.conversation, **params)
        else:
            # After a crash without output, `Agent` starts a new conversation with the full prompt.
            self.give_up("crash", "The agent cannot load a session.")

    def _send_prompt(self, session_id: str) -> None:
        self.began(session_id)
        self._is_prompt_sent = True
        prompt = [{"type": "text", "text": self._assignment.prompt}]
        self._send_request("session/prompt", sessionId=session_id, prompt=prompt)

    def _handle_update(self, update: Record) -> None:
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": str(text)}}:
                self._message_chunks.append(text)
            case {"sessionUpdate": "tool_call" | "tool_call_update", "toolCallId": call_id}:
                self._flush_message()
                self._update_tool_call(call_id, update)
            case {"sessionUpdate": "usage_update", "cost": {"currency": "USD", "amount": amount}}:
                session_total = round(amount * _MICRODOLLARS_PER_DOLLAR)  # includes earlier turns
                [delta] = self.count_deltas(self.conversation or self.home, [session_total])
                if delta:
                    self.spent(Usage(usd=delta / _MICRODOLLARS_PER_DOLLAR))

    def _update_tool_call(self, call_id: str, update: Record) -> None:
        """An update has only the changed fields, and a pending call may not have its input yet."""
        call = self._tool_calls.setdefault(call_id, {"name": update.get("title") or "tool", "status": "pending"})
        call |= {key: value for key, value in update.items() if value is not None}
        if call["status"] != "pending" and call_id not in self._reported_call_ids:
            self._reported_call_ids.add(call_id)
            self.used(call["name"], call.get("rawInput"), call_id)
        if call["status"] in ("completed", "failed"):
            texts = [part["content"].get("text", "") for part in call.get("content", ()) if part["type"] == "content"]
            del self._tool_calls[call_id]
            self.returned(call_id, "\n".join(texts), failed=call["status"] == "failed")

    def _flush_message(self) -> None:
        # Redact the joined text again, because the token may have been split between two chunks.
        if text := self.decoded("".join(self._message_chunks).encode(errors="replace")):
            self.said(text)
        self._message_chunks.clear()

    def _finish_turn(self, result: Record) -> None:
        self._flush_message()
        if result.get("stopReason") != "end_turn":
            self.give_up("no-report", f"The agent stopped early: {result.get('stopReason')}.")
        self.is_complete = True
        self.is_over = True
        # Agents disagree on whether `usage` covers the turn or only its last call, so a reported cost is preferred.
        if self.usage.usd is None:
            usage = result.get("usage") or {}
            self.spent(Usage(usage.get("inputTokens"), usage.get("outputTokens")))
