"""Validation of bead fields, with limits that every version of bd accepts."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import cast

from allbeads.errors import UsageError, suggest_spelling
from allbeads.model import JsonValue
lazy from allbeads_federation.edits.dates import parse_timestamp

MAX_TEXT_BYTES = 65_535
TEXT_FIELDS = ("description", "design", "acceptance_criteria", "notes")

_MAX_LABEL_BYTES = 255
_BYTE_LIMITS = frozendict(
    dict.fromkeys((*TEXT_FIELDS, "close_reason"), MAX_TEXT_BYTES),
    title=500,
    assignee=255,
    external_ref=255,
    status=32,
    issue_type=32,
)
_INTEGER_LIMITS = frozendict(priority=4, estimated_minutes=2**31 - 1)
_DATE_FIELDS = ("defer_until", "due_at")
_REQUIRED_FIELDS = ("title", "status", "issue_type")
_STATUS_ALIASES = frozendict({"in-progress": "in_progress", "in progress": "in_progress"})
_TYPE_ALIASES = frozendict(feat="feature", enhancement="feature", dec="decision", adr="decision")


def validate_bead_fields(fields: Mapping[str, object]) -> dict[str, JsonValue]:
    """Return `fields` in their stored form, or raise UsageError. An empty value becomes None, which clears a field."""
    return {field: _validate_field(field, value) for field, value in fields.items()}


def validate_text(name: str, text: str, max_bytes: int, *, required: bool = False) -> str:
    """Return `text`, or raise a UsageError that calls it `name`."""
    if required and not text.strip():
        raise UsageError(f"The {name} is empty.", "Give it some text.")
    if "\0" in text or not _is_encodable(text):
        raise UsageError(f"The {name} contains a NUL or an unpaired surrogate.", "Pass plain UTF-8 text.")
    if (size := len(text.encode())) > max_bytes:
        raise UsageError(f"The {name} has {size:,} bytes, and the limit is {max_bytes:,}.", "Shorten it.")
    return text


def validate_labels(labels: Iterable[str]) -> list[str]:
    """Return `labels` stripped and without duplicates, or raise UsageError."""
    return list(
        dict.fromkeys(validate_text("label", label.strip(), _MAX_LABEL_BYTES, required=True) for label in labels)
    )


def _is_encodable(text: str) -> bool:
    return text.isascii() or not re.search("[\ud800-\udfff]", text)


def _validate_field(field: str, value: object) -> JsonValue:
    name = field.replace("_", " ")
    if field in _BYTE_LIMITS:
        text = validate_text(
            name, _require_string(name, value), _BYTE_LIMITS[field], required=field in _REQUIRED_FIELDS
        )
        if field not in ("status", "issue_type"):
            return text or None
        keyword = text.strip().lower()
        aliases = _STATUS_ALIASES if field == "status" else _TYPE_ALIASES
        return aliases.get(keyword, keyword)
    if field in _DATE_FIELDS:
        return parse_timestamp(_require_string(name, value)) if value else None
    if field in _INTEGER_LIMITS:
        if type(value) is not int or not 0 <= value <= _INTEGER_LIMITS[field]:
            raise UsageError(f"The {name} must be a whole number from 0 to {_INTEGER_LIMITS[field]}.")
        return value
    if field == "metadata":
        validate_text(name, json.dumps(value), MAX_TEXT_BYTES)
        return cast("JsonValue", value)
    settable_fields = [*_BYTE_LIMITS, *_DATE_FIELDS, *_INTEGER_LIMITS, "metadata"]
    raise UsageError(f"`{field}` is not a field that can be set.", suggest_spelling(field, settable_fields))


def _require_string(name: str, value: object) -> str:
    text = value or ""
    if not isinstance(text, str):
        raise UsageError(f"The {name} must be a string, not {type(value).__name__}.", "Pass it as text.")
    return text
