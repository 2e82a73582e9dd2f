"""Decodes, validates and dispatches the calls that arrive over the socket or HTTP."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache

import msgspec

from allbeads.errors import AbError, NotFoundError, UsageError, suggest_spelling
from allbeads.model import Record
from allbeads_postmaster.caller_session import CallerSession
from allbeads_postmaster.operations import OPERATIONS
from allbeads_postmaster.storage.steps import OperationSteps

MAX_REQUEST_BYTES = 2 << 20
"""Enough for the largest message body, even with every character escaped."""


class TooLargeError(AbError):
    """A request exceeds `MAX_REQUEST_BYTES`."""

    code = "too-large"

    def __init__(self) -> None:
        super().__init__(f"The request is over the limit of {MAX_REQUEST_BYTES >> 20} MiB.", "Send less at a time.")


def decode_request[Schema](data: bytes | bytearray, schema: type[Schema]) -> Schema:
    """Decode UTF-8 JSON, with or without a byte-order mark, as `schema`. Raises `UsageError`."""
    try:
        return msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"), type=schema)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"The request can't be read: {str(error)[:300]}.", "Send one JSON object, as UTF-8.") from None


def convert_arguments[Schema](name: str, arguments: Mapping[str, object], schema: type[Schema]) -> Schema:
    """Convert the arguments of the operation `name` to `schema`. Raises `UsageError`."""
    try:
        return msgspec.convert(arguments, schema)
    except msgspec.ValidationError as error:
        parameters = ", ".join(inspect.signature(schema).parameters) or "nothing"
        raise UsageError(f"Wrong arguments for {name}: {str(error)[:300]}.", f"It takes: {parameters}.") from None


def validate_call_arguments(function: Callable[..., object], name: str, arguments: Mapping[str, object]) -> Record:
    """Return keyword arguments for `function`, validated against its parameters after the first."""
    return msgspec.structs.asdict(convert_arguments(name, arguments, _build_argument_schema(function, name)))


def dispatch_operation(session: CallerSession, name: str, arguments: Mapping[str, object]) -> OperationSteps[object]:
    """Return the steps of the operation that a client has named."""
    if (operation := OPERATIONS.get(name)) is None:
        hint = suggest_spelling(name[:100], OPERATIONS) or f"There are: {', '.join(OPERATIONS)}."
        raise NotFoundError(f"There is no operation `{name[:100]}`.", hint)
    return operation(session, **validate_call_arguments(operation, name, arguments))


@cache
def _build_argument_schema(function: Callable[..., object], name: str) -> type[msgspec.Struct]:
    fields = []
    for parameter in list(inspect.signature(function).parameters.values())[1:]:
        default = msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default
        fields.append((parameter.name, parameter.annotation, default))
    return msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True)
