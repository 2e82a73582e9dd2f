"""The swarm's state directory, and the base class of the SQLite databases in it."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from allbeads.database import SqliteFormat, transaction
from allbeads.files import private_folder
from allbeads.host import Host


def ensure_swarm_directory(host: Host, *names: str) -> str:
    """Create the swarm's state directory, or the subdirectory `names`, and return its path."""
    return private_folder(os.path.join(host.paths.state, "swarm", *names))


class SwarmDatabase:
    """A connection to a database that several processes share. SQLite errors are raised as `AbError`."""

    def __init__(self, host: Host, file_name: str, file_format: SqliteFormat) -> None:
        self._path = os.path.join(ensure_swarm_directory(host), file_name)
        self._format = file_format
        self._connection: sqlite3.Connection = file_format.connect(self._path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        """Run the block atomically, holding the write lock."""
        with self._format.translate_errors(self._path), transaction(self._connection):
            yield

    def execute_sql(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        """Execute one statement and return all its rows."""
        with self._format.translate_errors(self._path):
            return self._connection.execute(sql, parameters).fetchall()

    def query_value(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        rows = self.execute_sql(sql, parameters)
        return rows[0][0] if rows else None
