"""Parses and validates the keys and values that a user types, using the config's schema."""

import shlex
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from allbeads.config.editor import ConfigDocument, ensure_table
from allbeads.config.validation import (
    ConfigProblem,
    build_settings_model,
    find_config_problems,
    get_field_type,
    list_table_keys,
)
from allbeads.errors import ConfigError, UsageError, suggest_spelling
from allbeads.host import Host

type KeyPath = tuple[str, ...]

_MAX_KEY_LENGTH = 1000


def get_value(document: Mapping[str, Any], keys: Sequence[str]) -> Any:
    """Return the value at `keys` in `document`, or None if it is not set."""
    value: Any = document
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def set_value(document: ConfigDocument, keys: KeyPath, value: object) -> None:
    """Store `value` at `keys`, creating the parent tables."""
    ensure_table(document, keys[:-1])[keys[-1]] = value


def format_key(keys: Sequence[str]) -> str:
    """Return `keys` as a dotted TOML key."""
    return ".".join(f'"{key}"' if "." in key else key for key in keys)


def is_command_line(key: str) -> bool:
    """Return whether the list under `key` is an argv, which users write in shell syntax."""
    return key.endswith(("command", "argv"))


class ConfigSchema:
    """The settings that the kernel and the installed plugins declare."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._model = build_settings_model(host)

    def list_keys(self, keys: Sequence[str]) -> list[str]:
        """Return the keys that are declared for the table at `keys`."""
        return list_table_keys(self._model, keys)

    def find_problems(self, document: Mapping[str, Any]) -> list[ConfigProblem]:
        """Return every validation error of `document`, with its location."""
        return find_config_problems(self._host, self._model, document)

    def find_errors(self, document: Mapping[str, Any], prefix: KeyPath = ()) -> list[ConfigError]:
        """Return the validation errors at or below `prefix`."""
        return [problem.error for problem in self.find_problems(document) if problem.keys[: len(prefix)] == prefix]

    def find_value_error(self, keys: KeyPath, value: object) -> ConfigError | None:
        """Validate `value` for `keys` independently of the rest of the config, and return the first error."""
        document: ConfigDocument = {}
        set_value(document, keys, value)
        errors = self.find_errors(document, keys)
        return errors[0] if errors else None

    def parse_key(self, text: str, document: Mapping[str, Any]) -> KeyPath:
        """Split a key such as `contexts.work.boss`, using the spelling of `document` or of the schema."""
        segments = _split_key(text)
        keys: KeyPath = ()
        while segments:
            table = get_value(document, keys)
            names = [*(table if isinstance(table, Mapping) else ()), *self.list_keys(keys)]
            # Only the names of environment variables are case-sensitive.
            spellings = {} if keys[-1:] == ("env",) else {name.lower(): name for name in names}
            spellings |= {name: name for name in names}
            # A name may contain dots, so the longest match wins.
            for length in range(len(segments), 0, -1):
                candidate = ".".join(segments[:length])
                if match := spellings.get(candidate) or spellings.get(candidate.lower()):
                    break
            keys = (*keys, match or candidate)
            segments = segments[length:]
        return keys

    def validate_key(self, keys: KeyPath, document: Mapping[str, Any]) -> None:
        """Raise `UsageError` unless `keys` can be set. Any key is valid in a table that no installed plugin reads."""
        for depth, key in enumerate(keys):
            parent, declared = keys[:depth], self.list_keys(keys[:depth])
            if parent == ("contexts",) and get_value(document, keys[:2]) is None:
                if hint := suggest_spelling(key, document.get("contexts", ())):
                    raise UsageError(f"There is no context `{key}`.", f"{hint} To make it, run `ab context add`.")
            elif key not in declared and get_origin(get_field_type(self._model, parent)) is not dict:
                hint = suggest_spelling(key, declared)
                is_section = depth < len(keys) - 1 and (not parent or parent[:-1] == ("contexts",))
                if is_section and not hint:
                    return
                fallback = (
                    f"The keys here are: {', '.join(declared)}."
                    if declared
                    else f"`{format_key(parent)}` is not a table."
                )
                raise UsageError(f"`{format_key(keys[: depth + 1])}` is not a setting.", hint or fallback)

    def parse_value(self, keys: KeyPath, text: str) -> Any:
        """Convert `text` to the type of the setting. Invalid text is returned unchanged, for validation to report."""
        field_type = get_field_type(self._model, keys)
        if field_type is str:
            return text
        literal = _parse_literal(text)
        if get_origin(field_type) is list and not isinstance(literal, list):
            items = _split_command_line(text) if is_command_line(keys[-1]) else text.split(",")
            return [_parse_scalar(get_args(field_type)[0], item.strip()) for item in items if item.strip()]
        if isinstance(literal, list | dict) or (field_type is None and literal is not None):
            return literal
        return text if field_type is None else _parse_scalar(field_type, text)


def _split_key(text: str) -> list[str]:
    with suppress(tomllib.TOMLDecodeError):
        if len(text) <= _MAX_KEY_LENGTH and text.isprintable() and not {"=", "#"} & set(text):
            segments, table = [], tomllib.loads(f"{text} = 0")
            while isinstance(table, dict):
                segment, table = table.popitem()
                segments.append(segment)
            return segments
    raise UsageError("That is not a key.", "Write one such as `contexts.work.git.email`, apart from its value.")


def _parse_literal(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        document = tomllib.loads(f"value = {text}")
        if len(document) == 1:
            return document["value"]
    return None


def _split_command_line(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        raise UsageError("The command has a quote that is never closed.", "Write it as for a shell.") from None


def _parse_scalar(field_type: Any, text: str) -> Any:
    adapter = TypeAdapter(field_type)
    for candidate in (text, _parse_literal(text)):
        with suppress(ValidationError):
            value = adapter.validate_python(candidate)
            if isinstance(value, int | float):
                return int(value) if isinstance(value, float) and text.isdecimal() else value
            break
    return text
