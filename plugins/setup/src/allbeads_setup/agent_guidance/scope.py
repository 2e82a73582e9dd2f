"""Selects and describes the single context of a briefing, since an agent sends it to that context's model account."""

from typing import NamedTuple, TypedDict

from allbeads.host import Host
from allbeads.model import Rig
from allbeads.screen import CapturingScreen, Screen
from allbeads_federation.api import NO_RIGS_MESSAGE, Fleet
lazy from allbeads_federation.api import BeadCounts, RigStatus, get_bead_statistics, list_rigs

_NO_CONTEXT_NOTICE = (
    "No context is chosen, so no beads are shown. Run this inside a rig, set AB_CONTEXT or add --context NAME."
)
_NOT_A_RIG_NOTICE = "This repository is not a rig of this context, so its own beads are not shown."


class Scope(NamedTuple):
    """The selected context and rig, with notices for the reader about the selection."""

    host: Host
    """Sees only `context`, and sends warnings to `screen`."""
    screen: CapturingScreen
    context: str | None
    rig: Rig | None
    """The rig that contains the current directory, if it is in `context`."""
    notices: list[str]


class ScopeInfo(TypedDict):
    """The result of `ab info`."""

    version: str
    config: str
    context: str | None
    rig: str | None
    notices: list[str]
    # Quoted, so that `ab prime` does not import these types.
    summary: "BeadCounts | None"  # noqa: UP037
    rigs: "list[RigStatus]"  # noqa: UP037


def resolve_scope(host: Host, requested_context: str | None) -> Scope:
    """Select `AB_CONTEXT`, else `requested_context`, else the current rig's context, else the only context."""
    fleet = Fleet(host)
    current_rig = fleet.current_rig
    names = list(host.contexts) or list({rig.context for rig in fleet.visible_rigs})
    notices = []
    context: str | None
    if host.confined_to:
        context = names[0]
        if requested_context is not None and requested_context.lower() != context.lower():
            notices.append("AB_CONTEXT is set, so --context was ignored.")
    elif requested_context is not None:
        context = next((name for name in names if name.lower() == requested_context.lower()), None)
        context = context or host.context(requested_context).name
    elif current_rig:
        context = current_rig.context
    else:
        context = names[0] if len(names) == 1 else None
    if context is None:
        notices.append(_NO_CONTEXT_NOTICE if names else NO_RIGS_MESSAGE)
    elif (current_rig and current_rig.context != context) or fleet.unregistered_repository:
        current_rig = None
        notices.append(_NOT_A_RIG_NOTICE)
    screen = CapturingScreen(host.screen)
    return Scope(_confine_host(host, context, screen), screen, context, current_rig, notices)


def describe_scope(host: Host, context: str | None = None) -> ScopeInfo:
    """Return the version, the selected context and rig, and that context's rigs and bead counts."""
    scope = resolve_scope(host, context)
    result: ScopeInfo = {
        "version": next(entry.version for entry in host.plugins.entries if entry.distribution == "allbeads-kernel"),
        "config": host.paths.config,
        "context": scope.context,
        "rig": scope.rig.name if scope.rig else None,
        "notices": scope.notices,
        "summary": None,
        "rigs": [],
    }
    if scope.context is not None:
        confined_host = _confine_host(host, scope.context, host.screen)
        result["summary"] = get_bead_statistics(confined_host)["summary"]
        result["rigs"] = list_rigs(confined_host)
    return result


def _confine_host(host: Host, context: str | None, screen: Screen) -> Host:
    # Without a config, rigs are discovered near the current directory and have no context to confine a host to.
    if context is not None and host.settings.contexts:
        return host.for_context(context, screen=screen, reuse_settings=True)
    return host.derive(screen=screen, reuse_settings=True)
