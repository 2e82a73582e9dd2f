"""A scripted model on loopback, which implements Anthropic's Messages protocol and OpenAI's Responses protocol."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Say(NamedTuple):
    """Answer with text, which ends the turn."""

    text: str


class Call(NamedTuple):
    """Call a tool. For Responses, text as `input` makes a custom call, and an MCP tool has a `namespace`."""

    name: str
    input: dict | str
    namespace: str | None = None


class Fail(NamedTuple):
    """Respond with an HTTP error."""

    status: int
    body: dict
    headers: dict | None = None


def build_error_step(status, kind, message, headers=None, **fields):
    """Return a step with the error body that both protocols use."""
    return Fail(status, {"type": "error", "error": {"type": kind, "message": message, **fields}}, headers)


def usage_limit(resets_at):
    """Return a step for a subscription's limit. With an API key, Claude Code treats it as a rate limit."""
    prefix = "anthropic-ratelimit-unified"
    headers = {"status": "rejected", "reset": int(resets_at), "representative-claim": "five_hour"}
    headers = {f"{prefix}-{name}": value for name, value in headers.items()}
    return build_error_step(429, "usage_limit_reached", "The limit has been reached", headers, resets_at=int(resets_at))


def no_credit(request):
    """A step that reports exhausted credit, as the vendor of the request's protocol does."""
    if request.path.startswith("/v1/messages"):
        return build_error_step(
            400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API."
        )
    return build_error_step(429, "insufficient_quota", "You exceeded your current quota.", code="insufficient_quota")


RATE_LIMIT = build_error_step(429, "rate_limit_error", "Too many requests")
BAD_KEY = build_error_step(401, "authentication_error", "The key is not valid")
SERVER_ERROR = build_error_step(500, "api_error", "Internal server error")


class ModelRequest(NamedTuple):
    """A request that the model received."""

    path: str
    headers: dict
    body: dict

    @property
    def text(self):
        """All the text of the conversation."""
        return "\n".join(_iter_strings(self.body.get("messages") or self.body.get("input")))

    @property
    def tool_results(self):
        """The text of each tool's result so far, oldest first."""
        messages = self.body.get("messages", ())
        blocks = [block for message in messages for block in message["content"] if isinstance(block, dict)]
        results = [block.get("content") for block in blocks if block["type"] == "tool_result"]
        items = self.body.get("input", ())
        results += [item["output"] for item in items if item.get("type", "").endswith("_call_output")]
        return ["\n".join(_iter_strings(result)) for result in results]


class ScriptedModel:
    """A context manager that answers each request with the next step, and with `Say("done")` after the last.

    A step may be a function of the request. It runs while the agent waits, and returns a step, or None
    to continue with the next one.
    """

    input_tokens = 1000
    output_tokens = 50

    def __init__(self, *steps):
        self.steps = list(steps)
        self.requests = []
        self._step_errors = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        if self._step_errors:
            raise self._step_errors[0]

    def get_next_step(self, request):
        """Return the step for `request`. An exception from a step is raised when the `with` block exits."""
        self.requests.append(request)
        step = None
        try:
            while step is None:
                step = self.steps.pop(0) if self.steps else Say("done")
                step = step(request) if callable(step) else step
        except Exception as error:
            self._step_errors.append(error)
            return Say("The script failed.")
        return step


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = self.server.model
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        builders = {"/v1/messages": _build_messages_events, "/v1/responses": _build_responses_events}
        build_events = builders.get(self.path.partition("?")[0])
        step = model.get_next_step(ModelRequest(self.path, dict(self.headers), body)) if build_events else Fail(404, {})
        if isinstance(step, Fail):
            self._send_body(
                step.status, {"Content-Type": "application/json", **(step.headers or {})}, json.dumps(step.body)
            )
        else:
            events = build_events(model, step, body)
            stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
            self._send_body(200, {"Content-Type": "text/event-stream"}, stream)

    def _send_body(self, status, headers, text):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(text.encode())}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def _build_messages_events(model, step, body):
    if isinstance(step, Say):
        block = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": step.text}
        stop_reason = "end_turn"
    else:
        block = {"type": "tool_use", "id": _generate_id("toolu"), "name": step.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.input)}
        stop_reason = "tool_use"
    message = {"id": _generate_id("msg"), "type": "message", "role": "assistant", "model": body["model"], "content": []}
    usage = {"input_tokens": model.input_tokens, "output_tokens": 1}
    return [
        {"type": "message_start", "message": {**message, "stop_reason": None, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": stop_reason},
            "usage": {"output_tokens": model.output_tokens},
        },
        {"type": "message_stop"},
    ]


def _build_responses_events(model, step, _):
    if isinstance(step, Say):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step.text}]}
    else:
        item = {
            "call_id": _generate_id("call"),
            "name": step.name,
            **({"namespace": step.namespace} if step.namespace else {}),
        }
        if isinstance(step.input, str):
            item |= {"type": "custom_tool_call", "input": step.input}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(step.input)}
    response = {"id": _generate_id("resp")}
    usage = {"input_tokens": model.input_tokens, "output_tokens": model.output_tokens}
    usage["total_tokens"] = sum(usage.values())
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "output_index": 0, "item": {"id": _generate_id("item"), **item}},
        {"type": "response.completed", "response": {**response, "usage": usage}},
    ]


def _generate_id(kind):
    return f"{kind}_{uuid.uuid4().hex[:16]}"


def _iter_strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            if key != "type":
                yield from _iter_strings(child)
