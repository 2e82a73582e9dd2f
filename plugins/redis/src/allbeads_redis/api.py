"""Public API of `allbeads-redis`: the only module that other plugins may import."""

lazy from allbeads_redis.address import ServerAddress, load_server_address
lazy from allbeads_redis.diagnostics import diagnose_server
lazy from allbeads_redis.store import RedisStore

__all__ = [
    "RedisStore",
    "ServerAddress",
    "diagnose_server",
    "load_server_address",
]
