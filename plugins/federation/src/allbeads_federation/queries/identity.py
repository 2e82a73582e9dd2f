"""The identity of each context, for `ab whoami`. It reports the source of a secret and never its value."""

import os
from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from allbeads.author import resolve_author
from allbeads.credentials import get_ssh_key_path, secret
from allbeads.errors import AbError, ConfigError
from allbeads.host import Host
from allbeads.identity import environment, unset_variables
from allbeads.model import Rig
from allbeads_federation.registry.discovery import IMPLICIT_CONTEXT
from allbeads_federation.registry.fleet import Fleet


class AuthorRecord(TypedDict):
    """The author of a context's writes."""

    name: str
    email: str


class TokenStatus(TypedDict):
    """The variable or command that supplies a context's token, and whether it does."""

    source: Literal["variable", "command"]
    name: str
    resolves: bool


class IdentityProblem(TypedDict):
    """A credential that is configured but unusable."""

    message: str
    hint: str


class ContextIdentity(TypedDict):
    """A context's author and credentials. `current` and `rig` describe the current directory."""

    context: str
    current: bool
    rig: str | None
    author: AuthorRecord
    strategy: str | None
    host: str | None
    token: TokenStatus | None
    ssh_key: str | None
    ssh_auth_sock: str | None
    problems: list[IdentityProblem]


def list_identities(host: Host, *, context: str | None = None) -> list[ContextIdentity]:
    """Return the identity of `context`, or of every visible context with the current directory's first."""
    names = [host.context(context).name] if context else list(host.contexts) or [IMPLICIT_CONTEXT]
    rig = Fleet(host).current_rig
    identities = [_build_identity(host, name, rig if rig and rig.context == name else None) for name in names]
    return sorted(identities, key=lambda identity: not identity["current"])


def _build_identity(host: Host, context_name: str, current_rig: Rig | None) -> ContextIdentity:
    context = host.contexts.get(context_name)
    auth_settings = (context.settings["auth"] if context else None) or {}
    problems: list[AbError] = list(unset_variables(host, context_name))
    # git's author can differ between repositories, so it is resolved in one of the context's rigs.
    context_rigs = context.rigs if context else ()
    existing_rigs = [rig for rig in ([current_rig] if current_rig else context_rigs) if os.path.isdir(rig.path)]
    author = resolve_author(host, existing_rigs[0] if existing_rigs else Rig(context_name, "", host.paths.home))
    token = _check_token(host, context_name, auth_settings, problems)
    ssh_key = _check_ssh_key(host, context_name, problems) if auth_settings else None
    uses_ssh_agent = auth_settings.get("strategy") == "ssh_agent" or auth_settings.get("ssh_auth_sock")
    ssh_auth_sock = _check_ssh_agent(host, context_name, problems) if uses_ssh_agent else None
    return {
        "context": context_name,
        "current": current_rig is not None,
        "rig": current_rig.name if current_rig else None,
        "author": {"name": author.name, "email": author.email},
        "strategy": auth_settings.get("strategy"),
        "host": auth_settings.get("host"),
        "token": token,
        "ssh_key": ssh_key,
        "ssh_auth_sock": ssh_auth_sock,
        "problems": [{"message": problem.message, "hint": problem.hint} for problem in problems],
    }


def _check_token(
    host: Host, context: str, auth_settings: Mapping[str, Any], problems: list[AbError]
) -> TokenStatus | None:
    status: TokenStatus
    if command := auth_settings.get("token_command"):
        status = {"source": "command", "name": command[0], "resolves": True}
    elif variable := auth_settings.get("token_env"):
        status = {"source": "variable", "name": variable, "resolves": True}
    else:
        return None
    try:
        secret(host, context, auth_settings)
    except ConfigError as error:
        status["resolves"] = False
        reported_variables = {problem.details["variable"] for problem in problems}
        if not error.details or error.details["variable"] not in reported_variables:
            problems.append(error)
    return status


def _check_ssh_key(host: Host, context: str, problems: list[AbError]) -> str | None:
    try:
        return get_ssh_key_path(host, context)
    except ConfigError as error:
        problems.append(error)
        return None


def _check_ssh_agent(host: Host, context: str, problems: list[AbError]) -> str | None:
    socket_path = environment(host, context).get("SSH_AUTH_SOCK")
    if not (socket_path and os.path.exists(socket_path)):
        hint = "Start one, or set `ssh_auth_sock` in the context's `auth` table."
        problems.append(AbError(f"The context `{context}` has no ssh agent.", hint))
    return socket_path
