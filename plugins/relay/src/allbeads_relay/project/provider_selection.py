"""Selects the providers for a new adapter, and the number of vendors that must review a change."""

from collections.abc import Sequence
from typing import NamedTuple

from allbeads.errors import UsageError
from allbeads.host import Host
from allbeads.model import Rig
from allbeads.protocols.agents import Provider
from allbeads_providers.api import explain_missing_provider, is_provider_allowed, load_installed_providers
from allbeads_relay.project.role_bundles import AGENT_CLIS, detect_agent_clis


class ProviderSelection(NamedTuple):
    """The provider settings of a new adapter, with notes for the user."""

    names: list[str]
    review_vendor_count: int
    """2 if two vendors are usable, else 1."""
    has_strong_reviewers: bool
    """Whether that many vendors have a strong reviewer."""
    notes: list[str]


def select_initial_providers(host: Host, rig: Rig, requested_names: Sequence[str] | None) -> ProviderSelection:
    """Select `requested_names`, else the agent CLIs that the project already uses, else every allowed provider."""
    installed = load_installed_providers(host, rig.context)
    if requested_names is not None:
        _validate_names(host, requested_names, installed)
    allowed_names = [
        name
        for name in dict.fromkeys([*AGENT_CLIS, *installed])
        if name in installed and is_provider_allowed(host, rig.context, name)
    ]
    # Not `select_usable_providers`: a provider that is waiting for its quota today still belongs in the adapter.
    problems = {
        name: provider.unusable(rig.context) if name in allowed_names else "the context does not allow it"
        for name, provider in installed.items()
    }
    detected_names = [name for name in detect_agent_clis(rig.path) if name in allowed_names]
    if all(problems[name] for name in detected_names) and not all(problems.values()):
        detected_names = []
    names = list(
        dict.fromkeys(name.lower() for name in requested_names or detected_names or allowed_names or AGENT_CLIS)
    )
    usable = [installed[name] for name in names if name in installed and not problems[name]]
    vendor_count = 2 if len({provider.vendor for provider in usable}) > 1 else 1
    strong_vendors = {provider.vendor for provider in usable if provider.is_strong}
    notes = [f"{name} can't work yet: {problem.rstrip('.')}." for name in names if (problem := problems.get(name))]
    if vendor_count == 1:
        notes.append("Code gets one review, as there are no two vendors yet. Raise `reviewVendors` once there are.")
    return ProviderSelection(names, vendor_count, not usable or len(strong_vendors) >= vendor_count, notes)


def _validate_names(host: Host, names: Sequence[str], installed: dict[str, Provider]) -> None:
    if not names:
        raise UsageError("--providers is empty.", f"Name some of: {', '.join(installed)}.")
    for name in names:
        if name.lower() not in installed:
            hint = f"{explain_missing_provider(host, name, installed)} The providers are: {', '.join(installed)}."
            raise UsageError(f"There is no provider `{name}`.", hint)
