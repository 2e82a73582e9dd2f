"""Extracts from a tool call the files that it edits, and the name that the agent uses."""

import json
import os
import re
from typing import NamedTuple, TypedDict

from allbeads.model import Record

EDIT_TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit", "apply_patch")
IDENTITY_TOOLS = (
    "register_agent",
    "macro_start_session",
    "file_reservation_paths",
    "macro_file_reservation_cycle",
    "renew_file_reservations",
)
"""The MCP tools whose arguments or result reveal the agent's name."""
_PATCHED_FILE_PATTERN = r"(?m)^[^\S\n]*+\*\*\* (?:Add File|Update File|Delete File|Move to): (.+)$"
_AS_FLAG_PATTERN = (
    r"""(?m)(?:^|[;&|(])[^\S\n]*+(?:[^\s;&|(]*/)?"""
    r"""(?:ab|allbeads) (?:--json )?(?:lock|mail) [^\n;&|]*--as[ =]["']?([\w.@/-]+)"""
)


class HookEvent(TypedDict, total=False):
    """The JSON that Claude Code and Codex pass to a hook. Only `hook_event_name` has been checked to be present."""

    hook_event_name: str
    session_id: str
    agent_id: str
    cwd: str
    workspace_cwd: str
    tool_name: str
    tool_input: Record
    tool_response: object


class IdentityClaim(NamedTuple):
    """A name that an agent uses. If `name` has no rig, `project` gives it as a path or a rig's name."""

    name: str
    project: str = ""


def get_edited_paths(event: HookEvent, home: str) -> list[str]:
    """Return each edited file both as named, since the edit may replace a link, and with links resolved."""
    tool_input = event["tool_input"]
    if event["tool_name"] == "apply_patch":
        names = [name.strip() for name in re.findall(_PATCHED_FILE_PATTERN, tool_input["command"])]
    else:
        name = tool_input.get("notebook_path") or tool_input["file_path"]
        names = [home + name[1:] if name.startswith("~/") else name]
    paths = []
    for name in names:
        if "\0" not in name:  # no file can have such a name
            path = os.path.join(event["cwd"], name)
            paths += [os.path.normpath(path), os.path.realpath(path)]
    return paths


def parse_claimed_identity(event: HookEvent) -> IdentityClaim | None:
    """Return the name in the `--as` of an `ab` command that is about to run, or in a call of `IDENTITY_TOOLS`."""
    tool_name, tool_input = event["tool_name"], event["tool_input"]
    if tool_name == "Bash":
        command = tool_input["command"].partition("<<")[0]  # a here-document is data
        if event["hook_event_name"] == "PostToolUse" or "--as" not in command:
            return None
        match = re.search(_AS_FLAG_PATTERN, command.replace("\\\n", " "))
        return IdentityClaim(match[1]) if match else None
    if not (tool_name.startswith("mcp__") and tool_name.rpartition("__")[2] in IDENTITY_TOOLS):
        return None
    response = event.get("tool_response")
    if isinstance(response, dict) and response.get("isError"):
        return None
    name = tool_input.get("agent_name") or tool_input.get("name") or _find_registered_name(response)
    project = tool_input.get("project_key") or tool_input.get("human_key") or ""
    return IdentityClaim(str(name), str(project)) if name else None


def _find_registered_name(response: object) -> str | None:
    """Search a registration's result for the assigned name. Each CLI wraps an MCP result differently."""
    if isinstance(response, str):
        try:
            return _find_registered_name(json.loads(response))
        except ValueError, RecursionError:
            return None
    if isinstance(response, dict):
        wrapped = [response.get(key) for key in ("agent", "content", "text")]
        return response.get("name") or _find_registered_name(wrapped)
    if isinstance(response, list):
        for item in response:
            if name := _find_registered_name(item):
                return name
    return None
