"""Resolves a tool call's `project_key` to a rig, and to a session that is confined to the rig's context."""

import os
from typing import NamedTuple
from weakref import WeakKeyDictionary
from zlib import crc32

from allbeads.errors import NotFoundError, UsageError
from allbeads.model import Rig
from allbeads_postmaster.caller_session import CallerSession, has_name
from allbeads_postmaster.limits import MAX_PATH_BYTES, validate_text

_CONTEXT_SESSIONS: WeakKeyDictionary[CallerSession, dict[str, CallerSession]] = WeakKeyDictionary()
"""The confined sessions derived from each session. They expire with it, which is when the config changes."""


class McpProject(NamedTuple):
    """The rig of a tool call."""

    session: CallerSession
    rig: Rig
    base_directory: str | None
    """Where relative paths start, if not at the rig's root."""

    @property
    def id(self) -> int:
        """The project's number in results."""
        return compute_numeric_id(self.rig.full_name)

    @property
    def directory(self) -> str:
        """The directory that the caller named, or else the rig's root."""
        return self.base_directory or self.rig.path

    def authorize_agent(self, name: str) -> str:
        """Return the address of an agent of this rig, if the caller may act as it. It is never the user's."""
        principal, rig = self.session.authorize_agent(self.session.resolve_address(name, self.rig).address)
        if rig != self.rig:
            raise UsageError(f"{principal.address} is not in {self.rig.name}.", f"Give `{rig.name}` as the project.")
        return principal.address


class McpCaller(NamedTuple):
    """The client that makes a tool call."""

    session: CallerSession
    working_directory: str | None
    """None over HTTP, which does not convey it."""

    def resolve_project(self, project_key: str) -> McpProject:
        """Return the project for a rig's name, or for a directory in a rig or in one of its worktrees."""
        project_key = validate_text("project", project_key.strip(), MAX_PATH_BYTES)
        is_path = project_key.startswith(("/", "~", "."))
        project = self._find_by_path(project_key) if is_path else self._find_by_name(project_key)
        if project is None:
            message = f"`{project_key}` is not a rig that this connection can see, nor a directory in one."
            hint = "Give the absolute path of your checkout. The user registers one with `ab rig add PATH`."
            raise NotFoundError(message, hint)
        return project

    def get_context_session(self, context: str) -> CallerSession:
        """Return the caller's session, confined to `context` unless it is confined already."""
        if self.session.host.confined_to or not self.session.fleet.is_registered:
            return self.session
        sessions = _CONTEXT_SESSIONS.setdefault(self.session, {})
        if context not in sessions:
            sessions[context] = CallerSession(self.session.host.for_context(context))
        return sessions[context]

    def _find_by_name(self, name: str) -> McpProject | None:
        rigs = [rig for rig in self.session.fleet.visible_rigs if has_name(rig, name)]
        if len(rigs) > 1:
            raise UsageError(f"Several contexts have a rig `{name}`.", "Give the absolute path of your checkout.")
        return McpProject(self.get_context_session(rigs[0].context), rigs[0], None) if rigs else None

    def _find_by_path(self, path: str) -> McpProject | None:
        if "\0" in path or (path.startswith(".") and not self.working_directory):
            return None
        directory = self.session.host.paths.expand(path, self.working_directory or "/")
        rig = self.session.fleet.find_rig_containing(directory) if os.path.isdir(directory) else None
        if rig is None:
            return None
        return McpProject(self.get_context_session(rig.context), rig, None if directory == rig.path else directory)


def compute_numeric_id(name: str) -> int:
    """Return a stable number for a project or an agent. Agent Mail's results have one, but no tool accepts it."""
    return crc32(name.lower().encode()) >> 1
