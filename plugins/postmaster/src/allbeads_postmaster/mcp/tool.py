"""Exposes a function as an MCP tool: its docstring is the description, and its parameters are the schema."""

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, NotRequired, TypedDict

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from allbeads.errors import UsageError, suggest_spelling
from allbeads.model import Record

_IGNORED_ARGUMENTS = (
    "registration_token",
    "return_registration_token",
    "sender_token",
    "identity_mode",
    "auto_contact_if_blocked",
    "attachments_policy",
    "convert_images",
    "include_recent_commits",
    "commit_limit",
)
"""Agent Mail's arguments for tokens, contact lists, images and its git archive, none of which is needed here."""
_MAX_REPORTED_ERRORS = 5


class ResultWithWarnings(NamedTuple):
    """A tool's result, with warnings to show to the model."""

    value: object
    warnings: list[str]


class ToolDefinition(TypedDict):
    """The JSON form of MCP's `Tool`."""

    name: str
    description: str
    inputSchema: Record
    annotations: NotRequired[dict[str, bool]]


class McpTool:
    """A function whose first parameter is an `McpCaller`.

    It may be a generator of operation steps, an async function, or a blocking function, which runs in a thread.
    `fixed_arguments` are always passed, and clients can neither see nor set them.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        read_only: bool = False,
        fixed_arguments: Mapping[str, object] = frozendict(),
    ) -> None:
        self.function = function
        self.name = function.__name__
        self.read_only = read_only
        parameters = dict(list(inspect.signature(function).parameters.items())[1:])
        self._fixed_arguments = {name: value for name, value in fixed_arguments.items() if name in parameters}
        self._parameters = {name: parameter for name, parameter in parameters.items() if name not in fixed_arguments}

    @cached_property
    def definition(self) -> ToolDefinition:
        """The entry in the tool list. It is minimal, since a model pays for the list in every conversation."""
        schema = self._argument_model.model_json_schema()
        schema["properties"] = {name: _minimize_schema(field) for name, field in schema["properties"].items()}
        del schema["title"]
        description = " ".join(str(self.function.__doc__).split())
        definition: ToolDefinition = {"name": self.name, "description": description, "inputSchema": schema}
        if self.read_only:
            definition["annotations"] = {"readOnlyHint": True}
        return definition

    def validate_arguments(self, arguments: Mapping[str, object]) -> dict[str, object]:
        """Return the keyword arguments for the function, treating null as omitted. Raises `UsageError`."""
        values = {
            name: value for name, value in arguments.items() if value is not None and name not in _IGNORED_ARGUMENTS
        }
        if values.pop("attachment_paths", None):
            raise UsageError("Mail carries no attachments, so nothing was sent.", "Name the files in the body.")
        if values.pop("format", "json") != "json":
            raise UsageError("Results come as JSON only.", "Leave `format` out.")
        for name in values:
            if name not in self._parameters:
                hint = suggest_spelling(name[:100], self._parameters) or self._usage
                raise UsageError(f"{self.name} has no argument `{name[:100]}`.", hint)
        try:
            return vars(self._argument_model.model_validate(values)) | self._fixed_arguments
        except ValidationError as error:
            details = error.errors()[:_MAX_REPORTED_ERRORS]
            message = " ".join(f"`{'.'.join(map(str, detail['loc']))}`: {detail['msg']}." for detail in details)
            raise UsageError(message, self._usage) from None

    @cached_property
    def _argument_model(self) -> type[BaseModel]:
        fields: dict[str, Any] = {
            name: (parameter.annotation, ... if parameter.default is parameter.empty else parameter.default)
            for name, parameter in self._parameters.items()
        }
        return create_model(self.name, __config__=ConfigDict(coerce_numbers_to_str=True), **fields)

    @property
    def _usage(self) -> str:
        return f"{self.name} takes: {', '.join(self._parameters)}."


def _minimize_schema(schema: Record) -> Record:
    """Drop a property's title, an empty default, and the null alternative of an optional type."""
    non_null_schema = schema["anyOf"][0] if "anyOf" in schema else schema
    minimal = {key: value for key, value in non_null_schema.items() if key not in ("title", "default")}
    if schema.get("default"):
        minimal["default"] = schema["default"]
    return minimal
