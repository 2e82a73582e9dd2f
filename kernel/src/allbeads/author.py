"""Determines the author under which a change to a store is recorded."""

import os
from contextlib import suppress
from typing import TypedDict

from allbeads.errors import AbError
from allbeads.files import compute_short_hash, get_stat_signature, load_or_compute_cached
from allbeads.host import Host
from allbeads.identity import environment
from allbeads.model import Rig
from allbeads.protocols.writing import Author
from allbeads.repository import get_git_common_directory
lazy from allbeads.git import Git

_USER_KEYS = ("user.name", "user.email")


class _CachedUser(TypedDict):
    user: dict[str, str]
    origins: list[str]
    """Every config file that git read, including those reached through `include`."""
    stamp: list[int]


def resolve_author(host: Host, rig: Rig, actor: str | None = None) -> Author:
    """Return the author with bd's precedence: `actor`, BEADS_ACTOR, the context's git author, then git's config."""
    env = environment(host, rig.context)
    name = env.get("GIT_AUTHOR_NAME")
    email = env.get("GIT_AUTHOR_EMAIL")
    explicit_name = actor or env.get("BEADS_ACTOR")
    if not (email and (explicit_name or name)):
        git_user = _load_git_user(host, rig, env)
        name = name or git_user.get("user.name")
        email = email or git_user.get("user.email")
    return Author(explicit_name or name or env.get("USER") or "unknown", email or "", is_chosen=bool(explicit_name))


def _load_git_user(host: Host, rig: Rig, env: dict[str, str]) -> dict[str, str]:
    """Return git's `user.*` settings. They are cached, because running git takes a tenth of a write command's time."""
    home = env.get("HOME", "")
    config_files = [
        os.path.join(get_git_common_directory(rig.path), "config"),
        env.get("GIT_CONFIG_GLOBAL") or os.path.join(home, ".gitconfig"),
        os.path.join(env.get("XDG_CONFIG_HOME") or os.path.join(home, ".config"), "git", "config"),
        env.get("GIT_CONFIG_SYSTEM") or "/etc/gitconfig",
    ]
    variables = sorted((name, value) for name, value in env.items() if name.startswith("GIT_CONFIG"))
    return load_or_compute_cached(
        os.path.join(host.paths.cache, "authors", compute_short_hash(rig.path)),
        [rig.path, config_files, get_stat_signature(config_files), compute_short_hash(repr(variables))],
        lambda: _query_git_user(rig, env),
        lambda cached: cached["stamp"] == get_stat_signature(cached["origins"]),
    )["user"]


def _query_git_user(rig: Rig, env: dict[str, str]) -> _CachedUser:
    fields: list[str] = []  # origins alternate with "key\nvalue" settings
    with suppress(AbError, OSError):
        git = Git(rig.path, env, hardened=False, timeout=5)
        fields = git.run("config", "-z", "--list", "--show-origin").text.split("\0")
    files = {origin.removeprefix("file:") for origin in fields[::2] if origin.startswith("file:")}
    origins = [os.path.join(rig.path, file) for file in files]
    settings = (setting.partition("\n") for setting in fields[1::2])
    user = {key: value for key, _, value in settings if key in _USER_KEYS}
    return {"user": user, "origins": origins, "stamp": get_stat_signature(origins)}
