"""Reads and changes settings. These functions also accept an invalid config, so that it can be repaired."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

import tomli_w

from allbeads.config.editor import ConfigDocument, edit_config
from allbeads.config.settings import read_config_text
from allbeads.config.validation import parse_config, validate_config
from allbeads.errors import AbError, ConfigError, NotFoundError, suggest_spelling
from allbeads.host import Host
from allbeads.model import JsonValue
from allbeads_setup.config.schema import ConfigSchema, KeyPath, format_key, get_value, set_value


class ConfigContent(TypedDict):
    """The config file's path, parsed values and text."""

    path: str
    values: JsonValue
    text: str


class Setting(TypedDict):
    """A dotted key and its value."""

    key: str
    value: JsonValue


class RemovedSetting(TypedDict):
    """The dotted key of a setting that was removed."""

    key: str


def read_config(host: Host) -> ConfigContent:
    """Return the part of the config that `host` may see."""
    text = read_config_text(host)
    _warn_if_invalid(host)
    values = _filter_visible(host, parse_config(host, text))
    # A confined host gets regenerated text, because even a comment could name another context.
    visible_text = tomli_w.dumps(values) if host.confined_to else text
    return {"path": host.paths.config, "values": _convert_to_json(values), "text": visible_text}


def get_setting(host: Host, key: str) -> Setting:
    """Return the effective value of `key`: from the environment, else the file, else the default."""
    schema = ConfigSchema(host)
    stored = _filter_visible(host, parse_config(host, read_config_text(host)))
    keys = schema.parse_key(key, stored)
    if host.confined_to and (keys[0] != "contexts" or get_value(stored, keys[:2]) is None):
        hint = f"Its keys start with `contexts.{host.confined_to}`."
        raise NotFoundError("With AB_CONTEXT set, only that context's settings can be read.", hint)
    effective = {} if _warn_if_invalid(host) else _filter_visible(host, host.settings.values)
    value = _merge_values(get_value(stored, keys), get_value(effective, keys))
    if value is None:
        raise _build_not_set_error(schema, keys, stored)
    return {"key": format_key(keys), "value": _convert_to_json(value)}


def set_settings(host: Host, pairs: Sequence[tuple[str, str]]) -> list[Setting]:
    """Parse and store the `(key, text)` pairs in one atomic edit that preserves comments."""
    schema = ConfigSchema(host)
    changed: dict[KeyPath, Any] = {}

    def edit_document(document: ConfigDocument) -> None:
        for key, text in pairs:
            keys = schema.parse_key(key, document)
            schema.validate_key(keys, document)
            changed[keys] = schema.parse_value(keys, text)
            set_value(document, keys, changed[keys])
        for keys in changed:
            if errors := schema.find_errors(document, keys):
                raise errors[0]

    _apply_edit(host, schema, edit_document)
    return [{"key": format_key(keys), "value": _convert_to_json(value)} for keys, value in changed.items()]


def unset_settings(host: Host, names: Sequence[str]) -> list[RemovedSetting]:
    """Remove the settings `names` in one atomic edit. Raises `NotFoundError` if one is not set."""
    schema = ConfigSchema(host)
    removed: list[RemovedSetting] = []

    def edit_document(document: ConfigDocument) -> None:
        for name in names:
            keys = schema.parse_key(name, document)
            if get_value(document, keys) is None:
                raise _build_not_set_error(schema, keys, document)
            del get_value(document, keys[:-1])[keys[-1]]
            removed.append({"key": format_key(keys)})

    _apply_edit(host, schema, edit_document)
    return removed


def require_unconfined(host: Host) -> None:
    """Raise `AbError` if `AB_CONTEXT` is set, as it is for agents."""
    if host.confined_to:
        raise AbError("The config cannot be changed while AB_CONTEXT is set.", "Ask the user who owns the config.")


def _apply_edit(host: Host, schema: ConfigSchema, edit: Callable[[ConfigDocument], None]) -> None:
    """Apply `edit` to the config file. It may leave existing errors, but must not introduce one."""
    require_unconfined(host)

    def edit_and_validate(document: ConfigDocument) -> None:
        old_messages = {error.message for error in schema.find_errors(document)}
        edit(document)
        errors = schema.find_errors(document)
        new_errors = [error for error in errors if error.message not in old_messages]
        # Fixing one error can reveal another, which must not block the fix.
        has_fixed_error = not old_messages <= {error.message for error in errors}
        if new_errors and not has_fixed_error:
            error = new_errors[0]
            raise ConfigError(f"Nothing was changed, as it would be invalid: {error.message}", _build_hint(error))

    edit_config(host, edit_and_validate, validate=lambda *_: None)
    _warn_if_invalid(host)


def _build_hint(error: ConfigError) -> str:
    if error.hint.startswith("Did you mean"):
        return error.hint
    return "Keys that need each other can change together: `ab config set KEY VALUE KEY VALUE`."


def _warn_if_invalid(host: Host) -> bool:
    text = read_config_text(host)
    parse_config(host, text)
    try:
        validate_config(host, text)
    except ConfigError as error:
        host.screen.warn(f"{error.message} {error.hint}")
        return True
    return False


def _filter_visible(host: Host, values: dict[str, Any]) -> dict[str, Any]:
    if host.confined_to is None:
        return values
    contexts = values["contexts"] if isinstance(values.get("contexts"), dict) else {}
    visible = {name: table for name, table in contexts.items() if name.lower() == host.confined_to.lower()}
    if not visible:
        raise NotFoundError(f"AB_CONTEXT is `{host.confined_to}`, but there is no such context.", "Unset AB_CONTEXT.")
    return {"contexts": visible}


def _merge_values(stored: Any, effective: Any) -> Any:
    """Overlay `effective` on `stored`. Validated settings lack unknown tables, and have None for unset keys."""
    if not isinstance(effective, dict):
        return stored if effective is None or effective == stored else effective
    stored = stored if isinstance(stored, dict) else {}
    values = {key: _merge_values(stored.get(key), effective.get(key)) for key in stored | effective}
    return {key: value for key, value in values.items() if value is not None}


def _build_not_set_error(schema: ConfigSchema, keys: KeyPath, document: Mapping[str, Any]) -> AbError:
    schema.validate_key(keys, document)
    depth = next(depth for depth in range(len(keys)) if get_value(document, keys[: depth + 1]) is None)
    table = get_value(document, keys[:depth])
    hint = suggest_spelling(keys[depth], table) if isinstance(table, Mapping) else ""
    return NotFoundError(f"`{format_key(keys)}` is not set.", hint or "`ab config` shows what is.")


def _convert_to_json(value: Any) -> Any:
    """Convert the TOML values that JSON lacks (dates, infinity and NaN) to strings."""
    return json.loads(json.dumps(value, default=str), parse_constant=str)
