"""Loads plugins on demand and calls their hooks through pluggy."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cached_property, reduce
from importlib import import_module
from inspect import isasyncgenfunction, iscoroutinefunction
from typing import Any

from pluggy import HookImpl

from allbeads.errors import PluginError
from allbeads.hooks import API_VERSION, GROUPS, Hooks
from allbeads.plugins.entries import Entry
from allbeads.plugins.isolation import Failures, HookRegistry, IsolatedHook
from allbeads.plugins.switches import GUARDS, Switches
lazy from allbeads.host import Host
lazy from allbeads.model import Rig
lazy from allbeads.plugins.failures import build_api_version_error, build_disabled_error, build_failure_error
lazy from allbeads.plugins.guards import find_missing_guards, record_guards
lazy from allbeads.protocols.commands import Command
lazy from allbeads.protocols.storage import Store

type Hook[T] = Callable[..., list[T]] | str
"""A specification such as `Hooks.ab_gates`, which types the result, or a hook name known only at run time."""

_SELECTED_BY_NAME = frozenset({"ab_commands", "ab_mail_backends", "ab_request_settled", "ab_sandboxes", "ab_views"})
"""Only the selected entry point is imported for these hooks, so a wrapper in another one would never run."""


class Plugins:
    """The plugins of one `Host`. An entry point is imported when its hook is first called."""

    def __init__(self, installed: list[Entry], switches: Switches, warn: Callable[[str], None]) -> None:
        self.installed = installed
        self.switches = switches
        self.entries = [entry for entry in installed if not switches.hides_entry(entry)] if switches.off else installed
        self.skipped_entries: set[Entry] = set()
        """The failed entry points that a warning has named."""
        self._warn = warn
        self._registry = HookRegistry("allbeads")
        self._implementations: dict[str, dict[str, list[HookImpl]]] = {}
        """By entry-point target, then by hook."""
        self._isolated_hooks: dict[tuple[str, tuple[Entry, ...]], IsolatedHook] = {}

    def list_entries(self, group: str) -> list[Entry]:
        """Return the entry points in `group`, without those that `Switches.hides_entry` omits."""
        return [entry for entry in self.entries if entry.group == group]

    def is_enabled(self, plugin: str) -> bool:
        """Whether an optional dependency, such as "swarm", is installed and enabled."""
        return plugin not in self.switches.off and any(entry.plugin == plugin for entry in self.installed)

    def list_disabled_entries(self, group: str) -> list[Entry]:
        """Return the entry points in `group` that the config disables."""
        if not self.switches.off:
            return []
        return [entry for entry in self.installed if entry.group == group and self.switches.find_cause(entry)]

    def load_entry(self, entry: Entry) -> list[str]:
        """Import and validate an entry point, and return the names of the hooks that it implements."""
        if cause := self.switches.find_cause(entry):
            raise build_disabled_error(entry, cause)
        if API_VERSION not in entry.api.split():
            raise build_api_version_error(entry)
        try:
            if entry.target not in self._implementations:
                self._implementations[entry.target] = self._register(entry)
        except (Exception, SystemExit) as error:
            raise build_failure_error(entry, error) from error
        hooks = list(self._implementations[entry.target])
        if entry.group not in map(GROUPS.get, hooks):
            message = f"{entry.target} has no @hookimpl function for the group {entry.group}"
            raise build_failure_error(entry, TypeError(message))
        return hooks

    def call_entry[T = Any](self, hook: Hook[T], entry: Entry, **arguments: Any) -> list[T]:
        """Call one entry point, selected by name. Other plugins' wrappers do not run. Raises PluginError."""
        return _raise_first_failure(*self._call_entries(_get_hook_name(hook), [entry], arguments))

    def call_all[T = Any](self, hook: Hook[T], **arguments: Any) -> tuple[list[T], Failures]:
        """Call every plugin. Return their objects, and the error of each entry point that failed.

        A gate or overseer that was installed earlier and is now missing counts as failed.
        """
        hook = _get_hook_name(hook)
        entries = sorted(self.list_entries(GROUPS[hook]), key=lambda entry: entry.name)
        items, failures = self._call_entries(hook, entries, arguments)
        if GROUPS[hook] in GUARDS:
            record_guards(arguments["host"])
            missing = find_missing_guards(arguments["host"])
            failures |= {entry: error for entry, error in missing.items() if entry.group == GROUPS[hook]}
        return items, failures

    def collect[T = Any](self, hook: Hook[T], **arguments: Any) -> list[T]:
        """Return every plugin's objects. A failing plugin is named in a warning and skipped."""
        items, failures = self.call_all(hook, **arguments)
        self._warn_of_failures(failures)
        return items

    def collect_strict[T = Any](self, hook: Hook[T], **arguments: Any) -> list[T]:
        """Return every plugin's objects, or raise PluginError if any plugin fails."""
        return _raise_first_failure(*self.call_all(hook, **arguments))

    def load_command(self, entry: Entry) -> Command:
        """Return the command of an entry point in `allbeads.commands`. Raise PluginError if it fails to load."""
        for command in self.call_entry(Hooks.ab_commands, entry):
            if command.name.split() == entry.name.split("."):
                return command
        raise build_failure_error(entry, LookupError(f"{entry.target} returns no command of that name"))

    def open_store(self, host: Host, rig: Rig) -> Store | None:
        """Return the first store that a plugin opens. A plugin's failure is raised only if no other opens one."""
        hook = self._store_hook
        result, failures = hook.call({"host": host, "rig": rig})
        store: Store | None = result
        if store is None:
            for entry, error in failures.items():
                if entry in hook.implementing_entries:
                    raise error
            if not hook.implementing_entries:  # returning None would hide the cause
                for entry in self.list_disabled_entries(GROUPS["ab_open_store"]):
                    self.load_entry(entry)
                hint = "Install a storage plugin, or all of AllBeads."
                raise PluginError("No installed plugin reads Beads stores.", hint)
        self._warn_of_failures(failures)
        return store

    @cached_property
    def _store_hook(self) -> IsolatedHook:
        hook, failures = self._load_hook("ab_open_store", self.list_entries(GROUPS["ab_open_store"]))
        self._warn_of_failures(failures)
        return hook

    def _register(self, entry: Entry) -> dict[str, list[HookImpl]]:
        """Import an entry point's target, and return its validated implementations by hook."""
        attributes = filter(None, entry.target.partition(":")[2].split("."))
        with redirect_stdout(sys.stderr):  # a plugin's print must not corrupt --json output
            plugin = reduce(getattr, attributes, import_module(entry.module))
        if not self._registry.is_registered(plugin):
            self._registry.register(plugin, entry.target)
        try:
            callers = self._registry.get_hookcallers(plugin) or []
            for caller in callers:
                if caller.name in GROUPS and not caller.has_spec():
                    self._registry.add_hookspec(caller.name)
            self._registry.check_pending()
            return {
                caller.name: [
                    _validate_implementation(caller.name, implementation)
                    for implementation in reversed(caller.get_hookimpls())
                    if implementation.plugin is plugin
                ]
                for caller in callers
            }
        except Exception:
            self._registry.unregister(plugin)
            raise

    def _load_hook(self, hook: str, entries: list[Entry]) -> tuple[IsolatedHook, Failures]:
        entries_by_target: dict[str, Entry] = {}
        for entry in entries:
            entries_by_target.setdefault(entry.target, entry)
        failures: Failures = {}
        for entry in entries_by_target.values():
            try:
                self.load_entry(entry)
            except PluginError as error:
                failures[entry] = error
        loaded = tuple(entry for entry in entries_by_target.values() if entry not in failures)
        if (hook, loaded) not in self._isolated_hooks:
            implementations = [
                (entry, implementation)
                for entry in loaded
                for implementation in self._implementations[entry.target][hook]
            ]
            # A module that a disabled and an enabled entry point share returns the objects of both.
            excluded_names: dict[str, list[str]] = {}
            for entry in self.list_disabled_entries(GROUPS[hook]):
                excluded_names.setdefault(entry.target, []).append(entry.name)
            self._isolated_hooks[hook, loaded] = IsolatedHook(hook, implementations, excluded_names)
        return self._isolated_hooks[hook, loaded], failures

    def _call_entries(self, hook: str, entries: list[Entry], arguments: dict[str, Any]) -> tuple[list[Any], Failures]:
        isolated_hook, load_failures = self._load_hook(hook, entries)
        with redirect_stdout(sys.stderr):
            results, call_failures = isolated_hook.call(arguments)
        return [item for items in results for item in items], load_failures | call_failures

    def _warn_of_failures(self, failures: Failures) -> None:
        for entry, error in failures.items():
            self.skipped_entries.add(entry)
            self._warn(error.message)


def _get_hook_name(hook: Hook[Any]) -> str:
    return hook if isinstance(hook, str) else hook.__name__


def _validate_implementation(hook: str, implementation: HookImpl) -> HookImpl:
    if iscoroutinefunction(implementation.function) or isasyncgenfunction(implementation.function):
        raise TypeError(f"{hook} is async, but hooks must be plain functions")
    if hook in _SELECTED_BY_NAME and (implementation.wrapper or implementation.hookwrapper):
        raise TypeError(f"{hook} cannot have a wrapper, because only the entry point selected by name is loaded")
    if implementation.hookwrapper:
        raise TypeError(f"{hook} uses `hookwrapper=True`, which is not supported; use `wrapper=True`")
    return implementation


def _raise_first_failure(items: list[Any], failures: Failures) -> list[Any]:
    if failures:
        raise next(iter(failures.values()))
    return items
