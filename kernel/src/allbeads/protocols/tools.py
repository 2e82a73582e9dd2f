"""Tools that plugins expose to agents over MCP."""

from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from allbeads.host import Host
from allbeads.model import Rig


class ToolCall(NamedTuple):
    """The caller of a tool, as identified by the server."""

    host: Host
    """A host that is confined to the rig's context."""
    rig: Rig
    agent: str | None
    """The mail address that the connection is bound to, if any."""


class AgentTool(NamedTuple):
    """An MCP tool. Every MCP server loads it at startup, so its module should import heavy dependencies lazily."""

    name: str
    function: Callable[..., Awaitable[Mapping[str, object]]]
    """Takes a `ToolCall` and keyword arguments, and returns a JSON object.

    Its annotations define the input schema, and its docstring is the tool's description.
    """
    for_workers: bool = False
    """Whether sandboxed workers may call the tool. It runs outside their sandbox."""
