"""Checks that a server persists acknowledged writes and requires authentication."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

from allbeads.errors import AbError
from allbeads.protocols.setup import Finding
from allbeads_redis.address import ServerAddress
from allbeads_redis.connection import RedisClient, ServerReplyError

_CONFIG_KEYS = ("appendonly", "appendfsync", "no-appendfsync-on-rewrite", "maxmemory", "maxmemory-policy")
_DURABILITY_FIX = "Start it with `appendonly yes` and `appendfsync always`."


def diagnose_server(address: ServerAddress) -> list[Finding]:
    """Return the server's problems, or one finding with the status "ok"."""
    with closing(RedisClient(address)) as client:
        settings = _fetch_settings(client)
    findings = list(_find_durability_problems(settings))
    if _allows_anonymous_access(address):
        problem = "asks for no password, and sandboxed workers share the network, so one could change any mail or lock"
        findings.append(Finding("warning", problem, "Set `requirepass`, and name it with `token_env`."))
    if not findings:
        findings.append(Finding("ok", "syncs every write to disk, and evicts none"))
    return [finding._replace(message=f"The mail server {address.url} {finding.message}.") for finding in findings]


def _fetch_settings(client: RedisClient) -> dict[str, str]:
    """Merge INFO and CONFIG. Hosted servers often disable CONFIG, and INFO lacks only the fsync settings."""
    settings = {}
    for line in (_execute_if_allowed(client, "INFO") or "").splitlines():
        name, _, value = line.partition(":")
        settings[name] = value
    for name in _CONFIG_KEYS:
        if reply := _execute_if_allowed(client, "CONFIG", "GET", name):
            settings[name.replace("-", "_")] = reply[1]
    return settings


def _execute_if_allowed(client: RedisClient, *command: str) -> Any:
    """Return the reply, or None if the command is disabled or not permitted."""
    try:
        return client.execute_command(*command)
    except ServerReplyError as error:
        if error.details["reply"] != "NOPERM" and "unknown command" not in error.message.lower():
            raise
        return None


def _find_durability_problems(settings: Mapping[str, str]) -> Iterator[Finding]:
    """Yield findings whose messages continue a sentence that starts with the server."""
    if settings.get("aof_enabled") == "0" or settings.get("appendonly") == "no":
        yield Finding("error", "does not persist each write, so a restart loses mail and locks", _DURABILITY_FIX)
    elif "appendfsync" not in settings:
        problem = "does not allow CONFIG, so how it persists writes is unknown"
        yield Finding("warning", problem, f"Check it. {_DURABILITY_FIX}")
    elif settings["appendfsync"] != "always":
        problem = f"has `appendfsync {settings['appendfsync']}`, so a power cut loses writes"
        yield Finding("error", problem, _DURABILITY_FIX)
    elif settings.get("no_appendfsync_on_rewrite") == "yes":
        yield Finding("error", "does not sync while it rewrites its log", "Set `no-appendfsync-on-rewrite no`.")
    if settings.get("aof_last_write_status", "ok") != "ok":
        yield Finding("error", "can't write its log", "Check the free space on its disk.")
    # The `volatile` policies evict only keys that have an expiry, and no key with data has one.
    if (policy := settings.get("maxmemory_policy", "")).startswith("allkeys"):
        problem = f"has `maxmemory-policy {policy}`, so it may evict mail and locks"
        yield Finding("error", problem, "Set `maxmemory-policy noeviction`.")
    if settings.get("role", "master") != "master":
        yield Finding("error", "is a replica", "Name the primary in `url`.")


def _allows_anonymous_access(address: ServerAddress) -> bool:
    with closing(RedisClient(address._replace(user=None, get_password=None))) as client:
        try:
            client.execute_command("PING")
        except AbError:
            return False
    return True
