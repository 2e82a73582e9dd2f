"""The dependencies between plugins, read from their distributions' metadata."""

import re
from collections.abc import Iterable
from importlib.metadata import PackageNotFoundError, requires
from typing import NamedTuple

from allbeads.plugins.entries import EXTRAS_GROUP, PART_OF_GROUP, REQUIRES_GROUP, Entry, normalize_plugin_name


class Requirements(NamedTuple):
    """Normalized distribution names."""

    mandatory: set[str]
    optional: set[str]
    """Those that an extra requires."""


def read_requirements(distribution: str) -> Requirements:
    """Return the requirements of `distribution`, which are empty if it is not installed."""
    requirements = Requirements(set(), set())
    try:
        lines = requires(distribution) or []
    except PackageNotFoundError:
        return requirements
    for line in lines:
        name = re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", line)[0]).lower()
        (requirements.optional if re.search(r";.*\bextra\b", line) else requirements.mandatory).add(name)
    return requirements


class DependencyGraph:
    """Which plugins are disabled together with which others. Every name is a plugin name."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        entries = [entry for entry in entries if entry.group != EXTRAS_GROUP]
        self._distributions = {entry.plugin: entry.distribution for entry in entries}
        self._requirements: dict[str, set[str]] = {}
        self._parents: dict[str, set[str]] = {}
        pending = list(self._distributions.values())
        while pending:
            distribution = pending.pop()
            if normalize_plugin_name(distribution) not in self._requirements:
                # An `allbeads-` library with no entry point can still link two plugins.
                required = [
                    name
                    for name in read_requirements(distribution).mandatory
                    if name.startswith("allbeads-") or name in self._distributions
                ]
                self._requirements[normalize_plugin_name(distribution)] = set(map(normalize_plugin_name, required))
                pending += required
        for entry in entries:
            if entry.group == REQUIRES_GROUP:
                self._requirements[entry.plugin].add(normalize_plugin_name(entry.name))
            elif entry.group == PART_OF_GROUP:
                self._parents.setdefault(entry.plugin, set()).add(normalize_plugin_name(entry.name))

    def find_parts(self, name: str) -> list[str]:
        """Return the plugins that declare themselves a part of `name`."""
        return sorted(plugin for plugin, parents in self._parents.items() if name in parents)

    def find_dependants(self, name: str) -> list[str]:
        """Return the plugins that require `name` or are a part of it, directly or transitively."""
        visited = {name}
        pending = [name]
        while pending:
            current = pending.pop()
            for plugin, required in self._requirements.items():
                if plugin not in visited and (current in required or current in self._parents.get(plugin, ())):
                    visited.add(plugin)
                    pending.append(plugin)
        return sorted((visited - {name}) & self._distributions.keys())

    def find_optional_requirements(self, name: str) -> set[str]:
        """Return the distributions that only an extra requires, of the plugin `name` or of a plugin that it uses."""
        declared = read_requirements(self._distributions[name])
        used = {*self._requirements[name], *map(normalize_plugin_name, declared.optional)} & self._distributions.keys()
        inherited = (read_requirements(self._distributions[plugin]).optional for plugin in used)
        return declared.optional.union(*inherited) - declared.mandatory
