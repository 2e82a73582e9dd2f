"""The address and the credentials of a context's server."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

from allbeads.errors import ConfigError
from allbeads.host import Host
from allbeads.identity import config_path
from allbeads.model import Context
lazy from allbeads.credentials import is_loopback, secret

_DEFAULT_PORT = 6379


class ServerAddress(NamedTuple):
    """Everything that is needed to connect. `timeout` is in seconds."""

    url: str
    hostname: str
    port: int
    database: int
    is_encrypted: bool
    ca_file: str | None
    user: str | None
    get_password: Callable[[], str] | None
    timeout: float


def load_server_address(host: Host, context: Context) -> ServerAddress:
    """Read the context's `mail` table.

    Raises:
        ConfigError: The URL is invalid, the keys contradict each other, or the password would be sent unencrypted.
    """
    table = context.settings["mail"]
    location = f"{host.paths.config}: in `contexts.{context.name}.mail`,"
    try:
        hostname, port, database = _parse_url(table["url"])
    except ValueError:
        hint = "Write it as rediss://HOST:PORT/DATABASE."
        raise ConfigError(f"{location} `url` is not a server's address.", hint) from None
    is_encrypted = table["url"].startswith("rediss:")
    has_password = bool(table["token_env"] or table["token_command"])
    if table["ca_file"] and not is_encrypted:
        raise ConfigError(f"{location} `ca_file` is set, but redis:// is not encrypted.", "Use rediss://.")
    if table["user"] and not has_password:
        raise ConfigError(f"{location} `user` has no password.", "Name it with `token_env` or `token_command`.")
    if has_password and not (is_encrypted or table["allow_plain_password"] or is_loopback(hostname)):
        hint = "Use rediss://. On a network that is itself encrypted, set `allow_plain_password = true`."
        raise ConfigError(f"{location} redis:// would send the password to {hostname} in the clear.", hint)
    return ServerAddress(
        url=table["url"],
        hostname=hostname,
        port=port,
        database=database,
        is_encrypted=is_encrypted,
        ca_file=config_path(host, table["ca_file"]) if table["ca_file"] else None,
        user=table["user"],
        get_password=partial(secret, host, context.name, table) if has_password else None,
        timeout=table["timeout"],
    )


def _parse_url(url: str) -> tuple[str, int, int]:
    """Return the host name, the port and the database number, or raise `ValueError`."""
    parts = urlsplit(url)
    database = int(parts.path.strip("/") or 0)
    if not parts.hostname or parts.query or parts.fragment or parts.port == 0 or database < 0:
        raise ValueError(url)
    return parts.hostname, parts.port or _DEFAULT_PORT, database
