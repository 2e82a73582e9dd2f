"""Finds the user's server, of which there is at most one."""

import json
import os
import socket
from typing import Literal, TypedDict

from allbeads.files import private_folder
from allbeads.host import Host
from allbeads.state import Document, JsonFormat

SERVER_FILE_FORMAT = JsonFormat(1)
_TIMEOUT = 15


class ServerInfo(TypedDict):
    """Where a server listens. It is stored in `server.json` while the server runs."""

    url: str
    socket: str
    pid: int


class RunningStatus(ServerInfo):
    """The status of a server that accepts connections."""

    running: Literal[True]
    version: int
    healthy: bool
    problems: list[str]


class StoppedStatus(TypedDict):
    """The status when no server runs."""

    running: Literal[False]


def get_state_path(host: Host, name: str) -> str:
    """Return the path of a file in the server's state directory, which is created if necessary."""
    return os.path.join(private_folder(os.path.join(host.paths.state, "postmaster")), name)


def get_server_status(host: Host) -> RunningStatus | StoppedStatus:
    """Ask the server for its health. `server.json` alone proves nothing, since a killed server leaves it behind."""
    server = SERVER_FILE_FORMAT.read(get_state_path(host, "server.json"), _parse_server_info, ignore_damage=True)
    if server is None:
        return {"running": False}
    try:
        problems = _request_problems(host, server["socket"])
    except TimeoutError:
        problems = [f"It gave no answer within {_TIMEOUT} s."]
    except FileNotFoundError, ConnectionError, ValueError:
        return {"running": False}
    version = SERVER_FILE_FORMAT.version
    return {"running": True, "version": version, **server, "healthy": not problems, "problems": problems}


def _parse_server_info(document: Document) -> ServerInfo:
    return {"url": document["url"], "socket": document["socket"], "pid": document["pid"]}


def _request_problems(host: Host, socket_path: str) -> list[str]:
    """Run the health check within the caller's own scope, so that it names no other context."""
    requests: list[object] = [{"op": "health"}]
    if host.confined_to or host.env.get("AB_AGENT"):
        scope = {"context": host.confined_to, "agent": host.env.get("AB_AGENT") or None}
        requests.insert(0, {"op": "bind", "args": scope})
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as reader:
        connection.settimeout(_TIMEOUT)
        connection.connect(socket_path)
        for request in requests:
            connection.sendall(json.dumps(request).encode() + b"\n")
            response = json.loads(reader.readline())
            if "error" in response:
                return [response["error"]["message"]]
    return list(response["result"]["problems"])
