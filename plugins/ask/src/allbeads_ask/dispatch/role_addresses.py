"""Resolves role names to projects and addresses, and identifies the asker."""

import os
from typing import NamedTuple

from allbeads.errors import UsageError
from allbeads.files import file_lock, private_folder, read_text, replace_file
from allbeads.host import Host
from allbeads_ask.questions import StoredQuestion, UnavailableError
from allbeads_ask.roles.project import DEFAULT_LOCATION_ENV, LOCATION_VARIABLES, AskProject, validate_name
from allbeads_ask.roles.role import HUMAN, list_roles
from allbeads_postmaster.api import BROADCAST_NAME, CallerSession, ForbiddenError, Principal

_LOCK_TIMEOUT = 10


class RoleRef(NamedTuple):
    """A reference to a role in a project. The role need not exist on this machine."""

    project: AskProject
    name: str

    @property
    def address(self) -> str:
        """The mail address: `ROLE@RIG`, or `ROLE.BRANCH_KEY@RIG` outside the rig's own `agents/`."""
        branch_key = self.project.branch_key
        mailbox = f"{self.name}.{branch_key}" if branch_key else self.name
        return f"{mailbox}@{self.project.rig.name}"

    @property
    def context(self) -> str:
        """The name of the context whose mail store holds the role's queue."""
        return self.project.rig.context


def resolve_role(session: CallerSession, reference: str, caller: Principal | None = None) -> RoleRef:
    """Resolve `ROLE`, `RIG:ROLE` or `ROLE@RIG`. See `resolve_project` for the default rig."""
    rig_name, _, name = reference.strip().rpartition(":")
    if not rig_name:
        name, _, rig_name = name.partition("@")
    if validate_name(name, "role").lower() in (HUMAN, BROADCAST_NAME):
        raise UsageError(f"`{name}` is not a role.", "`ask who` lists the roles.")
    return RoleRef(resolve_project(session, rig_name, caller), name.lower())


def resolve_project(session: CallerSession, rig_name: str | None, caller: Principal | None = None) -> AskProject:
    """Return the project of `rig_name`, or by default of the caller's rig, or else of the current directory's.

    A caller that has a rig can name only the rigs in the same context.
    """
    caller = caller or session.bound_agent
    caller_rig = caller.rig if caller and caller.rig else session.fleet.current_rig
    if caller_rig is None:
        return AskProject.find_project(session.host, rig_name or None)
    if not rig_name:
        return AskProject.from_rig(session.host, caller_rig)
    try:
        rig = session.resolve_address(f"role@{rig_name}", caller_rig).rig
    except ForbiddenError:
        message = f"`{rig_name}` is in another context, and questions cannot cross contexts."
        raise UnavailableError(message, "Ask from within that rig.") from None
    return AskProject.from_rig(session.host, rig or caller_rig)


def resolve_asker(session: CallerSession, project: AskProject, claimed_name: str | None = None) -> str:
    """Return the asker's address. An anonymous caller that is confined to a context is a guest, never the user."""
    if claimed_name is None and session.bound_agent is None and not session.can_act_as_human:
        return f"guest@{project.rig.name}"
    principal = session.authorize_principal(claimed_name)
    if principal.rig is None:
        return principal.address
    if principal.rig.context != project.rig.context:
        raise UnavailableError(f"{principal.address} is in another context, and questions cannot cross contexts.")
    if not session.bound_agent and principal.name in list_roles(AskProject.from_rig(session.host, principal.rig)):
        message = f"`{principal.name}` is a role, and only the role asks under that name."
        raise ForbiddenError(message, "Use your own agent name.")
    return principal.address


def resolve_recipient(host: Host, context: str, question: StoredQuestion) -> RoleRef:
    """Return the role that has a stored question. Directories that another installation named are ignored."""
    env = dict(DEFAULT_LOCATION_ENV)
    if question["place"] == get_installation_id(host):
        env.update((name, value) for name, value in question["variables"].items() if name in LOCATION_VARIABLES)
    return RoleRef(AskProject.find_project(host.derive(env=env), question["rig"], context), question["role"])


def get_installation_id(host: Host) -> str:
    """Return an id for this state directory on this machine. Stored values have it under the key "place".

    It includes the host name, which distinguishes machines that were cloned from one image.
    """
    path = os.path.join(host.paths.state, "ask", ".place")
    if not os.path.exists(path):
        with file_lock(private_folder(os.path.dirname(path)), _LOCK_TIMEOUT):
            if not os.path.exists(path):
                replace_file(path, os.urandom(4).hex().encode())
    return f"{os.uname().nodename}-{read_text(path).strip()}"
