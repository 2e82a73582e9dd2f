"""Selects the providers for a turn."""

import os
from collections.abc import Sequence

from allbeads.hooks import Hooks
from allbeads.host import Host
from allbeads.model import Rig
from allbeads.protocols.agents import PassThroughRouter, Provider, Role, Router, RouteRequest
from allbeads_agents.project.adapter import read_provider_order
from allbeads_agents.project.checkout import ADAPTER_FILE
from allbeads_providers.api import (
    explain_missing_provider,
    get_context_settings,
    is_provider_allowed,
    load_installed_providers,
)


def get_rig_provider_names(host: Host, rig: Rig) -> Sequence[str]:
    """Return the providers for work outside a run: the context's, else the adapter's, else all installed ones."""
    if names := get_context_settings(host, rig.context).get("providers"):
        return list(names)
    if os.path.lexists(os.path.join(rig.path, ADAPTER_FILE)):
        return read_provider_order(host, rig)
    return list(load_installed_providers(host, rig.context))


def load_router(host: Host) -> Router:
    """Compose the installed routing policies. One that fails to load is skipped with a warning."""
    policies = host.plugins.collect(Hooks.ab_routing_policies, host=host)
    router: Router = PassThroughRouter()
    for policy in sorted(policies, key=lambda policy: (policy.order, policy.name)):
        router = policy.wrap(router)
    return router


def select_usable_providers(
    host: Host,
    context: str,
    provider_names: Sequence[str],
    *,
    role: Role = "coder",
    task: str | None = None,
    previous_provider: str | None = None,
) -> tuple[list[Provider], dict[str, str]]:
    """Return the providers to try, in the router's order, and why each other one of `provider_names` is skipped.

    The router returns names, which are looked up in the candidates, so it cannot add or substitute a provider.
    """
    candidates, reasons = _find_candidates(host, context, provider_names)
    request = RouteRequest(context, role, tuple(candidates.values()), task, previous_provider)
    route = load_router(host).select_providers(request)
    selected = dict.fromkeys(name.lower() for name in route.provider_names)
    for name in selected:
        if name not in candidates:
            host.screen.warn(f"A routing plugin selected `{name}`, which is not a candidate for this turn. Ignored.")
    skip_reasons = {name.lower(): reason for name, reason in route.skip_reasons.items()}
    for key in candidates.keys() - selected:
        reasons[key] = skip_reasons.get(key) or "a routing plugin skipped it"
    spellings = {name.lower(): name for name in provider_names}
    return (
        [candidates[key] for key in selected if key in candidates],
        {name: reasons[key] for key, name in spellings.items() if key in reasons},
    )


def _find_candidates(host: Host, context: str, names: Sequence[str]) -> tuple[dict[str, Provider], dict[str, str]]:
    """Return the installed, allowed and usable providers, and the reason for each other name, keyed in lower case."""
    installed = load_installed_providers(host, context)
    candidates: dict[str, Provider] = {}
    reasons: dict[str, str] = {}
    for key in dict.fromkeys(name.lower() for name in names):
        if key not in installed:
            reasons[key] = f"there is no such provider. {explain_missing_provider(host, key, installed)}"
        elif not is_provider_allowed(host, context, key):
            reasons[key] = f"`contexts.{context}.providers` does not allow it"
        elif reason := installed[key].unusable(context):
            reasons[key] = reason
        else:
            candidates[key] = installed[key]
    return candidates, reasons
