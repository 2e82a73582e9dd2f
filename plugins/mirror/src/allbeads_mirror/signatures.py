"""Verifies the HMAC signature of a webhook request."""

import hmac
from collections.abc import Mapping

from allbeads.credentials import secret
from allbeads.host import Host


def is_signed(host: Host, context: str, table: Mapping[str, object], signature: str | None, body: bytes) -> bool:
    """Return whether `signature`, a header value of the form `sha256=HEX`, is valid for `body`.

    The key is in the variable that `webhook_secret_env` in `table` names. Without that setting, the result is False.
    """
    if not (signature and table.get("webhook_secret_env")):
        return False
    key = secret(host, context, {"token_env": table["webhook_secret_env"]})
    expected = "sha256=" + hmac.digest(key.encode(), body, "sha256").hex()
    return hmac.compare_digest(signature.encode(), expected.encode())
