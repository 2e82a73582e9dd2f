"""Converts stored timestamps to another store's clock. The entries' types declare which fields are timestamps."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from types import EllipsisType
from typing import TypeAliasType, Union, get_args, get_origin, get_type_hints, is_typeddict

from allbeads.protocols.mail import Timestamp

type _FieldPath = tuple[str | int | EllipsisType, ...]
"""The keys and indexes that lead to a field. `...` matches all of them."""


def shift_timestamps(
    entries: Mapping[str, object], entry_types: Iterable[tuple[str, object]], seconds: float
) -> dict[str, object]:
    """Return a copy of `entries` with `seconds` added to each declared timestamp, except 0, which means unset.

    `entry_types` pairs a key prefix with the type of its values. A field that several types declare is shifted once.
    """
    declarations = [(prefix, path) for prefix, entry_type in entry_types for path in _find_timestamp_paths(entry_type)]
    return {
        key: _shift_fields(value, [path for prefix, path in declarations if key.startswith(prefix)], seconds)
        for key, value in entries.items()
    }


def _find_timestamp_paths(annotation: object, ancestors: tuple[object, ...] = ()) -> Iterator[_FieldPath]:
    """Yield the path of each `Timestamp` within a type. A recursive type, such as `JsonValue`, is expanded once."""
    if annotation is Timestamp:
        yield ()
    elif annotation not in ancestors:
        for prefix, member_type in _list_member_types(annotation):
            for path in _find_timestamp_paths(member_type, (*ancestors, annotation)):
                yield (*prefix, *path)


def _list_member_types(annotation: object) -> list[tuple[_FieldPath, object]]:
    """Return the types directly within a type, each with its relative path."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, TypeAliasType):
        return [((), annotation.__value__)]
    if is_typeddict(annotation):
        return [((name,), field_type) for name, field_type in get_type_hints(annotation).items()]
    if origin is Union:
        return [((), argument) for argument in arguments]
    if origin is tuple and ... not in arguments:
        return [((index,), argument) for index, argument in enumerate(arguments)]
    if isinstance(origin, type) and issubclass(origin, Collection) and arguments:
        return [((...,), arguments[-1] if issubclass(origin, Mapping) else arguments[0])]
    return []


def _shift_fields(value: object, paths: list[_FieldPath], seconds: float) -> object:
    def shift_member(key: str | int, member: object) -> object:
        return _shift_fields(member, [path[1:] for path in paths if path and path[0] in (key, ...)], seconds)

    if not paths:
        return value
    if isinstance(value, dict):
        return {key: shift_member(key, member) for key, member in value.items()}
    if isinstance(value, list):
        return [shift_member(index, member) for index, member in enumerate(value)]
    if () in paths and isinstance(value, int | float) and value:
        return value + seconds
    return value
