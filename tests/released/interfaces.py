"""Reads the commands, MCP tools and hooks of the installed build through its public interfaces."""

import json
import re
from contextlib import contextmanager
from pathlib import Path

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")
MCP_COMMANDS = ("mcp", "mcp --as ann@api")


def load_snapshot(name):
    return json.loads((SNAPSHOT_DIRECTORY / f"{name}.json").read_text())


def list_flags(user, command):
    """Return the flags in the command's help: `--name`, `--name=` if it takes a value, and `{choice}` for choices."""
    result = user.run(*command.split(), "--help")
    usage = " ".join(result.out.partition("\n\n")[0].split())
    assert result.code == 0, result.err
    assert re.match(rf"usage: ab {command}( |$)", usage, re.IGNORECASE), f"`ab {command}` is not a command"
    flags = {f"{{{choice}}}" for choices in re.findall(r"\{(.*?)\}", usage) for choice in choices.split(",")}
    for names, metavar in re.findall(r"(?m)^  (-[\w-]+(?:, -[\w-]+)*)( \S)?", result.out):
        flags |= {name + ("=" if metavar else "") for name in names.split(", ")}
    return sorted(flags)


def get_schema_types(schema):
    return sorted({option.get("type", "any") for option in schema.get("anyOf", [schema])})


@contextmanager
def connect_mcp(user, command):
    """Start the stdio server, and yield a function that sends one request and returns its result."""

    def send_message(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

    def send_request(method, **params):
        send_message(id=1, method=method, params=params)
        return json.loads(server.stdout.readline())["result"]

    with user.start(*command.split()) as server:
        client = {"name": "test", "version": "1"}
        send_request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        send_message(method="notifications/initialized")
        yield send_request


def describe_mcp_tools(user, command):
    """Map each tool to the JSON types of its parameters and the names of the required ones."""
    with connect_mcp(user, command) as send_request:
        tools = send_request("tools/list")["tools"]
    return {
        tool["name"]: {
            "parameters": {
                name: get_schema_types(schema) for name, schema in tool["inputSchema"].get("properties", {}).items()
            },
            "required": tool["inputSchema"].get("required", []),
        }
        for tool in tools
    }


def install_plugin(site_directory, name, source, groups):
    """Write the distribution `allbeads-NAME`, with one module and an entry point `name` in each of `groups`."""
    metadata_directory = site_directory / f"allbeads_{name}-1.0.dist-info"
    metadata_directory.mkdir(parents=True)
    (metadata_directory / "METADATA").write_text(f"Metadata-Version: 2.1\nName: allbeads-{name}\nVersion: 1.0\n")
    entry_points = "".join(f"[{group}]\n{name} = allbeads_{name}\n" for group in groups)
    (metadata_directory / "entry_points.txt").write_text(f"[allbeads.api]\n1 = allbeads_{name}\n{entry_points}")
    (site_directory / f"allbeads_{name}.py").write_text(source)
