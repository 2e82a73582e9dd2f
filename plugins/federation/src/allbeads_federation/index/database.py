"""The files of the index: one SQLite database, and a snapshot file for each store.

The database uses a rollback journal, so a writer cannot commit while any reader is active. A snapshot file is deleted
only after the commit that replaced it, and therefore outlives every reader that knows its name.
"""

import os
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from allbeads.database import connect_database
from allbeads.errors import AbError
from allbeads_federation.index.schema import DEFERRED_INDEXES, TABLES

_BUSY_TIMEOUT = 120
_ROWS_PER_STATEMENT = 100
_DATABASE_NAME = "index.sqlite"
_SNAPSHOT_PREFIX = "copy-"
_WRITE_PRAGMAS = (
    "page_size = 16384",
    "synchronous = NORMAL",
    "secure_delete = OFF",
    "threads = 2",
    "cache_size = -8192",
)
_ENVIRONMENT_ERRORS = ("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")
_DELETED_FILE_ERRORS = ("SQLITE_READONLY_DBMOVED", "SQLITE_IOERR_DELETE_NOENT", "SQLITE_IOERR_FSTAT")

type SqlParameters = Sequence[object] | Mapping[str, object]


class DamagedIndexError(Exception):
    """The index is corrupt or was deleted. `ask` discards and rebuilds it."""


class IndexDatabase:
    """A connection to the index in `directory`, which is created if necessary."""

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self.path = os.path.join(directory, _DATABASE_NAME)
        self._connection = connect_database(self.path, busy_timeout=_BUSY_TIMEOUT)
        self._inode = self._get_inode()
        self._retired_files: list[str] = []
        self.execute = self._connection.execute

    def fetch_value(self, sql: str, parameters: SqlParameters = ()) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        row = self.execute(sql, parameters).fetchone()
        return row[0] if row else None

    def fetch_column(self, sql: str, parameters: SqlParameters = ()) -> list[Any]:
        """Return the first column of every row."""
        return [row[0] for row in self.execute(sql, parameters)]

    def insert_rows(self, table: str, columns: str, rows: Sequence[Sequence[object]]) -> None:
        """Insert many rows with each statement, which is twice as fast as `executemany`."""
        placeholders = f"({', '.join('?' * len(columns.split(',')))})"
        for start in range(0, len(rows), _ROWS_PER_STATEMENT):
            batch = rows[start : start + _ROWS_PER_STATEMENT]
            values: list[object] = []
            for row in batch:
                values += row
            self.execute(f"INSERT INTO {table} ({columns}) VALUES {', '.join([placeholders] * len(batch))}", values)

    def replace_range(
        self, table: str, columns: str, key_range: tuple[int, int], rows: Sequence[tuple[object, ...]]
    ) -> None:
        """Replace the rows whose first column is in `key_range` with `rows`, writing only the differences.

        The first two of `columns` must identify a row.
        """
        first, second, *_ = columns.split(",")
        old_rows = set(self.execute(f"SELECT {columns} FROM {table} WHERE {first} BETWEEN ? AND ?", key_range))
        if old_rows:
            obsolete_keys = [row[:2] for row in old_rows.difference(rows)]
            self._connection.executemany(f"DELETE FROM {table} WHERE {first} = ? AND {second} = ?", obsolete_keys)
            rows = [row for row in rows if row not in old_rows]
        self.insert_rows(table, columns, rows)

    @property
    def is_empty(self) -> bool:
        """Whether the tables have not been created yet."""
        return not self.fetch_value("PRAGMA schema_version")

    def begin_read(self) -> None:
        """Start a read transaction."""
        self.execute("BEGIN")

    def begin_write(self) -> None:
        """End any open transaction, start a write transaction, and create the tables if necessary."""
        self.commit()
        for pragma in _WRITE_PRAGMAS:
            self.execute(f"PRAGMA {pragma}")
        self.execute("BEGIN IMMEDIATE")
        if self.is_empty:
            for statement in TABLES:
                self.execute(statement)
        self._delete_orphaned_snapshots()

    def create_deferred_indexes(self) -> None:
        """Create the large SQL indexes, unless they exist."""
        for statement in DEFERRED_INDEXES:
            self.execute(statement)

    def commit(self) -> None:
        """Commit any open transaction, and delete the snapshot files that it replaced."""
        if self._connection.in_transaction:
            self.execute("COMMIT")
        self._delete_files(self._retired_files)
        self._retired_files = []

    def close(self) -> None:
        """Close the connection, which rolls back any open transaction."""
        self._connection.close()

    def generate_snapshot_name(self) -> str:
        """Return an unused name for a snapshot file."""
        return f"{_SNAPSHOT_PREFIX}{os.urandom(8).hex()}"

    def retire_snapshot(self, snapshot_name: str) -> None:
        """Schedule a snapshot file, and the search files derived from it, for deletion after the commit."""
        self._retired_files += [name for name in os.listdir(self.directory) if name.startswith(snapshot_name)]

    def discard(self) -> None:
        """Close and delete a damaged database, unless another process has already replaced it."""
        self.close()
        if self._inode is not None and self._get_inode() == self._inode:
            self._delete_files([f"{_DATABASE_NAME}-journal", _DATABASE_NAME])

    def translate_error(self, error: sqlite3.Error) -> Exception:
        """Return a DamagedIndexError if a rebuild can help, and otherwise an error for the user."""
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(_ENVIRONMENT_ERRORS) and name not in _DELETED_FILE_ERRORS and os.path.exists(self.path):
            hint = "Check its permissions and the free disk space, and that no other `ab` is suspended."
            return AbError(f"The index {self.path} can't be used: {error}.", hint)
        return DamagedIndexError(str(error))

    def _get_inode(self) -> int | None:
        try:
            return os.stat(self.path).st_ino
        except FileNotFoundError:
            return None

    def _delete_orphaned_snapshots(self) -> None:
        """Delete the files that a killed process or a deleted database left behind."""
        in_use = set(self.fetch_column("SELECT snapshot FROM rigs"))
        names = [name for name in os.listdir(self.directory) if name.startswith(_SNAPSHOT_PREFIX)]
        self._delete_files(name for name in names if name.partition(".")[0] not in in_use)

    def _delete_files(self, names: Iterable[str]) -> None:
        for name in names:
            with suppress(FileNotFoundError):
                os.unlink(os.path.join(self.directory, name))
