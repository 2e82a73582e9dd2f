"""Edits the config file, preserving its comments and layout. An edit that would make it invalid is rejected."""

import os
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any

import tomli_w

from allbeads.config.schema import CONFIG_VERSION
from allbeads.config.settings import read_config_text
from allbeads.config.toml_patch import patch_toml
from allbeads.config.validation import parse_config, validate_config
from allbeads.errors import ConfigError
from allbeads.files import file_lock, private_folder, replace_file
lazy from allbeads.host import Host

type ConfigDocument = MutableMapping[str, Any]
type Validator = Callable[[Host, str], object]


def ensure_table(document: ConfigDocument, keys: Sequence[str]) -> ConfigDocument:
    """Return the nested table at `keys`, creating missing tables. Raise ConfigError if a key holds a value."""
    for key in keys:
        if key not in document:
            document[key] = {}
        document = document[key]
        if not isinstance(document, MutableMapping):
            raise ConfigError(f"`{key}` is a value, not a table.", "Check the key's spelling.")
    return document


def preview_config(
    host: Host, change: Callable[[ConfigDocument], object], validate: Validator = validate_config
) -> str:
    """Return the validated text that `edit_config` would write."""
    text = read_config_text(host)
    values = parse_config(host, text) if text else {"version": CONFIG_VERSION}
    change(values)
    new_text = patch_toml(text.replace("\r\n", "\n"), values) if text else tomli_w.dumps(values)
    if new_text is None:
        hint = "Make the change in an editor, or give each table a [heading] of its own."
        raise ConfigError(f"{host.paths.config} is laid out in a way that this change would damage.", hint)
    if "\r\n" in text:
        new_text = new_text.replace("\n", "\r\n")
    validate(host, new_text)
    return new_text


def edit_config(host: Host, change: Callable[[ConfigDocument], object], validate: Validator = validate_config) -> None:
    """Call `change` to modify the parsed config, and save the result.

    `change` runs under a file lock, and `host.settings` is reloaded before and after it.
    """
    private_folder(os.path.dirname(host.paths.config))
    with file_lock(os.path.join(private_folder(host.paths.state), "config.lock"), timeout=60):
        host.reload()
        new_text = preview_config(host, change, validate)
        if new_text != read_config_text(host):
            replace_file(host.paths.config, new_text.encode())
        host.reload()
