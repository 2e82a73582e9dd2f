"""Rewrites TOML text to contain new values, preserving its comments and layout.

tomlkit can insert a new table between dotted keys, where it captures the lines that follow. Each candidate result is
therefore parsed again and compared with the expected values.
"""

import json
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from functools import reduce
from itertools import takewhile
from operator import getitem
from typing import Any

import tomli_w
import tomlkit
from tomlkit.exceptions import TOMLKitError

_MAX_TOMLKIT_TABLES = 100  # tomlkit takes quadratic time in the number of added tables
type Values = dict[str, Any]
type Change = tuple[tuple[str, ...], Any]
"""A key path and its new value. None removes the key."""


def patch_toml(text: str, values: Values) -> str | None:
    """Return `text` edited so that it parses to `values`, or None if its layout does not allow that."""
    return _apply_changes(text, list(_diff_values(tomllib.loads(text), values, ())))


def _apply_changes(text: str, changes: list[Change]) -> str | None:
    """Apply all changes together, since parsing dominates the cost. If that fails, apply each half separately."""
    if not changes:
        return text
    values = tomllib.loads(text)
    for keys, value in changes:
        _set_value(values, keys, value)
    for candidate in _generate_candidates(text, changes):
        if _has_values(candidate, values):
            if any(value is None for _, value in changes):
                with_comments = _restore_comments(text, candidate)
                if _has_values(with_comments, values):
                    return with_comments
            return candidate
    half = len(changes) // 2
    first = _apply_changes(text, changes[:half]) if half else None
    return None if first is None else _apply_changes(first, changes[half:])


def _diff_values(old: Values, new: Values, prefix: tuple[str, ...]) -> Iterator[Change]:
    for key in new | old:
        if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
            yield from _diff_values(old[key], new[key], (*prefix, key))
        elif _serialize_value(old.get(key)) != _serialize_value(new.get(key)):
            yield (*prefix, key), new.get(key)


def _serialize_value(value: Any) -> str:
    """Return a form for comparison. `==` is unsuitable, because 1 equals True and nan does not equal nan."""
    return json.dumps(value, sort_keys=True, default=str)


def _set_value(document: Any, keys: tuple[str, ...], value: Any) -> None:
    table = reduce(getitem, keys[:-1], document)
    if value is None:
        del table[keys[-1]]
    else:
        table[keys[-1]] = value


def _generate_candidates(text: str, changes: list[Change]) -> Iterator[str]:
    """Yield possible results of applying `changes`, in order of preference."""

    def edit_with_tomlkit(convert: Callable[[Any], Any] = lambda value: value) -> str:
        with suppress(TOMLKitError, LookupError, ValueError):
            document = tomlkit.parse(text)
            for keys, value in changes:
                _set_value(document, keys, convert(value))
            return tomlkit.dumps(document)
        return text

    def append_tables(base_text: str, additions: list[Change]) -> str:
        tables = (reduce(lambda inner, key: {key: inner}, reversed(keys), value) for keys, value in additions)
        return f"{base_text.rstrip()}\n\n" + "\n".join(map(tomli_w.dumps, tables))

    only_tables = all(isinstance(value, dict) for _, value in changes)
    if only_tables and len(changes) > _MAX_TOMLKIT_TABLES:
        yield append_tables(text, changes)
    yield edit_with_tomlkit()
    if any(isinstance(value, dict) for _, value in changes):
        yield edit_with_tomlkit(_convert_to_inline_table)
    if all(value is not None for _, value in changes):
        yield append_tables(text, changes)
    elif len(changes) == 1:
        # Removing the last key of an implicit table would remove the table too.
        yield append_tables(edit_with_tomlkit(), [(changes[0][0][:-1], {})])


def _convert_to_inline_table(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update(value)
    return table


def _restore_comments(before: str, after: str) -> str:
    """Restore the comments above a table header, which tomlkit removes along with the preceding table."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    lines: list[str] = []
    for operation, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        lines += new[new_start:new_end]
        if operation in ("delete", "replace"):
            trailing = list(takewhile(lambda line: line.strip()[:1] in ("", "#"), reversed(old[start:end])))
            if "#" in "".join(trailing):
                lines += reversed(trailing)
    return "".join(lines)


def _has_values(text: str, values: Values) -> bool:
    with suppress(tomllib.TOMLDecodeError):
        return not any(_diff_values(tomllib.loads(text), values, ()))
    return False
