"""The identity and settings of one mirrored project."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit


class JiraProject(NamedTuple):
    """A project that a context mirrors."""

    context: str
    key: str
    settings: Mapping[str, Any]
    """The context's `jira` table: see `JiraTable`."""

    @property
    def site(self) -> str:
        """The site's URL without its scheme."""
        return str(self.settings["url"]).partition("://")[2].lower()

    @property
    def is_cloud(self) -> bool:
        """Whether the site is JIRA Cloud, as opposed to Data Center."""
        if self.settings["deployment"]:
            return bool(self.settings["deployment"] == "cloud")
        hostname = urlsplit(self.settings["url"]).hostname or ""
        return bool(self.settings["email"]) or hostname.endswith((".atlassian.net", ".atlassian.com"))

    def parse_issue_key(self, ref: str) -> str:
        """Return the key in `jira:KEY` or in the URL that `bd jira` stores, or "" for any other ref."""
        for prefix in ("jira:", f"{self.settings['url']}/browse/"):
            if ref.lower().startswith(prefix.lower()):
                return ref[len(prefix) :].strip().upper()
        return ""
