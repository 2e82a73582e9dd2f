"""The slow path for decoding a line: it normalizes what `fast_decoder` rejects, or says why that is impossible."""

import json
import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated

import msgspec

from allbeads.model import BEAD_DEFAULTS, Record

EPOCH = datetime.fromtimestamp(0, UTC)

_AwareDatetime = Annotated[datetime, msgspec.Meta(tz=True)]
_NonEmptyString = Annotated[str, msgspec.Meta(min_length=1)]
_MAX_NESTING_DEPTH = 100
_MAX_DIGITS = 4300  # Python's limit for converting a string to an integer
_TIME_FIELDS = ("created_at", "updated_at", "defer_until")


class Edge(msgspec.Struct, gc=False):
    """The fields of an edge that the index needs."""

    depends_on_id: _NonEmptyString
    type: str
    metadata: str = ""


class Bead(msgspec.Struct, gc=False):
    """The fields of a bead that the index needs."""

    id: _NonEmptyString
    title: str = BEAD_DEFAULTS["title"]
    status: str = BEAD_DEFAULTS["status"]
    priority: Annotated[int, msgspec.Meta(ge=0, le=4)] = BEAD_DEFAULTS["priority"]
    issue_type: str = BEAD_DEFAULTS["issue_type"]
    assignee: str = ""
    labels: Sequence[str] = ()
    dependencies: Sequence[Edge] = ()
    pinned: bool = False
    ephemeral: bool = False
    created_at: _AwareDatetime = EPOCH
    updated_at: _AwareDatetime = EPOCH
    defer_until: _AwareDatetime | None = None
    span: tuple[int, int] = msgspec.field(default=(0, 0), name="\x7f")  # set by the reader; no store uses this key


# bd matches its keys in any letter case. Unknown keys keep their case.
_CASE_INSENSITIVE_KEYS = frozenset(
    {*Bead.__struct_fields__, *Edge.__struct_fields__, "_type", "wisp", "key", "value"}
    | {"description", "design", "acceptance_criteria", "notes", "close_reason", "comments", "author", "text"}
) - {"span"}


def _parse_integer(text: str) -> int:
    if len(text) > _MAX_DIGITS:
        raise ValueError(f"a number has more than {_MAX_DIGITS} digits")
    return int(text)


