import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from allbeads.database import SqliteFormat, transaction
from allbeads.errors import AbError
from allbeads.files import file_lock
from allbeads.state import DamagedStateError, JsonFormat, NewerFormatError

JSON_FORMAT = JsonFormat(1, damage_hint="Delete it.")
SCHEMA = "CREATE TABLE IF NOT EXISTS items (name TEXT);"
SQLITE_FORMAT = SqliteFormat(1, SCHEMA, damage_hint="Move it away.")


def get_name(document):
    return document["name"]


def run_query(database_format, path, sql):
    with closing(database_format.connect(str(path))) as connection:
        return connection.execute(sql).fetchall()


def test_json_round_trip(tmp_path):
    path = tmp_path / "state" / "file.json"
    assert JSON_FORMAT.read(str(path), get_name) is None
    JSON_FORMAT.write(str(path), {"name": "é", "version": 9})
    assert path.read_bytes() == b'{"version": 1, "name": "\\u00e9"}'
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert JSON_FORMAT.read(str(path), get_name) == "é"
    assert JsonFormat(1, indent=1).encode({"edges": []}) == '{\n "version": 1,\n "edges": []\n}'


def test_json_saved_by_an_editor(tmp_path):
    (tmp_path / "file").write_bytes(b'\xef\xbb\xbf{"version": 1,\r\n"name": "a"}\r\n\r\n')
    assert JSON_FORMAT.read(str(tmp_path / "file"), get_name) == "a"


@pytest.mark.parametrize("ignore_damage", [False, True])
def test_newer_json_is_refused(tmp_path, ignore_damage):
    path = tmp_path / "file"
    path.write_text('{"version": 2}')
    with pytest.raises(NewerFormatError) as raised:
        JSON_FORMAT.read(str(path), get_name, ignore_damage=ignore_damage)
    assert raised.value.message == f"{path} has format version 2; this build reads up to 1."
    assert raised.value.hint == "Upgrade AllBeads."


@pytest.mark.parametrize(
    "data",
    [
        *(b"", b"{", b"[]", b"\xff", b'{"name": "a"}', b'{"version": 1}'),
        *(b'{"version": %b, "name": "a"}' % version for version in (b"0", b"true", b'"1"', b"null")),
        pytest.param(b"[" * 200_000, id="deeply nested"),
    ],
)
def test_damaged_json_differs_from_missing(tmp_path, data):
    path = tmp_path / "file"
    path.write_bytes(data)
    with pytest.raises(DamagedStateError, match=f"{path} is damaged") as raised:
        JSON_FORMAT.read(str(path), get_name)
    assert raised.value.hint == "Delete it."
    assert JSON_FORMAT.read(str(path), get_name, ignore_damage=True) is None


@pytest.mark.parametrize(("version", "expected"), [(1, "ab"), (2, "b"), (3, "")])
def test_json_migrations_run_in_order(version, expected):
    migrations = {1: lambda old: {"name": old["name"] + "a"}, 2: lambda old: {"name": old["name"] + "b"}}
    document = JsonFormat(3, migrations=migrations).decode("line", json.dumps({"version": version, "name": ""}), dict)
    assert document == {"version": 3, "name": expected}


def test_database_is_created_once_by_concurrent_callers(tmp_path):
    path = tmp_path / "state" / "file.sqlite"
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: run_query(SQLITE_FORMAT, path, "INSERT INTO items VALUES ('a')"), range(8)))
    assert run_query(SQLITE_FORMAT, path, "SELECT count(*) FROM items") == [(8,)]
    assert run_query(SQLITE_FORMAT, path, "SELECT * FROM pragma_journal_mode, pragma_user_version") == [("wal", 1)]
    assert path.stat().st_mode & 0o777 == 0o600


def test_database_is_created_while_the_caller_locks_its_directory(tmp_path):
    with file_lock(str(tmp_path), 1):
        assert run_query(SqliteFormat(1, SCHEMA, damage_hint="", busy_timeout=1), tmp_path / "file", "SELECT 1") == [
            (1,)
        ]


def test_database_migration_is_atomic_and_older_builds_refuse_the_result(tmp_path):
    path = tmp_path / "file"
    run_query(SQLITE_FORMAT, path, "INSERT INTO items VALUES ('a')")
    add_column = "ALTER TABLE items ADD size DEFAULT 5"
    with pytest.raises(AbError, match="syntax error"):
        SqliteFormat(2, "", damage_hint="", migrations={1: [add_column, "INVALID"]}).connect(str(path))
    assert run_query(SQLITE_FORMAT, path, "SELECT * FROM items") == [("a",)]
    newer_format = SqliteFormat(2, "", damage_hint="", migrations={1: [add_column]})
    assert run_query(newer_format, path, "SELECT * FROM items") == [("a", 5)]
    with pytest.raises(NewerFormatError, match=f"{path} has format version 2; this build reads up to 1"):
        SQLITE_FORMAT.connect(str(path))


@pytest.mark.parametrize("data", [b"", b"not a database" * 100])
def test_damaged_database_is_reported_and_kept(tmp_path, data):
    path = tmp_path / "file"
    path.write_bytes(data)
    with pytest.raises(DamagedStateError, match=str(path)) as raised:
        SQLITE_FORMAT.connect(str(path))
    assert (raised.value.hint, path.read_bytes()) == ("Move it away.", data)


def test_unversioned_database_is_initialized_on_request(tmp_path):
    (tmp_path / "file").touch()
    database_format = SqliteFormat(1, SCHEMA, damage_hint="", initialize_unversioned=True)
    assert run_query(database_format, tmp_path / "file", "SELECT * FROM items") == []


def test_new_database_ignores_the_log_of_a_moved_one(tmp_path):
    path = tmp_path / "file"
    with closing(SQLITE_FORMAT.connect(str(path))) as connection:
        connection.execute("INSERT INTO items VALUES ('old')")
        path.rename(tmp_path / "moved")
        assert run_query(SQLITE_FORMAT, path, "SELECT * FROM items") == []
        assert (tmp_path / "file-wal.old").stat().st_size


def test_transaction_and_read_only_connection(tmp_path):
    path = str(tmp_path / "file")
    with closing(SQLITE_FORMAT.connect(path)) as writer, closing(SQLITE_FORMAT.connect(path, read_only=True)) as reader:
        with transaction(writer):
            writer.execute("INSERT INTO items VALUES ('committed')")
        with pytest.raises(sqlite3.OperationalError, match="syntax error"), transaction(writer):
            writer.execute("INSERT INTO items VALUES ('rolled back')").execute("INVALID")
        assert writer.execute("SELECT * FROM items").fetchall() == [("committed",)]
        assert reader.execute("SELECT * FROM items").fetchall() == [("committed",)]
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            reader.execute("DELETE FROM items")


def test_interrupt_after_begin_rolls_back():
    class InterruptedConnection(sqlite3.Connection):
        def execute(self, statement):
            super().execute(statement)
            raise KeyboardInterrupt

    with closing(sqlite3.connect(":memory:", isolation_level=None, factory=InterruptedConnection)) as connection:
        with pytest.raises(KeyboardInterrupt), transaction(connection):
            pass
        assert not connection.in_transaction
