"""Direct access to a rig's store, bypassing the index."""

import os

from allbeads.errors import StoreError
from allbeads.host import Host
from allbeads.model import Rig
lazy from allbeads.protocols.storage import Store


def open_store(host: Host, rig: Rig) -> Store:
    """Open the rig's store, or raise StoreError if its directory or its store is missing."""
    if not os.path.isdir(rig.path):
        raise StoreError(f"{rig.path} is missing.", f"Restore it, or run `ab rig remove {rig.full_name}`.")
    store = host.plugins.open_store(host, rig)
    if store is None:
        hint = "Check out a branch that has one, or start one with `ab rig add --init`."
        raise StoreError(f"{rig.path} has no Beads store.", hint)
    return store
