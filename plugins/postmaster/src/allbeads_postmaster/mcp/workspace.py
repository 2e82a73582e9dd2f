"""The environment of one call of a bead tool."""

from allbeads.errors import UsageError
from allbeads.model import Rig
from allbeads.screen import CapturingScreen
from allbeads_federation.api import Caller
from allbeads_postmaster.caller_session import CallerSession
from allbeads_postmaster.mcp.caller import McpCaller
from allbeads_postmaster.mcp.tool import ResultWithWarnings

_ANONYMOUS_ACTOR = "mcp-agent"
"""Without an actor, a change would be recorded under the user's name."""
_MAX_WARNINGS = 10


class Workspace:
    """A host that is confined to one context and collects warnings. Calls run in threads, so each has its own."""

    def __init__(self, caller: McpCaller, project_key: str) -> None:
        self._session, self.home_rig = _resolve_home(caller, project_key)
        self._screen = CapturingScreen()
        # The current directory disambiguates beads with the same id, so the server's own must not be used.
        if not self._session.fleet.is_registered:
            directory = self._session.host.cwd
        elif self.home_rig:
            directory = self.home_rig.path
        else:
            directory = caller.working_directory or "/"
        self.host = self._session.host.derive(cwd=directory, screen=self._screen)

    def authorize_agent(self, name: str) -> str | None:
        """Return the address of the named agent. An empty `name` means the bound agent, if there is one."""
        if not name:
            return self._session.bound_address
        visible_rigs = self._session.fleet.visible_rigs
        default_rig = self.home_rig or (visible_rigs[0] if len(visible_rigs) == 1 else None)
        if default_rig is None and "@" not in name:
            raise UsageError(f"`{name[:100]}` has no rig.", "Give project_key too, or write NAME@RIG.")
        principal, _ = self._session.authorize_agent(self._session.resolve_address(name, default_rig).address)
        return principal.address

    def build_author(self, agent_name: str, rig: str | None = None) -> Caller:
        """Return the identity under which a change to a bead is recorded."""
        return Caller(self.authorize_agent(agent_name) or _ANONYMOUS_ACTOR, rig=rig)

    def build_result(self, value: object) -> ResultWithWarnings:
        """Attach the call's warnings to its result."""
        warnings = self._screen.warnings[:_MAX_WARNINGS]
        if omitted_count := len(self._screen.warnings) - len(warnings):
            warnings.append(f"There are {omitted_count} more warnings.")
        return ResultWithWarnings(value, warnings)


def _resolve_home(caller: McpCaller, project_key: str) -> tuple[CallerSession, Rig | None]:
    """Return a session for one context, and the caller's rig if it is known."""
    if project_key:
        project = caller.resolve_project(project_key)
        return project.session, project.rig
    contexts = caller.session.contexts
    if len(contexts) > 1:
        raise UsageError("Say which project this is for.", "Give project_key, the absolute path of your checkout.")
    session = caller.get_context_session(contexts[0]) if contexts else caller.session
    if session.bound_agent:
        return session, session.bound_agent.rig
    return session, session.fleet.find_rig_containing(caller.working_directory) if caller.working_directory else None
