"""The mail backends `redis` and `rediss`."""

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.model import Context
from allbeads.protocols.mail import MailBackend
from allbeads_redis.address import load_server_address
from allbeads_redis.connection import RedisClient
from allbeads_redis.store import RedisStore
lazy from allbeads.protocols.setup import Finding
lazy from allbeads_redis.diagnostics import diagnose_server


@hookimpl
def ab_mail_backends(host: Host) -> list[MailBackend]:
    """Provide a backend for each URL scheme."""

    def open_store(context: Context) -> RedisStore:
        return RedisStore(RedisClient(load_server_address(host, context)), context.name)

    def examine_server(context: Context) -> list[Finding]:
        return diagnose_server(load_server_address(host, context))

    return [MailBackend(scheme, open_store, is_shared=True, examine=examine_server) for scheme in ("redis", "rediss")]
