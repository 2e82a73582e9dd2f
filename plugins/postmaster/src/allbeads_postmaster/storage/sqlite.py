"""The default backend: one SQLite file for each context, synced to disk before a write is acknowledged."""

import os
import sqlite3
import time
from _thread import allocate_lock
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager

from allbeads.database import SqliteFormat, transaction
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.model import Context
from allbeads.protocols.mail import Changes, Entries, MailBackend

_FORMAT = SqliteFormat(
    1,
    "CREATE TABLE entries (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    damage_hint="Check its permissions and the free disk space. If it is damaged, move it away: a new one is made.",
)


class _SqliteEntries:
    """The `Entries` of one transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self.now = time.time()
        self._cursors: list[sqlite3.Cursor] = []

    def get(self, key: str) -> str | None:
        row = self.connection.execute("SELECT value FROM entries WHERE key = ?", [key]).fetchone()
        return row[0] if row else None

    def scan(
        self, after: str, before: str, *, backwards: bool = False, containing: Sequence[str] = ()
    ) -> Iterator[tuple[str, str]]:
        # A % or _ in a term only matches additional values, which the protocol allows.
        conditions = " AND ".join(["key > ?", "key < ?", *("value LIKE ?" for _ in containing)])
        sql = f"SELECT key, value FROM entries WHERE {conditions} ORDER BY key {'DESC' if backwards else 'ASC'}"
        cursor = self.connection.execute(sql, [after, before, *(f"%{term}%" for term in containing)])
        self._cursors.append(cursor)
        return cursor

    def close(self) -> None:
        """Close unfinished scans, which would keep their snapshot after the transaction."""
        for cursor in self._cursors:
            cursor.close()


class SqliteMailStore:
    """A thread-safe `MailStore` with a pool of connections."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._idle_readers: list[tuple[sqlite3.Connection, int]] = []
        """Each connection, with the inode of the file that it has open."""
        self._idle_writers: list[tuple[sqlite3.Connection, int]] = []
        self._write_lock = allocate_lock()

    def read[Result](self, work: Callable[[Entries], Result]) -> Result:
        """Run `work` on a snapshot."""
        with self._begin_transaction(write=False) as entries:
            return work(entries)

    def write[Result](self, work: Callable[[Entries], tuple[Result, Changes]]) -> Result:
        """Run `work` under the database's write lock, and commit its changes."""
        with self._write_lock, self._begin_transaction(write=True) as entries:
            result, changes = work(entries)
            deletions = [(key,) for key, value in changes.items() if value is None]
            entries.connection.executemany("DELETE FROM entries WHERE key = ?", deletions)
            updates = [(key, value) for key, value in changes.items() if value is not None]
            entries.connection.executemany("REPLACE INTO entries VALUES (?, ?)", updates)
        return result

    def close(self) -> None:
        """Close the connections. Writers go last, since only a writer can checkpoint and remove the WAL."""
        for pool in (self._idle_readers, self._idle_writers):
            while pool:
                connection, _inode = pool.pop()
                connection.close()

    @contextmanager
    def _begin_transaction(self, *, write: bool) -> Iterator[_SqliteEntries]:
        pool = self._idle_writers if write else self._idle_readers
        with _FORMAT.translate_errors(self.path):
            _FORMAT.create_if_missing(self.path)
            inode = os.stat(self.path).st_ino
            connection = _pop_connection(pool, inode) or _FORMAT.connect(self.path, read_only=not write)
            try:
                # The entries read the clock, so create them only after any wait for the write lock.
                with transaction(connection, write=write), closing(_SqliteEntries(connection)) as entries:
                    yield entries
            finally:
                pool.append((connection, inode))


def _pop_connection(pool: list[tuple[sqlite3.Connection, int]], inode: int) -> sqlite3.Connection | None:
    """Return an idle connection to the file with `inode`, closing any to a file that has been moved away.

    A server that kept using a moved file would grant locks that no other process sees.
    """
    while True:
        try:
            connection, connected_inode = pool.pop()
        except IndexError:  # not tested beforehand, since another thread may pop in between
            return None
        if connected_inode == inode:
            return connection
        connection.close()


@hookimpl
def ab_mail_backends(host: Host) -> list[MailBackend]:
    """Provide the `sqlite:` backend."""

    def open_store(context: Context) -> SqliteMailStore:
        return SqliteMailStore(os.path.join(host.paths.state, "mail", f"{context.name.lower()}.sqlite"))

    return [MailBackend("sqlite", open_store)]
