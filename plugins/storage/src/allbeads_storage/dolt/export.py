"""The cached export of a Dolt store, which is renewed only when the database's fingerprint changes."""

import json
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from allbeads.errors import AbError, StoreError, TimedOutError
from allbeads.files import read_file, replace_file
from allbeads_storage.beads_directory import BeadsDirectory
from allbeads_storage.dolt.bd import BdClient, BdSession
from allbeads_storage.dolt.fingerprints import DoltServer, compute_embedded_fingerprint
lazy from allbeads.protocols.storage import Staleness

_MAX_VERIFIED_AGE = 600
"""Seconds for which an export is used while the fingerprint is unchanged."""
_RETRY_INTERVAL = 60
"""Seconds for which an export is used, marked stale, if there is no fingerprint or bd has timed out."""
_EXPIRED_TIMESTAMP = 1.0
"""A start time that is too old for any check, yet shows that an export exists."""
_TRANSFER_TIMEOUT_FACTOR = 10


class _ExportReceipt(NamedTuple):
    """The state of the last export, and the time of the last timeout. It is cached as a JSON array."""

    fingerprint: str | None = None
    started_at: float = 0
    size: int = -1
    timed_out_at: float = 0

    @property
    def has_recent_timeout(self) -> bool:
        return 0 <= time.time() - self.timed_out_at < _RETRY_INTERVAL


