"""The hook that opens a rig's `.beads` directory as a store."""

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_storage.discovery import find_beads_directory
from allbeads_storage.layout import detect_layout
lazy from allbeads.protocols.storage import Store
lazy from allbeads_storage.dolt.store import DoltStore
lazy from allbeads_storage.jsonl.store import JsonlStore


@hookimpl(trylast=True)
def ab_open_store(host: Host, rig: Rig) -> Store | None:
    """Return the store class that matches the layout, or None if the rig has no `.beads` directory."""
    directory = find_beads_directory(rig)
    if directory is None:
        return None
    layout = detect_layout(directory)
    if layout.startswith("dolt"):
        return DoltStore(host, rig, directory, layout)
    return JsonlStore(directory, layout, rig.name)
