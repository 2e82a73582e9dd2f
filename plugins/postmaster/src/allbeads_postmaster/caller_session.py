"""The caller's identity, and the addresses that it may use. Every operation takes a session as its first argument."""

import re
from typing import NamedTuple

from allbeads.errors import AbError, NotFoundError, UsageError, suggest_spelling
from allbeads.host import Host
from allbeads.model import NAME_PATTERN, Rig
from allbeads_federation.api import Fleet

HUMAN_ADDRESS = "human@localhost"
BROADCAST_NAME = "all"
_MAX_CACHED_PRINCIPALS = 10_000


class ForbiddenError(AbError):
    """The caller is not allowed to do this."""

    code = "forbidden"


class Principal(NamedTuple):
    """An agent in a rig, or the user if `rig` is None."""

    name: str
    rig: Rig | None

    @property
    def address(self) -> str:
        """The address within the principal's own context."""
        return f"{self.name}@{self.rig.name}" if self.rig else HUMAN_ADDRESS


class CallerSession:
    """What one caller may see and do.

    `AB_CONTEXT` restricts the session to one context, and `AB_AGENT` to one agent. A restricted session cannot act as
    the user. A session reads the config once, so a server creates new ones when the config changes.
    """

    def __init__(self, host: Host) -> None:
        self.host = host
        self.fleet = Fleet(host)
        self._principals: dict[tuple[str, str | None], Principal] = {}
        self._nested_rigs: dict[Rig, list[tuple[str, str]]] = {}
        bound_address = host.env.get("AB_AGENT")
        self.bound_agent = self.resolve_address(bound_address) if bound_address else None
        if self.bound_agent is None:
            return
        if self.bound_agent.rig is None:
            raise ForbiddenError("AB_AGENT names the user.", "Set it to an agent, as NAME@RIG.")
        if not host.confined_to and self.fleet.is_registered:
            self.host = host.for_context(self.bound_agent.rig.context)
            self.fleet = Fleet(self.host)
            self._principals.clear()

    @property
    def can_act_as_human(self) -> bool:
        """Whether the session is restricted to neither an agent nor a context."""
        return self.bound_agent is None and self.host.confined_to is None

    @property
    def bound_address(self) -> str | None:
        """The address of the agent to which the session is restricted, if any."""
        return self.bound_agent.address if self.bound_agent else None

    @property
    def contexts(self) -> list[str]:
        """The names of the visible contexts, including the implicit one of an unregistered rig."""
        return list(dict.fromkeys([*self.host.contexts, *(rig.context for rig in self.fleet.visible_rigs)]))

    def authorize_principal(self, address: str | None) -> Principal:
        """Return the principal at `address` if the caller may act as it. None means the bound agent, else the user."""
        if self.bound_agent and (address is None or address.lower() == self.bound_agent.name):
            return self.bound_agent
        principal = self.resolve_address(address or HUMAN_ADDRESS)
        if self.bound_agent and principal != self.bound_agent:
            message = f"This caller is {self.bound_agent.address}, and can't act as {address}."
            raise ForbiddenError(message, "Use your own name.")
        if principal.rig is None and not self.can_act_as_human:
            raise ForbiddenError(f"Only the user can act as {HUMAN_ADDRESS}.", "Say which agent you are: NAME@RIG.")
        if principal.name == BROADCAST_NAME:
            raise UsageError(f"`{address}` is the broadcast address of a rig.", "Choose another name.")
        return principal

    def authorize_agent(self, address: str | None) -> tuple[Principal, Rig]:
        """Like `authorize_principal`, but reject the user, and also return the agent's rig."""
        principal = self.authorize_principal(address)
        if principal.rig is None:
            raise UsageError("This operation is for an agent.", "Name the agent as NAME@RIG.")
        return principal, principal.rig

    def require_human(self, action: str) -> None:
        """Raise `ForbiddenError` unless the caller is the user. `action` completes "Only the user can"."""
        if not self.can_act_as_human:
            raise ForbiddenError(f"Only the user can {action}.", f"Send a request to {HUMAN_ADDRESS}.")

    def list_nested_rigs(self, outer_rig: Rig) -> list[tuple[str, str]]:
        """Return the relative path, with a final slash, and a displayable name of each rig inside `outer_rig`."""
        if outer_rig not in self._nested_rigs:
            prefix = outer_rig.path + "/"
            self._nested_rigs[outer_rig] = [
                (rig.path.removeprefix(prefix) + "/", rig.name if rig in self.fleet.visible_rigs else "that rig")
                for rig in self.fleet.rigs
                if rig.path.startswith(prefix)
            ]
        return self._nested_rigs[outer_rig]

    def resolve_address(self, address: str, default_rig: Rig | None = None) -> Principal:
        """Parse `NAME@RIG`. A bare name is in `default_rig`, or else in the rig of the current directory.

        With `default_rig`, the address must be in the same context.
        """
        key = address, default_rig.full_name if default_rig else None
        if key not in self._principals:
            if len(self._principals) > _MAX_CACHED_PRINCIPALS:
                self._principals.clear()
            self._principals[key] = self._parse_address(address.strip(), default_rig)
        return self._principals[key]

    def _parse_address(self, address: str, default_rig: Rig | None) -> Principal:
        name, _, rig_name = address.lower().partition("@")
        if name == "human" and rig_name in ("", "localhost"):
            return Principal("human", None)
        if name == "human" or not re.fullmatch(NAME_PATTERN, name):
            hint = f"Write NAME@RIG, with up to 100 letters, digits, `_`, `.` and `-` in the name, or {HUMAN_ADDRESS}."
            raise UsageError(f"`{address[:200]}` is not an address.", hint)
        if rig_name and default_rig:
            return Principal(name, self._resolve_rig_in_context(rig_name, default_rig.context))
        if rig_name:
            return Principal(name, self.fleet.resolve_rig(rig_name))
        rig = default_rig or self.fleet.current_rig
        if rig is None:
            message = f"`{address}` has no rig, and the current directory is not in a rig."
            raise UsageError(message, f"Write {name}@RIG.")
        return Principal(name, rig)

    def _resolve_rig_in_context(self, name: str, context: str) -> Rig:
        context_rigs = self.fleet.in_context(context)
        for rig in context_rigs:
            if has_name(rig, name):
                return rig
        if any(has_name(rig, name) for rig in self.fleet.visible_rigs):
            message = f"`{name}` is in another context, and mail never crosses contexts."
            raise ForbiddenError(message, f"Write to {HUMAN_ADDRESS}.")
        hint = suggest_spelling(name, (rig.name for rig in context_rigs)) or "`ab rig list` shows the rigs."
        raise NotFoundError(f"There is no rig `{name}`.", hint)


def has_name(rig: Rig, name: str) -> bool:
    """Return whether `name` is the rig's short or full name, ignoring case."""
    return name.lower() in (rig.name.lower(), rig.full_name.lower())
