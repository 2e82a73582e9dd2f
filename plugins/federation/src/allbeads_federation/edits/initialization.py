"""Creation of an empty JSONL store in a repository that has no store."""

import os
import re
lazy import shutil

from allbeads.errors import UsageError
from allbeads.host import Host
from allbeads.model import Rig
from allbeads.protocols.writing import Author
from allbeads_federation.registry.names import get_default_rig_name
from allbeads_federation.registry.registration import add_rig, resolve_repository_root
from allbeads_federation.stores import open_store


def initialize_rig(host: Host, path: str, context: str | None, name: str | None, prefix: str | None) -> Rig:
    """Register a repository, after creating its store if it has none. If registration fails, remove that store."""
    directory = resolve_repository_root(host, path)
    is_new = initialize_store(host, Rig(context or "", name or get_default_rig_name(directory), directory), prefix)
    try:
        return add_rig(host, path, context, name)
    except BaseException:
        if is_new:
            shutil.rmtree(os.path.join(directory, ".beads"))
        raise


def initialize_store(host: Host, rig: Rig, prefix: str | None) -> bool:
    """Create the rig's store, and return False if it already has one. The id prefix defaults to the rig's name."""
    if host.plugins.open_store(host, rig):
        return False
    prefix = (prefix or re.sub(r"[^a-z0-9]+", "-", rig.name.lower())[:32]).strip("-")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}", prefix):
        raise UsageError(f"`{prefix}` can't start an id.", "Give --prefix up to 32 letters, digits, `_` and `-`.")
    os.mkdir(os.path.join(rig.path, ".beads"))
    with open_store(host, rig).writing(Author("")) as writer:
        writer.start(prefix)
    return True
