"""The config table `[contexts.NAME.jira]`."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from allbeads.config.schema import Public
from allbeads.credentials import checked_url
from allbeads.errors import ConfigError
from allbeads.hooks import hookimpl
from allbeads.protocols.settings import Section
from allbeads_mirror.api import MirrorTable


def _normalize_site_url(text: str) -> str:
    """Return the base URL of the site, given the URL of any of its pages."""
    try:
        url = checked_url(text.strip())
    except ConfigError as error:
        raise ValueError(f"{error.message} {error.hint}".rstrip(".")) from None
    page_paths = "/.*" if re.match(r"(?i)https://[^/]+\.atlassian\.net/", url) else "/(browse|secure|projects|rest)/.*"
    return re.sub(rf"(?<![:/]){page_paths}|[?#].*", "", url).rstrip("/")


def validate_project_key(text: str) -> str:
    """Return `text` as an uppercase project key, or raise ValueError."""
    if not re.fullmatch("[A-Za-z0-9_]+", text.strip()):
        raise ValueError("give a project's key, such as SEC for the issue SEC-12")
    return text.strip().upper()


def _validate_jql_filter(text: str) -> str:
    """Strip any ORDER BY, and reject a filter that could escape the parentheses in which it is embedded."""
    masked = re.sub(r""""(\\.|[^"\\])*"|'(\\.|[^'\\])*'|\\.""", lambda match: "x" * len(match[0]), text)
    end = order_by.start() if (order_by := re.search(r"(?i)\border\s+by\b", masked)) else len(text)
    depth = 0
    for character in masked[:end]:
        if character == "(":
            depth += 1
        elif character == ")":
            depth -= 1
        if depth < 0 or character in "\"'\\":
            raise ValueError("the JQL has an unmatched quote or parenthesis")
    if depth:
        raise ValueError("the JQL has an unclosed parenthesis")
    return text[:end].strip()


_ProjectKey = Annotated[str, AfterValidator(validate_project_key)]


class JiraTable(MirrorTable):
    """A context's JIRA settings."""

    url: Annotated[Public, AfterValidator(_normalize_site_url)]
    email: Public | None = None
    deployment: Literal["cloud", "data-center"] | None = None
    project: _ProjectKey | None = None
    rig: str | None = None
    projects: dict[_ProjectKey, str] = Field(default_factory=dict)
    """The rig of each additional project."""
    jql: Annotated[str, AfterValidator(_validate_jql_filter)] = ""
    statuses: dict[Literal["open", "in_progress", "blocked", "deferred", "closed"], str] = Field(default_factory=dict)
    resolution: str = "Done"
    priorities: list[str] = Field(["Highest", "High", "Medium", "Low", "Lowest"], min_length=5, max_length=5)
    types: dict[str, str] = Field(default_factory=dict)
    link_type: str = "Blocks"


@hookimpl
def ab_settings() -> list[Section]:
    """Register the `jira` table."""
    return [Section("jira", JiraTable, per_context=True)]