def _parse_finite_float(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number


_DECODER = json.JSONDecoder(
    parse_int=_parse_integer, parse_float=_parse_finite_float, parse_constant=_parse_finite_float
)


def parse_line(line: bytes) -> Record:
    """Return the line's JSON object unchanged, or raise a ValueError that says why it has none."""
    try:
        record = _DECODER.decode(line.decode())
        container_count = line.count(b"[") + line.count(b"{")
        is_too_deep = container_count > _MAX_NESTING_DEPTH and _exceeds_depth(record, _MAX_NESTING_DEPTH)
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON: {error.msg} (column {error.colno})") from None
    except RecursionError:
        is_too_deep = True
    if is_too_deep:
        raise ValueError(f"it is nested more than {_MAX_NESTING_DEPTH} levels deep")
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object")
    return record


def parse_datetime(field: str, value: object) -> datetime:
    """Parse an ISO 8601 date, which is in UTC unless it has a zone. A ValueError names `field`."""
    try:
        parsed = datetime.fromisoformat(str(value).strip().upper())
    except ValueError:
        raise ValueError(f"`{field}` is {str(value)[:40]!r}, not a date such as 2026-01-31T09:00:00Z") from None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def normalize_keys(record: Mapping[str, object]) -> Record:
    """Return the fields that are not null, with bd's keys in lower case."""
    return {
        key.lower() if key.lower() in _CASE_INSENSITIVE_KEYS else key: value
        for key, value in record.items()
        if value is not None
    }


def get_record_type(record: Mapping[str, object]) -> str:
    """Return "issue", "memory", "header", or whatever else the line's `_type` says."""
    default = "header" if "_schema" in record and "id" not in record else "issue"
    return str(record.get("_type") or default).strip().lower()


def parse_memory(record: Mapping[str, object]) -> tuple[str, str]:
    """Return the key and value of a memory line, or raise ValueError."""
    if "key" not in record:
        raise ValueError("a memory has no `key`")
    memory = _replace_surrogates({"key": str(record["key"]), "value": str(record.get("value", ""))})
    return memory["key"], memory["value"]


def normalize_bead(record: Mapping[str, object]) -> Record:
    """Convert a bead from any bd version or editor to bd's current form. A ValueError names an ambiguous field."""
    bead = normalize_keys(record)
    if "wisp" in bead:
        bead.setdefault("ephemeral", bead.pop("wisp"))
    for key in ("id", "title", "assignee"):
        if isinstance(bead.get(key), int | float):
            bead[key] = str(bead[key])
    for key in ("status", "issue_type"):
        if isinstance(bead.get(key), str):
            bead[key] = bead[key].strip().lower() or BEAD_DEFAULTS[key]
    if isinstance(bead.get("priority"), str):
        bead["priority"] = bead["priority"].strip().lower().removeprefix("p")
    if isinstance(bead.get("labels"), str):
        bead["labels"] = bead["labels"].replace(",", " ").split()
    if isinstance(bead.get("labels"), list):
        bead["labels"] = [str(label) for label in bead["labels"] if label is not None]
    if "dependencies" in bead:
        bead["dependencies"] = [_normalize_edge(bead.get("id"), edge) for edge in _coerce_list(bead["dependencies"])]
    if "comments" in bead:
        bead["comments"] = [
            normalize_keys(comment) if isinstance(comment, dict) else {"text": str(comment)}
            for comment in _coerce_list(bead["comments"])
        ]
    for key in _TIME_FIELDS:
        if bead.get(key) == "":
            del bead[key]
        elif key in bead and not _is_rfc3339(bead[key]):
            bead[key] = parse_datetime(key, bead[key]).isoformat()
    return bead


def decode_record(record: Mapping[str, object]) -> tuple[Bead, bytes]:
    """Normalize and validate a bead, and return it with its normalized line. Raise ValueError if it is invalid."""
    try:
        return _decode_normalized(normalize_bead(record))
    except UnicodeEncodeError:
        return _decode_normalized(_replace_surrogates(normalize_bead(record)))


def _decode_normalized(record: Record) -> tuple[Bead, bytes]:
    try:
        bead = msgspec.convert(record, Bead, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("$.", "").replace(" - at ", " at ")) from None
    coerced = {"priority": bead.priority, "pinned": bead.pinned, "ephemeral": bead.ephemeral}
    record |= {key: value for key, value in coerced.items() if key in record}
    return bead, msgspec.json.encode(record)


def _normalize_edge(bead_id: object, edge: object) -> Record:
    """Accept bd's stored form, a bare id, or the form that `bd show` prints. Real files have all three."""
    fields = normalize_keys(edge) if isinstance(edge, dict) else {"id": edge}
    target = fields.pop("depends_on_id", None) or fields.pop("id", None)
    if not isinstance(target, str | int):
        raise ValueError("a dependency has no `depends_on_id`")
    edge_type = fields.pop("type", None) or fields.pop("dependency_type", None) or "blocks"
    if not isinstance(fields.get("metadata", ""), str):
        fields["metadata"] = json.dumps(fields["metadata"])
    return {"issue_id": bead_id, "depends_on_id": str(target), "type": str(edge_type).strip().lower(), **fields}


def _exceeds_depth(value: object, max_depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return max_depth == 0 or any(_exceeds_depth(item, max_depth - 1) for item in items)


def _coerce_list(value: object) -> list[object]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if item not in (None, "")]


def _is_rfc3339(value: object) -> bool:
    try:
        msgspec.convert(value, _AwareDatetime)
    except msgspec.ValidationError, UnicodeEncodeError:
        return False
    return True


def _replace_surrogates(record: Record) -> Record:
    """Replace each unpaired surrogate, which JSON allows and UTF-8 does not, with a question mark."""
    encodable: Record = json.loads(json.dumps(record, ensure_ascii=False).encode(errors="replace"))
    return encodable
