"""The exchange of a Dolt store, which has its own remote that only bd can access."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import file_digest

from allbeads.errors import AbError
from allbeads.files import get_stat_signature
from allbeads.host import Host
from allbeads.protocols.storage import Export, Store
from allbeads_boss.git.remote_state import RemoteSyncState
from allbeads_boss.git.sync_targets import SyncTarget

DOLT_REF = "refs/dolt/data"


class DoltRemote:
    """Detects unpublished changes in a Dolt store through its export, and pulls and pushes through bd."""

    def __init__(self, store: Store, export: Export, target: SyncTarget, state: RemoteSyncState) -> None:
        self._store = store
        self._export = export
        self._target = target
        self._state = state

    def may_have_changes(self) -> bool:
        """Return whether the store may have unpublished changes, without running bd."""
        if not self._export.is_current():
            return True
        return get_stat_signature(self._store.watched()) != self._state.values.get("export")

    def has_changes(self, check_cancelled: Callable[[], None]) -> bool:
        """Return whether the store has unpublished changes. An export is also rewritten without any, so hash it."""
        if not self.may_have_changes():
            return False
        if not self._export.is_current():
            self._export.update(check_cancelled)
        signature = get_stat_signature(self._store.watched())
        if self._hash_export() != self._state.values.get("contents"):
            return True
        self._state.save_values(export=signature)
        return False

    def exchange_changes(self, remote_head: str | None, *, push: bool) -> bool:
        """Pull and optionally push, and return whether `remote_head`, the remote's `DOLT_REF`, had moved."""
        has_remote_moved = remote_head != self._state.values.get("database", "")
        if has_remote_moved or push or (remote_head is None and not self._target.is_managed):
            export_hash = self._hash_export()  # before the push, so that a concurrent write is sent next time
            self._export.exchange(push)
            if push:
                self._state.save_values(database=remote_head, contents=export_hash)
            else:
                self._state.save_values(database=remote_head)
        return has_remote_moved

    def _hash_export(self) -> str:
        with suppress(FileNotFoundError), open(self._store.watched()[0], "rb") as file:
            return file_digest(file, "sha256").hexdigest()
        return ""


def open_dolt_remote(host: Host, target: SyncTarget, state: RemoteSyncState) -> DoltRemote | None:
    """Return None unless `target` has a Dolt store and is trusted to run bd."""
    if target.rig.trust == "untrusted":
        return None
    with suppress(AbError, OSError):  # the code that reads the store reports these
        store = host.plugins.open_store(host, target.rig)
        if store and store.export:
            return DoltRemote(store, store.export, target, state)
    return None
