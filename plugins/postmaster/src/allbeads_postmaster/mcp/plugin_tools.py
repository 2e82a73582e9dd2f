"""Adapts the tools that other plugins provide."""

import inspect
from collections.abc import Mapping

from allbeads.host import Host
from allbeads.protocols.tools import AgentTool, ToolCall
from allbeads_postmaster.mcp.caller import McpCaller
from allbeads_postmaster.mcp.tool import McpTool


def collect_plugin_tools(host: Host) -> list[AgentTool]:
    """Return the tools of all enabled plugins."""
    return host.plugins.collect("ab_agent_tools", host=host)


def adapt_plugin_tool(tool: AgentTool, fixed_arguments: Mapping[str, object] = frozendict()) -> McpTool:
    """Add the parameters `project_key` and `agent_name`, which become the `ToolCall` that the plugin receives."""

    async def call_tool(caller: McpCaller, *, project_key: str, agent_name: str = "", **arguments: object) -> object:
        project = caller.resolve_project(project_key)
        agent = project.authorize_agent(agent_name) if agent_name else project.session.bound_address
        return await tool.function(ToolCall(project.session.host, project.rig, agent), **arguments)

    *common_parameters, _kwargs = inspect.signature(call_tool).parameters.values()
    _tool_call, *tool_parameters = inspect.signature(tool.function, eval_str=True).parameters.values()
    keyword_parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in tool_parameters]
    call_tool.__name__ = tool.name
    call_tool.__doc__ = tool.function.__doc__
    vars(call_tool)["__signature__"] = inspect.Signature([*common_parameters, *keyword_parameters])
    return McpTool(call_tool, fixed_arguments=fixed_arguments)
