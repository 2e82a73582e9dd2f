"""The client of a worker's socket. It runs inside the sandbox, and may use only the standard library.

`bridge.py` connects standard input and output to the MCP socket beside it. `bridge.py TOOL [JSON]` makes one call.
"""

import json
import os
import socket
import sys
from contextlib import suppress
from threading import Thread
from typing import Any

_USAGE = """Usage: "$AB_TOOL" NAME '{"argument": "value"}', with - to read the JSON from standard input, or --list."""
_BUFFER_SIZE = 65536


def _forward_stdio(connection: socket.socket) -> None:
    def forward_stdin() -> None:
        with suppress(OSError):
            while data := os.read(0, _BUFFER_SIZE):
                connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)

    Thread(target=forward_stdin, daemon=True).start()
    while data := connection.recv(_BUFFER_SIZE):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def _call_tool(connection: socket.socket, name: str, arguments_json: str = "{}", *extra_arguments: str) -> None:
    responses = connection.makefile("rb")

    def send_message(**message: object) -> None:
        with suppress(BrokenPipeError):  # the response gives the cause
            connection.sendall(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def send_request(method: str, **params: object) -> Any:
        send_message(id=method, method=method, params=params)
        line = responses.readline()
        if not line:
            sys.exit("The supervisor closed the connection.")
        response = json.loads(line)
        if "result" not in response:
            sys.exit(response["error"]["message"])
        return response["result"]

    if extra_arguments or name in ("-h", "--help"):
        sys.exit(_USAGE)
    try:
        arguments = json.loads(sys.stdin.buffer.read() if arguments_json == "-" else arguments_json)
    except (ValueError, RecursionError) as error:
        sys.exit(f"The arguments are not JSON: {error}. {_USAGE}")
    if not isinstance(arguments, dict):
        sys.exit(f"The arguments are not a JSON object. {_USAGE}")
    client_info = {"name": "ab-tool", "version": "1"}
    send_request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client_info)
    send_message(method="notifications/initialized")
    if name == "--list":
        print(json.dumps(send_request("tools/list")["tools"], indent=1))
        return
    result = send_request("tools/call", name=name, arguments=arguments)
    output, *warnings = (item["text"] for item in result["content"])
    if result.get("isError"):
        sys.exit(output)
    print(output)
    sys.stderr.writelines(f"{warning}\n" for warning in warnings)


def _main(argv: list[str]) -> None:
    os.chdir(os.path.dirname(__file__))  # the absolute path may be too long for a socket address
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect("socket")
            if argv:
                _call_tool(connection, *argv)
            else:
                _forward_stdio(connection)
        except OSError as error:
            sys.exit(f"The supervisor can't be reached: {error.strerror}.")


if __name__ == "__main__":
    _main(sys.argv[1:])
