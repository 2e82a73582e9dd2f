"""Bearer tokens for HTTP. A token is a scope signed with the user's secret, so tokens are never stored."""

import hmac
import json
import os
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import TypedDict

from allbeads.errors import AbError
from allbeads.files import file_lock, get_stat_signature
from allbeads.host import Host
from allbeads.state import Document, JsonFormat
from allbeads_postmaster.server.discovery import get_state_path
from allbeads_postmaster.session_cache import AccessScope, SessionCache

_SECRET_FORMAT = JsonFormat(1, damage_hint="`ab postmaster token --rotate` makes a new secret.")
_SECRET_BYTES = 32
_LOCK_TIMEOUT = 10


class UnauthorizedError(AbError):
    """A request has no valid token."""

    code = "unauthorized"


class IssuedToken(TypedDict):
    """A token and its scope."""

    token: str
    context: str | None
    agent: str | None


class TokenSigner:
    """Creates and verifies tokens. It reads the secret again whenever its file changes."""

    def __init__(self, host: Host) -> None:
        self._path = get_state_path(host, "secret.json")
        self._file_signature: list[int] = []
        self._secret = b""

    def create_token(self, scope: AccessScope) -> str:
        """Return a token for `scope`."""
        payload = "ab1." + urlsafe_b64encode(json.dumps(scope).encode()).decode().rstrip("=")
        return f"{payload}.{self._sign_payload(payload)}"

    def verify_token(self, token: str) -> AccessScope:
        """Return the token's scope, or raise `UnauthorizedError`."""
        payload, _, signature = token.rpartition(".")
        if not hmac.compare_digest(signature.encode(), self._sign_payload(payload).encode()):
            hint = "Send `Authorization: Bearer TOKEN`, with a token from `ab postmaster token`."
            raise UnauthorizedError("The token is not valid." if token else "The request has no token.", hint)
        return AccessScope(*json.loads(urlsafe_b64decode(payload.partition(".")[2] + "==")))

    def rotate_secret(self) -> None:
        """Replace the secret, which revokes every token."""
        with file_lock(os.path.dirname(self._path), _LOCK_TIMEOUT):
            self._write_new_secret()

    def _sign_payload(self, payload: str) -> str:
        if (file_signature := get_stat_signature([self._path])) != self._file_signature:
            with file_lock(os.path.dirname(self._path), _LOCK_TIMEOUT):
                self._secret = _SECRET_FORMAT.read(self._path, _parse_secret) or self._write_new_secret()
            self._file_signature = file_signature
        return hmac.new(self._secret, payload.encode(), "sha256").hexdigest()

    def _write_new_secret(self) -> bytes:
        secret = os.urandom(_SECRET_BYTES)
        _SECRET_FORMAT.write(self._path, {"secret": secret.hex()})
        return secret


def issue_token(
    host: Host, *, context: str | None = None, agent: str | None = None, rotate: bool = False
) -> IssuedToken:
    """Return a token for an agent, a context, or by default the caller's whole scope. `rotate` revokes all others."""
    sessions = SessionCache(host)
    signer = TokenSigner(host)
    scope = sessions.narrow_scope(AccessScope(), context, agent)
    if rotate:
        sessions.get_session().require_human("revoke every token")
        signer.rotate_secret()
    session = sessions.get_session(*scope)
    return {"token": signer.create_token(scope), "context": session.host.confined_to, "agent": session.bound_address}


def _parse_secret(document: Document) -> bytes:
    secret = bytes.fromhex(document["secret"])
    if len(secret) != _SECRET_BYTES:
        raise ValueError(f"the secret must have {_SECRET_BYTES} bytes")
    return secret
