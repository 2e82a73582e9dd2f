"""The config table `[contexts.NAME.github]`."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from allbeads.config.schema import Public
from allbeads.credentials import checked_url
from allbeads.errors import ConfigError
from allbeads.hooks import hookimpl
from allbeads.protocols.settings import Section
from allbeads_github.repositories import REPOSITORY_PATTERN
from allbeads_mirror.api import MirrorTable


def normalize_site_url(url: str) -> str:
    """Return the origin of the web site, given any URL of the site or of its API."""
    try:
        parts = urlsplit(checked_url(url.strip() if "://" in url else f"https://{url.strip()}"))
    except ConfigError as error:
        raise ValueError(f"{error.message} {error.hint}") from None
    hostname = re.sub(r"^(api|www)\.(?=github\.com$|[^.]+\.ghe\.com$)", "", parts.netloc.lower())
    return f"{parts.scheme}://{hostname}"


def _validate_repository(repository: str) -> str:
    if not re.fullmatch(REPOSITORY_PATTERN, repository):
        raise ValueError("write it as OWNER/NAME")
    return repository


class GitHubTable(MirrorTable):
    """A context's GitHub settings."""

    url: Annotated[Public, AfterValidator(normalize_site_url)]
    owner: str | None = None
    """If set, only remotes with this owner are the context's repositories."""
    repo_pattern: str | None = None
    """If set, only remotes whose name matches this glob are the context's repositories."""
    repos: dict[str, Annotated[str, AfterValidator(_validate_repository)]] = Field(default_factory=dict)
    """The repository of each rig whose remote does not identify it."""
    issues: list[str] = Field(default_factory=list)
    """The rigs whose issues are mirrored, by name or glob."""
    pull_requests: bool = True
    """Whether the relay delivers its changes as pull requests."""
    feedback_rounds: int = Field(default=3, ge=0, le=20)
    """The maximum number of times that one pull request's checks and comments are sent to the coder."""
    write_interval: float = Field(default=1, ge=0, le=60)
    """The seconds between two writes. GitHub recommends at least one."""

    @model_validator(mode="before")
    @classmethod
    def _apply_default_url(cls, data: object) -> object:
        # With a field default, every context would get this table, even one that does not use GitHub.
        return {"url": "https://github.com", **data} if isinstance(data, dict) and data else data


@hookimpl
def ab_settings() -> list[Section]:
    """Register the `github` table."""
    return [Section("github", GitHubTable, per_context=True)]
