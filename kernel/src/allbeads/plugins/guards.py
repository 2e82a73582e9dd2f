"""Records the installed gates and overseers, so that one that disappears stops runs instead of being skipped."""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress

from allbeads.errors import PluginError
from allbeads.files import file_lock, private_folder
from allbeads.plugins.entries import Entry
from allbeads.plugins.switches import GUARDS
from allbeads.state import Document, JsonFormat
lazy from allbeads.host import Host

type _GuardKey = tuple[str, str, str]

_FORMAT = JsonFormat(1, damage_hint="Check that `ab plugins list` shows every gate and overseer, then delete the file.")
_STORED_FIELDS = ("group", "name", "distribution", "version")


def record_guards(host: Host) -> None:
    """Add the installed guards to the state file, unless the state directory is read-only."""
    installed = _index_guards(host.plugins.installed)
    if installed.keys() - _read_guards(host).keys():
        with suppress(OSError):
            _update_guards(host, add=installed.values())


def forget_guards(host: Host, guards: Collection[Entry]) -> None:
    """Remove `guards` from the state file."""
    _update_guards(host, remove=guards)


def find_missing_guards(host: Host) -> dict[Entry, PluginError]:
    """Return an error for each recorded guard that is neither installed nor waived in the config."""
    installed = _index_guards(host.plugins.installed)
    missing = [
        guard
        for key, guard in _read_guards(host).items()
        if key not in installed and guard.plugin not in host.plugins.switches.waived
    ]
    return {
        guard: _build_missing_error([other for other in missing if other.plugin == guard.plugin]) for guard in missing
    }


def describe_guards(entries: Iterable[Entry]) -> list[str]:
    """Return a phrase such as "the gate `scope`" for each guard among `entries`."""
    return [f"the {GUARDS[entry.group]} `{entry.name}`" for entry in entries if entry.group in GUARDS]


def _build_missing_error(guards: list[Entry]) -> PluginError:
    """All of `guards` belong to one plugin."""
    first = guards[0]
    return PluginError(
        f"Runs are stopped because these are no longer installed: {', '.join(describe_guards(guards))} "
        f"of {first.distribution} {first.version}.",
        f"Reinstall {first.distribution}, or continue without them: ab plugins waive {first.plugin}",
    )


def _index_guards(entries: Iterable[Entry]) -> dict[_GuardKey, Entry]:
    return {(entry.group, entry.name, entry.plugin): entry for entry in entries if entry.group in GUARDS}


def _get_state_path(host: Host) -> str:
    return os.path.join(host.paths.state, "plugin-guards.json")


def _read_guards(host: Host) -> dict[_GuardKey, Entry]:
    return _FORMAT.read(_get_state_path(host), _parse_guards) or {}


def _parse_guards(document: Document) -> dict[_GuardKey, Entry]:
    return _index_guards(
        Entry(target="", api="", **{field: str(guard[field]) for field in _STORED_FIELDS})
        for guard in document["guards"]
    )


def _update_guards(host: Host, add: Iterable[Entry] = (), remove: Collection[Entry] = ()) -> None:
    with file_lock(os.path.join(private_folder(host.paths.state), "plugin-guards.lock"), timeout=60):
        guards = [guard for guard in (_read_guards(host) | _index_guards(add)).values() if guard not in remove]
        rows = [{field: getattr(guard, field) for field in _STORED_FIELDS} for guard in guards]
        _FORMAT.write(_get_state_path(host), {"guards": rows})