class DoltExport:
    """The `Export` of a Dolt store. A failure to export is reported by `staleness`, and not raised."""

    def __init__(self, client: BdClient, directory: BeadsDirectory, layout: str) -> None:
        self._client = client
        self._directory = directory
        self._layout = layout
        self._cache_path = os.path.join(client.cache_directory, "export.jsonl")
        self._receipt_path = os.path.join(client.cache_directory, "receipt.json")
        self._requested_at = time.time()
        self._stale_reason: AbError | None = None

    def is_current(self) -> bool:
        """Return False if `update` has work to do. A remote server is too slow to query here."""
        try:
            self._require_database()
            self._client.require_trust()
            if self._layout != "dolt-embedded" and not DoltServer(self._directory, self._client.env).is_local:
                return False
            return self._can_reuse_export(self._compute_fingerprint())
        except AbError as error:
            self._stale_reason = error
            return True

    def update(self, checkpoint: Callable[[], None]) -> None:
        """Run `bd export`, unless another process did so while this one waited for the lock."""
        try:
            with self._client.open_session(checkpoint) as session:
                started_at = time.time()
                # Taken before the export, so that the next check detects a concurrent write.
                fingerprint = self._compute_fingerprint()
                if not self._can_reuse_export(fingerprint):
                    self._write_export(session, fingerprint, started_at)
        except AbError as error:
            self._stale_reason = error

    def exchange(self, push: bool) -> None:
        """Pull from the database's remote, and with `push` also push. Bootstrap a clone that has no database."""
        with self._client.open_session(lock_timeout_factor=_TRANSFER_TIMEOUT_FACTOR) as session:
            session.reset_deadline(_TRANSFER_TIMEOUT_FACTOR * self._client.timeout)
            self.invalidate()
            if self._layout == "dolt-clone":
                session.run_command("bootstrap")
                return
            with suppress(StoreError):  # it fails if there is nothing to commit; any other cause also fails the pull
                session.run_command("dolt", "commit")
            session.run_command("dolt", "pull")
            if push:
                session.run_command("dolt", "push")

    def staleness(self) -> Staleness | None:
        """Return why the export may be out of date. Raise StoreError if there is no export at all."""
        error = self._stale_reason
        if error is None:
            return None
        if not os.path.isfile(path := self.get_path()):
            raise StoreError(f"{error.message} There is no export to read instead.", error.hint)
        as_of = os.path.getmtime(path) if self.is_cached else None
        return Staleness(f"{error.message} {error.hint}".strip(), as_of)

    def get_path(self) -> str:
        """Return the cached export, however old, or else the repository's, which may come from an older branch."""
        return self._cache_path if self.is_cached else self._directory.jsonl_path

    @property
    def is_cached(self) -> bool:
        """Whether the cache has a complete export."""
        return bool(self._read_receipt().started_at)

    def require_bd_available(self) -> None:
        """Raise if a call of bd is known to fail: there is no database, or bd has just timed out."""
        self._require_database()
        if self._read_receipt().has_recent_timeout:
            raise self._build_timeout_error()

    def invalidate(self) -> None:
        """Mark the export as outdated. Call this in a write session, since not every store has a fingerprint."""
        if (receipt := self._read_receipt()).started_at:
            self._write_receipt(_ExportReceipt(started_at=_EXPIRED_TIMESTAMP, size=receipt.size))

    def _require_database(self) -> None:
        if self._layout == "dolt-clone":  # bd would create an empty one
            raise StoreError("This clone has no Dolt database yet.", "Run `bd bootstrap` in it.")

    def _compute_fingerprint(self) -> str | None:
        if self._layout == "dolt-embedded":
            return compute_embedded_fingerprint(self._directory.join_path("embeddeddolt"))
        fingerprint = DoltServer(self._directory, self._client.env).fetch_fingerprint()
        if fingerprint is None and self._layout == "dolt-early":
            data_directory = str(self._directory.metadata.get("dolt_data_dir") or "dolt")
            return compute_embedded_fingerprint(self._directory.join_path(data_directory))
        return fingerprint

    def _can_reuse_export(self, fingerprint: str | None) -> bool:
        """Return whether to skip the export. If it is skipped without being verified, record it as stale."""
        receipt = self._read_receipt()
        now = time.time()
        age = now - receipt.started_at
        if self._requested_at <= receipt.started_at <= now:
            return True
        if fingerprint is not None and fingerprint == receipt.fingerprint and 0 <= age < _MAX_VERIFIED_AGE:
            return True
        if receipt.has_recent_timeout:
            self._stale_reason = self._build_timeout_error()
            return True
        if fingerprint is None and 0 <= age < _RETRY_INTERVAL:
            message = "The database can't be checked for changes, so it is exported once a minute."
            self._stale_reason = StoreError(message)
            return True
        return False

    def _write_export(self, session: BdSession, fingerprint: str | None, started_at: float) -> None:
        try:
            data = _run_export(session)
        except TimedOutError:
            self._write_receipt(self._read_receipt()._replace(timed_out_at=time.time()))
            raise self._build_timeout_error() from None
        if data.strip() and not re.search(rb"^\{", data, re.MULTILINE):
            message = f"bd printed no export in {self._directory.path}: {data[:200]!r}"
            raise StoreError(message, "Run `bd doctor` there.")
        replace_file(self._cache_path, data, durable=False)
        self._write_receipt(_ExportReceipt(fingerprint, started_at, len(data)))

    def _build_timeout_error(self) -> AbError:
        return TimedOutError(
            f"bd did not answer within {self._client.timeout:g} s.",
            "It is tried again in a minute. If it only needs longer, raise `storage.bd_timeout`.",
        )

    def _read_receipt(self) -> _ExportReceipt:
        try:
            receipt = _ExportReceipt(*json.loads(read_file(self._receipt_path)))
        except OSError, ValueError, TypeError:
            return _ExportReceipt()
        is_complete = os.path.isfile(self._cache_path) and os.path.getsize(self._cache_path) == receipt.size
        return receipt if is_complete else _ExportReceipt(timed_out_at=receipt.timed_out_at)

    def _write_receipt(self, receipt: _ExportReceipt) -> None:
        replace_file(self._receipt_path, json.dumps(receipt).encode(), durable=False)


def _run_export(session: BdSession) -> bytes:
    try:
        # Without --all, bd omits gates, and the beads that they block would look ready.
        return session.run_command("--readonly", "export", "--all")
    except StoreError as error:
        if "unknown flag" not in error.message:
            raise
        return session.run_command("--readonly", "export")
