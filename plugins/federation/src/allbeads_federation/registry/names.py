"""Default rig names. A rig is named after its remote, or else its directory, so that teammates get the same name."""

import os
import re

from allbeads.files import read_file
from allbeads.repository import get_git_common_directory, get_main_checkout


def get_remote_name(checkout: str) -> str | None:
    """Return "origin" if the checkout has that remote, or else the name of its first remote."""
    urls = _read_remote_urls(checkout)
    return "origin" if "origin" in urls else next(iter(urls), None)


def get_remote_url(checkout: str) -> str | None:
    """Return the URL of "origin", or else of the checkout's first remote."""
    urls = _read_remote_urls(checkout)
    return urls.get("origin") or next(iter(urls.values()), None)


def is_remote_address(text: str) -> bool:
    """Return whether git would interpret `text` as a URL or an scp-style address, and not as a path."""
    return ":" in text.partition("/")[0]


def get_default_rig_name(checkout: str) -> str:
    """Return the name of the checkout's remote repository, or else of its main checkout's directory."""
    return derive_rig_name(get_remote_url(checkout) or get_main_checkout(checkout))


def derive_rig_name(address: str) -> str:
    """Return the last component of a URL or path, without ".git", as a valid name."""
    return sanitize_name(re.split(r"[/:\\]", address.rstrip("/").removesuffix(".git").rstrip("/"))[-1])


def sanitize_name(text: str) -> str:
    """Convert any text to a valid rig name."""
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text).strip(".-")[:100] or "rig"


def _read_remote_urls(checkout: str) -> dict[str, str]:
    """Parse git's config file directly, since discovery runs on hot paths that must start no process."""
    config_path = os.path.join(get_git_common_directory(checkout), "config")
    if not os.path.isfile(config_path):
        return {}
    text = read_file(config_path).decode("utf-8-sig", "replace")
    remotes = re.findall(r'(?ims)^\s*\[remote "([^"]*)"\][^[]*?^\s*url\s*=\s*"?([^"\r\n]+)', text)
    return {name: url.strip() for name, url in remotes}
