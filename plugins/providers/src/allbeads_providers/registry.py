"""Loads the providers that the installed plugins offer."""

from collections.abc import Collection

from allbeads.errors import ConfigError, suggest_spelling
from allbeads.hooks import GROUPS, Hooks
from allbeads.host import Host
from allbeads.protocols.agents import Provider
from allbeads_providers.running.agent import Agent

_GROUP = GROUPS["ab_providers"]


def load_installed_providers(host: Host, context: str) -> dict[str, Provider]:
    """Return the providers by lower-case name, bound to `context`, whose model can determine their vendor.

    Raises:
        ConfigError: A `[providers.NAME]` table has a missing or unknown `kind`.
    """
    _check_configured_kinds(host)
    # Sorted, because the discovery order of distributions depends on the file system.
    providers = {
        provider.name.lower(): provider.for_context(context) if isinstance(provider, Agent) else provider
        for provider in sorted(host.plugins.collect(Hooks.ab_providers, host=host), key=_get_kind)
    }
    _check_tables_without_kind(host, providers)
    return providers


def explain_missing_provider(host: Host, name: str, installed: Collection[str]) -> str:
    """Return the next step for a provider `name` that is not in `installed`."""
    kinds = {key.lower(): table["kind"] for key, table in host.settings.values["providers"].items()}
    kind = kinds.get(name.lower()) or name.lower()
    if _is_kind_disabled(host, kind):
        return f"It is disabled. Run `ab plugins enable {kind}`."
    if any(entry.name == kind for entry in host.plugins.list_entries(_GROUP)):
        return f"The plugin for the kind `{kind}` did not provide it. See `ab plugins list`."
    return suggest_spelling(name, installed) or _format_install_hint(kind)


def _check_configured_kinds(host: Host) -> None:
    """Raise ConfigError if no installed plugin, enabled or not, provides the kind of a `[providers.NAME]` table."""
    installed_kinds = {entry.name for entry in host.plugins.installed if entry.group == _GROUP}
    for name, table in host.settings.values["providers"].items():
        kind = table["kind"] or name.lower()
        if kind in installed_kinds:
            continue
        if table["kind"]:
            cause = f"`providers.{name}.kind` is `{kind}`, which no installed plugin provides"
        else:
            cause = f"`{name}` needs a `kind`, as no installed plugin provides a kind of that name"
        hint = f"{_format_install_hint(kind)} Installed kinds: {', '.join(sorted(installed_kinds)) or 'none'}."
        raise ConfigError(f"{host.paths.config}: {cause}.", hint)


def _check_tables_without_kind(host: Host, provider_names: Collection[str]) -> None:
    """Raise ConfigError for a table that is named after a kind with no default provider, such as `command`."""
    for name, table in host.settings.values["providers"].items():
        kind = name.lower()
        if table["kind"] or kind in provider_names or _is_kind_disabled(host, kind):
            continue
        _, failures = host.plugins.call_all(Hooks.ab_providers, host=host)
        if all(entry.name != kind for entry in failures):  # a broken plugin must not stop the other providers
            message = f"{host.paths.config}: `{name}` needs a `kind`, as the kind `{kind}` has no default provider."
            raise ConfigError(message, f"Set `providers.{name}.kind`, or remove the table.")


def _is_kind_disabled(host: Host, kind: str) -> bool:
    return any(entry.name == kind for entry in host.plugins.list_disabled_entries(_GROUP))


def _format_install_hint(kind: str) -> str:
    return f"If `{kind}` is a built-in kind, run `pip install ./plugins/providers/{kind}` in a clone of AllBeads."


def _get_kind(provider: Provider) -> str:
    return provider.kind if isinstance(provider, Agent) else provider.name
