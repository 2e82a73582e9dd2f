"""Describes the installed plugins, loading each enabled one to find its errors."""

from functools import cached_property
from typing import TypedDict
lazy from importlib.metadata import metadata

from allbeads.errors import AbError, AmbiguousError, NotFoundError, PluginError, suggest_spelling
from allbeads.files import get_stat_signature, load_or_compute_cached
from allbeads.hooks import GROUPS, Hooks
from allbeads.plugins.entries import KERNEL, REQUIRES_GROUP, Entry, normalize_plugin_name
from allbeads.plugins.failures import build_failure_error
from allbeads.plugins.guards import find_missing_guards
from allbeads.plugins.switches import GUARDS, find_components
lazy from allbeads.host import Host
lazy from allbeads.plugins.dependencies import DependencyGraph
lazy from allbeads.plugins.lazy_imports import LazyImportChecker

_HOOKS_BY_GROUP = frozendict({group: hook for hook, group in GROUPS.items()})


class ComponentSummary(TypedDict):
    """A provider or a Sheriff phase."""

    name: str
    enabled: bool


class PluginSummary(TypedDict):
    """One row of `ab plugins list`."""

    name: str
    distribution: str
    version: str
    api: list[str]
    enabled: bool
    installed: bool
    """False for a plugin that is listed only because its gate or overseer is missing."""
    hooks: list[str]
    entry_points: list[str]
    providers: list[ComponentSummary]
    phases: list[ComponentSummary]
    error: str | None
    """One message on each line."""
    hint: str | None


class EntryPointSummary(TypedDict):
    """One entry point of a plugin."""

    hook: str
    name: str
    module: str


class PluginDetails(PluginSummary):
    """The result of `ab plugins show`."""

    summary: str
    needed_by: list[str]
    provides: list[EntryPointSummary]


def list_plugins(host: Host) -> list[PluginSummary]:
    """Describe each distribution that implements a hook, and each uninstalled one whose guards are still required."""
    inspector = _Inspector(host)
    plugins = inspector.missing_entries | group_by_plugin(host)
    return [inspector.describe_plugin(entries) for entries in sorted(plugins.values(), key=_get_distribution)]


def show_plugin(host: Host, name: str) -> PluginDetails:
    """Describe the plugin `name`, or the plugin that has the provider or phase `name`."""
    inspector, plugins = _Inspector(host), group_by_plugin(host)
    if normalize_plugin_name(name) in inspector.missing_entries.keys() - plugins.keys():
        raise inspector.missing_guards[inspector.missing_entries[normalize_plugin_name(name)][0]]
    resolved = resolve_plugin_name(host, name)
    plugin = next(entry.plugin for entry in host.plugins.installed if resolved in (entry.plugin, entry.component))
    entries = plugins[plugin]
    return {
        **inspector.describe_plugin(entries),
        "summary": metadata(entries[0].distribution).get("Summary", ""),
        "needed_by": inspector.graph.find_dependants(plugin),
        "provides": [
            {"hook": _HOOKS_BY_GROUP[entry.group], "name": entry.name, "module": entry.target} for entry in entries
        ],
    }


def group_by_plugin(host: Host) -> dict[str, list[Entry]]:
    """Return the installed entry points that implement a hook, by plugin name."""
    plugins: dict[str, list[Entry]] = {}
    for entry in host.plugins.installed:
        if entry.group in _HOOKS_BY_GROUP:
            plugins.setdefault(entry.plugin, []).append(entry)
    return plugins


def resolve_plugin_name(host: Host, name: str) -> str:
    """Return a plugin's name, or a provider's or phase's qualified name. A plugin takes precedence."""
    normalized, plugins = normalize_plugin_name(name), group_by_plugin(host)
    if normalized in plugins:
        return normalized
    match find_components(normalized, host.plugins.installed):
        case [component]:
            return component
        case []:
            components = [entry.component for entry in host.plugins.installed if entry.component]
            candidates = [*plugins, *components, *(component.partition(":")[2] for component in components)]
            hint = suggest_spelling(normalized, candidates) or "`ab plugins list` shows the plugins."
            raise NotFoundError(f"There is no plugin, provider or phase `{name}`.", hint)
        case components:
            raise AmbiguousError(f"`{name}` is both a provider and a phase.", f"Write {' or '.join(components)}.")


def _get_distribution(entries: list[Entry]) -> str:
    return entries[0].distribution


class _ImportCheck(TypedDict):
    """The cached result of resolving one plugin's lazy imports."""

    passed: bool
    files: list[str]
    signature: list[int]


