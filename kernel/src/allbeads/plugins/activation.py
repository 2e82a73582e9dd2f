"""Disables and enables plugins, providers and phases, and waives missing guards."""

from collections.abc import Collection, Mapping, Sequence
from typing import TypedDict

from allbeads.errors import AbError, NotFoundError, suggest_spelling
from allbeads.hooks import API_VERSION, GROUPS
from allbeads.plugins.entries import KERNEL, normalize_plugin_name
from allbeads.plugins.guards import describe_guards, find_missing_guards, forget_guards
from allbeads.plugins.inventory import group_by_plugin, resolve_plugin_name
from allbeads.plugins.switches import find_components, get_configured_names
lazy from allbeads.config.editor import ConfigDocument, edit_config, ensure_table
lazy from allbeads.host import Host
lazy from allbeads.plugins.dependencies import DependencyGraph


class ActivationResult(TypedDict):
    """The new state of a plugin, provider or phase."""

    name: str
    enabled: bool
    waived: list[str]


class WaiverResult(TypedDict):
    """The guards of one plugin that are no longer required."""

    name: str
    waived: list[str]


def disable_plugins(host: Host, names: Sequence[str], *, waive_guards: bool = False) -> list[ActivationResult]:
    """Disable the plugins, providers or phases `names`.

    Raises:
        AbError: An enabled plugin requires one of them, or one has a gate or overseer and `waive_guards` is false.
    """
    _require_user(host)
    selected = list(dict.fromkeys(resolve_plugin_name(host, name) for name in names))
    if KERNEL in selected:
        raise AbError("The kernel can't be disabled.", "`ab plugins list` shows the plugins that can.")
    graph, plugins = DependencyGraph(host.plugins.installed), group_by_plugin(host)
    affected = [*selected, *(part for name in selected for part in graph.find_parts(name))]
    dependants = {dependant for name in selected for dependant in graph.find_dependants(name)}
    if unnamed := sorted(dependants & plugins.keys() - {*affected, *host.plugins.switches.off}):
        hint = f"To turn them off as well: ab plugins disable {' '.join([*selected, *unnamed])}"
        raise AbError(f"These need {' or '.join(selected)}: {', '.join(unnamed)}.", hint)
    guards = {name: descriptions for name in affected if (descriptions := describe_guards(plugins.get(name, ())))}
    if guards and not waive_guards:
        summary = "; ".join(f"{name} has {', '.join(descriptions)}" for name, descriptions in guards.items())
        hint = f"To let agents work without them: ab plugins disable {' '.join(selected)} --waive-guards"
        raise AbError(f"Nothing was disabled, as that would remove checks or limits on agents: {summary}.", hint)
    _update_config(host, add={"disabled": selected, "waived": list(guards)})
    for name in selected:
        entries = plugins.get(name, ())
        if sandboxes := [entry.name for entry in entries if entry.group == GROUPS["ab_sandboxes"]]:
            host.screen.warn(f"No agent will start in the sandbox {' or '.join(sandboxes)} until {name} is enabled.")
        for component in find_components(name, host.plugins.entries) if entries else ():
            if all(entry.component != component for entry in entries):
                host.screen.warn(f"`{name}` means the plugin. Another plugin's `{component}` is still enabled.")
    return [
        {"name": name, "enabled": False, "waived": guards.get(name, [])} for name in dict.fromkeys([*selected, *guards])
    ]


def enable_plugins(host: Host, names: Sequence[str]) -> list[ActivationResult]:
    """Enable the plugins, providers or phases `names`. A disabled name is accepted even if it is uninstalled."""
    _require_user(host)
    off, installed = host.plugins.switches.off, host.plugins.installed
    selected = list(
        dict.fromkeys(
            normalize_plugin_name(name) if normalize_plugin_name(name) in off else resolve_plugin_name(host, name)
            for name in names
        )
    )
    removed, owners = set(selected), set(selected)
    for entry in installed:
        # `enable claude` also enables the plugin's own `provider:claude`.
        if entry.component in selected or (
            entry.plugin in selected and normalize_plugin_name(entry.name) == entry.plugin
        ):
            owners.add(entry.plugin)
            if entry.component and entry.component in off:
                removed |= {entry.component, off[entry.component]}
    graph = DependencyGraph(installed)
    still_disabled = sorted(set(off.values()) - removed)
    if required := [name for name in still_disabled if owners & {name, *graph.find_dependants(name)}]:
        hint = f"To turn them on as well: ab plugins enable {' '.join([*selected, *required])}"
        raise AbError(f"These are needed by {' or '.join(selected)}, and are disabled: {', '.join(required)}.", hint)
    # The parts' waivers are withdrawn too, except for a part that is itself disabled.
    parts = {part for name in selected for part in graph.find_parts(name)}
    _update_config(host, remove=removed | (parts - set(still_disabled)))
    for name in {entry.plugin for entry in installed if API_VERSION not in entry.api.split()} & set(selected):
        host.screen.warn(f"{name} is still refused, as it is built for another API. See `ab plugins show {name}`.")
    return [{"name": name, "enabled": True, "waived": []} for name in selected]


def waive_missing_guards(host: Host, names: Sequence[str]) -> list[WaiverResult]:
    """Let runs continue without the missing guards of the plugins `names`. A reinstalled guard is required again."""
    _require_user(host)
    missing = find_missing_guards(host)
    selected = {
        normalize_plugin_name(name): [entry for entry in missing if entry.plugin == normalize_plugin_name(name)]
        for name in names
    }
    for name, entries in selected.items():
        if not entries:
            if describe_guards(entry for entry in host.plugins.installed if entry.plugin == name):
                hint = f"To waive an installed one: ab plugins disable {name} --waive-guards"
            else:
                hint = suggest_spelling(name, (entry.plugin for entry in missing))
            raise NotFoundError(
                f"No gate or overseer of `{name}` is missing.", hint or "`ab plugins list` names any that are."
            )
    forget_guards(host, [entry for entries in selected.values() for entry in entries])
    return [{"name": name, "waived": describe_guards(entries)} for name, entries in selected.items()]


def _require_user(host: Host) -> None:
    if host.confined_to or host.env.get("AB_AGENT"):
        hint = "Ask the user, or run it in a shell with neither AB_CONTEXT nor AB_AGENT set."
        raise AbError("Only the user may enable or disable plugins, because that affects every context.", hint)


def _update_config(host: Host, add: Mapping[str, Collection[str]] = frozendict(), remove: Collection[str] = ()) -> None:
    def update_lists(document: ConfigDocument) -> None:
        for key in ("disabled", "waived"):
            before = get_configured_names(document, key)
            after = sorted({*before, *add.get(key, ())} - set(remove))
            if after and after != before:
                ensure_table(document, ["plugins"])[key] = after
            elif before and not after:
                del document["plugins"][key]

    # Skips validation, because the plugin that is being disabled may be what makes the config invalid.
    edit_config(host, update_lists, validate=lambda *_: None)
