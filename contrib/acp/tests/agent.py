"""A fake ACP agent, for cases that a real one cannot be made to produce. The prompt selects its behaviour."""

import json
import sys


def send_message(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def send_update(kind, **fields):
    send_message(method="session/update", params={"sessionId": "s1", "update": {"sessionUpdate": kind, **fields}})


def send_text(text):
    for start in range(0, len(text), 7):
        send_update("agent_message_chunk", content={"type": "text", "text": text[start : start + 7]})


def send_request(method, **params):
    send_message(id=7, method=method, params={"sessionId": "s1", **params})
    return json.loads(input())


def run_turn(prompt, cost):
    if prompt == "exit":
        sys.exit(3)
    if prompt == "log in":
        return {"error": {"code": -32000, "message": "Authentication required"}}
    if prompt.startswith("{"):
        return {"error": json.loads(prompt)}
    summary = "Done"
    if prompt == "ask":
        options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_always", "allow_once")]
        response = send_request("session/request_permission", toolCall={"toolCallId": "c1"}, options=options)
        error_code = send_request("fs/read_text_file", path="/a")["error"]["code"]
        summary = f"{response['result']['outcome']['optionId']} {error_code}"
    send_text(json.dumps({"status": "success", "summary": summary}))
    send_update("usage_update", used=1, size=9, cost={"amount": cost, "currency": "USD"})
    return {"result": {"stopReason": "max_tokens" if prompt == "hit the token limit" else "end_turn"}}


cost = 0.25
for line in sys.stdin:
    request = json.loads(line)
    match request["method"]:
        case "initialize":
            send_message(id=request["id"], result={"protocolVersion": 1, "agentCapabilities": {"loadSession": True}})
        case "session/new":
            send_message(id=request["id"], result={"sessionId": "s1"})
        case "session/load":
            cost = 0.75
            send_text("Said in an earlier turn")
            send_message(id=request["id"], result=None)
        case "session/prompt":
            send_message(id=request["id"], **run_turn(request["params"]["prompt"][0]["text"], cost))
