"""Checks and prepares the Beads store that an adapter requires."""

import os
import shlex

from allbeads.host import Host
from allbeads.model import Rig
from allbeads.paths import list_ancestor_directories
from allbeads_agents.api import STATUS_MISCONFIGURED, CommandStoppedError
from allbeads_federation.api import Caller, list_memories, save_memory
from allbeads_relay.project.adapter import Adapter
from allbeads_relay.project.checkout import create_file, is_visible_rig

REDIRECT_FILE = ".beads/redirect"
MEMORY_KEY = "relay-project-rules"
_MEMORY = "The project's rules are in AGENTS.md. Its gates and protected paths are in .agents/agent-relay/adapter.json."
SEED_COMMAND = f'bd remember "{_MEMORY}" --key {MEMORY_KEY}'


def get_required_directory(host: Host, rig: Rig, adapter: Adapter) -> str:
    """Return `beads.requiredDir` as an absolute path."""
    return host.paths.expand(adapter.beads.required_dir, rig.path)


def find_store_directory(host: Host, rig: Rig) -> str | None:
    """Return the real path of the rig's store, or None if it has none."""
    store = host.plugins.open_store(host, rig)
    return os.path.realpath(store.folder) if store else None


def check_store(host: Host, rig: Rig, adapter: Adapter) -> None:
    """Raise CommandStoppedError unless the rig has a store, and both the adapter and `BEADS_DIR` refer to it."""
    required_directory = get_required_directory(host, rig, adapter)
    store_directory = find_store_directory(host, rig)
    beads_directory = os.path.join(rig.path, ".beads")
    if store_directory is None:
        needs_redirect = required_directory != beads_directory and os.path.isdir(required_directory)
        hint = "Run `ab relay setup`." if needs_redirect else build_init_hint(rig)
        raise CommandStoppedError(STATUS_MISCONFIGURED, f"{rig.path} has no Beads store.", hint)
    valid_paths = (store_directory, os.path.realpath(beads_directory))  # they differ if `.beads` is a redirect
    if os.path.realpath(required_directory) not in valid_paths:
        message = f"The adapter requires the store {required_directory}, but this project's is {store_directory}."
        hint = f"Correct `beads.requiredDir`, or name it in {beads_directory}/redirect."
        raise CommandStoppedError(STATUS_MISCONFIGURED, message, hint)
    inherited_directory = host.env.get("BEADS_DIR")
    if inherited_directory and os.path.realpath(os.path.join(host.cwd, inherited_directory)) not in valid_paths:
        message = f"BEADS_DIR names another store than {store_directory}."
        raise CommandStoppedError(STATUS_MISCONFIGURED, message, "Run `unset BEADS_DIR`.")


def create_redirect(host: Host, rig: Rig, adapter: Adapter) -> bool:
    """Write `.beads/redirect` if the project has no `.beads` and the required store exists. Return whether it did."""
    required_directory = os.path.realpath(get_required_directory(host, rig, adapter))
    if os.path.lexists(os.path.join(rig.path, ".beads")) or not os.path.isdir(required_directory):
        return False
    ancestors = list_ancestor_directories(required_directory)
    for context in host.settings.contexts.values():
        for other_rig in context.rigs:
            if other_rig.context != rig.context and os.path.realpath(other_rig.path) in ancestors:
                message = "`beads.requiredDir` lies in a rig of another context."
                hint = "Correct it, or add this project to that context."
                raise CommandStoppedError(STATUS_MISCONFIGURED, message, hint)
    return create_file(rig.path, REDIRECT_FILE, required_directory + "\n")


def has_memory(host: Host, rig: Rig, key: str) -> bool:
    """Return whether the rig's store has a memory named `key`."""
    return any(memory["key"] == key for memory in list_memories(host, rig=rig.full_name))


def seed_memory(host: Host, rig: Rig) -> str:
    """Add the default memory. Return seeded, present, or missing if the store cannot be used."""
    if find_store_directory(host, rig) is None or not is_visible_rig(host, rig):
        return "missing"
    if has_memory(host, rig, MEMORY_KEY):
        return "present"
    save_memory(host, _MEMORY, MEMORY_KEY, Caller(rig=rig.full_name))
    return "seeded"


def build_init_hint(rig: Rig) -> str:
    """Return the next step for a project that has no store."""
    return f"Run `bd init --quiet` there, or `ab rig add {shlex.quote(rig.path)} --init --context NAME`."


def describe_unregistered_rig(rig: Rig) -> str:
    """Return the message and the next step for a project that is not registered."""
    return f"This project is not a rig yet. Run `ab rig add {shlex.quote(rig.path)} --context NAME`."
