"""Loads the validated config from a cache, so that pydantic runs only when the config or the plugins have changed."""

import os
import sys
from typing import Any

from allbeads.errors import AbError, ConfigError
from allbeads.files import compute_short_hash, get_stat_signature, load_or_compute_cached, read_text
from allbeads.hooks import GROUPS
from allbeads.model import Context, Rig, Trust
lazy from allbeads.config.validation import validate_config
lazy from allbeads.host import Host


class Settings:
    """The validated config."""

    def __init__(self, values: dict[str, Any], contexts: dict[str, Context], unknown_tables: list[str]) -> None:
        self.values = values
        """Every table, with defaults applied. Secrets appear only by name."""
        self.contexts = contexts
        self.unknown_tables = unknown_tables
        """The dotted names of the tables that no installed plugin declares."""


def read_config_text(host: Host) -> str:
    """Return the text of the config file, or "" if it does not exist."""
    try:
        return read_text(host.paths.config)
    except FileNotFoundError:
        return ""
    except AbError as error:
        raise ConfigError(error.message, error.hint) from None


def load_settings(host: Host) -> Settings:
    """Return the settings, validating the config only on a cache miss. Raise ConfigError if it is invalid."""
    text = read_config_text(host)
    key = [
        compute_short_hash(text),  # not the text itself, since a comment could contain a secret
        compute_short_hash(repr(sorted(host.setting_overrides.items()))),
        host.installation.fingerprint,
        sorted(host.plugins.switches.off),  # after `Host.reload`, these may be older than `text`
    ]
    cached = load_or_compute_cached(
        os.path.join(host.paths.cache, "settings.json"),
        key,
        lambda: _build_cache_entry(host, text),
        lambda cached: cached["stamp"] == get_stat_signature(cached["files"]),
    )
    return build_settings(host, cached["values"], cached["unknown_tables"])


def build_settings(host: Host, values: dict[str, Any], unknown_tables: list[str]) -> Settings:
    """Return the settings for config `values` that are already validated."""
    contexts = {name: _build_context(host, name, table) for name, table in values["contexts"].items()}
    return Settings(values, contexts, unknown_tables)


def _build_cache_entry(host: Host, text: str) -> dict[str, Any]:
    values, unknown_tables = validate_config(host, text)
    # An editable install can change while its metadata does not, so the modules that define tables are watched.
    entries = host.plugins.list_entries(GROUPS["ab_settings"])
    modules = ["allbeads.config.schema", *(entry.module for entry in entries)]
    files = [getattr(sys.modules.get(name), "__file__", None) or "" for name in modules]
    # None never matches, so a result that lacks a failed plugin's tables is not reused.
    stamp = get_stat_signature(files) if host.plugins.skipped_entries.isdisjoint(entries) else None
    return {"values": values, "unknown_tables": unknown_tables, "files": files, "stamp": stamp}


def _build_context(host: Host, name: str, table: dict[str, Any]) -> Context:
    config_directory = os.path.dirname(host.paths.config)
    has_boss = table["boss"] is not None
    rigs = []
    for rig_name, rig_table in table["rigs"].items():
        trust: Trust = "trusted" if rig_table["trusted"] else "untrusted"
        rigs.append(Rig(name, rig_name, host.paths.expand(rig_table["path"], config_directory), trust, has_boss))
    return Context(name, tuple(rigs), table)
