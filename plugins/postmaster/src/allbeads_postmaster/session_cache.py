"""The sessions of a long-running server's callers."""

from typing import NamedTuple

from allbeads.files import get_stat_signature
from allbeads.host import Host
from allbeads_postmaster.caller_session import CallerSession

_MAX_CACHED_SESSIONS = 1000


class AccessScope(NamedTuple):
    """The identity of a token or a connection. With neither field set, it is the user."""

    context: str | None = None
    agent: str | None = None


class SessionCache:
    """Caches a session for each scope. A config change also reloads `host`, so give the runner the same host."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._config_signature: list[int] = []
        self._sessions: dict[tuple[str | None, str | None], CallerSession] = {}

    def get_session(self, context: str | None = None, agent: str | None = None) -> CallerSession:
        """Return the host's session, restricted to `context` and `agent`. A scope beyond the host's is an error."""
        signature = get_stat_signature([self._host.paths.config])
        if signature != self._config_signature or len(self._sessions) > _MAX_CACHED_SESSIONS:
            self._config_signature = signature
            self._sessions.clear()
            self._host.reload()
        if (context, agent) not in self._sessions:
            self._sessions[context, agent] = self._create_session(context, agent)
        return self._sessions[context, agent]

    def narrow_scope(self, scope: AccessScope, context: str | None, agent: str | None) -> AccessScope:
        """Return a scope within `scope`, in a form that does not depend on the current directory."""
        session = self.get_session(*scope)
        if context is not None:
            session = self.get_session(session.host.context(context).name, scope.agent)
        if agent is None and session.bound_agent is None:
            return AccessScope(session.host.confined_to)
        return AccessScope(None, _authorize_full_address(session, agent))

    def _create_session(self, context: str | None, agent: str | None) -> CallerSession:
        if agent is not None:
            parent = self.get_session(context)
            return CallerSession(parent.host.derive(env={"AB_AGENT": _authorize_full_address(parent, agent)}))
        if context is not None:
            return CallerSession(self.get_session().host.for_context(context))
        return CallerSession(self._host)


def _authorize_full_address(session: CallerSession, agent: str | None) -> str:
    principal, rig = session.authorize_agent(agent)
    return f"{principal.name}@{rig.full_name}"
