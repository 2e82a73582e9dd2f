"""Loads and validates a rig's adapter. It never falls back to an adapter that the user did not select."""

import os
import re
from typing import NamedTuple

from allbeads.errors import suggest_spelling
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_agents.api import (
    ADAPTER_FILE,
    RELAY_DIRECTORY,
    STATUS_MISCONFIGURED,
    CommandStoppedError,
    check_checkout,
    convert_document,
    read_json,
    require_project_path,
)
from allbeads_relay.project.adapter import Adapter, LocalConfig
from allbeads_relay.project.store import check_store

BUNDLED_ADAPTERS_DIRECTORY = os.path.join(os.path.dirname(__file__), "bundled")
_IGNORED_CONFIG_KEYS = ("adapter", "mainCheckoutRoot", "providers", "git", "github", "delivery", "cleanup")
"""The keys of `config.json` that only Agent Relay reads."""


class AdapterSelection(NamedTuple):
    """The values of `--adapter-file` and `--adapter`. The first takes precedence."""

    file: str | None = None
    name: str | None = None


class RelayProject(NamedTuple):
    """A rig with its adapter and local config."""

    rig: Rig
    adapter: Adapter
    local_config: LocalConfig
    adapter_source: str
    """explicit-file, bundled or project."""
    adapter_path: str


def load_project(host: Host, rig: Rig, adapter_selection: AdapterSelection) -> RelayProject:
    """Like `read_project`, but also check the adapter's store and the directory of the checkpoint cache."""
    project = read_project(host, rig, adapter_selection)
    check_store(host, rig, project.adapter)
    require_project_path(rig.path, f"{RELAY_DIRECTORY}/state")
    return project


def read_project(host: Host, rig: Rig, adapter_selection: AdapterSelection) -> RelayProject:
    """Read the selected adapter and the local config. Raise CommandStoppedError if either is invalid."""
    check_checkout(host, rig)
    if adapter_selection.file is not None:
        source = "explicit-file"
        path = host.paths.expand(adapter_selection.file, host.cwd)
        hint = "Check the path."
    elif adapter_selection.name is not None:
        names = list_bundled_adapters()
        source = "bundled"
        path = os.path.join(BUNDLED_ADAPTERS_DIRECTORY, f"{os.path.basename(adapter_selection.name)}.json")
        hint = suggest_spelling(adapter_selection.name, names) or f"The bundled adapters are: {', '.join(names)}."
    else:
        source = "project"
        path = require_project_path(rig.path, ADAPTER_FILE)
        hint = f"Run `ab relay init` in {rig.path}."
    if not os.path.lexists(path):
        raise CommandStoppedError(STATUS_MISCONFIGURED, f"There is no adapter at {path}.", hint)
    adapter = convert_document(path, read_json(path), Adapter)
    adapter.guidance.resources_root = os.path.normpath(adapter.guidance.resources_root)
    _validate_adapter(path, adapter)
    local_config = _read_local_config(require_project_path(rig.path, f"{RELAY_DIRECTORY}/config.json"))
    return RelayProject(rig, adapter, local_config, source, path)


def list_bundled_adapters() -> list[str]:
    """Return the names that `--adapter` accepts."""
    return sorted(name.removesuffix(".json") for name in os.listdir(BUNDLED_ADAPTERS_DIRECTORY))


def _read_local_config(path: str) -> LocalConfig:
    """An unknown key is an error only if it resembles a valid one."""
    document = read_json(path) if os.path.lexists(path) else {}
    valid_keys = LocalConfig.__struct_encode_fields__
    for key in document if isinstance(document, dict) else ():
        if key not in (*valid_keys, *_IGNORED_CONFIG_KEYS) and (hint := suggest_spelling(key, valid_keys)):
            raise CommandStoppedError(STATUS_MISCONFIGURED, f"{path} has the unknown key `{key}`.", hint)
    return convert_document(path, document, LocalConfig)


def _validate_adapter(path: str, adapter: Adapter) -> None:
    groups = adapter.gates.groups
    for name in adapter.gates.routing.list_group_names():
        if name not in groups:
            hint = suggest_spelling(name, groups) or "Define it, or remove it from `gates.routing`."
            raise CommandStoppedError(STATUS_MISCONFIGURED, f"{path} has no gate group `{name}`.", hint)
    for pattern in (*adapter.control_plane.protected_paths, *adapter.guidance.protected_law_files):
        if re.search("[\b\t\n\f\r]", pattern.strip(" ")):  # JSON reads `src\tests` with a tab, which protects nothing
            message = f"{path}: in {pattern!a}, a backslash starts an escape."
            raise CommandStoppedError(STATUS_MISCONFIGURED, message, "Write it with /.")
    resources_root = adapter.guidance.resources_root
    for directory in (resources_root, *(gate.cwd for gates in groups.values() for gate in gates)):
        if os.path.normpath(directory).split("/")[0] in ("", "..", ".git"):
            message = f"{path}: `{directory}` is not in the project."
            raise CommandStoppedError(STATUS_MISCONFIGURED, message, "Give a path relative to the project's root.")
    if resources_root == ".":
        message = f"{path}: `resourcesRoot` is the whole project."
        raise CommandStoppedError(STATUS_MISCONFIGURED, message, "Name a directory in it.")
