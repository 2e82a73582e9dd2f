"""The plugins that the config disables. This is read before any plugin loads, and so before validation."""

import os
from collections.abc import Collection, Mapping
from typing import Any
lazy import tomllib

from allbeads.config.settings import read_config_text
from allbeads.errors import AbError
from allbeads.files import compute_short_hash, load_or_compute_cached
from allbeads.hooks import GROUPS
from allbeads.plugins.entries import KERNEL, Entry, normalize_plugin_name
lazy from allbeads.host import Host
lazy from allbeads.plugins.dependencies import DependencyGraph

GUARDS = frozendict({GROUPS["ab_gates"]: "gate", GROUPS["ab_overseers"]: "overseer"})
"""A run would continue less safely without these, so a disabled or missing one stops it until the user waives it."""
_CONFIGURED_BY_NAME = (GROUPS["ab_sandboxes"], GROUPS["ab_mail_backends"])


class Switches:
    """The effective values of `plugins.disabled` and `plugins.waived`."""

    def __init__(self, off: Mapping[str, str] = frozendict(), waived: Collection[str] = ()) -> None:
        self.off = off
        """Maps each disabled plugin or component to the name in `plugins.disabled` that disables it."""
        self.waived = waived

    def find_cause(self, entry: Entry) -> str | None:
        """Return the name in `plugins.disabled` that disables `entry`, or None if it is enabled."""
        if not self.off:
            return None
        return self.off.get(entry.plugin) or self.off.get(entry.component or entry.plugin)

    def hides_entry(self, entry: Entry) -> bool:
        """Whether lookups omit `entry`. A disabled entry that is not hidden is found, and fails to load."""
        if not self.find_cause(entry) or entry.group in _CONFIGURED_BY_NAME:
            return False
        return entry.group not in GUARDS or entry.plugin in self.waived


def read_switches(host: Host, entries: list[Entry]) -> Switches:
    """Return the switches. An unreadable config disables nothing; loading the settings reports its error."""
    try:
        text = read_config_text(host)
    except AbError, OSError:
        return Switches()
    if "disabled" not in text:
        return Switches()
    path = os.path.join(host.paths.cache, "switches.json")
    key = [compute_short_hash(text), host.installation.fingerprint]
    return Switches(*load_or_compute_cached(path, key, lambda: _parse_switches(text, entries)))


def get_configured_names(document: Mapping[str, Any], key: str) -> list[str]:
    """Return the normalized names in `plugins.<key>` of a config that has not been validated."""
    table = document.get("plugins")
    names = table.get(key) if isinstance(table, dict) else None
    return [normalize_plugin_name(name) for name in names if isinstance(name, str)] if isinstance(names, list) else []


def find_components(name: str, entries: list[Entry]) -> list[str]:
    """Return the qualified names of the providers and phases that match `name`, which may be unqualified."""
    components = {entry.component for entry in entries if entry.component}
    return sorted(component for component in components if name in (component, component.partition(":")[2]))


def _parse_switches(text: str, entries: list[Entry]) -> tuple[dict[str, str], list[str]]:
    """Return the arguments of `Switches`."""
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError, RecursionError:
        return {}, []
    disabled = [name for name in get_configured_names(document, "disabled") if name != KERNEL]
    graph, plugins = DependencyGraph(entries), {entry.plugin for entry in entries}
    off = {dependant: name for name in disabled for dependant in graph.find_dependants(name)}
    off |= {component: name for name in disabled if name not in plugins for component in find_components(name, entries)}
    return off | {name: name for name in disabled}, get_configured_names(document, "waived")
