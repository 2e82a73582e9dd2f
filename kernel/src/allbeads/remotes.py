"""Parsing and validation of git remote addresses."""

import os
import re
from urllib.parse import urlsplit

from allbeads.credentials import is_loopback
from allbeads.errors import AbError

_SCP_ADDRESS = re.compile(r"((?:[^/@:]+@)?[^/@:]+):(?!//)(.*)", re.DOTALL)
_SCHEMES = ("https", "http", "ssh", "git", "file")


def convert_to_url(address: str) -> str:
    """Convert an scp-style `git@host:path` to `ssh://git@host/path`. Return any other address unchanged."""
    match = _SCP_ADDRESS.fullmatch(address)
    return f"ssh://{match[1]}/{match[2]}" if match else address


def validate_remote(address: str) -> str:
    """Return `address` if it is safe to pass to git.

    Raises:
        AbError: The address is malformed, contains a password, is unencrypted and not on loopback, or would be parsed
            by git or ssh as an option or a command.
    """
    hint = "Use an https, ssh or file address, or an absolute path."
    try:
        parts = urlsplit(convert_to_url(address))
        hostname = parts.hostname or ""
        _ = parts.port  # raises ValueError if the port is invalid
    except ValueError:
        raise AbError(f"`{address}` is not the address of a repository.", hint) from None
    if parts.password:
        raise AbError(f"An address on {hostname} holds a password.", "Name a token in the context's `auth` table.")
    if "::" in address.partition("/")[0] or not address.isprintable():
        raise AbError(f"git would take `{address}` for a command.", hint)
    if any(
        component.startswith("-") for component in (address, hostname, parts.username or "", parts.path.lstrip("/"))
    ):
        raise AbError(f"git would take `{address}` for an option.", hint)
    is_path = not parts.scheme and os.path.isabs(address)
    if not (is_path or parts.scheme == "file" or (parts.scheme in _SCHEMES and re.fullmatch(r"[\w.:-]+", hostname))):
        raise AbError(f"`{address}` is not the address of a repository.", hint)
    if parts.scheme in ("http", "git") and not is_loopback(hostname):
        raise AbError(f"`{address}` is not encrypted, which is allowed only on this machine.", hint)
    return address


def get_remote_host(address: str) -> str:
    """Return the host name of `address`, with the port if it is on loopback, or "" for a local path."""
    parts = urlsplit(convert_to_url(address))
    hostname = "" if parts.scheme == "file" else parts.hostname or ""
    # Servers on loopback differ only in their port.
    return f"{hostname}:{parts.port}" if hostname and is_loopback(hostname) else hostname


def normalize_remote(address: str) -> tuple[str, str]:
    """Return a host and a path that are equal for all addresses of the same repository."""
    try:
        path = urlsplit(convert_to_url(address)).path
        return get_remote_host(address), path.strip("/").removesuffix(".git").rstrip("/").lower()
    except ValueError:
        return "", address
