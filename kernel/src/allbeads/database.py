"""SQLite files that several processes share, with the format version in `PRAGMA user_version`."""

import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress

from allbeads.errors import AbError
from allbeads.files import file_lock, private_folder
lazy from allbeads.state import DamagedStateError, check_format_version

_DAMAGE_ERRORS = ("SQLITE_NOTADB", "SQLITE_CORRUPT")


def connect_database(path: str, *, busy_timeout: float) -> sqlite3.Connection:
    """Open a connection in autocommit mode that any one thread at a time may use. A new file is private to the user.

    This checks no version. Use it directly only for a cache; durable state has a `SqliteFormat`.
    """
    private_folder(os.path.dirname(path))
    # O_EXCL: closing a descriptor of an existing database would release this process's POSIX locks on it.
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    return sqlite3.connect(path, timeout=busy_timeout, isolation_level=None, check_same_thread=False)


@contextmanager
def transaction(connection: sqlite3.Connection, *, write: bool = True) -> Iterator[None]:
    """Commit when the block succeeds, and roll back otherwise. With `write`, take the write lock first."""
    with connection:  # entered first, so that an interrupt just after BEGIN also rolls back
        connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        yield


class SqliteFormat:
    """A durable SQLite format in WAL mode.

    Args:
        version: The version that this build writes, and the newest that it reads.
        schema: The SQL script that creates the tables of `version`.
        damage_hint: What the user should do about a file that cannot be used.
        migrations: For each older version, the statements that convert a database to the next version.
        durable: Whether a commit survives a power failure. It always survives a crash of the process.
        initialize_unversioned: Whether to apply `schema` to an existing file that has no version, such as an empty
            one. By default such a file counts as damaged, since it may have been truncated.
        busy_timeout: Seconds to wait for another process's lock.
    """

    def __init__(
        self,
        version: int,
        schema: str,
        *,
        damage_hint: str,
        migrations: Mapping[int, Sequence[str]] = frozendict(),
        durable: bool = True,
        initialize_unversioned: bool = False,
        busy_timeout: float = 60,
    ) -> None:
        self.version = version
        self._schema = schema
        self._damage_hint = damage_hint
        self._migrations = [migrations[older] for older in range(1, version)]
        self._pragmas = ("synchronous = FULL", "fullfsync = ON") if durable else ("synchronous = NORMAL",)
        self._initialize_unversioned = initialize_unversioned
        self._busy_timeout = busy_timeout

    def connect(self, path: str, *, read_only: bool = False) -> sqlite3.Connection:
        """Open a connection as `connect_database` does, after creating or migrating the file if necessary.

        Raises:
            NewerFormatError: A later release wrote the file.
            DamagedStateError: The file is not a database of this format.
        """
        self.create_if_missing(path)
        with self.translate_errors(path):
            connection = connect_database(path, busy_timeout=self._busy_timeout)
            try:
                if self._initialize_unversioned and not _get_user_version(connection):
                    with self._lock_creation(path):
                        if not _get_user_version(connection):
                            self._apply_schema(connection)
                if self._check_version(path, connection) < self.version:
                    self._migrate(path, connection)
                for pragma in ("query_only = ON",) if read_only else self._pragmas:
                    connection.execute(f"PRAGMA {pragma}")
            except BaseException:
                connection.close()
                raise
        return connection

    def create_if_missing(self, path: str) -> None:
        """Build the database under a temporary name and rename it, so that no process opens a partial one."""
        if os.path.exists(path):
            return
        with self._lock_creation(path), self.translate_errors(path):
            if os.path.exists(path):
                return
            temporary_path = f"{path}.new"
            for suffix in ("", "-journal", "-wal", "-shm"):
                with suppress(FileNotFoundError):
                    os.unlink(temporary_path + suffix)
            with closing(connect_database(temporary_path, busy_timeout=self._busy_timeout)) as connection:
                self._apply_schema(connection)
            for suffix in ("-wal", "-shm"):
                with suppress(FileNotFoundError):  # these belong to a database that the user moved away
                    os.rename(path + suffix, f"{path}{suffix}.old")
            os.rename(temporary_path, path)

    @contextmanager
    def translate_errors(self, path: str) -> Iterator[None]:
        """Convert a `sqlite3.Error` in the block to an error that names the file and the next step."""
        try:
            yield
        except sqlite3.Error as error:
            is_damaged = getattr(error, "sqlite_errorname", "").startswith(_DAMAGE_ERRORS)
            error_type = DamagedStateError if is_damaged else AbError
            raise error_type(f"{path} can't be used: {error}.", self._damage_hint) from error

    @contextmanager
    def _lock_creation(self, path: str) -> Iterator[None]:
        private_folder(os.path.dirname(path))
        # Not a lock on the directory, which the caller may already hold.
        with file_lock(f"{path}.lock", self._busy_timeout):
            yield

    def _apply_schema(self, connection: sqlite3.Connection) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.executescript(f"BEGIN IMMEDIATE; {self._schema}; PRAGMA user_version = {self.version}; COMMIT")

    def _check_version(self, path: str, connection: sqlite3.Connection) -> int:
        return check_format_version(path, _get_user_version(connection), self.version, damage_hint=self._damage_hint)

    def _migrate(self, path: str, connection: sqlite3.Connection) -> None:
        with transaction(connection):
            version = self._check_version(path, connection)  # another process may have migrated it meanwhile
            for statements in self._migrations[version - 1 :]:
                for statement in statements:
                    connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {self.version}")


def _get_user_version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])
