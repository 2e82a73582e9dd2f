"""`ab relay setup` and `ab relay sync-adapters`: create the uncommitted files that a project's adapter implies."""

import os

from allbeads.host import Host
from allbeads_agents.api import INSTRUCTION_FILES, RELAY_DIRECTORY, CommandStoppedError, is_inside, require_project_path
from allbeads_federation.api import Caller
from allbeads_relay.project import store
from allbeads_relay.project.checkout import create_file, exclude_paths, resolve_project_rig
from allbeads_relay.project.instructions import read_template
from allbeads_relay.project.loader import AdapterSelection, list_bundled_adapters, read_project
from allbeads_relay.project.results import SetupResult, SyncResult, build_project_result
from allbeads_relay.project.role_bundles import sync_role_bundles


def set_up_project(host: Host, caller: Caller, adapter_selection: AdapterSelection) -> SetupResult:
    """Create the missing instruction files, resources directory and role bundles, and make git ignore them."""
    project = read_project(host, resolve_project_rig(host, caller), adapter_selection)
    rig = project.rig
    adapter = project.adapter
    resources = adapter.guidance.resources_root
    state_directory = require_project_path(rig.path, f"{RELAY_DIRECTORY}/state")
    resources_directory = require_project_path(rig.path, resources)
    written_paths = [store.REDIRECT_FILE] if store.create_redirect(host, rig, adapter) else []
    local_paths = [f"{RELAY_DIRECTORY}/", f"{resources}/", *INSTRUCTION_FILES, *written_paths]
    store_directory = store.get_required_directory(host, rig, adapter)
    if not adapter.beads.tracked and is_inside(rig.path, store_directory):
        local_paths.append(f"{os.path.relpath(store_directory, rig.path)}/")
    excluded_patterns = exclude_paths(rig.path, local_paths)
    os.makedirs(state_directory, exist_ok=True)
    template_names = {f"{resources}/README.md": "resources"} | {name: name for name in INSTRUCTION_FILES}
    for path, template_name in template_names.items():
        if create_file(rig.path, path, read_template(template_name)):
            written_paths.append(path)
    notes = []
    if not excluded_patterns:
        notes.append("Git's exclude file cannot be written, so git does not yet ignore these files.")
    try:
        store.check_store(host, rig, adapter)
        if adapter.beads.memory_key == store.MEMORY_KEY:  # `init` could not add it if the store was created later
            store.seed_memory(host, rig)
    except CommandStoppedError as error:
        notes.append(f"{error.message} {error.hint}")
    if project.adapter_source != "project":
        notes.append(f"This adapter is not remembered. Name it with each command, or copy it into {RELAY_DIRECTORY}.")
    return {
        **build_project_result(rig, project.adapter_source, project.adapter_path),
        "roleBundles": sync_role_bundles(rig.path, adapter.providers.provider_order),
        "resourcesRoot": resources_directory,
        "written": written_paths,
        "excluded": excluded_patterns,
        "notes": notes,
    }


def sync_adapters(host: Host, caller: Caller, adapter_selection: AdapterSelection) -> SyncResult:
    """Validate the adapter, and update the role bundles."""
    project = read_project(host, resolve_project_rig(host, caller), adapter_selection)
    return {
        **build_project_result(project.rig, project.adapter_source, project.adapter_path),
        "roleBundles": sync_role_bundles(project.rig.path, project.adapter.providers.provider_order),
        "bundledAdapters": list_bundled_adapters(),
    }
