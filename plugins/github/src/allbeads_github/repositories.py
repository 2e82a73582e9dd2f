"""Maps rigs to GitHub repositories."""

import os
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import urlsplit

from allbeads.host import Host
from allbeads.model import Rig
from allbeads.remotes import convert_to_url, get_remote_host, normalize_remote
lazy from allbeads_federation.api import get_remote_url

REPOSITORY_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]*/(?!\.\.?$)[A-Za-z0-9._-]+"


def get_github_settings(host: Host, context_name: str) -> Mapping[str, Any]:
    """Return the context's `github` table (see `GitHubTable`), which is empty if it is not configured."""
    context = host.settings.contexts.get(context_name)
    if context is None:
        return {}
    return context.settings.get("github") or {}


def find_repository(host: Host, rig: Rig) -> str | None:
    """Return the rig's repository as `owner/name`, or None if it is not on its context's GitHub site."""
    settings = get_github_settings(host, rig.context)
    if not settings:
        return None
    for rig_name, repository in settings["repos"].items():
        if rig_name.lower() == rig.name.lower():
            return str(repository)
    remote = get_remote_url(rig.path) if os.path.isdir(rig.path) else None
    if not remote or normalize_remote(remote)[0].removeprefix("ssh.") != get_remote_host(settings["url"]):
        return None
    path = urlsplit(convert_to_url(remote)).path.strip("/").removesuffix(".git")
    owner, _, name = path.lower().partition("/")
    if settings["owner"] and owner != settings["owner"].lower():
        return None
    if settings["repo_pattern"] and not fnmatchcase(name, settings["repo_pattern"].lower()):
        return None
    return path if re.fullmatch(REPOSITORY_PATTERN, path) else None


def parse_pull_number(site: str, repository: str, url: str | None) -> int | None:
    """Return the number of the pull request at `url`, or None if that is not one of `repository`."""
    match = re.fullmatch(rf"(?i){re.escape(f'{site}/{repository}')}/pull/([0-9]{{1,12}})", url or "")
    return int(match[1]) if match else None
