"""A synchronous wrapper around the official MCP client."""

import json
import sys
from contextlib import asynccontextmanager, contextmanager
from functools import partial

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

VERSIONS = {"2025-11-25": "legacy", "2026-07-28": "auto"}


def over_stdio(user, *flags, mode="auto"):
    args = ["-P", "-m", "allbeads", "mcp", *flags]
    return Client(StdioServerParameters(command=sys.executable, args=args, env=user.env, cwd=user.cwd), mode=mode)


@asynccontextmanager
async def over_http(url, token=None, mode="auto"):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False, verify=False) as http,  # no TLS to set up
        Client(streamable_http_client(url, http_client=http), mode=mode, validate_tool_results=False) as client,
    ):
        yield client


class McpTestClient:
    """Exposes each tool as a method that returns its value. `project_key` defaults to `project`."""

    def __init__(self, portal, client, project):
        self._portal, self._client, self._project = portal, client, project
        self.protocol_version = client.protocol_version

    def list_tools(self):
        return self._portal.call(self._client.list_tools).model_dump(mode="json", by_alias=True, exclude_none=True)

    def start(self, tool, /, **arguments):
        if "human_key" not in arguments:
            arguments.setdefault("project_key", self._project)
        return self._portal.start_task_soon(self._client.call_tool, tool, arguments)

    def call(self, tool, /, **arguments):
        return self.start(tool, **arguments).result(120)

    def expect_error(self, tool, /, **arguments):
        result = self.call(tool, **arguments)
        assert result.is_error, result
        assert "Unexpected" not in result.content[0].text
        return result.content[0].text

    def __getattr__(self, tool):
        return partial(self._call_for_value, tool)

    def _call_for_value(self, tool, /, **arguments):
        return get_result_value(self.call(tool, **arguments))


def get_result_value(result):
    assert not result.is_error, result.content[0].text
    value = json.loads(result.content[0].text)
    assert result.structured_content == ({"result": value} if isinstance(value, list) else value)
    return value


@contextmanager
def connect_mcp_client(client, project):
    with start_blocking_portal("trio") as portal:
        manager = portal.wrap_async_context_manager(client)
        connected_client = manager.__enter__()
        try:
            yield McpTestClient(portal, connected_client, project)
        finally:
            manager.__exit__(None, None, None)  # passing the exception in would wrap it in exception groups
