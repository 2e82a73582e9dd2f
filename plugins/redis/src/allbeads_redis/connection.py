"""A small Redis client on hiredis. redis-py is not used, since its import takes longer than a whole command."""

import socket
import time
from contextlib import suppress
from typing import Any
lazy import ssl

from hiredis import ProtocolError, Reader, ReplyError, pack_command

from allbeads.errors import ConfigError
from allbeads.protocols.mail import MailUnavailableError
from allbeads_redis.address import ServerAddress

type CommandArgument = str | int | float
type RedisCommand = tuple[CommandArgument, ...]

_RETRY_DELAY = 0.05
_HINTS_BY_ERROR_CODE = frozendict(
    NOAUTH="Name its password with `token_env` or `token_command` in the context's `mail` table, "
    "or for `ab mail move` with --token-env or --token-command.",
    WRONGPASS="Check `user` and the password that the context's `mail` table names.",
    NOPERM="Give the user the rights that docs/redis.md lists.",
    READONLY="It is a replica. Name the primary in `url`.",
    OOM="Raise its `maxmemory`.",
    MISCONF="Check the free space on its disk.",
)
_UNKNOWN_OUTCOME_NOTE = " The last change may or may not have been made."


class ServerReplyError(MailUnavailableError):
    """The server replied with an error, whose code is in `details["reply"]`."""


class _Connection:
    """One socket, with TLS if the address asks for it."""

    def __init__(self, address: ServerAddress) -> None:
        self._reader = Reader(encoding="utf-8", errors="replace")
        self._socket = socket.create_connection((address.hostname, address.port), address.timeout)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if address.is_encrypted:
            self._start_tls(address)

    def execute_command(self, command: RedisCommand, timeout: float) -> Any:
        """Send a command and return its reply. An error reply is raised as `ReplyError`."""
        self._socket.settimeout(timeout)
        self._socket.sendall(pack_command(command))  # type: ignore[arg-type]  # the stub allows only a 1-tuple
        while (reply := self._reader.gets()) is False:
            if not (data := self._socket.recv(1 << 16)):
                raise ConnectionResetError(0, "it closed the connection")
            self._reader.feed(data)
        if isinstance(reply, ReplyError):
            raise reply
        return reply

    def close(self) -> None:
        self._socket.close()

    def _start_tls(self, address: ServerAddress) -> None:
        try:
            tls_context = ssl.create_default_context(cafile=address.ca_file)
        except OSError as error:
            self.close()
            hint = "Set `ca_file` to the PEM certificate that signed the server's."
            raise ConfigError(f"{address.ca_file} can't be read as a certificate: {error.strerror}.", hint) from None
        try:
            self._socket = tls_context.wrap_socket(self._socket, server_hostname=address.hostname)
        except ssl.SSLCertVerificationError as error:
            message = f"The mail server {address.url} is not trusted: {error.verify_message}."
            hint = "Name the host as its certificate does, and set `ca_file` to the certificate that signed it."
            raise MailUnavailableError(message, hint) from None


class RedisClient:
    """A thread-safe client for one server, with a pool of connections."""

    def __init__(self, address: ServerAddress) -> None:
        self.address = address
        self._idle_connections: list[_Connection] = []
        self._password = ""

    def execute_command(
        self, *command: CommandArgument, extra_timeout: float = 0, recovery_command: RedisCommand | None = None
    ) -> Any:
        """Run a command, which must be idempotent unless it has a `recovery_command`, and return its reply.

        A dropped connection is retried once. A server that is still loading its data is retried until the timeout.

        Args:
            extra_timeout: Seconds to add to the configured timeout.
            recovery_command: Determines the outcome of a write whose reply was lost. It is retried until the timeout.

        Raises:
            MailUnavailableError: The server cannot be reached, or (as `ServerReplyError`) replied with an error.
        """
        timeout = self.address.timeout + extra_timeout
        deadline = time.monotonic() + timeout
        is_outcome_unknown = False
        lost_connection_count = 0
        while True:
            connection = None
            try:
                connection = self._acquire_connection()
                reply = connection.execute_command(command, timeout)
            except ReplyError as error:
                if connection:
                    self._idle_connections.append(connection)
                if not str(error).startswith("LOADING") or time.monotonic() > deadline:
                    raise self._build_reply_error(error, is_outcome_unknown) from None
            except (OSError, UnicodeError, ProtocolError) as error:
                can_retry = False
                if connection:
                    connection.close()
                    self.close()  # after a server restart the idle connections are dead too
                    lost_connection_count += 1
                    can_retry = lost_connection_count == 1 and not isinstance(error, TimeoutError)
                    if recovery_command and not is_outcome_unknown:
                        command = recovery_command
                        deadline = time.monotonic() + timeout
                        is_outcome_unknown = True
                if not (can_retry or is_outcome_unknown) or time.monotonic() > deadline:
                    raise self._build_connection_error(error, timeout, is_outcome_unknown) from None
            else:
                self._idle_connections.append(connection)
                return reply
            time.sleep(_RETRY_DELAY)

    def close(self) -> None:
        """Close the idle connections. The client remains usable."""
        with suppress(IndexError):
            while True:
                self._idle_connections.pop().close()

    def _acquire_connection(self) -> _Connection:
        with suppress(IndexError):
            return self._idle_connections.pop()
        address = self.address
        password = self._password
        if not password and address.get_password:
            password = self._password = address.get_password()
        connection = _Connection(address)
        try:
            if password:
                self._authenticate_connection(connection, password)
            if address.database:
                connection.execute_command(("SELECT", address.database), address.timeout)
        except BaseException:
            connection.close()
            raise
        return connection

    def _authenticate_connection(self, connection: _Connection, password: str) -> None:
        try:
            connection.execute_command(("AUTH", self.address.user or "default", password), self.address.timeout)
        except ReplyError as error:
            self._password = ""  # it may have been rotated, so fetch it again next time
            # The reply is replaced, since a server that lacks AUTH quotes the arguments, including the password.
            code = "DENIED" if str(error).startswith("DENIED") else "WRONGPASS"
            raise ReplyError(f"{code} the login was not accepted") from None

    def _build_reply_error(self, error: ReplyError, is_outcome_unknown: bool) -> ServerReplyError:
        code = str(error).partition(" ")[0]
        message = f"The mail server {self.address.url} refused: {str(error)[:200].rstrip('. ')}."
        if is_outcome_unknown:
            message += _UNKNOWN_OUTCOME_NOTE
        hint = _HINTS_BY_ERROR_CODE.get(code, "Its log may say more. Run `ab doctor`.")
        return ServerReplyError(message, hint, reply=code)

    def _build_connection_error(
        self, error: Exception, timeout: float, is_outcome_unknown: bool
    ) -> MailUnavailableError:
        if isinstance(error, TimeoutError):
            cause = f"it gave no answer in {timeout:.3g} s"
        elif isinstance(error, ProtocolError):
            cause = "it does not speak the Redis protocol"
        else:
            cause = str(getattr(error, "strerror", None) or error)
        message = f"The mail server {self.address.url} can't be reached: {cause}."
        if is_outcome_unknown:
            message += _UNKNOWN_OUTCOME_NOTE
        hint = "No lock is granted until it answers. Check that it runs, then run `ab doctor`."
        return MailUnavailableError(message, hint)