class _Inspector:
    def __init__(self, host: Host) -> None:
        self._installation = host.installation
        self._plugins = host.plugins
        self.graph = DependencyGraph(host.plugins.installed)
        self._state_error: AbError | None = None
        try:
            self.missing_guards = find_missing_guards(host)
        except AbError as error:
            self.missing_guards, self._state_error = {}, error
        self.missing_entries: dict[str, list[Entry]] = {}
        for entry in self.missing_guards:
            self.missing_entries.setdefault(entry.plugin, []).append(entry)

    def describe_plugin(self, entries: list[Entry]) -> PluginSummary:
        first = entries[0]
        is_installed = first not in self.missing_guards
        hooks = {_HOOKS_BY_GROUP[entry.group] for entry in entries}
        errors: list[AbError] = [self.missing_guards[entry] for entry in self.missing_entries.get(first.plugin, ())]
        if first.plugin == KERNEL and self._state_error:
            errors.append(self._state_error)
        if is_installed:
            errors += self._find_missing_requirements(first)
            loaded_hooks, load_errors = self._load_entries(entries)
            hooks |= loaded_hooks
            errors += load_errors
        return {
            "name": first.plugin,
            "distribution": first.distribution,
            "version": first.version,
            "api": first.api.split(),
            "enabled": first.plugin not in self._plugins.switches.off,
            "installed": is_installed,
            "hooks": sorted(hooks),
            "entry_points": [f"{entry.group}:{entry.name}" for entry in entries],
            "providers": self._describe_components(entries, "ab_providers"),
            "phases": self._describe_components(entries, "ab_sheriff_phases"),
            "error": "\n".join(dict.fromkeys(error.message for error in errors)) or None,
            "hint": errors[0].hint if errors else None,
        }

    def _describe_components(self, entries: list[Entry], hook: str) -> list[ComponentSummary]:
        return [
            {"name": entry.name, "enabled": not self._plugins.switches.find_cause(entry)}
            for entry in entries
            if entry.group == GROUPS[hook]
        ]

    def _find_missing_requirements(self, owner: Entry) -> list[PluginError]:
        installed = {entry.plugin for entry in self._plugins.installed}
        return [
            PluginError(
                f"{owner.distribution} {owner.version} requires the plugin `{entry.name}`, which is not installed.",
                f"Install `{entry.name}`, or uninstall {owner.distribution}.",
            )
            for entry in self._plugins.list_entries(REQUIRES_GROUP)
            if entry.plugin == owner.plugin and normalize_plugin_name(entry.name) not in installed
        ]

    def _load_entries(self, entries: list[Entry]) -> tuple[set[str], list[PluginError]]:
        """Return the hooks that `entries` implement, and their errors."""
        switches = self._plugins.switches
        hooks: set[str] = set()
        errors: list[PluginError] = []
        loaded_entries: list[Entry] = []
        for entry in entries:
            # A disabled guard that is not waived is loaded, so that the resulting error is listed.
            if switches.find_cause(entry) and (entry.group not in GUARDS or switches.hides_entry(entry)):
                continue
            try:
                hooks.update(self._plugins.load_entry(entry))
                if entry.group == GROUPS["ab_commands"]:
                    self._plugins.load_command(entry)
                elif entry.group == GROUPS["ab_settings"]:
                    self._plugins.call_entry(Hooks.ab_settings, entry)
            except PluginError as error:
                errors.append(error)
            else:
                loaded_entries.append(entry)
        return hooks, errors + self._find_lazy_import_errors(entries, loaded_entries)

    def _find_lazy_import_errors(self, entries: list[Entry], loaded_entries: list[Entry]) -> list[PluginError]:
        """Resolving imports every library that the plugin uses, so a pass is cached until a source file changes."""
        plugin = entries[0].plugin
        errors: list[PluginError] = []

        def check_imports() -> _ImportCheck:
            optional_requirements = self.graph.find_optional_requirements(plugin)
            checker = LazyImportChecker(_get_packages(entries), optional_requirements, self._disabled_packages)
            for entry in loaded_entries:
                errors.extend(build_failure_error(entry, error) for error in checker.find_errors(entry.module))
            files = checker.list_source_files()
            return {"passed": not errors, "files": files, "signature": get_stat_signature(files)}

        modules = [entry.module for entry in loaded_entries]
        load_or_compute_cached(
            f"{self._installation.cache_prefix}-imports-{plugin}.json",
            [self._installation.fingerprint, modules, sorted(self._disabled_packages)],
            check_imports,
            lambda cached: cached["passed"] and cached["signature"] == get_stat_signature(cached["files"]),
        )
        return errors

    @cached_property
    def _disabled_packages(self) -> set[str]:
        entries = [entry for entry in self._plugins.installed if entry.group in _HOOKS_BY_GROUP]
        enabled = [entry for entry in entries if entry.plugin not in self._plugins.switches.off]
        return _get_packages(entries) - _get_packages(enabled)


def _get_packages(entries: list[Entry]) -> set[str]:
    return {entry.module.partition(".")[0] for entry in entries}
