"""Parses `adapter.json` and its `providers` section. The relay defines the other sections."""

import json
import re
from typing import Annotated

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType, field

from allbeads.errors import AbError, convert_os_error
from allbeads.files import read_text
from allbeads.host import Host
from allbeads.model import Rig
from allbeads.syntax_hints import find_syntax_hint
from allbeads_agents.exit_statuses import STATUS_MISCONFIGURED, CommandStoppedError
from allbeads_agents.project.checkout import ADAPTER_FILE, check_checkout, require_project_path

_INVALID_CHARACTER = re.compile("[\\0\ud800-\udfff]")
_JSON_HINT = "Correct the file. JSON allows no comments and no trailing commas."


class AdapterSection(Struct, rename="camel", forbid_unknown_fields=True, kw_only=True):
    """The base of each section: its keys are in camel case, and an unknown key is an error."""


class Capability(AdapterSection):
    """The roles that a provider may take, and the time limit of its turns."""

    roles: list[str] = field(default_factory=lambda: ["orchestrator", "coder", "reviewer"])
    timeout_ms: Annotated[int, Meta(gt=0)] = 1_800_000


class ProvidersConfig(AdapterSection):
    """The `providers` section."""

    provider_order: list[str] = []
    capabilities: dict[str, Capability] = {}
    orchestrator_order: list[str] | UnsetType = UNSET
    """Agent Relay's earlier name for `providerOrder`."""

    def __post_init__(self) -> None:
        self.provider_order = self.provider_order or self.orchestrator_order or []
        if not self.provider_order:
            raise ValueError("`providerOrder` must name a provider")


class _PartialAdapter(Struct):
    providers: ProvidersConfig


def read_provider_order(host: Host, rig: Rig) -> list[str]:
    """Return `providerOrder` from the rig's adapter, without validating the other sections."""
    check_checkout(host, rig)
    path = require_project_path(rig.path, ADAPTER_FILE)
    return convert_document(path, read_json(path), _PartialAdapter).providers.provider_order


def read_json(path: str) -> object:
    """Parse a JSON file. Raise CommandStoppedError if it is unreadable or invalid, or has a duplicate key."""
    try:
        text = read_text(path)
    except (AbError, OSError) as error:
        cause = error if isinstance(error, AbError) else convert_os_error(error)
        raise CommandStoppedError(STATUS_MISCONFIGURED, cause.message, cause.hint) from None
    try:
        return json.loads(text, object_pairs_hook=_build_object)
    except (ValueError, RecursionError) as error:
        hint = find_syntax_hint(text, error) or _JSON_HINT
        raise CommandStoppedError(STATUS_MISCONFIGURED, f"{path} is not valid JSON: {error}.", hint) from None


def convert_document[Schema](path: str, document: object, schema: type[Schema]) -> Schema:
    """Validate `document`, which was read from `path`, and convert it to `schema`. Raise CommandStoppedError."""
    try:
        return msgspec.convert(document, schema)
    except msgspec.ValidationError as error:
        message = f"{path}: {str(error).replace('$.', '')}."
        raise CommandStoppedError(STATUS_MISCONFIGURED, message, "Correct the file.") from None


def _build_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Reject a duplicate key, since the value that is silently dropped might be a gate."""
    fields: dict[str, object] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"the key `{key}` appears twice")
        items = value if isinstance(value, list) else [value]
        if any(isinstance(item, str) and _INVALID_CHARACTER.search(item) for item in (key, *items)):
            raise ValueError(f"{key!a} contains a NUL or a lone surrogate, which no name or command can")
        fields[key] = value
    return fields
