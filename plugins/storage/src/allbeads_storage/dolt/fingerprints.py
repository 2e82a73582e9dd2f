"""Fingerprints of Dolt databases: cheap values that change whenever the data does."""

import os
from collections.abc import Mapping
lazy import configparser

lazy import pymysql

from allbeads.files import get_stat_signature, read_file, read_text
from allbeads_storage.beads_directory import BeadsDirectory
from allbeads_storage.dolt.bd import LOOPBACK_HOSTS

_TABLES = ("issues", "dependencies", "labels", "comments", "config")
_WISP_TABLES = ("wisps", "wisp_dependencies", "wisp_labels", "wisp_comments")
_UNKNOWN_FUNCTION_ERRORS = (1105, 1305, 1370)  # Dolt's code, and MySQL's with and without privileges
_JOURNAL_FILE = "v" * 32


def compute_embedded_fingerprint(data_directory: str) -> str | None:
    """Combine each database's manifest, which has the root hash, and the size of its journal, which grows first.

    Modification times are unusable, since a read also touches the manifest. Return None if there is no database.
    """
    if not os.path.isdir(data_directory):
        return None
    parts = []
    for name in sorted(os.listdir(data_directory)):
        noms_directory = os.path.join(data_directory, name, ".dolt", "noms")
        if os.path.isfile(manifest_path := os.path.join(noms_directory, "manifest")):
            _, journal_size, _ = get_stat_signature([os.path.join(noms_directory, _JOURNAL_FILE)])
            parts.append(f"{name}:{read_file(manifest_path).hex()}:{journal_size}")
    return " ".join(parts) or None


class DoltServer:
    """The server that bd would connect to, with settings resolved in bd's order of precedence."""

    def __init__(self, directory: BeadsDirectory, env: Mapping[str, str]) -> None:
        self._directory = directory
        self._env = env
        self.host = self._get_option("HOST", "server_host") or directory.get_setting("dolt.host") or LOOPBACK_HOSTS[0]

    @property
    def is_local(self) -> bool:
        """Whether the server is on this machine."""
        return self.host in LOOPBACK_HOSTS

    @property
    def is_configured(self) -> bool:
        """Whether any setting gives the server's address or data directory."""
        has_address = not self.is_local or self._get_port() or self._get_option("SOCKET", "server_socket")
        return bool(has_address or self._is_shared() or "dolt_data_dir" in self._directory.metadata)

    def fetch_fingerprint(self) -> str | None:
        """Return None if the server cannot be queried. bd may still be able to start or reach it."""
        port = self._get_port()
        socket_path = self._get_option("SOCKET", "server_socket")
        if not (port or socket_path):
            return None
        timeout = 1 if self.is_local else 5
        verify_tls = self._get_option("TLS", "server_tls").lower() in ("1", "true") or None
        try:
            with (
                pymysql.connect(
                    host=self.host,
                    port=port,
                    unix_socket=socket_path or None,
                    user=self._get_option("USER", "server_user") or "root",
                    password=self._get_password(port).encode(),
                    database=self._get_option("DATABASE", "database") or "beads",
                    ssl_verify_cert=verify_tls,
                    ssl_verify_identity=verify_tls,
                    ssl_disabled=not verify_tls,
                    connect_timeout=timeout,
                    read_timeout=timeout,
                    write_timeout=timeout,
                    autocommit=None,
                ) as connection,
                connection.cursor() as cursor,
            ):
                try:
                    # This hashes the working set, including uncommitted writes and unversioned tables.
                    cursor.execute("SELECT DOLT_HASHOF_DB()")
                    return repr(cursor.fetchall())
                except pymysql.MySQLError as error:
                    if error.args[0] not in _UNKNOWN_FUNCTION_ERRORS:
                        raise
                    return repr(_fetch_checksums(cursor, _TABLES + _WISP_TABLES))
        except pymysql.MySQLError, OSError, RuntimeError:
            return None

    def _get_option(self, variable: str, key: str) -> str:
        return self._env.get(f"BEADS_DOLT_SERVER_{variable}") or str(self._directory.metadata.get(f"dolt_{key}") or "")

    def _is_shared(self) -> bool:
        shared = self._env.get("BEADS_DOLT_SHARED_SERVER") or self._directory.get_setting("dolt.shared-server")
        return shared.lower() in ("1", "true")

    def _get_port(self) -> int:
        port_file = self._directory.join_path("dolt-server.port")
        if self._is_shared():
            port_file = os.path.join(self._env.get("HOME", ""), ".beads", "shared-server", "dolt-server.port")
        port = str(
            self._env.get("BEADS_DOLT_SERVER_PORT")
            or (os.path.isfile(port_file) and read_text(port_file).strip())
            or self._directory.get_setting("dolt.port")
            or self._directory.metadata.get("dolt_server_port")
        )
        return int(port) if port.isdecimal() and len(port) < 6 and int(port) < 65536 else 0

    def _get_password(self, port: int) -> str:
        default = os.path.join(self._env.get("HOME", ""), ".config", "beads", "credentials")
        path = self._env.get("BEADS_CREDENTIALS_FILE", default)
        if self._env.get("BEADS_DOLT_PASSWORD") or not os.path.isfile(path):
            return self._env.get("BEADS_DOLT_PASSWORD", "")
        credentials = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            credentials.read_string(read_text(path))
        except configparser.Error:
            return ""
        return credentials.get(f"{self.host}:{port}", "password", fallback="")


def _fetch_checksums(cursor: pymysql.cursors.Cursor, tables: tuple[str, ...]) -> object:
    """Return each table's row count and checksum. The columns are queried, since they vary between bd versions."""
    cursor.execute(
        "SELECT table_name, column_name FROM information_schema.columns"
        " WHERE table_schema = DATABASE() AND table_name IN %s ORDER BY table_name, ordinal_position",
        [tables],
    )
    columns: dict[str, list[str]] = {}
    for table, column in cursor.fetchall():
        columns.setdefault(table, []).append(f"COALESCE(CAST(`{column.replace('`', '``')}` AS CHAR), '')")
    # CRC is linear, so a plain sum would miss two rows that swap a value. The inner MD5 prevents that.
    queries = [
        f"SELECT COUNT(*), SUM(CRC32(MD5(CONCAT_WS('|', {', '.join(columns[table])})))) FROM {table}"
        for table in tables
        if table in columns
    ]
    if not queries:
        return ()
    cursor.execute(" UNION ALL ".join(queries))
    return cursor.fetchall()
