"""The `[contexts.NAME.mail]` and `[postmaster]` tables of the config."""

import re

from pydantic import Field, field_validator

from allbeads.config.schema import SecretTable
from allbeads.hooks import hookimpl
from allbeads.protocols.settings import Section, Table


class MailTable(SecretTable):
    """A context's mail store. All keys but `url` apply to a server, whose password is the token."""

    url: str = "sqlite:"
    user: str | None = None
    ca_file: str | None = None
    allow_plain_password: bool = False
    timeout: float = Field(3, gt=0, le=20)

    @field_validator("url")
    @classmethod
    def _validate_url(cls, url: str) -> str:
        """Reject credentials in the URL, and lower-case its scheme."""
        if re.search(r"@|[?&;]pass\w*=", url, re.IGNORECASE):
            raise ValueError("it holds a login; set `user`, and name the password with `token_env` or `token_command`")
        scheme, colon, rest = url.strip().partition(":")
        if not (colon and re.fullmatch("[a-z][a-z0-9+.-]*", scheme.lower())):
            raise ValueError("write it as rediss://HOST:PORT/DATABASE, or as sqlite:")
        return f"{scheme.lower()}:{rest}"


class PostmasterTable(Table):
    """The HTTP server."""

    port: int = Field(8085, ge=0, le=65535)
    require_token: bool = True


@hookimpl
def ab_settings() -> list[Section]:
    """Declare both tables."""
    return [Section("mail", MailTable, per_context=True), Section("postmaster", PostmasterTable)]
