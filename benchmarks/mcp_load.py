"""Load generation for an MCP server with Agent Mail's tools. Each agent has its own client and never pauses."""

import json
import statistics
import time
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple

import trio

from tests.postmaster.test_mcp_kit import over_http

_CALL_TIMEOUT = 3
_LOAD_SECONDS = 2


class Target(NamedTuple):
    """The address, project and credentials of an MCP server under test."""

    url: str
    project: str
    token: str | None = None
    mode: str = "legacy"
    """The client mode. `legacy` selects protocol 2025-11-25, the newest that mcp-agent-mail supports."""


class Throughput(NamedTuple):
    """Completed actions per second, and the number of agents that timed out."""

    per_second: float
    timeout_count: int


class Agent:
    """A registered agent. Its methods are the actions to measure."""

    def __init__(self, client, project, name):
        self.client, self._project, self.name = client, project, name

    async def call_tool(self, tool, **arguments):
        """Call `tool` in the agent's project and return its structured result."""
        result = await self.client.call_tool(tool, {"project_key": self._project, **arguments})
        if result.is_error:
            raise RuntimeError(f"{tool} failed: {result.content}")
        return result.structured_content

    async def lock_and_release(self):
        """Acquire and release a lock on a path that no other agent uses."""
        paths = [f"src/{self.name}.py"]
        acquired = await self.call_tool("file_reservation_paths", agent_name=self.name, paths=paths)
        released = await self.call_tool("release_file_reservations", agent_name=self.name, paths=paths)
        if not (acquired["granted"] and released["released"]):
            raise RuntimeError(f"No lock was granted and released: {acquired} {released}")

    async def send_message(self):
        """Send a 40-word message to `reader`."""
        await self.call_tool("send_message", sender_name=self.name, to=["reader"], subject="News", body_md="word " * 40)

    async def fetch_inbox(self):
        """Fetch 20 messages from the inbox of `reader`."""
        inbox = await self.call_tool("fetch_inbox", agent_name="reader", include_bodies=True)
        if len(inbox["result"]) != 20:
            raise RuntimeError(f"fetch_inbox returned {len(inbox['result'])} messages; expected 20.")


@asynccontextmanager
async def _connect_agents(target, agent_count):
    async with AsyncExitStack() as stack:
        names = [f"agent{number}" for number in range(agent_count)]
        clients = [await stack.enter_async_context(over_http(target.url, target.token, target.mode)) for _ in names]
        agents = [Agent(client, target.project, name) for client, name in zip(clients, names, strict=True)]
        await clients[0].call_tool("ensure_project", {"human_key": target.project})
        for name in ("reader", *names):
            await agents[0].call_tool("register_agent", name=name, program="benchmark", model="none")
        yield agents


async def measure_latencies(targets, action, rounds):
    """Return the median latency of `action` on each target, in milliseconds.

    The targets alternate in batches of five calls. The first call of each batch is discarded.
    """
    async with AsyncExitStack() as stack:
        agents = [(await stack.enter_async_context(_connect_agents(target, 1)))[0] for target in targets]
        samples = [[] for _ in agents]
        for _ in range(rounds):
            for agent, durations in zip(agents, samples, strict=True):
                await action(agent)
                for _ in range(4):
                    started = time.perf_counter()
                    await action(agent)
                    durations.append((time.perf_counter() - started) * 1000)
    return [statistics.median(durations) for durations in samples]


async def measure_throughput(target, action, agent_count):
    """Repeat `action` in `agent_count` concurrent agents and return the throughput.

    An agent stops at its first timeout. That wait is excluded, which favours a server that stalls.
    """
    completion_times, timed_out_agents = [], []

    async def run_agent(agent):
        while trio.current_time() < started + _LOAD_SECONDS:
            with trio.move_on_after(_CALL_TIMEOUT) as scope:
                await action(agent)
            if scope.cancelled_caught:
                timed_out_agents.append(agent)
                return
            completion_times.append(trio.current_time())

    with trio.CancelScope() as connections:
        async with _connect_agents(target, agent_count) as agents:
            started = trio.current_time()
            async with trio.open_nursery() as nursery:
                for agent in agents:
                    nursery.start_soon(run_agent, agent)
            connections.cancel()  # a stalled server would also block a graceful disconnect
    return Throughput(
        len(completion_times) / max([_LOAD_SECONDS, *(end - started for end in completion_times)]),
        len(timed_out_agents),
    )


async def count_tool_list_tokens(target):
    """Estimate the size of the `tools/list` result, at four characters per token."""
    async with over_http(target.url, target.token, target.mode) as client:
        listing = (await client.list_tools()).model_dump(mode="json", by_alias=True, exclude_none=True)
    return len(json.dumps(listing, separators=(",", ":"))) / 4
