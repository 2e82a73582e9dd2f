"""Whether several machines share a context, and this machine's name among them."""

import os

from allbeads.files import file_lock, private_folder
from allbeads.host import Host
from allbeads.state import JsonFormat
lazy from allbeads_postmaster.storage.pool import MailStorePool

_FORMAT = JsonFormat(1, damage_hint="Delete it, and run `ab swarm release` for the beads that this machine had.")
_LOCK_TIMEOUT = 30


def is_context_shared(host: Host, context: str) -> bool:
    """Return whether the context's mail is on a server. Hot commands call this, so local mail imports nothing."""
    configured = host.settings.contexts.get(context)
    if configured is None or configured.settings["mail"]["url"] == "sqlite:":
        return False
    return MailStorePool(host).is_shared(context)


def get_machine_name(host: Host) -> str:
    """Return this machine's name, creating it on first use. It has a random suffix, as host names are not unique."""
    path = os.path.join(host.paths.state, "machine.json")
    if name := _read_name(path):
        return name
    with file_lock(os.path.join(private_folder(host.paths.state), "machine.lock"), _LOCK_TIMEOUT):
        if not (name := _read_name(path)):
            name = f"{os.uname().nodename.partition('.')[0][:20]}-{os.urandom(3).hex()}"
            _FORMAT.write(path, {"name": name})
    return name


def _read_name(path: str) -> str | None:
    return _FORMAT.read(path, lambda document: str(document["name"]))
